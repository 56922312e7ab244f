//! rocprofv3's statistics files.

use super::file::{CsvFile, Optional, Text};
use crate::export::stats::Figures;
use anyhow::Result;
use std::cmp::Reverse;
use std::path::Path;

const HEADINGS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";

/// Writes the rows, the longest total first. `is_exact` leaves out the column that is ours.
pub(super) fn write(path: &Path, mut rows: Vec<(&str, &Figures)>, is_exact: bool) -> Result<()> {
    rows.sort_unstable_by_key(|&(name, figures)| (Reverse(figures.total_ns), name));
    let all_ns: f64 = rows.iter().map(|(_, figures)| figures.total_ns as f64).sum();
    let mut file =
        CsvFile::bare(path, HEADINGS.split(',').chain((!is_exact).then_some("Simulated")))?;
    for (name, it) in rows {
        file.cells([
            &Text(name) as &dyn std::fmt::Display,
            &it.calls,
            &it.total_ns,
            &format!("{:.6}", it.mean_ns()),
            &format!("{:.4}", 100.0 * it.total_ns as f64 / all_ns.max(1.0)),
            &Optional(it.extremes_ns.map(|(least, _)| least)),
            &Optional(it.extremes_ns.map(|(_, most)| most)),
            &format!("{:.6}", it.deviation_ns()),
        ])?;
        file.cells((!is_exact).then_some(u8::from(it.simulated)))?;
        file.bare_row(&[])?;
    }
    file.finish()
}
