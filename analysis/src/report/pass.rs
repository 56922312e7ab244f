//! The one pass over a host's records, which hands each to the figures that it bears on.

use super::devices::Devices;
use super::intervals::{self, Interval};
use super::kernels::Kernels;
use super::longest::Longest;
use super::range_times::RangeTimes;
use super::ranks::RankWork;
use super::recorded::ProcessRecording;
use super::regions::RegionTable;
use super::replays::Replays;
use super::summary::{Summary, UnfinishedRow};
use crate::drops::{Dropped, Drops};
use crate::filter::{Selected, last_moment_ns};
use crate::ranges::{Range, Ranges};
use crate::text::shortened;
use ringtrace_trace::view::{Allocation, Dispatch, MemoryCopy, Times};
use ringtrace_trace::{Block, Error, Kind, Record, Unfinished, View};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// The most unfinished kernels that are listed for one process, the earliest first, and in all.
const MAX_UNFINISHED: usize = 10_000;
const MAX_UNFINISHED_IN_ALL: usize = 100_000;

/// The ranges that are remembered, in case an idle gap lies in one, and how much of their names.
const MAX_LONG_RANGES: usize = 1 << 15;
const LONG_RANGE_COLUMNS: usize = 256;

/// A kind has at most this many operations.
const MAX_OPERATIONS: usize = 1024;

/// The rows that all processes share.
pub(super) struct Tables {
    pub(super) kernels: Kernels,
    pub(super) ranges: RegionTable,
    pub(super) graphs: RegionTable,
}

struct LongRange {
    process: usize,
    thread: u32,
    name: String,
    times: Interval,
}

pub(super) struct HostPass<'a> {
    summary: &'a mut Summary,
    tables: &'a mut Tables,
    devices: Devices,
    long_ranges: Longest<LongRange, MAX_LONG_RANGES>,
    /// The index of the host's first process in the overview.
    first_process: usize,
}

impl<'a> HostPass<'a> {
    pub(super) fn new(summary: &'a mut Summary, tables: &'a mut Tables, devices: Devices) -> Self {
        let first_process = summary.overview.processes.len();
        Self { summary, tables, devices, long_ranges: Longest::default(), first_process }
    }

    pub(super) fn add(&mut self, selected: &Selected<'_>) -> Result<(), Error> {
        let (process, rank) = (self.summary.overview.processes.len(), selected.process.info().rank);
        self.tables.kernels.start_process();
        self.devices.start_process(selected);
        let mut pass = ProcessPass {
            work: rank.and_then(|rank| self.summary.ranks.remove(&rank)).unwrap_or_default(),
            host: self,
            selected,
            process,
            recording: ProcessRecording::of(selected),
            drops: Drops::default(),
            kernel_rings: BTreeSet::new(),
            range_times: RangeTimes::new(selected, process),
            replays: Replays::new(process),
            hip_calls: Box::new([0; MAX_OPERATIONS]),
        };
        let (mut unfinished, mut ranges) = (Unfinished::of(&selected.process), Ranges::default());
        // Every record, chosen or not: ranges, unfinished kernels and memory depend on all of them.
        selected.process.blocks().try_for_each(|block| {
            let mut records = 0;
            for record in block.records() {
                records += 1;
                unfinished.add(&record);
                pass.add(&record, &mut ranges);
            }
            pass.end_block(&block, &ranges);
            selected.observer.advance(records);
            Ok::<_, Error>(())
        })?;
        pass.finish(ranges, unfinished);
        Ok(())
    }

