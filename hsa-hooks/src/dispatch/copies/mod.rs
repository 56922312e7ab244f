//! Timing asynchronous copies.
//!
//! A copy that has its signal to itself is timed in place, as a kernel is. A signal holds only one
//! copy's times, so one that shares it gets a signal of ours. No packet can follow a copy, so the
//! host then counts the program's signal down.

pub(crate) mod batch;
pub(crate) mod calls;
pub(crate) mod kernels;
pub(crate) mod pieces;

use super::harvest::Effort;
use super::signals::{Capture, History, copy_times};
use super::switching::GATE;
use crate::dispatch::Dispatches;
use crate::process::{PerProcess, lock};
use crate::real;
use crate::stacks::inherited_or_own;
use ringtrace_aql::SignalMemory;
use ringtrace_aql::abi::{Interval, Ptr, Signal, Status, constant};
use ringtrace_core::wire::{Head, MemoryCopy, flag};
use ringtrace_core::{Interest, Kind, clock, emit_with_stack, interest, origin};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

/// What the program asked for.
pub(crate) struct Request {
    pub(crate) direction: u16,
    pub(crate) fields: MemoryCopy,
}

/// All of a copy's record but its times.
#[derive(Clone, Copy)]
struct Unfinished {
    began: Interest,
    head: Head,
    fields: MemoryCopy,
    stack: u32,
}

impl Unfinished {
    /// Writes the record. `times` are on the runtime's system clock; an end of zero is none.
    fn finish(mut self, dispatches: &Dispatches, times: Interval) {
        if times.end == 0 {
            self.head.header.flags |= flag::UNTIMED;
        } else {
            self.head.header.flags |= flag::DEVICE_TIMED;
            self.head.start = dispatches.system_ns(times.start);
            self.head.end = dispatches.system_ns(times.end);
        }
        self.fields.bounds.seen = clock::now();
        emit_with_stack(self.began, self.head, &self.fields, self.stack);
    }
}

/// A copy that completes a signal of ours, in place of the program's.
struct Moved {
    ours: Signal,
    theirs: Signal,
    history: &'static History,
    life: u64,
    /// Taken by whoever first finds the copy over. `ours` lives for as long as it is here.
    record: Mutex<Option<Unfinished>>,
}

impl Moved {
    fn await_end(self: &Arc<Self>) {
        let (handler, data) = (moved_copy_is_over as Ptr, Arc::into_raw(Arc::clone(self)));
        let below = constant::SIGNAL_CONDITION_LT;
        // SAFETY: the signal is ours, and the handler has the signature that is expected.
        unsafe { real::hsa_amd_signal_async_handler(self.ours, below, 1, handler, data as Ptr) };
    }

    /// Returns whether the copy is over, and then has recorded it and told the program.
    fn poll(&self, dispatches: &Dispatches) -> bool {
        let mut record = lock(&self.record);
        // SAFETY: the signal lives while the record is there.
        if record.is_some() && unsafe { SignalMemory::of(self.ours) }.value() > 0 {
            return false;
        }
        if let Some(record) = record.take() {
            let times = copy_times(self.ours);
            // The record first, so that a flush after the program's wait finds it.
            ringtrace_core::catch_panic(|| record.finish(dispatches, times));
            self.history.finish_moved_copy(self.theirs, self.life, times);
        }
        true
    }
}

/// The runtime calls it when our signal drops, which is sooner than a harvest would notice. A
/// harvest is still needed, since a handler of the program's may be waiting for this very copy.
unsafe extern "C-unwind" fn moved_copy_is_over(_value: i64, moved: Ptr) -> bool {
    // SAFETY: `await_end` gave the runtime this reference, and a handler that returns false runs once.
    let moved = unsafe { Arc::from_raw(moved.cast::<Moved>()) };
    Dispatches::with(|dispatches| {
        if moved.poll(dispatches) {
            // SAFETY: the signal is ours, and nobody reads it once the copy is over.
            unsafe { real::hsa_signal_destroy(moved.ours) };
        }
    });
    false
}

