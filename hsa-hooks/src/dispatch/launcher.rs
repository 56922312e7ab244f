//! What is done for each packet on its way to the GPU, on either kind of queue.

use super::copies::kernels::{self as copy_kernels, CopyKernels, KernelCopy};
use super::graph_nodes::Run;
use super::harvest::Effort;
use super::kernels_are_wanted;
use super::queue::Queue;
use super::ticket::{Ticket, Unfinished};
use crate::process::lock;
use crate::real;
use ringtrace_aql::{Packet, PacketType, SignalMemory};
use ringtrace_core::operations::dispatch;
use ringtrace_core::wire::{self, Bounds};
use ringtrace_core::{
    Interest, Kind, Origin, any_work_callback, emit_with_stack, kernel_interest, prefetch, warn,
};
use rtrb::{Consumer, Producer};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The pool grows by a quarter, and by at least this many.
const MIN_GROWTH: usize = 64;

/// The most recycled tickets that are taken back at once.
const MAX_REFILL: usize = 256;

/// Who wants which of a kernel's records.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    submission: Option<Interest>,
    end: Option<Interest>,
    /// Those of the copies that HIP makes with kernels.
    copies: bool,
}

impl Wanted {
    pub(super) const NOTHING: Self = Self { submission: None, end: None, copies: false };

    #[inline(always)]
    pub(super) fn now() -> Self {
        let (submission, end) = kernel_interest();
        Self { submission, end, copies: copy_kernels::are_wanted() }
    }

    #[inline(always)]
    fn kernels(self) -> bool {
        self.submission.is_some() || self.end.is_some()
    }

    /// Whether the packet goes to [`Launcher::launch`]. Any other goes to [`note_signal`].
    #[inline(always)]
    pub(super) fn includes(self, packet: &Packet) -> bool {
        packet.packet_type() == PacketType::Kernel && (self.kernels() || self.copies)
    }
}

/// How the program's signal is completed when its kernel gets one of ours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Completion {
    /// By a packet behind the kernel, which only an intercept queue can add.
    ByBarrier,
    /// By [forwarding](super::forwarding).
    ByHost,
}

/// Notes a packet that is not timed. It will overwrite the times in its signal all the same.
#[inline(never)]
pub(super) fn note_signal(queue: &Queue, packet: &Packet) {
    let packet_type = packet.packet_type();
    if packet_type == PacketType::UnknownKernel && kernels_are_wanted() {
        warn_of_unknown_kernels();
    }
    if packet_type != PacketType::Opaque && packet.completion_signal.0 != 0 {
        let history = queue.dispatches.signals.history(packet.completion_signal);
        // SAFETY: a packet's signal lives until the packet completes.
        history.begin_packet(unsafe { SignalMemory::of(packet.completion_signal) });
    }
}

#[cold]
fn warn_of_unknown_kernels() {
    // Spares later launches the catalog's lock.
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        warn("kernels that are launched from a descriptor (AMD's packet format 4) are not traced");
    }
}

#[cold]
fn describe_copy(queue: &Queue, packet: &Packet, record: &Unfinished) -> Option<KernelCopy> {
    // SAFETY: the record is that of the packet's kernel, which has not gone to the GPU.
    unsafe {
        copy_kernels::describe(queue.dispatches, record.fields.kernel, packet, record.origin())
    }
}

/// Lets tracers give the kernel an id of their own.
#[inline(never)]
fn show_to_tracers(record: &mut Unfinished) {
    let origin = record.origin().begin_work(Kind::KERNEL_DISPATCH, dispatch::COMPLETE);
    record.head = origin.head(Kind::KERNEL_DISPATCH, dispatch::COMPLETE, 0);
}

/// Hands out one queue's tickets.
pub(super) struct Launcher {
    in_flight: Producer<Box<Ticket>>,
    recycled: Consumer<Box<Ticket>>,
    /// Tickets that are ready for a kernel.
    #[allow(clippy::vec_box, reason = "they are boxed so that the queues move only a pointer")]
    spare: Vec<Box<Ticket>>,
    /// The record of a kernel that gets no ticket.
    without_ticket: Unfinished,
    /// The copy that the kernel under way makes.
    copy: Option<KernelCopy>,
    tickets_made: usize,
    max_tickets: usize,
    kernels_traced: u64,
    graph_run: Run,
    copy_kernels: CopyKernels,
}

impl Launcher {
    pub(super) fn new(
        in_flight: Producer<Box<Ticket>>,
        recycled: Consumer<Box<Ticket>>,
        max_tickets: usize,
    ) -> Self {
        Self {
            in_flight,
            recycled,
            spare: Vec::with_capacity(MAX_REFILL),
            without_ticket: Unfinished::default(),
            copy: None,
            tickets_made: 0,
            max_tickets,
            kernels_traced: 0,
            graph_run: Run::default(),
            copy_kernels: CopyKernels::default(),
        }
    }

