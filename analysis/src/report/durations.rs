//! Percentiles in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many are kept as they are, since a histogram would be larger.
const MAX_EXACT: usize = 2048;

/// A third figure would make each of a trace's thousands of histograms eight times as large.
const FIGURES: u8 = 2;

/// How many durations stand for all in [`Statistics::percentiles_ns`].
const SAMPLES: u64 = 20;

/// A set of durations. Percentiles are exact for a small one, and within 0.4% beyond.
#[derive(Default)]
pub struct Durations {
    pub count: u64,
    pub total_ns: u64,
    longest_ns: u64,
    shortest_ns: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram<u64>>,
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
    pub percentiles_ns: Vec<u64>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.shortest_ns = if self.count == 0 { ns } else { self.shortest_ns.min(ns) };
        self.longest_ns = self.longest_ns.max(ns);
        self.total_ns = self.total_ns.saturating_add(ns);
        self.count += 1;
        match &mut self.histogram {
            Some(histogram) => record(histogram, ns),
            None if self.exact.len() < MAX_EXACT => self.exact.push(ns),
            None => {
                let histogram = self.histogram.insert(Histogram::new(FIGURES).expect("up to 5"));
                let all = std::mem::take(&mut self.exact).into_iter().chain([ns]);
                all.for_each(|ns| record(histogram, ns));
            }
        }
    }

    pub fn merge(&mut self, mut other: Self) {
        if other.count > self.count {
            std::mem::swap(self, &mut other);
        }
        // The larger has a histogram if the smaller has.
        let Some((own, others)) = self.histogram.as_mut().zip(other.histogram) else {
            other.exact.into_iter().for_each(|ns| self.add(ns));
            return;
        };
        own.add(others).expect("it grows to fit");
        self.count += other.count;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.shortest_ns = self.shortest_ns.min(other.shortest_ns);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        let buckets = self.histogram.as_ref().map_or(0, Histogram::distinct_values);
        size_of::<u64>() * (self.exact.capacity() + buckets)
    }

    pub fn statistics(&self) -> Statistics {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        // The shortest duration that this share of them do not exceed.
        let at = |part: u64, whole: u64| match &self.histogram {
            Some(histogram) => {
                let value = histogram.value_at_quantile(part as f64 / whole as f64);
                histogram.median_equivalent(value).clamp(self.shortest_ns, self.longest_ns)
            }
            None => {
                let rank = (self.count * part).div_ceil(whole);
                sorted.get(rank.saturating_sub(1) as usize).copied().unwrap_or(0)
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

fn record(histogram: &mut Histogram<u64>, ns: u64) {
    if histogram.record(ns).is_err() {
        histogram.saturating_record(ns);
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
