//! Turning a process's batches into blocks, which needs no file.

use crate::block::Output;
use ringtrace_buffers::Slot;
use ringtrace_records::clock::{ClockSample, Timeline};
use std::collections::BTreeMap;

/// Besides the first clock sample, at least this many recent ones are remembered.
const RECENT_SAMPLES: usize = 32;

/// Slots of one ring, as a buffer's batch holds them.
#[derive(Clone, Copy, Debug)]
pub struct RingRange<'a> {
    /// The ring's number.
    pub ring: u64,
    /// The position of the first slot.
    pub position: u64,
    /// Whole records, aligned to 64 bytes.
    pub bytes: &'a [u8],
    /// Records that the ring has dropped since its previous range.
    pub dropped: u64,
}

/// A time for which ringtrace held a thread up, because the trace was not written fast enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    /// In nanoseconds of `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    /// Likewise.
    pub end_ns: u64,
    /// The thread's id.
    pub thread: u32,
}

impl Wait {
    /// How long it lasted.
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

/// Collects blocks for a [`Spill`](crate::Spill), or for [`Writer`](crate::Writer) itself.
#[derive(Default)]
pub struct BlockEncoder {
    output: Output,
    timeline: Timeline,
    drops_by_ring: BTreeMap<u32, u64>,
}

impl BlockEncoder {
    /// Adds a sample. Ticks need two.
    pub fn add_clock_sample(&mut self, sample: ClockSample) {
        push_recent(&mut self.timeline, sample);
        self.output.clock([sample].into_iter());
    }

    /// Adds records. Panics if they are not aligned.
    pub fn add_records(&mut self, range: RingRange<'_>) {
        let slots: &[Slot] =
            if range.bytes.is_empty() { &[] } else { bytemuck::cast_slice(range.bytes) };
        let ring = range.ring as u32;
        let dropped = self.drops_by_ring.entry(ring).or_default();
        *dropped += range.dropped;
        self.output.records(ring, range.position, *dropped, slots, &self.timeline);
    }

    /// Adds a wait.
    pub fn add_wait(&mut self, wait: Wait) {
        self.output.wait(wait);
    }

    /// What has been added since the last [`clear`](Self::clear).
    pub fn blocks(&self) -> &[u8] {
        &self.output.bytes
    }

    /// Forgets those blocks.
    pub fn clear(&mut self) {
        self.output.bytes.clear();
    }
}

/// Adds a sample, and forgets all but the first and the recent ones.
pub(crate) fn push_recent(timeline: &mut Timeline, sample: ClockSample) {
    if timeline.samples().len() > 2 * RECENT_SAMPLES {
        let old = std::mem::take(timeline);
        let kept = old.samples().take(1).chain(old.samples().skip(RECENT_SAMPLES));
        for sample in kept {
            timeline.push(sample);
        }
    }
    timeline.push(sample);
}
