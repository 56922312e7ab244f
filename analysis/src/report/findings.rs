//! What could be gained, and how.

use super::holdings::{Device, Failure, Holding};
use super::occupancy::{LAUNCH_NS, Split};
use super::stalls::{Cause, StallSum};
use super::start_up::SHORT_KERNEL_NS;
use super::summary::Summary;
use crate::schema::{Finding, FindingKind};
use crate::text::{counted, duration, grouped, shortened, size};
use std::cmp::Reverse;

/// The share of the GPUs' time that a finding must have at stake. Some copying and communication
/// is exposed in any program, so those need more.
const NOTABLE: f64 = 0.05;
const NOTABLE_TRANSFERS: f64 = 0.1;
/// Less than this is chance, whatever its share.
const MIN_AT_STAKE_NS: u64 = 1_000_000;
/// Fewer waits or allocations than this are not a part of a loop.
const MIN_CALLS: u64 = 3;
const NAME_COLUMNS: usize = 50;

/// Failures and growth of memory, which end a run, and then the others by the time at stake.
pub(super) fn of(summary: &Summary, split: Option<Split>) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(out_of_memory(summary));
    findings.extend(growth(summary));
    let Some(split) = split else { return findings };

    let stalls = Stalls { summary, split };
    let mut timed: Vec<_> = [
        (NOTABLE, stalls.waits()),
        (NOTABLE, stalls.allocations()),
        (NOTABLE, stalls.module_loads()),
        (NOTABLE, stalls.short_kernels()),
        stalls.copies(),
        (NOTABLE_TRANSFERS, Some(stalls.collectives())),
    ]
    .into_iter()
    .filter_map(|(min_share, finding)| {
        let at_stake_ns = finding.as_ref()?.at_stake_ns?;
        finding.filter(|_| at_stake_ns >= MIN_AT_STAKE_NS && split.share(at_stake_ns) >= min_share)
    })
    .collect();
    timed.sort_by_key(|finding| Reverse(finding.at_stake_ns));
    findings.extend(timed);
    findings
}

fn finding(kind: FindingKind, at_stake_ns: Option<u64>, text: String, remedy: &str) -> Finding {
    Finding { kind, at_stake_ns, text, remedy: remedy.into() }
}

/// Such as `GPU 0` or `the host`.
pub fn device_name(device: Device) -> String {
    device.map_or("the host".into(), |index| format!("GPU {index}"))
}

/// Such as `in "step"`.
pub fn in_range(range: Option<&str>) -> String {
    match range {
        Some(name) => format!("in \"{}\"", shortened(name, NAME_COLUMNS)),
        None => "outside any range".into(),
    }
}

fn out_of_memory(summary: &Summary) -> Option<Finding> {
    let first = summary.failures.iter().min_by_key(|failure| failure.at_ns)?;
    let Failure { function, range, asked_bytes, held_bytes, held, .. } = first;
    let count = summary.calls.rows().iter().find(|row| row.0 == function.as_str())?.1.failed;
    let mut text = format!("{} failed, first", counted(count, &format!("{function} call")));
    if let Some(bytes) = asked_bytes {
        text += &format!(" for {}", size(*bytes));
    }
    text += &format!(" {}", in_range(range.as_deref()));
    if let Some(Holding { range, bytes, .. }) = held.iter().find(|it| it.device.is_some()) {
        let [all, largest] = [*held_bytes, *bytes].map(size);
        text += &format!(" with {all} held, {largest} of it {}", in_range(range.as_deref()));
    }
    let remedy = "Hold less, or ask for less; --memory says who held what";
    Some(finding(FindingKind::OutOfMemory, None, text, remedy))
}

fn growth(summary: &Summary) -> Option<Finding> {
    let growing = summary.holdings.iter().filter_map(|holding| Some((holding, holding.growth?)));
    let (holding, growth) = growing.max_by_key(|(_, growth)| growth.bytes)?;
    let text = format!(
        "Memory on {} grows {}: {} each time, and {} in {} times",
        device_name(holding.device),
        in_range(holding.range.as_deref()),
        size(growth.bytes / growth.steps),
        size(growth.bytes),
        grouped(growth.steps),
    );
    Some(finding(
        FindingKind::MemoryGrowth,
        None,
        text,
        "If it is a leak, free or reuse it; see --memory",
    ))
}

struct Stalls<'a> {
    summary: &'a Summary,
    split: Split,
}

