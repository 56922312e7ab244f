//! The GPUs of one host, and its own memory. Several processes may share each.

use super::cover::{Cover, shares};
use super::gaps::Gap;
use super::longest::Longest;
use super::memory::PeakMemory;
use ringtrace_trace::catalog::Agent;
use std::collections::BTreeSet;

/// The detail in which a GPU's activity is remembered.
const CELLS: usize = 1024;

/// The idle gaps that a report lists.
pub(super) const MOST_GAPS: usize = 10;

struct Device {
    agent: Agent,
    /// Those that ran kernels on it, as places in the overview's processes.
    processes: Vec<usize>,
    all: Cover,
    compute: Cover,
    collectives: Cover,
    memory: Option<PeakMemory>,
    /// What the process that is being read has not given back.
    held_bytes: i64,
}

pub(super) struct GpuRow {
    /// Such as `GPU 3`.
    pub(super) name: String,
    pub(super) host: String,
    pub(super) agent: Agent,
    /// Those that ran kernels on it, as places in the overview's processes.
    pub(super) processes: Vec<usize>,
    pub(super) busy_ns: u64,
    pub(super) collective_ns: u64,
    /// The part of that in which no other kernel ran.
    pub(super) exposed_ns: u64,
    pub(super) peak_bytes: Option<u64>,
    /// Some records came too far out of order for these figures to be exact.
    pub(super) estimated: bool,
    /// From its first kernel to its last, on the one clock.
    pub(super) extent_ns: Option<(u64, u64)>,
    /// The busy share of equal parts of that.
    activity: Vec<f32>,
}

impl GpuRow {
    pub(super) fn busy_share(&self, (first, last): (u64, u64)) -> f64 {
        self.busy_ns as f64 / (last - first).max(1) as f64
    }

    /// The busy share of each of `cells` equal parts of `extent_ns`.
    pub(super) fn activity(&self, extent_ns: (u64, u64), cells: usize) -> Vec<f32> {
        let (first, last) = self.extent_ns.unwrap_or_default();
        let edge =
            |cell: usize| first + (u128::from(last - first) * cell as u128 / CELLS as u128) as u64;
        let own = self.activity.iter().enumerate();
        shares(
            own.map(|(cell, &share)| (edge(cell), edge(cell + 1), share.into())),
            extent_ns,
            cells,
        )
    }
}

/// What [`Devices`] come to.
#[derive(Default)]
pub(super) struct HostRows {
    pub(super) gpus: Vec<GpuRow>,
    /// Each names a place in `gpus`.
    pub(super) gaps: Longest<Gap, MOST_GAPS>,
    /// Of the host's memory that the runtime handed out.
    pub(super) peak_bytes: Option<u64>,
}

pub(super) struct Devices {
    /// The chosen time, on the one clock.
    window_ns: (u64, u64),
    devices: Vec<Device>,
}

impl Devices {
    pub(super) fn within(window_ns: (u64, u64)) -> Self {
        Self { window_ns, devices: Vec::new() }
    }

    /// Times are on the one clock, here and below.
    #[inline]
    pub(super) fn add_kernel(
        &mut self,
        agent: &Agent,
        process: usize,
        (start_ns, end_ns): (u64, u64),
        is_collective: bool,
    ) {
        let (first, last) = self.window_ns;
        let (start_ns, end_ns) = (start_ns.clamp(first, last), end_ns.clamp(first, last));
        let device = self.device(agent);
        if device.processes.last() != Some(&process) {
            device.processes.push(process);
        }
        device.all.add(start_ns, end_ns);
        let own = if is_collective { &mut device.collectives } else { &mut device.compute };
        own.add(start_ns, end_ns);
    }

    pub(super) fn change_memory(&mut self, agent: &Agent, at_ns: u64, bytes: i64) {
        let window_ns = self.window_ns;
        let device = self.device(agent);
        device.held_bytes = device.held_bytes.saturating_add(bytes);
        device.memory.get_or_insert_with(|| PeakMemory::within(window_ns)).change(at_ns, bytes);
    }

    /// A process's memory ends with it.
    pub(super) fn end_process(&mut self, at_ns: u64) {
        for device in self.devices.iter_mut().filter(|device| device.held_bytes != 0) {
            let held = std::mem::take(&mut device.held_bytes);
            device.memory.iter_mut().for_each(|memory| memory.change(at_ns, held.saturating_neg()));
        }
    }

    pub(super) fn finish(mut self, host: &str) -> HostRows {
        self.devices.sort_by_key(|device| device.agent.node);
        // Processes that each see one GPU all call it number 0.
        let indices = || self.devices.iter().filter_map(|device| device.agent.gpu_index);
        let indices_differ = indices().collect::<BTreeSet<_>>().len() == indices().count();
        let mut rows = HostRows::default();
        for device in self.devices {
            let peak = device.memory.map(PeakMemory::finish);
            let Some(index) = device.agent.gpu_index else {
                rows.peak_bytes = peak.map(|(bytes, _)| bytes);
                continue;
            };
            let [all, compute, collectives] =
                [device.all, device.compute, device.collectives].map(Cover::finish);
            for (start_ns, end_ns) in all.gaps() {
                rows.gaps.add(end_ns - start_ns, Gap::new(rows.gpus.len(), start_ns, end_ns));
            }
            let node = device.agent.node;
            rows.gpus.push(GpuRow {
                name: if indices_differ { format!("GPU {index}") } else { format!("Agent {node}") },
                host: host.into(),
                agent: device.agent,
                processes: device.processes,
                busy_ns: all.total(),
                collective_ns: collectives.total(),
                exposed_ns: all.total().saturating_sub(compute.total()).min(collectives.total()),
                peak_bytes: peak.map(|(bytes, _)| bytes),
                estimated: [&all, &compute, &collectives].iter().any(|covered| covered.estimated)
                    || peak.is_some_and(|(_, estimated)| estimated),
                extent_ns: all.extent(),
                activity: shares(all.stretches(), all.extent().unwrap_or_default(), CELLS),
            });
        }
        rows
    }

    /// All CPUs are one device.
    #[inline]
    fn device(&mut self, agent: &Agent) -> &mut Device {
        let key = |agent: &Agent| agent.gpu_index.map(|_| agent.node);
        let place = self.devices.iter().position(|device| key(&device.agent) == key(agent));
        let place = place.unwrap_or_else(|| {
            let (processes, all, compute, collectives, memory, held_bytes) = Default::default();
            let agent = agent.clone();
            self.devices.push(Device {
                agent,
                processes,
                all,
                compute,
                collectives,
                memory,
                held_bytes,
            });
            self.devices.len() - 1
        });
        &mut self.devices[place]
    }
}