    /// Records a kernel's submission, and arranges for it to be timed, which may change its signal.
    /// `observe` is shown its record. Returns a barrier that must follow the kernel, if one must.
    ///
    /// The queue is open, and the packet has not gone to the GPU.
    #[inline(always)]
    pub(super) fn launch<'a>(
        &mut self,
        queue: &Queue,
        packet: &mut Packet,
        origin: impl FnOnce() -> &'a Cell<Origin>,
        wanted: Wanted,
        completion: Completion,
        observe: impl FnOnce(&Unfinished),
    ) -> Option<Packet> {
        let kernel = queue.dispatches.code_objects.kernel_id(packet.kernel_object);
        // A kernel that makes a copy is timed even if nobody wants its own record.
        let is_copy = wanted.copies && self.copy_kernels.contains(kernel);
        let mut ticket =
            if wanted.end.is_some() || is_copy { self.take_ticket(queue) } else { None };

        // The record is built where it will stay, since each copy of it costs as much again.
        let record = match &mut ticket {
            Some(ticket) => &mut ticket.record,
            None => &mut self.without_ticket,
        };
        let origin = origin().get();
        let graph_node = self.graph_run.node(&origin);
        record.began = wanted.end;
        record.stack = origin.scope.stack;
        record.head = origin.head(Kind::KERNEL_DISPATCH, dispatch::COMPLETE, 0);
        record.fields = wire::Dispatch {
            bounds: Bounds { submitted: origin.tick, seen: 0 },
            index: self.kernels_traced,
            queue: queue.id,
            agent: queue.agent_id,
            kernel,
            lds_bytes: packet.lds_bytes,
            scratch_bytes: packet.scratch_bytes,
            grid: packet.grid(),
            workgroup: packet.workgroup,
            range: origin.scope.range,
            stream: origin.scope.stream,
            graph: origin.scope.graph,
            graph_node,
        };
        if is_copy {
            self.copy = describe_copy(queue, packet, record);
        }
        if wanted.end.is_some() && any_work_callback() {
            show_to_tracers(record);
        }
        if wanted.kernels() {
            self.kernels_traced += 1;
            observe(record);
        }
        if let Some(began) = wanted.submission {
            emit_with_stack(began, record.submission(), &record.fields, record.stack);
        }

        let Some(mut ticket) = ticket else {
            self.finish_without_ticket(queue, packet);
            return None;
        };
        if is_copy {
            ticket.carry(&mut self.copy);
        }
        self.send(queue, packet, completion, ticket)
    }

    #[inline(never)]
    fn finish_without_ticket(&mut self, queue: &Queue, packet: &Packet) {
        self.without_ticket.finish(None, 0);
        if let Some(copy) = self.copy.take() {
            copy.finish(None, 0);
        }
        note_signal(queue, packet);
    }

    #[inline(always)]
    fn take_ticket(&mut self, queue: &Queue) -> Option<Box<Ticket>> {
        let Some(ticket) = self.spare.pop() else { return self.find_ticket(queue) };
        // The harvester wrote to it last, on another core.
        if let Some(next) = self.spare.last() {
            prefetch(&**next);
        }
        Some(ticket)
    }

    #[inline(always)]
    fn send(
        &mut self,
        queue: &Queue,
        packet: &mut Packet,
        completion: Completion,
        mut ticket: Box<Ticket>,
    ) -> Option<Packet> {
        let theirs = *packet;
        // SAFETY: the queue is open, and a packet's signal lives until the packet completes.
        if !unsafe { ticket.attach(packet, completion, queue.dispatches) } {
            self.leave_untimed(ticket);
            return None;
        }
        assert!(self.in_flight.push(ticket).is_ok(), "the queue has room for every ticket");
        queue.launched.store(queue.launched.load(Relaxed) + 1, Relaxed);
        let is_moved =
            theirs.completion_signal.0 != 0 && theirs.completion_signal != packet.completion_signal;
        if completion == Completion::ByBarrier && is_moved {
            Some(theirs.barrier_for_signal())
        } else {
            None
        }
    }

    #[cold]
    fn leave_untimed(&mut self, mut ticket: Box<Ticket>) {
        ticket.finish(None, 0);
        self.spare.push(ticket);
        warn(
            "kernels are not timed if they share a signal that the program reads from memory or \
             shares with another process, or if no thread can be started. Set \
             RINGTRACE_QUEUES=intercept to time them",
        );
    }

    /// Harvests before it grows: left to the poller, the pool would grow without bound.
    #[cold]
    fn find_ticket(&mut self, queue: &Queue) -> Option<Box<Ticket>> {
        self.take_recycled();
        if self.spare.is_empty() {
            let room = self.max_tickets - self.tickets_made;
            queue.harvest(if room == 0 { Effort::Thorough } else { Effort::ForTickets });
            self.take_recycled();
            if self.spare.is_empty() {
                self.grow(queue, (self.tickets_made / 4).max(MIN_GROWTH).min(room));
            }
        }
        self.spare.pop()
    }

    fn take_recycled(&mut self) {
        // Not all, so that no one launch pays for thousands.
        if let Ok(recycled) = self.recycled.read_chunk(self.recycled.slots().min(MAX_REFILL)) {
            self.spare.extend(recycled);
        }
    }

    fn grow(&mut self, queue: &Queue, count: usize) {
        let mut signals = lock(&queue.signals);
        for signal in std::iter::from_fn(|| real::new_polled_signal(1)).take(count) {
            signals.push(signal);
            self.spare.push(Box::new(Ticket::new(signal)));
            self.tickets_made += 1;
        }
    }
}
