//! What has been done with each of the program's completion signals, on any queue.
//!
//! A kernel or a copy can be timed in place, from the program's own signal, only while nothing else
//! can write times there. Whatever uses the signal next takes those times out first.

use super::forwarding::Debts;
use crate::handle_map::HandleMap;
use crate::process::lock;
use crate::real;
use ringtrace_aql::SignalMemory;
use ringtrace_aql::abi::{Interval, Signal};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

/// Where the times of work timed in place wait for its harvest. An end of zero means that
/// they could not be had. The lock of the signal's [`History`] orders all access.
#[derive(Default)]
pub(super) struct Capture {
    start: AtomicU64,
    end: AtomicU64,
}

#[derive(Clone, Copy, Default)]
enum LastUse {
    #[default]
    Finished,
    /// A packet, which has finished once the signal's end time is no longer this one. Its value
    /// tells nothing, since programs reset it at once.
    Packet { end_before: u64 },
    /// A copy that is not timed, whose end may leave no mark.
    Copy,
    /// One that is. A copy engine leaves its mark in one place, and a copy kernel in the other.
    TimedCopy { end_before: u64, engine_end_before: u64 },
}

impl LastUse {
    /// Whether it has left its times in the signal.
    fn has_ended(self, memory: &SignalMemory) -> bool {
        match self {
            Self::Finished => true,
            Self::Copy => false,
            Self::Packet { end_before } => memory.ticks().end != end_before,
            Self::TimedCopy { end_before, engine_end_before } => {
                memory.ticks().end != end_before
                    || ![0, engine_end_before].contains(&memory.engine_end())
            }
        }
    }
}

/// The times of the copy that has completed a live signal, on the runtime's system clock. An end
/// of zero means that there are none.
pub(super) fn copy_times(signal: Signal) -> Interval {
    // SAFETY: the runtime checks the signal, and the result is two `u64`s.
    let times =
        real::read(|times| unsafe { real::hsa_amd_profiling_get_async_copy_time(signal, times) });
    times.map(|[start, end]: [u64; 2]| Interval { start, end }).unwrap_or_default()
}

#[derive(Default)]
struct Notes {
    last: LastUse,
    /// The last use is being timed in place.
    watcher: Option<Arc<Capture>>,
    /// Two uses have overlapped, so we can no longer tell whose times are whose.
    shared: bool,
    /// Set while the last use is a barrier of ours, in place of a kernel.
    moved: Option<Moved>,
    /// Counts the runs of such barriers, to tell a kernel of an earlier run.
    run: u64,
    /// Counts the signals that have had this handle.
    life: u64,
    /// The times of the latest copy that a signal of ours completed in place of this one.
    moved_copy: Option<Interval>,
    debts: Debts,
    /// The program may read its value without the runtime, so it cannot be owed anything.
    is_exposed: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Moved {
    /// Kernels of this run that have not been harvested.
    pub(super) in_flight: u64,
    /// The ticks of the one that finished last.
    pub(super) ticks: Option<Interval>,
}

impl Notes {
    /// Takes out what the last use left, before another begins. Returns whether it is surely over.
    fn end_last_use(&mut self, memory: &SignalMemory) -> bool {
        match self.last {
            LastUse::Finished => true,
            LastUse::Packet { end_before } => {
                let ticks = memory.ticks();
                let finished = ticks.end != end_before;
                if let Some(capture) = self.watcher.take() {
                    capture.start.store(ticks.start, Relaxed);
                    capture.end.store(if finished { ticks.end } else { 0 }, Relaxed);
                }
                self.shared |= !finished;
                finished
            }
            LastUse::TimedCopy { .. } => {
                let finished = self.last.has_ended(memory);
                if let Some(capture) = self.watcher.take() {
                    let times =
                        if finished { copy_times(memory.signal()) } else { Interval::default() };
                    capture.start.store(times.start, Relaxed);
                    capture.end.store(times.end, Relaxed);
                }
                self.shared |= !finished;
                finished
            }
            LastUse::Copy => {
                self.shared |= memory.value() != 1;
                false
            }
        }
    }

    /// For the next signal that has this handle.
    fn reset(&mut self) {
        self.debts.clear();
        let debts = std::mem::take(&mut self.debts);
        *self = Self { run: self.run, life: self.life + 1, debts, ..Self::default() };
    }