    /// `load` gives the host's processes again, by their order.
    pub(super) fn finish<'s>(
        self,
        host: &str,
        load: impl Fn(usize) -> Result<Selected<'s>, Error>,
    ) -> Result<(), Error> {
        let rows = self.devices.finish(host);
        let mut gaps: Vec<_> = rows.gaps.sorted().into_iter().cloned().collect();
        let uses = |gpu: usize, process| rows.gpus[gpu].processes.binary_search(&process).is_ok();
        for process in self.first_process..self.summary.overview.processes.len() {
            let open = gaps.iter_mut().filter(|gap| gap.launch.is_none());
            let mut own = open.filter(|gap| uses(gap.gpu, process)).peekable();
            if own.peek().is_some() {
                let selected = load(process - self.first_process)?;
                own.try_for_each(|gap| gap.look_in(&selected, process))?;
            }
        }
        for range in self.long_ranges.sorted() {
            for gap in gaps.iter_mut().filter(|gap| gap.waited_for(range.process, range.thread)) {
                gap.offer_range(&range.name, range.times);
            }
        }
        gaps.iter_mut().for_each(|gap| gap.gpu += self.summary.gpus.len());
        self.summary.gaps.extend(gaps);
        self.summary.gpus.extend(rows.gpus);
        self.summary.host_peak_bytes.extend(rows.peak_bytes.map(|bytes| (host.into(), bytes)));
        Ok(())
    }
}

struct ProcessPass<'a, 'h> {
    host: &'a mut HostPass<'h>,
    selected: &'a Selected<'a>,
    /// Its index in the overview.
    process: usize,
    work: RankWork,
    recording: ProcessRecording,
    /// Those of the rings that hold finished kernels.
    drops: Drops,
    kernel_rings: BTreeSet<u32>,
    range_times: RangeTimes<'a>,
    replays: Replays,
    /// By operation.
    hip_calls: Box<[u64; MAX_OPERATIONS]>,
}

impl ProcessPass<'_, '_> {
    #[inline]
    fn add(&mut self, record: &Record<'_>, ranges: &mut Ranges) {
        let kept = self.selected.keeps(record);
        self.host.summary.records[usize::from(record.kind().0)] += u64::from(kept);
        // Most records are only counted, and their views would take longer than all the rest.
        if record.kind() == Kind::HIP_API {
            self.hip_calls[usize::from(record.operation()) % MAX_OPERATIONS] += u64::from(kept);
            return;
        }
        if matches!(record.kind(), Kind::HSA_API | Kind::KERNEL_SUBMIT) {
            return;
        }
        match record.view() {
            View::Dispatch(kernel) if kept => self.add_kernel(record, &kernel),
            View::Copy(copy) if kept => self.add_copy(record, &copy),
            View::Counter(value) if kept => self.host.tables.kernels.add_counter(&value),
            View::Allocation(allocation) => self.add_allocation(record, &allocation),
            View::Marker(marker) => ranges.add(record, &marker).for_each(|it| self.add_range(it)),
            _ => {}
        }
    }

    #[inline]
    fn add_kernel(&mut self, record: &Record<'_>, kernel: &Dispatch<'_>) {
        let HostPass { summary, tables, devices, .. } = &mut *self.host;
        let is_collective = tables.kernels.add(kernel);
        let Some(own_times) = kernel.times else {
            summary.untimed += 1;
            return;
        };
        let (times, ns) = (on_one_clock(own_times, self.selected), own_times.duration_ns());
        summary.repaired += u64::from(times.repaired);
        summary.launch_delays.add(own_times.start_ns.saturating_sub(kernel.submitted_ns));
        self.work.add(times.start_ns, times.end_ns, is_collective);
        if let Some(agent) = kernel.agent {
            let chosen = devices.clamp((times.start_ns, times.end_ns));
            devices.add_kernel(agent, self.process, chosen, is_collective);
            let submitted_ns = self.selected.job_ns(kernel.submitted_ns);
            self.recording.add_kernel(agent.node, submitted_ns, chosen);
        }
        self.range_times.add_kernel(record.thread(), kernel.range, kernel.submitted_ns, ns);
        if kernel.graph != 0 {
            self.replays.add((kernel.graph, record.correlation()), times, ns, &mut tables.graphs);
        }
    }

