//! Whether one run is worse than another. `docs/diff.md` explains the rules.

#![allow(missing_docs)]

mod json;
mod rows;
mod run;
mod timing;
mod work;

use crate::filter::Filter;
use crate::text::duration;
use anyhow::{Result, ensure};
pub use json::Diff;
pub use rows::{Figure, Row, Side, Verdict};
pub use run::Run;
use std::cmp::Reverse;
use timing::Limits;

/// What counts as a change.
pub struct Criteria {
    /// It is larger than this many percent.
    pub threshold: f64,
    /// And it is at least this many nanoseconds.
    pub min_change: u64,
    /// Only this figure of each row is compared, with no allowance for noise.
    pub by: Option<Figure>,
}

/// A reason to fail.
#[derive(Clone, serde::Serialize)]
pub struct Regression {
    pub kind: &'static str,
    pub name: String,
    pub reason: String,
}

pub struct Comparison<'a> {
    /// By verdict, and then by how much their total time changed.
    pub rows: Vec<Row<'a>>,
    /// Those that belong to no row.
    other_regressions: Vec<Regression>,
    pub notes: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn of(runs: &'a [Run; 2], criteria: &Criteria) -> Self {
        let mut notes = Vec::new();
        for run in runs {
            notes.extend(run.report.notes.iter().map(|note| format!("{}: {note}", run.name)));
        }
        let runs = runs.each_ref().map(|run| &run.report);
        let mut rows = Row::pair(runs);
        let mut other_regressions = Vec::new();
        if let Some(by) = criteria.by {
            rows.iter_mut().for_each(|row| judge_by(by, row, criteria));
        } else {
            let limits = Limits::new(runs, &rows, criteria.threshold / 100.0, criteria.min_change);
            rows.iter_mut().for_each(|row| limits.judge(row));
            if runs.iter().all(|run| run.traces("kernel")) {
                work::judge_new_kernels(&mut rows, &limits);
            }
            other_regressions = work::regressions(runs, &rows, &limits);
            if runs.iter().any(|run| run.partial) {
                notes.push(format!(
                    "only a part of a run is here, so counts are compared as if B held {:.2} times \
                     as much of it as A",
                    limits.scale
                ));
            }
        }
        rows.sort_by_key(|row| (row.verdict, Reverse(row.total_change_ns().abs())));
        Self { rows, other_regressions, notes }
    }

    pub fn regressions(&self, whole_names: bool) -> Vec<Regression> {
        let of_row = |row: &Row<'_>| {
            let reason = row.reason.clone()?;
            Some(Regression { kind: row.kind.name(), name: row.name(whole_names), reason })
        };
        self.other_regressions.iter().cloned().chain(self.rows.iter().filter_map(of_row)).collect()
    }

    pub fn has_regression(&self) -> bool {
        !self.other_regressions.is_empty() || self.rows.iter().any(|row| row.reason.is_some())
    }
}

fn judge_by(by: Figure, row: &mut Row<'_>, criteria: &Criteria) {
    let Some([before, after]) = row.figures(by) else { return };
    let change = before.abs_diff(after);
    if change < criteria.min_change || 100.0 * change as f64 <= criteria.threshold * before as f64 {
        return;
    }
    if after < before {
        row.verdict = Verdict::Faster;
        return;
    }
    row.verdict = Verdict::Slower;
    let [before, after] = [before, after].map(duration);
    row.reason = Some(format!("its {} went from {before} to {after}", by.name()));
}

/// A saved report cannot be filtered again, and a part of one run is no match for all of another.
pub fn check_filters(runs: &[Run; 2], filter: &Filter) -> Result<()> {
    let [before, after] = runs.each_ref().map(|run| &run.report);
    let given = filter.options();
    let spelt = |filters: &[String]| match filters {
        [] => "no filter".into(),
        _ => filters.join(" "),
    };
    ensure!(
        before.filters == after.filters && (given.is_empty() || given == before.filters),
        "a saved report keeps the filters that it was made with, so give `report` and `diff` the \
         same ones: A has {}, B has {}, and `diff` was given {}",
        spelt(&before.filters),
        spelt(&after.filters),
        spelt(&given)
    );
    Ok(())
}
