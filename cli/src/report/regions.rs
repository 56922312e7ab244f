//! Marker ranges and graph replays: their lengths, and the GPU time that was launched in them.

use super::durations::Durations;
use super::longest::Longest;
use crate::filter::Selected;
use crate::ranges::Range;
use ringtrace_trace::view::Times;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::rc::Rc;

/// Further names share one row.
pub(super) const MOST_NAMES: usize = 4096;
pub(super) const OTHER_NAMES: &str = "<other names>";
/// A closed range waits for its kernels' records until this many later ones have closed.
const MOST_CLOSED: usize = 1 << 17;
/// With this many ranges that have GPU time and no record, the older half is given up on.
const MOST_OWED: usize = 3 << 17;
/// With this many replays, the older half is taken to be over.
const MOST_REPLAYS: usize = 1 << 16;

/// All ranges of one name, or all replays of one graph.
pub(crate) struct RegionRow {
    pub(crate) name: Rc<str>,
    pub(crate) durations: Durations,
    /// Its kernels' durations together, with those of the ranges inside it.
    pub(super) gpu_ns: u64,
    pub(super) unclosed: u64,
    pub(super) slowest: Longest<Instance, 5>,
}

#[derive(Clone, Copy)]
pub(super) struct Instance {
    /// A place in the overview's processes.
    pub(super) process: usize,
    /// On the one clock.
    pub(super) start_ns: u64,
    pub(super) duration_ns: u64,
    pub(super) gpu_ns: u64,
}

#[derive(Default)]
pub(super) struct RegionTable {
    rows: Vec<RegionRow>,
    rows_by_name: FxHashMap<Rc<str>, usize>,
}

impl RegionTable {
    pub(super) fn row_of(&mut self, name: &str) -> usize {
        if let Some(&row) = self.rows_by_name.get(name) {
            return row;
        }
        if self.rows.len() >= MOST_NAMES && name != OTHER_NAMES {
            return self.row_of(OTHER_NAMES);
        }
        let (name, (durations, slowest)) = (Rc::<str>::from(name), Default::default());
        self.rows_by_name.insert(Rc::clone(&name), self.rows.len());
        self.rows.push(RegionRow { name, durations, gpu_ns: 0, unclosed: 0, slowest });
        self.rows.len() - 1
    }

    pub(super) fn name(&self, row: usize) -> &str {
        &self.rows[row].name
    }

    /// By total time, the longest first.
    pub(super) fn into_rows(mut self) -> Vec<RegionRow> {
        self.rows.sort_by_key(|row| (Reverse(row.durations.total_ns), Rc::clone(&row.name)));
        self.rows
    }

    fn add(&mut self, row: usize, instance: Instance) {
        let row = &mut self.rows[row];
        row.durations.add(instance.duration_ns);
        row.gpu_ns = row.gpu_ns.saturating_add(instance.gpu_ns);
        row.slowest.add(instance.duration_ns, instance);
    }
}

struct Closed {
    id: u64,
    outer: u64,
    /// Unless the filter leaves it out, or its start is missing.
    row: Option<usize>,
    /// Its start on the one clock and its length, unless it never closed.
    times: Option<(u64, u64)>,
}

/// Brings one process's ranges and kernels together, whichever is read first.
pub(super) struct RangeTimes {
    process: usize,
    closed: VecDeque<Closed>,
    /// GPU time by range id.
    owed: FxHashMap<u64, u64>,
    unplaced_ns: u64,
}

impl RangeTimes {
    pub(super) fn new(process: usize) -> Self {
        Self { process, closed: VecDeque::new(), owed: FxHashMap::default(), unplaced_ns: 0 }
    }

    #[inline]
    pub(super) fn add_gpu_time(&mut self, range: u64, ns: u64) {
        if range != 0 && ns != 0 {
            let owed = self.owed.entry(range).or_default();
            *owed = owed.saturating_add(ns);
            if self.owed.len() == MOST_OWED {
                for (_, ns) in older_half(&mut self.owed, |id, _| id) {
                    self.unplaced_ns = self.unplaced_ns.saturating_add(ns);
                }
            }
        }
    }

