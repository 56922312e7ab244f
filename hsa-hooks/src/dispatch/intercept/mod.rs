//! The front end for *intercept queues*, whose packets the runtime shows to a [handler] and then
//! copies to a second queue, which the GPU reads. Only these can take packets of ours.

pub(super) mod flow_control;
pub(super) mod handler;
pub(super) mod proxy;
pub(super) mod unused_events;

use super::graph_nodes::packet_origin;
use super::queue::Queue;
use super::work_is_wanted;
use crate::protocols::stamps::Stamps;
use crate::rocm5::relay::Relay;
use flow_control::FlowControl;
use handler::Rewriter;
use ringtrace_core::{Origin, Scope, catch_panic};
use std::cell::UnsafeCell;
use std::ops::Range;

/// Threads reserve indices before their slots are free, so stamps run this far ahead of a full queue.
const STAMP_LEAD: usize = 4096;

pub(super) struct InterceptQueue {
    stamps: Stamps<7>,
    /// One of these keeps the hardware's ring from filling, unless a copy of ringtrace below does.
    pub(super) relay: Option<Relay>,
    pub(super) flow: Option<FlowControl>,
    /// Only the handler uses it.
    rewriter: UnsafeCell<Rewriter>,
}

impl InterceptQueue {
    pub(super) fn new(size: usize, relay: Option<Relay>, flow: Option<FlowControl>) -> Self {
        Self {
            stamps: Stamps::new(size + STAMP_LEAD),
            relay,
            flow,
            rewriter: UnsafeCell::default(),
        }
    }

    /// Runs `access`, which reads or moves the write index, while that has its true value.
    #[inline]
    pub(super) fn with_write_index<R>(&self, access: impl FnOnce() -> R) -> R {
        match &self.flow {
            Some(flow) => flow.with_write_index(access),
            None => access(),
        }
    }

    /// Notes that the calling thread has reserved `slots`.
    #[inline(never)]
    pub(super) fn stamp(&self, queue: &Queue, slots: Range<u64>) {
        // For copies too, whose numbers in a graph count the kernels before them.
        if work_is_wanted() {
            catch_panic(|| {
                self.stamps.write(slots.clone(), to_words(packet_origin(queue, &slots)))
            });
        }
    }

    /// The read index that the program would see untraced. The runtime's own says only what it has
    /// `forwarded`.
    pub(super) fn read_index(&self, forwarded: u64) -> u64 {
        match (&self.flow, &self.relay) {
            (Some(flow), _) => flow.read_index(forwarded),
            // A slot of the program's is free only when the runtime has finished with it too.
            (_, Some(relay)) => relay.read_index().min(forwarded),
            _ => forwarded,
        }
    }
}

fn to_words(Origin { thread, correlation, external, tick, scope, .. }: Origin) -> [u64; 7] {
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    [
        correlation,
        external,
        tick,
        scope.range,
        pair(thread, scope.stream),
        pair(scope.graph, scope.graph_node),
        scope.stack.into(),
    ]
}

fn from_words([correlation, external, tick, range, launcher, node, stack]: [u64; 7]) -> Origin {
    let high = |word: u64| (word >> 32) as u32;
    let scope = Scope {
        range,
        stream: high(launcher),
        graph: node as u32,
        graph_node: high(node),
        stack: stack as u32,
    };
    Origin { thread: launcher as u32, correlation, external, tick, scope, ticket: 0 }
}
