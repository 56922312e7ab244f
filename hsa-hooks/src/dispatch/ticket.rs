//! A kernel in flight: its record so far, and the signal that will time it.

use super::Dispatches;
use super::copies::kernels::KernelCopy;
use super::signals::{Capture, History, Plan, Signals};
use crate::process::PerProcess;
use ringtrace_aql::abi::{Interval, Signal};
use ringtrace_aql::{Packet, SignalMemory};
use ringtrace_core::wire::{self, Head, flag};
use ringtrace_core::{Interest, emit, prefetch, profile};
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Timing {
    /// The kernel had no signal, and got ours.
    Ours,
    /// It got ours, and its own went to a barrier.
    Moved { history: &'static History, run: u64 },
    /// It keeps its own.
    InPlace { history: &'static History, signal: Signal },
}

/// All of a kernel's record but its times.
#[derive(Clone, Copy)]
pub(super) struct Unfinished {
    pub(super) began: Interest,
    pub(super) head: Head,
    pub(super) fields: wire::Dispatch,
}

impl Unfinished {
    /// Writes the record. `times` are in nanoseconds, and `seen` is a tick after the kernel's end.
    pub(super) fn finish(mut self, times: Option<Interval>, seen: u64) {
        match times {
            Some(Interval { start, end }) => {
                (self.head.start, self.head.end) = (start, end);
                self.head.header.flags |= flag::DEVICE_TIMED;
            }
            None => self.head.header.flags |= flag::UNTIMED,
        }
        self.fields.bounds.seen = seen;
        emit(self.began, self.head, &self.fields, &[]);
        if profile::is_active()
            && let Some(observer) = Dispatches::get().and_then(|it| it.observer.get())
        {
            observer.kernel_finished(&self.head, &self.fields);
        }
    }
}

/// Goes round between a queue's launcher and its harvester, and is never freed before the queue.
pub(super) struct Ticket {
    pub(super) record: Option<Unfinished>,
    pub(super) has_barrier_bit: bool,
    /// The copy that the kernel makes. The box is kept for the next.
    copy: Option<Box<Option<KernelCopy>>>,
    /// Ours, with no interrupt behind it. It lives until the queue closes.
    signal: Signal,
    /// The end time that our signal held before this kernel.
    stale_end: u64,
    timing: Timing,
    capture: Arc<Capture>,
}

impl Ticket {
    pub(super) fn new(signal: Signal) -> Self {
        Self {
            record: None,
            has_barrier_bit: false,
            copy: None,
            signal,
            stale_end: 0,
            timing: Timing::Ours,
            capture: Arc::default(),
        }
    }

    pub(super) fn carry(&mut self, copy: KernelCopy) {
        **self.copy.get_or_insert_default() = Some(copy);
    }

    /// Writes its records, as [`Unfinished::finish`] does.
    #[inline]
    pub(super) fn finish(&mut self, times: Option<Interval>, seen: u64) {
        if let Some(record) = self.record.take() {
            record.finish(times, seen);
        }
        if let Some(copy) = self.copy.as_mut().and_then(|copy| copy.take()) {
            copy.finish(times, seen);
        }
    }

    /// Starts fetching what a kernel with a signal of its own will write, if the last had one.
    #[inline(always)]
    pub(super) fn prefetch_capture(&self) {
        if matches!(self.timing, Timing::InPlace { .. }) {
            prefetch(Arc::as_ptr(&self.capture));
        }
    }

    /// Arranges for `kernel` to be timed. Returns a barrier that must follow it, if one must.
    ///
    /// # Safety
    /// The ticket's queue is open, and the kernel's signal is zero or live.
    #[inline(always)]
    pub(super) unsafe fn attach(
        &mut self,
        kernel: &mut Packet,
        record: impl Fn() -> Unfinished,
        signals: &'static Signals,
    ) -> Option<Packet> {
        let theirs = kernel.completion_signal;
        let (mut barrier, record) = (None, self.record.insert(record()));
        self.timing = Timing::Ours;
        if theirs.0 != 0 {
            let history = signals.history(theirs);
            // SAFETY: the caller's promise.
            self.timing =
                match history.begin_kernel(unsafe { SignalMemory::of(theirs) }, &self.capture) {
                    Plan::InPlace => Timing::InPlace { history, signal: theirs },
                    Plan::Move { run } => {
                        barrier = Some(kernel.barrier_for_signal());
                        record.head.header.flags |= flag::SIGNAL_MOVED;
                        Timing::Moved { history, run }
                    }
                };
        }
        if !matches!(self.timing, Timing::InPlace { .. }) {
            kernel.completion_signal = self.signal;
        }
        self.has_barrier_bit = kernel.has_barrier_bit();
        barrier
    }

    /// The kernel's GPU ticks once it has finished, after which the ticket is ready for another.
    /// An end of zero means that it could not be timed.
    ///
    /// # Safety
    /// The ticket's queue is open.
    #[inline]
    pub(super) unsafe fn poll(&mut self) -> Option<Interval> {
        if let Timing::InPlace { history, signal } = self.timing {
            return history.poll(signal, &self.capture);
        }
        // SAFETY: the caller's promise.
        let memory = unsafe { SignalMemory::of(self.signal) };
        if memory.value() > 0 {
            return None;
        }
        // The times are left as they are: a second tracer may be reading them too.
        let mut ticks = memory.ticks();
        memory.rearm(1);
        if std::mem::replace(&mut self.stale_end, ticks.end) == ticks.end {
            ticks.end = 0;
        }
        if let Timing::Moved { history, run } = self.timing {
            history.finish_moved(run, ticks);
        }
        Some(ticks)
    }
}