    /// Inner ranges must come before the one around them. Returns the range's row, if it counts.
    pub(super) fn add(
        &mut self,
        range: &Range,
        selected: &Selected<'_>,
        table: &mut RegionTable,
    ) -> Option<usize> {
        let counts = range.start_ns.is_some() && selected.keeps_range(range);
        let row = counts.then(|| table.row_of(&range.text));
        let ends = range.start_ns.zip(range.end_ns);
        let times = ends.map(|(start, end)| (selected.job_ns(start), end - start));
        self.closed.push_back(Closed { id: range.id, outer: range.outer, row, times });
        if self.closed.len() == MOST_CLOSED {
            self.settle_oldest(table);
        }
        row
    }

    /// Returns the GPU time whose range was not to be found.
    pub(super) fn finish(mut self, table: &mut RegionTable) -> u64 {
        while !self.closed.is_empty() {
            self.settle_oldest(table);
        }
        self.owed.into_values().fold(self.unplaced_ns, u64::saturating_add)
    }

    fn settle_oldest(&mut self, table: &mut RegionTable) {
        let Some(Closed { id, outer, row, times }) = self.closed.pop_front() else { return };
        let gpu_ns = self.owed.remove(&id).unwrap_or(0);
        self.add_gpu_time(outer, gpu_ns);
        match (row, times) {
            (Some(row), Some((start_ns, duration_ns))) => {
                table.add(row, Instance { process: self.process, start_ns, duration_ns, gpu_ns });
            }
            (Some(row), None) => {
                let row = &mut table.rows[row];
                (row.unclosed, row.gpu_ns) = (row.unclosed + 1, row.gpu_ns.saturating_add(gpu_ns));
            }
            (None, _) => {}
        }
    }
}

#[derive(Clone, Copy)]
struct Replay {
    start_ns: u64,
    end_ns: u64,
    gpu_ns: u64,
}

/// One process's replays. Each lasts from the start of its first work to the end of its last.
pub(super) struct Replays {
    process: usize,
    /// By the graph, and the id of the call that launched it.
    open: FxHashMap<(u32, u64), Replay>,
}

impl Replays {
    pub(super) fn new(process: usize) -> Self {
        Self { process, open: FxHashMap::default() }
    }

    /// `times` are on the one clock.
    pub(super) fn add(&mut self, key: (u32, u64), times: Times, gpu_ns: u64, to: &mut RegionTable) {
        let Times { start_ns, end_ns, .. } = times;
        let replay = self.open.entry(key).or_insert(Replay { start_ns, end_ns, gpu_ns: 0 });
        (replay.start_ns, replay.end_ns) =
            (replay.start_ns.min(start_ns), replay.end_ns.max(end_ns));
        replay.gpu_ns = replay.gpu_ns.saturating_add(gpu_ns);
        if self.open.len() == MOST_REPLAYS {
            let over = older_half(&mut self.open, |_, replay| replay.end_ns);
            self.settle(over, to);
        }
    }

    pub(super) fn finish(mut self, table: &mut RegionTable) {
        let all = self.open.drain().collect();
        self.settle(all, table);
    }

    fn settle(&self, mut replays: Vec<((u32, u64), Replay)>, table: &mut RegionTable) {
        replays.sort_unstable_by_key(|((graph, _), replay)| (*graph, replay.start_ns));
        for of_one_graph in replays.chunk_by(|a, b| a.0.0 == b.0.0) {
            let row = table.row_of(&format!("graph {}", of_one_graph[0].0.0));
            for &(_, Replay { start_ns, end_ns, gpu_ns }) in of_one_graph {
                let duration_ns = end_ns - start_ns;
                table.add(row, Instance { process: self.process, start_ns, duration_ns, gpu_ns });
            }
        }
    }
}

/// Takes out the half of a map that has the lowest `time`.
#[cold]
fn older_half<K: Copy + Eq + std::hash::Hash, V: Copy>(
    map: &mut FxHashMap<K, V>,
    time: impl Fn(K, V) -> u64,
) -> Vec<(K, V)> {
    let mut older: Vec<_> = map.drain().collect();
    let half = older.len() / 2;
    older.select_nth_unstable_by_key(half, |&(key, value)| time(key, value));
    map.extend(older.drain(half..));
    older
}
