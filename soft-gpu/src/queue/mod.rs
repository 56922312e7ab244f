//! Hardware queues: what the compute (AQL) and copy (SDMA) kinds have in common.

mod aql;
mod barrier;
mod scratch;
mod sdma;

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::address_space::{AddressSpace, Fault};
use crate::clock::Clock;
use crate::events::Events;
use crate::kernels::Kernels;
use crate::ledger::Ledger;
use crate::mapping::Mapping;
use crate::monitor::Monitor;
use crate::{Errno, hsa, kfd, memory};

/// How many packets a queue may take before the others get their turn.
const PACKETS_PER_TURN: usize = 64;

/// What a queue may use during its turn.
pub(crate) struct Gpu<'a> {
    pub(crate) index: usize,
    pub(crate) space: AddressSpace<'a>,
    pub(crate) clock: &'a Clock,
    pub(crate) events: &'a Events,
    pub(crate) monitor: &'a mut Monitor,
    pub(crate) kernels: &'a mut Kernels,
    pub(crate) ledger: &'a mut Ledger,
}

impl Gpu<'_> {
    /// Changes a signal, and then raises its interrupt if it has one.
    fn signal(&self, signal: &hsa::Signal, change: impl FnOnce()) -> Result<(), Fault> {
        // Read first: the owner may reuse the signal the moment that it changes.
        let (mailbox, event) = (signal.mailbox.load(Relaxed), signal.event_id.load(Relaxed));
        change();
        if mailbox != 0 {
            let mailbox: &AtomicU64 = self.space.to_reach("a signal's mailbox").shared(mailbox)?;
            mailbox.store(event.into(), Relaxed);
            self.events.interrupt(event);
        }
        Ok(())
    }
}

/// A ring of packets. Positions count packets (AQL) or bytes (SDMA), and never wrap.
struct Ring {
    /// The queue's number in the ledger, which is never reused.
    serial: u32,
    address: u64,
    bytes: u64,
    read_index_address: u64,
    read: u64,
    /// The write index when the doorbell last rang. Nothing beyond it runs.
    limit: u64,
}

impl Ring {
    fn has_packets(&self) -> bool {
        self.read < self.limit
    }

    fn address_at(&self, byte: u64) -> u64 {
        self.address + (byte & (self.bytes - 1))
    }
}

enum Engine {
    Aql(Box<aql::Engine>),
    Sdma,
}

pub(crate) struct Queue {
    pub(crate) gpu: usize,
    pub(crate) suspended: bool,
    /// It holds its GPU's global wave syncs.
    pub(crate) has_gws: bool,
    write_index_address: u64,
    ring: Ring,
    engine: Engine,
}

impl Queue {
    pub(crate) fn new(gpu: usize, serial: u32, request: &kfd::CreateQueue) -> Result<Self, Errno> {
        const SDMA: u32 = 1;
        const AQL: u32 = 2;
        let engine = match request.queue_type {
            _ if !request.ring_bytes.is_power_of_two() => return Err(libc::EINVAL),
            AQL => Engine::Aql(Box::new(aql::Engine::new(request))),
            SDMA => Engine::Sdma,
            _ => return Err(libc::EINVAL),
        };
        let ring = Ring {
            serial,
            address: request.ring,
            bytes: request.ring_bytes.into(),
            read_index_address: request.read_index,
            read: 0,
            limit: 0,
        };
        Ok(Self {
            gpu,
            suspended: false,
            has_gws: false,
            write_index_address: request.write_index,
            ring,
            engine,
        })
    }

    /// Takes a turn, and returns whether anything happened.
    pub(crate) fn advance(&mut self, gpu: &mut Gpu, doorbell_rang: bool) -> Result<bool, Fault> {
        if doorbell_rang {
            // The doorbell's own value can go backwards when there are several producers.
            let space = gpu.space.to_reach("a queue's write index");
            // Acquire: pairs with the release by which the runtime publishes SDMA packets.
            self.ring.limit = space.shared::<AtomicU64>(self.write_index_address)?.load(Acquire);
        }
        match &mut self.engine {
            Engine::Aql(engine) => engine.advance(&mut self.ring, gpu),
            Engine::Sdma => sdma::advance(&mut self.ring, gpu),
        }
    }

    /// The next tick at which a kernel ends of itself, or `u64::MAX`.
    pub(crate) fn next_end(&self) -> u64 {
        match &self.engine {
            Engine::Aql(engine) => engine.next_end(),
            Engine::Sdma => u64::MAX,
        }
    }
}

/// One GPU's doorbells. The runtime rings one by storing to it.
pub(crate) struct Doorbells {
    gpu: usize,
    page: Mapping,
}

impl Doorbells {
    const COUNT: usize = 1024;
    const SILENT: u64 = u64::MAX;

    pub(crate) fn new(file: &File, gpu: usize) -> io::Result<Self> {
        let page = Mapping::new(file, memory::doorbell_offset(gpu), 8 * Self::COUNT as u64)?;
        Ok(Self { gpu, page })
    }

    /// Readies a doorbell for a new queue, and returns its mmap offset.
    pub(crate) fn claim(&self, id: usize) -> Option<u64> {
        // Release: pairs with the acquire in `answer`.
        self.all().get(id)?.store(Self::SILENT, Release);
        Some(memory::doorbell_offset(self.gpu) + 8 * id as u64)
    }

    /// Whether a doorbell has rung since it was last answered.
    pub(crate) fn answer(&self, id: usize) -> bool {
        let bell = &self.all()[id];
        // Acquire: pairs with the release by which the runtime rings.
        bell.load(Relaxed) != Self::SILENT && bell.swap(Self::SILENT, Acquire) != Self::SILENT
    }

    fn all(&self) -> &[AtomicU64; Self::COUNT] {
        // SAFETY: the mapping has this size, is page-aligned, and lives as long as `self`.
        unsafe { &*(self.page.address() as *const _) }
    }
}
