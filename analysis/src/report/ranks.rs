//! The work of each rank of a job.

use std::collections::BTreeMap;

/// With more periods than this, each two become one.
const MAX_PERIODS: usize = 128;

/// The kernels of one rank's processes.
#[derive(Default)]
pub struct RankWork {
    pub(super) kernels: u64,
    pub(super) compute_ns: u64,
    pub(super) collectives: Sum,
    /// From its first kernel's start to its last one's end, on the common clock.
    pub(super) extent_ns: Option<(u64, u64)>,
    /// The earliest of its kernels that were not seen to finish is a collective.
    pub is_in_collective: bool,
    /// Its collectives, by the period in which they ended: the time shifted by `period_bits`.
    /// One collective ends at much the same time on all its ranks.
    periods: BTreeMap<u64, Sum>,
    pub(super) period_bits: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub(super) calls: u64,
    pub(super) total_ns: u64,
}

impl Sum {
    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
    }
}

impl RankWork {
    #[inline(always)]
    pub(super) fn add(&mut self, start_ns: u64, end_ns: u64, is_collective: bool) {
        self.kernels += 1;
        let (first, last) = self.extent_ns.unwrap_or((start_ns, end_ns));
        self.extent_ns = Some((first.min(start_ns), last.max(end_ns)));
        if is_collective {
            self.add_collective(end_ns, Sum { calls: 1, total_ns: end_ns - start_ns });
        } else {
            self.compute_ns = self.compute_ns.saturating_add(end_ns - start_ns);
        }
    }

    fn add_collective(&mut self, end_ns: u64, call: Sum) {
        self.collectives.add(call);
        self.periods.entry(end_ns >> self.period_bits).or_default().add(call);
        while self.periods.len() > MAX_PERIODS {
            self.periods = self.periods_of(self.period_bits + 1);
            self.period_bits += 1;
        }
    }

    /// Its collectives in periods of `2^bits` nanoseconds, which are at least as long as its own.
    pub(super) fn periods_of(&self, bits: u32) -> BTreeMap<u64, Sum> {
        let mut periods = BTreeMap::<u64, Sum>::new();
        for (period, &sum) in &self.periods {
            periods.entry(period >> (bits - self.period_bits)).or_default().add(sum);
        }
        periods
    }

    pub(super) fn elapsed_ns(&self) -> u64 {
        self.extent_ns.map_or(0, |(first, last)| last - first)
    }
}
