//! The second stage: when each GPU worked, and what the host's stalls cost it.

use super::batch::{Batch, BlockEnd, Kernel};
use super::lost_blocks::LostBlocks;
use crate::drops::{Dropped, Drops};
use crate::filter::{Selected, last_moment_ns, window_around};
use crate::intervals::Interval;
use crate::report::calls::Function;
use crate::report::devices::Devices;
use crate::report::interval_union::RECENT_SPANS;
use crate::report::occupancy::Purpose;
use crate::report::quarters::{Progress, Quarters};
use crate::report::ranks::RankWork;
use crate::report::recorded::ProcessRecording;
use crate::report::regions::RegionTable;
use crate::report::replays::Replays;
use crate::report::stalls::{Cause, Stall, Stalls};
use crate::report::start_up::StartUp;
use crate::report::summary::Summary;
use ringtrace_trace::operations::code_object::LOAD;
use ringtrace_trace::view::{Allocation, MemoryCopy};
use ringtrace_trace::{Kind, Record, View};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The range in a block's header may be short by this much.
pub(super) const CLOCK_ERROR_NS: u64 = 1_000_000;

pub(super) struct DeviceStage<'a> {
    selected: &'a Selected<'a>,
    devices: &'a mut Devices,
    graphs: &'a mut RegionTable,
    /// The agent of the latest kernel, with its device and node unless the catalog lacks it.
    latest_agent: Option<(u16, Option<(usize, u32)>)>,
    work: RankWork,
    recording: ProcessRecording,
    replays: Replays,
    start_up: StartUp,
    stalls: Stalls,
    /// The process's own first and last launch.
    launches_ns: Interval,
    progress: Progress,
    /// Those of the rings that hold finished kernels.
    drops: Drops,
    kernel_rings: BTreeSet<u32>,
    dropped_by_ring: BTreeMap<u32, u64>,
    lost_blocks: LostBlocks,
}

impl<'a> DeviceStage<'a> {
    /// `work` is what the process's rank has done so far.
    pub(super) fn new(
        selected: &'a Selected<'a>,
        process: usize,
        devices: &'a mut Devices,
        graphs: &'a mut RegionTable,
        work: RankWork,
    ) -> Self {
        devices.start_process(selected);
        Self {
            selected,
            devices,
            graphs,
            latest_agent: None,
            work,
            recording: ProcessRecording::of(selected),
            replays: Replays::new(process),
            start_up: StartUp::default(),
            stalls: Stalls::default(),
            launches_ns: (u64::MAX, 0),
            progress: Progress::default(),
            drops: Drops::default(),
            kernel_rings: BTreeSet::new(),
            dropped_by_ring: BTreeMap::new(),
            lost_blocks: LostBlocks::default(),
        }
    }

    pub(super) fn add(&mut self, batch: &Batch) {
        batch.stalls.iter().for_each(|&stall| self.stalls.add(stall));
        batch.launchers.iter().for_each(|&thread| self.devices.launchers.add_call(thread));
        let selected = self.selected;
        let mut copies = Vec::new();
        for record in selected.process.records(&batch.others) {
            if record.kind() == Kind::MARKER_API {
                continue;
            }
            match record.view() {
                View::Copy(copy) if selected.keeps(&record) => {
                    copies.push((record.correlation(), copy))
                }
                View::Allocation(allocation) => self.add_allocation(&record, &allocation),
                View::CodeObject(_) if record.operation() == LOAD && selected.keeps(&record) => {
                    self.add_load(&record);
                }
                _ => {}
            }
        }
        // Each copy goes in among the kernels, since work that comes in order is the quickest to add.
        let start_of = |copy: &MemoryCopy<'_>| copy.times.map_or(0, |times| times.start_ns);
        copies.sort_by_key(|(_, copy)| Reverse(start_of(copy)));
        // In parts so small that no stall's surroundings are packed before it is measured.
        for kernels in batch.kernels.chunks(RECENT_SPANS / 4) {
            for kernel in kernels.iter().filter(|kernel| kernel.is_timed) {
                while copies.last().is_some_and(|(_, copy)| start_of(copy) <= kernel.times.0)
                    && let Some((correlation, copy)) = copies.pop()
                {
                    self.add_copy(correlation, &copy);
                }
                self.add_kernel(kernel);
            }
            self.stalls.measure_due(self.devices, &mut self.start_up);
        }
        copies.iter().rev().for_each(|(correlation, copy)| self.add_copy(*correlation, copy));
        self.stalls.measure_due(self.devices, &mut self.start_up);
        let mut first = 0;
        for block in &batch.blocks {
            let kernels = &batch.kernels[first..block.kernels];
            first = block.kernels;
            self.find_lost_blocks(block, kernels);
            if selected.process.dropped() != 0 {
                self.find_drops(block, kernels);
            }
        }
    }

