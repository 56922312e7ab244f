//! What counters and thread trace need of queues. Nothing here runs unless somebody profiles.

use super::Dispatches;
use super::harvest::Effort;
use super::queue::Queue;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::Agent;
use ringtrace_core::wire::{self, Head};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// A traced kernel among the packets that are about to go to the GPU.
#[derive(Clone, Copy)]
pub(crate) struct Launch {
    pub(crate) position: usize,
    /// Its record as a submission.
    pub(crate) head: Head,
    pub(crate) fields: wire::Dispatch,
    /// It has a ticket, so a harvest will tell of its end.
    pub(crate) timed: bool,
}

/// The layer above, which measures kernels.
pub(crate) trait Observer: Sync {
    /// Whether a queue that is made now must be able to take packets of ours.
    fn may_measure(&self) -> bool;

    /// Makes the wrapper for the queue at `address`.
    fn wrapper(&'static self, address: u64, agent: Agent) -> Box<dyn Wrapper>;

    /// A harvest has found a kernel finished, and has written this record.
    fn kernel_finished(&self, head: &Head, fields: &wire::Dispatch);
}

/// Puts packets around the kernels of one queue.
pub(crate) trait Wrapper: Send {
    /// Returns what the GPU is to get in place of `packets`, which stand for the program's from
    /// `index` on. `launches` are the traced kernels among them.
    fn wrap<'a>(
        &'a mut self,
        packets: &'a [Packet],
        launches: &[Launch],
        index: u64,
    ) -> &'a [Packet];
}

/// One of the program's queues.
#[derive(Clone)]
pub(crate) struct QueueRef(Arc<Queue>);

impl QueueRef {
    pub(crate) fn id(&self) -> u32 {
        self.0.id
    }

    pub(crate) fn agent(&self) -> Agent {
        self.0.agent
    }

    /// How many packets the program can have in it.
    pub(crate) fn size(&self) -> usize {
        self.0.ring.size as usize
    }

    /// Kernels with a ticket whose end has not been recorded.
    pub(crate) fn in_flight(&self) -> u64 {
        // Pairs with the release in `Queue::harvest`. Read first, so that a race counts too many.
        let harvested = self.0.harvested.load(Acquire);
        self.0.launched.load(Relaxed).saturating_sub(harvested)
    }

    /// How many kernels it has had that could not be made to wait for a turn.
    pub(crate) fn unserialized_launches(&self) -> u64 {
        if self.0.intercept().is_some() { 0 } else { self.0.launched.load(Relaxed) }
    }

    pub(crate) fn harvest(&self) {
        self.0.harvest(Effort::Thorough);
    }

    pub(crate) fn is_relayed(&self) -> bool {
        self.0.relay().is_some()
    }

    /// Puts a packet in the relay's queue, if that has room. `progress` is the program's read
    /// index once the GPU has taken it.
    ///
    /// # Safety
    /// The queue is live, and no other thread feeds its relay meanwhile.
    pub(crate) unsafe fn try_relay(&self, packet: &Packet, progress: u64) -> bool {
        // SAFETY: the queue is live, and one thread at a time feeds its relay.
        self.0.relay().is_some_and(|relay| unsafe { relay.try_push(packet, progress) })
    }
}

impl Dispatches {
    pub(crate) fn set_observer(&self, observer: &'static dyn Observer) {
        self.observer.get_or_init(|| observer);
    }

    pub(crate) fn queue_at(&self, address: u64) -> Option<QueueRef> {
        self.queues.load().iter().find(|queue| queue.address == address).cloned().map(QueueRef)
    }

    pub(crate) fn for_each_queue(&self, visit: impl FnMut(QueueRef)) {
        self.queues.load().iter().cloned().map(QueueRef).for_each(visit);
    }
}
