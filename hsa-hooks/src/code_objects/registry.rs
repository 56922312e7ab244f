//! The list of live executables, and the callbacks that follow it.
//!
//! One lock guards everything, and is released around each callback. Meanwhile a [`Visit`] stands
//! in for it: a destroy waits for the visits of its executable, and a removal for its callback's.

use super::loaded::{Executable, KernelSymbol, LoadedCodeObject};
use crate::process::lock;
use ringtrace_core::{run_untraced, warn};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// What has happened to an executable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// It has been frozen: just now, or before the callback was added.
    Created,
    /// It is about to be destroyed, or its runtime has shut down.
    Destroyed,
}

type Callback = Arc<dyn Fn(Change, &Executable) + Send + Sync>;

/// What C knows a callback by: its function and its data.
type Key = [usize; 2];

/// The live executables of a process. The crate `ringtrace` documents each call.
#[derive(Default)]
pub struct Registry {
    list: Mutex<List>,
    visit_ended: Condvar,
}

#[derive(Default)]
struct List {
    /// By id, which is the order of their making.
    entries: BTreeMap<u64, Entry>,
    callbacks: BTreeMap<u64, (Callback, Option<Key>)>,
    /// The callbacks of an exiting process. They are kept, since their destructors are the tracers'
    /// code too, and a leak checker would report them if they were forgotten.
    silenced: BTreeMap<u64, (Callback, Option<Key>)>,
    visits: Vec<Visit>,
}

struct Entry {
    executable: Arc<Executable>,
    stage: Stage,
    /// The callbacks that have had `Created`, and so are owed `Destroyed`.
    told: BTreeSet<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Its freeze is going through the callbacks, and will also reach those added meanwhile.
    Announcing,
    Live,
    Unlisted,
}

/// A thread that is in a tracer's code. `callback` is 0 for an iteration.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Visit {
    thread: libc::pthread_t,
    entry: u64,
    callback: u64,
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::pthread_self() }
}

/// Never reused, not even by a forked child.
fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

type Guard<'a> = MutexGuard<'a, List>;

