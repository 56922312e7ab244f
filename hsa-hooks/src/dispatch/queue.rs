//! Our side of one of the program's queues.

use super::Dispatches;
use super::harvest::{Effort, Harvester};
use super::intercept::InterceptQueue;
use super::intercept::flow_control::FlowControl;
use super::launcher::Launcher;
use super::plain::PlainQueue;
use crate::process::lock;
use crate::queue_request::Request;
use crate::real;
use crate::rocm5::relay::Relay;
use crossbeam_utils::CachePadded;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::{Agent, QueueHeader, Signal};
use ringtrace_core::catalog::{self, Definition};
use ringtrace_core::define;
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Kernels can fill the hardware's ring and as many again be running; this is the slack on top.
const SPARE_TICKETS: usize = 256;

/// The packets that the program writes.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    base: usize,
    /// A power of two.
    pub(super) size: u64,
}

impl Ring {
    #[inline]
    pub(super) fn slot(self, index: u64) -> *const Packet {
        let slot = (index & (self.size - 1)) as usize;
        std::ptr::with_exposed_provenance::<Packet>(self.base).wrapping_add(slot)
    }
}

/// How we come to see a queue's packets.
#[allow(clippy::large_enum_variant, reason = "a launch reaches either without another pointer")]
pub(super) enum Front {
    Plain(PlainQueue),
    Intercept(InterceptQueue),
}

pub(super) struct Queue {
    pub(super) dispatches: &'static Dispatches,
    /// Of its `hsa_queue_t`.
    pub(super) address: u64,
    pub(super) doorbell: Signal,
    pub(super) ring: Ring,
    pub(super) id: u32,
    pub(super) agent: Agent,
    pub(super) agent_id: u16,
    /// The address of its maker's callback, which tells whose queue it is.
    pub(super) error_callback: usize,
    pub(super) front: Front,
    /// The front end uses it, under a lock of the queue's: our own, or else the runtime's.
    pub(super) launcher: UnsafeCell<Launcher>,
    /// Its lock is the lock that a harvest takes.
    pub(super) harvester: Mutex<Harvester>,
    /// Tickets handed out, and tickets whose record is written.
    pub(super) launched: CachePadded<AtomicU64>,
    pub(super) harvested: CachePadded<AtomicU64>,
    /// Every signal of the pool.
    pub(super) signals: Mutex<Vec<Signal>>,
    /// Cleared, under the lock, before those signals are destroyed.
    pub(super) open: AtomicBool,
}

// SAFETY: `launcher`, and an intercept queue's rewriter, are reached only under a lock of the queue's.
// A relay holds pointers, but to a queue that any thread may use and to data that never changes.
unsafe impl Sync for Queue {}

impl Queue {
    pub(super) fn new(
        dispatches: &'static Dispatches,
        request: &Request,
        address: u64,
        header: &QueueHeader,
        front: Front,
    ) -> Self {
        let agent = request.agent;
        let mut info = catalog::Queue::default();
        info.agent = dispatches.agents.find(agent).map_or(0, |agent| agent.id);
        info.hsa_id = header.id;
        info.size = header.size;
        let agent_id = info.agent as u16;

        let tickets = 2 * header.size as usize + SPARE_TICKETS;
        let (to_harvester, in_flight) = rtrb::RingBuffer::new(tickets);
        let (to_launcher, recycled) = rtrb::RingBuffer::new(tickets);
        Self {
            dispatches,
            address,
            doorbell: header.doorbell,
            ring: Ring { base: header.base_address.expose_provenance(), size: header.size.into() },
            id: define([Definition::Queue(info)])[0],
            agent,
            agent_id,
            error_callback: request.callback.addr(),
            front,
            launcher: UnsafeCell::new(Launcher::new(to_harvester, recycled, tickets)),
            harvester: Mutex::new(Harvester::new(in_flight, to_launcher, tickets)),
            launched: CachePadded::default(),
            harvested: CachePadded::default(),
            signals: Mutex::default(),
            open: AtomicBool::new(true),
        }
    }

    #[inline]
    pub(super) fn intercept(&self) -> Option<&InterceptQueue> {
        match &self.front {
            Front::Plain(_) => None,
            Front::Intercept(intercept) => Some(intercept),
        }
    }

    #[inline]
    pub(super) fn flow(&self) -> Option<&FlowControl> {
        self.intercept()?.flow.as_ref()
    }

    pub(super) fn relay(&self) -> Option<&Relay> {
        self.intercept()?.relay.as_ref()
    }

    #[inline]
    pub(super) fn has_kernels_in_flight(&self) -> bool {
        // Pairs with the release in `Queue::harvest`: those records are in their rings.
        self.harvested.load(Acquire) != self.launched.load(Relaxed)
    }

    /// Records what has finished, and gives the pool's signals back. The kernels that are left
    /// stay unfinished.
    pub(super) fn close(&self) {
        self.harvest(Effort::Thorough);
        self.abandon();
        for signal in std::mem::take(&mut *lock(&self.signals)) {
            // SAFETY: the signal is ours, and nobody reads those of a closed queue.
            unsafe { real::hsa_signal_destroy(signal) };
        }
    }

    /// Makes sure that no thread of ours touches the runtime's queue again. It is still live.
    pub(super) fn release(&self) {
        if let Front::Plain(plain) = &self.front {
            plain.release(self);
        }
        if let Some(flow) = self.flow() {
            flow.close();
        }
    }

    /// Makes sure that nobody touches the runtime's queue, or the pool's signals, again.
    pub(super) fn abandon(&self) {
        if let Front::Plain(plain) = &self.front {
            plain.abandon();
        }
        if let Some(flow) = self.flow() {
            flow.close();
        }
        let mut harvester = lock(&self.harvester);
        self.open.store(false, Relaxed);
        harvester.abandon();
    }
}