enum Flight {
    InPlace { signal: Signal, history: &'static History, capture: Arc<Capture>, record: Unfinished },
    Moved(Arc<Moved>),
}

#[derive(Default)]
struct Inbox {
    launched: Vec<Flight>,
    recycled: Vec<Arc<Capture>>,
    /// The queues are being watched, and will be until all that is timed in place has been harvested.
    may_time_in_place: bool,
    /// Copies that may be timed in place, and are not yet in flight.
    beginning: usize,
}

#[derive(Default)]
pub(crate) struct Copies {
    /// Apart from `running`, so that a launch never waits for a harvest.
    inbox: Mutex<Inbox>,
    /// Oldest first. Its lock is the lock that a harvest takes.
    running: Mutex<VecDeque<Flight>>,
    in_flight: AtomicUsize,
    /// We have turned the runtime's timing of copies on. The second spares a launch the lock.
    pub(crate) profiling: Mutex<bool>,
    known_to_profile: AtomicBool,
}

/// A copy that is about to be handed to the runtime.
pub(crate) struct Submission {
    theirs: Signal,
    /// `None` if it is not traced.
    flight: Option<Flight>,
}

impl Submission {
    /// With no `request`, it only notes the use of the signal.
    ///
    /// # Safety
    /// `signal` is live.
    pub(crate) unsafe fn begin(request: Option<Request>, signal: Signal) -> Self {
        let flight = Dispatches::with(|dispatches| {
            let mut flight = None;
            if let Some(request) = request {
                // SAFETY: the signal is live.
                flight = unsafe { prepare(dispatches, request, signal) };
            }
            if flight.is_none() && GATE.is_closed() {
                // SAFETY: the signal is live.
                dispatches.signals.history(signal).begin_copy(unsafe { SignalMemory::of(signal) });
            }
            flight
        });
        Self { theirs: signal, flight: flight.flatten() }
    }

    /// The signal that the runtime is to complete.
    pub(crate) fn signal(&self) -> Signal {
        match &self.flight {
            Some(Flight::Moved(moved)) => moved.ours,
            _ => self.theirs,
        }
    }

    /// Takes the runtime's answer. A copy that it accepted is recorded when it is over.
    pub(crate) fn end(self, status: Status) {
        if let Some(flight) = self.flight {
            Dispatches::with(|dispatches| {
                if status.is_ok() { flight.launch(dispatches) } else { flight.cancel(dispatches) }
            });
        }
    }

    /// A batch that fails may have started some of its copies, so a signal of ours must stay.
    pub(crate) fn end_in_batch(self, status: Status) {
        match &self.flight {
            Some(Flight::Moved(moved)) if !status.is_ok() => moved.await_end(),
            _ => self.end(status),
        }
    }
}

impl Flight {
    fn launch(self, dispatches: &'static Dispatches) {
        if let Self::Moved(moved) = &self {
            moved.await_end();
        }
        let copies = &dispatches.copies;
        copies.in_flight.fetch_add(1, Relaxed);
        let mut inbox = lock(&copies.inbox);
        inbox.beginning -= usize::from(matches!(self, Self::InPlace { .. }));
        inbox.launched.push(self);
        drop(inbox);
        dispatches.wake_poller();
    }

