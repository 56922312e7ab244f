//! The GPUs of one host, and its own memory. Several processes may share each.

use super::gaps::Gap;
use super::gpu_row::{Activity, GpuRow};
use super::interval_union::IntervalUnion;
use super::intervals::Interval;
use super::longest::Longest;
use super::memory::{HeldMemory, PeakMemory};
use super::recorded::{self, ProcessRecording, Recorded, Stretch};
use crate::filter::Selected;
use ringtrace_trace::catalog::Agent;
use std::collections::BTreeSet;

/// The idle gaps that a report lists.
pub(super) const MAX_GAPS: usize = 10;

#[derive(Default)]
struct Device {
    agent: Agent,
    /// Those that ran kernels on it, as indices into the overview's processes.
    processes: Vec<usize>,
    all: IntervalUnion,
    compute: IntervalUnion,
    collectives: IntervalUnion,
    copies: IntervalUnion,
    stretches: Vec<Stretch>,
    dropped: Vec<Interval>,
    memory: Option<PeakMemory>,
    /// Of the process that is being read.
    held: HeldMemory,
}

/// What [`Devices`] come to.
#[derive(Default)]
pub(super) struct HostRows {
    pub(super) gpus: Vec<GpuRow>,
    /// Each names an index into `gpus`.
    pub(super) gaps: Longest<Gap, MAX_GAPS>,
    /// Of the host's memory that the runtime handed out.
    pub(super) peak_bytes: Option<u64>,
}

/// Times are on the one clock.
pub(super) struct Devices {
    chosen_ns: Interval,
    devices: Vec<Device>,
}

impl Devices {
    pub(super) fn within(chosen_ns: Interval) -> Self {
        Self { chosen_ns, devices: Vec::new() }
    }

    /// Takes what a process held as each of its windows opened. Between them, nothing counts.
    pub(super) fn start_process(&mut self, selected: &Selected<'_>) {
        let chosen_ns = self.chosen_ns;
        let mut closed_ns = 0;
        for window in selected.process.windows().unwrap_or_default() {
            for &(agent, bytes) in &window.memory {
                let Some(agent) = selected.process.catalog().agent(agent) else { continue };
                let device = self.device(agent);
                device.memory.get_or_insert_with(|| PeakMemory::within(chosen_ns));
                device.held.carry_in(closed_ns, selected.job_ns(window.memory_ns), bytes);
            }
            closed_ns = selected.job_ns(window.end_ns.unwrap_or(u64::MAX));
        }
    }

    /// The part of a time that is chosen.
    #[inline]
    pub(super) fn clamp(&self, (start_ns, end_ns): Interval) -> Interval {
        let (first, last) = self.chosen_ns;
        (start_ns.clamp(first, last), end_ns.clamp(first, last))
    }

    #[inline]
    pub(super) fn add_kernel(
        &mut self,
        agent: &Agent,
        process: usize,
        (start_ns, end_ns): Interval,
        is_collective: bool,
    ) {
        let device = self.device(agent);
        if device.processes.last() != Some(&process) {
            device.processes.push(process);
        }
        device.all.add(start_ns, end_ns);
        let own = if is_collective { &mut device.collectives } else { &mut device.compute };
        own.add(start_ns, end_ns);
    }

    /// A copy to or from an agent.
    pub(super) fn add_copy(&mut self, agent: &Agent, (start_ns, end_ns): Interval) {
        if agent.gpu_index.is_some() {
            self.device(agent).copies.add(start_ns, end_ns);
        }
    }

    pub(super) fn change_memory(&mut self, agent: &Agent, at_ns: u64, bytes: i64) {
        let chosen_ns = self.chosen_ns;
        let Device { held, memory, .. } = self.device(agent);
        held.change(at_ns, bytes, memory.get_or_insert_with(|| PeakMemory::within(chosen_ns)));
    }

