//! Each kernel's time in each *epoch*, which is a stretch of the run at whose start start-up may end.
//! Only the whole run shows where it does.

/// Epochs after so many sums have none. Start-up is early, so it is nearly always among the others.
const MAX_SUMS: usize = 1 << 18;

struct Sum {
    epoch: usize,
    kernel: u32,
    total_ns: u64,
}

#[derive(Default)]
pub(super) struct EpochTimes {
    /// In the order of their epochs.
    sums: Vec<Sum>,
    /// By kernel id, the index of its latest sum.
    latest: Vec<Option<u32>>,
    /// The first epoch that lacks some of its time.
    incomplete_from: Option<usize>,
}

impl EpochTimes {
    /// `epoch` never falls.
    #[inline]
    pub(super) fn add(&mut self, epoch: usize, kernel: u32, ns: u64) {
        if let Some(&Some(index)) = self.latest.get(kernel as usize)
            && let sum = &mut self.sums[index as usize]
            && sum.epoch == epoch
        {
            sum.total_ns = sum.total_ns.saturating_add(ns);
        } else if self.sums.len() < MAX_SUMS {
            self.begin(Sum { epoch, kernel, total_ns: ns });
        } else {
            self.incomplete_from.get_or_insert(epoch);
        }
    }

    #[cold]
    fn begin(&mut self, sum: Sum) {
        let id = sum.kernel as usize;
        self.latest.resize(self.latest.len().max(id + 1), None);
        self.latest[id] = Some(self.sums.len() as u32);
        self.sums.push(sum);
    }

    /// Kernel ids with their time in the epochs before `epoch`, or `None` if some is not known. An id
    /// may come several times.
    pub(super) fn before(&self, epoch: usize) -> Option<impl Iterator<Item = (u32, u64)>> {
        if self.incomplete_from.is_some_and(|first| first < epoch) {
            return None;
        }
        let earlier = self.sums.iter().take_while(move |sum| sum.epoch < epoch);
        Some(earlier.map(|sum| (sum.kernel, sum.total_ns)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_only_the_earlier_epochs_are_known() {
        let mut times = EpochTimes::default();
        for epoch in 0..=MAX_SUMS {
            times.add(epoch, 7, 2);
            times.add(epoch, 7, 3);
        }
        assert_eq!(times.before(2).unwrap().collect::<Vec<_>>(), [(7, 5), (7, 5)]);
        assert_eq!(times.before(MAX_SUMS).unwrap().count(), MAX_SUMS);
        assert!(times.before(MAX_SUMS + 1).is_none());
    }
}
