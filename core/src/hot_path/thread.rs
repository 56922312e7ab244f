//! All that we keep for one thread, behind a single thread-local pointer.
//!
//! A pthread key frees it, not a Rust destructor: keys are destroyed last, so calls from other
//! thread-local destructors are still traced.

use super::emit::Scope;
use super::external::Externals;
use super::ffi_guard::{catch_panic, run_callback};
use super::marker::Ranges;
use super::open_calls::CurrentCall;
use super::shared::{self, Shared};
use super::snapshot::Snapshot;
use crate::process::thread_word;
use crate::wire::Head;
use ringtrace_buffers::os::{self, KeepErrno};
use ringtrace_buffers::{Reader, Section, ThreadRings};
use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};
use std::sync::{Arc, OnceLock};

/// Threads take correlation ids in aligned blocks. This is a block's size, less one. It only shrinks.
static ID_MASK: AtomicU64 = AtomicU64::new((1 << 16) - 1);

/// Has threads take at most `ids` correlation ids at a time, which is a power of two. Ids are then
/// denser, and with 1 they count up across threads, but each block writes a shared cache line.
pub fn limit_correlation_blocks(ids: u64) {
    ID_MASK.fetch_min(ids.next_power_of_two() - 1, Relaxed);
}

/// Stands for the state while it is being made or freed, when a nested hook must keep out.
const CHANGING: usize = 1;

/// Null, [`CHANGING`], or a box that only this thread uses.
#[inline(always)]
fn get_current() -> *const Thread {
    thread_word::with(Cell::get).cast()
}

fn set_current(thread: *const Thread) {
    thread_word::with(|word| word.set(thread.cast()));
}

static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

pub(crate) struct Thread {
    pub(crate) id: u32,
    /// The runtime calls made now are ours or a tracer's, not the program's.
    pub(crate) untraced: Cell<bool>,
    pub(crate) in_callback: Cell<bool>,
    pub(crate) in_watcher: Cell<bool>,
    /// The correlation id of the innermost traced call, or 0.
    pub(crate) call: Cell<u64>,
    pub(crate) hip_call: CurrentCall,
    pub(crate) rccl_call: CurrentCall,
    /// The top of the stack of external ids, or 0.
    pub(crate) external: Cell<u64>,
    pub(crate) scope: Cell<Scope>,
    pub(crate) ranges: RefCell<Ranges>,
    pub(crate) externals: RefCell<Externals>,
    /// Each enter that still awaits its exit.
    pub(crate) entered: RefCell<Vec<Entered>>,
    pub(crate) reader: Reader,
    next_id: Cell<u64>,
    /// [`ID_MASK`], as of the last block or snapshot.
    id_mask: Cell<u64>,
    /// Borrowed during a write, which is how a hook in a signal handler knows to keep out.
    cache: RefCell<Cache>,
    shared: &'static Shared,
}

pub(crate) struct Entered {
    /// The callback's id, and the generation that started its context.
    pub(crate) listener: (u64, u64),
    pub(crate) user_data: u64,
}

pub(crate) struct Cache {
    generation: u64,
    /// The `Rc` lets a callback hold on to it without touching a shared count.
    #[allow(clippy::redundant_allocation)]
    pub(crate) snapshot: Rc<Arc<Snapshot>>,
    pub(crate) rings: ThreadRings,
}

/// This thread's state, if it has any.
#[inline]
pub(crate) fn existing() -> Option<&'static Thread> {
    let thread = get_current();
    // SAFETY: the box is freed only at thread exit, when no caller's frame is left, and a
    // `&Thread` cannot be sent to another thread.
    (thread.addr() > CHANGING).then(|| unsafe { &*thread })
}

/// This thread's state, made on first use.
#[inline]
pub(crate) fn current() -> Option<&'static Thread> {
    existing().or_else(attach)
}

#[cold]
fn attach() -> Option<&'static Thread> {
    let _errno = KeepErrno::save();
    if get_current().is_null() {
        // In a forked child this restarts the tracers, which may attach this thread.
        let shared = catch_panic(Shared::get)?;
        if get_current().is_null() {
            set_current(ptr::without_provenance(CHANGING));
            let thread = Box::into_raw(Box::new(Thread::new(shared)));
            // SAFETY: the box is freed only by `detach`, which first takes it off this list.
            unsafe { shared.threads.add((*thread).id, &(*thread).rccl_call, &(*thread).hip_call) };
            set_key(thread);
            set_current(thread);
        }
    }
    existing()
}

