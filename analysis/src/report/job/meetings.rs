//! Matching transfers across ranks. A *meeting* is one transfer of all its ranks.
//!
//! Processes are read one after another, so a meeting is kept until its last rank has been read. It
//! keeps sums and extremes, and so takes the same memory however many ranks it has.

use super::members::{Launched, Members, Series, Signature};
use super::sentence::{operation_name, transfer_name};
use crate::intervals::{self, Interval};
use crate::schema::CollectiveCalls;
use crate::text::{counted, grouped};
use ringtrace_trace::operations::collective::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

/// This many take about 400 MB. Further meetings are not matched.
const MAX_OPEN: usize = 1_800_000;

/// Beyond this many rows, sizes are rounded up to a power of two.
const MAX_EXACT_ROWS: usize = 4096;

/// A host's clock is compared with another's by this many of their last meetings.
const CLOCK_SAMPLES: usize = 15;
/// A smaller error changes no conclusion.
const MIN_CLOCK_ERROR_NS: u64 = 100_000_000;

/// One member's part in a meeting.
pub(super) struct Arrival {
    pub(super) launched: Launched,
    pub(super) member: usize,
    pub(super) host: u32,
    /// Those of its kernels, on the common clock, if they were timed to their end.
    pub(super) times: Option<Interval>,
    /// The part of that time which is this transfer's, and not that of others in its group.
    pub(super) share: f64,
}

/// The rank that comes last by one measure, and how the next compares.
#[derive(Clone, Copy, Default)]
struct Leader {
    member: u32,
    times: Interval,
    next: Interval,
}

impl Leader {
    fn offer(
        &mut self,
        seen: u32,
        member: u32,
        times: Interval,
        is_later: fn(Interval, Interval) -> bool,
    ) {
        if seen == 0 || is_later(times, self.times) {
            *self = Self { member, times, next: self.times };
        } else if seen == 1 || is_later(times, self.next) {
            self.next = times;
        }
    }
}

struct Meeting {
    signature: Signature,
    /// Those of its first arrival.
    row: u32,
    share: f32,
    host: u32,
    end_ns: u64,
    seen: u32,
    /// No rank's kernels lack their times.
    is_timed: bool,
    is_on_one_host: bool,
    is_disputed: bool,
    /// Sums over its ranks. That of the starts may wrap.
    starts_ns: u64,
    durations_ns: u64,
    latest: Leader,
    shortest: Leader,
}

fn length((start_ns, end_ns): Interval) -> u64 {
    end_ns - start_ns
}

/// In these no rank can finish before all have begun.
fn waits_for_all(operation: u16) -> bool {
    matches!(operation, ALL_REDUCE | ALL_GATHER | REDUCE_SCATTER | ALL_TO_ALL)
}

/// The bytes that cross one rank's link, as rccl-tests counts them.
fn bus_bytes(operation: u16, bytes: u64, ranks: u32) -> f64 {
    let (bytes, others) = (bytes as f64, f64::from(ranks.saturating_sub(1)));
    match operation {
        ALL_REDUCE => bytes * 2.0 * others / (others + 1.0),
        ALL_TO_ALL_V => bytes * others / (others + 1.0),
        ALL_GATHER | REDUCE_SCATTER | ALL_TO_ALL | GATHER | SCATTER => bytes * others,
        _ => bytes,
    }
}

#[derive(Default)]
struct Row {
    operation: u16,
    ranks: u32,
    bytes: u64,
    calls: u64,
    total_bytes: u64,
    matched: u64,
    /// These are of the calls that were timed.
    total_ns: f64,
    bus_bytes: f64,
    /// `None` until a meeting shows it.
    waiting_ns: Option<f64>,
}

#[derive(Default)]
pub(super) struct Meetings {
    open: FxHashMap<(u32, Series, u64), Box<Meeting>>,
    rows: Vec<Row>,
    row_indices: FxHashMap<(u16, u32, u64), usize>,
    any: bool,
    is_over_limit: bool,
    /// How many meetings' ranks disagreed, and the name of the earliest.
    disputes: u64,
    first_dispute: Option<(u64, String)>,
    /// By host: an earlier host, and how much later meetings ended here than there.
    clocks: BTreeMap<u32, (u32, VecDeque<i64>)>,
    /// The longest time that one host's meetings have spanned, and the current host's span.
    elapsed_ns: u64,
    span: Option<(u32, Interval)>,
}

