//! Bringing one process's ranges and kernels together, whichever is read first.

use super::helper_threads::{LooseKernel, Span, Threads};
use super::regions::{Instance, RegionTable, older_half};
use crate::filter::Selected;
use crate::range_names::group_of;
use crate::ranges::{Range, Ranges};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::VecDeque;

/// A closed range waits for its kernels' records until this many later ones have closed, or until
/// their names take this much memory.
const MAX_CLOSED: usize = 1 << 17;
const MAX_NAME_BYTES: usize = 16 << 20;
/// Then this part of them goes into the table.
const BATCHES: usize = 8;
/// With this many ranges that have GPU time and no record, the older half is given up on.
const MAX_OWED: usize = 3 << 17;
/// With this many kernels of helper threads, the older half is given its ranges.
const MAX_LOOSE: usize = 1 << 18;

/// The GPU time of a range that is not in the table yet.
#[derive(Clone, Copy, Default)]
struct Owed {
    gpu_ns: u64,
    /// The part of it that no inner range has brought into the table.
    unlisted_ns: u64,
}

/// Kernels of one thread and range that were read in a row.
#[derive(Clone, Copy, Default)]
struct Run {
    thread: u32,
    range: u64,
    gpu_ns: u64,
}

/// Its times are the process's own.
pub(super) struct RangeTimes<'a> {
    selected: &'a Selected<'a>,
    process: usize,
    closed: VecDeque<Range>,
    name_bytes: usize,
    /// The ranges that ended by then may have gone into the table.
    listed_until_ns: u64,
    /// By range id.
    owed: FxHashMap<u64, Owed>,
    run: Run,
    threads: Threads,
    loose: Vec<LooseKernel>,
    unranged_ns: u64,
}

impl<'a> RangeTimes<'a> {
    pub(super) fn new(selected: &'a Selected<'a>, process: usize) -> Self {
        Self {
            selected,
            process,
            closed: VecDeque::new(),
            name_bytes: 0,
            listed_until_ns: 0,
            owed: FxHashMap::default(),
            run: Run::default(),
            threads: Threads::new(selected.process.info().pid),
            loose: Vec::new(),
            unranged_ns: 0,
        }
    }

    #[inline]
    pub(super) fn add_kernel(&mut self, thread: u32, range: u64, submitted_ns: u64, ns: u64) {
        if (thread, range) != (self.run.thread, self.run.range) {
            self.end_run();
            self.run = Run { thread, range, gpu_ns: 0 };
        }
        self.run.gpu_ns = self.run.gpu_ns.saturating_add(ns);
        if range == 0 && self.threads.may_help(thread) {
            self.loose.push(LooseKernel { submitted_ns, duration_ns: ns, thread });
        }
    }

    /// Inner ranges must come before the one around them.
    pub(super) fn add(&mut self, range: Range) {
        self.name_bytes += range.text.len();
        self.closed.push_back(range);
    }

    /// Call it after each block. `open` has the ranges that are yet to be added.
    pub(super) fn limit_memory(&mut self, open: &Ranges, table: &mut RegionTable) {
        self.end_run();
        if self.loose.len() >= MAX_LOOSE {
            let older = self.loose.drain(..self.loose.len() / 2).collect();
            self.find_ranges(older, open);
        }
        while self.closed.len() - self.closed.len() / BATCHES > MAX_CLOSED
            || self.name_bytes > MAX_NAME_BYTES
        {
            let count = self.closed.len().div_ceil(BATCHES);
            let ends = self.closed.iter().take(count).filter_map(|range| range.end_ns);
            let until_ns = ends.fold(self.listed_until_ns, u64::max);
            let due = self.loose.extract_if(.., |kernel| kernel.submitted_ns <= until_ns).collect();
            self.find_ranges(due, open);
            self.listed_until_ns = until_ns;
            self.list_oldest(count, table);
        }
    }

    /// Returns the GPU time that belongs to no range in the table.
    pub(super) fn finish(mut self, table: &mut RegionTable) -> u64 {
        self.end_run();
        let all = std::mem::take(&mut self.loose);
        self.find_ranges(all, &Ranges::default());
        self.list_oldest(self.closed.len(), table);
        let unlisted = self.owed.into_values().map(|owed| owed.unlisted_ns);
        unlisted.fold(self.unranged_ns, u64::saturating_add)
    }

    fn end_run(&mut self) {
        let Run { thread, range, gpu_ns } = self.run;
        self.run.gpu_ns = 0;
        self.threads.add(thread, range != 0, gpu_ns);
        if range != 0 || !self.threads.may_help(thread) {
            self.owe(range, Owed { gpu_ns, unlisted_ns: gpu_ns });
        }
    }

    fn find_ranges(&mut self, mut kernels: Vec<LooseKernel>, open: &Ranges) {
        let mut found = Vec::<(u64, u64)>::new();
        let mut add = |range, ns: u64| match found.last_mut() {
            Some((latest, sum)) if *latest == range => *sum = sum.saturating_add(ns),
            _ => found.push((range, ns)),
        };
        // Some of the ranges around these have gone, so the rest would mislead.
        for late in kernels.extract_if(.., |kernel| kernel.submitted_ns <= self.listed_until_ns) {
            add(0, late.duration_ns);
        }
        let pushed = self.closed.iter().chain(open.unpaired()).filter(|range| range.pushed);
        let spans = pushed.map(|range| {
            let (start_ns, end_ns) = self.selected.extent_of(range);
            Span { id: range.id, thread: range.thread, start_ns, end_ns }
        });
        self.threads.find_ranges(kernels, spans, add);
        for (range, gpu_ns) in found {
            self.owe(range, Owed { gpu_ns, unlisted_ns: gpu_ns });
        }
    }

    fn owe(&mut self, range: u64, more: Owed) {
        if range == 0 || more.gpu_ns == 0 {
            self.unranged_ns = self.unranged_ns.saturating_add(more.unlisted_ns);
            return;
        }
        let owed = self.owed.entry(range).or_default();
        owed.gpu_ns = owed.gpu_ns.saturating_add(more.gpu_ns);
        owed.unlisted_ns = owed.unlisted_ns.saturating_add(more.unlisted_ns);
        if self.owed.len() == MAX_OWED {
            for (_, owed) in older_half(&mut self.owed, |id, _| id) {
                self.unranged_ns = self.unranged_ns.saturating_add(owed.unlisted_ns);
            }
        }
    }

    fn list_oldest(&mut self, count: usize, table: &mut RegionTable) {
        for _ in 0..count {
            let Some(range) = self.closed.pop_front() else { return };
            self.name_bytes -= range.text.len();
            let owed = self.owed.remove(&range.id).unwrap_or_default();
            let Some(start_ns) = range.start_ns.filter(|_| self.selected.keeps_range(&range))
            else {
                self.owe(range.outer, owed);
                continue;
            };
            self.owe(range.outer, Owed { unlisted_ns: 0, ..owed });
            let group = match group_of(&range.text) {
                Cow::Owned(group) => Some(group),
                Cow::Borrowed(_) => None,
            };
            let instance = Instance {
                name: range.text,
                process: self.process,
                start_ns: self.selected.job_ns(start_ns),
                duration_ns: range.end_ns.map(|end_ns| end_ns - start_ns),
                gpu_ns: owed.gpu_ns,
            };
            table.add(group.as_deref(), instance);
        }
    }
}
