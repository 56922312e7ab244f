//! The handler that the runtime shows each packet of an intercept queue.

use super::flow_control::FlowControl;
use super::{InterceptQueue, from_words};
use crate::dispatch::launcher::{Completion, Launcher, Wanted, note_signal};
use crate::dispatch::profiled::{Launch, Wrapper};
use crate::dispatch::queue::Queue;
use crate::dispatch::work_is_wanted;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::{PacketWriter, Ptr};
use ringtrace_core::{KeepErrno, Origin, catch_panic, clock, profile};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// # Safety
/// Only the runtime calls it, under the queue's lock, with the [`Queue`] that was registered.
pub(in crate::dispatch) unsafe extern "C-unwind" fn handle_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    queue: Ptr,
    writer: PacketWriter,
) {
    // SAFETY: the `Queue` outlives the runtime's. The packets go on exactly once, from in here.
    unsafe {
        let queue = &*queue.cast::<Queue>();
        let Some(intercept) = queue.intercept() else { return writer(packets, count) };
        let batch = Batch { queue, intercept, packets, count, first_index };
        if batch.is_of_no_concern() {
            intercept.stamps.release_before(first_index + count);
            writer(packets, count);
        } else {
            rewrite_packets(&batch, writer);
        }
    }
}

/// # Safety
/// Only the handler calls it, with its `writer`.
#[inline(never)]
unsafe fn rewrite_packets(batch: &Batch<'_>, writer: PacketWriter) {
    let errno = KeepErrno::save();
    let Batch { queue, intercept, .. } = *batch;
    // SAFETY: only the handler uses these two, and the runtime runs it under a lock of the queue's.
    let (launcher, rewriter) =
        unsafe { (&mut *queue.launcher.get(), &mut *intercept.rewriter.get()) };
    let rewritten = catch_panic(|| {
        // Moves the borrow into the closure, so that its result can outlive it.
        let rewriter = rewriter;
        rewriter.rewrite(launcher, batch)
    });
    let outgoing = match rewritten {
        Some(outgoing) => outgoing,
        // SAFETY: these are the packets that the runtime gave us.
        None => unsafe { std::slice::from_raw_parts(batch.packets, batch.count as usize) },
    };
    drop(errno);
    // SAFETY: the packets are valid, the runtime copies them before it returns, and they go on once.
    unsafe {
        match (&intercept.relay, &intercept.flow) {
            (Some(relay), _) => relay.forward(outgoing, batch.first_index),
            (_, Some(flow)) if flow.needs_marker() => {
                let all = [&[flow.marker()], outgoing].concat();
                writer(all.as_ptr(), all.len() as u64);
            }
            _ => writer(outgoing.as_ptr(), outgoing.len() as u64),
        }
    }
}

/// The packets of one call of the handler.
struct Batch<'a> {
    queue: &'a Queue,
    intercept: &'a InterceptQueue,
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
            && self.intercept.relay.is_none()
            && !self.intercept.flow.as_ref().is_some_and(FlowControl::needs_marker)
            && self.is_in_place()
            && (self.first_index & (size - 1)) + self.count <= size
            && !(0..self.count as usize).any(has_signal)
    }

    #[inline]
    fn packet(&self, position: u64) -> Packet {
        // Some runtimes let a batch run off the ring's end, and mean its beginning.
        let slot = if self.is_in_place() {
            self.queue.ring.slot(self.first_index + position)
        } else {
            self.packets.wrapping_add(position as usize)
        };
        // SAFETY: the runtime lends us `count` packets for the call.
        unsafe { slot.read() }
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

/// What the handler keeps between batches, so that it allocates nothing for a kernel.
#[derive(Default)]
pub(super) struct Rewriter {
    outgoing: Vec<Packet>,
    launches: Vec<Launch>,
    wrapper: Option<Box<dyn Wrapper>>,
}

impl Rewriter {
    /// Returns what the GPU is to get in place of the batch.
    fn rewrite(&mut self, launcher: &mut Launcher, batch: &Batch<'_>) -> &[Packet] {
        let Batch { queue, intercept, .. } = *batch;
        let is_profiling = profile::is_active();
        let is_open = queue.open.load(Relaxed);
        let wanted = if is_open { Wanted::now() } else { Wanted::NOTHING };
        let mut next_index = batch.first_index;
        self.outgoing.clear();
        self.launches.clear();
        for position in 0..batch.count {
            let mut packet = batch.packet(position);
            let mut barrier = None;
            if wanted.includes(&packet) {
                let mut origin = None;
                if let Some(index) = batch.index_of(&packet, position, next_index) {
                    next_index = index + 1;
                    origin = intercept.stamps.read(index).map(from_words);
                }
                let origin = Cell::new(
                    origin.unwrap_or_else(|| Origin { tick: clock::now(), ..Origin::default() }),
                );
                barrier = launcher.launch(
                    queue,
                    &mut packet,
                    || &origin,
                    wanted,
                    Completion::ByBarrier,
                    |record| {
                        if is_profiling {
                            self.launches.push(record.launch(self.outgoing.len()));
                        }
                    },
                );
                queue.dispatches.wake_poller();
            } else if is_open {
                note_signal(queue, &packet);
            }
            self.outgoing.push(packet);
            self.outgoing.extend(barrier);
        }
        let in_place_end = batch.first_index + if batch.is_in_place() { batch.count } else { 0 };
        intercept.stamps.release_before(next_index.max(in_place_end));

        match queue.dispatches.observer.get() {
            Some(observer) if is_profiling => {
                let wrapper = self
                    .wrapper
                    .get_or_insert_with(|| observer.wrapper(queue.address, queue.agent));
                wrapper.wrap(&self.outgoing, &self.launches, batch.first_index)
            }
            _ => &self.outgoing,
        }
    }
}
