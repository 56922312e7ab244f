//! `ringtrace diff`. `docs/diff.md` is its manual.

mod output;

use crate::filter::parse_time;
use crate::{is_closed_pipe, report, say};
use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ringtrace_analysis::diff::{Comparison, Criteria, Diff, Figure, Run, check_filters};
use ringtrace_analysis::schema::Report;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const MAX_FILE_BYTES: u64 = 256 << 20;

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
    #[arg(long, value_name = "FIGURE", value_parser = figure_parser())]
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

fn figure_parser() -> impl TypedValueParser<Value = Figure> {
    let named = |name: String| Figure::ALL.into_iter().find(|figure| figure.name() == name);
    PossibleValuesParser::new(Figure::ALL.map(Figure::name))
        .try_map(move |name| named(name).ok_or("no such figure"))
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
    let runs = [read_run(before, options)?, read_run(after, options)?];
    check_filters(&runs, &options.filter.filter())?;
    let Arguments { threshold, min_change, by, .. } = *arguments;
    let criteria = Criteria { threshold, min_change, by };
    let comparison = Comparison::of(&runs, &criteria);
    let mut out = BufWriter::new(io::stdout().lock());
    let written = if arguments.json {
        writeln!(out, "{}", crate::text::json(&Diff::of(&comparison, &criteria)))
    } else {
        output::write_text(&comparison, arguments, &mut out)
    };
    // The verdict stands even if nobody reads to the end.
    match written.and_then(|()| out.flush()).map_err(anyhow::Error::from) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(comparison.has_regression()),
    }
}

fn read_run(path: &Path, options: &report::Options) -> Result<Run> {
    let shown = path.display();
    let report = match path.metadata() {
        Ok(found) if !found.is_dir() => read_saved(path).with_context(|| {
            format!("{shown} is neither a trace's folder nor what `ringtrace report --json` prints")
        })?,
        _ => Report::from(&options.summarize(path)?),
    };
    Run::new(shown.to_string(), report)
}

fn read_saved(path: &Path) -> Result<Report> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
    Ok(serde_json::from_str(&crate::counters::decode_text(&bytes))?)
}
