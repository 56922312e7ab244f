//! Hardware queues: what the compute (AQL) and copy (SDMA) kinds have in common.

mod aql;
mod barrier;
mod doorbell;
mod scratch;
mod sdma;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::address_space::{AddressSpace, Fault};
use crate::clock::Clock;
use crate::events::Events;
use crate::kernels::Kernels;
use crate::ledger::Ledger;
use crate::monitor::Monitor;
use crate::{Errno, hsa, kfd};
pub(crate) use doorbell::Doorbells;
use doorbell::Limit;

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
        let mailbox = signal.mailbox.load(Relaxed);
        let event = signal.event_id.load(Relaxed);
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
    limit: Limit,
}

impl Ring {
    fn has_packets(&self) -> bool {
        self.read < self.limit.end()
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
            limit: Limit::default(),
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

    /// The driver takes the queue off the hardware, and puts it back unless it is `suspended`.
    pub(crate) fn remap(&mut self, suspended: bool) {
        self.suspended = suspended;
        if let Engine::Aql(engine) = &mut self.engine {
            engine.forget_properties();
        }
    }

    /// Takes a turn, given the doorbell's value if it rang, and returns whether anything happened.
    pub(crate) fn advance(&mut self, gpu: &mut Gpu, doorbell: Option<u64>) -> Result<bool, Fault> {
        if let Some(value) = doorbell {
            let space = gpu.space.to_reach("a queue's write index");
            // Relaxed: the ring's acquire came first, and an AQL packet's header publishes it.
            let reserved = space.shared::<AtomicU64>(self.write_index_address)?.load(Relaxed);
            match self.engine {
                // The value is the index of the last packet.
                Engine::Aql(_) => self.ring.limit.ring(value + 1, reserved, gpu.clock),
                // The value is the end of the last packet, and producers ring in order.
                Engine::Sdma => self.ring.limit.ring(value, value, gpu.clock),
            }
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