    fn add_copy(&mut self, record: &Record<'_>, copy: &MemoryCopy<'_>) {
        let HostPass { summary, tables, devices, .. } = &mut *self.host;
        let row = summary.copies.entry(record.operation()).or_default();
        if row.direction.is_empty() {
            row.direction = record.operation_name().to_lowercase();
        }
        row.calls += u64::from(!copy.continued);
        row.by_kernels += u64::from(copy.by_kernel && !copy.continued);
        row.bytes = row.bytes.saturating_add(copy.bytes);
        let Some(own_times) = copy.times else { return };
        row.timed_bytes = row.timed_bytes.saturating_add(copy.bytes);
        row.total_ns = row.total_ns.saturating_add(own_times.duration_ns());
        // Everywhere else, its time is its kernel's.
        if copy.by_kernel {
            row.by_kernels_ns = row.by_kernels_ns.saturating_add(own_times.duration_ns());
            return;
        }
        let times = on_one_clock(own_times, self.selected);
        for agent in [copy.source, copy.destination].into_iter().flatten() {
            devices.add_copy(agent, devices.clamp((times.start_ns, times.end_ns)));
        }
        if copy.graph != 0 {
            self.replays.add((copy.graph, record.correlation()), times, 0, &mut tables.graphs);
        }
    }

    fn add_allocation(&mut self, record: &Record<'_>, allocation: &Allocation<'_>) {
        let Some(agent) = allocation.agent else { return };
        if record.times().end_ns < self.selected.memory_known_from_ns() {
            return;
        }
        let times = on_one_clock(record.times(), self.selected);
        let bytes = i64::try_from(allocation.bytes).unwrap_or(i64::MAX);
        // Only between the two calls is the memory surely held.
        let (at_ns, change) =
            if allocation.is_free { (times.start_ns, -bytes) } else { (times.end_ns, bytes) };
        self.host.devices.change_memory(agent, at_ns, change);
    }

    fn add_range(&mut self, range: Range) {
        let (start_ns, end_ns) = self.selected.extent_of(&range);
        if range.start_ns.is_some() && self.host.long_ranges.wants(end_ns - start_ns) {
            let name = match range.text.len() {
                ..=LONG_RANGE_COLUMNS => range.text.clone(),
                _ => shortened(&range.text, LONG_RANGE_COLUMNS),
            };
            let times = (self.selected.job_ns(start_ns), self.selected.job_ns(end_ns));
            let long = LongRange { process: self.process, thread: range.thread, name, times };
            self.host.long_ranges.add(end_ns - start_ns, long);
        }
        self.range_times.add(range);
    }

    fn end_block(&mut self, block: &Block<'_>, ranges: &Ranges) {
        self.range_times.limit_memory(ranges, &mut self.host.tables.ranges);
        if self.selected.process.dropped() == 0 {
            return;
        }
        let kernels = || block.records().filter(|record| record.kind() == Kind::KERNEL_DISPATCH);
        if kernels().next().is_some() {
            self.kernel_rings.insert(block.ring);
        }
        if self.kernel_rings.contains(&block.ring) {
            let times = kernels().map(|it| it.times()).map(|it| (it.start_ns, it.end_ns));
            let found = self.drops.add_block(block.ring, block.dropped, times);
            self.add_drops(found);
        }
    }

    /// Where kernels' records were dropped, the GPU only seems idle.
    fn add_drops(&mut self, drops: Vec<Dropped>) {
        for Dropped { start_ns, end_ns, .. } in drops.into_iter().filter(|it| it.placed) {
            let times = (self.selected.job_ns(start_ns), self.selected.job_ns(end_ns));
            self.recording.add_dropped(times);
        }
    }

