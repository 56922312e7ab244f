//! Percentiles in bounded memory.

use hdrhistogram::Histogram;

/// Up to this many are kept as they are, since a histogram would be larger.
const MOST_EXACT: usize = 4096;

/// A set of durations. Percentiles are exact for a small one, and within 0.1% beyond.
#[derive(Default)]
pub(super) struct Durations {
    pub(super) total_ns: u64,
    longest_ns: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram<u64>>,
}

impl Durations {
    #[inline]
    pub(super) fn add(&mut self, ns: u64) {
        self.total_ns = self.total_ns.saturating_add(ns);
        self.longest_ns = self.longest_ns.max(ns);
        match &mut self.histogram {
            Some(histogram) => record(histogram, ns),
            None if self.exact.len() < MOST_EXACT => self.exact.push(ns),
            None => {
                let histogram = self.histogram.insert(Histogram::new(3).expect("3 is allowed"));
                let all = std::mem::take(&mut self.exact).into_iter().chain([ns]);
                all.for_each(|ns| record(histogram, ns));
            }
        }
    }

    /// The shortest duration that `percent` of them do not exceed, or 0 if there are none.
    pub(super) fn percentile(&self, percent: usize) -> u64 {
        if let Some(histogram) = &self.histogram {
            return histogram.value_at_percentile(percent as f64).min(self.longest_ns);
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

    fn up_to(longest: u64) -> Durations {
        let mut durations = Durations::default();
        (1..=longest).rev().for_each(|ns| durations.add(ns));
        durations
    }

    #[test]
    fn percentiles_are_exact_for_few_and_close_for_many() {
        assert_eq!([50, 99].map(|percent| up_to(200).percentile(percent)), [100, 198]);
        assert_eq!(up_to(0).percentile(50), 0);
        let many = up_to(100_000);
        assert!(many.percentile(50).abs_diff(50_000) <= 50);
        assert!(many.percentile(99).abs_diff(99_000) <= 99);
        assert_eq!((many.percentile(100), many.total_ns), (100_000, 5_000_050_000));
    }
}
