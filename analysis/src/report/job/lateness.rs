//! The rank that the others wait for in collectives, and what it does meanwhile.
//!
//! A rank is *late* by the time from the arrival before its own. Its *cost* is the part of that in
//! which all other ranks were waiting.

use super::members::Members;
use crate::filter::Selected;
use crate::intervals::{self, Interval};
use crate::range_names::group_of;
use crate::ranges::Ranges;
use crate::report::findings::in_range;
use crate::report::{Longest, Summary};
use crate::schema::LastRank;
use crate::text::{demangled_briefly, shortened};
use ringtrace_trace::{Error, Kind, View};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// To stand out, a rank must cost this share of the job's time more than any other does.
const NOTABLE: f64 = 0.05;
/// That lead must be this many standard errors.
const STANDARD_ERRORS: f64 = 2.5;

/// What a rank was doing is judged by this many of its worst delays.
const SAMPLES: usize = 64;
const MAX_NAMES: usize = 4096;
const NAME_COLUMNS: usize = 50;

/// The meetings in which one member came last.
#[derive(Default)]
pub(super) struct Lateness {
    sum: Sum,
    /// On the common clock.
    worst: Longest<Interval, SAMPLES>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    times: u64,
    late_ns: u64,
    cost_ns: u64,
    max_cost_ns: u64,
    squared_costs: f64,
}

impl Lateness {
    pub(super) fn add(&mut self, arrived_ns: u64, late_ns: u64, cost_ns: u64) {
        let squared_costs = (cost_ns as f64).powi(2);
        self.sum.add(Sum { times: 1, late_ns, cost_ns, max_cost_ns: cost_ns, squared_costs });
        self.worst.add(late_ns, (arrived_ns.saturating_sub(late_ns), arrived_ns));
    }
}

impl Sum {
    fn add(&mut self, other: Self) {
        self.times += other.times;
        self.late_ns = self.late_ns.saturating_add(other.late_ns);
        self.cost_ns = self.cost_ns.saturating_add(other.cost_ns);
        self.max_cost_ns = self.max_cost_ns.max(other.max_cost_ns);
        self.squared_costs += other.squared_costs;
    }

    /// The cost and its variance, without the one worst time: a hiccup gets nobody named.
    fn steady(&self) -> (f64, f64) {
        let worst = self.max_cost_ns as f64;
        (self.cost_ns as f64 - worst, (self.squared_costs - worst * worst).max(0.0))
    }
}

/// `None` if no meeting shows who came last.
pub(super) fn last_rank<'s>(
    members: &Members,
    elapsed_ns: u64,
    summary: &Summary,
    load: impl Fn(usize) -> Result<Selected<'s>, Error>,
) -> Result<Option<LastRank>, Error> {
    let mut ranks = BTreeMap::<_, Sum>::new();
    for member in members.all.iter().filter(|member| member.lateness.sum.times != 0) {
        ranks.entry((member.rank, member.process)).or_default().add(member.lateness.sum);
    }
    let mut ranks: Vec<_> = ranks.into_iter().collect();
    ranks.sort_by_key(|(_, sum)| Reverse((sum.cost_ns - sum.max_cost_ns, sum.late_ns)));
    let Some(&((rank, process), sum)) = ranks.first() else { return Ok(None) };
    let (cost_ns, variance) = sum.steady();
    let (next_ns, next_variance) = ranks.get(1).map_or((0.0, 0.0), |(_, next)| next.steady());
    let lead_ns = cost_ns - next_ns;
    let stands_out = lead_ns > NOTABLE * elapsed_ns as f64
        && lead_ns > STANDARD_ERRORS * (variance + next_variance).sqrt();

    let own = || members.all.iter().filter(|it| (it.rank, it.process) == (rank, process));
    let peers = own().flat_map(|it| members.communicators[it.communicator].members.values());
    let delays = own().flat_map(|it| it.lateness.worst.sorted()).copied().collect();
    let agent = own().filter(|it| it.has_siblings).map(|it| it.agent).next();
    let info = summary.process(process);
    // PyTorch launches collectives from a helper thread, while the main one has the ranges.
    let threads: Vec<_> = own().filter_map(|it| it.last_thread).chain([info.pid]).collect();
    Ok(Some(LastRank {
        rank,
        host: info.host.clone(),
        pid: info.pid,
        stands_out,
        times_last: sum.times,
        collectives: peers.map(|&peer| members.all[peer].lateness.sum.times).sum(),
        late_ns: sum.late_ns,
        cost_ns: sum.cost_ns,
        doing: doing(&load(process)?, agent, &threads, &intervals::union(delays))?,
    }))
}

