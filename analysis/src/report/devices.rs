//! The GPUs of one host, and its own memory. Several processes may share each.

use super::gaps::Gap;
use super::gpu_row::{Activity, GpuRow};
use super::host_waits::{IdleTime, LongRange};
use super::launchers::Launchers;
use super::longest::Longest;
use super::memory::{HeldMemory, PeakMemory};
use super::occupancy::{LAUNCH_NS, Occupancy, Purpose};
use super::recorded::{self, ProcessRecording, Recorded, Stretch};
use crate::filter::{Selected, Selection};
use crate::intervals::{self, Interval};
use ringtrace_trace::catalog::Agent;
use std::collections::{BTreeMap, BTreeSet};

/// The idle gaps that a report lists after start-up, and as many in it.
pub(super) const MAX_GAPS: usize = 10;

#[derive(Default)]
struct Device {
    /// As [`Devices::index_of`] gave it.
    index: usize,
    agent: Agent,
    /// Those that ran kernels on it, as indices into the overview's processes.
    processes: Vec<usize>,
    occupancy: Occupancy,
    stretches: Vec<Stretch>,
    missing: Vec<Interval>,
    /// The most kernels that one process ran on it, and where that process's start-up ended.
    max_kernels: u64,
    steady_from_ns: Option<u64>,
    memory: Option<PeakMemory>,
    /// These two are of the process that is being read.
    held: HeldMemory,
    kernels: u64,
}

/// What [`Devices`] come to.
#[derive(Default)]
pub(super) struct HostRows {
    pub(super) gpus: Vec<GpuRow>,
    /// Those after start-up, and those in it. Each names an index into `gpus`.
    pub(super) gaps: [Longest<Gap, MAX_GAPS>; 2],
    /// Of the host's memory that the runtime handed out.
    pub(super) peak_bytes: Option<u64>,
}

/// Times are on the common clock.
#[derive(Default)]
pub(super) struct Devices {
    chosen_ns: Interval,
    /// The time in which the peak of memory is sought.
    peak_ns: Interval,
    by_steps: bool,
    devices: Vec<Device>,
    /// Those of the process that is being read, and of the earlier ones.
    pub(super) launchers: Launchers,
    launchers_by_process: BTreeMap<usize, Launchers>,
}

impl Devices {
    pub(super) fn of(selection: &Selection<'_>) -> Self {
        let (chosen_ns, peak_ns) = (selection.chosen_ns(), selection.narrowed_ns);
        Self { chosen_ns, peak_ns, ..Self::default() }
    }

    /// Takes what a process held as each of its windows opened. Between them, nothing counts.
    pub(super) fn start_process(&mut self, selected: &Selected<'_>) {
        self.by_steps = selected.steps.is_some();
        let mut closed_ns = 0;
        for window in selected.process.windows().unwrap_or_default() {
            for &(agent, bytes) in &window.memory {
                let Some(agent) = selected.process.catalog().agent(agent) else { continue };
                let (held, _) = self.memory_of(agent);
                held.carry_in(closed_ns, selected.job_ns(window.memory_ns), bytes);
            }
            closed_ns = selected.job_ns(window.end_ns.unwrap_or(u64::MAX));
        }
    }

    /// The part of a time that is chosen.
    #[inline(always)]
    pub(super) fn clamp(&self, times: Interval) -> Interval {
        intervals::within(times, self.chosen_ns)
    }

    /// `device` is from [`index_of`](Self::index_of), and `times` are [clamped](Self::clamp).
    #[inline(always)]
    pub(super) fn add_kernel(
        &mut self,
        device: usize,
        purpose: Purpose,
        submitted_ns: u64,
        times: Interval,
    ) {
        let ready_ns = self.ready_ns(submitted_ns);
        let device = &mut self.devices[device];
        device.kernels += 1;
        device.occupancy.add_kernel(purpose, ready_ns, times);
    }

    /// A copy to or from an agent.
    pub(super) fn add_copy(&mut self, agent: &Agent, submitted_ns: u64, times: Interval) {
        if agent.gpu_index.is_some() {
            let (ready_ns, times) = (self.ready_ns(submitted_ns), self.clamp(times));
            let device = self.index_of(agent);
            self.devices[device].occupancy.add_copy(ready_ns, times);
        }
    }

    #[inline(always)]
    fn ready_ns(&self, submitted_ns: u64) -> u64 {
        submitted_ns.saturating_add(LAUNCH_NS).max(self.chosen_ns.0)
    }

    pub(super) fn change_memory(&mut self, agent: &Agent, at_ns: u64, bytes: i64) {
        let (held, peak) = self.memory_of(agent);
        held.change(at_ns, bytes, peak);
    }

    fn memory_of(&mut self, agent: &Agent) -> (&mut HeldMemory, &mut PeakMemory) {
        let device = self.index_of(agent);
        let Device { held, memory, .. } = &mut self.devices[device];
        (held, memory.get_or_insert_with(|| PeakMemory::within(self.peak_ns)))
    }

    /// Brings [`used`](Self::used) up to date, and gives a moment before which no
    /// more is expected, and which is still remembered in full.
    pub(super) fn complete_until_ns(&mut self) -> u64 {
        let mut until_ns = 0;
        for device in self.devices.iter_mut().filter(|device| device.kernels != 0) {
            device.occupancy.sort_in();
            until_ns = until_ns.max(device.occupancy.pending.recent_from_ns());
        }
        until_ns
    }

    /// For each GPU of the process that is being read: its index, and what occupied it.
    pub(super) fn used(&self) -> impl Iterator<Item = (usize, &Occupancy)> {
        let used = self.devices.iter().enumerate().filter(|(_, device)| device.kernels != 0);
        used.map(|(index, device)| (index, &device.occupancy))
    }

