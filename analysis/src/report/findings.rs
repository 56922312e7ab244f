//! What could be gained, and how.

use super::holdings::{Device, Failure, Holding};
use super::occupancy::{LAUNCH_NS, Split};
use super::stalls::{Cause, StallSum};
use super::start_up::SHORT_KERNEL_NS;
use super::summary::Summary;
use crate::schema::{Finding, FindingKind, Line};
use crate::text::{counted, duration, grouped, shortened, size};
use std::cmp::Reverse;

/// The share of the GPUs' time that a finding must have at stake. Some copying and communication
/// is exposed in any program, so those need more.
const NOTABLE: f64 = 0.05;
const NOTABLE_TRANSFERS: f64 = 0.1;
/// Less than this is chance, whatever its share.
const MIN_AT_STAKE_NS: u64 = 1_000_000;
/// Fewer calls than this are not a part of a loop.
const MIN_CALLS: u64 = 3;
/// Memory that grows by less is only in the table of its holders.
const MIN_GROWN_BYTES: u64 = 1 << 20;
const NAME_COLUMNS: usize = 50;

/// Failures and growth of memory, which end a run, and then the others by the time at stake.
pub(super) fn of(summary: &Summary, split: Option<Split>) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(failed_allocations(summary));
    findings.extend(growth(summary));
    let Some(split) = split else { return findings };

    let stalls = Stalls { summary, split };
    let candidates = [
        (NOTABLE, stalls.waits()),
        (NOTABLE, stalls.allocations()),
        (NOTABLE, stalls.module_loads()),
        (NOTABLE, stalls.short_kernels()),
        (NOTABLE, stalls.blocking_copies()),
        (NOTABLE, stalls.staged_copies()),
        (NOTABLE_TRANSFERS, Some(stalls.exposed_copies())),
        (NOTABLE_TRANSFERS, Some(stalls.collectives())),
    ];
    let mut timed = Vec::new();
    for (min_share, finding) in candidates {
        if let Some(finding) = finding
            && let Some(at_stake_ns) = finding.at_stake_ns
            && at_stake_ns >= MIN_AT_STAKE_NS
            && split.share(at_stake_ns) >= min_share
        {
            timed.push(finding);
        }
    }
    timed.sort_by_key(|finding| Reverse(finding.at_stake_ns));
    findings.extend(timed);
    findings
}

fn finding(kind: FindingKind, at_stake_ns: Option<u64>, text: String, remedy: &str) -> Finding {
    Finding { kind, at_stake_ns, text, remedy: remedy.into(), site: None }
}

impl Finding {
    /// Names the line that has this share of it, if there is one.
    fn at(mut self, site: Option<(&Line, f64)>) -> Self {
        if let Some((line, share)) = site {
            let place = shortened(&line.to_string(), NAME_COLUMNS);
            self.text += &match (100.0 * share).round() {
                100.0 => format!(", at {place}"),
                percent => format!(", {percent}% of it at {place}"),
            };
            self.site = Some(line.clone());
        }
        self
    }

    /// The same for transfers, whose exposed part is not known by line.
    fn mostly_at(mut self, site: Option<(&Line, f64)>) -> Self {
        if let Some((line, _)) = site {
            let place = shortened(&line.to_string(), NAME_COLUMNS);
            self.text += &format!("; those of {place} take longest");
            self.site = Some(line.clone());
        }
        self
    }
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

fn failed_allocations(summary: &Summary) -> Option<Finding> {
    let first = summary.failures.iter().min_by_key(|failure| failure.at_ns)?;
    let Failure { function, range, asked_bytes, held_bytes, held, .. } = first;
    let count = summary.calls.rows().iter().find(|row| row.0 == function.as_str())?.1.failed;
    let mut text = format!("{} failed, first", counted(count, &format!("{function} call")));
    if let Some(bytes) = asked_bytes {
        text += &format!(" for {}", size(*bytes));
    }
    text += &format!(" {}", in_range(range.as_deref()));
    if let Some(line) = &first.site {
        text += &format!(" at {line}");
    }
    if let Some(Holding { range, bytes, .. }) = held.iter().find(|it| it.device.is_some()) {
        let [all, largest] = [*held_bytes, *bytes].map(size);
        text += &format!(" with {all} held, {largest} of it {}", in_range(range.as_deref()));
    }
    let (kind, remedy) = match first.error {
        Some(_) => (
            FindingKind::OutOfMemory,
            "It ran out of memory: hold less, or ask for less; --memory says who held what",
        ),
        None => (
            FindingKind::FailedAllocations,
            "This build of HIP does not show why. If it ran out of memory, hold less or ask for \
             less; --memory says who held what",
        ),
    };
    Some(Finding { site: first.site.as_deref().cloned(), ..finding(kind, None, text, remedy) })
}

fn growth(summary: &Summary) -> Option<Finding> {
    let growing = summary.holdings.iter().filter_map(|holding| Some((holding, holding.growth?)));
    let growing = growing.filter(|(_, growth)| growth.bytes >= MIN_GROWN_BYTES);
    let (holding, growth) = growing.max_by_key(|(_, growth)| growth.bytes)?;
    let place = match (&holding.growing_site, holding.range.as_deref()) {
        (Some(line), None) => format!("at {line}"),
        (Some(line), range) => format!("at {line}, {}", in_range(range)),
        (None, range) => in_range(range),
    };
    let text = format!(
        "Memory on {} grows {place}: {} each time, {} times, {} in all",
        device_name(holding.device),
        size(growth.bytes / growth.steps),
        grouped(growth.steps),
        size(growth.bytes),
    );
    let remedy = "If it is a leak, free or reuse it; see --memory";
    let site = holding.growing_site.as_deref().cloned();
    Some(Finding { site, ..finding(FindingKind::MemoryGrowth, None, text, remedy) })
}

struct Stalls<'a> {
    summary: &'a Summary,
    split: Split,
}

