//! The time that a set of intervals covers, with overlap counted once, in bounded memory.
//!
//! Intervals come in any order. When there are too many, the older ones that the shortest gaps
//! separate are packed into spans that remember only how much of them is covered. The total and
//! the longest gaps stay exact unless a later interval ends inside such a span.

/// Intervals are sorted in, this many at a time.
const BATCH: usize = 1 << 13;
/// With more spans than this, they are packed.
const MAX_SPANS: usize = 1 << 16;
/// The latest spans are never packed, since intervals that come late fall among them.
pub(super) const RECENT_SPANS: usize = 1 << 14;
/// Packing keeps this many of the longest gaps.
const KEPT_GAPS: usize = 1 << 12;
/// A packed span is no longer than this part of the whole, so that a picture stays true.
const PARTS: u64 = 1 << 11;

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u64,
    end: u64,
    /// How much of it is not covered.
    idle: u64,
}

impl Span {
    /// Its idle time between two moments, as if that were evenly spread.
    fn idle_between(&self, from: u64, to: u64) -> u64 {
        if self.idle == 0 {
            return 0;
        }
        let part = to.min(self.end).saturating_sub(from.max(self.start));
        (u128::from(self.idle) * u128::from(part) / u128::from(self.end - self.start)) as u64
    }

    /// The union with one that starts within this. It is exact unless `guessed` gets set.
    fn joined(self, next: Self, guessed: &mut bool) -> Self {
        let (shared_end, end) = (self.end.min(next.end), self.end.max(next.end));
        if self.idle == 0 && next.idle == 0 {
            return Self { end, ..self };
        }
        let hidden = |span: Self, by: Self| {
            span.idle == 0 || (by.idle == 0 && by.start <= span.start && span.end <= by.end)
        };
        *guessed |= next.start < shared_end && !(hidden(self, next) && hidden(next, self));
        // Only whole intervals are added, so one of the two covers all of the shared part.
        let outside = |span: Self| span.idle - span.idle_between(next.start, shared_end);
        Self { start: self.start, end, idle: outside(self) + outside(next) }
    }
}

/// Call [`sort_in`](Self::sort_in) between adding intervals and asking about them.
#[derive(Clone, Default)]
pub(crate) struct IntervalUnion {
    /// In order, and apart from one another.
    spans: Vec<Span>,
    /// The intervals that came out of order.
    batch: Vec<(u64, u64)>,
    /// Gaps up to this length are known not to be among the longest.
    packed_gap: u64,
    pub(super) estimated: bool,
}

impl IntervalUnion {
    #[inline(always)]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        match self.spans.last_mut() {
            Some(last) if start <= last.end => {
                if start >= last.start && last.idle == 0 {
                    last.end = last.end.max(end);
                } else {
                    self.add_late(start, end);
                }
            }
            _ => {
                self.spans.push(Span { start, end, idle: 0 });
                if self.spans.len() > MAX_SPANS {
                    self.sort_in();
                }
            }
        }
    }

    #[inline(never)]
    fn add_late(&mut self, start: u64, end: u64) {
        self.batch.push((start, end));
        if self.batch.len() == BATCH {
            self.sort_in();
        }
    }

    pub(crate) fn sort_in(&mut self) {
        self.merge_batch();
        if self.spans.len() > MAX_SPANS {
            self.pack();
        }
    }

    fn merge_batch(&mut self) {
        // This sort is the quick one for runs that are already in order.
        self.batch.sort_by_key(|&(start, _)| start);
        let Some(&(earliest, _)) = self.batch.first() else { return };
        let untouched = self.spans.partition_point(|span| span.end < earliest);
        let mut old = self.spans.split_off(untouched).into_iter().peekable();
        let mut append = |span: Span| match self.spans.last_mut() {
            // Spans that only touch stay apart if one is packed, which keeps the other exact.
            Some(last)
                if span.start < last.end
                    || (span.start == last.end && last.idle == 0 && span.idle == 0) =>
            {
                *last = last.joined(span, &mut self.estimated);
            }
            _ => self.spans.push(span),
        };
        for (start, end) in self.batch.drain(..) {
            while let Some(span) = old.next_if(|span| span.start < start) {
                append(span);
            }
            append(Span { start, end, idle: 0 });
        }
        old.for_each(append);
    }

    fn pack(&mut self) {
        // The last limit usually does, and finding a new one takes longer than the packing.
        self.pack_short_gaps();
        let old = &self.spans[..self.spans.len() - RECENT_SPANS];
        if old.len() > 3 * KEPT_GAPS {
            let mut gaps: Vec<_> = old.windows(2).map(|two| two[1].start - two[0].end).collect();
            self.packed_gap = *gaps.select_nth_unstable_by(KEPT_GAPS, |a, b| b.cmp(a)).1;
            self.pack_short_gaps();
        }
    }

    fn pack_short_gaps(&mut self) {
        let longest = (self.spans[self.spans.len() - 1].end - self.spans[0].start) / PARTS;
        let old_count = self.spans.len() - RECENT_SPANS;
        let old = &mut self.spans[..old_count];
        let mut kept = 0;
        let mut span = old[0];
        for index in 1..old.len() {
            let next = old[index];
            let gap = next.start - span.end;
            if gap <= self.packed_gap && next.end - span.start <= longest {
                span.end = next.end;
                span.idle += gap + next.idle;
            } else {
                old[kept] = span;
                kept += 1;
                span = next;
            }
        }
        old[kept] = span;
        self.spans.drain(kept + 1..old_count);
    }

    pub(crate) fn forget_before(&mut self, ns: u64) {
        self.spans.drain(..self.spans.partition_point(|span| span.end < ns));
    }

    /// Where the newer half of the spans that are never packed begins, or 0 if there are fewer.
    pub(super) fn recent_from_ns(&self) -> u64 {
        self.spans.len().checked_sub(RECENT_SPANS / 2).map_or(0, |index| self.spans[index].start)
    }

    /// The gap that a moment lies in, or only that moment if it is covered.
    pub(super) fn gap_around(&self, ns: u64) -> (u64, u64) {
        let (before, after) =
            self.spans.split_at(self.spans.partition_point(|span| span.end <= ns));
        match after.first() {
            Some(span) if span.start <= ns => (ns, ns),
            next => (before.last().map_or(0, |it| it.end), next.map_or(u64::MAX, |it| it.start)),
        }
    }

    pub(super) fn total(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start - span.idle).sum()
    }

    /// How much of a time it covers.
    pub(crate) fn total_within(&self, (from, to): (u64, u64)) -> u64 {
        let covered =
            |span: &Span| span.end.min(to) - span.start.max(from) - span.idle_between(from, to);
        self.overlapping(from, to).iter().map(covered).sum()
    }

    /// How much of a time it leaves uncovered, wherever in a packed span the gaps may be.
    pub(super) fn surely_uncovered(&self, (from, to): (u64, u64)) -> u64 {
        let at_most = |span: &Span| {
            (span.end.min(to) - span.start.max(from)).min(span.end - span.start - span.idle)
        };
        to - from - self.overlapping(from, to).iter().map(at_most).sum::<u64>()
    }

    /// The same set, for questions about this time alone.
    pub(super) fn part(&self, (from, to): (u64, u64)) -> Self {
        Self {
            spans: self.overlapping(from, to).to_vec(),
            estimated: self.estimated,
            ..Self::default()
        }
    }

    fn overlapping(&self, from: u64, to: u64) -> &[Span] {
        let rest = &self.spans[self.spans.partition_point(|span| span.end <= from)..];
        &rest[..rest.partition_point(|span| span.start < to)]
    }

    /// The first start and the last end.
    pub(super) fn extent(&self) -> Option<(u64, u64)> {
        Some((self.spans.first()?.start, self.spans.last()?.end))
    }

    /// The start and end of its gaps, among which are the longest.
    pub(super) fn gaps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.spans.windows(2).map(|two| (two[0].end, two[1].start)).filter(|(from, to)| from < to)
    }

    /// Each stretch, with the share of it that is covered.
    pub(super) fn stretches(&self) -> impl Iterator<Item = (u64, u64, f64)> {
        let share = |span: &Span| 1.0 - span.idle as f64 / (span.end - span.start).max(1) as f64;
        self.spans.iter().map(move |span| (span.start, span.end, share(span)))
    }
}

