//! The durations of each name, by domain, for rocprofv3's statistics.

use super::event::Event;
use super::tables::{TABLES, Table};
use ringtrace_trace::View;
use std::collections::{BTreeMap, HashMap};

/// A program may give every range a new name. Those beyond this much memory share one row.
const MAX_NAME_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "<other names>";

#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    pub(super) calls: u64,
    /// Those of the calls that have a duration.
    timed: u64,
    pub(super) total_ns: u64,
    pub(super) extremes_ns: Option<(u64, u64)>,
    /// Welford's running mean, and sum of squared distances from it.
    mean: f64,
    squares: f64,
    pub(super) simulated: bool,
}

impl Figures {
    pub(super) fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.timed.max(1) as f64
    }

    pub(super) fn deviation_ns(&self) -> f64 {
        (self.squares / (self.timed.max(2) - 1) as f64).sqrt()
    }

    fn add(&mut self, duration_ns: Option<u64>, simulated: bool) {
        self.calls += 1;
        self.simulated |= simulated;
        let Some(ns) = duration_ns else { return };
        self.timed += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        let (min, max) = self.extremes_ns.unwrap_or((ns, ns));
        self.extremes_ns = Some((min.min(ns), max.max(ns)));
        let distance = ns as f64 - self.mean;
        self.mean += distance / self.timed as f64;
        self.squares += distance * (ns as f64 - self.mean);
    }
}

#[derive(Default)]
pub(super) struct Stats {
    pub(super) by_name: HashMap<String, Figures>,
    pub(super) all: Figures,
    name_bytes: usize,
}

impl Stats {
    fn add(&mut self, name: &str, duration_ns: Option<u64>, simulated: bool) {
        self.all.add(duration_ns, simulated);
        self.add_to_name(name, duration_ns, simulated);
    }

    fn add_to_name(&mut self, name: &str, duration_ns: Option<u64>, simulated: bool) {
        if let Some(figures) = self.by_name.get_mut(name) {
            return figures.add(duration_ns, simulated);
        }
        self.name_bytes += name.len() + 2 * size_of::<(String, Figures)>();
        let name = if self.name_bytes > MAX_NAME_BYTES { OTHER_NAMES } else { name };
        self.by_name.entry(name.into()).or_default().add(duration_ns, simulated);
    }
}

/// By the index of each domain's table.
#[derive(Default)]
pub(super) struct Domains(BTreeMap<usize, Stats>);

impl Domains {
    pub(super) fn count(&mut self, event: &Event<'_>) {
        let index = event.kind.index();
        if TABLES[index].stats_file.is_none() {
            return;
        }
        let stats = self.0.entry(index).or_default();
        let duration_ns = event.duration_ns().filter(|_| event.timing != Some("untimed"));
        if matches!(event.view, View::Copy(copy) if copy.by_kernel) {
            // The domains' shares count its time under its kernel.
            stats.add_to_name(event.name, duration_ns, event.simulated);
        } else {
            stats.add(event.name, duration_ns, event.simulated);
        }
    }

    /// Those that had an event.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&'static Table, &Stats)> {
        self.0.iter().map(|(&index, stats)| (&TABLES[index], stats))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_names_share_a_row_and_every_call_is_counted() {
        let (mut stats, long) = (Stats::default(), "x".repeat(1 << 16));
        (0..600).for_each(|number| stats.add(&format!("{long}{number}"), Some(2), false));
        assert!(stats.by_name.len() <= 513 && stats.by_name[OTHER_NAMES].calls >= 88);
        assert_eq!(stats.by_name.values().map(|it| it.total_ns).sum::<u64>(), 1200);
    }
}
