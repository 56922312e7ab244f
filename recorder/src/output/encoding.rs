//! The flusher's work: batches become blocks, with the clock samples that they need.

use ringtrace::Batch;
use ringtrace::clock::{self, ClockSample};
use ringtrace_trace::{BlockEncoder, RingRange, Wait};
use std::time::Instant;

/// The oldest that the newest clock sample may be when records are encoded.
const LONGEST_SAMPLE_GAP_NS: u64 = 100_000_000;

pub(super) struct Encoding {
    pub(super) encoder: BlockEncoder,
    first_sample_ns: u64,
    last_sample_ns: u64,
    /// The highest ring that has delivered.
    pub(super) rings_seen: u64,
    /// The value of [`ringtrace::unrecorded`] that has been accounted for.
    unrecorded: u64,
}

impl Encoding {
    /// The trace begins with these samples.
    pub(super) fn new([first, second]: [ClockSample; 2]) -> Self {
        let mut encoder = BlockEncoder::default();
        encoder.add_clock_sample(first);
        encoder.add_clock_sample(second);
        encoder.clear();
        Self {
            encoder,
            first_sample_ns: first.boottime_ns,
            last_sample_ns: second.boottime_ns,
            rings_seen: 0,
            unrecorded: ringtrace::unrecorded(),
        }
    }

    pub(super) fn add_records(&mut self, batch: &Batch<'_>) {
        // A line is never continued for longer than it was measured.
        let allowed = (self.last_sample_ns - self.first_sample_ns).min(LONGEST_SAMPLE_GAP_NS);
        if clock::boottime_ns() - self.last_sample_ns >= allowed {
            self.add_clock_sample();
        }
        self.encoder.add_records(RingRange {
            ring: batch.ring(),
            position: batch.position(),
            bytes: batch.bytes(),
            dropped: batch.dropped(),
        });
        self.add_unrecorded();
    }

    pub(super) fn add_clock_sample(&mut self) {
        let sample = clock::sample();
        self.encoder.add_clock_sample(sample);
        self.last_sample_ns = sample.boottime_ns;
    }

    /// Records of hooks that interrupted another reach no ring, so they count as ring 0's drops.
    pub(super) fn add_unrecorded(&mut self) {
        let total = ringtrace::unrecorded();
        let dropped = total - std::mem::replace(&mut self.unrecorded, total);
        if dropped != 0 {
            self.encoder.add_records(RingRange { ring: 0, position: 0, bytes: &[], dropped });
        }
    }

    pub(super) fn add_waits(&mut self, batch: &Batch<'_>) {
        while let Some(wait) = batch.take_wait() {
            let now = Instant::now();
            let now_ns = clock::boottime_ns();
            let to_ns =
                |moment| now_ns.saturating_sub(now.duration_since(moment).as_nanos() as u64);
            let start_ns = to_ns(wait.start);
            let end_ns = to_ns(wait.end);
            self.encoder.add_wait(Wait { start_ns, end_ns, thread: wait.thread });
        }
    }
}
