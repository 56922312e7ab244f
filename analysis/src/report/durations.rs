//! Percentiles in bounded memory.

/// Up to this many are kept as they are, since a histogram would be larger.
const MAX_EXACT: usize = 2048;

/// Each power of two has 2 to the power of this many buckets.
const PRECISION_BITS: u32 = 7;

/// How many durations stand for all in [`Statistics::percentiles_ns`].
const SAMPLES: u64 = 20;

/// A set of durations. Percentiles are exact for a small one, and within 0.4% beyond.
#[derive(Default)]
pub(super) struct Durations {
    pub(super) count: u64,
    pub(super) total_ns: u64,
    longest_ns: u64,
    shortest_ns: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram>,
}

/// What [`Durations`] come to. All are 0 if there are none.
#[derive(Default)]
pub struct Statistics {
    pub count: u64,
    pub total_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// The middle one of each twentieth, rising. Of 20 or fewer, that is all of them.
    pub(super) percentiles_ns: Vec<u64>,
}

impl Durations {
    #[inline(always)]
    pub(super) fn add(&mut self, ns: u64) {
        self.shortest_ns = if self.count == 0 { ns } else { self.shortest_ns.min(ns) };
        self.longest_ns = self.longest_ns.max(ns);
        self.total_ns = self.total_ns.saturating_add(ns);
        self.count += 1;
        match &mut self.histogram {
            Some(histogram) => histogram.add(ns),
            None => self.add_exact(ns),
        }
    }

    #[inline(never)]
    fn add_exact(&mut self, ns: u64) {
        self.exact.push(ns);
        if self.exact.len() > MAX_EXACT {
            let histogram = self.histogram.insert(Histogram::default());
            std::mem::take(&mut self.exact).into_iter().for_each(|ns| histogram.add(ns));
        }
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        if other.count > self.count {
            std::mem::swap(self, &mut other);
        }
        // The larger has a histogram if the smaller has.
        let Some((own, others)) = self.histogram.as_mut().zip(other.histogram) else {
            other.exact.into_iter().for_each(|ns| self.add(ns));
            return;
        };
        own.merge(&others);
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.shortest_ns = self.shortest_ns.min(other.shortest_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }

    /// The memory that it has allocated.
    pub(super) fn bytes(&self) -> usize {
        let buckets = self.histogram.as_ref().map_or(0, |histogram| histogram.0.capacity());
        size_of::<u64>() * (self.exact.capacity() + buckets)
    }

    pub(super) fn statistics(&self) -> Statistics {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        // The shortest duration that this share of them do not exceed.
        let at = |part: u64, whole: u64| {
            let rank = (self.count * part).div_ceil(whole);
            match &self.histogram {
                Some(histogram) => histogram.at_rank(rank).clamp(self.shortest_ns, self.longest_ns),
                None => sorted.get(rank.saturating_sub(1) as usize).copied().unwrap_or(0),
            }
        };
        let samples = self.count.min(SAMPLES);
        Statistics {
            count: self.count,
            total_ns: self.total_ns,
            p50_ns: at(50, 100),
            p99_ns: at(99, 100),
            max_ns: self.longest_ns,
            percentiles_ns: (0..samples).map(|index| at(2 * index + 1, 2 * samples)).collect(),
        }
    }
}

/// Counts in HdrHistogram's buckets. That library's own `record` took 6% of a whole report's time.
#[derive(Default)]
struct Histogram(Vec<u64>);

impl Histogram {
    #[inline(always)]
    fn add(&mut self, ns: u64) {
        let shift = (ns | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
        let bucket = ((u64::from(shift) << PRECISION_BITS) + (ns >> shift)) as usize;
        if bucket >= self.0.len() {
            self.grow(bucket + 1);
        }
        self.0[bucket] += 1;
    }

    #[cold]
    fn grow(&mut self, buckets: usize) {
        let buckets = buckets.next_multiple_of(1 << PRECISION_BITS).max(self.0.len());
        self.0.reserve_exact(buckets - self.0.len());
        self.0.resize(buckets, 0);
    }

    fn merge(&mut self, other: &Self) {
        self.grow(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, count)| *own += count);
    }

    /// The middle of the bucket that holds the duration of this rank, from 1.
    fn at_rank(&self, rank: u64) -> u64 {
        let mut reached = 0;
        let bucket = self.0.iter().position(|count| {
            reached += count;
            reached >= rank
        });
        let bucket = bucket.unwrap_or(0) as u64;
        let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
        ((bucket - (shift << PRECISION_BITS)) << shift) + (1 << shift) / 2
    }
}

#[cfg(test)]
mod tests {
    use super::Durations;

    fn of(all: impl Iterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        all.for_each(|ns| durations.add(ns));
        durations
    }

    #[test]
    fn percentiles_are_exact_for_few_and_close_for_many() {
        let few = of((1..=200).rev()).statistics();
        assert_eq!((few.p50_ns, few.p99_ns, few.max_ns), (100, 198, 200));
        assert_eq!(few.percentiles_ns, (5..200).step_by(10).collect::<Vec<_>>());
        assert_eq!(of([7, 3, 5].into_iter()).statistics().percentiles_ns, [3, 5, 7]);
        assert_eq!(of(0..0).statistics().p50_ns, 0);
        let many = of((1..=1_000_000).rev()).statistics();
        for (found, exact) in [(many.p50_ns, 500_000), (many.p99_ns, 990_000)] {
            assert!(found.abs_diff(exact) <= exact / 250);
        }
    }

    #[test]
    fn many_equal_durations_give_that_duration() {
        assert_eq!(of(std::iter::repeat_n(123_457, 10_000)).statistics().p50_ns, 123_457);
    }

    #[test]
    fn sets_of_any_size_merge() {
        for split in [0, 10, 3000, 9990] {
            let mut merged = of(0..split);
            merged.merge(of(split..10_000));
            let [merged, whole] = [merged, of(0..10_000)].map(|it| it.statistics());
            assert_eq!(
                (merged.count, merged.total_ns, merged.max_ns, merged.percentiles_ns),
                (whole.count, whole.total_ns, whole.max_ns, whole.percentiles_ns)
            );
        }
    }
}
