//! What bounds the GPUs, in one word and one sentence.

use super::findings;
use super::occupancy::Split;
use super::summary::Summary;
use crate::schema::{Bound, Finding, FindingKind};
use crate::text::{demangled_briefly, duration, shortened};

/// With more than this part of the kernels untimed, a GPU would seem idle when it was not.
const MAX_UNTIMED_PART: u64 = 100;
const NAME_COLUMNS: usize = 50;

/// What a report concludes.
pub struct Conclusion {
    /// These two are `None` if the trace cannot tell.
    pub bound: Option<Bound>,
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
        // While the host stages a copy, the GPU waits for that copy more than for the host.
        let staging = summary.stalls.values().map(|sum| sum.staging_ns);
        let staging_ns = staging.fold(0, u64::saturating_add).min(split.host_ns);
        let parts = [
            (Bound::Host, split.host_ns - staging_ns),
            (Bound::Copies, split.copies_ns.saturating_add(staging_ns)),
            (Bound::Collectives, split.collectives_ns),
            (Bound::Kernels, split.kernels_ns),
        ];
        let (bound, ns) = parts.into_iter().max_by_key(|(_, ns)| *ns).unwrap_or(parts[0]);
        let percent = |ns| format!("{:.0}%", 100.0 * split.share(ns));
        let mut sentence = match bound {
            Bound::Kernels => {
                format!(
                    "Kernel-bound: kernels run {} of the time{}",
                    percent(ns),
                    largest_kernel(summary)
                )
            }
            Bound::Collectives => format!(
                "Collective-bound: collectives run with no compute beside them {} of the time",
                percent(ns)
            ),
            Bound::Copies => {
                format!("Copy-bound: the GPU waits for copies {} of the time", percent(ns))
            }
            Bound::Host => format!(
                "Host-bound: the GPU waits for a launch {} of the time{}",
                percent(split.host_ns),
                host_cause(summary, &findings, &split)
            ),
        };
        if split.stream_ns > ns {
            sentence +=
                &format!("; but for {}, launched work waits on a stream", percent(split.stream_ns));
        }
        Self { bound: Some(bound), split: Some(split), sentence, findings }
    }
}

fn why_unknown(summary: &Summary, split: &Split) -> Option<&'static str> {
    let kernels: u64 = summary.kernels.iter().map(|row| row.calls).sum();
    // A later pass of `--multi-pass` names no kind.
    let lacks_kernels =
        |traced: &str| !traced.is_empty() && !traced.split(',').any(|it| it == "kernel");
    if summary.by_kernel {
        Some("--kernel hides a part of the GPU's work")
    } else if summary.overview.processes.iter().any(|(info, _)| lacks_kernels(&info.traced)) {
        Some("kernels were not traced")
    } else if summary.untimed > kernels / MAX_UNTIMED_PART {
        Some("too many kernels could not be timed")
    } else if split.total_ns() == 0 {
        Some("no work of a GPU was recorded")
    } else {
        None
    }
}

fn largest_kernel(summary: &Summary) -> String {
    let computing = || summary.kernels.iter().filter(|row| row.computes());
    let all_ns: f64 = computing().map(|row| row.times.total_ns as f64).sum();
    let Some(largest) = computing().next() else { return String::new() };
    let name = shortened(&demangled_briefly(&largest.symbol), NAME_COLUMNS);
    format!(
        "; {name} takes {:.0}% of theirs",
        100.0 * largest.times.total_ns as f64 / all_ns.max(1.0)
    )
}

/// The largest finding about the host, or else where the longest wait was, or else the pace.
fn host_cause(summary: &Summary, findings: &[Finding], split: &Split) -> String {
    let is_of_host =
        |it: &&Finding| it.at_stake_ns.is_some() && it.kind != FindingKind::Collectives;
    // A finding that explains little of the wait must not pass for its cause.
    if let Some(finding) =
        findings.iter().find(is_of_host).filter(|it| it.at_stake_ns >= Some(split.host_ns / 10))
    {
        let mut letters = finding.text.chars();
        let first = letters.next().map(|letter| letter.to_ascii_lowercase());
        return format!("; {}{}", first.unwrap_or(' '), letters.as_str());
    }
    match summary.gaps.iter().find(|gap| !gap.is_start_up && !gap.was_queued()) {
        Some(gap) if gap.is_our_fault() => "; ringtrace itself held the host up longest".into(),
        Some(gap) if gap.range.is_some() => {
            let place = findings::in_range(gap.range.as_ref().map(|(name, _)| name.as_str()));
            format!("; its longest wait, {}, was {place}", duration(gap.duration_ns))
        }
        _ if summary.steady_kernels == 0 => String::new(),
        _ => {
            let [work, pace] = [split.kernels_ns, split.total_ns()]
                .map(|ns| duration(ns / summary.steady_kernels));
            format!("; on average, the host launches {work} of work every {pace}")
        }
    }
}
