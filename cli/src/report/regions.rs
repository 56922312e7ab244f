//! The table of marker ranges and graph replays.

use super::screen::Screen;
use crate::overview::short_label;
use crate::terminal::{Style, Table};
use crate::text::{duration, grouped, moment};
use ringtrace_analysis::report::RegionRow;
use std::io::{self, Write};

/// The rows of graphs, unless `--top` says otherwise.
const GRAPHS: usize = 3;

impl Screen<'_> {
    pub(super) fn write_regions(&mut self, range_rows: usize) -> io::Result<()> {
        let summary = self.summary;
        let (ranges, other_ranges) = self.split(&summary.ranges, range_rows);
        let (graphs, other_graphs) = self.split(&summary.graphs, GRAPHS);
        let title = match (ranges, graphs) {
            ([], []) => return Ok(()),
            (_, []) => "Range",
            ([], _) => "Graph replay",
            _ => "Range or replay",
        };
        let shown: Vec<_> = ranges.iter().chain(graphs).collect();
        let timed =
            |row: &RegionRow, ns| if row.times.count == 0 { "-".into() } else { duration(ns) };
        let slowest = |index: usize| {
            move |row: &&RegionRow| {
                let Some(instance) = row.slowest.get(index) else {
                    return String::new();
                };
                let who = match &summary.overview.processes[..] {
                    [_] => String::new(),
                    all => format!(", {}", short_label(&all[instance.process].0)),
                };
                let at = moment(summary.since_start(instance.start_ns));
                format!("{:>7} at {at}{who}", duration(instance.duration_ns.unwrap_or(0)))
            }
        };
        let table = Table::new(&shown, title, |row| row.name.clone())
            .figure("Calls", |row| grouped(row.times.count))
            .figure("Total", |row| timed(row, row.times.total_ns))
            .if_room()
            .figure("p50", |row| timed(row, row.times.p50_ns))
            .figure("p99", |row| timed(row, row.times.p99_ns))
            .figure(
                "GPU time",
                |row| if row.gpu_ns == 0 { "-".into() } else { duration(row.gpu_ns) },
            )
            .text("Slowest", Style::Plain, slowest(0))
            .text("Next slowest", Style::Plain, slowest(1))
            .if_room();
        self.write_table(table)?;
        let mut footer = Vec::new();
        let more = (other_ranges.len() + other_graphs.len()) as u64;
        if more != 0 {
            footer.push(format!("and {} more; --top N shows more", grouped(more)));
        }
        if summary.unranged_ns != 0 && !ranges.is_empty() {
            footer.push(format!("{} of GPU time is in no range", duration(summary.unranged_ns)));
        }
        if footer.is_empty() {
            return Ok(());
        }
        writeln!(self.out, "{}", self.terminal.paint(Style::Dim, &footer.join(". ")))
    }
}
