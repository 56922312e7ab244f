//! The handler that sees each packet on its way to the GPU.

use super::copies::kernels::{self as copy_kernels, CopyKernels, KernelCopy};
use super::graph_nodes::Run;
use super::harvest::Effort;
use super::intercept::flow_control::FlowControl;
use super::profiled::{Launch, Wrapper};
use super::queue::Queue;
use super::ticket::{Ticket, Unfinished};
use super::{kernels_are_wanted, work_is_wanted};
use crate::process::lock;
use crate::real;
use ringtrace_aql::abi::{PacketWriter, Ptr};
use ringtrace_aql::{Packet, PacketType, SignalMemory};
use ringtrace_core::operations::{dispatch, submit};
use ringtrace_core::wire::{self, Bounds};
use ringtrace_core::{
    KeepErrno, Kind, Origin, catch_panic, clock, emit, kernel_interest, prefetch, profile, warn,
};
use rtrb::{Consumer, Producer};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// The pool grows by a quarter, and by at least this many.
const MIN_GROWTH: usize = 64;

/// # Safety
/// Only the runtime calls it, under the queue's lock, with the [`Queue`] that was registered.
pub(super) unsafe extern "C-unwind" fn handle_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    queue: Ptr,
    writer: PacketWriter,
) {
    // SAFETY: the caller's promise. The packets go on exactly once, from inside the handler.
    unsafe {
        let ours = &*queue.cast::<Queue>();
        if (Batch { queue: ours, packets, count, first_index }).is_of_no_concern() {
            ours.stamps.release_before(first_index + count);
            writer(packets, count);
        } else {
            rewrite_packets(packets, count, first_index, queue, writer);
        }
    }
}

/// Apart, so that a dormant launch builds no stack frame.
///
/// # Safety
/// As for [`handle_packets`].
#[inline(never)]
unsafe fn rewrite_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    queue: Ptr,
    writer: PacketWriter,
) {
    let errno = KeepErrno::save();
    // SAFETY: the caller's promise, which also makes the launcher ours alone.
    let (queue, launcher) = unsafe {
        let queue = &*queue.cast::<Queue>();
        (queue, &mut *queue.launcher.get())
    };
    let batch = Batch { queue, packets, count, first_index };
    let rewritten = catch_panic(|| {
        // Moves the borrow into the closure, so that its result can outlive it.
        let launcher = launcher;
        if profile::is_active() {
            return launcher.rewrite_for_profiling(&batch);
        }
        launcher.rewrite(&batch, |_| {});
        &launcher.outgoing[..]
    });
    let outgoing = match rewritten {
        Some(outgoing) => outgoing,
        // SAFETY: these are the packets that the runtime gave us.
        None => unsafe { std::slice::from_raw_parts(packets, count as usize) },
    };
    drop(errno);
    // SAFETY: the packets are valid, and go on exactly once, from inside the handler.
    unsafe {
        match &queue.relay {
            Some(relay) => relay.forward(outgoing, first_index),
            None => match queue.flow.as_ref().filter(|flow| flow.needs_marker()) {
                Some(flow) => write_behind(flow.marker(), outgoing, writer),
                None => writer(outgoing.as_ptr(), outgoing.len() as u64),
            },
        }
    }
}

/// # Safety
/// Only the handler calls it, with its `writer`.
#[cold]
unsafe fn write_behind(marker: Packet, packets: &[Packet], writer: PacketWriter) {
    let all = [&[marker], packets].concat();
    // SAFETY: the runtime copies the packets before it returns.
    unsafe { writer(all.as_ptr(), all.len() as u64) }
}

#[cold]
fn warn_of_unknown_kernels() {
    // Spares later launches the catalog's lock.
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        warn("kernels that are launched from a descriptor (AMD's packet format 4) are not traced");
    }
}

/// The packets of one call of the handler.
struct Batch<'a> {
    queue: &'a Queue,
    packets: *const Packet,
    count: u64,
    first_index: u64,
}

impl Batch<'_> {
    /// Whether these are the program's own packets, and not another tool's rewriting of them.
    #[inline]
    fn is_in_place(&self) -> bool {
        self.packets == self.queue.ring.slot(self.first_index)
    }

    /// Whether the batch can go on where it lies, with nothing to trace and no signal to note.
    #[inline]
    fn is_of_no_concern(&self) -> bool {
        let size = self.queue.ring.size;
        // SAFETY: the runtime lends us `count` packets, which by then are known not to wrap.
        let has_signal = |at| unsafe { (*self.packets.add(at)).completion_signal.0 != 0 };
        !work_is_wanted()
            && !profile::is_active()
            && self.queue.relay.is_none()
            && !self.queue.flow.as_ref().is_some_and(FlowControl::needs_marker)
            && self.is_in_place()
            && (self.first_index & (size - 1)) + self.count <= size
            && !(0..self.count as usize).any(has_signal)
    }

    #[inline]
    fn packet(&self, position: u64) -> Packet {
        // Some runtimes let a batch run off the ring's end, and mean its beginning.
        let place = if self.is_in_place() {
            self.queue.ring.slot(self.first_index + position)
        } else {
            self.packets.wrapping_add(position as usize)
        };
        // SAFETY: the runtime lends us `count` packets for the call.
        unsafe { place.read() }
    }

    /// The index, from `earliest` on, at which the program wrote the kernel at `position`.
    #[inline]
    fn index_of(&self, kernel: &Packet, position: u64, earliest: u64) -> Option<u64> {
        if self.is_in_place() {
            return Some(self.first_index + position);
        }
        // The other tool may have added packets, but the program's are still in its ring.
        (earliest..=self.first_index + position).find(|&index| {
            // SAFETY: the slot is in the ring. One that is being written merely fails to match.
            let written = unsafe { self.queue.ring.slot(index).read_volatile() };
            (written.kernel_object, written.kernarg_address)
                == (kernel.kernel_object, kernel.kernarg_address)
        })
    }
}