    #[inline(always)]
    fn add_kernel(&mut self, kernel: &Kernel) {
        let times = self.selected.job_times(kernel.times);
        let submitted_ns = self.selected.job_ns(kernel.submitted_ns);
        if !kernel.is_kept {
            if let Some(agent) = self.selected.process.catalog().agent(kernel.agent.into()) {
                self.recording.add_unchosen(agent.node, submitted_ns, times.1);
            }
            return;
        }
        self.work.add(times.0, times.1, kernel.purpose == Purpose::Collective);
        self.start_up.add(kernel.id, submitted_ns, times);
        self.launches_ns.0 = self.launches_ns.0.min(kernel.submitted_ns);
        self.launches_ns.1 = self.launches_ns.1.max(kernel.submitted_ns);
        self.progress.add(kernel.submitted_ns, kernel.times.0);
        if let Some((device, node)) = self.device_of(kernel.agent) {
            let chosen = self.devices.clamp(times);
            self.devices.add_kernel(device, kernel.purpose, submitted_ns, chosen);
            self.devices.launchers.add_kernel(kernel.thread, device);
            self.recording.add_kernel(node, submitted_ns, chosen);
        }
        if kernel.graph != 0 {
            let key = (kernel.graph, kernel.correlation);
            self.replays.add(key, times, kernel.duration_ns(), self.graphs);
        }
    }

    #[inline(always)]
    fn device_of(&mut self, id: u16) -> Option<(usize, u32)> {
        if let Some((latest, found)) = self.latest_agent
            && latest == id
        {
            return found;
        }
        let agent = self.selected.process.catalog().agent(id.into());
        let found = agent.map(|agent| (self.devices.index_of(agent), agent.node));
        self.latest_agent = Some((id, found));
        found
    }

    /// The time of a copy by a kernel is that kernel's.
    fn add_copy(&mut self, correlation: u64, copy: &MemoryCopy<'_>) {
        let Some(times) = copy.times.filter(|_| !copy.by_kernel) else { return };
        let times = self.selected.job_times((times.start_ns, times.end_ns));
        for agent in [copy.source, copy.destination].into_iter().flatten() {
            self.devices.add_copy(agent, self.selected.job_ns(copy.submitted_ns), times);
        }
        if copy.graph != 0 {
            self.replays.add((copy.graph, correlation), times, 0, self.graphs);
        }
    }

    fn add_allocation(&mut self, record: &Record<'_>, allocation: &Allocation<'_>) {
        let times = record.times();
        let Some(agent) = allocation.agent else { return };
        if times.end_ns < self.selected.memory_known_from_ns() {
            return;
        }
        let bytes = i64::try_from(allocation.bytes).unwrap_or(i64::MAX);
        // Only between the two calls is the memory surely held.
        let (at_ns, change) =
            if allocation.is_free { (times.start_ns, -bytes) } else { (times.end_ns, bytes) };
        self.devices.change_memory(agent, self.selected.job_ns(at_ns), change);
    }

