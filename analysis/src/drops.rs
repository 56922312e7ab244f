//! Where records were dropped. A ring counts its drops without their times, and reports them up to
//! a ring's length ahead of where they belong, so each count goes to the longest pause in that reach.

use std::collections::BTreeMap;

/// The records that a ring of the default size holds.
const REACH: u32 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dropped {
    pub(crate) records: u64,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    /// Otherwise it spans its whole process.
    pub(crate) placed: bool,
}

#[derive(Default)]
pub(crate) struct Drops {
    rings: BTreeMap<u32, Ring>,
    placed: u64,
}

#[derive(Default)]
struct Ring {
    last_ns: Option<u64>,
    /// Those still looking for their pause, with how many more records each looks at.
    searches: Vec<(Dropped, u32)>,
}

impl Dropped {
    fn consider(&mut self, start_ns: u64, end_ns: u64) {
        let end_ns = end_ns.max(start_ns);
        if !self.placed || end_ns - start_ns > self.end_ns - self.start_ns {
            self.start_ns = start_ns;
            self.end_ns = end_ns;
            self.placed = true;
        }
    }
}

impl Drops {
    /// Takes a block's count of drops and its records' times. Returns the gaps whose search has ended.
    pub(crate) fn add_block(
        &mut self,
        ring: u32,
        dropped: u64,
        times: impl Iterator<Item = (u64, u64)>,
    ) -> Vec<Dropped> {
        let ring = self.rings.entry(ring).or_default();
        let mut found = Vec::new();
        match ring.searches.last_mut() {
            _ if dropped == 0 => {}
            // No record has come between the two counts.
            Some((gap, REACH)) => gap.records = gap.records.saturating_add(dropped),
            earlier => {
                if let Some((_, left)) = earlier {
                    *left = 1;
                }
                let gap = Dropped { records: dropped, start_ns: 0, end_ns: 0, placed: false };
                ring.searches.push((gap, REACH));
            }
        }
        for (start_ns, end_ns) in times {
            ring.searches.retain_mut(|(gap, left)| {
                if let Some(last_ns) = ring.last_ns {
                    gap.consider(last_ns, start_ns);
                }
                *left -= 1;
                if *left == 0 && gap.placed {
                    found.push(*gap);
                }
                *left != 0
            });
            ring.last_ns = ring.last_ns.max(Some(end_ns));
        }
        self.placed = found.iter().fold(self.placed, |sum, gap| sum.saturating_add(gap.records));
        found
    }

    /// The remaining gaps, so that all add up to the process's `dropped`.
    pub(crate) fn finish(self, dropped: u64, (start_ns, end_ns): (u64, u64)) -> Vec<Dropped> {
        let mut gaps = Vec::new();
        let mut records = dropped.saturating_sub(self.placed);
        for ring in self.rings.into_values() {
            let Some(last_ns) = ring.last_ns else { continue };
            for (mut gap, _) in ring.searches {
                gap.consider(last_ns, end_ns);
                records = records.saturating_sub(gap.records);
                gaps.push(gap);
            }
        }
        if records != 0 {
            gaps.push(Dropped { records, start_ns, end_ns, placed: false });
        }
        gaps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gaps_of(blocks: &[(u32, u64, &[u64])], dropped: u64) -> Vec<(u64, u64, u64, bool)> {
        let (mut gaps, mut all) = (Drops::default(), Vec::new());
        for &(ring, count, starts) in blocks {
            all.extend(gaps.add_block(ring, count, starts.iter().map(|&at| (at, at + 1))));
        }
        all.extend(gaps.finish(dropped, (0, 100)));
        all.iter().map(|gap| (gap.records, gap.start_ns, gap.end_ns, gap.placed)).collect()
    }

    #[test]
    fn a_count_goes_to_the_longest_pause_before_or_after_its_block() {
        assert_eq!(gaps_of(&[(1, 0, &[1, 3]), (1, 5, &[90, 92])], 5), [(5, 4, 90, true)]);
        assert_eq!(gaps_of(&[(1, 5, &[1, 3]), (1, 0, &[90, 92])], 5), [(5, 4, 90, true)]);
        assert_eq!(gaps_of(&[(1, 5, &[1, 3]), (1, 2, &[]), (1, 1, &[])], 8).len(), 2);
    }

    #[test]
    fn drops_with_no_ring_or_no_block_span_the_process() {
        let found = gaps_of(&[(0, 3, &[]), (1, 5, &[1, 3])], 10);
        assert_eq!(found, [(5, 4, 100, true), (5, 0, 100, false)]);
    }
}
