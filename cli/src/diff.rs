//! `ringtrace diff`: what got slower or faster between two traces.

use crate::filter::{Filter, parse_time};
use crate::report::{Durations, Summary};
use crate::terminal::{Style, Table, Terminal};
use crate::text::{demangled, demangled_briefly, duration, grouped};
use crate::{is_closed_pipe, say};
use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The exit codes are those of diff(1).
const SLOWER: u8 = 1;
const TROUBLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if anything got slower, and with 2 if it cannot compare.")]
pub(crate) struct Arguments {
    /// The folder of the trace to compare with
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The folder of the new trace
    #[arg(value_name = "B")]
    after: PathBuf,

    /// A change counts if it is larger than this
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = parse_percent)]
    threshold: f64,

    /// And if it is at least this long, such as 5us
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = parse_change)]
    min_change: u64,

    /// The figure to compare
    #[arg(long, value_name = "FIGURE", default_value = "p50")]
    by: Figure,

    /// Print JSON, with the unchanged rows too
    #[arg(long)]
    json: bool,

    /// Show whole names, with their parameters
    #[arg(long)]
    full_names: bool,

    #[command(flatten)]
    filter: Filter,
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

#[derive(Clone, Copy, ValueEnum)]
enum Figure {
    P50,
    P99,
    Mean,
    Total,
}

impl Figure {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// `None` if no call was timed.
    fn of(self, durations: &Durations) -> Option<u64> {
        (durations.count != 0).then(|| match self {
            Self::P50 => durations.percentile(50),
            Self::P99 => durations.percentile(99),
            Self::Mean => durations.total_ns / durations.count,
            Self::Total => durations.total_ns,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Slower,
    Faster,
    Appeared,
    Vanished,
    Unchanged,
}

impl Verdict {
    const ALL: [Self; 5] =
        [Self::Slower, Self::Faster, Self::Appeared, Self::Vanished, Self::Unchanged];

    fn name(self) -> &'static str {
        ["slower", "faster", "appeared", "vanished", "unchanged"][self as usize]
    }
}

/// A kernel, range or graph in one of the traces.
#[derive(Clone, Copy)]
struct Side {
    calls: u64,
    total_ns: u64,
    figure_ns: Option<u64>,
}

struct Row<'a> {
    kind: &'static str,
    /// For a kernel, its symbol.
    key: &'a str,
    sides: [Option<Side>; 2],
    verdict: Verdict,
}

impl Row<'_> {
    fn name(&self, whole: bool) -> String {
        match (self.kind, whole) {
            ("kernel", true) => demangled(self.key),
            ("kernel", false) => demangled_briefly(self.key),
            _ => self.key.into(),
        }
    }

    fn change_percent(&self) -> Option<f64> {
        let [before, after] = figures(self.sides)?.map(|ns| ns as f64);
        Some(100.0 * (after - before) / before.max(1.0))
    }

    fn total_change_ns(&self) -> i128 {
        let [before, after] = self.sides.map(|side| side.map_or(0, |it| i128::from(it.total_ns)));
        after - before
    }
}

fn figures([before, after]: [Option<Side>; 2]) -> Option<[u64; 2]> {
    Some([before?.figure_ns?, after?.figure_ns?])
}

pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    match compare(arguments) {
        Ok(false) => ExitCode::SUCCESS,
        Ok(true) => ExitCode::from(SLOWER),
        Err(error) => {
            say(format_args!("{error:#}"));
            ExitCode::from(TROUBLE)
        }
    }
}

/// Returns whether anything got slower.
fn compare(arguments: &Arguments) -> Result<bool> {
    let folders = [&arguments.before, &arguments.after];
    let summaries = [read(folders[0], &arguments.filter)?, read(folders[1], &arguments.filter)?];
    let rows = rows_of(&summaries, arguments);
    let mut notes = Vec::new();
    for (folder, summary) in folders.iter().zip(&summaries) {
        notes.extend(summary.notes().iter().map(|note| format!("{}: {note}", folder.display())));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let written = if arguments.json {
        writeln!(out, "{}", crate::text::json(&as_json(&rows, &notes, arguments)))
    } else {
        write_text(&rows, &notes, arguments, &mut out)
    };
    // The verdict stands even if nobody reads to the end.
    match written.and_then(|()| out.flush()).map_err(anyhow::Error::from) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(rows.iter().any(|row| row.verdict == Verdict::Slower)),
    }
}

/// An empty trace is refused, or a run that traced nothing would pass as no slower.
fn read(folder: &Path, filter: &Filter) -> Result<Summary> {
    let summary = Summary::of(folder, filter)?;
    let folder = folder.display();
    ensure!(
        !summary.kernels.is_empty() || !summary.ranges.is_empty(),
        "{folder} has no kernel or range to compare: see `ringtrace report {folder}`, and check \
         any filters"
    );
    Ok(summary)
}