impl Stalls<'_> {
    /// The sum for a cause, and words such as `300 hipDeviceSynchronize calls`.
    fn of(&self, cause: Cause) -> Option<(StallSum, String)> {
        let those = || self.summary.stalls.iter().filter(|((own, _), _)| *own == cause);
        let ((_, name), largest) = those().max_by_key(|(_, sum)| sum.with_copying_ns())?;
        let mut sum = StallSum::default();
        those().for_each(|(_, part)| sum.add(*part));
        sum.at_stake_ns = sum.at_stake_ns.min(self.split.host_ns);
        sum.copying_ns = sum.copying_ns.min(self.split.copies_ns);
        let mut calls = counted(largest.calls, &format!("{name} call"));
        if sum.calls != largest.calls {
            calls += &format!(" and {}", counted(sum.calls - largest.calls, "other"));
        }
        Some((sum, calls))
    }

    fn repeated(&self, cause: Cause) -> Option<(StallSum, String)> {
        self.of(cause).filter(|(sum, _)| sum.calls >= MIN_CALLS)
    }

    /// One with the line that has the most at stake from `cause`.
    fn finding(
        &self,
        kind: FindingKind,
        cause: Cause,
        at_stake_ns: u64,
        text: String,
        remedy: &str,
    ) -> Option<Finding> {
        let site =
            self.summary.sites.largest(|sum| sum.at_stake_ns.get(&cause).copied().unwrap_or(0));
        Some(finding(kind, Some(at_stake_ns), text, remedy).at(site))
    }

    fn waits(&self) -> Option<Finding> {
        let (sum, calls) = self.repeated(Cause::Wait)?;
        let remedy = "Wait less often, or launch the next work before waiting";
        let text = format!("{calls} drained the GPU");
        self.finding(FindingKind::Waits, Cause::Wait, sum.at_stake_ns, text, remedy)
    }

    fn allocations(&self) -> Option<Finding> {
        let (sum, calls) = self.repeated(Cause::Allocation)?;
        let remedy = "Allocate once and reuse the memory, or take it from a pool";
        let text = format!("{calls} in the loop left the GPU idle");
        self.finding(FindingKind::Allocations, Cause::Allocation, sum.at_stake_ns, text, remedy)
    }

    fn module_loads(&self) -> Option<Finding> {
        let (sum, _) = self.of(Cause::ModuleLoad)?;
        let remedy = "Compile and run every kernel once during start-up";
        let text = format!("The GPU waited for {} in mid-run", counted(sum.calls, "module load"));
        self.finding(FindingKind::ModuleLoads, Cause::ModuleLoad, sum.at_stake_ns, text, remedy)
    }

    /// Idle time that no stall explains is at stake, up to what the launches can have cost. That
    /// includes the time in which launched kernels waited for the GPU to take them up.
    fn short_kernels(&self) -> Option<Finding> {
        let short = self.summary.short_kernels;
        let followed = self.summary.stalls.values().map(|sum| sum.followed_ns);
        let unexplained_ns = followed.fold(self.split.host_ns, u64::saturating_sub);
        let idle_ns = unexplained_ns.saturating_add(self.split.stream_ns);
        let at_stake_ns = idle_ns.min(short.saturating_mul(LAUNCH_NS));
        let text = format!(
            "{} took under {}, too short for their launch",
            counted(short, "kernel"),
            duration(SHORT_KERNEL_NS)
        );
        let remedy = match self.summary.graphs.is_empty() {
            true => "Fuse them, give each more work, or replay them as a HIP graph",
            false => "Fuse them, or give each more work",
        };
        let site = self.summary.sites.largest(|sum| sum.short_kernels);
        Some(finding(FindingKind::ShortKernels, Some(at_stake_ns), text, remedy).at(site))
    }

    fn blocking_copies(&self) -> Option<Finding> {
        let (sum, calls) = self.repeated(Cause::BlockingCopy)?;
        let text = format!("{calls} blocked the host while no kernel ran");
        let remedy = "Copy less, or with hipMemcpyAsync and pinned memory on a stream of its own";
        self.finding(FindingKind::Copies, Cause::BlockingCopy, sum.with_copying_ns(), text, remedy)
    }

    fn staged_copies(&self) -> Option<Finding> {
        let (sum, calls) = self.repeated(Cause::StagedCopy)?;
        let text = format!("{calls} blocked the host, as copies of pageable memory do");
        let remedy = "Pin the memory with hipHostMalloc or hipHostRegister";
        self.finding(FindingKind::Copies, Cause::StagedCopy, sum.with_copying_ns(), text, remedy)
    }

    /// Those that the two findings above do not have.
    fn exposed_copies(&self) -> Finding {
        let found = [Cause::BlockingCopy, Cause::StagedCopy].map(|cause| self.repeated(cause));
        let copying = found.iter().flatten().map(|(sum, _)| sum.copying_ns);
        let at_stake_ns = copying.fold(self.split.copies_ns, u64::saturating_sub);
        let text = "Copies ran with no kernel beside them".into();
        let remedy = "Copy less, or on a stream of its own while kernels run";
        let site = self.summary.sites.largest(|sum| sum.figures.copy_ns);
        finding(FindingKind::ExposedCopies, Some(at_stake_ns), text, remedy).mostly_at(site)
    }

    fn collectives(&self) -> Finding {
        let text = "Collectives ran with no compute beside them".into();
        let remedy = "Overlap them with compute, and even out the ranks' work";
        let site = self.summary.sites.largest(|sum| sum.collective_ns);
        finding(FindingKind::Collectives, Some(self.split.collectives_ns), text, remedy)
            .mostly_at(site)
    }
}
