//! Naming the rank that holds a job up, if there is evidence for one.
//!
//! Some rank is always last. A late start, one hiccup, a hang or chance must not get it named.

use super::ranks::{RankWork, Sum};
use super::summary::Summary;

/// The share of the job's time that a rank must cost the others.
const NOTABLE: f64 = 0.05;
/// Its lead must be this many standard errors, over at least this many periods.
const STANDARD_ERRORS: f64 = 4.0;
const MIN_PERIODS: usize = 3;
/// Without collectives or more compute, it must take this much longer than the next.
const MUCH_LONGER: f64 = 0.25;
/// The longest period, of about 18 minutes.
const MAX_PERIOD_BITS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Ranks wait for one another inside collectives, so the one that comes last is there least.
    LeastCollectiveTime,
    /// It did the same work as the others, and ended later.
    LongestElapsedTime,
}

pub struct SlowestRank {
    /// What was looked at.
    pub evidence: Evidence,
    pub verdict: Verdict,
}

pub enum Verdict {
    Named(Straggler),
    NoneStandsOut,
    /// The ranks did different work.
    NotComparable,
}

/// Each pair is its own figure, and the median of the other ranks'.
pub struct Straggler {
    pub rank: u32,
    /// The figure of the [`Evidence`].
    pub figure_ns: (u64, u64),
    pub compute_ns: (u64, u64),
}

impl SlowestRank {
    /// `None` with fewer than two ranks.
    pub fn of(summary: &Summary) -> Option<Self> {
        let ranks: Vec<_> = summary.ranks.iter().map(|(&rank, work)| (rank, work)).collect();
        if ranks.len() < 2 {
            return None;
        }
        let meets = |work: &RankWork| work.collectives.calls != 0 || work.is_in_collective;
        Some(match ranks.iter().any(|(_, work)| meets(work)) {
            // The times of a job that has stopped short say nothing of its pace.
            true if summary.job.hang.is_some() => {
                Self { evidence: Evidence::LeastCollectiveTime, verdict: Verdict::NotComparable }
            }
            true => Self { evidence: Evidence::LeastCollectiveTime, verdict: by_waits(&ranks) },
            false => Self { evidence: Evidence::LongestElapsedTime, verdict: by_elapsed(&ranks) },
        })
    }
}

type Ranks<'a> = [(u32, &'a RankWork)];

/// The figure of the rank at `own`, and the median of the other ranks'.
fn against_others(count: usize, own: usize, figure: impl Fn(usize) -> u64) -> (u64, u64) {
    let mut others: Vec<_> = (0..count).filter(|&other| other != own).map(&figure).collect();
    others.sort_unstable();
    (figure(own), others[others.len() / 2])
}

fn by_waits(ranks: &Ranks<'_>) -> Verdict {
    let (period_ns, periods) = shared_periods(ranks);
    if periods.is_empty() {
        return Verdict::NotComparable;
    }
    let mut sums = vec![Sum::default(); ranks.len()];
    for period in &periods {
        sums.iter_mut().zip(period).for_each(|(sum, part)| sum.add(*part));
    }
    let own = (0..ranks.len()).min_by_key(|&index| sums[index].total_ns).unwrap_or(0);
    let compare = |figure: &dyn Fn(usize) -> u64| against_others(ranks.len(), own, figure);
    // A rank with fewer collectives, such as a pipeline's first stage, is in them less anyway.
    let (calls, usual_calls) = compare(&|index| sums[index].calls);
    if calls < usual_calls - usual_calls / 10 {
        return Verdict::NotComparable;
    }

    let lead_in = |period: &Vec<Sum>| {
        let (own_ns, usual_ns) = compare(&|index| period[index].total_ns);
        usual_ns as f64 - own_ns as f64
    };
    let leads: Vec<_> = periods.iter().map(lead_in).collect();
    let lead_ns: f64 = leads.iter().sum();
    let compute_ns = compare(&|index| ranks[index].1.compute_ns);
    let waits_ns = compare(&|index| ranks[index].1.collectives.total_ns);
    let kernels_ns = compute_ns.1 as f64 + waits_ns.1 as f64;
    let periods_ns = (periods.len() - 1) as f64 * period_ns as f64;
    let is_notable = lead_ns > NOTABLE * kernels_ns.max(periods_ns);

    // Whole totals compare only if the ranks have the same collectives in the trace.
    let is_even = ranks.iter().all(|(_, it)| it.collectives.calls == ranks[0].1.collectives.calls);
    let computes_longer = is_even && compute_ns.0 as f64 - compute_ns.1 as f64 > lead_ns / 2.0;
    if !is_notable || !(is_steady(&leads) || computes_longer) {
        return Verdict::NoneStandsOut;
    }
    let figure_ns = match is_even && waits_ns.0 < waits_ns.1 {
        true => waits_ns,
        false => compare(&|index| sums[index].total_ns),
    };
    Verdict::Named(Straggler { rank: ranks[own].0, figure_ns, compute_ns })
}