pub(super) struct Launcher {
    in_flight: Producer<Box<Ticket>>,
    recycled: Consumer<Box<Ticket>>,
    /// Tickets that have never been used.
    #[allow(clippy::vec_box, reason = "they are boxed so that the queues move only a pointer")]
    fresh: Vec<Box<Ticket>>,
    tickets_made: usize,
    max_tickets: usize,
    kernels_traced: u64,
    graph_run: Run,
    copy_kernels: CopyKernels,
    outgoing: Vec<Packet>,
    launches: Vec<Launch>,
    wrapper: Option<Box<dyn Wrapper>>,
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
            fresh: Vec::new(),
            tickets_made: 0,
            max_tickets,
            kernels_traced: 0,
            graph_run: Run::default(),
            copy_kernels: CopyKernels::default(),
            outgoing: Vec::with_capacity(4),
            launches: Vec::new(),
            wrapper: None,
        }
    }

    /// What the GPU is to get in place of the batch while somebody profiles.
    #[cold]
    fn rewrite_for_profiling(&mut self, batch: &Batch<'_>) -> &[Packet] {
        let mut launches = std::mem::take(&mut self.launches);
        launches.clear();
        self.rewrite(batch, |launch| launches.push(launch));
        self.launches = launches;
        let Queue { dispatches, address, agent, .. } = *batch.queue;
        let Some(observer) = dispatches.observer.get() else { return &self.outgoing };
        let wrapper = self.wrapper.get_or_insert_with(|| observer.wrapper(address, agent));
        wrapper.wrap(&self.outgoing, &self.launches, batch.first_index)
    }

    /// Fills `outgoing` with what the GPU is to get in place of the batch.
    #[inline]
    fn rewrite(&mut self, batch: &Batch<'_>, mut note: impl FnMut(Launch)) {
        let queue = batch.queue;
        let (open, wanted) = (queue.open.load(Relaxed), kernel_interest());
        let (wants_kernels, wants_copies) =
            (!matches!(wanted, (None, None)), copy_kernels::are_wanted());
        let mut next_index = batch.first_index;
        self.outgoing.clear();
        for position in 0..batch.count {
            let mut packet = batch.packet(position);
            let packet_type = if open { packet.packet_type() } else { PacketType::Opaque };
            if packet_type == PacketType::Kernel && (wants_kernels || wants_copies) {
                let index = batch.index_of(&packet, position, next_index);
                next_index = index.map_or(next_index, |index| index + 1);
                let origin = index.and_then(|index| queue.stamps.read(index));
                let mut origin =
                    origin.unwrap_or_else(|| Origin { tick: clock::now(), ..Origin::default() });
                let kernel = queue.dispatches.code_objects.kernel_id(packet.kernel_object);
                let graph_node = self.graph_run.node(&origin);
                let mut copy = None;
                if wants_copies && self.copy_kernels.contains(kernel) {
                    // SAFETY: the packet goes on only after this.
                    copy = unsafe {
                        copy_kernels::describe(
                            queue.dispatches,
                            kernel,
                            &packet,
                            origin,
                            graph_node,
                        )
                    };
                }
                if wanted.1.is_some() {
                    origin = origin.begin_work(Kind::KERNEL_DISPATCH, dispatch::COMPLETE);
                }
                let fields = self.describe(queue, &packet, &origin, kernel, graph_node);
                let head = origin.head(Kind::KERNEL_SUBMIT, submit::SUBMIT, 0);
                if wants_kernels {
                    self.kernels_traced += 1;
                    let (position, timed) = (self.outgoing.len(), wanted.1.is_some());
                    note(Launch { position, head, fields: fields(), timed });
                }
                if let Some(began) = wanted.0 {
                    emit(began, head, &fields(), &[]);
                }
                let head = || origin.head(Kind::KERNEL_DISPATCH, dispatch::COMPLETE, 0);
                let record = |began| Unfinished { began, head: head(), fields: fields() };
                let is_sent = match (&copy, wanted.1) {
                    (Some(copy), began) => {
                        let record = record(began.unwrap_or(copy.began));
                        self.time_copy(queue, &mut packet, copy, record, began.is_some())
                    }
                    (None, Some(began)) => self.time(queue, &mut packet, || record(began)),
                    (None, None) => false,
                };
                if is_sent {
                    continue;
                }
            }
            if packet_type == PacketType::UnknownKernel && kernels_are_wanted() {
                warn_of_unknown_kernels();
            }
            // Noted even while nothing is traced, so that tracing can begin at any moment.
            if packet_type != PacketType::Opaque && packet.completion_signal.0 != 0 {
                let history = queue.dispatches.signals.history(packet.completion_signal);
                // SAFETY: a packet's signal lives until the packet completes.
                history.begin_packet(unsafe { SignalMemory::of(packet.completion_signal) });
            }
            self.outgoing.push(packet);
        }
        let in_place_end = batch.first_index + if batch.is_in_place() { batch.count } else { 0 };
        queue.stamps.release_before(next_index.max(in_place_end));
    }

    /// The result writes the fields where they are wanted. Copying them at once would stall the
    /// processor, whose wide loads must wait for the narrow stores.
    #[inline(always)]
    fn describe(
        &self,
        queue: &Queue,
        packet: &Packet,
        origin: &Origin,
        kernel: u32,
        graph_node: u32,
    ) -> impl Fn() -> wire::Dispatch + use<> {
        let Packet { lds_bytes, scratch_bytes, workgroup, .. } = *packet;
        let grid = packet.grid();
        let Origin { tick, scope, .. } = *origin;
        let (index, queue, agent) = (self.kernels_traced, queue.id, queue.agent_id);
        move || wire::Dispatch {
            bounds: Bounds { submitted: tick, seen: 0 },
            index,
            queue,
            agent,
            kernel,
            lds_bytes,
            scratch_bytes,
            grid,
            workgroup,
            range: scope.range,
            stream: scope.stream,
            graph: scope.graph,
            graph_node,
        }
    }

    /// Sends `kernel` on with a ticket. If there is none, records it as untimed and returns false.
    #[inline(always)]
    fn time(
        &mut self,
        queue: &Queue,
        kernel: &mut Packet,
        record: impl Fn() -> Unfinished,
    ) -> bool {
        let Some(mut ticket) = self.recycled.pop().ok().or_else(|| self.find_ticket(queue)) else {
            record().finish(None, 0);
            return false;
        };
        self.prefetch_tickets();
        // SAFETY: `rewrite` saw the queue open, and a packet's signal lives until it completes.
        let barrier = unsafe { ticket.attach(kernel, record, &queue.dispatches.signals) };
        self.send(queue, kernel, barrier, ticket);
        true
    }

    /// The same for a kernel that makes a copy, which is timed even if it `is_wanted` by nobody.
    #[cold]
    fn time_copy(
        &mut self,
        queue: &Queue,
        kernel: &mut Packet,
        copy: &KernelCopy,
        record: Unfinished,
        is_wanted: bool,
    ) -> bool {
        let Some(mut ticket) = self.recycled.pop().ok().or_else(|| self.find_ticket(queue)) else {
            if is_wanted {
                record.finish(None, 0);
            }
            copy.finish(None, 0);
            return false;
        };
        // SAFETY: as in `time`.
        let barrier = unsafe { ticket.attach(kernel, || record, &queue.dispatches.signals) };
        if !is_wanted {
            ticket.record = None;
        }
        ticket.carry(*copy);
        self.send(queue, kernel, barrier, ticket);
        true
    }

    #[inline(always)]
    fn send(
        &mut self,
        queue: &Queue,
        kernel: &Packet,
        barrier: Option<Packet>,
        ticket: Box<Ticket>,
    ) {
        self.outgoing.push(*kernel);
        self.outgoing.extend(barrier);
        assert!(self.in_flight.push(ticket).is_ok(), "the queue has room for every ticket");
        queue.launched.store(queue.launched.load(Relaxed) + 1, Relaxed);
        queue.dispatches.poller.work_launched(queue.dispatches);
    }

    /// The harvester wrote to them last, on another core.
    #[inline(always)]
    fn prefetch_tickets(&mut self) {
        let Ok(coming) = self.recycled.read_chunk(2) else { return };
        if let ([next, after], _) = coming.as_slices() {
            next.prefetch_capture();
            prefetch(&**after);
        }
    }

    /// Harvests before it grows: left to the poller, the pool would grow without bound.
    #[cold]
    fn find_ticket(&mut self, queue: &Queue) -> Option<Box<Ticket>> {
        if self.fresh.is_empty() {
            let room = self.max_tickets - self.tickets_made;
            queue.harvest(if room == 0 { Effort::Thorough } else { Effort::ForTickets });
            if let Ok(ticket) = self.recycled.pop() {
                return Some(ticket);
            }
            self.grow(queue, (self.tickets_made / 4).max(MIN_GROWTH).min(room));
        }
        self.fresh.pop()
    }

    fn grow(&mut self, queue: &Queue, count: usize) {
        let mut signals = lock(&queue.signals);
        for signal in std::iter::from_fn(|| real::new_polled_signal(1)).take(count) {
            signals.push(signal);
            self.fresh.push(Box::new(Ticket::new(signal)));
            self.tickets_made += 1;
        }
    }
}
