//! What the host was doing while a GPU was idle.
//!
//! The longest gaps are known only after the last kernel, so the few blocks that overlap them are
//! read again.

use crate::filter::Selected;
use crate::ranges::Ranges;
use ringtrace_trace::{Error, View};
use std::collections::BTreeMap;

/// A time between two kernels of a GPU, on the one clock.
#[derive(Clone)]
pub(super) struct Gap {
    /// A place in the summary's GPUs.
    pub(super) gpu: usize,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    /// The shortest marker range that covers half of it or more, with that range's length.
    pub(super) range: Option<(String, u64)>,
    /// The function that took most of one thread's time in it.
    pub(super) call: Option<CallTime>,
}

#[derive(Clone)]
pub(super) struct CallTime {
    pub(super) name: String,
    pub(super) calls: u64,
    /// Within the gap.
    pub(super) total_ns: u64,
}

impl Gap {
    pub(super) fn new(gpu: usize, start_ns: u64, end_ns: u64) -> Self {
        Self { gpu, start_ns, end_ns, range: None, call: None }
    }

    pub(super) fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// Offers a marker range of a process that uses the GPU.
    pub(super) fn offer_range(&mut self, name: &str, start_ns: u64, end_ns: u64) {
        let length = end_ns.saturating_sub(start_ns);
        if self.overlap(start_ns, end_ns) >= self.duration_ns().div_ceil(2)
            && self.range.as_ref().is_none_or(|(_, shortest)| length < *shortest)
        {
            self.range = Some((name.into(), length));
        }
    }

    /// Offers what such a process did in the gap. This misses ranges that reach far beyond it.
    pub(super) fn look_in(&mut self, selected: &Selected<'_>) -> Result<(), Error> {
        let own_ns = |ns: u64| ns.saturating_sub(selected.job_ns(0));
        let mut blocks =
            selected.process.blocks().overlapping(own_ns(self.start_ns)..=own_ns(self.end_ns));
        let (mut ranges, mut calls) = (Ranges::default(), BTreeMap::new());
        while let Some(block) = blocks.next_block()? {
            for record in block.records() {
                match record.view() {
                    View::Call(call) if call.parent == 0 => {
                        let times = record.times();
                        let ns = self.overlap(
                            selected.job_ns(times.start_ns),
                            selected.job_ns(times.end_ns),
                        );
                        if ns != 0 {
                            let key = (record.thread(), record.kind(), record.operation());
                            let unseen =
                                || CallTime { name: call.name.into(), calls: 0, total_ns: 0 };
                            let sum = calls.entry(key).or_insert_with(unseen);
                            (sum.calls, sum.total_ns) =
                                (sum.calls + 1, sum.total_ns.saturating_add(ns));
                        }
                    }
                    View::Marker(marker) => {
                        for range in ranges.add(&record, &marker) {
                            if let Some((start, end)) = range.start_ns.zip(range.end_ns) {
                                self.offer_range(
                                    &range.text,
                                    selected.job_ns(start),
                                    selected.job_ns(end),
                                );
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        self.call = calls.into_values().chain(self.call.take()).max_by_key(|call| call.total_ns);
        Ok(())
    }

    fn overlap(&self, start_ns: u64, end_ns: u64) -> u64 {
        end_ns.min(self.end_ns).saturating_sub(start_ns.max(self.start_ns))
    }
}