/// By name: the time within the delays, and the whole time of those that reach into them.
#[derive(Default)]
struct Shares(BTreeMap<String, (u64, u64)>);

impl Shares {
    fn add(&mut self, name: impl FnOnce() -> String, times: Interval, delays: &[Interval]) {
        let inside_ns = intervals::total_within(delays, times);
        if inside_ns != 0 && self.0.len() < MAX_NAMES {
            let sum = self.0.entry(name()).or_default();
            *sum = (sum.0.saturating_add(inside_ns), sum.1.saturating_add(times.1 - times.0));
        }
    }

    /// The one that fits most closely, of those that cover `min_ns`.
    fn closest(&self, min_ns: u64) -> Option<&str> {
        let covering = self.0.iter().filter(|(_, (inside_ns, _))| *inside_ns >= min_ns);
        covering.min_by_key(|(_, (_, whole_ns))| *whole_ns).map(|(name, _)| name.as_str())
    }
}

/// What covers half of the delays: the GPU's own kernels, or else a range and a call of `threads`.
/// `agent` is the rank's GPU, if its process has others too.
fn doing(
    selected: &Selected<'_>,
    agent: Option<u16>,
    threads: &[u32],
    delays: &[Interval],
) -> Result<Option<String>, Error> {
    let [mut kernels, mut ranges, mut calls] = [(); 3].map(|()| Shares::default());
    let mut open = Ranges::default();
    selected.process.for_each(|record| {
        let times = || {
            let times = record.times();
            selected.job_times((times.start_ns, times.end_ns))
        };
        match record.kind() {
            Kind::HIP_API if threads.contains(&record.thread()) => {
                calls.add(|| record.operation_name().into(), times(), delays);
            }
            Kind::KERNEL_DISPATCH | Kind::MARKER_API => match record.view() {
                View::Dispatch(kernel)
                    if agent
                        .is_none_or(|id| kernel.agent.is_some_and(|it| it.id == u32::from(id))) =>
                {
                    kernels.add(|| kernel.name.into(), times(), delays);
                }
                View::Marker(marker) => {
                    for range in open.add(&record, &marker) {
                        if range.start_ns.is_none() || !threads.contains(&range.thread) {
                            continue;
                        }
                        let times = selected.job_times(selected.extent_of(&range));
                        ranges.add(|| group_of(&range.text).into(), times, delays);
                    }
                }
                _ => {}
            },
            _ => {}
        }
    })?;
    let half_ns = delays.iter().map(|(start_ns, end_ns)| end_ns - start_ns).sum::<u64>() / 2 + 1;
    let computing_ns = kernels.0.values().map(|sum| sum.0).fold(0, u64::saturating_add);
    if let Some((symbol, _)) =
        kernels.0.iter().max_by_key(|(_, sum)| sum.0).filter(|_| computing_ns >= half_ns)
    {
        return Ok(Some(format!(
            "running kernels, most of all {}",
            shortened(&demangled_briefly(symbol), NAME_COLUMNS)
        )));
    }
    let range = ranges.closest(half_ns).map(|name| in_range(Some(name)));
    let call = calls.closest(half_ns).map(|name| format!("in {name}"));
    Ok(range.into_iter().chain(call).reduce(|range, call| format!("{range}, {call}")))
}
