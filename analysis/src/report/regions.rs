//! The rows of marker ranges and of graph replays.

use super::durations::{Durations, Statistics};
use super::longest::Longest;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::sync::Arc;

/// The rows that a report lists. The smallest beyond these share one.
pub(super) const MAX_ROWS: usize = 4096;
pub(super) const OTHER_NAMES: &str = "<other names>";
/// When the rows take this much memory, the smallest are merged until they take half.
const MAX_BYTES: usize = 64 << 20;
const SLOWEST: usize = 5;

/// All ranges of one group of names, or all replays of one graph.
pub struct RegionRow {
    /// The name that they all have, or else the group's.
    pub name: String,
    pub group: Arc<str>,
    pub times: Statistics,
    /// Its kernels' durations together, with those of the ranges inside it.
    pub gpu_ns: u64,
    pub(super) unclosed: u64,
    /// The longest first.
    pub slowest: Vec<Instance>,
}

#[derive(Clone)]
pub struct Instance {
    pub name: String,
    /// An index into the overview's processes.
    pub process: usize,
    /// On the common clock.
    pub start_ns: u64,
    /// `None` if it never closed.
    pub duration_ns: Option<u64>,
    pub gpu_ns: u64,
}

#[derive(Default)]
struct Tally {
    /// `None` once two names differ.
    name: Option<String>,
    durations: Durations,
    gpu_ns: u64,
    unclosed: u64,
    slowest: Longest<Instance, SLOWEST>,
    /// About the memory that it takes.
    bytes: usize,
}

impl Tally {
    fn add(&mut self, instance: Instance) {
        self.name.take_if(|name| *name != instance.name);
        self.gpu_ns = self.gpu_ns.saturating_add(instance.gpu_ns);
        let Some(ns) = instance.duration_ns else {
            self.unclosed += 1;
            return;
        };
        if self.durations.count < 2 * SLOWEST as u64 {
            self.bytes += 2 * size_of::<Instance>() + instance.name.len();
        }
        self.bytes -= self.durations.bytes();
        self.durations.add(ns);
        self.bytes += self.durations.bytes();
        self.slowest.add(ns, instance);
    }

    fn merge(&mut self, other: Self) {
        self.durations.merge(other.durations);
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
        self.unclosed += other.unclosed;
        for instance in other.slowest.sorted() {
            self.slowest.add(instance.duration_ns.unwrap_or(0), instance.clone());
        }
    }

    fn finish(self, group: Arc<str>) -> RegionRow {
        RegionRow {
            name: self.name.unwrap_or_else(|| group.to_string()),
            group,
            times: self.durations.statistics(),
            gpu_ns: self.gpu_ns,
            unclosed: self.unclosed,
            slowest: self.slowest.sorted().into_iter().cloned().collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct RegionTable {
    tallies: FxHashMap<Arc<str>, Box<Tally>>,
    bytes: usize,
    others: Option<Tally>,
}

impl RegionTable {
    /// `group` is `None` if that is the instance's own name.
    pub(super) fn add(&mut self, group: Option<&str>, instance: Instance) {
        let group = group.unwrap_or(&instance.name);
        let tally = match self.tallies.get_mut(group) {
            Some(tally) => tally,
            None => {
                let bytes = 2 * size_of::<Tally>() + group.len() + instance.name.len();
                self.bytes += bytes;
                let tally = Tally { name: Some(instance.name.clone()), bytes, ..Tally::default() };
                self.tallies.entry(group.into()).or_insert(Box::new(tally))
            }
        };
        self.bytes -= tally.bytes;
        tally.add(instance);
        self.bytes += tally.bytes;
        if self.bytes > MAX_BYTES {
            self.merge_smallest(usize::MAX, MAX_BYTES / 2);
        }
    }

    /// By total time, the longest first.
    pub(super) fn into_rows(mut self) -> Vec<RegionRow> {
        self.merge_smallest(MAX_ROWS, usize::MAX);
        let named = self.tallies.into_iter().map(|(group, tally)| tally.finish(group));
        let others = self.others.map(|others| others.finish(OTHER_NAMES.into()));
        let mut rows: Vec<_> = named.chain(others).collect();
        rows.sort_by_key(|row| (Reverse(row.times.total_ns), Arc::clone(&row.group)));
        rows
    }

    /// Keeps the largest rows, by their time on the host or on the GPU, that fit the limits.
    #[cold]
    fn merge_smallest(&mut self, max_rows: usize, max_bytes: usize) {
        let mut all: Vec<_> = self.tallies.drain().collect();
        all.sort_by_key(|(_, tally)| Reverse(tally.durations.total_ns.max(tally.gpu_ns)));
        self.bytes = 0;
        for (group, tally) in all {
            if self.tallies.len() < max_rows && self.bytes < max_bytes {
                self.bytes += tally.bytes;
                self.tallies.insert(group, tally);
            } else {
                self.others.get_or_insert_default().merge(*tally);
            }
        }
    }
}

/// Takes out the half of a map that has the lowest `time`.
#[cold]
pub(crate) fn older_half<K: Copy + Eq + std::hash::Hash, V: Copy>(
    map: &mut FxHashMap<K, V>,
    time: impl Fn(K, V) -> u64,
) -> Vec<(K, V)> {
    let mut older: Vec<_> = map.drain().collect();
    let half = older.len() / 2;
    older.select_nth_unstable_by_key(half, |&(key, value)| time(key, value));
    map.extend(older.drain(half..));
    older
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_within_the_memory_and_the_largest_rows_survive() {
        let mut table = RegionTable::default();
        let padding = "x".repeat(4000);
        for number in 0..20_000 {
            let duration_ns = Some(if number % 5000 == 0 { 1000 } else { 1 });
            let name = format!("{number}{padding}");
            table.add(None, Instance { name, process: 0, start_ns: 0, duration_ns, gpu_ns: 0 });
            assert!(table.bytes <= MAX_BYTES);
        }
        let rows = table.into_rows();
        assert_eq!(rows.iter().map(|row| row.times.count).sum::<u64>(), 20_000);
        assert_eq!(rows.iter().filter(|row| row.times.total_ns == 1000).count(), 4);
    }
}
