//! What `diff --json` prints. It is a stable interface, which `docs/diff.md` describes.

use super::{Comparison, Criteria, Figure, Regression, Row, Side};
use serde::Serialize;

#[derive(Serialize)]
pub struct Diff<'a> {
    by: &'static str,
    threshold_percent: f64,
    rows: Vec<DiffRow>,
    regressions: Vec<Regression>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct DiffRow {
    kind: &'static str,
    name: String,
    verdict: &'static str,
    change_percent: Option<f64>,
    a: Option<DiffSide>,
    b: Option<DiffSide>,
}

#[derive(Serialize)]
struct DiffSide {
    calls: u64,
    total_ns: u64,
    figure_ns: Option<u64>,
}

impl<'a> Diff<'a> {
    pub fn of(comparison: &'a Comparison<'_>, criteria: &Criteria) -> Self {
        let by = criteria.by.unwrap_or(Figure::P50);
        let side = |Side { times, .. }: Side<'_>| DiffSide {
            calls: times.calls,
            total_ns: times.total_ns,
            figure_ns: by.of(times),
        };
        let row = |row: &Row<'_>| DiffRow {
            kind: row.kind.name(),
            name: row.name(true),
            verdict: row.verdict.name(),
            change_percent: row.change_percent(by),
            a: row.sides[0].map(side),
            b: row.sides[1].map(side),
        };
        Self {
            by: by.name(),
            threshold_percent: criteria.threshold,
            rows: comparison.rows.iter().map(row).collect(),
            regressions: comparison.regressions(true),
            notes: &comparison.notes,
        }
    }
}
