//! The one pass over a host's records, which hands each to the figures that it bears on.

use super::devices::Devices;
use super::kernels::Kernels;
use super::longest::Longest;
use super::ranks::RankWork;
use super::regions::{RangeTimes, RegionTable, Replays};
use super::summary::{Summary, UnfinishedRow};
use crate::filter::Selected;
use crate::progress::Progress;
use crate::ranges::{Range, Ranges};
use ringtrace_trace::view::{Allocation, Dispatch, MemoryCopy, Times};
use ringtrace_trace::{Error, Kind, Record, Unfinished, View};
use std::cmp::Reverse;

/// The most unfinished kernels that are listed for one process, the earliest first, and in all.
const MOST_UNFINISHED: usize = 10_000;
const MOST_UNFINISHED_IN_ALL: usize = 100_000;

/// The ranges that are remembered, in case an idle gap lies in one.
const MOST_LONG_RANGES: usize = 1 << 15;

/// The rows that all processes share.
#[derive(Default)]
pub(super) struct Tables {
    pub(super) kernels: Kernels,
    pub(super) ranges: RegionTable,
    pub(super) graphs: RegionTable,
}

struct LongRange {
    process: usize,
    row: usize,
    start_ns: u64,
    end_ns: u64,
}

pub(super) struct HostPass<'a> {
    summary: &'a mut Summary,
    tables: &'a mut Tables,
    devices: Devices,
    long_ranges: Longest<LongRange, MOST_LONG_RANGES>,
    /// The place of the host's first process in the overview.
    first_process: usize,
}

impl<'a> HostPass<'a> {
    pub(super) fn new(summary: &'a mut Summary, tables: &'a mut Tables, devices: Devices) -> Self {
        let first_process = summary.overview.processes.len();
        Self { summary, tables, devices, long_ranges: Longest::default(), first_process }
    }