    fn add_load(&mut self, record: &Record<'_>) {
        let times = record.times();
        self.stalls.add(Stall {
            cause: Cause::ModuleLoad,
            operation: u16::MAX,
            thread: record.thread(),
            stack: record.stack_id(),
            times: self.selected.job_times((times.start_ns, times.end_ns)),
            window: self.selected.job_times(window_around(&self.selected.process, times.start_ns)),
            is_bulk_copy: false,
        });
    }

    fn find_lost_blocks(&mut self, block: &BlockEnd, kernels: &[Kernel]) {
        let process = &self.selected.process;
        self.lost_blocks.add(block, kernels, |agent, times| {
            if let Some(agent) = process.catalog().agent(agent.into()) {
                self.recording.add_missing(Some(agent.node), self.selected.job_times(times));
            }
        });
    }

    fn find_drops(&mut self, block: &BlockEnd, kernels: &[Kernel]) {
        let before = self.dropped_by_ring.insert(block.ring, block.dropped).unwrap_or(0);
        if !kernels.is_empty() {
            self.kernel_rings.insert(block.ring);
        }
        if self.kernel_rings.contains(&block.ring) {
            let times = kernels.iter().map(|kernel| kernel.times);
            let found =
                self.drops.add_block(block.ring, block.dropped.saturating_sub(before), times);
            self.add_drops(found);
        }
    }

    /// Where kernels' records were dropped, the GPU only seems idle.
    fn add_drops(&mut self, drops: Vec<Dropped>) {
        for Dropped { start_ns, end_ns, .. } in drops.into_iter().filter(|it| it.placed) {
            self.recording.add_missing(None, self.selected.job_times((start_ns, end_ns)));
        }
    }

    /// Returns the rank's work, and the process's own time from its first launch after start-up to
    /// its last.
    pub(super) fn finish(
        mut self,
        process: usize,
        functions: &[Function<'_>],
        summary: &mut Summary,
    ) -> (RankWork, Option<Quarters>) {
        let drops = std::mem::take(&mut self.drops).finish(0, (0, 0));
        self.add_drops(drops);
        self.start_up.sort_in();
        let steady = self.start_up.finish(self.selected.has_start_up());
        summary.steady_kernels += steady.kernels;
        summary.short_kernels += steady.short_kernels;
        self.add_start_up_times(steady.epoch, summary);
        for (cause, operation, stack, sum) in
            self.stalls.finish(self.devices, &self.start_up, steady.epoch)
        {
            let name = functions.get(usize::from(operation)).map_or("", |function| function.name);
            summary.stalls.entry((cause, name.into())).or_default().add(sum);
            if !self.selected.stacks.is_empty() {
                let at_stake_ns =
                    summary.sites.of_stack(stack).at_stake_ns.entry(cause).or_default();
                *at_stake_ns = at_stake_ns.saturating_add(sum.with_copying_ns());
            }
        }
        let last_ns = self.selected.job_ns(last_moment_ns(&self.selected.process).unwrap_or(0));
        let ended_ns = last_ns.saturating_add(CLOCK_ERROR_NS);
        self.devices.end_process(process, ended_ns, steady.from_ns, &self.recording);
        self.replays.finish(self.graphs);

        let (first_ns, last_ns) = self.launches_ns;
        let steady_ns =
            steady.launched_ns.map_or(first_ns, |ns| ns.saturating_sub(self.selected.job_ns(0)));
        let quarters = || self.progress.quarters((steady_ns.min(last_ns), last_ns));
        (self.work, (first_ns <= last_ns).then(quarters))
    }

    fn add_start_up_times(&self, first_steady_epoch: usize, summary: &mut Summary) {
        let Some(times) = self.start_up.times.before(first_steady_epoch) else {
            summary.lacks_start_up_times = true;
            return;
        };
        for (kernel, ns) in times {
            let symbol = self.selected.symbol(kernel);
            let total_ns = summary.in_start_up_ns.entry(symbol.into()).or_default();
            *total_ns = total_ns.saturating_add(ns);
        }
    }
}
