//! The packet processor of a compute queue.
//!
//! Packets launch in order. One with the barrier bit waits until all before it have completed, and
//! a barrier packet holds back all after it. Otherwise kernels overlap, and the shorter ends first.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::barrier::Condition;
use super::scratch::Scratch;
use super::{Gpu, PACKETS_PER_TURN, Ring};
use crate::address_space::Fault;
use crate::hsa::{self, Dispatch, Packet, QueueHeader};
use crate::kernels::Work;
use crate::ledger::{Entry, Line, record};
use crate::{clock, complain, kfd};

/// How many kernels of one queue can run at once.
const MAX_RUNNING: usize = 32;

/// A packet between its launch and its completion.
struct Launched {
    signal: u64,
    profiled: bool,
    line: Line,
}

struct Kernel {
    launched: Launched,
    end: u64,
    work: Work,
    /// Its time is up, but it waits for memory to change.
    held: bool,
}

pub(super) struct Engine {
    header_address: u64,
    save_area: u64,
    /// In the order of their ends.
    running: Vec<Kernel>,
    barrier: Option<(Launched, Condition)>,
    scratch: Scratch,
    /// Stopped for good by a packet that it could not make sense of.
    halted: bool,
    /// It has had the packet that lets its kernels be counted.
    counted: bool,
    /// The queue's profiling bit, as it was at the first packet. A later change goes unseen.
    profiling: Option<bool>,
}

impl Engine {
    pub(super) fn new(request: &kfd::CreateQueue) -> Self {
        Self {
            header_address: request
                .read_index
                .wrapping_sub(offset_of!(QueueHeader, read_index) as u64),
            save_area: request.save_area,
            running: Vec::with_capacity(MAX_RUNNING),
            barrier: None,
            scratch: Scratch::Ready,
            halted: false,
            counted: false,
            profiling: None,
        }
    }

    /// The next packet reads the profiling bit again.
    pub(super) fn forget_properties(&mut self) {
        self.profiling = None;
    }

    pub(super) fn next_end(&self) -> u64 {
        self.running.iter().find(|kernel| !kernel.held).map_or(u64::MAX, |kernel| kernel.end)
    }

    pub(super) fn advance(&mut self, ring: &mut Ring, gpu: &mut Gpu) -> Result<bool, Fault> {
        check_grace(ring, gpu);
        let at_rest =
            self.running.is_empty() && self.barrier.is_none() && self.scratch == Scratch::Ready;
        if at_rest && (self.halted || !ring.has_packets()) {
            return Ok(false);
        }
        let header = gpu.space.to_reach("a queue's header").shared(self.header_address)?;
        let mut progressed = false;
        for _ in 0..PACKETS_PER_TURN {
            let completed = self.complete_kernels(gpu)? | self.complete_barrier(gpu)?;
            if !(self.launch_next(ring, header, gpu)? || completed) {
                break;
            }
            progressed = true;
        }
        Ok(progressed)
    }

    fn complete_kernels(&mut self, gpu: &mut Gpu) -> Result<bool, Fault> {
        if self.running.is_empty() {
            return Ok(false);
        }
        let now = gpu.clock.now();
        let before = self.running.len();
        let mut next = 0;
        while let Some(kernel) = self.running.get_mut(next).filter(|kernel| kernel.end <= now) {
            if kernel.work.try_finish(gpu.space)? {
                let kernel = self.running.remove(next);
                let end = if kernel.held { gpu.clock.now() } else { kernel.end };
                kernel.launched.complete(gpu, end)?;
            } else {
                kernel.held = true;
                next += 1;
            }
        }
        Ok(self.running.len() < before)
    }

    fn complete_barrier(&mut self, gpu: &mut Gpu) -> Result<bool, Fault> {
        let Some((launched, condition)) = &mut self.barrier else { return Ok(false) };
        let met = condition.is_met(gpu.space)?;
        if met {
            launched.complete(gpu, gpu.clock.now())?;
            self.barrier = None;
        }
        Ok(met)
    }

    fn launch_next(
        &mut self,
        ring: &mut Ring,
        header: &QueueHeader,
        gpu: &mut Gpu,
    ) -> Result<bool, Fault> {
        let drained = self.running.is_empty();
        let blocked = self.halted || self.barrier.is_some() || self.running.len() == MAX_RUNNING;
        if !self.scratch.ensure_allocated(header, gpu, drained)? || blocked || !ring.has_packets() {
            return Ok(false);
        }
        let space = gpu.space.to_reach("a queue's ring");
        let address = ring.address_at(ring.read * 64);
        let slot: &hsa::Slot = space.shared(address)?;
        // Acquire: pairs with the release by which the producer publishes the packet.
        if slot.header.load(Acquire) as u8 == hsa::INVALID {
            return Ok(false);
        }
        let packet: Packet = space.read(address)?;
        if packet.has_barrier_bit() && !drained {
            return Ok(false);
        }
        let read_bit = || header.properties.load(Relaxed) & hsa::PROFILING != 0;
        let profiled = *self.profiling.get_or_insert_with(read_bit);
        let entry = Entry {
            queue: ring.serial,
            hsa_queue_id: header.id.load(Relaxed) as u32,
            index: ring.read,
            barrier_bit: packet.has_barrier_bit().into(),
            unrung: (!ring.limit.was_rung(ring.read)).into(),
            signal: packet.completion_signal,
            ..Entry::default()
        };
        if let Some((dispatch, dependency)) = packet.kernel() {
            if !Condition::All([dependency, 0, 0, 0, 0]).is_met(gpu.space)?
                || !self.scratch.admit(dispatch.scratch_bytes, header, gpu, drained)?
            {
                return Ok(false);
            }
            self.launch_kernel(&dispatch, entry, profiled, gpu)?;
        } else if let Some((kind, condition)) = Condition::of(&packet) {
            if kind == record::PM4 {
                // The runtime sends one to drop the instruction cache whenever it loads code.
                gpu.kernels.forget();
                gpu.monitor.run(&packet, &mut self.counted, gpu.space)?;
            }
            let launched = Launched::new(Entry { kind, ..entry }, gpu.clock.now(), profiled, gpu)?;
            self.barrier = Some((launched, condition));
        } else {
            self.halt(&packet, header, gpu)?;
            return Ok(false);
        }
        ring.read += 1;
        slot.header.store(hsa::INVALID.into(), Relaxed);
        // Release: pairs with the acquire by which a producer finds the slot free.
        header.read_index.store(ring.read, Release);
        Ok(true)
    }

