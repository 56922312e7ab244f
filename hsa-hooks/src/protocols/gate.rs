//! The *gate* says whether the hooks on queues have anything to do.
//!
//! While it is open they call the runtime and nothing else. A call that moves a write index then
//! holds a [`Pass`], so that whoever closes the gate can wait until no such call is under way.

use ringtrace_buffers::sync::{AtomicBool, AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Passes are counted in this many words, so that threads on different queues rarely share one.
const STRIPES: usize = if cfg!(loom) { 1 } else { 32 };

/// The top bit of a stripe. The rest counts passes.
const CLOSED: u64 = 1 << 63;

/// As wide as a pair of cache lines, which x86 fetches together.
#[derive(Default)]
#[repr(align(128))]
struct Stripe(AtomicU64);

#[derive(Default)]
pub(crate) struct Gate {
    /// Repeats the stripes' top bits, for the hooks that only read.
    closed: AtomicBool,
    stripes: [Stripe; STRIPES],
}

pub(crate) struct Pass<'a>(&'a Stripe);

impl Gate {
    #[cfg(not(loom))]
    pub(crate) const fn new() -> Self {
        Self {
            closed: AtomicBool::new(false),
            stripes: [const { Stripe(AtomicU64::new(0)) }; STRIPES],
        }
    }

    #[inline(always)]
    pub(crate) fn is_closed(&self) -> bool {
        // Pairs with the second release in `open`: every real index is up to date.
        self.closed.load(Acquire)
    }

    /// `None` if the gate is closed. `address` is that of the queue.
    #[inline(always)]
    pub(crate) fn pass(&self, address: usize) -> Option<Pass<'_>> {
        if self.closed.load(Relaxed) {
            return None;
        }
        // The runtime gives each queue a page of its own.
        let stripe = &self.stripes[(address >> 12) & (STRIPES - 1)];
        // Pairs with the first release in `open`, as `is_closed` does.
        let now = stripe.0.fetch_add(1, Acquire).wrapping_add(1);
        if now & CLOSED != 0 {
            stripe.0.fetch_sub(1, Relaxed);
            return None;
        }
        Some(Pass(stripe))
    }

    /// Gives out no more passes. One thread at a time closes and opens.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        for stripe in &self.stripes {
            stripe.0.fetch_or(CLOSED, Relaxed);
        }
    }

    /// Whether it is closed, and every pass has been given back.
    pub(crate) fn is_drained(&self) -> bool {
        // Pairs with the release when a pass is dropped: that call has moved the real index.
        self.stripes.iter().all(|stripe| stripe.0.load(Acquire) == CLOSED)
    }

    pub(crate) fn open(&self) {
        for stripe in &self.stripes {
            // Pairs with the acquire in `pass`.
            stripe.0.fetch_and(!CLOSED, Release);
        }
        // Pairs with the acquire in `is_closed`.
        self.closed.store(false, Release);
    }

    /// For a forked child, in which the threads that had passes do not exist.
    #[cfg(not(loom))]
    pub(crate) fn reset(&self) {
        self.closed.store(false, Relaxed);
        for stripe in &self.stripes {
            stripe.0.store(0, Relaxed);
        }
    }
}

impl Drop for Pass<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Pairs with the acquire in `is_drained`.
        self.0.0.fetch_sub(1, Release);
    }
}
