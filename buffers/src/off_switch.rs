//! Switching off what others publish under a lock, from a thread that cannot take that lock.
//!
//! The thread may have panicked while it held the lock, or be inside the allocator. So it clears
//! the published words unlocked, and each publisher clears them too if it may have come later.

use crate::sync::{AtomicBool, fence};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A switch that goes off once, for good.
#[derive(Debug, Default)]
pub struct OffSwitch(AtomicBool);

impl OffSwitch {
    /// One that is on.
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    /// Runs `write` while the switch is on, and `clear` if it is off. The caller holds the lock.
    /// Either way no word that an earlier publisher wrote is left when this returns.
    pub fn publish(&self, write: impl FnOnce(), clear: impl FnOnce()) {
        if !self.0.load(Relaxed) {
            write();
            // Pairs with the fence in `switch_off`: its `clear` sees our words, or we see it off.
            fence(SeqCst);
        }
        if self.0.load(Relaxed) {
            clear();
        }
    }

    /// Runs `clear` and returns true, unless the switch is off already.
    pub fn switch_off(&self, clear: impl FnOnce()) -> bool {
        if self.0.swap(true, Relaxed) {
            return false;
        }
        // Pairs with the fence in `publish`.
        fence(SeqCst);
        clear();
        true
    }
}
