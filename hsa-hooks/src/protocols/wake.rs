//! Waking the poller for new work, at the cost of one load while it is awake.

use ringtrace_buffers::Event;
use ringtrace_buffers::sync::{AtomicBool, heavy_fence, light_fence};
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Wake {
    /// The poller looks for work by itself, or has been told to.
    awake: AtomicBool,
    /// The poller sleeps on it.
    pub(crate) event: Event,
}

impl Wake {
    /// Call after making work for the poller. Returns whether it had to be woken.
    #[inline(always)]
    pub(crate) fn note_work(&self) -> bool {
        // Pairs with the fence in `park`: we see that it has parked, or it sees the work.
        light_fence();
        let is_parked = !self.is_awake();
        if is_parked {
            self.wake();
        }
        is_parked
    }

    #[cold]
    fn wake(&self) {
        self.awake.store(true, Relaxed);
        self.event.notify();
    }

    #[inline(always)]
    pub(crate) fn is_awake(&self) -> bool {
        self.awake.load(Relaxed)
    }

    /// Returns true if the poller may sleep until it [is awake](Self::is_awake) again.
    pub(crate) fn park(&self, has_work: impl FnOnce() -> bool) -> bool {
        self.awake.store(false, Relaxed);
        // Pairs with the fence in `note_work`.
        heavy_fence();
        let has_work = has_work();
        if has_work {
            self.awake.store(true, Relaxed);
        }
        !has_work
    }
}
