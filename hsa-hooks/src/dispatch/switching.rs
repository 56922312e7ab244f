//! Keeping the hooks on queues switched on exactly while somebody needs them. The protocol is
//! [`Switch`].

use super::queue::Front;
use super::{Dispatches, work_is_wanted};
use crate::process::PerProcess;
use crate::protocols::gate::Gate;
use crate::protocols::held_index::Mode;
use crate::protocols::reentrant_lock::{Guard, ReentrantLock};
use crate::protocols::switch::{Queues, Switch};
use ringtrace_core::warn;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

/// The longest that a start, and that a stop, waits for threads that are launching. The poller
/// finishes what is left.
const START_PATIENCE: Duration = Duration::from_secs(1);
const STOP_PATIENCE: Duration = Duration::from_millis(2);

/// A static, so that a dormant hook reads nothing else.
pub(super) static GATE: Gate = Gate::new();

#[derive(Default)]
pub(super) struct Switching {
    /// Also keeps switches away from a runtime that is shutting down.
    state: ReentrantLock<State>,
    /// The poller must try again. Its wake-up publishes this.
    is_unfinished: AtomicBool,
}

#[derive(Default)]
pub(crate) struct State {
    switch: Switch,
    /// The mode that every queue is in, and [`Dispatches::queues_added`] when that was reached.
    reached: Cell<Option<(Mode, u64)>>,
}

struct AllQueues {
    dispatches: &'static Dispatches,
    deadline: Instant,
}

impl Queues for AllQueues {
    fn set_mode(&self, mode: Mode) -> bool {
        self.dispatches.copies.allow_timing_in_place(mode == Mode::Timing);
        let mut reached_all = true;
        for queue in self.dispatches.queues.load().iter() {
            if let Front::Plain(plain) = &queue.front {
                reached_all &= plain.set_mode(queue, mode, self.deadline);
            }
        }
        reached_all
    }

    fn are_idle(&self) -> bool {
        // In this order, since a copy is in flight before it stops beginning.
        !self.dispatches.copies.any_beginning() && !self.dispatches.any_in_flight()
    }

    fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// What each start and stop of a context calls.
pub(super) fn follow_contexts() {
    if let Some(dispatches) = Dispatches::get() {
        dispatches.switch();
    }
}

impl Dispatches {
    fn wanted_mode(&self) -> Mode {
        if work_is_wanted() {
            Mode::Timing
        } else if self.queues.load().iter().any(|queue| queue.intercept().is_some()) {
            // Flow control needs the gate closed.
            Mode::Watching
        } else {
            Mode::Dormant
        }
    }

    /// Brings the queues to the mode that is wanted now, or has the poller do it.
    pub(super) fn switch(&'static self) {
        let is_starting = self.wanted_mode() != Mode::Dormant;
        if self.try_to_switch(if is_starting { START_PATIENCE } else { STOP_PATIENCE }) {
            return;
        }
        self.wake_poller();
        if is_starting && work_is_wanted() {
            warn(
                "a queue was busy when tracing started or the queue was made, so its next few \
                 kernels may be missing",
            );
        }
    }

    /// The poller's part.
    pub(super) fn finish_switching(&'static self) {
        if self.is_switching() {
            self.try_to_switch(STOP_PATIENCE);
        }
    }

    pub(super) fn is_switching(&self) -> bool {
        self.switching.is_unfinished.load(Relaxed)
    }

    fn try_to_switch(&'static self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        let is_unfinished = &self.switching.is_unfinished;
        let Some(state) = self.switching.state.lock_until(deadline).filter(|it| !it.is_nested)
        else {
            is_unfinished.store(true, Relaxed);
            return false;
        };
        // Before the mode is read, so that the mark of a thread that gives up later is not lost.
        is_unfinished.swap(false, Relaxed);
        // Pairs with the release in `add`: those queues are in the list.
        let added = self.queues_added.load(Acquire);
        let mode = self.wanted_mode();
        let is_done = state.reached.take() == Some((mode, added))
            || state.switch.set(mode, &GATE, &AllQueues { dispatches: self, deadline });
        if is_done {
            state.reached.set(Some((mode, added)));
        } else {
            is_unfinished.store(true, Relaxed);
        }
        is_done
    }

    /// While the result lives, no switch touches the runtime.
    pub(crate) fn pause_switching(&self) -> Guard<'_, State> {
        self.switching.state.lock()
    }

    /// Reports the packets of producers that bypass us, unless a switch is at it.
    pub(super) fn count_missed(&self) {
        let Some(no_shutdown) = self.switching.state.try_lock() else { return };
        if no_shutdown.is_nested {
            return;
        }
        for queue in self.queues.load().iter() {
            if let Front::Plain(plain) = &queue.front {
                plain.count_missed(queue);
            }
        }
    }
}
