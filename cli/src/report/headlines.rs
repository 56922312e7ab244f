//! The sentences at the top of the report.

use crate::overview::label;
use crate::text::{counted, duration, grouped, moment, percent, runs_of, size};
use ringtrace_analysis::moment::wall_clock;
use ringtrace_analysis::report::{Conclusion, Evidence, SlowestRank, Split, Summary, Verdict};
use ringtrace_analysis::schema::Finding;
use std::collections::BTreeSet;

/// When the chosen part begins by the wall clock.
pub(super) fn began(summary: &Summary) -> Option<String> {
    summary.unix_ns(summary.span_ns.0).map(wall_clock)
}

/// Whose trace it is, and how long.
pub(super) fn heading(summary: &Summary) -> String {
    let infos = || summary.overview.processes.iter().map(|(info, _)| info);
    let who = if let [(info, _)] = &summary.overview.processes[..] {
        label(info)
    } else {
        let ranks: BTreeSet<_> = infos().filter_map(|info| info.rank).collect();
        let ranks = match ranks.len() {
            0 => String::new(),
            1 => format!(" (rank {})", runs_of(&ranks)),
            _ => format!(" (ranks {})", runs_of(&ranks)),
        };
        let hosts: Vec<_> =
            infos().map(|info| &info.host).collect::<BTreeSet<_>>().into_iter().collect();
        let place = match hosts[..] {
            [host] => host.clone(),
            _ => counted(hosts.len() as u64, "host"),
        };
        format!("{}{ranks} on {place}", counted(infos().count() as u64, "process"))
    };
    let (first, last) = summary.span_ns;
    let mut heading = format!("{who}, {}", duration(last - first));
    if summary.since_start(first) != 0 {
        heading += &format!(" from {}", moment(summary.since_start(first)));
    }
    heading
}

/// Each with its label. Up to `max_findings` findings are spelt out.
pub(super) fn of(
    summary: &Summary,
    conclusion: &Conclusion,
    max_findings: usize,
) -> Vec<(&'static str, String)> {
    let mut lines = vec![("Verdict:     ", conclusion.sentence.clone())];
    let Some(split) = conclusion.split else {
        lines.extend(conclusion.findings.iter().map(|it| ("Finding:     ", finding(it, None))));
        return with_facts(lines, summary);
    };
    lines.push(("GPU time:    ", shares(&split, summary)));
    let shown = conclusion.findings.iter().take(max_findings);
    lines.extend(shown.map(|it| ("Finding:     ", finding(it, Some(&split)))));
    let more = conclusion.findings.len().saturating_sub(max_findings);
    if let Some((_, last)) = lines.last_mut().filter(|_| more != 0) {
        *last += &format!(" And {more} more: see --verdict.");
    }
    with_facts(lines, summary)
}

fn with_facts(
    mut lines: Vec<(&'static str, String)>,
    summary: &Summary,
) -> Vec<(&'static str, String)> {
    let facts = [
        ("Failed calls:", failed_calls(summary)),
        ("Slowest rank:", slowest(summary)),
        ("Unfinished:  ", unfinished_collective(summary).filter(|_| summary.job.hang.is_none())),
        ("Collectives: ", collectives(summary)),
        ("Peak memory: ", peak_memory(summary)),
        ("Records:     ", Some(records(summary))),
        ("Recording windows:", windows(summary)),
    ];
    lines.extend(facts.into_iter().filter_map(|(label, text)| Some((label, text?))));
    lines
}

fn shares(split: &Split, summary: &Summary) -> String {
    let parts = split.parts().into_iter().filter(|(_, ns)| *ns != 0);
    let parts: Vec<_> =
        parts.map(|(name, ns)| format!("{} {name}", percent(split.share(ns)))).collect();
    match summary.start_up_ns() {
        Some(ns) if ns != 0 => format!("{}; after {} of start-up", parts.join(", "), duration(ns)),
        _ => parts.join(", "),
    }
}

fn finding(Finding { at_stake_ns, text, remedy, .. }: &Finding, split: Option<&Split>) -> String {
    match at_stake_ns.zip(split) {
        Some((ns, split)) => {
            format!("{text}: {} ({}) at stake. {remedy}.", duration(ns), percent(split.share(ns)))
        }
        None => format!("{text}. {remedy}."),
    }
}

fn failed_calls(summary: &Summary) -> Option<String> {
    const MAX_LISTED: usize = 3;
    let mut rows = summary.calls.rows();
    rows.retain(|(_, sum)| sum.failed != 0);
    rows.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.failed));
    let listed = rows.iter().take(MAX_LISTED);
    let mut listed: Vec<_> = listed
        .map(|(name, sum)| format!("{} of {} {name}", grouped(sum.failed), grouped(sum.calls)))
        .collect();
    if rows.len() > MAX_LISTED {
        listed.push("more in --calls".into());
    }
    (!listed.is_empty()).then(|| listed.join(", "))
}

