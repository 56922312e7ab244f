//! The report for people: which parts it has, and how they fit one screen.

use super::headlines;
use crate::terminal::{Style, Table, Terminal};
use crate::text::{demangled, demangled_briefly};
use ringtrace_analysis::report::{Conclusion, Summary};
use std::io::{self, Write};

/// The lines of one screen.
const LINES: usize = 50;

/// The rows that give way until the report fits one screen.
#[derive(Clone, Copy)]
struct Rows {
    findings: usize,
    ranges: usize,
    calls: usize,
    start_up_gaps: usize,
}

/// From the roomiest to the tightest.
const CHOICES: [Rows; 4] = [
    Rows { findings: 4, ranges: 6, calls: 5, start_up_gaps: 1 },
    Rows { findings: 3, ranges: 6, calls: 3, start_up_gaps: 1 },
    Rows { findings: 3, ranges: 6, calls: 0, start_up_gaps: 0 },
    Rows { findings: 2, ranges: 4, calls: 0, start_up_gaps: 0 },
];

/// A part of the report that a flag shows alone, and in full.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Verdict,
    Calls,
    Memory,
    Lines,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub(super) part: Option<Part>,
    pub(super) top: Option<usize>,
    pub(super) by_grid: bool,
}

pub(super) fn draw(summary: &Summary, terminal: &Terminal, layout: Layout) -> io::Result<Vec<u8>> {
    let conclusion = &Conclusion::of(summary);
    let mut text = Vec::new();
    for rows in CHOICES {
        text = Screen { summary, conclusion, terminal, layout, rows, out: Vec::new() }.write()?;
        let lines = text.iter().filter(|&&byte| byte == b'\n').count();
        if lines <= LINES || layout.part.is_some() || layout.top.is_some() {
            break;
        }
    }
    Ok(text)
}

pub(super) struct Screen<'a> {
    pub(super) summary: &'a Summary,
    conclusion: &'a Conclusion,
    pub(super) terminal: &'a Terminal,
    pub(super) layout: Layout,
    rows: Rows,
    pub(super) out: Vec<u8>,
}

impl Screen<'_> {
    fn write(mut self) -> io::Result<Vec<u8>> {
        let summary = self.summary;
        let notes = summary.notes().into_iter().chain(summary.overview.warnings.iter().cloned());
        let notes: Vec<_> = notes.collect();
        if !summary.overview.processes.is_empty() {
            self.write_alarms()?;
            self.write_heading()?;
            match self.layout.part {
                None => self.write_all_parts()?,
                Some(Part::Verdict) => {
                    self.write_headlines(usize::MAX)?;
                    if self.conclusion.split.is_some() {
                        self.write_splits()?;
                    }
                }
                Some(Part::Calls) if summary.calls.rows().is_empty() => {
                    writeln!(self.out, "\nNo HIP call was recorded.")?;
                }
                Some(Part::Calls) => self.write_calls(usize::MAX)?,
                Some(Part::Lines) => self.write_lines()?,
                Some(Part::Memory) => self.write_memory()?,
            }
            if !notes.is_empty() {
                writeln!(self.out)?;
            }
        }
        for note in &notes {
            self.terminal.write_sentence(&mut self.out, (Style::Yellow, "note:"), note)?;
        }
        Ok(self.out)
    }

    fn write_all_parts(&mut self) -> io::Result<()> {
        self.write_headlines(self.rows.findings)?;
        if self.summary.job.hang.is_some() {
            self.write_unfinished()?;
        }
        self.write_kernels()?;
        self.write_collectives()?;
        self.write_gpus()?;
        self.write_gaps(self.rows.start_up_gaps)?;
        self.write_regions(self.rows.ranges)?;
        self.write_calls(self.rows.calls)?;
        self.write_copies()?;
        self.write_tool_records()?;
        if self.summary.job.hang.is_none() {
            self.write_unfinished()?;
        }
        Ok(())
    }

    fn write_heading(&mut self) -> io::Result<()> {
        let heading = headlines::heading(self.summary);
        let began =
            headlines::began(self.summary).map(|time| format!("at {time}")).unwrap_or_default();
        let fits = heading.chars().count() + began.len() + 2 <= self.terminal.columns;
        let heading = self.terminal.paint(Style::Bold, &heading);
        match began.as_str() {
            "" => writeln!(self.out, "{heading}"),
            _ if fits => writeln!(self.out, "{heading}, {began}"),
            _ => writeln!(self.out, "{heading}\n{began}"),
        }
    }

    fn write_headlines(&mut self, max_findings: usize) -> io::Result<()> {
        for (label, text) in headlines::of(self.summary, self.conclusion, max_findings) {
            self.terminal.write_sentence(&mut self.out, (Style::Bold, label), &text)?;
        }
        Ok(())
    }

    /// The first rows, and the rest.
    pub(super) fn split<'r, R>(&self, rows: &'r [R], usual: usize) -> (&'r [R], &'r [R]) {
        rows.split_at(rows.len().min(self.layout.top.unwrap_or(usual)))
    }

    pub(super) fn write_table<R>(&mut self, table: Table<'_, R>) -> io::Result<()> {
        writeln!(self.out)?;
        table.write(self.terminal, &mut self.out)
    }

    pub(super) fn write_rest(&mut self, rest: &str) -> io::Result<()> {
        let text = format!("and {rest}; --top N shows more");
        writeln!(self.out, "{}", self.terminal.paint(Style::Dim, &text))
    }

    pub(super) fn kernel_name(&self, symbol: &str) -> String {
        if self.terminal.full_names { demangled(symbol) } else { demangled_briefly(symbol) }
    }
}