impl Meetings {
    pub(super) fn add(&mut self, arrival: &Arrival, members: &mut Members) {
        let Arrival { launched, member, host, times, share } = *arrival;
        let index = members.all[member].communicator;
        let communicator = &members.communicators[index];
        let row = self.add_to_row(arrival, communicator.size);
        let expected = match launched.series {
            Series::Collectives => communicator.size,
            Series::Between(..) => 2,
        };
        if communicator.is_unmatched || expected < 2 {
            return;
        }
        self.any |= waits_for_all(launched.operation);
        let key = (index as u32, launched.series, launched.sequence);
        if self.open.len() >= MAX_OPEN && !self.open.contains_key(&key) {
            self.is_over_limit = true;
            return;
        }
        let meeting = self.open.entry(key).or_insert_with(|| {
            Box::new(Meeting {
                signature: launched.signature,
                row: row as u32,
                share: share as f32,
                host,
                end_ns: times.map_or(0, |(_, end_ns)| end_ns),
                seen: 0,
                is_timed: true,
                is_on_one_host: true,
                is_disputed: false,
                starts_ns: 0,
                durations_ns: 0,
                latest: Leader::default(),
                shortest: Leader::default(),
            })
        });
        if meeting.signature != launched.signature && !meeting.is_disputed {
            meeting.is_disputed = true;
            self.disputes += 1;
            if self.first_dispute.as_ref().is_none_or(|(at_ns, _)| launched.at_ns < *at_ns) {
                let name =
                    transfer_name(meeting.signature.operation, launched.series, launched.sequence);
                self.first_dispute = Some((launched.at_ns, name));
            }
        }
        meeting.is_on_one_host &= meeting.host == host;
        meeting.is_timed &= times.is_some();
        if let Some(times) = times
            && meeting.is_timed
            && !meeting.is_disputed
            && waits_for_all(launched.operation)
        {
            meeting.starts_ns = meeting.starts_ns.wrapping_add(times.0);
            meeting.durations_ns = meeting.durations_ns.saturating_add(length(times));
            meeting.latest.offer(meeting.seen, member as u32, times, |a, b| a.0 > b.0);
            meeting
                .shortest
                .offer(meeting.seen, member as u32, times, |a, b| length(a) < length(b));
            if meeting.host != host {
                let (other, samples) =
                    self.clocks.entry(host).or_insert((meeting.host, VecDeque::new()));
                if *other == meeting.host {
                    samples.truncate(CLOCK_SAMPLES - 1);
                    samples.push_front(times.1.wrapping_sub(meeting.end_ns) as i64);
                }
            }
            let earlier = self.span.filter(|(own, _)| *own == host);
            let span = earlier.map_or(times, |(_, span)| intervals::hull(span, times));
            self.span = Some((host, span));
            self.elapsed_ns = self.elapsed_ns.max(length(span));
        }
        meeting.seen += 1;
        if meeting.seen == expected
            && let Some(meeting) = self.open.remove(&key)
        {
            self.conclude(&meeting, row, launched.sequence, members);
        }
    }

    fn add_to_row(&mut self, arrival: &Arrival, ranks: u32) -> usize {
        let Launched { operation, bytes, .. } = arrival.launched;
        let mut key = (operation, ranks, bytes);
        if self.rows.len() >= MAX_EXACT_ROWS && !self.row_indices.contains_key(&key) {
            key.2 = bytes.checked_next_power_of_two().unwrap_or(u64::MAX);
        }
        let index = *self.row_indices.entry(key).or_insert(self.rows.len());
        if index == self.rows.len() {
            self.rows.push(Row { operation, ranks, bytes: key.2, ..Row::default() });
        }
        let row = &mut self.rows[index];
        row.calls += 1;
        row.total_bytes = row.total_bytes.saturating_add(bytes);
        if let Some(times) = arrival.times {
            row.total_ns += arrival.share * length(times) as f64;
            row.bus_bytes += bus_bytes(operation, bytes, ranks);
        }
        index
    }

