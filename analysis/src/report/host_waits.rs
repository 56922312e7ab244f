//! Where the host was, over all the time in which a GPU waited for it.
//!
//! Only the longest ranges and gaps are remembered, so each time here is a lower bound.

use super::interval_union::IntervalUnion;
use crate::intervals::{self, Interval};
use crate::range_names::group_of;
use std::collections::BTreeMap;

/// A group is listed if it has this part of the wait.
const LISTED_PART: u64 = 4;

/// A marker range, with its times on the common clock.
pub(super) struct LongRange {
    pub(super) process: usize,
    pub(super) thread: u32,
    pub(super) name: String,
    pub(super) times: Interval,
}

/// The ranges of one group.
#[derive(Clone, Copy, Default)]
pub(super) struct GroupWait {
    /// For how long any of them was open.
    pub(super) open_ns: u64,
    /// For how much of that the GPU waited for the host.
    pub(super) waited_ns: u64,
}

/// Those of one GPU.
#[derive(Default)]
pub(super) struct HostWaits {
    pub(super) longest_ns: u64,
    pub(super) by_group: Vec<(String, GroupWait)>,
}

/// When a GPU waited for the host: within `extent_ns`, and outside both `holes` and `pending`.
pub(super) struct IdleTime<'a> {
    pub(super) extent_ns: Interval,
    pub(super) holes: &'a [Interval],
    pub(super) pending: &'a IntervalUnion,
    pub(super) total_ns: u64,
}

impl IdleTime<'_> {
    /// `ranges` are those of the threads that launch on this GPU.
    pub(super) fn waits<'r>(&self, ranges: impl Iterator<Item = &'r LongRange>) -> HostWaits {
        let mut groups = BTreeMap::<_, Vec<Interval>>::new();
        for range in ranges {
            let times = intervals::within(range.times, self.extent_ns);
            groups.entry(group_of(&range.name)).or_default().push(times);
        }
        let min_ns = (self.total_ns / LISTED_PART).max(1);
        let mut by_group = Vec::new();
        for (group, times) in groups {
            let times = intervals::union(times);
            let open_ns = times.iter().map(|(start, end)| end - start).sum();
            if open_ns < min_ns {
                continue;
            }
            let waited_ns = times.iter().map(|&times| self.within(times)).sum();
            if waited_ns >= min_ns {
                by_group.push((group.into_owned(), GroupWait { open_ns, waited_ns }));
            }
        }
        let longest_ns = self.pending.gaps().map(|gap| self.within(gap)).max().unwrap_or(0);
        HostWaits { longest_ns, by_group }
    }

    fn within(&self, times: Interval) -> u64 {
        let times = intervals::within(times, self.extent_ns);
        let unrecorded_ns = intervals::total_within(self.holes, times);
        self.pending.surely_uncovered(times).saturating_sub(unrecorded_ns)
    }
}
