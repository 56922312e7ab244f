//! Whether a job is stalled, and in which collectives its ranks wait.

use super::Job;
use super::culprits::{Case, Finding, Wait};
use super::sentence;
use crate::report::Summary;
use crate::schema::{Hang, HangCause};
use std::collections::{BTreeMap, BTreeSet};

/// `None` unless some process has had work in flight, and no process any progress, for long enough.
pub(super) fn find(job: &Job, summary: &Summary) -> Option<Hang> {
    let progress = job.endings.iter().filter(|it| it.progress_ns != 0);
    let progress_ns = progress.map(|it| it.corrected(it.progress_ns)).max().unwrap_or(0);
    let stalls = job.endings.iter().filter_map(|ending| {
        let since_ns = ending.corrected(ending.in_flight_since_ns()?).max(progress_ns);
        Some((ending.corrected(ending.alive_ns).saturating_sub(since_ns), since_ns))
    });
    let (stalled_ns, since_ns) =
        stalls.max().filter(|(stalled_ns, _)| *stalled_ns >= job.stall_ns)?;

    let case = Case { job, summary, ranks: ranks(job, summary), since_ns, stalled_ns };
    let mut waits = case.recorded_waits();
    if waits.is_empty() {
        waits.push(case.wait_by_kernels());
    }
    // Creating a communicator takes as long as the cluster needs, with no kernel to show for it.
    let is_set_up = |wait: &Wait| wait.sequence.is_none() && wait.cause().is_none();
    if job.endings.iter().all(|it| it.fronts.is_empty()) && waits.iter().all(is_set_up) {
        return None;
    }
    // A wait with somebody to blame comes first, since the others may only follow from it.
    waits.sort_by_key(|wait| (wait.cause().is_none(), std::cmp::Reverse(wait.inside.len())));
    let is_deadlock = waits.iter().all(Wait::is_for_other_waits);
    let cause = waits[0].cause().unwrap_or(if is_deadlock {
        HangCause::Deadlock
    } else {
        HangCause::Unknown
    });
    let findings = || waits.iter().flat_map(|wait| &wait.findings);
    let culprits = findings().filter(|finding| finding.is_to_blame);
    let is_placed = |it: &&Finding| it.is_to_blame && it.reason.is_in_kernel();
    Some(Hang {
        stalled_ns,
        at_ns: summary.since_start(since_ns),
        aborted: job.cut_ns != u64::MAX,
        cause,
        culprit_ranks: culprits.filter_map(|finding| finding.who.rank()).collect(),
        waiting_ranks: waits
            .iter()
            .flat_map(|wait| &wait.inside)
            .filter_map(|who| who.rank())
            .collect(),
        operation: waits[0].operation.clone(),
        sequence: waits[0].sequence,
        site: waits[0].site_of(waits[0].inside.iter().copied()).cloned(),
        culprit_site: waits[0]
            .site_of(waits[0].findings.iter().filter(is_placed).map(|it| it.who))
            .cloned(),
        text: sentence::of_hang(&waits, is_deadlock),
    })
}

/// By rank, the process that stands for it: of several, the last to take part in collectives. Its
/// data loaders and its earlier attempts have the same rank.
fn ranks(job: &Job, summary: &Summary) -> BTreeMap<u32, usize> {
    let members: BTreeSet<_> = job.members.all.iter().map(|member| member.process).collect();
    let merit = |process: usize| {
        let ending = &job.endings[process];
        let meets = members.contains(&process)
            || ending.collective_kernels != 0
            || ending.fronts.iter().any(|front| front.is_collective);
        (meets, if meets { ending.began_ns } else { ending.kernels + ending.fronts.len() as u64 })
    };
    let mut ranks = BTreeMap::new();
    for process in 0..job.endings.len() {
        if let Some(rank) = summary.process(process).rank {
            let best = ranks.entry(rank).or_insert(process);
            if merit(process) > merit(*best) {
                *best = process;
            }
        }
    }
    ranks
}
