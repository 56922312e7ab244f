//! Timing a kernel whose signal also counts other work, on a queue that takes no packet of ours.
//!
//! The kernel completes a signal of ours, and the host *forwards* that to the program's: it writes
//! the times there and counts it down. The program must not be able to tell. So every call that
//! reads or overwrites a signal first forwards what has finished, and the
//! [feeder](super::feeder) does it for those who are already waiting, on the host or the GPU.

use super::Dispatches;
use super::signals::History;
use crate::process::{PerProcess, lock};
use crate::real;
use ringtrace_aql::SignalMemory;
use ringtrace_aql::abi::Signal;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many [`Owed`] exist. A static, so that a call on a signal reads nothing else.
static OWED: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub(super) fn any_owed() -> bool {
    // Pairs with the release when one is dropped: its signal has been counted down.
    OWED.load(Acquire) != 0
}

/// For a forked child.
pub(super) fn reset() {
    OWED.store(0, Relaxed);
}

/// A completion that one of the program's signals has yet to get.
struct Owed {
    /// Rises with each, for the signal's handle.
    number: u64,
    /// Its ticket neither rearms nor destroys it while it is here.
    ours: Signal,
}

impl Drop for Owed {
    fn drop(&mut self) {
        // Pairs with the acquire in `any_owed`.
        OWED.fetch_sub(1, Release);
    }
}

impl Owed {
    /// Returns false if the kernel has not finished.
    ///
    /// # Safety
    /// `theirs` is live.
    unsafe fn forward(&self, theirs: Signal) -> bool {
        // SAFETY: both signals are live. A thread that this wakes needs our lock to destroy `theirs`.
        unsafe {
            let ours = SignalMemory::of(self.ours);
            if ours.value() > 0 {
                return false;
            }
            SignalMemory::of(theirs).set_ticks(ours.ticks());
            real::hsa_signal_subtract_screlease(theirs, 1);
        }
        true
    }
}

/// What one signal is owed, oldest first. It lies under the lock of the signal's [`History`], and
/// is emptied before the signal is destroyed.
#[derive(Default)]
pub(super) struct Debts {
    theirs: Signal,
    owed: VecDeque<Owed>,
    last_number: u64,
    /// The history is in [`Forwarding`]'s list, or about to be.
    is_listed: bool,
}

impl Debts {
    pub(super) fn is_empty(&self) -> bool {
        self.owed.is_empty()
    }

    /// Returns its number, and whether the caller must [list](Forwarding::list) the history.
    pub(super) fn add(&mut self, ours: Signal, theirs: Signal) -> (u64, bool) {
        OWED.fetch_add(1, Relaxed);
        self.theirs = theirs;
        self.last_number += 1;
        self.owed.push_back(Owed { number: self.last_number, ours });
        (self.last_number, !std::mem::replace(&mut self.is_listed, true))
    }

    /// Returns whether any kernel had finished.
    pub(super) fn forward_finished(&mut self) -> bool {
        let before = self.owed.len();
        // SAFETY: a signal that is owed anything is live.
        self.owed.retain(|owed| !unsafe { owed.forward(self.theirs) });
        self.owed.len() != before
    }

    /// Takes one out, unless that has been done. It is forwarded if it `has_finished`.
    pub(super) fn remove(&mut self, number: u64, has_finished: bool) {
        let Ok(position) = self.owed.binary_search_by_key(&number, |owed| owed.number) else {
            return;
        };
        if has_finished {
            // SAFETY: a signal that is owed anything is live.
            unsafe { self.owed[position].forward(self.theirs) };
        }
        self.owed.remove(position);
    }

    /// Returns whether the history must stay in the list.
    pub(super) fn stays_listed(&mut self) -> bool {
        self.is_listed = !self.owed.is_empty();
        self.is_listed
    }

    pub(super) fn clear(&mut self) {
        self.owed.clear();
    }
}

/// The signals that may be owed something.
#[derive(Default)]
pub(super) struct Forwarding(Mutex<Vec<&'static History>>);

impl Forwarding {
    pub(super) fn list(&self, history: &'static History) {
        lock(&self.0).push(history);
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// Returns whether any kernel had finished.
    pub(super) fn forward_finished(&self) -> bool {
        let mut any = false;
        lock(&self.0).retain(|history| {
            history.with_debts(|debts| {
                any |= debts.forward_finished();
                debts.stays_listed()
            })
        });
        any
    }
}

/// Gives `signal` the value that it would have by now without us.
pub(super) fn catch_up(signal: Signal) {
    if any_owed() {
        Dispatches::with(|dispatches| {
            if let Some(history) = dispatches.signals.known(signal) {
                history.with_debts(Debts::forward_finished);
            }
        });
    }
}

/// The same for every signal.
#[inline]
pub(super) fn catch_up_all() {
    if any_owed() {
        Dispatches::with(|dispatches| dispatches.forwarding.forward_finished());
    }
}
