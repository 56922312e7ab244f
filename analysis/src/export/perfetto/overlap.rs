//! Perfetto pairs the begins and ends of a track as brackets, so slices that would confuse it go to
//! further tracks, which its viewer draws as one. No time is ever changed to fit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Beyond this many runs the oldest are joined, which at worst sends a slice to a parallel track.
const MAX_RUNS: usize = 64;

/// A track of slices that nest, and that come in the order of their ends.
#[derive(Default)]
pub(super) struct Nest {
    /// The slices that nothing holds yet, with neighbours that await one parent taken together.
    runs: Vec<Run>,
}

struct Run {
    start_ns: u64,
    end_ns: u64,
    parent: u64,
}

impl Nest {
    /// Takes a slice, unless it would cross an earlier one or begin at the same moment.
    pub(super) fn admits(&mut self, (start_ns, end_ns): (u64, u64), parent: u64) -> bool {
        let before = self.runs.iter().rposition(|run| run.start_ns <= start_ns);
        if self.runs.last().is_some_and(|last| last.end_ns > end_ns)
            || before.is_some_and(|at| self.runs[at].end_ns > start_ns)
        {
            return false;
        }
        self.runs.truncate(before.map_or(0, |at| at + 1));
        match self.runs.last_mut() {
            Some(sibling) if sibling.parent == parent => sibling.end_ns = end_ns,
            _ => self.runs.push(Run { start_ns, end_ns, parent }),
        }
        if self.runs.len() > MAX_RUNS {
            self.runs[0].end_ns = self.runs.remove(1).end_ns;
        }
        true
    }
}

/// Tracks whose slices never overlap.
#[derive(Default)]
pub(super) struct ParallelTracks {
    /// When each is free again, and its uuid.
    free_at: BinaryHeap<Reverse<(u64, u64)>>,
}

impl ParallelTracks {
    /// The uuid of a track with room for the slice.
    pub(super) fn take(
        &mut self,
        (start_ns, end_ns): (u64, u64),
        new: impl FnOnce() -> u64,
    ) -> u64 {
        if let Some(mut soonest) = self.free_at.peek_mut()
            && let Reverse((free_ns, uuid)) = *soonest
            && (free_ns <= start_ns || start_ns == end_ns)
        {
            *soonest = Reverse((free_ns.max(end_ns), uuid));
            return uuid;
        }
        let uuid = new();
        self.free_at.push(Reverse((end_ns, uuid)));
        uuid
    }
}