    /// Returns whether the packet has the signal to itself.
    fn begin_packet(&mut self, memory: &SignalMemory) -> bool {
        let idle = self.end_last_use(memory);
        self.last = LastUse::Packet { end_before: memory.ticks().end };
        idle && !self.shared && self.debts.is_empty() && memory.value() == 1
    }
}

#[derive(Default)]
pub(super) struct History {
    /// Launchers and harvesters share its lock.
    notes: Mutex<Notes>,
    /// The signal that has this handle now has notes. The program orders that before its destruction.
    is_in_use: AtomicBool,
}

impl History {
    /// Notes a kernel that is to be timed. Returns whether it has the signal to itself, and so is
    /// timed in place. Its ticks then go to `capture`.
    pub(super) fn watch_kernel(&self, memory: &SignalMemory, capture: &Arc<Capture>) -> bool {
        let mut notes = lock(&self.notes);
        let is_alone = notes.begin_packet(memory);
        if is_alone {
            notes.watcher = Some(Arc::clone(capture));
            notes.moved = None;
        }
        is_alone
    }

    /// Notes that a barrier of ours completes the signal for that kernel. Returns the barrier's run.
    pub(super) fn begin_moved(&self) -> u64 {
        let mut notes = lock(&self.notes);
        notes.run += u64::from(notes.moved.is_none());
        notes.moved.get_or_insert_default().in_flight += 1;
        notes.run
    }

    pub(super) fn with_debts<R>(&self, work: impl FnOnce(&mut Debts) -> R) -> R {
        work(&mut lock(&self.notes).debts)
    }

    pub(super) fn expose(&self) {
        lock(&self.notes).is_exposed = true;
    }

    pub(super) fn is_exposed(&self) -> bool {
        lock(&self.notes).is_exposed
    }

    /// Notes a packet that was launched unseen, if it `is_waiting` for the GPU throughout.
    pub(super) fn note_waiting_packet<'a>(
        &self,
        is_waiting: impl Fn() -> bool,
        memory: impl FnOnce() -> &'a SignalMemory,
    ) {
        // Under the lock, for which a destruction of the signal would have to wait.
        let mut notes = lock(&self.notes);
        if notes.watcher.is_none() && is_waiting() {
            let end_before = memory().ticks().end;
            if is_waiting() {
                notes.last = LastUse::Packet { end_before };
            }
        }
    }

    /// The program is about to store a value. If the signal has fallen, its last use is over, even
    /// one that leaves no mark.
    pub(super) fn before_overwriting(&self, memory: &SignalMemory) {
        let mut notes = lock(&self.notes);
        notes.debts.forward_finished();
        if notes.watcher.is_none() && notes.debts.is_empty() && memory.value() == 0 {
            notes.last = LastUse::Finished;
        }
    }

    /// Notes any other packet.
    pub(super) fn begin_packet(&self, memory: &SignalMemory) {
        let mut notes = lock(&self.notes);
        notes.begin_packet(memory);
        notes.moved = None;
    }

    pub(super) fn begin_copy(&self, memory: &SignalMemory) {
        let mut notes = lock(&self.notes);
        notes.end_last_use(memory);
        notes.last = LastUse::Copy;
        notes.moved = None;
    }

    /// Notes a copy whose times are to go to `capture`, if it has the signal to itself. If not,
    /// nothing is noted, since the copy will leave no times here.
    pub(super) fn watch_copy(&self, memory: &SignalMemory, capture: &Arc<Capture>) -> bool {
        let mut notes = lock(&self.notes);
        let idle = matches!(notes.last, LastUse::Copy) || notes.last.has_ended(memory);
        if !idle || notes.shared || !notes.debts.is_empty() || memory.value() != 1 {
            return false;
        }
        notes.end_last_use(memory);
        let (end_before, engine_end_before) = (memory.ticks().end, memory.engine_end());
        notes.last = LastUse::TimedCopy { end_before, engine_end_before };
        notes.watcher = Some(Arc::clone(capture));
        notes.moved = None;
        notes.moved_copy = None;
        true
    }

    /// Tells this signal from others that have had its handle.
    pub(super) fn life(&self) -> u64 {
        lock(&self.notes).life
    }

