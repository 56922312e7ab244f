//! Who reserved each place in a queue.
//!
//! The handler runs on whichever thread rang the doorbell, or on the runtime's own, so it cannot
//! ask its own thread who launched a packet.

use ringtrace_core::{Origin, Scope};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// Threads reserve places before they are free, so stamps run ahead of a full queue.
const LEAD: usize = 4096;

/// Written by the thread that reserved the place. The packet's header, which that thread stores
/// with a release and the runtime loads with an acquire, publishes it.
#[derive(Default)]
struct Stamp {
    /// The packet's index, plus one.
    tag: AtomicU64,
    thread: AtomicU32,
    correlation: AtomicU64,
    external: AtomicU64,
    tick: AtomicU64,
    range: AtomicU64,
    stream: AtomicU32,
    graph: AtomicU32,
    graph_node: AtomicU32,
}

pub(super) struct Stamps {
    places: Box<[Stamp]>,
    /// The stamps of all earlier packets have been read. Written by the handler.
    handled: AtomicU64,
}

impl Stamps {
    pub(super) fn new(queue_size: usize) -> Self {
        Self {
            places: (0..queue_size + LEAD).map(|_| Stamp::default()).collect(),
            handled: AtomicU64::new(0),
        }
    }

    #[inline]
    fn place(&self, index: u64) -> &Stamp {
        &self.places[(index % self.places.len() as u64) as usize]
    }

    /// Packets too far ahead get no stamp, and so are of unknown origin.
    #[inline]
    pub(super) fn write(&self, packets: Range<u64>, origin: &Origin) {
        // Pairs with the release in `release_before`.
        let handled = self.handled.load(Acquire);
        for index in packets.start.max(handled)..packets.end.min(handled + self.places.len() as u64)
        {
            let stamp = self.place(index);
            stamp.thread.store(origin.thread, Relaxed);
            stamp.correlation.store(origin.correlation, Relaxed);
            stamp.external.store(origin.external, Relaxed);
            stamp.tick.store(origin.tick, Relaxed);
            stamp.range.store(origin.scope.range, Relaxed);
            stamp.stream.store(origin.scope.stream, Relaxed);
            stamp.graph.store(origin.scope.graph, Relaxed);
            stamp.graph_node.store(origin.scope.graph_node, Relaxed);
            stamp.tag.store(index + 1, Relaxed);
        }
    }

    #[inline]
    pub(super) fn read(&self, index: u64) -> Option<Origin> {
        let stamp = self.place(index);
        (stamp.tag.load(Relaxed) == index + 1).then(|| Origin {
            thread: stamp.thread.load(Relaxed),
            correlation: stamp.correlation.load(Relaxed),
            external: stamp.external.load(Relaxed),
            tick: stamp.tick.load(Relaxed),
            scope: Scope {
                range: stamp.range.load(Relaxed),
                stream: stamp.stream.load(Relaxed),
                graph: stamp.graph.load(Relaxed),
                graph_node: stamp.graph_node.load(Relaxed),
            },
        })
    }

    #[inline]
    pub(super) fn release_before(&self, index: u64) {
        // Pairs with the acquire in `write`.
        self.handled.store(index, Release);
    }
}
