//! How other threads ask the writer thread for work, and wait for it. None of it takes a lock or
//! allocates, so a signal handler may ask.

use ringtrace_buffers::Event;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::{Duration, Instant};

/// What is wanted once the spill has been written. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Request {
    /// Write the new names, and whether a window is open.
    Names = 1,
    /// Flush the rings first, since the process is in `_exit`.
    Flush,
    /// End the trace.
    Finish,
}

#[derive(Default)]
pub(super) struct Requests {
    /// The greatest [`Request`] that has not been taken, or 0.
    wanted: AtomicU8,
    /// How many have been made. Written by anyone.
    made: AtomicU64,
    /// How many have been served. Written by the writer thread, as is `writes`.
    served: AtomicU64,
    writes: AtomicU64,
    work: Event,
    done: Event,
}

impl Requests {
    /// Returns false if the request is unserved after `patience` without a write.
    pub(super) fn ask(&self, request: Request, patience: Duration) -> bool {
        // Both pair with the acquires in `take`, which may see the request before its ticket.
        self.wanted.fetch_max(request as u8, Release);
        let ticket = self.made.fetch_add(1, Release) + 1;
        self.work.notify();
        loop {
            let writes = self.writes.load(Relaxed);
            // Pairs with the release in `answer`.
            let is_served = || self.served.load(Acquire) >= ticket;
            if self.done.wait_until(Instant::now().checked_add(patience), is_served) {
                return true;
            }
            // Only an exit waits for as long as a slow disk takes.
            if request == Request::Names || self.writes.load(Relaxed) == writes {
                return false;
            }
        }
    }

    /// Wakes the writer thread, whose `has_work` has become true.
    pub(super) fn wake(&self) {
        self.work.notify();
    }

    /// Sleeps until there is work or a request, or until the deadline. Returns the request, and the
    /// ticket to answer.
    pub(super) fn take(
        &self,
        deadline: Option<Instant>,
        has_work: impl Fn() -> bool,
    ) -> (Option<Request>, u64) {
        let is_asked = || self.made.load(Relaxed) != self.served.load(Relaxed);
        self.work.wait_until(deadline, || is_asked() || has_work());
        // Both pair with the releases in `ask`.
        let ticket = self.made.load(Acquire);
        let wanted = self.wanted.swap(0, Acquire);
        let all = [Request::Names, Request::Flush, Request::Finish];
        (all.into_iter().find(|&request| request as u8 == wanted), ticket)
    }

    pub(super) fn count_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    pub(super) fn answer(&self, ticket: u64) {
        // Pairs with the acquire in `ask`.
        self.served.store(ticket, Release);
        self.done.notify();
    }
}
