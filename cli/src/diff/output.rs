//! A comparison, for people.

use super::Arguments;
use crate::terminal::{Style, Table, Terminal};
use crate::text::{duration, grouped};
use ringtrace_analysis::diff::{Comparison, Figure, Regression, Row, Side, Verdict};
use std::io::{self, Write};

/// The regressions that are spelt out on the screen, and the width of a name in one.
const MAX_LISTED: usize = 20;
const NAME_COLUMNS: usize = 50;

pub(super) fn write_text(
    comparison: &Comparison<'_>,
    arguments: &Arguments,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Comparison { rows, notes, .. } = comparison;
    let terminal = Terminal::of(&io::stdout(), arguments.full_names);
    let changed = &rows[..rows.partition_point(|row| row.verdict != Verdict::Unchanged)];
    if !changed.is_empty() {
        table(changed, arguments).write(&terminal, out)?;
        writeln!(out)?;
    }
    let regressions = comparison.regressions(arguments.full_names);
    for Regression { kind, name, reason } in regressions.iter().take(MAX_LISTED) {
        let text = format!("{kind} {}: {reason}", terminal.name(name, NAME_COLUMNS));
        terminal.write_sentence(out, (Style::Red, "regression:"), &text)?;
    }
    if regressions.len() > MAX_LISTED {
        let more = grouped((regressions.len() - MAX_LISTED) as u64);
        writeln!(out, "and {more} more; --json lists all")?;
    }
    let count = |verdict| rows.iter().filter(|row| row.verdict == verdict).count();
    let counts = Verdict::ALL.map(|verdict| format!("{} {}", count(verdict), verdict.name()));
    let (style, result) =
        if regressions.is_empty() { (Style::Green, "Passed:") } else { (Style::Red, "Failed:") };
    let by = arguments.by.map(|by| format!("by {}, ", by.name())).unwrap_or_default();
    let text = format!("{} ({by}beyond {}%)", counts.join(", "), arguments.threshold);
    terminal.write_sentence(out, (style, result), &text)?;
    notes.iter().try_for_each(|note| terminal.write_sentence(out, (Style::Yellow, "note:"), note))
}

fn table<'r, 'a>(rows: &'r [Row<'a>], arguments: &Arguments) -> Table<'r, Row<'a>> {
    let by = arguments.by.unwrap_or(Figure::P50);
    let figure =
        |side: Option<Side<'_>>| side.and_then(|it| by.of(it.times)).map_or("-".into(), duration);
    Table::new(rows, "Name", |row| row.name(arguments.full_names))
        .text("Kind", Style::Dim, |row| row.kind.name().into())
        .figure(&format!("{} in A", by.name()), |row| figure(row.sides[0]))
        .figure(&format!("{} in B", by.name()), |row| figure(row.sides[1]))
        .figure("Change", |row| {
            row.change_percent(by).map(|it| format!("{it:+.1}%")).unwrap_or_default()
        })
        .text("", Style::Bold, |row| row.verdict.name().into())
        .figure("Calls", |row| match row.calls() {
            [before, after] if before == after => grouped(before),
            [before, after] => format!("{} → {}", grouped(before), grouped(after)),
        })
        .if_room()
        .figure("Total", |row| {
            let sign = if row.total_change_ns() < 0 { '-' } else { '+' };
            format!("{sign}{}", duration(row.total_change_ns().unsigned_abs() as u64))
        })
        .if_room()
}