    fn finish(mut self, ranges: Ranges, unfinished: Unfinished) {
        let mut unpaired: Vec<_> = ranges.into_unpaired().collect();
        unpaired
            .sort_by_key(|range| (range.start_ns.is_some(), Reverse(range.start_ns), range.end_ns));
        unpaired.into_iter().for_each(|range| self.add_range(range));
        let drops = std::mem::take(&mut self.drops).finish(0, (0, 0));
        self.add_drops(drops);
        self.count_blocking_calls();
        self.add_unfinished(unfinished);
        let last_ns = self.selected.job_ns(last_moment_ns(&self.selected.process).unwrap_or(0));
        self.add_windows(last_ns);

        let Self { host, selected, process, work, recording, range_times, replays, .. } = self;
        let HostPass { summary, tables, devices, .. } = host;
        // The range in a block's header may be short by the clock's error.
        const CLOCK_ERROR_NS: u64 = 1_000_000;
        devices.end_process(process, last_ns.saturating_add(CLOCK_ERROR_NS), &recording);
        replays.finish(&mut tables.graphs);
        let unranged_ns = range_times.finish(&mut tables.ranges);
        summary.unranged_ns = summary.unranged_ns.saturating_add(unranged_ns);
        if let Some(rank) = selected.process.info().rank
            && (work.kernels != 0 || work.is_in_collective)
        {
            summary.ranks.insert(rank, work);
        }
        summary.overview.add(&selected.process);
    }

    fn count_blocking_calls(&mut self) {
        let Some(kind) = self.selected.process.catalog().kind(Kind::HIP_API) else { return };
        for (function, calls) in kind.operations.iter().zip(*self.hip_calls) {
            let name = &function.name;
            let is_copy = name.starts_with("hipMemcpy") || name.starts_with("hipDrvMemcpy");
            if is_copy && !name.contains("Async") {
                self.host.summary.blocking_copies += calls;
            } else if name.contains("Synchronize") {
                self.host.summary.synchronizations += calls;
            }
        }
    }

    fn add_unfinished(&mut self, unfinished: Unfinished) {
        let Self { selected, process, .. } = *self;
        let HostPass { summary, tables, .. } = &mut *self.host;
        let catalog = selected.process.catalog();
        summary.unfinished_count += unfinished.unlisted();
        let mut kernels = unfinished.into_list();
        kernels.retain(|kernel| selected.keeps_unfinished(kernel));
        summary.unfinished_count += kernels.len() as u64;
        // After a drop, a kernel may only seem unfinished.
        if let Some(earliest) = kernels.first().filter(|_| selected.process.dropped() == 0) {
            let (_, is_collective) = tables.kernels.shared(earliest.name(catalog));
            self.work.is_in_collective |= is_collective;
        }
        kernels.truncate(MAX_UNFINISHED.min(MAX_UNFINISHED_IN_ALL - summary.unfinished.len()));
        for kernel in kernels {
            let (symbol, _) = tables.kernels.shared(kernel.name(catalog));
            let submitted_ns = selected.job_ns(kernel.submitted_ns);
            summary.unfinished.push(UnfinishedRow { symbol, kernel, submitted_ns, process });
        }
    }

    fn add_windows(&mut self, last_ns: u64) {
        let Some(windows) = self.selected.process.windows() else { return };
        let summary = &mut *self.host.summary;
        let mut all = std::mem::take(&mut summary.windows);
        for window in windows {
            let start_ns = self.selected.job_ns(window.start_ns).max(summary.span_ns.0);
            let end_ns = window.end_ns.map_or(last_ns, |ns| self.selected.job_ns(ns));
            let end_ns = end_ns.min(summary.span_ns.1);
            all.extend((start_ns < end_ns).then_some((start_ns, end_ns)));
        }
        summary.windows = intervals::union(all);
        summary.has_merged_windows |= self.selected.process.has_merged_windows();
    }
}

#[inline]
fn on_one_clock(mut times: Times, selected: &Selected<'_>) -> Times {
    times.start_ns = selected.job_ns(times.start_ns);
    times.end_ns = selected.job_ns(times.end_ns);
    times
}
