//! The state that all threads' hooks share. A forked child abandons its parent's, locks and all,
//! and makes its own on first use.

use super::names::CatalogWriter;
use super::open_calls::Threads;
use super::rcu::Rcu;
use super::snapshot::Snapshot;
use super::{ffi_guard, fork};
use crate::clock::Timeline;
use arc_swap::ArcSwap;
use ringtrace_buffers::InterestWord;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Arc, Mutex, Once};

/// Null, or a leaked box.
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// That of the current snapshot. Written under the configuration lock.
pub(super) static GENERATION: InterestWord = InterestWord::new();

/// The number of the current snapshot. Each new one has the next.
#[inline]
pub(crate) fn generation() -> u64 {
    GENERATION.get()
}

pub(crate) struct Shared {
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) rcu: Rcu,
    pub(super) catalog_writer: Mutex<CatalogWriter>,
    pub(super) threads: Threads,
    timeline: ArcSwap<Timeline>,
    cleared: Once,
}

impl Shared {
    pub(crate) fn get() -> &'static Self {
        Self::existing().unwrap_or_else(Self::create)
    }

    pub(crate) fn existing() -> Option<&'static Self> {
        // SAFETY: it is never freed. The acquire pairs with the exchange in `create`.
        unsafe { SHARED.load(Acquire).as_ref() }
    }

    #[cold]
    fn create() -> &'static Self {
        let shared: &'static Self = Box::leak(Box::new(Self {
            snapshot: ArcSwap::from_pointee(Snapshot::empty(generation())),
            rcu: Rcu::default(),
            catalog_writer: Mutex::default(),
            threads: Threads::default(),
            timeline: ArcSwap::from_pointee(Timeline::starting_now()),
            cleared: Once::new(),
        }));
        let new = ptr::from_ref(shared).cast_mut();
        if SHARED.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire).is_ok() {
            shared.clear_inherited_interests();
            fork::on_first_use();
        }
        Self::get()
    }

    pub(super) fn abandon() {
        SHARED.store(ptr::null_mut(), Relaxed);
    }

    /// A forked child inherits its parent's interests, which is how its first record comes here.
    /// They must be gone before its own are announced, by whichever thread.
    fn clear_inherited_interests(&self) {
        self.cleared.call_once(ffi_guard::clear_interests);
    }

    /// Makes the hooks follow `snapshot`, and returns the previous one. The caller holds the
    /// configuration lock.
    pub(crate) fn swap_snapshot(&self, snapshot: Snapshot) -> Arc<Snapshot> {
        self.clear_inherited_interests();
        let snapshot = Arc::new(snapshot);
        let previous = self.snapshot.swap(Arc::clone(&snapshot));
        GENERATION.set(snapshot.generation);
        ffi_guard::announce(&snapshot);
        previous
    }

    /// A timeline that is good for the ticks read so far.
    pub(crate) fn fresh_timeline(&self) -> Arc<Timeline> {
        let current = self.timeline.load_full();
        let Some(next) = current.refreshed() else { return current };
        self.timeline.compare_and_swap(&current, Arc::new(next));
        self.timeline.load_full()
    }
}
