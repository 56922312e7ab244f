//! A kernel in flight: its record so far, and the signal that will time it.

use super::Dispatches;
use super::copies::kernels::KernelCopy;
use super::launcher::Completion;
use super::profiled::Launch;
use super::signals::{Capture, History};
use crate::process::PerProcess;
use ringtrace_aql::abi::{Interval, Signal};
use ringtrace_aql::{Packet, SignalMemory};
use ringtrace_core::operations::submit;
use ringtrace_core::wire::{self, Head, flag};
use ringtrace_core::{Interest, Kind, Origin, Scope, emit_with_stack, profile};
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Timing {
    /// The kernel had no signal, and got ours.
    Ours,
    /// It got ours, and its own went to a barrier.
    Moved { history: &'static History, run: u64 },
    /// It got ours, which the host forwards to its own.
    Forwarded { history: &'static History, number: u64 },
    /// It keeps its own.
    InPlace { history: &'static History, signal: Signal },
}

/// All of a kernel's record but its times.
#[derive(Default)]
pub(super) struct Unfinished {
    /// `None` if nobody wants it, or it has been written.
    pub(super) began: Option<Interest>,
    pub(super) head: Head,
    pub(super) fields: wire::Dispatch,
    pub(super) stack: u32,
}

impl Unfinished {
    /// Who launched the kernel.
    pub(super) fn origin(&self) -> Origin {
        let Head { thread, correlation, external, .. } = self.head;
        let wire::Dispatch { bounds, range, stream, graph, graph_node, .. } = self.fields;
        let scope = Scope { range, stream, graph, graph_node, stack: self.stack };
        Origin { thread, correlation, external, tick: bounds.submitted, scope, ticket: 0 }
    }

    /// The head of the kernel's other record, which has the same fields.
    #[inline(always)]
    pub(super) fn submission(&self) -> Head {
        Head { header: Head::new(Kind::KERNEL_SUBMIT, submit::SUBMIT, 0).header, ..self.head }
    }

    /// `position` is the kernel's among the packets that go to the GPU.
    pub(super) fn launch(&self, position: usize) -> Launch {
        Launch {
            position,
            head: self.submission(),
            fields: self.fields,
            timed: self.began.is_some(),
        }
    }

    /// Writes the record. `times` are in nanoseconds, and `seen` is a tick after the kernel's end.
    pub(super) fn finish(&mut self, times: Option<Interval>, seen: u64) {
        let Some(began) = self.began.take() else { return };
        match times {
            Some(Interval { start, end }) => {
                self.head.start = start;
                self.head.end = end;
                self.head.header.flags |= flag::DEVICE_TIMED;
            }
            None => self.head.header.flags |= flag::UNTIMED,
        }
        self.fields.bounds.seen = seen;
        emit_with_stack(began, self.head, &self.fields, self.stack);
        if profile::is_active()
            && let Some(observer) = Dispatches::get().and_then(|it| it.observer.get())
        {
            observer.kernel_finished(&self.head, &self.fields);
        }
    }
}

/// Goes round between a queue's launcher and its harvester, and is never freed before the queue.
#[repr(align(64))]
pub(super) struct Ticket {
    pub(super) record: Unfinished,
    pub(super) has_barrier_bit: bool,
    /// Ours, with no interrupt behind it. It lives until the queue closes.
    signal: Signal,
    /// The end time that our signal held before this kernel.
    stale_end: u64,
    timing: Timing,
    capture: Arc<Capture>,
    /// The copy that the kernel makes. The box is kept for the next.
    copy: Option<Box<Option<KernelCopy>>>,
}

impl Ticket {
    pub(super) fn new(signal: Signal) -> Self {
        Self {
            record: Unfinished::default(),
            has_barrier_bit: false,
            copy: None,
            signal,
            stale_end: 0,
            timing: Timing::Ours,
            capture: Arc::default(),
        }
    }

    #[cold]
    pub(super) fn carry(&mut self, copy: &mut Option<KernelCopy>) {
        **self.copy.get_or_insert_default() = copy.take();
    }

    /// Writes its records, as [`Unfinished::finish`] does.
    #[inline]
    pub(super) fn finish(&mut self, times: Option<Interval>, seen: u64) {
        self.record.finish(times, seen);
        if let Some(copy) = self.copy.as_mut().and_then(|copy| copy.take()) {
            copy.finish(times, seen);
        }
    }

    /// Arranges for `kernel` to be timed, which may give it our signal. Returns false if that
    /// cannot be done without the program noticing.
    ///
    /// # Safety
    /// The ticket's queue is open, and the kernel's signal is zero or live.
    #[inline(always)]
    pub(super) unsafe fn attach(
        &mut self,
        kernel: &mut Packet,
        completion: Completion,
        dispatches: &'static Dispatches,
    ) -> bool {
        self.has_barrier_bit = kernel.has_barrier_bit();
        if kernel.completion_signal.0 == 0 {
            self.timing = Timing::Ours;
            kernel.completion_signal = self.signal;
            return true;
        }
        // SAFETY: the signal is not zero, so it is live.
        unsafe { self.attach_to_signal(kernel, completion, dispatches) }
    }

    /// # Safety
    /// The kernel's signal is live.
    #[inline(never)]
    unsafe fn attach_to_signal(
        &mut self,
        kernel: &mut Packet,
        completion: Completion,
        dispatches: &'static Dispatches,
    ) -> bool {
        let signal = kernel.completion_signal;
        let history = dispatches.signals.history(signal);
        // SAFETY: the signal is live.
        if history.watch_kernel(unsafe { SignalMemory::of(signal) }, &self.capture) {
            self.timing = Timing::InPlace { history, signal };
            return true;
        }
        self.timing = match completion {
            Completion::ByBarrier => Timing::Moved { history, run: history.begin_moved() },
            Completion::ByHost => {
                if history.is_exposed() || !dispatches.start_feeder() {
                    return false;
                }
                let (number, is_new) = history.with_debts(|debts| debts.add(self.signal, signal));
                if is_new {
                    dispatches.forwarding.list(history);
                    dispatches.wake_feeder();
                }
                Timing::Forwarded { history, number }
            }
        };
        self.record.head.header.flags |= flag::SIGNAL_MOVED;
        kernel.completion_signal = self.signal;
        true
    }

    /// Our signal is about to be destroyed, although the kernel has not finished.
    pub(super) fn abandon(&self) {
        if let Timing::Forwarded { history, number } = self.timing {
            history.with_debts(|debts| debts.remove(number, false));
        }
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
        // SAFETY: the signal is ours, and lives while the queue is open.
        let memory = unsafe { SignalMemory::of(self.signal) };
        if memory.value() > 0 {
            return None;
        }
        if let Timing::Forwarded { history, number } = self.timing {
            history.with_debts(|debts| debts.remove(number, true));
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