    /// A process's memory ends with it.
    pub(super) fn end_process(&mut self, process: usize, at_ns: u64, recording: &ProcessRecording) {
        for device in &mut self.devices {
            if let Some(memory) = &mut device.memory {
                std::mem::take(&mut device.held).finish(at_ns, memory);
            }
            if device.processes.last() == Some(&process) {
                device.stretches.extend(recording.stretches(device.agent.node));
                device.dropped.extend(recording.dropped());
            }
        }
    }

    pub(super) fn finish(mut self, host: &str) -> HostRows {
        self.devices.sort_by_key(|device| device.agent.node);
        // Processes that each see one GPU all call it number 0.
        let indices = || self.devices.iter().filter_map(|device| device.agent.gpu_index);
        let indices_differ = indices().collect::<BTreeSet<_>>().len() == indices().count();
        let on_any_gpu = recorded::on_any_gpu(self.devices.iter().flat_map(|it| &it.stretches));
        let mut rows = HostRows::default();
        for device in self.devices {
            let name = match device.agent.gpu_index {
                None => {
                    rows.peak_bytes = device.memory.map(|memory| memory.finish().0);
                    continue;
                }
                Some(index) if indices_differ => format!("GPU {index}"),
                Some(_) => format!("Agent {}", device.agent.node),
            };
            device.finish(name, host, &on_any_gpu, &mut rows);
        }
        rows
    }

    /// All CPUs are one device.
    #[inline]
    fn device(&mut self, agent: &Agent) -> &mut Device {
        let key = |agent: &Agent| agent.gpu_index.map(|_| agent.node);
        let index = self.devices.iter().position(|device| key(&device.agent) == key(agent));
        let index = index.unwrap_or_else(|| {
            self.devices.push(Device { agent: agent.clone(), ..Device::default() });
            self.devices.len() - 1
        });
        &mut self.devices[index]
    }
}

impl Device {
    fn finish(self, name: String, host: &str, on_any_gpu: &[Interval], rows: &mut HostRows) {
        let peak = self.memory.map(PeakMemory::finish);
        let [all, compute, collectives, copies] =
            [self.all, self.compute, self.collectives, self.copies].map(IntervalUnion::finish);
        let kernels_ns = all.extent().unwrap_or_default();
        let recorded = Recorded::new(&self.stretches, self.dropped, on_any_gpu, kernels_ns);

        let mut gaps = Longest::<Interval, MAX_GAPS>::default();
        for gap in all.gaps().filter(|&gap| recorded.covers(gap)) {
            gaps.add(gap.1 - gap.0 - copies.total_within(gap), gap);
        }
        for &times in gaps.sorted() {
            let gap = Gap::new(rows.gpus.len(), self.agent.node, times, copies.part(times));
            if gap.duration_ns != 0 {
                rows.gaps.add(gap.duration_ns, gap);
            }
        }
        let holes = || recorded.holes.iter().map(|&(start, end)| (start, end, 1.0));
        rows.gpus.push(GpuRow {
            name,
            host: host.into(),
            agent: self.agent,
            processes: self.processes,
            busy_ns: all.total(),
            collective_ns: collectives.total(),
            exposed_ns: all.total().saturating_sub(compute.total()).min(collectives.total()),
            copy_ns: copies.total(),
            peak_bytes: peak.map(|(bytes, _)| bytes),
            estimated: [&all, &compute, &collectives, &copies].iter().any(|it| it.estimated)
                || peak.is_some_and(|(_, estimated)| estimated),
            extent_ns: all.extent(),
            recorded_extent_ns: recorded.extent_ns,
            unrecorded_ns: holes().map(|(start, end, _)| end - start).sum(),
            kernels: Activity::new(all.stretches(), kernels_ns),
            copies: Activity::new(copies.stretches(), copies.extent().unwrap_or_default()),
            unrecorded: Activity::new(holes(), kernels_ns),
        });
    }
}