fn records(summary: &Summary) -> String {
    let of_tools = ("tool", summary.tool_records.iter().map(|row| row.records).sum());
    let counts = summary.records().chain([of_tools]).filter(|(_, count)| *count != 0);
    let counts: Vec<_> = counts.map(|(name, count)| format!("{} {name}", grouped(count))).collect();
    let counts = if counts.is_empty() { "none".into() } else { counts.join(", ") };
    let more = if summary.overview.may_lack_more() { ", and more may be missing" } else { "" };
    format!("{counts}; {} dropped{more}", grouped(summary.overview.dropped))
}

fn windows(summary: &Summary) -> Option<String> {
    const MAX_LISTED: usize = 4;
    let windows = &summary.windows;
    let recorded_ns = windows.iter().map(|(start, end)| end - start).sum();
    let at = |ns| moment(summary.since_start(ns));
    let listed = windows.iter().take(MAX_LISTED);
    let mut listed: Vec<_> = listed.map(|it| format!("{} to {}", at(it.0), at(it.1))).collect();
    if windows.len() > MAX_LISTED {
        listed.push("…".into());
    }
    let count = grouped(windows.len() as u64);
    (!windows.is_empty())
        .then(|| format!("{count}, with {} recorded: {}", duration(recorded_ns), listed.join(", ")))
}

/// By RCCL's records if there are any, and else by the kernels' names.
fn slowest(summary: &Summary) -> Option<String> {
    if !summary.job.has_meetings {
        return SlowestRank::of(summary).map(|slowest| slowest_rank(&slowest));
    }
    let Some(last) = &summary.job.last_rank else {
        return Some("unknown, as no collective after the first was timed on all its ranks".into());
    };
    let mut text = format!(
        "rank {} came last in {} of {}, by {} on average",
        last.rank,
        grouped(last.times_last),
        counted(last.collectives, "collective"),
        duration(last.late_ns / last.times_last.max(1)),
    );
    if let Some(doing) = &last.doing {
        text += &format!("; it was {doing}");
    }
    Some(if last.stands_out { text } else { format!("none stands out; {text}") })
}

fn slowest_rank(SlowestRank { evidence, verdict }: &SlowestRank) -> String {
    let straggler = match (verdict, evidence) {
        (Verdict::Named(straggler), _) => straggler,
        (Verdict::NoneStandsOut, Evidence::LeastCollectiveTime) => return "none stands out".into(),
        (Verdict::NoneStandsOut, Evidence::LongestElapsedTime) => {
            return "none stands out, but no kernel is a known collective; see --collective".into();
        }
        (Verdict::NotComparable, _) => {
            return "unknown, as the ranks did not finish the same work".into();
        }
    };
    let against = |(own, usual)| format!("{} (others {})", duration(own), duration(usual));
    let finding = match evidence {
        Evidence::LeastCollectiveTime => "waits least in collectives",
        Evidence::LongestElapsedTime => "takes longest",
    };
    let [figure, compute] = [straggler.figure_ns, straggler.compute_ns].map(against);
    format!("rank {} {finding}, {figure}, and computes for {compute}", straggler.rank)
}

/// In a job that hangs, those that are not in the collective keep the others waiting.
fn unfinished_collective(summary: &Summary) -> Option<String> {
    let ranks = |inside: bool| -> BTreeSet<u32> {
        let those = summary.ranks.iter().filter(|(_, work)| work.is_in_collective == inside);
        those.map(|(&rank, _)| rank).collect()
    };
    let subject = |ranks: &BTreeSet<u32>| match ranks.len() {
        1 => format!("rank {} is", runs_of(ranks)),
        _ => format!("ranks {} are", runs_of(ranks)),
    };
    let (inside, outside) = (ranks(true), ranks(false));
    if inside.is_empty() {
        return None;
    }
    let mut text = format!("as the trace ends, {} in a collective", subject(&inside));
    if !outside.is_empty() {
        text += &format!(", and {} not", subject(&outside));
    }
    Some(text)
}

fn collectives(summary: &Summary) -> Option<String> {
    let (total_ns, exposed_ns) = summary.collective_ns();
    let share = percent(exposed_ns as f64 / total_ns.max(1) as f64);
    let (total, exposed) = (duration(total_ns), duration(exposed_ns));
    (total_ns != 0)
        .then(|| format!("{total}, of which {exposed} ({share}) is exposed: no compute hides it"))
}

pub(super) fn peak_memory(summary: &Summary) -> Option<String> {
    let on_gpu = summary.gpus.iter().filter_map(|gpu| gpu.peak_bytes).max();
    let on_host = summary.host_peak_bytes.iter().map(|(_, bytes)| *bytes).max();
    let peaks = [(on_gpu, "on a GPU"), (on_host, "pinned on a host")];
    let peaks: Vec<_> = peaks
        .iter()
        .filter_map(|(bytes, place)| Some(format!("{} {place}", size((*bytes)?))))
        .collect();
    (!peaks.is_empty()).then(|| peaks.join(", "))
}
