//! When to write a heartbeat, and what it says.
//!
//! A busy process needs none: its records show that it lives. One that stays quiet writes them ever
//! more seldom, so a day of idling takes about 30 kB.

use ringtrace::clock::boottime_ns;
use ringtrace::internal::open_calls;
use ringtrace_trace::{Heartbeat, UnfinishedCall};
use std::time::{Duration, Instant};

/// How often the threads are looked at.
const INTERVAL_NS: u64 = 250_000_000;

/// The time between two heartbeats grows to this part of the time for which nothing has changed.
const BACK_OFF: u64 = 32;

/// A busy process repeats its long calls this often, or a flight recorder would delete them.
const REPEAT_NS: u64 = 2_000_000_000;

pub(super) struct Heartbeats {
    next_look: Instant,
    /// Records have been written since the last look.
    has_records: bool,
    /// The calls at that look.
    calls: Vec<UnfinishedCall>,
    changed_ns: u64,
    /// Those that the last heartbeat listed, and when the next is due.
    written: Vec<UnfinishedCall>,
    due_ns: u64,
    repeat_ns: u64,
}

impl Heartbeats {
    pub(super) fn new() -> Self {
        Self {
            next_look: Instant::now() + Duration::from_nanos(INTERVAL_NS),
            has_records: true,
            calls: Vec::new(),
            changed_ns: 0,
            written: Vec::new(),
            due_ns: 0,
            repeat_ns: 0,
        }
    }

    pub(super) fn next_look(&self) -> Instant {
        self.next_look
    }

    pub(super) fn note_records(&mut self) {
        self.has_records = true;
    }

    /// Looks at the threads if it is time to, and returns a heartbeat if one is due.
    pub(super) fn look(&mut self) -> Option<Heartbeat> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        self.next_look = now + Duration::from_nanos(INTERVAL_NS);
        let at_ns = boottime_ns();
        let mut calls = Vec::new();
        for call in open_calls() {
            let earlier = self.calls.iter().find(|it| it.correlation == call.correlation);
            calls.push(UnfinishedCall {
                thread: call.thread,
                kind: call.kind,
                operation: call.operation,
                correlation: call.correlation,
                seen_ns: earlier.map_or(at_ns, |it| it.seen_ns),
            });
        }
        self.take(at_ns, calls)
    }

    fn take(&mut self, at_ns: u64, calls: Vec<UnfinishedCall>) -> Option<Heartbeat> {
        let is_busy = std::mem::take(&mut self.has_records);
        self.calls = calls;
        // A busy thread is always in some short call.
        let listed = self.calls.iter().filter(|call| !is_busy || call.seen_ns != at_ns);
        let listed: Vec<_> = listed.copied().collect();
        if is_busy || listed != self.written {
            self.changed_ns = at_ns;
            self.due_ns = at_ns;
        }
        let is_known = listed == self.written && (listed.is_empty() || at_ns < self.repeat_ns);
        if at_ns < self.due_ns || (is_busy && is_known) {
            return None;
        }
        self.due_ns = at_ns + (at_ns - self.changed_ns) / BACK_OFF;
        self.repeat_ns = at_ns + REPEAT_NS;
        self.written.clone_from(&listed);
        Some(Heartbeat { at_ns, next_ns: self.due_ns + INTERVAL_NS, calls: listed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringtrace::Kind;

    #[test]
    fn a_quiet_day_takes_few_heartbeats_and_each_comes_when_the_last_said() {
        let mut heartbeats = Heartbeats::new();
        let looks = (1..4 * 86_400).map(|look| look * INTERVAL_NS);
        let all: Vec<_> = looks.filter_map(|at_ns| heartbeats.take(at_ns, Vec::new())).collect();
        assert!((100..400).contains(&all.len()), "{}", all.len());
        assert!(all.windows(2).all(|pair| pair[1].at_ns <= pair[0].next_ns));
    }

    #[test]
    fn a_busy_process_writes_one_only_when_a_long_call_begins_or_ends() {
        let mut heartbeats = Heartbeats::new();
        let call = UnfinishedCall {
            thread: 1,
            kind: Kind::HIP_API,
            operation: 0,
            correlation: 1,
            seen_ns: 2,
        };
        let listed = [1, 2, 3, 4, 5, 6].map(|at_ns| {
            heartbeats.note_records();
            let calls = if (2..=4).contains(&at_ns) { vec![call] } else { Vec::new() };
            heartbeats.take(at_ns, calls).map(|heartbeat| heartbeat.calls.len())
        });
        assert_eq!(listed, [None, None, Some(1), None, Some(0), None]);
    }
}