    /// The runtime has refused the copy that `capture` was for.
    pub(super) fn cancel(&self, capture: &Arc<Capture>) {
        let mut notes = lock(&self.notes);
        if notes.watcher.take_if(|watcher| Arc::ptr_eq(watcher, capture)).is_some() {
            notes.last = LastUse::Finished;
        }
    }

    /// Counts `signal` down for a copy that completed one of ours, unless it has been destroyed.
    pub(super) fn finish_moved_copy(&self, signal: Signal, life: u64, times: Interval) {
        let mut notes = lock(&self.notes);
        if notes.life == life {
            if times.end > notes.moved_copy.map_or(0, |latest| latest.end) {
                notes.moved_copy = Some(times);
            }
            // SAFETY: it is live, and the thread that this wakes needs our lock to destroy it.
            unsafe { real::hsa_signal_subtract_screlease(signal, 1) };
        }
    }

    pub(super) fn last_moved_copy(&self) -> Option<Interval> {
        lock(&self.notes).moved_copy
    }

    /// The signal is about to be destroyed, and its handle may come back as another.
    pub(super) fn end(&self, signal: Signal) {
        let mut notes = lock(&self.notes);
        if notes.watcher.is_some() {
            // SAFETY: a watched signal is live, since destroying it takes the watcher out here.
            notes.end_last_use(unsafe { SignalMemory::of(signal) });
        }
        notes.reset();
        self.is_in_use.store(false, Relaxed);
    }

    /// The times of what is timed in place with `capture`, once it is over: a kernel's GPU ticks,
    /// or a copy's [`copy_times`]. An end of zero means that it could not be timed.
    pub(super) fn poll(&self, signal: Signal, capture: &Arc<Capture>) -> Option<Interval> {
        let mut notes = lock(&self.notes);
        if let (Some(watcher), LastUse::Packet { end_before }) = (&notes.watcher, notes.last)
            && Arc::ptr_eq(watcher, capture)
        {
            // SAFETY: destroying the signal first takes the watcher out, under this lock.
            let ticks = unsafe { SignalMemory::of(signal) }.ticks();
            if ticks.end == end_before {
                return None;
            }
            notes.watcher = None;
            notes.last = LastUse::Finished;
            return Some(ticks);
        }
        if notes.watcher.as_ref().is_some_and(|watcher| Arc::ptr_eq(watcher, capture)) {
            // SAFETY: destroying the signal first takes the watcher out, under this lock.
            let memory = unsafe { SignalMemory::of(signal) };
            // The value first, since the times come before it. Some copies never get any.
            let (released, timed) = (memory.value() <= 0, notes.last.has_ended(memory));
            if !released && !timed {
                return None;
            }
            notes.watcher = None;
            notes.last = if timed { LastUse::Finished } else { LastUse::Copy };
            return Some(if timed { copy_times(signal) } else { Interval::default() });
        }
        Some(Interval { start: capture.start.load(Relaxed), end: capture.end.load(Relaxed) })
    }

    /// Keeps the ticks of a kernel whose signal was moved, for the program to ask for.
    pub(super) fn finish_moved(&self, run: u64, ticks: Interval) {
        let mut notes = lock(&self.notes);
        if notes.run == run
            && let Some(moved) = &mut notes.moved
        {
            moved.in_flight -= 1;
            if moved.ticks.is_none_or(|latest| latest.end <= ticks.end) {
                moved.ticks = Some(ticks);
            }
        }
    }

    pub(super) fn moved(&self) -> Option<Moved> {
        lock(&self.notes).moved
    }
}

pub(super) struct Signals(HandleMap<History>);

impl Default for Signals {
    fn default() -> Self {
        Self(HandleMap::new(4096))
    }
}

impl Signals {
    #[inline]
    pub(super) fn history(&self, signal: Signal) -> &History {
        let history = self.0.get_or_default(signal.0);
        if !history.is_in_use.load(Relaxed) {
            history.is_in_use.store(true, Relaxed);
        }
        history
    }

    /// `None` for a signal that has no notes, which is found without a lock.
    #[inline]
    pub(super) fn known(&self, signal: Signal) -> Option<&History> {
        self.0.get(signal.0).filter(|history| history.is_in_use.load(Relaxed))
    }

    pub(super) fn forget_all(&self) {
        for history in self.0.values() {
            lock(&history.notes).reset();
        }
    }
}
