//! rocprofv3's statistics files: the durations of each name.

use super::file::{CsvFile, Optional, Text};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

const HEADINGS: &str =
    "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev,Simulated";

/// A program may give every range a new name. Those beyond this much memory share one row.
const MAX_NAME_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "<other names>";

#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    calls: u64,
    /// Those of the calls that have a duration.
    timed: u64,
    total_ns: u64,
    extremes_ns: Option<(u64, u64)>,
    /// Welford's running mean, and sum of squared distances from it.
    mean: f64,
    squares: f64,
    simulated: bool,
}

impl Figures {
    fn add(&mut self, duration_ns: Option<u64>, simulated: bool) {
        self.calls += 1;
        self.simulated |= simulated;
        let Some(ns) = duration_ns else { return };
        self.timed += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        let (least, most) = self.extremes_ns.unwrap_or((ns, ns));
        self.extremes_ns = Some((least.min(ns), most.max(ns)));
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
    pub(super) fn add(&mut self, name: &str, duration_ns: Option<u64>, simulated: bool) {
        self.all.add(duration_ns, simulated);
        self.add_to_name(name, duration_ns, simulated);
    }

    pub(super) fn add_to_name(&mut self, name: &str, duration_ns: Option<u64>, simulated: bool) {
        if let Some(figures) = self.by_name.get_mut(name) {
            return figures.add(duration_ns, simulated);
        }
        self.name_bytes += name.len() + 2 * size_of::<(String, Figures)>();
        let name = if self.name_bytes > MAX_NAME_BYTES { OTHER_NAMES } else { name };
        self.by_name.entry(name.into()).or_default().add(duration_ns, simulated);
    }
}

/// Writes the rows, the longest total first.
pub(super) fn write(path: &Path, mut rows: Vec<(&str, &Figures)>) -> Result<()> {
    rows.sort_unstable_by_key(|&(name, figures)| (Reverse(figures.total_ns), name));
    let all_ns: f64 = rows.iter().map(|(_, figures)| figures.total_ns as f64).sum();
    let mut file = CsvFile::bare(path, HEADINGS.split(','))?;
    for (name, it) in rows {
        let deviation = (it.squares / (it.timed.max(2) - 1) as f64).sqrt();
        file.bare_row(&[
            &Text(name),
            &it.calls,
            &it.total_ns,
            &format!("{:.6}", it.total_ns as f64 / it.timed.max(1) as f64),
            &format!("{:.4}", 100.0 * it.total_ns as f64 / all_ns.max(1.0)),
            &Optional(it.extremes_ns.map(|(least, _)| least)),
            &Optional(it.extremes_ns.map(|(_, most)| most)),
            &format!("{deviation:.6}"),
            &u8::from(it.simulated),
        ])?;
    }
    file.finish()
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