    fn launch_kernel(
        &mut self,
        dispatch: &Dispatch,
        entry: Entry,
        profiled: bool,
        gpu: &mut Gpu,
    ) -> Result<(), Fault> {
        let (name, work) = gpu.kernels.decode(dispatch, gpu.space, gpu.ledger)?;
        let mut entry = Entry {
            kind: record::KERNEL,
            name,
            kernel_object: dispatch.kernel_object,
            kernarg: dispatch.kernarg,
            grid: dispatch.grid,
            workgroup: dispatch.workgroup,
            ..entry
        };
        if let Work::Transfer(transfer) = &work {
            entry = entry.moving(transfer);
        }
        let start = gpu.clock.now();
        let end = start + gpu.kernels.duration(dispatch);
        gpu.monitor.observe(dispatch, (end - start) * clock::TICK_NS, self.counted, gpu.space)?;
        let launched = Launched::new(entry, start, profiled, gpu)?;
        let index = self.running.partition_point(|other| other.end <= end);
        self.running.insert(index, Kernel { launched, end, work, held: false });
        Ok(())
    }

    /// Reports a packet of an unknown type, which the runtime passes to the queue's error callback.
    fn halt(&mut self, packet: &Packet, header: &QueueHeader, gpu: &Gpu) -> Result<(), Fault> {
        const INVALID_FORMAT: i64 = 32;
        const UNSUPPORTED_PACKET: u64 = 1 << 19;
        let kind = packet.packet_type;
        let format = packet.vendor_format;
        complain(format!("GPU {} cannot run a packet of type {kind}, format {format}", gpu.index));
        self.halted = true;
        // A runtime that wants errors from the driver says in the save area where to put them.
        let space = gpu.space.to_reach("a queue's save area");
        match space.read::<[u64; 2]>(self.save_area + 24)? {
            [0, _] => super::scratch::call_runtime(INVALID_FORMAT, header, gpu),
            [reason, event] => {
                // Release: pairs with the acquire of the runtime's handler thread.
                space.shared::<AtomicU64>(reason)?.fetch_or(UNSUPPORTED_PACKET, Release);
                gpu.events.interrupt(event as u32);
                Ok(())
            }
        }
    }
}

fn check_grace(ring: &mut Ring, gpu: &Gpu) {
    let Ring { address, bytes, read, .. } = *ring;
    ring.limit.check_grace(gpu.clock, |index| {
        let slot = gpu.space.shared::<hsa::Slot>(address + index * 64 % bytes);
        // Relaxed: `launch_next` loads the header again.
        let is_valid = slot.is_ok_and(|slot| slot.header.load(Relaxed) as u8 != hsa::INVALID);
        is_valid && index < read + bytes / 64
    });
}

impl Launched {
    fn new(entry: Entry, start: u64, profiled: bool, gpu: &mut Gpu) -> Result<Self, Fault> {
        let launched = Self {
            signal: entry.signal,
            profiled,
            line: gpu.ledger.begin(gpu.index, entry, start),
        };
        if profiled && let Some(signal) = launched.signal(gpu)? {
            // Relaxed: the store of the end publishes it.
            signal.start.store(clock::counter(gpu.index, start), Relaxed);
        }
        Ok(launched)
    }

    fn complete(&self, gpu: &mut Gpu, end: u64) -> Result<(), Fault> {
        let signal = self.signal(gpu)?;
        gpu.ledger.finish(&self.line, end);
        let Some(signal) = signal else { return Ok(()) };
        gpu.signal(signal, || {
            if self.profiled {
                // Release: pairs with the acquire of a tool that watches the end time.
                signal.end.store(clock::counter(gpu.index, end), Release);
            }
            // SeqCst: the waiter announces itself and then looks at the value, before it sleeps.
            signal.value.fetch_sub(1, SeqCst);
        })
    }

    fn signal<'a>(&self, gpu: &Gpu<'a>) -> Result<Option<&'a hsa::Signal>, Fault> {
        let space = gpu.space.to_reach("a completion signal");
        if self.signal == 0 {
            return Ok(None);
        }
        space.shared(self.signal).map(Some)
    }
}