    /// On one host the kernels' starts are compared. Across hosts no clock is needed either: all
    /// ranks finish together, so the kernel that started last is the shortest.
    fn conclude(
        &mut self,
        meeting: &Meeting,
        last_row: usize,
        sequence: u64,
        members: &mut Members,
    ) {
        if meeting.is_disputed {
            return;
        }
        // A send and its receive are in two rows.
        let first_row = meeting.row as usize;
        self.rows[first_row].matched += 1;
        if last_row != first_row {
            self.rows[last_row].matched += 1;
        }
        if !meeting.is_timed || !waits_for_all(meeting.signature.operation) {
            return;
        }
        let ranks = u64::from(meeting.seen);
        let last = if meeting.is_on_one_host { meeting.latest } else { meeting.shortest };
        let (late_ns, waiting_ns) = if meeting.is_on_one_host {
            (
                last.times.0 - last.next.0,
                ranks.wrapping_mul(last.times.0).wrapping_sub(meeting.starts_ns),
            )
        } else {
            let own_ns = length(last.times);
            (
                length(last.next) - own_ns,
                meeting.durations_ns.saturating_sub(ranks.saturating_mul(own_ns)),
            )
        };
        // Nobody waits for longer than its kernel runs.
        let waiting_ns = waiting_ns.min(meeting.durations_ns.saturating_sub(length(last.times)));
        let share = f64::from(meeting.share);
        *self.rows[first_row].waiting_ns.get_or_insert(0.0) += share * waiting_ns as f64;
        // In a communicator's first, ranks come as they start and connect.
        if sequence > 1 {
            let cost_ns = (share * late_ns.min(length(last.next)) as f64) as u64;
            members.all[last.member as usize].lateness.add(last.times.0, late_ns, cost_ns);
        }
    }

    pub(super) fn any(&self) -> bool {
        self.any
    }

    /// From the first meeting to the last.
    pub(super) fn elapsed_ns(&self) -> u64 {
        self.elapsed_ns
    }

    /// The hosts whose clocks are wrong beside the first's, and by how much they are ahead.
    pub(super) fn clock_errors(&self) -> Vec<(u32, i64)> {
        let mut errors = BTreeMap::<u32, i64>::new();
        for (&host, (other, samples)) in &self.clocks {
            let mut samples = Vec::from(samples.clone());
            samples.sort_unstable();
            let others_ns = errors.get(other).copied().unwrap_or(0);
            errors.insert(host, others_ns.saturating_add(samples[samples.len() / 2]));
        }
        errors.into_iter().filter(|(_, ns)| ns.unsigned_abs() >= MIN_CLOCK_ERROR_NS).collect()
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some((_, name)) = &self.first_dispute {
            let count = counted(self.disputes, "collective");
            notes.push(format!(
                "ranks disagreed on the operation, size, type or root of {count}, first of {name}"
            ));
        }
        if self.is_over_limit {
            notes.push(format!(
                "over {} collectives awaited their other ranks, so not all were matched; choose a \
                 shorter time with --from and --to",
                grouped(MAX_OPEN as u64)
            ));
        }
        notes
    }

    pub(super) fn into_rows(self) -> Vec<CollectiveCalls> {
        let describe = |row: Row| CollectiveCalls {
            operation: operation_name(row.operation).into(),
            bytes: row.bytes,
            rank_count: row.ranks,
            calls: row.calls,
            matched: row.matched,
            total_bytes: row.total_bytes,
            total_ns: row.total_ns.round() as u64,
            waiting_ns: row.waiting_ns.map(|ns| ns.min(row.total_ns).round() as u64),
            bus_bytes_per_second: (row.total_ns > 0.0)
                .then(|| (row.bus_bytes * 1e9 / row.total_ns) as u64),
        };
        let mut rows: Vec<_> = self.rows.into_iter().map(describe).collect();
        rows.sort_by_key(|row| Reverse((row.total_ns, row.calls)));
        rows
    }
}