/// The periods in which every rank ended a collective, with each rank's sum, and their length.
/// That length is the one that gives the most of them.
fn shared_periods(ranks: &Ranks<'_>) -> (u64, Vec<Vec<Sum>>) {
    let min_bits = ranks.iter().map(|(_, work)| work.period_bits).max().unwrap_or(0);
    let with_bits = |bits: u32| {
        let all: Vec<_> = ranks.iter().map(|(_, work)| work.periods_of(bits)).collect();
        let sums = |period| all.iter().map(|own| own.get(period).copied()).collect();
        let shared: Vec<Vec<Sum>> = all[0].keys().filter_map(sums).collect();
        (1 << bits, shared)
    };
    let candidates = (min_bits..=min_bits.max(MAX_PERIOD_BITS)).map(with_bits);
    candidates.max_by_key(|(_, shared)| shared.len()).unwrap_or_default()
}

/// Whether their mean is too far above zero to be chance, or the work of a few.
fn is_steady(leads: &[f64]) -> bool {
    if leads.len() < MIN_PERIODS {
        return false;
    }
    let count = leads.len() as f64;
    let mean = leads.iter().sum::<f64>() / count;
    let variance = leads.iter().map(|lead| (lead - mean).powi(2)).sum::<f64>() / (count - 1.0);
    mean > STANDARD_ERRORS * (variance / count).sqrt()
}

/// Ranks that meet in kernels which we do not know end together, so none of them is named.
fn by_elapsed(ranks: &Ranks<'_>) -> Verdict {
    let own = (0..ranks.len()).max_by_key(|&index| ranks[index].1.elapsed_ns()).unwrap_or(0);
    let compare = |figure: fn(&RankWork) -> u64| {
        against_others(ranks.len(), own, |index| figure(ranks[index].1))
    };
    let (kernels, usual_kernels) = compare(|work| work.kernels);
    if kernels.abs_diff(usual_kernels) > usual_kernels / 100 {
        return Verdict::NotComparable;
    }
    let figure_ns = compare(RankWork::elapsed_ns);
    let compute_ns = compare(|work| work.compute_ns);
    let ends_ns = compare(|work| work.extent_ns.map_or(0, |(_, last)| last));
    let is_notable =
        |(own, usual): (u64, u64)| own.saturating_sub(usual) as f64 > NOTABLE * figure_ns.1 as f64;
    let others = ranks.iter().enumerate().filter(|(index, _)| *index != own);
    let next_ns = others.map(|(_, (_, work))| work.elapsed_ns()).max().unwrap_or(0);
    let is_much_longer = figure_ns.0 as f64 > (1.0 + MUCH_LONGER) * next_ns as f64;
    if is_notable(figure_ns) && is_notable(ends_ns) && (is_notable(compute_ns) || is_much_longer) {
        Verdict::Named(Straggler { rank: ranks[own].0, figure_ns, compute_ns })
    } else {
        Verdict::NoneStandsOut
    }
}
