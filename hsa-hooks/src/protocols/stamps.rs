//! A *stamp* says who reserved an index of an intercept queue.
//!
//! The handler runs on whichever thread rang the doorbell, or on the runtime's own, so it cannot
//! ask its own thread who launched a packet.

use ringtrace_buffers::sync::{AtomicU64, Shadow};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Written by the thread that reserved the index. The packet's header, which that thread stores
/// with a release and the runtime loads with an acquire, publishes it.
struct Stamp<const WORDS: usize> {
    /// The packet's index, plus one.
    tag: AtomicU64,
    words: [AtomicU64; WORDS],
}

pub(crate) struct Stamps<const WORDS: usize> {
    slots: Box<[Stamp<WORDS>]>,
    /// The stamps of all earlier packets have been read. Written by the handler.
    handled: AtomicU64,
    shadow: Shadow,
}

impl<const WORDS: usize> Stamps<WORDS> {
    pub(crate) fn new(slots: usize) -> Self {
        let blank = |_| Stamp { tag: AtomicU64::new(0), words: [0; WORDS].map(AtomicU64::new) };
        Self {
            slots: (0..slots).map(blank).collect(),
            handled: AtomicU64::new(0),
            shadow: Shadow::new(slots),
        }
    }

    #[inline]
    fn slot_of(&self, index: u64) -> usize {
        (index % self.slots.len() as u64) as usize
    }

    /// Packets too far ahead get no stamp, and so are of unknown origin.
    #[inline]
    pub(crate) fn write(&self, packets: Range<u64>, words: [u64; WORDS]) {
        // Pairs with the release in `release_before`: the handler is done with those slots.
        let handled = self.handled.load(Acquire);
        let limit = handled + self.slots.len() as u64;
        for index in packets.start.max(handled)..packets.end.min(limit) {
            let slot = self.slot_of(index);
            self.shadow.write(slot..slot + 1);
            for (stored, word) in self.slots[slot].words.iter().zip(words) {
                stored.store(word, Relaxed);
            }
            self.slots[slot].tag.store(index + 1, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn read(&self, index: u64) -> Option<[u64; WORDS]> {
        let slot = self.slot_of(index);
        self.shadow.read(slot..slot + 1);
        let stamp = &self.slots[slot];
        if stamp.tag.load(Relaxed) != index + 1 {
            return None;
        }
        Some(stamp.words.each_ref().map(|word| word.load(Relaxed)))
    }

    #[inline]
    pub(crate) fn release_before(&self, index: u64) {
        // Pairs with the acquire in `write`.
        self.handled.store(index, Release);
    }
}
