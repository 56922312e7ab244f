//! Percentiles in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many are kept as they are, since a histogram would be larger.
const MOST_EXACT: usize = 2048;

/// A third figure would make each of a trace's thousands of histograms eight times as large.
const FIGURES: u8 = 2;

/// A set of durations. Percentiles are exact for a small one, and within 0.4% beyond.
#[derive(Default)]
pub(crate) struct Durations {
    pub(crate) count: u64,
    pub(crate) total_ns: u64,
    pub(crate) longest_ns: u64,
    shortest_ns: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram<u64>>,
}

impl Durations {
    #[inline]
    pub(super) fn add(&mut self, ns: u64) {
        self.shortest_ns = if self.count == 0 { ns } else { self.shortest_ns.min(ns) };
        self.longest_ns = self.longest_ns.max(ns);
        self.total_ns = self.total_ns.saturating_add(ns);
        self.count += 1;
        match &mut self.histogram {
            Some(histogram) => record(histogram, ns),
            None if self.exact.len() < MOST_EXACT => self.exact.push(ns),
            None => {
                let histogram = self.histogram.insert(Histogram::new(FIGURES).expect("up to 5"));
                let all = std::mem::take(&mut self.exact).into_iter().chain([ns]);
                all.for_each(|ns| record(histogram, ns));
            }
        }
    }

    /// The shortest duration that `percent` of them do not exceed, or 0 if there are none.
    pub(crate) fn percentile(&self, percent: usize) -> u64 {
        if let Some(histogram) = &self.histogram {
            let middle = histogram.median_equivalent(histogram.value_at_percentile(percent as f64));
            return middle.clamp(self.shortest_ns, self.longest_ns);
        }
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(0)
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
        assert_eq!([50, 99].map(|percent| of((1..=200).rev()).percentile(percent)), [100, 198]);
        assert_eq!(of(0..0).percentile(50), 0);
        let many = of((1..=1_000_000).rev());
        for (percent, exact) in [(50, 500_000), (99, 990_000)] {
            assert!(many.percentile(percent).abs_diff(exact) <= exact / 250);
        }
    }

    #[test]
    fn many_equal_durations_give_that_duration() {
        assert_eq!(of(std::iter::repeat_n(123_457, 10_000)).percentile(50), 123_457);
    }
}
