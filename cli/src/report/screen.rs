//! The report for people.

use super::summary::{KernelRow, Summary};
use crate::overview::label;
use crate::text::{counted, demangled_briefly, duration, escaped, grouped, shortened};
use std::io::{self, IsTerminal, Write};
use unicode_width::UnicodeWidthStr;

const MOST_KERNELS: usize = 20;
const MOST_UNFINISHED: usize = 10;
const BAR_COLUMNS: usize = 12;

const BOLD: &str = "1";
const DIM: &str = "2";
const YELLOW: &str = "33";
const CYAN: &str = "36";

pub(super) struct Terminal {
    columns: usize,
    colour: bool,
}

impl Terminal {
    pub(super) fn of_stdout() -> Self {
        let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: `size` is valid for the call, which leaves it alone unless this is a terminal.
        unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
        let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            columns: if size.ws_col == 0 { 120 } else { size.ws_col.into() },
            colour: io::stdout().is_terminal() && !plain,
        }
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

pub(super) fn write(
    summary: &Summary,
    terminal: &Terminal,
    out: &mut impl Write,
) -> io::Result<()> {
    if !summary.overview.processes.is_empty() {
        write_heading(summary, terminal, out)?;
        write_kernels(&summary.kernels, terminal, out)?;
        write_unfinished(summary, terminal, out)?;
    }
    let notes = notes(summary);
    if !notes.is_empty() && !summary.overview.processes.is_empty() {
        writeln!(out)?;
    }
    for note in notes {
        writeln!(out, "{} {}", terminal.paint(YELLOW, "note:"), escaped(&note))?;
    }
    Ok(())
}

fn write_heading(summary: &Summary, terminal: &Terminal, out: &mut impl Write) -> io::Result<()> {
    let overview = &summary.overview;
    let who = match &overview.processes[..] {
        [(info, _)] => escaped(&label(info)),
        all => counted(all.len() as u64, "process"),
    };
    let span = overview.time_range_ns.map(|(first, last)| duration(last.saturating_sub(first)));
    let span = span.map(|span| format!(", {span}")).unwrap_or_default();
    writeln!(out, "{}{span}", terminal.paint(BOLD, &who))?;
    let records = summary.records().filter(|(_, count)| *count != 0);
    let records: Vec<_> =
        records.map(|(name, count)| format!("{} {name}", grouped(count))).collect();
    let records = if records.is_empty() { "none".into() } else { records.join(", ") };
    writeln!(out, "records: {records}; {} dropped\n", grouped(overview.dropped))
}

fn write_kernels(rows: &[KernelRow], terminal: &Terminal, out: &mut impl Write) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(out, "No finished kernel was recorded.");
    }
    let all_ns: f64 = rows.iter().map(|row| row.durations.total_ns as f64).sum();
    let (shown, rest) = rows.split_at(rows.len().min(MOST_KERNELS));
    let names: Vec<_> = shown.iter().map(|row| escaped(&demangled_briefly(&row.symbol))).collect();
    let calls_width = shown.iter().map(|row| grouped(row.calls).len()).fold(5, usize::max);
    let figures = |calls: &str, total: &str, share: &str, bar: &str, p50: &str, p99: &str| {
        format!("  {calls:>calls_width$}  {total:>8}  {share:>6} {bar}  {p50:>8}  {p99:>8}")
    };
    let titles = figures("Calls", "Total", "Share", &" ".repeat(BAR_COLUMNS), "p50", "p99");
    let room = terminal.columns.saturating_sub(titles.len()).max(16);
    let name_width = names.iter().map(|name| name.width()).fold(6, usize::max).min(room);

    writeln!(out, "{}", terminal.paint(BOLD, &format!("{:name_width$}{titles}", "Kernel")))?;
    writeln!(out, "{}", terminal.paint(DIM, &"─".repeat(name_width + titles.len())))?;
    for (row, name) in shown.iter().zip(&names) {
        let name = shortened(name, name_width);
        let share = row.durations.total_ns as f64 / all_ns.max(1.0);
        let figures = figures(
            &grouped(row.calls),
            &duration(row.durations.total_ns),
            &format!("{:.1}%", 100.0 * share),
            &terminal.paint(CYAN, &bar(share)),
            &duration(row.durations.percentile(50)),
            &duration(row.durations.percentile(99)),
        );
        writeln!(out, "{name}{}{figures}", " ".repeat(name_width.saturating_sub(name.width())))?;
    }
    if !rest.is_empty() {
        let rest_ns = rest.iter().map(|row| row.durations.total_ns).fold(0, u64::saturating_add);
        writeln!(out, "and {} more, with {}; --json lists all", rest.len(), duration(rest_ns))?;
    }
    Ok(())
}

/// A share from 0 to 1, in eighths of a column.
fn bar(share: f64) -> String {
    let eighths = (share * 8.0 * BAR_COLUMNS as f64).round() as usize;
    let part = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:BAR_COLUMNS$}", "█".repeat(eighths / 8) + part)
}

fn write_unfinished(
    summary: &Summary,
    terminal: &Terminal,
    out: &mut impl Write,
) -> io::Result<()> {
    if summary.unfinished.is_empty() {
        return Ok(());
    }
    let title = format!("{} not seen to finish:", counted(summary.unfinished_count, "kernel"));
    writeln!(out, "\n{}", terminal.paint(BOLD, &title))?;
    let shown = &summary.unfinished[..summary.unfinished.len().min(MOST_UNFINISHED)];
    for row in shown {
        let process = escaped(&label(&summary.overview.processes[row.process].0));
        let place = format!(", on queue {} of {process}", row.kernel.queue);
        let room = terminal.columns.saturating_sub(place.width() + 2).max(24);
        writeln!(out, "  {}{place}", shortened(&escaped(&demangled_briefly(&row.symbol)), room))?;
    }
    match summary.unfinished_count - shown.len() as u64 {
        0 => Ok(()),
        more => writeln!(out, "  and {} more", grouped(more)),
    }
}

fn notes(summary: &Summary) -> Vec<String> {
    let mut notes = summary.overview.notes();
    if summary.untimed != 0 {
        let kernels = counted(summary.untimed, "kernel");
        notes.push(format!("untimed: {kernels}, counted among the calls but not in the times"));
    }
    if summary.repaired != 0 {
        let kernels = counted(summary.repaired, "kernel");
        notes.push(format!("repaired: {kernels}, moved in time to fit the host's clock"));
    }
    if summary.unfinished_count != 0 && summary.overview.dropped != 0 {
        notes.push("a kernel may seem unfinished only because its record was dropped".into());
    }
    notes.extend(summary.overview.warnings.iter().cloned());
    notes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::durations::Durations;

    #[test]
    fn the_table_fits_the_terminal_and_carries_no_control_characters() {
        let row = |symbol: &str, calls: u64, ns: u64| {
            let mut durations = Durations::default();
            (0..calls).for_each(|_| durations.add(ns));
            KernelRow { symbol: symbol.into(), calls, durations }
        };
        let rows = [
            row("_Z5scaleIfEvPT_i", 1500, 2000),
            row("a\x1b[2J_name_that_is_too_long", 1, 1_000_000),
        ];
        let mut out = Vec::new();
        write_kernels(&rows, &Terminal { columns: 78, colour: false }, &mut out).unwrap();
        let expected = "\
Kernel                Calls     Total   Share                    p50       p99
──────────────────────────────────────────────────────────────────────────────
scale<float>          1,500   3.00 ms   75.0% █████████      2.00 µs   2.00 µs
a\\u{1b}[2J_na…o_long      1   1.00 ms   25.0% ███            1.00 ms   1.00 ms
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