    fn cancel(self, dispatches: &Dispatches) {
        match self {
            Self::InPlace { history, capture, record, .. } => {
                ringtrace_core::work_failed(&record.head);
                history.cancel(&capture);
                lock(&dispatches.copies.inbox).beginning -= 1;
            }
            Self::Moved(moved) => {
                if let Some(record) = &*lock(&moved.record) {
                    ringtrace_core::work_failed(&record.head);
                }
                // SAFETY: the signal is ours, and nobody else has it.
                unsafe { real::hsa_signal_destroy(moved.ours) };
            }
        }
    }
}

/// `None` if the copy is to go on untraced.
///
/// # Safety
/// `signal` is live.
unsafe fn prepare(
    dispatches: &'static Dispatches,
    request: Request,
    signal: Signal,
) -> Option<Flight> {
    let Request { direction, mut fields } = request;
    let began = interest(Kind::MEMORY_COPY, direction)?;
    let (copies, history) = (&dispatches.copies, dispatches.signals.history(signal));
    copies.turn_profiling_on();
    let origin = origin().begin_work(Kind::MEMORY_COPY, direction);
    fields.bounds.submitted = origin.tick;
    fields.range = origin.scope.range;
    fields.stream = origin.scope.stream;
    fields.graph = origin.scope.graph;
    fields.graph_node = origin.scope.graph_node;
    let head = origin.head(Kind::MEMORY_COPY, direction, pieces::flag_for(&origin, direction));
    let record = Unfinished { began, head, fields, stack: inherited_or_own(origin.scope.stack) };

    if let Some(capture) = copies.begin_in_place() {
        // SAFETY: the signal is live.
        if history.watch_copy(unsafe { SignalMemory::of(signal) }, &capture) {
            return Some(Flight::InPlace { signal, history, capture, record });
        }
        let mut inbox = lock(&copies.inbox);
        inbox.beginning -= 1;
        inbox.recycled.push(capture);
    }
    let life = history.life();
    let Some(ours) = real::new_interrupt_signal() else {
        record.finish(dispatches, Interval::default());
        return None;
    };
    let record = Mutex::new(Some(record));
    Some(Flight::Moved(Arc::new(Moved { ours, theirs: signal, history, life, record })))
}

impl Copies {
    pub(super) fn allow_timing_in_place(&self, is_allowed: bool) {
        lock(&self.inbox).may_time_in_place = is_allowed;
    }

    pub(super) fn any_beginning(&self) -> bool {
        lock(&self.inbox).beginning != 0
    }

    /// A capture for a copy that now counts as beginning, unless none may be timed in place.
    fn begin_in_place(&self) -> Option<Arc<Capture>> {
        let mut inbox = lock(&self.inbox);
        if !inbox.may_time_in_place {
            return None;
        }
        inbox.beginning += 1;
        Some(inbox.recycled.pop().unwrap_or_default())
    }

    /// Not before the first traced copy, since it adds two commands to each.
    fn turn_profiling_on(&self) {
        // Pairs with the release below: the runtime's switch is on.
        if !self.known_to_profile.load(Acquire) {
            let mut profiling = lock(&self.profiling);
            // SAFETY: the runtime is up, since the program is calling it.
            *profiling = unsafe { real::hsa_amd_profiling_async_copy_enable(true) }.is_ok();
            self.known_to_profile.store(true, Release);
        }
    }

    #[inline]
    pub(crate) fn any_in_flight(&self) -> bool {
        // Pairs with the release in `harvest`: those records are in their rings.
        self.in_flight.load(Acquire) != 0
    }

    /// Returns how many copies it found finished.
    pub(crate) fn harvest(&self, effort: Effort) -> usize {
        if !self.any_in_flight() {
            return 0;
        }
        let Some(dispatches) = Dispatches::get() else { return 0 };
        let Some(mut running) = effort.take(&self.running) else { return 0 };
        running.extend(lock(&self.inbox).launched.drain(..));
        let before = running.len();
        let mut index = 0;
        while let Some(flight) = running.get(index)
            && index < effort.look_ahead()
        {
            if self.poll(dispatches, flight) {
                running.swap_remove_front(index);
            } else {
                index += 1;
            }
        }
        let finished = before - running.len();
        // Pairs with the acquire in `any_in_flight`.
        self.in_flight.fetch_sub(finished, Release);
        finished
    }

    /// Returns whether the copy is over, and then has recorded it.
    fn poll(&self, dispatches: &Dispatches, flight: &Flight) -> bool {
        match flight {
            Flight::Moved(moved) => moved.poll(dispatches),
            Flight::InPlace { signal, history, capture, record } => {
                let Some(times) = history.poll(*signal, capture) else { return false };
                record.finish(dispatches, times);
                lock(&self.inbox).recycled.push(Arc::clone(capture));
                true
            }
        }
    }

    /// Lets go of the copies that are left, without touching the runtime.
    pub(crate) fn forget_all(&self) {
        let mut running = lock(&self.running);
        running.extend(lock(&self.inbox).launched.drain(..));
        self.in_flight.fetch_sub(running.len(), Relaxed);
        running.clear();
        *lock(&self.profiling) = false;
        self.known_to_profile.store(false, Relaxed);
    }
}
