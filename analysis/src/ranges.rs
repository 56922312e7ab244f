//! Joining the two records of a marker range. Either may come first, from another thread's ring.

use ringtrace_trace::Record;
use ringtrace_trace::operations::marker::{RANGE_POP, RANGE_PUSH, RANGE_STOP};
use ringtrace_trace::view::Marker;
use std::collections::BTreeMap;

/// The memory for ends that await their partner. Beyond it, the oldest are given up on.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// A marker range, or as much of it as the trace holds. Its times are its own process's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Range {
    /// As kernels and copies name it.
    pub(crate) id: u64,
    /// The pushed range that it lies in, or 0.
    pub(crate) outer: u64,
    /// Empty if its start is missing.
    pub(crate) text: String,
    /// Pushed and popped, so it nests on its thread; otherwise started and stopped.
    pub(crate) pushed: bool,
    /// That of its start, or else of its end.
    pub(crate) thread: u32,
    /// Likewise.
    pub(crate) correlation: u64,
    pub(crate) start_ns: Option<u64>,
    pub(crate) end_ns: Option<u64>,
}

impl Range {
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.text.len()
    }
}

/// The ranges of one process.
#[derive(Default)]
pub(crate) struct Ranges {
    waiting: BTreeMap<u64, Range>,
    waiting_bytes: usize,
}

impl Ranges {
    /// Takes a marker, and yields the range that it completes, or those that are given up on.
    /// A marker that is no end of a range (its `range` is 0) is ignored.
    pub(crate) fn add(
        &mut self,
        record: &Record<'_>,
        marker: &Marker<'_>,
    ) -> impl Iterator<Item = Range> + use<'_> {
        let closes = matches!(record.operation(), RANGE_POP | RANGE_STOP);
        let whole = (marker.range != 0).then(|| Range {
            id: marker.range,
            outer: marker.outer_range,
            text: if closes { String::new() } else { marker.text().into_owned() },
            pushed: matches!(record.operation(), RANGE_PUSH | RANGE_POP),
            thread: record.thread(),
            correlation: record.correlation(),
            start_ns: (!closes).then(|| record.times().start_ns),
            end_ns: closes.then(|| record.times().end_ns),
        });
        let whole = whole.and_then(|half| self.join(half));
        whole.into_iter().chain(std::iter::from_fn(|| self.give_up_on_one()))
    }

    /// The range with this id, if it has been opened and not closed.
    pub(crate) fn opened(&self, id: u64) -> Option<&Range> {
        self.waiting.get(&id).filter(|range| range.start_ns.is_some())
    }

    /// The pushed range that a thread has open, among the newest of all threads'.
    pub(crate) fn innermost(&self, thread: u32, at_ns: u64) -> Option<&Range> {
        const SEARCHED: usize = 4096;
        self.waiting.values().rev().take(SEARCHED).find(|range| {
            range.pushed && range.thread == thread && range.start_ns.is_some_and(|ns| ns <= at_ns)
        })
    }

    /// Those with only one end so far.
    pub(crate) fn unpaired(&self) -> impl Iterator<Item = &Range> {
        self.waiting.values()
    }

    /// Those with only one end: never closed, or with a record missing.
    pub(crate) fn into_unpaired(self) -> impl Iterator<Item = Range> {
        self.waiting.into_values()
    }

    fn join(&mut self, half: Range) -> Option<Range> {
        let Some(other) = self.waiting.remove(&half.id) else {
            self.waiting_bytes += half.bytes();
            self.waiting.insert(half.id, half);
            return None;
        };
        self.waiting_bytes -= other.bytes();
        let (start, end) = if half.start_ns.is_some() { (half, other) } else { (other, half) };
        let end_ns = end.end_ns.map(|end_ns| end_ns.max(start.start_ns.unwrap_or(0)));
        Some(Range { end_ns, ..start })
    }

    fn give_up_on_one(&mut self) -> Option<Range> {
        if self.waiting_bytes <= MAX_WAITING_BYTES {
            return None;
        }
        let (_, oldest) = self.waiting.pop_first()?;
        self.waiting_bytes -= oldest.bytes();
        Some(oldest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(id: u64, text: &str) -> Range {
        Range { id, text: text.into(), thread: 1, start_ns: Some(10), ..Range::default() }
    }

    #[test]
    fn the_ends_join_in_either_order() {
        let end = Range { id: 7, thread: 2, end_ns: Some(30), ..Range::default() };
        for [first, second] in [[start(7, "step"), end.clone()], [end, start(7, "step")]] {
            let mut ranges = Ranges::default();
            assert_eq!(ranges.join(first), None);
            assert_eq!(ranges.join(second), Some(Range { end_ns: Some(30), ..start(7, "step") }));
            assert_eq!((ranges.waiting_bytes, ranges.into_unpaired().count()), (0, 0));
        }
    }

    #[test]
    fn ranges_that_never_close_are_handed_over_before_memory_fills() {
        let (mut ranges, text, mut given_up) = (Ranges::default(), "x".repeat(4096), Vec::new());
        for id in 1..=10_000 {
            ranges.join(start(id, &text));
            given_up.extend(std::iter::from_fn(|| ranges.give_up_on_one()).map(|range| range.id));
            assert!(ranges.waiting_bytes <= MAX_WAITING_BYTES);
        }
        assert_eq!(given_up[..2], [1, 2]);
        assert_eq!(given_up.len() + ranges.into_unpaired().count(), 10_000);
    }
}
