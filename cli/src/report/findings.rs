//! The sentences at the top of the report.

use super::pictures::percent;
use super::ranks::{Evidence, SlowestRank};
use super::summary::Summary;
use crate::overview::label;
use crate::text::{counted, duration, grouped, moment, size};
use std::collections::BTreeSet;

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
    match summary.since_start(first) {
        0 => format!("{who}, {}", duration(last - first)),
        from => format!("{who}, {} from {}", duration(last - first), moment(from)),
    }
}

/// Each with its label.
pub(super) fn of(summary: &Summary) -> impl Iterator<Item = (&'static str, String)> {
    let findings = [
        ("Records:     ", Some(records(summary))),
        ("Slowest rank:", SlowestRank::of(&summary.ranks).map(|slowest| slowest_rank(&slowest))),
        ("Collectives: ", collectives(summary)),
        ("Launch delay:", launch_delay(summary)),
        ("Peak memory: ", peak_memory(summary)),
    ];
    findings.into_iter().filter_map(|(label, text)| Some((label, text?)))
}

fn records(summary: &Summary) -> String {
    let counts = summary.records().filter(|(_, count)| *count != 0);
    let counts: Vec<_> = counts.map(|(name, count)| format!("{} {name}", grouped(count))).collect();
    let counts = if counts.is_empty() { "none".into() } else { counts.join(", ") };
    let more = if summary.overview.may_lack_more() { ", and more may be missing" } else { "" };
    format!("{counts}; {} dropped{more}", grouped(summary.overview.dropped))
}

fn slowest_rank(slowest: &SlowestRank) -> String {
    let SlowestRank { rank, own, .. } = slowest;
    let against = |own: u64, usual: u64| format!("{} (others {})", duration(own), duration(usual));
    let compute = against(own.compute_ns, slowest.usual_compute_ns);
    let figure = match slowest.evidence {
        Evidence::LeastCollectiveTime => {
            format!(
                "waits least in collectives, {}",
                against(own.collective_ns, slowest.usual_collective_ns)
            )
        }
        Evidence::LongestElapsedTime => {
            format!("takes longest, {}", against(own.elapsed_ns(), slowest.usual_elapsed_ns))
        }
    };
    match slowest.stands_out() {
        true => format!("rank {rank} {figure}, and computes for {compute}"),
        false => format!("none stands out; rank {rank} {figure}"),
    }
}

fn collectives(summary: &Summary) -> Option<String> {
    let (total_ns, exposed_ns) = summary.collective_ns();
    let share = percent(exposed_ns as f64 / total_ns.max(1) as f64);
    let (total, exposed) = (duration(total_ns), duration(exposed_ns));
    (total_ns != 0)
        .then(|| format!("{total}, of which {exposed} ({share}) is exposed: no compute hides it"))
}

fn launch_delay(summary: &Summary) -> Option<String> {
    let delays = &summary.launch_delays;
    let [p50, p99, longest] =
        [delays.percentile(50), delays.percentile(99), delays.longest_ns].map(duration);
    (delays.count != 0)
        .then(|| format!("p50 {p50}, p99 {p99}, longest {longest} from launch to start"))
}

fn peak_memory(summary: &Summary) -> Option<String> {
    let on_gpu = summary.gpus.iter().filter_map(|gpu| gpu.peak_bytes).max();
    let on_host = summary.host_peak_bytes.iter().map(|(_, bytes)| *bytes).max();
    let peaks = [(on_gpu, "on a GPU"), (on_host, "pinned on a host")];
    let peaks: Vec<_> = peaks
        .iter()
        .filter_map(|(bytes, place)| Some(format!("{} {place}", size((*bytes)?))))
        .collect();
    (!peaks.is_empty()).then(|| peaks.join(", "))
}

/// Such as `0-3,8`, or `0,8,16,…` if there are many runs.
pub(super) fn runs_of(numbers: &BTreeSet<u32>) -> String {
    const MOST_RUNS: usize = 4;
    let numbers: Vec<_> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|a, b| b - a == 1).enumerate().take(MOST_RUNS + 1);
    let texts = runs.map(|(place, run)| match run {
        _ if place == MOST_RUNS => "…".into(),
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    texts.collect::<Vec<String>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_are_given_as_runs() {
        assert_eq!(super::runs_of(&[0, 1, 2, 3, 8].into()), "0-3,8");
        assert_eq!(super::runs_of(&[0, 2, 4, 6, 8, 10].into()), "0,2,4,6,…");
    }
}
