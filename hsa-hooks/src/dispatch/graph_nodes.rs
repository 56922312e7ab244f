//! Numbering the kernels and copies of a graph's launch, in the order in which HIP submits them.
//!
//! Barriers come and go between replays, so they must not count. But a slot is reserved before its
//! packet is written, and its packet may be seen on any thread, in any order between queues. So the
//! launching thread looks back at the slots that it reserved last before it takes the next.

use super::queue::{Queue, Ring};
use super::work_is_wanted;
use crate::stacks;
use ringtrace_core::{Origin, origin, update_scope};
use std::cell::Cell;
use std::ops::Range;

/// Slots that this thread reserved in a graph's launch, and has not counted.
#[derive(Clone, Copy)]
struct Reserved {
    ring: Ring,
    first: u64,
    end: u64,
}

thread_local!(static UNCOUNTED: Cell<Option<Reserved>> = const { Cell::new(None) });

/// Forgets the last launch, whose queue may be gone.
#[inline]
pub(crate) fn begin_launch() {
    UNCOUNTED.set(None);
}

/// The calling thread, as the launcher of whatever it is about to write at `packets`.
#[inline(always)]
pub(super) fn packet_origin(queue: &Queue, packets: &Range<u64>) -> Origin {
    let mut origin = origin();
    // A HIP call that has a stream and took no stack writes only barriers.
    if origin.scope.stream == 0 {
        origin.scope.stack = stacks::inherited_or_own(origin.scope.stack);
    }
    if origin.scope.graph != 0 {
        origin.scope.graph_node = next_node(queue, packets.start, packets.end);
    }
    origin
}

#[cold]
fn next_node(queue: &Queue, first: u64, end: u64) -> u32 {
    advance(UNCOUNTED.replace(Some(Reserved { ring: queue.ring, first, end })), 0)
}

/// Submits a copy, with its number in the thread's scope if it is a part of a graph's launch. It
/// takes one even if only kernels are traced, so that theirs do not depend on that.
#[inline]
pub(super) fn as_copy<R>(submit: impl FnOnce() -> R) -> R {
    if !work_is_wanted() || update_scope(|scope| scope.graph).unwrap_or(0) == 0 {
        return submit();
    }
    advance(UNCOUNTED.take(), 0);
    let result = submit();
    advance(None, 1);
    result
}

/// Returns the number of the work that comes after `written`, and keeps `count` for it.
fn advance(written: Option<Reserved>, count: u32) -> u32 {
    let kernels = written.map_or(0, Reserved::kernels);
    let taken = update_scope(|scope| {
        let node = scope.graph_node.wrapping_add(kernels);
        scope.graph_node = node.wrapping_add(count);
        node
    });
    taken.unwrap_or(0)
}

impl Reserved {
    /// The headers may have been wiped by now, but only a kernel has a workgroup size.
    fn kernels(self) -> u32 {
        // SAFETY: the slot is in the ring of a queue that the launch is still using.
        let is_kernel = |index: &u64| unsafe {
            (&raw const (*self.ring.slot(*index)).workgroup[0]).read_volatile() != 0
        };
        (self.first..self.end).take(self.ring.size as usize).filter(is_kernel).count() as u32
    }
}

/// Tells apart the kernels of one reservation, which all have its first number in their stamps.
#[derive(Default)]
pub(super) struct Run {
    /// The thread, tick and number in the last kernel's stamp.
    stamp: (u32, u64, u32),
    kernels: u32,
}

impl Run {
    /// For each of a queue's kernels, in order.
    #[inline]
    pub(super) fn node(&mut self, origin: &Origin) -> u32 {
        if origin.scope.graph == 0 {
            return 0;
        }
        let stamp = (origin.thread, origin.tick, origin.scope.graph_node);
        self.kernels = if self.stamp == stamp { self.kernels + 1 } else { 0 };
        self.stamp = stamp;
        origin.scope.graph_node.wrapping_add(self.kernels)
    }
}
