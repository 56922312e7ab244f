//! rocprofv3's statistics files.

use super::file::{CsvFile, Optional, Text};
use crate::export::stats::Figures;
use anyhow::Result;
use std::cmp::Reverse;
use std::path::Path;

const HEADINGS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";

/// Writes the rows, the longest total first. `is_exact` gives only rocprofv3's columns.
pub(super) fn write(path: &Path, mut rows: Vec<(&str, &Figures)>, is_exact: bool) -> Result<()> {
    rows.sort_unstable_by_key(|&(name, figures)| (Reverse(figures.total_ns), name));
    let all_ns: f64 = rows.iter().map(|(_, figures)| figures.total_ns as f64).sum();
    let mut file =
        CsvFile::bare(path, HEADINGS.split(',').chain((!is_exact).then_some("Simulated")))?;
    for (name, it) in rows {
        // rocprofv3's readers want a number even where no call has a duration.
        let extremes_ns = it.extremes_ns.or(is_exact.then_some((0, 0)));
        file.cells([
            &Text(name) as &dyn std::fmt::Display,
            &it.calls,
            &it.total_ns,
            &format!("{:.6}", it.mean_ns()),
            &format!("{:.4}", 100.0 * it.total_ns as f64 / all_ns.max(1.0)),
            &Optional(extremes_ns.map(|(min, _)| min)),
            &Optional(extremes_ns.map(|(_, max)| max)),
            &format!("{:.6}", it.deviation_ns()),
        ])?;
        file.cells((!is_exact).then_some(u8::from(it.simulated)))?;
        file.bare_row(&[])?;
    }
    file.finish()
}
