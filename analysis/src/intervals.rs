//! Sets of times, as lists of starts and ends that are in order and apart.

pub(crate) type Interval = (u64, u64);

/// The length of what two intervals share.
pub(crate) fn overlap(a: Interval, b: Interval) -> u64 {
    a.1.min(b.1).saturating_sub(a.0.max(b.0))
}

/// The part of `times` that lies within `bounds`, which is empty if there is none.
#[inline(always)]
pub(crate) fn within(times: Interval, (first, last): Interval) -> Interval {
    let start = times.0.max(first).min(last);
    (start, times.1.min(last).max(start))
}

/// From the earlier start to the later end.
pub(crate) fn hull(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}

/// The set that intervals in any order cover.
pub(crate) fn union(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort();
    intervals.dedup_by(|next, before| {
        let touches = next.0 <= before.1;
        if touches {
            before.1 = before.1.max(next.1);
        }
        touches
    });
    intervals
}

/// The member of a set that holds a moment.
pub(crate) fn around(set: &[Interval], ns: u64) -> Option<Interval> {
    let after = set.partition_point(|&(start, _)| start <= ns);
    set[..after].last().copied().filter(|&(_, end)| ns <= end)
}

/// How much of a time a set covers.
pub(crate) fn total_within(set: &[Interval], times: Interval) -> u64 {
    let rest = &set[set.partition_point(|&(_, end)| end <= times.0)..];
    rest.iter().take_while(|(start, _)| *start < times.1).map(|&it| overlap(it, times)).sum()
}

/// What lies between the members of a set.
pub(crate) fn holes(set: &[Interval]) -> impl Iterator<Item = Interval> {
    set.windows(2).map(|two| (two[0].1, two[1].0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_that_touch_are_joined() {
        let set = union(vec![(50, 60), (0, 10), (10, 20), (2, 4)]);
        assert_eq!(set, [(0, 20), (50, 60)]);
        assert_eq!(holes(&set).collect::<Vec<_>>(), [(20, 50)]);
        assert_eq!([20, 21, 50].map(|ns| around(&set, ns)), [Some((0, 20)), None, Some((50, 60))]);
    }
}
