//! How long a GPU stood idle because of the host's calls.
//!
//! A *stall* is a call or a module's load that holds a thread up. Had it returned at once, the next
//! launch would have come that much sooner. So the time *at stake* is the GPU's idle time from its
//! start to the next work, and no more than its own length, less the time in which it copied.

use super::devices::Devices;
use super::start_up::StartUp;
use crate::intervals::{self, Interval};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// With more stalls than this waiting for the kernels around them, the oldest wait no longer.
const MAX_WAITING: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cause {
    Wait,
    BlockingCopy,
    /// An asynchronous copy that held its thread up.
    StagedCopy,
    Allocation,
    /// All of the idle time around it is at stake, since compiling comes before it.
    ModuleLoad,
}

/// Its times are on the common clock.
#[derive(Clone, Copy)]
pub(super) struct Stall {
    pub(super) cause: Cause,
    /// The HIP function, unless it is a load.
    pub(super) operation: u16,
    pub(super) thread: u32,
    pub(super) stack: u32,
    pub(super) times: Interval,
    /// The recording window around it. Idleness outside that is not known.
    pub(super) window: Interval,
    /// It is a copy of so many bytes that the host's time in it goes into moving them.
    pub(super) is_bulk_copy: bool,
}

/// Times are added up over GPUs.
#[derive(Clone, Copy, Default)]
pub(super) struct StallSum {
    /// Those that left a GPU idle.
    pub(super) calls: u64,
    pub(super) at_stake_ns: u64,
    /// All of the idle time from each until the next work, counted once.
    pub(super) followed_ns: u64,
    /// The idle time inside bulk copies.
    pub(super) staging_ns: u64,
    /// The time inside bulk copies in which they ran with no kernel beside them.
    pub(super) copying_ns: u64,
}

impl StallSum {
    /// The time at stake, with that of the copies themselves.
    pub(super) fn with_copying_ns(&self) -> u64 {
        self.at_stake_ns.saturating_add(self.copying_ns)
    }

    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.at_stake_ns = self.at_stake_ns.saturating_add(other.at_stake_ns);
        self.followed_ns = self.followed_ns.saturating_add(other.followed_ns);
        self.staging_ns = self.staging_ns.saturating_add(other.staging_ns);
        self.copying_ns = self.copying_ns.saturating_add(other.copying_ns);
    }
}

/// Those of one process.
#[derive(Default)]
pub(super) struct Stalls {
    waiting: VecDeque<Stall>,
    /// By epoch, cause, operation and stack.
    sums: FxHashMap<(usize, Cause, u16, u32), StallSum>,
    /// For each device, where the latest idle time that was counted ends.
    counted_until_ns: Vec<u64>,
    /// Where that of the latest load ends, so that loads in a row share it.
    loaded_until_ns: u64,
}

impl Stalls {
    pub(super) fn add(&mut self, stall: Stall) {
        self.waiting.push_back(stall);
    }

    /// Measures those whose kernels have been read, before the devices forget the details.
    pub(super) fn measure_due(&mut self, devices: &mut Devices, start_up: &mut StartUp) {
        if self.waiting.is_empty() {
            return;
        }
        let due_ns = devices.complete_until_ns();
        while let Some(&stall) = self.waiting.front()
            && (stall.times.1 < due_ns || self.waiting.len() > MAX_WAITING)
        {
            self.waiting.pop_front();
            start_up.sort_in();
            self.measure(stall, devices, start_up);
        }
    }

    /// The sums from an epoch on, each with its cause, operation and stack.
    pub(super) fn finish(
        mut self,
        devices: &mut Devices,
        start_up: &StartUp,
        first_epoch: usize,
    ) -> Vec<(Cause, u16, u32, StallSum)> {
        devices.complete_until_ns();
        while let Some(stall) = self.waiting.pop_front() {
            self.measure(stall, devices, start_up);
        }
        let steady = self.sums.into_iter().filter(|((epoch, ..), _)| *epoch >= first_epoch);
        steady.map(|((_, cause, operation, stack), sum)| (cause, operation, stack, sum)).collect()
    }

    fn measure(&mut self, stall: Stall, devices: &Devices, start_up: &StartUp) {
        let (start_ns, end_ns) = stall.times;
        let cause = true_cause(&stall, devices);
        let mut sum = StallSum::default();
        for (device, occupancy) in devices.used() {
            if cause == Cause::Wait && !devices.launchers.includes(stall.thread, device) {
                continue;
            }
            let pending = &occupancy.pending;
            let Some(extent) = pending.extent() else { continue };
            let known = intervals::within(extent, stall.window);
            let idle = |times: Interval| {
                let (from, to) = intervals::within(times, known);
                to - from - pending.total_within((from, to))
            };
            self.counted_until_ns.resize(self.counted_until_ns.len().max(device + 1), 0);
            let counted_ns = self.counted_until_ns[device];
            let resumed_ns = pending.gap_around(end_ns).1;
            self.counted_until_ns[device] = counted_ns.max(resumed_ns);
            let from_ns = match cause {
                Cause::ModuleLoad => pending.gap_around(start_ns).0,
                _ => start_ns,
            };
            let followed_ns = idle((from_ns.max(counted_ns), resumed_ns));
            let (staging_ns, copying_ns) = match stall.is_bulk_copy {
                true => (idle(stall.times), occupancy.exposed_copies_within(stall.times)),
                false => (0, 0),
            };
            let at_stake_ns = match cause {
                Cause::ModuleLoad => idle((from_ns.max(self.loaded_until_ns), resumed_ns)),
                _ => {
                    idle((start_ns, resumed_ns)).min((end_ns - start_ns).saturating_sub(copying_ns))
                }
            };
            sum.add(StallSum { calls: 0, at_stake_ns, followed_ns, staging_ns, copying_ns });
        }
        if cause == Cause::ModuleLoad {
            self.loaded_until_ns = self.counted_until_ns.iter().copied().max().unwrap_or(0);
        }
        if sum.at_stake_ns != 0 || sum.copying_ns != 0 {
            let key = (start_up.epoch_of(start_ns), cause, stall.operation, stall.stack);
            self.sums.entry(key).or_default().add(StallSum { calls: 1, ..sum });
        }
    }
}

/// A small copy during which a kernel ran is a wait for that kernel, such as fetching a loss.
fn true_cause(stall: &Stall, devices: &Devices) -> Cause {
    let is_copy = matches!(stall.cause, Cause::BlockingCopy | Cause::StagedCopy);
    let has_waited = || devices.used().any(|(_, it)| it.computes_within(stall.times));
    if is_copy && !stall.is_bulk_copy && has_waited() { Cause::Wait } else { stall.cause }
}
