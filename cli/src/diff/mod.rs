//! `ringtrace diff`: whether one run is worse than another. `docs/diff.md` is its manual.

mod output;
mod rows;
mod run;
mod timing;
mod work;

use crate::filter::parse_time;
use crate::text::duration;
use crate::{is_closed_pipe, report, say};
use anyhow::{Result, ensure};
use rows::{Figure, Row, Verdict};
use run::Run;
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use timing::Limits;

/// The exit codes are those of diff(1).
const WORSE: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 on a regression, and with 2 if it cannot compare.")]
pub(crate) struct Arguments {
    /// The baseline: a trace's folder, or a saved `report --json`
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The new run, in either form
    #[arg(value_name = "B")]
    after: PathBuf,

    /// A change counts if it is larger than this
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = parse_percent)]
    threshold: f64,

    /// And if it is at least this long, such as 5us
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_change)]
    min_change: u64,

    /// Compare only this figure of each row, with no allowance for noise
    #[arg(long, value_name = "FIGURE")]
    by: Option<Figure>,

    /// Print JSON, with the unchanged rows too
    #[arg(long)]
    json: bool,

    /// Show whole names, with their parameters
    #[arg(long)]
    full_names: bool,

    #[command(flatten)]
    options: report::Options,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    percent.filter(|it| it.is_finite() && *it >= 0.0).ok_or("give a percentage, such as 5 or 2.5%")
}

/// A bare number would be seconds, which no kernel's change reaches, so every run would pass.
fn parse_change(text: &str) -> Result<u64, String> {
    match parse_time(text)? {
        1.. if !text.contains(char::is_alphabetic) => Err("give its unit, such as 5us".into()),
        ns => Ok(ns),
    }
}

/// A reason to fail.
#[derive(Clone)]
struct Regression {
    kind: &'static str,
    name: String,
    reason: String,
}

struct Comparison<'a> {
    /// By verdict, and then by how much their total time changed.
    rows: Vec<Row<'a>>,
    /// Those that belong to no row.
    other_regressions: Vec<Regression>,
    notes: Vec<String>,
}

impl<'a> Comparison<'a> {
    fn of(runs: &'a [Run; 2], arguments: &Arguments) -> Self {
        let mut notes = Vec::new();
        for (path, run) in [&arguments.before, &arguments.after].iter().zip(runs) {
            notes.extend(run.notes.iter().map(|note| format!("{}: {note}", path.display())));
        }
        let mut rows = Row::pair(runs);
        let mut other_regressions = Vec::new();
        if let Some(by) = arguments.by {
            rows.iter_mut().for_each(|row| judge_by(by, row, arguments));
        } else {
            let limits =
                Limits::new(runs, &rows, arguments.threshold / 100.0, arguments.min_change);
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

    fn regressions(&self, whole_names: bool) -> Vec<Regression> {
        let of_row = |row: &Row<'_>| {
            let reason = row.reason.clone()?;
            Some(Regression { kind: row.kind.name(), name: row.name(whole_names), reason })
        };
        self.other_regressions.iter().cloned().chain(self.rows.iter().filter_map(of_row)).collect()
    }

    fn has_regression(&self) -> bool {
        !self.other_regressions.is_empty() || self.rows.iter().any(|row| row.reason.is_some())
    }
}

fn judge_by(by: Figure, row: &mut Row<'_>, arguments: &Arguments) {
    let Some([before, after]) = row.figures(by) else { return };
    let change = before.abs_diff(after);
    if change < arguments.min_change || 100.0 * change as f64 <= arguments.threshold * before as f64
    {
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

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    match compare(arguments) {
        Ok(false) => ExitCode::SUCCESS,
        Ok(true) => ExitCode::from(WORSE),
        Err(error) => {
            say(format_args!("{error:#}"));
            ExitCode::from(TROUBLE)
        }
    }
}

/// Returns whether there is a regression.
fn compare(arguments: &Arguments) -> Result<bool> {
    let Arguments { before, after, options, .. } = arguments;
    let runs = [Run::read(before, options)?, Run::read(after, options)?];
    check_filters(&runs, arguments)?;
    let comparison = Comparison::of(&runs, arguments);
    let mut out = BufWriter::new(io::stdout().lock());
    let written = if arguments.json {
        writeln!(out, "{}", crate::text::json(&output::as_json(&comparison, arguments)))
    } else {
        output::write_text(&comparison, arguments, &mut out)
    };
    // The verdict stands even if nobody reads to the end.
    match written.and_then(|()| out.flush()).map_err(anyhow::Error::from) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(comparison.has_regression()),
    }
}

/// A saved report cannot be filtered again, and a part of one run is no match for all of another.
fn check_filters([before, after]: &[Run; 2], arguments: &Arguments) -> Result<()> {
    let given = arguments.options.filter.options();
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