impl Stalls<'_> {
    /// The sum for some causes, and words such as `300 hipDeviceSynchronize calls`.
    fn of(&self, causes: &[Cause]) -> Option<(StallSum, Cause, String)> {
        let those = || self.summary.stalls.iter().filter(|((cause, _), _)| causes.contains(cause));
        let ((cause, name), largest) = those().max_by_key(|(_, sum)| sum.at_stake_ns)?;
        let mut sum = StallSum::default();
        those().for_each(|(_, part)| sum.add(*part));
        sum.at_stake_ns = sum.at_stake_ns.min(self.split.host_ns);
        let mut calls = counted(largest.calls, &format!("{name} call"));
        if sum.calls != largest.calls {
            calls += &format!(" and {}", counted(sum.calls - largest.calls, "other"));
        }
        Some((sum, *cause, calls))
    }

    fn waits(&self) -> Option<Finding> {
        let (sum, _, calls) = self.of(&[Cause::Wait]).filter(|it| it.0.calls >= MIN_CALLS)?;
        let remedy = "Wait less often, or launch the next work before waiting";
        let text = format!("{calls} drained the GPU");
        Some(finding(FindingKind::Waits, Some(sum.at_stake_ns), text, remedy))
    }

    fn allocations(&self) -> Option<Finding> {
        let (sum, _, calls) = self.of(&[Cause::Allocation]).filter(|it| it.0.calls >= MIN_CALLS)?;
        let remedy = "Allocate once and reuse the memory, or take it from a pool";
        let text = format!("{calls} in the loop left the GPU idle");
        Some(finding(FindingKind::Allocations, Some(sum.at_stake_ns), text, remedy))
    }

    fn module_loads(&self) -> Option<Finding> {
        let (sum, ..) = self.of(&[Cause::ModuleLoad])?;
        let remedy = "Compile and run every kernel once during start-up";
        let text = format!("The GPU waited for {} in mid-run", counted(sum.calls, "module load"));
        Some(finding(FindingKind::ModuleLoads, Some(sum.at_stake_ns), text, remedy))
    }

    /// Idle time that no stall explains is at stake, up to what the launches can have cost.
    fn short_kernels(&self) -> Option<Finding> {
        let short = self.summary.short_kernels;
        let followed = self.summary.stalls.values().map(|sum| sum.followed_ns);
        let unexplained_ns = followed.fold(self.split.host_ns, u64::saturating_sub);
        let at_stake_ns = unexplained_ns.min(short.saturating_mul(LAUNCH_NS));
        let text = format!(
            "{} took under {}, too short for their launch",
            counted(short, "kernel"),
            duration(SHORT_KERNEL_NS)
        );
        let remedy = "Fuse them, give each more work, or replay them as a HIP graph";
        Some(finding(FindingKind::ShortKernels, Some(at_stake_ns), text, remedy))
    }

    /// With the share that makes it notable.
    fn copies(&self) -> (f64, Option<Finding>) {
        let exposed_ns = self.split.copies_ns;
        let found = self.of(&[Cause::BlockingCopy, Cause::StagedCopy]);
        // A few blocking copies do not explain what many asynchronous ones expose.
        let Some((sum, cause, calls)) = found.filter(|it| it.0.calls >= MIN_CALLS) else {
            let text = "Copies ran with no kernel beside them".into();
            let remedy = "Copy less, or on a stream of its own while kernels run";
            return (
                NOTABLE_TRANSFERS,
                Some(finding(FindingKind::Copies, Some(exposed_ns), text, remedy)),
            );
        };
        let (text, remedy) = match cause {
            Cause::BlockingCopy => (
                format!("{calls} blocked the host while no kernel ran"),
                "Copy less, or with hipMemcpyAsync and pinned memory on a stream of its own",
            ),
            _ => (
                format!("{calls} blocked the host, as copies of pageable memory do"),
                "Pin the memory with hipHostMalloc or hipHostRegister",
            ),
        };
        let at_stake_ns = exposed_ns.saturating_add(sum.at_stake_ns);
        (NOTABLE, Some(finding(FindingKind::Copies, Some(at_stake_ns), text, remedy)))
    }

    fn collectives(&self) -> Finding {
        let text = "Collectives ran with no compute beside them".into();
        let remedy = "Overlap them with compute, and even out the ranks' work";
        finding(FindingKind::Collectives, Some(self.split.collectives_ns), text, remedy)
    }
}