fn set_key(thread: *const Thread) {
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the call.
        (unsafe { libc::pthread_key_create(&mut key, Some(detach)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key is ours and is never deleted.
        unsafe { libc::pthread_setspecific(key, thread.cast()) };
    }
}

unsafe extern "C" fn detach(thread: *mut libc::c_void) {
    if let Some(thread) = existing() {
        catch_panic(|| super::thread_names::record_ending(thread));
    }
    set_current(ptr::without_provenance(CHANGING));
    // SAFETY: the key holds the box from `attach`, and libc hands it over once.
    catch_panic(|| unsafe {
        let thread = thread.cast::<Thread>();
        (*thread).shared.threads.remove((*thread).id);
        drop(Box::from_raw(thread));
    });
    set_current(ptr::null());
}

/// In a forked child: forgets the state, whose rings are not mapped here.
pub(crate) fn abandon() {
    if let Some(thread) = existing() {
        // A call that is under way across the fork must find it busy for ever.
        std::mem::forget(thread.cache.try_borrow_mut());
        set_key(ptr::null());
        set_current(ptr::null());
    }
}

impl Thread {
    fn new(shared: &'static Shared) -> Self {
        let snapshot = shared.snapshot.load_full();
        Self {
            id: os::thread_id(),
            untraced: Cell::new(false),
            in_callback: Cell::new(false),
            in_watcher: Cell::new(false),
            call: Cell::new(0),
            hip_call: CurrentCall::default(),
            rccl_call: CurrentCall::default(),
            external: Cell::new(0),
            scope: Cell::default(),
            ranges: RefCell::default(),
            externals: RefCell::default(),
            entered: RefCell::default(),
            reader: shared.rcu.join(),
            next_id: Cell::new(0),
            id_mask: Cell::new(0),
            cache: RefCell::new(Cache {
                generation: snapshot.generation,
                snapshot: Rc::new(snapshot),
                rings: ThreadRings::default(),
            }),
            shared,
        }
    }

    /// Whether a write is under way, which only a signal handler that interrupted it can find.
    pub(super) fn is_writing(&self) -> bool {
        self.cache.try_borrow_mut().is_err()
    }

    pub(crate) fn become_flusher(&self) {
        self.untraced.set(true);
        self.cache.borrow_mut().rings.never_wait();
    }

    /// A correlation id: unique in the process, and never 0.
    #[inline]
    pub(crate) fn new_correlation(&self) -> u64 {
        #[cold]
        fn new_block(thread: &Thread) -> u64 {
            static TAKEN: AtomicU64 = AtomicU64::new(0);
            thread.id_mask.set(ID_MASK.load(Relaxed));
            TAKEN.fetch_add(thread.id_mask.get() + 1, Relaxed) + 1
        }
        let mut id = self.next_id.get();
        if id & self.id_mask.get() == 0 {
            id = new_block(self);
        }
        self.next_id.set(id + 1);
        id
    }

    /// `blank`, made the head of one of this thread's calls.
    #[inline(always)]
    pub(crate) fn sign(&self, blank: Head, correlation: u64, start: u64, end: u64) -> Head {
        Head { thread: self.id, correlation, external: self.external.get(), start, end, ..blank }
    }

    /// Runs `work` on the current snapshot and this thread's rings. Returns `None` if this call
    /// has interrupted another.
    #[inline]
    pub(crate) fn with_cache<R>(
        &self,
        _within: &Section<'_>,
        work: impl FnOnce(&mut Cache) -> R,
    ) -> Option<R> {
        let mut cache = self.cache.try_borrow_mut().ok()?;
        // These two keep the borrow visible to a signal handler for the whole of the work.
        compiler_fence(SeqCst);
        if cache.generation != shared::generation() {
            self.refresh(&mut cache);
        }
        let result = work(&mut cache);
        compiler_fence(SeqCst);
        Some(result)
    }

    /// The same for work that needs no snapshot.
    #[inline(always)]
    pub(crate) fn with_rings(
        &self,
        _within: &Section<'_>,
        work: impl FnOnce(&mut ThreadRings) -> bool,
    ) -> bool {
        let Ok(mut cache) = self.cache.try_borrow_mut() else { return false };
        // As in `with_cache`.
        compiler_fence(SeqCst);
        let done = work(&mut cache.rings);
        compiler_fence(SeqCst);
        done
    }

    #[cold]
    fn refresh(&self, cache: &mut Cache) {
        let _errno = KeepErrno::save();
        let snapshot = self.shared.snapshot.load_full();
        cache.generation = snapshot.generation;
        cache.rings.forget_closed();
        self.id_mask.set(ID_MASK.load(Relaxed));
        // The old snapshot may take a removed callback with it, whose destructor is a tracer's code.
        let old = std::mem::replace(&mut cache.snapshot, Rc::new(snapshot));
        run_callback(self, || drop(old));
    }
}
