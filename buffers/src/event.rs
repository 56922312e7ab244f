//! Sleeping until a condition holds, with no lock and no system call for a waker that finds
//! nobody asleep.

use crate::sync::{AtomicU32, Futex, fence, futex_wait, futex_wake_all};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

/// An eventcount. The condition lives in the callers' own atomics.
#[derive(Debug)]
pub struct Event {
    /// Advanced by wakers that saw a sleeper.
    epoch: Futex,
    /// Threads inside [`Event::wait_until`].
    sleepers: AtomicU32,
}

impl Default for Event {
    fn default() -> Self {
        Self { epoch: Futex::new(0), sleepers: AtomicU32::new(0) }
    }
}

impl Event {
    /// Call after making a sleeper's condition true.
    pub fn notify(&self) {
        // Pairs with the fence in `wait_until`: we see the sleeper, or it sees the condition.
        fence(SeqCst);
        if self.sleepers.load(Relaxed) != 0 {
            self.epoch.fetch_add(1, Relaxed);
            futex_wake_all(&self.epoch);
        }
    }

    /// Returns true once `ready` does, and false if `deadline` comes first.
    pub fn wait_until(&self, deadline: Option<Instant>, mut ready: impl FnMut() -> bool) -> bool {
        self.sleepers.fetch_add(1, Relaxed);
        let met = loop {
            let epoch = self.epoch.load(Relaxed);
            // Pairs with the fence in `notify`. It also makes an epoch that we have just read
            // bring that waker's condition with it.
            fence(SeqCst);
            if ready() {
                break true;
            }
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            if left.is_some_and(|left| left.is_zero()) {
                break false;
            }
            futex_wait(&self.epoch, epoch, left);
        };
        self.sleepers.fetch_sub(1, Relaxed);
        met
    }
}