impl Registry {
    /// This process's registry. A forked child abandons its parent's, locks and all.
    pub fn get() -> &'static Self {
        /// Null, or a leaked box.
        static CURRENT: AtomicPtr<Registry> = AtomicPtr::new(ptr::null_mut());
        static HAS_FORK_HANDLER: AtomicBool = AtomicBool::new(false);
        extern "C" fn abandon() {
            CURRENT.store(ptr::null_mut(), Relaxed);
        }
        // SAFETY: a registry is never freed. The acquire pairs with the exchange below.
        if let Some(registry) = unsafe { CURRENT.load(Acquire).as_ref() } {
            return registry;
        }
        if !HAS_FORK_HANDLER.swap(true, Relaxed) {
            // SAFETY: the handler is a plain function, and glibc forgets it if we are unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(abandon)) };
        }
        let new = Box::leak(Box::<Self>::default());
        // The release pairs with the acquire above: whoever finds the registry sees it whole.
        if CURRENT.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire).is_ok() {
            // HIP unloads its modules after the tracers' static data may have been destroyed.
            ringtrace_core::at_exit(Box::new(|| Self::get().silence()));
        }
        Self::get()
    }

    /// Calls `visit` with each live executable, whose destroy waits meanwhile.
    pub fn for_each(&self, mut visit: impl FnMut(&Executable)) {
        let mut panic = None;
        let mut list = lock(&self.list);
        for entry in list.ids() {
            if panic.is_none() && list.stage(entry) != Stage::Unlisted {
                list = self.visit(list, entry, 0, |executable| {
                    panic = run_untraced(|| visit(executable)).err();
                });
            }
        }
        drop(list);
        if let Some(panic) = panic {
            std::panic::resume_unwind(panic);
        }
    }

    /// The load with this `hsa_loaded_code_object_t`.
    pub fn find(&self, handle: u64) -> Option<Arc<LoadedCodeObject>> {
        self.find_by(|loaded| loaded.handle == handle)
    }

    /// The kernel at this address, and its load.
    pub fn find_kernel(&self, object: u64) -> Option<(Arc<LoadedCodeObject>, KernelSymbol)> {
        let loaded = self.find_by(|loaded| loaded.contains(object))?;
        let at = loaded.kernels.binary_search_by_key(&object, |symbol| symbol.kernel_object);
        let symbol = loaded.kernels[at.ok()?];
        Some((loaded, symbol))
    }

    /// Also finds those that are unlisted, for the sake of their `Destroyed` callbacks.
    fn find_by(&self, wanted: impl Fn(&LoadedCodeObject) -> bool) -> Option<Arc<LoadedCodeObject>> {
        let list = lock(&self.list);
        let mut all = list.entries.values().rev().flat_map(|entry| &entry.executable.code_objects);
        all.find(|loaded| wanted(loaded)).cloned()
    }

    /// Adds a callback, tells it of the executables that exist, and returns its id; or `None` if
    /// its key is taken.
    pub fn add(&self, callback: Callback, key: Option<Key>) -> Option<u64> {
        let mut list = lock(&self.list);
        if key.is_some_and(|key| list.callback_of(key).is_some()) {
            return None;
        }
        let id = new_id();
        list.callbacks.insert(id, (callback, key));
        for entry in list.ids() {
            if list.stage(entry) == Stage::Live {
                list = self.tell_created(list, entry, id);
            }
        }
        Some(id)
    }

    /// The id of the callback with this key.
    pub fn callback_of(&self, key: Key) -> Option<u64> {
        lock(&self.list).callback_of(key)
    }

    /// Removes a callback, if it is there. Outside a callback it waits for the calls under way.
    pub fn remove(&self, callback: u64) {
        let mut list = lock(&self.list);
        let removed = list.callbacks.remove(&callback);
        for entry in list.entries.values_mut() {
            entry.told.remove(&callback);
        }
        let is_visiting = list.visits.iter().any(|visit| visit.thread == this_thread());
        if !is_visiting && !ringtrace_core::in_callback() {
            list = self.wait_for_visits(list, |visit| visit.callback == callback);
        }
        drop((list, removed));
    }

    fn silence(&self) {
        let List { callbacks, silenced, .. } = &mut *lock(&self.list);
        silenced.append(callbacks);
    }

    /// Lists an executable, and tells the callbacks in the order of their adding.
    pub(super) fn announce(&self, executable: Arc<Executable>) {
        let mut list = lock(&self.list);
        let (entry, mut last) = (new_id(), 0);
        let new = Entry { executable, stage: Stage::Announcing, told: BTreeSet::new() };
        list.entries.insert(entry, new);
        while list.stage(entry) == Stage::Announcing {
            if let Some((&callback, _)) = list.callbacks.range((Excluded(last), Unbounded)).next() {
                last = callback;
                list = self.tell_created(list, entry, callback);
            } else if let Some(new) = list.entries.get_mut(&entry) {
                new.stage = Stage::Live;
            }
        }
    }

    /// Takes executables off the list. Each must then be [retired](Self::retire).
    #[must_use]
    pub(super) fn unlist(&self, chosen: impl Fn(&Executable) -> bool) -> Vec<Arc<Executable>> {
        let mut unlisted = Vec::new();
        for entry in lock(&self.list).entries.values_mut() {
            if entry.stage != Stage::Unlisted && chosen(&entry.executable) {
                entry.stage = Stage::Unlisted;
                unlisted.push(Arc::clone(&entry.executable));
            }
        }
        unlisted
    }

    /// Waits for an executable's visitors, tells its callbacks in reverse, and forgets it.
    pub(super) fn retire(&self, executable: &Arc<Executable>) {
        let mut list = lock(&self.list);
        let found = list.entries.iter().find(|(_, it)| Arc::ptr_eq(&it.executable, executable));
        let Some((&entry, _)) = found else { return };
        list = self.wait_for_visits(list, |visit| visit.entry == entry);
        while let Some(callback) = list.entries.get_mut(&entry).and_then(|it| it.told.pop_last()) {
            list = self.tell(list, entry, callback, Change::Destroyed);
        }
        list.entries.remove(&entry);
    }

    fn tell_created<'a>(&'a self, mut list: Guard<'a>, entry: u64, callback: u64) -> Guard<'a> {
        let is_news = list.callbacks.contains_key(&callback)
            && list.entries.get_mut(&entry).is_some_and(|entry| entry.told.insert(callback));
        if is_news { self.tell(list, entry, callback, Change::Created) } else { list }
    }

    fn tell<'a>(&'a self, list: Guard<'a>, entry: u64, callback: u64, change: Change) -> Guard<'a> {
        let Some((function, _)) = list.callbacks.get(&callback).cloned() else { return list };
        self.visit(list, entry, callback, |executable| {
            // The closure owns `function`, so that it is dropped before the visit ends.
            if let Err(panic) = run_untraced(move || function(change, executable)) {
                // Its destructor could panic too.
                std::mem::forget(panic);
                self.remove(callback);
                warn("a tracer's code-object callback panicked, and will not be called again");
            }
        })
    }

    /// Runs `work` without the lock.
    fn visit<'a>(
        &'a self,
        mut list: Guard<'a>,
        entry: u64,
        callback: u64,
        work: impl FnOnce(&Executable),
    ) -> Guard<'a> {
        let executable = Arc::clone(&list.entries[&entry].executable);
        let visit = Visit { thread: this_thread(), entry, callback };
        list.visits.push(visit);
        drop(list);
        work(&executable);
        drop(executable);
        let mut list = lock(&self.list);
        if let Some(index) = list.visits.iter().position(|other| *other == visit) {
            list.visits.swap_remove(index);
        }
        self.visit_ended.notify_all();
        list
    }

    /// Waits for such visits by other threads. This thread's own cannot end before we return.
    fn wait_for_visits<'a>(&self, list: Guard<'a>, such: impl Fn(&Visit) -> bool) -> Guard<'a> {
        let in_the_way = |visit: &Visit| visit.thread != this_thread() && such(visit);
        let waited = self.visit_ended.wait_while(list, |list| list.visits.iter().any(in_the_way));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

impl List {
    fn callback_of(&self, key: Key) -> Option<u64> {
        self.callbacks.iter().find(|(_, callback)| callback.1 == Some(key)).map(|(&id, _)| id)
    }

    fn ids(&self) -> Vec<u64> {
        self.entries.keys().copied().collect()
    }

    fn stage(&self, entry: u64) -> Stage {
        self.entries.get(&entry).map_or(Stage::Unlisted, |entry| entry.stage)
    }
}

#[cfg(test)]
mod tests;