    /// A process's memory ends with it, at `at_ns`.
    pub(super) fn end_process(
        &mut self,
        process: usize,
        at_ns: u64,
        steady_from_ns: Option<u64>,
        recording: &ProcessRecording,
    ) {
        self.launchers_by_process.insert(process, std::mem::take(&mut self.launchers));
        for device in &mut self.devices {
            if let Some(memory) = &mut device.memory {
                std::mem::take(&mut device.held).finish(at_ns, memory);
            }
            let kernels = std::mem::take(&mut device.kernels);
            if kernels == 0 {
                continue;
            }
            device.processes.push(process);
            device.stretches.extend(recording.stretches(device.agent.node));
            device.missing.extend(recording.missing(device.agent.node));
            if kernels > device.max_kernels {
                device.max_kernels = kernels;
                device.steady_from_ns = steady_from_ns;
            }
        }
    }

    pub(super) fn finish(mut self, host: &str, ranges: &[&LongRange]) -> HostRows {
        let mut devices = std::mem::take(&mut self.devices);
        devices.sort_by_key(|device| device.agent.node);
        // Processes that each see one GPU all call it number 0.
        let indices = || devices.iter().filter_map(|device| device.agent.gpu_index);
        let indices_differ = indices().collect::<BTreeSet<_>>().len() == indices().count();
        let on_any_gpu = recorded::on_any_gpu(devices.iter().flat_map(|it| &it.stretches));
        let mut rows = HostRows::default();
        for device in devices {
            let name = match device.agent.gpu_index {
                None => {
                    rows.peak_bytes = device.memory.map(|memory| memory.finish().0);
                    continue;
                }
                Some(index) if indices_differ => format!("GPU {index}"),
                Some(_) => format!("Agent {}", device.agent.node),
            };
            self.add_gpu(device, name, host, &on_any_gpu, ranges, &mut rows);
        }
        rows
    }

    /// All CPUs are one device.
    pub(super) fn index_of(&mut self, agent: &Agent) -> usize {
        let key = |agent: &Agent| agent.gpu_index.map(|_| agent.node);
        let index = self.devices.iter().position(|device| key(&device.agent) == key(agent));
        index.unwrap_or_else(|| {
            let index = self.devices.len();
            self.devices.push(Device { index, agent: agent.clone(), ..Device::default() });
            index
        })
    }

    fn add_gpu(
        &self,
        mut device: Device,
        name: String,
        host: &str,
        on_any_gpu: &[Interval],
        ranges: &[&LongRange],
        rows: &mut HostRows,
    ) {
        let peak = device.memory.map(PeakMemory::finish);
        let is_estimate = device.occupancy.sort_in();
        let Occupancy { kernels, collectives, copies, .. } = &device.occupancy;
        let kernels_ns = kernels.extent().unwrap_or_default();
        let recorded = Recorded::new(&device.stretches, device.missing, on_any_gpu, kernels_ns);

        let mut gaps: [Longest<Interval, MAX_GAPS>; 2] = Default::default();
        for gap in kernels.gaps() {
            // A step's first gap began before the step did.
            let tail = recorded.tail_of(gap);
            if tail == gap || (self.by_steps && tail.0 < tail.1) {
                let is_start_up = Some(gap.1) <= device.steady_from_ns;
                gaps[usize::from(is_start_up)]
                    .add(tail.1 - tail.0 - copies.total_within(tail), tail);
            }
        }
        for (list, gaps) in gaps.iter().enumerate() {
            for &times in gaps.sorted() {
                let mut gap =
                    Gap::new(rows.gpus.len(), device.agent.node, times, copies.part(times));
                gap.is_start_up = list == 1;
                if gap.duration_ns != 0 {
                    rows.gaps[list].add(gap.duration_ns, gap);
                }
            }
        }

        let work_ns = device.occupancy.work().extent().unwrap_or_default();
        let split_ns = match device.steady_from_ns {
            _ if kernels.extent().is_none() => work_ns,
            _ if self.by_steps => self.clamp(recorded.extent_ns),
            Some(from_ns) => intervals::within((from_ns, u64::MAX), work_ns),
            None => intervals::within(work_ns, recorded.extent_ns),
        };
        let split = device.occupancy.split(split_ns, &recorded.holes);
        let idle = IdleTime {
            extent_ns: split_ns,
            holes: &recorded.holes,
            pending: &device.occupancy.pending,
            total_ns: split.host_ns,
        };
        let is_of_a_launcher = |range: &&LongRange| {
            device.processes.binary_search(&range.process).is_ok()
                && self.launchers_by_process[&range.process].includes(range.thread, device.index)
        };
        let host_waits = idle.waits(ranges.iter().copied().filter(is_of_a_launcher));
        let holes = || recorded.holes.iter().map(|&(start, end)| (start, end, 1.0));
        rows.gpus.push(GpuRow {
            name,
            host: host.into(),
            agent: device.agent,
            processes: device.processes,
            busy_ns: kernels.total(),
            collective_ns: collectives.total(),
            exposed_ns: device.occupancy.exposed_ns(),
            copy_ns: copies.total(),
            split,
            host_waits,
            steady_from_ns: device.steady_from_ns,
            peak_bytes: peak.map(|(bytes, _)| bytes),
            estimated: is_estimate || peak.is_some_and(|(_, estimated)| estimated),
            extent_ns: kernels.extent(),
            recorded_extent_ns: recorded.extent_ns,
            unrecorded_ns: holes().map(|(start, end, _)| end - start).sum(),
            kernels: Activity::new(kernels.stretches(), kernels_ns),
            copies: Activity::new(copies.stretches(), copies.extent().unwrap_or_default()),
            unrecorded: Activity::new(holes(), kernels_ns),
        });
    }
}
