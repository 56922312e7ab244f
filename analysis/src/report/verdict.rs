//! What bounds the GPUs, in one word and one sentence.

use super::findings;
use super::gaps::Gap;
use super::host_waits::GroupWait;
use super::kernels::KernelRow;
use super::occupancy::{LAUNCH_NS, Split};
use super::summary::Summary;
use crate::overview::traces;
use crate::schema::{Bound, Finding, FindingKind};
use crate::text::{demangled_briefly, duration, shortened};
use ringtrace_trace::ProcessInfo;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// With more than this part of the kernels untimed, a GPU would seem idle when it was not.
const MAX_UNTIMED_PART: u64 = 100;
/// If work waits on a stream this many times as long as anything else takes, nothing else bounds it.
const MAX_STREAM_RATIO: u64 = 4;
/// The part of the wait for the host that a finding, or a single wait, needs to be named for it.
const MIN_FINDING_PART: u64 = 10;
const MIN_LONGEST_PART: u64 = 4;
const NAME_COLUMNS: usize = 50;

/// What a report concludes.
pub struct Conclusion {
    /// These two are `None` if the trace cannot tell.
    pub(super) bound: Option<Bound>,
    /// Of all GPUs together, after start-up.
    pub split: Option<Split>,
    pub sentence: String,
    pub findings: Vec<Finding>,
}

impl Conclusion {
    pub fn of(summary: &Summary) -> Self {
        let split = summary.gpus.iter().map(|gpu| gpu.split).fold(Split::default(), Split::plus);
        if let Some(reason) = why_unknown(summary, &split) {
            let sentence = format!("Unknown: {reason}");
            return Self {
                bound: None,
                split: None,
                sentence,
                findings: findings::of(summary, None),
            };
        }
        let findings = findings::of(summary, Some(split));
        let (bound, sentence) = judge(summary, &findings, &split);
        Self { bound, split: Some(split), sentence, findings }
    }
}

fn judge(summary: &Summary, findings: &[Finding], split: &Split) -> (Option<Bound>, String) {
    // While the host stages a copy, the GPU waits for that copy more than for the host.
    let staging = summary.stalls.values().map(|sum| sum.staging_ns);
    let staging_ns = staging.fold(0, u64::saturating_add).min(split.host_ns);
    let host_ns = split.host_ns - staging_ns;
    let copies_ns = split.copies_ns.saturating_add(staging_ns);
    // Between short kernels that are queued, the time goes into starting each.
    let starting_ns = split.stream_ns.min(summary.short_kernels.saturating_mul(LAUNCH_NS));
    let stream_ns = split.stream_ns - starting_ns;
    let parts = [
        (Bound::Host, host_ns.saturating_add(starting_ns)),
        (Bound::Copies, copies_ns),
        (Bound::Collectives, split.collectives_ns),
        (Bound::Kernels, split.kernels_ns),
    ];
    let (bound, ns) = parts.into_iter().max_by_key(|(_, ns)| *ns).unwrap_or(parts[0]);
    let percent = |ns| format!("{:.0}%", 100.0 * split.share(ns));
    if stream_ns / MAX_STREAM_RATIO > ns {
        let sentence = format!(
            "Unknown: launched work waits on a stream {} of the time, and the trace does not show \
             for what, such as a host function or a GPU that was not traced",
            percent(split.stream_ns)
        );
        return (None, sentence);
    }
    let others_ns = starting_ns.max(copies_ns).max(split.collectives_ns).max(split.kernels_ns);
    let share = percent(ns);
    let mut sentence = match bound {
        Bound::Kernels => {
            format!("Kernel-bound: kernels run {share} of the time{}", largest_kernel(summary))
        }
        Bound::Collectives => format!(
            "Collective-bound: collectives run with no compute beside them {share} of the time"
        ),
        Bound::Copies => format!("Copy-bound: the GPU waits for copies {share} of the time"),
        Bound::Host if host_ns < others_ns => format!(
            "Launch-bound: the GPU waits for kernels to be launched or to start {share} of the \
             time{}",
            host_cause(summary, findings, split)
        ),
        Bound::Host => format!(
            "Host-bound: the GPU waits for a launch {} of the time{}{}",
            percent(split.host_ns),
            host_place(summary, split),
            host_cause(summary, findings, split)
        ),
    };
    if stream_ns > ns {
        sentence += &format!("; but for {}, launched work waits on a stream", percent(stream_ns));
    }
    (Some(bound), sentence)
}