/// By verdict, and then by how much their total time changed.
fn rows_of<'a>(summaries: &'a [Summary; 2], arguments: &Arguments) -> Vec<Row<'a>> {
    let mut found = BTreeMap::<_, [Option<Side>; 2]>::new();
    for (side, summary) in summaries.iter().enumerate() {
        let kernels =
            summary.kernels.iter().map(|it| ("kernel", &it.symbol, it.calls, &it.durations));
        let regions = [("range", &summary.ranges), ("graph", &summary.graphs)].into_iter();
        let regions = regions.flat_map(|(kind, rows)| {
            rows.iter().map(move |it| (kind, &it.name, it.durations.count, &it.durations))
        });
        for (kind, key, calls, durations) in kernels.chain(regions) {
            let (total_ns, figure_ns) = (durations.total_ns, arguments.by.of(durations));
            found.entry((kind, &**key)).or_default()[side] =
                Some(Side { calls, total_ns, figure_ns });
        }
    }
    let row = |((kind, key), sides)| Row { kind, key, sides, verdict: verdict(sides, arguments) };
    let mut rows: Vec<_> = found.into_iter().map(row).collect();
    rows.sort_by_key(|row| (row.verdict, Reverse(row.total_change_ns().abs())));
    rows
}

fn verdict(sides: [Option<Side>; 2], arguments: &Arguments) -> Verdict {
    let counts = |before: u64, change: u64| {
        change >= arguments.min_change
            && 100.0 * change as f64 > arguments.threshold * before as f64
    };
    match (sides, figures(sides)) {
        ([None, _], _) => Verdict::Appeared,
        ([_, None], _) => Verdict::Vanished,
        (_, Some([before, after])) if counts(before, before.abs_diff(after)) => {
            if after > before {
                Verdict::Slower
            } else {
                Verdict::Faster
            }
        }
        _ => Verdict::Unchanged,
    }
}

fn write_text(
    rows: &[Row<'_>],
    notes: &[String],
    arguments: &Arguments,
    out: &mut dyn Write,
) -> io::Result<()> {
    let terminal = Terminal::of(&io::stdout(), arguments.full_names);
    let by = arguments.by.name();
    let figure = |side: Option<Side>| side.and_then(|it| it.figure_ns).map_or("-".into(), duration);
    let changed = &rows[..rows.partition_point(|row| row.verdict != Verdict::Unchanged)];
    if !changed.is_empty() {
        Table::new(changed, "Name", |row| row.name(arguments.full_names))
            .text("Kind", Style::Dim, |row| row.kind.into())
            .figure(&format!("{by} in A"), |row| figure(row.sides[0]))
            .figure(&format!("{by} in B"), |row| figure(row.sides[1]))
            .figure("Change", |row| {
                row.change_percent().map(|it| format!("{it:+.1}%")).unwrap_or_default()
            })
            .text("", Style::Bold, |row| row.verdict.name().into())
            .figure("Calls", |row| match row.sides.map(|side| side.map_or(0, |it| it.calls)) {
                [before, after] if before == after => grouped(before),
                [before, after] => format!("{} → {}", grouped(before), grouped(after)),
            })
            .if_room()
            .figure("Total", |row| {
                let sign = if row.total_change_ns() < 0 { '-' } else { '+' };
                format!("{sign}{}", duration(row.total_change_ns().unsigned_abs() as u64))
            })
            .if_room()
            .write(&terminal, out)?;
        writeln!(out)?;
    }
    let count = |verdict| rows.iter().filter(|row| row.verdict == verdict).count();
    let counts =
        Verdict::ALL.map(|verdict| format!("{} {}", count(verdict), verdict.name())).join(", ");
    let style = if count(Verdict::Slower) == 0 { Style::Green } else { Style::Red };
    writeln!(out, "{} (by {by}, beyond {}%)", terminal.paint(style, &counts), arguments.threshold)?;
    notes.iter().try_for_each(|note| terminal.write_sentence(out, (Style::Yellow, "note:"), note))
}

fn as_json(rows: &[Row<'_>], notes: &[String], arguments: &Arguments) -> Value {
    let side =
        |it: Side| json!({"calls": it.calls, "total_ns": it.total_ns, "figure_ns": it.figure_ns});
    let row = |row: &Row<'_>| {
        json!({
            "kind": row.kind,
            "name": row.name(true),
            "verdict": row.verdict.name(),
            "change_percent": row.change_percent(),
            "a": row.sides[0].map(side),
            "b": row.sides[1].map(side),
        })
    };
    json!({
        "by": arguments.by.name(),
        "threshold_percent": arguments.threshold,
        "rows": rows.iter().map(row).collect::<Value>(),
        "notes": notes,
    })
}