    pub(super) fn add(
        &mut self,
        selected: &Selected<'_>,
        progress: &Progress,
    ) -> Result<(), Error> {
        let (process, rank) = (self.summary.overview.processes.len(), selected.process.info().rank);
        self.tables.kernels.start_process();
        let mut pass = ProcessPass {
            work: rank.and_then(|rank| self.summary.ranks.get(&rank).copied()).unwrap_or_default(),
            host: self,
            selected,
            process,
            range_times: RangeTimes::new(process),
            replays: Replays::new(process),
        };
        let (mut unfinished, mut ranges) = (Unfinished::of(&selected.process), Ranges::default());
        selected.try_for_each(progress, |record| {
            unfinished.add(&record);
            pass.add(&record, &mut ranges);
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
        for range in self.long_ranges.sorted() {
            for gap in gaps.iter_mut().filter(|gap| uses(gap.gpu, range.process)) {
                gap.offer_range(self.tables.ranges.name(range.row), range.start_ns, range.end_ns);
            }
        }
        for process in self.first_process..self.summary.overview.processes.len() {
            let mut own = gaps.iter_mut().filter(|gap| uses(gap.gpu, process)).peekable();
            if own.peek().is_some() {
                let selected = load(process - self.first_process)?;
                own.try_for_each(|gap| gap.look_in(&selected))?;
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
    /// Its place in the overview.
    process: usize,
    work: RankWork,
    range_times: RangeTimes,
    replays: Replays,
}

impl ProcessPass<'_, '_> {
    #[inline]
    fn add(&mut self, record: &Record<'_>, ranges: &mut Ranges) {
        let kept = self.selected.keeps(record);
        self.host.summary.records[usize::from(record.kind().0)] += u64::from(kept);
        // Most records are only counted, and their views would take longer than all the rest.
        if matches!(record.kind(), Kind::HIP_API | Kind::HSA_API | Kind::KERNEL_SUBMIT) {
            return;
        }
        match record.view() {
            View::Dispatch(kernel) if kept => self.add_kernel(record, &kernel),
            View::Copy(copy) if kept => self.add_copy(record, &copy),
            View::Counter(value) if kept => self.host.tables.kernels.add_counter(&value),
            View::Allocation(allocation) => self.add_allocation(record, &allocation),
            View::Marker(marker) => ranges.add(record, &marker).for_each(|it| self.add_range(&it)),
            _ => {}
        }
    }

    #[inline]
    fn add_kernel(&mut self, record: &Record<'_>, kernel: &Dispatch<'_>) {
        let HostPass { summary, tables, devices, .. } = &mut *self.host;
        let row = tables.kernels.row_of(kernel);
        row.calls += 1;
        let Some(own_times) = kernel.times else {
            summary.untimed += 1;
            return;
        };
        let (times, ns) = (on_one_clock(own_times, self.selected), own_times.duration_ns());
        row.durations.add(ns);
        summary.repaired += u64::from(times.repaired);
        summary.launch_delays.add(own_times.start_ns.saturating_sub(kernel.submitted_ns));
        self.work.add(times.start_ns, times.end_ns, row.is_collective);
        if let Some(agent) = kernel.agent {
            devices.add_kernel(
                agent,
                self.process,
                (times.start_ns, times.end_ns),
                row.is_collective,
            );
        }
        self.range_times.add_gpu_time(kernel.range, ns);
        if kernel.graph != 0 {
            self.replays.add((kernel.graph, record.correlation()), times, ns, &mut tables.graphs);
        }
    }

    fn add_copy(&mut self, record: &Record<'_>, copy: &MemoryCopy<'_>) {
        let row = self.host.summary.copies.entry(record.operation()).or_default();
        if row.calls == 0 {
            row.direction = record.operation_name().to_lowercase();
        }
        (row.calls, row.bytes) = (row.calls + 1, row.bytes.saturating_add(copy.bytes));
        let Some(times) = copy.times else { return };
        row.timed_bytes = row.timed_bytes.saturating_add(copy.bytes);
        row.total_ns = row.total_ns.saturating_add(times.duration_ns());
        if copy.graph != 0 {
            let (key, times) =
                ((copy.graph, record.correlation()), on_one_clock(times, self.selected));
            self.replays.add(key, times, 0, &mut self.host.tables.graphs);
        }
    }

    fn add_allocation(&mut self, record: &Record<'_>, allocation: &Allocation<'_>) {
        let Some(agent) = allocation.agent else { return };
        let times = on_one_clock(record.times(), self.selected);
        let bytes = i64::try_from(allocation.bytes).unwrap_or(i64::MAX);
        // Only between the two calls is the memory surely held.
        let (at_ns, change) =
            if allocation.is_free { (times.start_ns, -bytes) } else { (times.end_ns, bytes) };
        self.host.devices.change_memory(agent, at_ns, change);
    }

    fn add_range(&mut self, range: &Range) {
        let row = self.range_times.add(range, self.selected, &mut self.host.tables.ranges);
        if let Some((row, start_ns)) = row.zip(range.start_ns) {
            let start_ns = self.selected.job_ns(start_ns);
            let end_ns = range.end_ns.map_or(self.last_ns(), |ns| self.selected.job_ns(ns));
            let long = LongRange { process: self.process, row, start_ns, end_ns };
            self.host.long_ranges.add(end_ns.saturating_sub(start_ns), long);
        }
    }

    fn last_ns(&self) -> u64 {
        self.selected.job_ns(self.selected.process.time_range_ns().map_or(0, |(_, last)| last))
    }

    fn finish(mut self, ranges: Ranges, unfinished: Unfinished) {
        let mut unpaired: Vec<_> = ranges.into_unpaired().collect();
        unpaired
            .sort_by_key(|range| (range.start_ns.is_some(), Reverse(range.start_ns), range.end_ns));
        unpaired.iter().for_each(|range| self.add_range(range));
        // The range in a block's header may be short by the clock's error.
        const CLOCK_ERROR_NS: u64 = 1_000_000;
        let end_ns = self.last_ns().saturating_add(CLOCK_ERROR_NS);

        let Self { host, selected, process, work, range_times, replays } = self;
        let HostPass { summary, tables, devices, .. } = host;
        devices.end_process(end_ns);
        replays.finish(&mut tables.graphs);
        summary.unplaced_ns =
            summary.unplaced_ns.saturating_add(range_times.finish(&mut tables.ranges));
        if let Some(rank) = selected.process.info().rank.filter(|_| work.has_kernels()) {
            summary.ranks.insert(rank, work);
        }
        summary.unfinished_count += unfinished.unlisted();
        let mut kernels = unfinished.into_list();
        kernels.retain(|kernel| selected.keeps_unfinished(kernel));
        summary.unfinished_count += kernels.len() as u64;
        kernels.truncate(MOST_UNFINISHED.min(MOST_UNFINISHED_IN_ALL - summary.unfinished.len()));
        for kernel in kernels {
            let symbol = tables.kernels.shared(kernel.name(selected.process.catalog()));
            let submitted_ns = selected.job_ns(kernel.submitted_ns);
            summary.unfinished.push(UnfinishedRow { symbol, kernel, submitted_ns, process });
        }
        summary.overview.add(&selected.process);
    }
}

#[inline]
fn on_one_clock(mut times: Times, selected: &Selected<'_>) -> Times {
    (times.start_ns, times.end_ns) =
        (selected.job_ns(times.start_ns), selected.job_ns(times.end_ns));
    times
}