fn why_unknown(summary: &Summary, split: &Split) -> Option<&'static str> {
    let kernels: u64 = summary.kernels.iter().map(|row| row.calls).sum();
    // A later pass of `--multi-pass` names no kind.
    let lacks_kernels = |info: &ProcessInfo| !info.traced.is_empty() && !traces(info, "kernel");
    if summary.by_kernel {
        Some("--kernel hides a part of the GPU's work")
    } else if summary.overview.processes.iter().any(|(info, _)| lacks_kernels(info)) {
        Some("kernels were not traced")
    } else if summary.untimed > kernels / MAX_UNTIMED_PART {
        Some("too many kernels could not be timed")
    } else if summary.overview.is_badly_damaged {
        Some("too much of the trace is damaged or missing")
    } else if split.total_ns() == 0 {
        Some("no work of a GPU was recorded")
    } else {
        None
    }
}

/// After start-up, in which a search for the best kernel may take longer than all the rest.
fn largest_kernel(summary: &Summary) -> String {
    let steady_ns = |row: &KernelRow| {
        let in_start_up_ns = summary.in_start_up_ns.get(&*row.symbol).copied().unwrap_or(0);
        row.times.total_ns.saturating_sub(in_start_up_ns)
    };
    let computing = || summary.kernels.iter().filter(|row| row.computes());
    let all_ns: f64 = computing().map(|row| steady_ns(row) as f64).sum();
    let Some(largest) = computing().min_by_key(|row| Reverse(steady_ns(row))) else {
        return String::new();
    };
    if summary.lacks_start_up_times {
        return "; start-up had too many kernels to tell which is the largest after it".into();
    }
    let name = shortened(&demangled_briefly(&largest.symbol), NAME_COLUMNS);
    format!("; {name} takes {:.0}% of theirs", 100.0 * steady_ns(largest) as f64 / all_ns.max(1.0))
}

/// The narrowest group of ranges in which the host was for most of the wait.
fn host_place(summary: &Summary, split: &Split) -> String {
    let mut groups = BTreeMap::<&str, GroupWait>::new();
    for (group, wait) in summary.gpus.iter().flat_map(|gpu| &gpu.host_waits.by_group) {
        let sum = groups.entry(group).or_default();
        sum.open_ns = sum.open_ns.saturating_add(wait.open_ns);
        sum.waited_ns = sum.waited_ns.saturating_add(wait.waited_ns);
    }
    groups.retain(|_, sum| sum.waited_ns > split.host_ns / 2);
    match groups.into_iter().min_by_key(|(_, sum)| sum.open_ns) {
        Some((group, _)) => format!(", mostly {}", findings::in_range(Some(group))),
        None => String::new(),
    }
}

/// The largest finding about the host, or else the longest wait, or else the pace. What explains
/// little of the wait must not pass for its cause.
fn host_cause(summary: &Summary, findings: &[Finding], split: &Split) -> String {
    // During an exposed transfer the GPU is at work, and does not wait for the host.
    let is_of_host = |it: &&Finding| {
        it.at_stake_ns.is_some()
            && !matches!(it.kind, FindingKind::Collectives | FindingKind::ExposedCopies)
    };
    let min_ns = split.host_ns / MIN_FINDING_PART;
    if let Some(finding) =
        findings.iter().find(is_of_host).filter(|it| it.at_stake_ns >= Some(min_ns))
    {
        let mut letters = finding.text.chars();
        let first = letters.next().map(|letter| letter.to_ascii_lowercase());
        return format!("; {}{}", first.unwrap_or(' '), letters.as_str());
    }
    let longest = || summary.gpus.iter().map(|gpu| gpu.host_waits.longest_ns);
    if longest().fold(0, u64::saturating_add) > split.host_ns / MIN_LONGEST_PART {
        return longest_wait(summary, longest().max().unwrap_or(0));
    }
    if summary.steady_kernels == 0 {
        return String::new();
    }
    let [work, pace] =
        [split.kernels_ns, split.total_ns()].map(|ns| duration(ns / summary.steady_kernels));
    format!("; on average, the host launches {work} of work every {pace}")
}

/// A wait after the last kernel is in no gap.
fn longest_wait(summary: &Summary, wait_ns: u64) -> String {
    let mut gaps = summary.gaps.iter().filter(|gap| !gap.is_start_up && !gap.was_queued());
    match gaps.find(|gap| gap.duration_ns >= wait_ns) {
        Some(gap) if gap.is_our_fault() => "; ringtrace itself held the host up longest".into(),
        Some(Gap { range: Some((name, _)), .. }) => {
            let place = findings::in_range(Some(name));
            format!("; its longest wait, {}, was {place}", duration(wait_ns))
        }
        _ => format!("; its longest wait took {}", duration(wait_ns)),
    }
}
