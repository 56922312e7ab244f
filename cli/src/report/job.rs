//! Faults and hangs, what is unfinished, and the table of collectives.

use super::screen::Screen;
use crate::overview::{label, short_label};
use crate::terminal::{Style, Table};
use crate::text::{counted, duration, grouped, percent, ranks_in_words, size};
use ringtrace_analysis::report::{Summary, ThreadRow, UnfinishedRow};
use ringtrace_analysis::schema::KernelState;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// The rows of each part, unless `--top` says otherwise.
const FAULTS: usize = 3;
const UNFINISHED: usize = 10;
const THREADS: usize = 6;
const COLLECTIVES: usize = 4;

/// The rows that have the same `key`. Those of the fewest processes come first, since in a hang
/// the odd one out is the one to look at.
fn alike<'a, R, K: Ord>(
    rows: &'a [R],
    key: impl Fn(&'a R) -> K,
    process: impl Fn(&R) -> usize,
) -> Vec<(BTreeSet<usize>, Vec<&'a R>)> {
    let mut groups = BTreeMap::<K, (BTreeSet<usize>, Vec<&R>)>::new();
    for row in rows {
        let (processes, rows) = groups.entry(key(row)).or_default();
        processes.insert(process(row));
        rows.push(row);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|(processes, _)| processes.len());
    groups
}

/// Such as `ranks 0,1,3-7`, `PID 4711` or `3 processes`.
fn who(summary: &Summary, processes: &BTreeSet<usize>) -> String {
    let ranks: Option<BTreeSet<_>> = processes.iter().map(|&it| summary.process(it).rank).collect();
    match (ranks, processes.first()) {
        (Some(ranks), _) => ranks_in_words(&ranks),
        (None, Some(&only)) if processes.len() == 1 => short_label(summary.process(only)),
        _ => counted(processes.len() as u64, "process"),
    }
}