/// The covered share of each of `cells` equal parts of `extent`.
pub(super) fn shares(
    stretches: impl Iterator<Item = (u64, u64, f64)>,
    (first, last): (u64, u64),
    cells: usize,
) -> Vec<f32> {
    let mut shares = vec![0.0; cells];
    let length = last.saturating_sub(first).max(1) as f64;
    let index = |ns: u64| ns.saturating_sub(first) as f64 / length * cells as f64;
    for (start, end, share) in stretches {
        let (from, to) = (index(start), index(end));
        for (cell, sum) in
            shares.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
        {
            *sum += (share * (to.min(cell as f64 + 1.0) - from.max(cell as f64))) as f32;
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(intervals: impl IntoIterator<Item = (u64, u64)>) -> IntervalUnion {
        let mut cover = IntervalUnion::default();
        for (start, end) in intervals {
            cover.add(start, end);
            assert!(cover.spans.len() <= MAX_SPANS);
        }
        cover.sort_in();
        cover
    }

    #[test]
    fn overlap_counts_once_in_any_order() {
        let covered = covered([(50, 60), (0, 10), (5, 20), (6, 7), (20, 25), (55, 70)]);
        assert_eq!((covered.total(), covered.extent()), (45, Some((0, 70))));
        assert_eq!(covered.gaps().collect::<Vec<_>>(), [(25, 50)]);
        assert_eq!(shares(covered.stretches(), (0, 100), 2), [0.5, 0.4]);
    }

    #[test]
    fn a_million_intervals_in_rough_order_stay_exact() {
        let mut random = 1u64;
        let mut next = |below: u64| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (random >> 33) % below
        };
        let mut intervals: Vec<_> = (0..1_000_000)
            .map(|n| 100 * n + next(50_000) + if n < 1000 { 0 } else { 1_000_000 })
            .collect::<Vec<_>>()
            .into_iter()
            .map(|start| (start, start + next(150)))
            .collect();
        let covered = covered(intervals.iter().copied());

        intervals.sort_unstable();
        let (mut total, mut reached, mut longest_gap) = (0, intervals[0].0, 0);
        for (start, end) in intervals {
            longest_gap = longest_gap.max(start.saturating_sub(reached));
            total += end.saturating_sub(start.max(reached));
            reached = reached.max(end);
        }
        assert_eq!((covered.total(), covered.estimated), (total, false));
        assert_eq!(covered.gaps().map(|(from, to)| to - from).max(), Some(longest_gap));
    }

    #[test]
    fn an_interval_over_all_the_rest_is_exact_and_a_second_pass_is_flagged() {
        let pass = |offset: u64| (0..200_000).map(move |n| (10 * n + offset, 10 * n + offset + 2));
        let all = covered(pass(0).chain([(0, 3_000_000)]));
        assert_eq!((all.total(), all.estimated), (3_000_000, false));
        let twice = covered(pass(0).chain(pass(5)));
        assert!(
            twice.estimated && (600_000..=800_000).contains(&twice.total()),
            "{}",
            twice.total()
        );
    }
}
