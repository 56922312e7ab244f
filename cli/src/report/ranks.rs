//! Comparing the ranks of a job.

use std::collections::BTreeMap;

/// A rank stands out if it is this many percent from the others' median.
const NOTABLE_PERCENT: u64 = 5;

/// The kernels of one rank's processes.
#[derive(Clone, Copy, Default)]
pub(super) struct RankWork {
    pub(super) compute_ns: u64,
    pub(super) collective_ns: u64,
    /// From its first kernel's start to its last one's end, on the one clock.
    extent_ns: Option<(u64, u64)>,
}

impl RankWork {
    #[inline]
    pub(super) fn add(&mut self, start_ns: u64, end_ns: u64, is_collective: bool) {
        let sum = if is_collective { &mut self.collective_ns } else { &mut self.compute_ns };
        *sum = sum.saturating_add(end_ns - start_ns);
        let (first, last) = self.extent_ns.unwrap_or((start_ns, end_ns));
        self.extent_ns = Some((first.min(start_ns), last.max(end_ns)));
    }

    pub(super) fn has_kernels(&self) -> bool {
        self.extent_ns.is_some()
    }

    pub(super) fn elapsed_ns(&self) -> u64 {
        self.extent_ns.map_or(0, |(first, last)| last - first)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// Ranks wait for one another inside collectives, so the one that comes last is there least.
    LeastCollectiveTime,
    LongestElapsedTime,
}

pub(super) struct SlowestRank {
    pub(super) rank: u32,
    pub(super) evidence: Evidence,
    pub(super) own: RankWork,
    /// The medians of the other ranks.
    pub(super) usual_compute_ns: u64,
    pub(super) usual_collective_ns: u64,
    pub(super) usual_elapsed_ns: u64,
}

impl SlowestRank {
    /// `None` with fewer than two ranks.
    pub(super) fn of(ranks: &BTreeMap<u32, RankWork>) -> Option<Self> {
        let all_meet = ranks.values().all(|work| work.collective_ns != 0);
        let (evidence, (&rank, &own)) = if all_meet {
            (
                Evidence::LeastCollectiveTime,
                ranks.iter().min_by_key(|(_, work)| work.collective_ns)?,
            )
        } else {
            (Evidence::LongestElapsedTime, ranks.iter().max_by_key(|(_, work)| work.elapsed_ns())?)
        };
        let usual = |figure: fn(&RankWork) -> u64| {
            let others = ranks.iter().filter(|(other, _)| **other != rank);
            let mut figures: Vec<_> = others.map(|(_, work)| figure(work)).collect();
            figures.sort_unstable();
            figures.get(figures.len() / 2).copied()
        };
        Some(Self {
            rank,
            evidence,
            own,
            usual_compute_ns: usual(|work| work.compute_ns)?,
            usual_collective_ns: usual(|work| work.collective_ns)?,
            usual_elapsed_ns: usual(RankWork::elapsed_ns)?,
        })
    }

    pub(super) fn stands_out(&self) -> bool {
        let (own, usual) = match self.evidence {
            Evidence::LeastCollectiveTime => (self.own.collective_ns, self.usual_collective_ns),
            Evidence::LongestElapsedTime => (self.own.elapsed_ns(), self.usual_elapsed_ns),
        };
        own.abs_diff(usual) > usual / 100 * NOTABLE_PERCENT
    }
}