impl Screen<'_> {
    pub(super) fn write_alarms(&mut self) -> io::Result<()> {
        let job = &self.summary.job;
        let (shown, rest) = self.split(&job.faults, FAULTS);
        for fault in shown {
            self.terminal.write_sentence(&mut self.out, (Style::Red, "Fault:"), &fault.text)?;
        }
        if !rest.is_empty() {
            self.write_rest(&counted(rest.len() as u64, "later fault"))?;
        }
        if let Some(hang) = &job.hang {
            let until = if hang.aborted { ", until ncclCommAbort" } else { "" };
            let title = format!("Hung for {}{until}:", duration(hang.stalled_ns));
            self.terminal.write_sentence(&mut self.out, (Style::Red, &title), &hang.text)?;
        }
        if job.hang.is_some() || !shown.is_empty() {
            writeln!(self.out)?;
        }
        Ok(())
    }

    pub(super) fn write_collectives(&mut self) -> io::Result<()> {
        let (shown, rest) = self.split(&self.summary.job.collectives, COLLECTIVES);
        if shown.is_empty() {
            return Ok(());
        }
        let table = Table::new(shown, "Collective", |row| row.operation.clone())
            .figure("Size", |row| size(row.bytes))
            .figure("Ranks", |row| grouped(row.rank_count.into()))
            .figure("Calls", |row| grouped(row.calls))
            .figure(
                "Total",
                |row| if row.total_ns == 0 { "-".into() } else { duration(row.total_ns) },
            )
            .figure("Waiting", |row| {
                row.waiting_ns
                    .map_or("-".into(), |ns| percent(ns as f64 / row.total_ns.max(1) as f64))
            })
            .figure("Bus bandwidth", |row| {
                row.bus_bytes_per_second.map_or("-".into(), |it| size(it) + "/s")
            });
        self.write_table(table)?;
        if rest.is_empty() {
            return Ok(());
        }
        self.write_rest(&format!("{} more", grouped(rest.len() as u64)))
    }

    /// The kernels, and where the threads are.
    pub(super) fn write_unfinished(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let is_in_call = summary.job.threads.iter().any(|row| !row.calls.is_empty());
        if !summary.unfinished.is_empty() {
            self.write_unfinished_kernels()?;
        }
        if is_in_call || summary.job.hang.is_some() || !summary.unfinished.is_empty() {
            self.write_threads()?;
        }
        Ok(())
    }

    fn write_unfinished_kernels(&mut self) -> io::Result<()> {
        let (summary, terminal) = (self.summary, self.terminal);
        let title = format!("{} not seen to finish:", counted(summary.unfinished_count, "kernel"));
        writeln!(self.out, "\n{}", terminal.paint(Style::Bold, &title))?;
        let from = |row: &UnfinishedRow| {
            row.site.as_ref().map(|line| format!(", from {line}")).unwrap_or_default()
        };
        let mut groups = alike(
            &summary.unfinished,
            |row| (&row.symbol, row.state, &row.behind, from(row)),
            |row| row.process,
        );
        groups.sort_by_key(|(_, rows)| rows[0].state);
        let (shown, _) = self.split(&groups, UNFINISHED);
        for (processes, rows) in shown {
            let place = match rows[..] {
                [row] => {
                    format!("queue {} of {}", row.kernel.queue, label(summary.process(row.process)))
                }
                _ => who(summary, processes),
            };
            let times = if rows.len() == processes.len() {
                String::new()
            } else {
                format!(" ×{}", grouped(rows.len() as u64))
            };
            let longest = rows.iter().max_by_key(|row| row.for_ns).unwrap_or(&rows[0]);
            let (from, standing) = (from(longest), self.standing(longest));
            let rest =
                terminal.paint(Style::Plain, &format!("{times}{from}, {standing}, on {place}"));
            let columns = terminal.columns.saturating_sub(rest.chars().count() + 2).max(32);
            writeln!(
                self.out,
                "  {}{rest}",
                terminal.name(&self.kernel_name(&longest.symbol), columns)
            )?;
        }
        let listed: usize = shown.iter().map(|(_, rows)| rows.len()).sum();
        match summary.unfinished_count - listed as u64 {
            0 => Ok(()),
            more => writeln!(self.out, "  and {} more", grouped(more)),
        }
    }

    fn standing(&self, row: &UnfinishedRow) -> String {
        let time = duration(row.for_ns);
        match (row.state, &row.behind) {
            (_, Some(first)) => {
                format!("behind {} for {time}", self.terminal.name(&self.kernel_name(first), 32))
            }
            (KernelState::Running, _) => format!("running for {time}"),
            (KernelState::FirstInQueue, _) => {
                format!("running or waiting for another stream for {time}")
            }
            _ => "whose end may not have been recorded".into(),
        }
    }

    fn write_threads(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let names = |row: &ThreadRow| {
            row.calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>().join(" > ")
        };
        let groups =
            alike(&summary.job.threads, |row| (&row.ranges, names(row)), |row| row.process);
        let (shown, rest) = self.split(&groups, THREADS);
        if shown.is_empty() {
            return Ok(());
        }
        let table = Table::new(shown, "Open ranges", |(_, rows)| match rows[0].path() {
            path if path.is_empty() => "-".into(),
            path => path,
        });
        let table = table
            .text("In the call", Style::Plain, |(_, rows)| names(rows[0]))
            .figure("For", |(_, rows)| {
                let longest =
                    rows.iter().filter_map(|row| row.calls.first()).map(|call| call.for_ns).max();
                longest.map(duration).unwrap_or_default()
            })
            .text("Thread", Style::Plain, |(processes, rows)| match rows[..] {
                [row] => format!("{} of {}", row.thread, who(summary, processes)),
                _ => format!(
                    "{} of {}",
                    counted(rows.len() as u64, "thread"),
                    who(summary, processes)
                ),
            });
        self.write_table(table)?;
        if rest.is_empty() {
            return Ok(());
        }
        self.write_rest(&format!("{} more", grouped(rest.len() as u64)))
    }
}
