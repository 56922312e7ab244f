//! `report --memory`: who holds what, what grows, and what failed.

use super::headlines;
use super::screen::Screen;
use crate::overview::short_label;
use crate::terminal::{Style, Table};
use crate::text::{counted, grouped, moment, size};
use ringtrace_analysis::report::{Failure, Holding, device_name, in_range};
use std::cmp::Reverse;
use std::io::{self, Write};

const HOLDERS: usize = 20;
const FAILURES: usize = 5;

impl Screen<'_> {
    pub(super) fn write_memory(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let mut failures: Vec<_> = summary.failures.iter().collect();
        failures.sort_by_key(|failure| failure.at_ns);
        let (shown, rest) = self.split(&failures, FAILURES);
        for failure in shown {
            let text = self.describe(failure);
            self.terminal.write_sentence(&mut self.out, (Style::Red, "Failed:     "), &text)?;
        }
        if !rest.is_empty() {
            self.write_rest(&format!("failures in {}", counted(rest.len() as u64, "other place")))?;
        }
        let Some(peaks) = headlines::peak_memory(summary) else {
            return writeln!(
                self.out,
                "\nNo allocation was recorded. `record --trace` must have alloc."
            );
        };
        self.terminal.write_sentence(&mut self.out, (Style::Bold, "Peak memory:"), &peaks)?;

        let mut rows: Vec<_> = summary.holdings.iter().collect();
        rows.sort_by_key(|row| (row.growth.is_none(), Reverse(row.bytes.max(row.at_peak_bytes))));
        let (shown, rest) = self.split(&rows, HOLDERS);
        let name = |row: &&Holding| row.range.clone().unwrap_or("(no range)".into());
        let table = Table::new(shown, "Allocated in", name)
            .text("Of", Style::Plain, |row| self.process_name(row.process))
            .text("On", Style::Plain, |row| device_name(row.device))
            .figure("At the peak", |row| size(row.at_peak_bytes))
            .figure("At the end", |row| size(row.bytes))
            .text("Grows by", Style::Red, |row| match row.growth {
                Some(it) => {
                    let at = row
                        .growing_site
                        .as_ref()
                        .map(|line| format!(", at {line}"))
                        .unwrap_or_default();
                    format!(
                        "{} each time, {} times{at}",
                        size(it.bytes / it.steps),
                        grouped(it.steps)
                    )
                }
                None => String::new(),
            });
        self.write_table(table)?;
        if !rest.is_empty() {
            self.write_rest(&format!("{} more", rest.len()))?;
        }
        Ok(())
    }

    /// Empty if there is only one.
    fn process_name(&self, process: usize) -> String {
        match self.summary.overview.processes.len() {
            1 => String::new(),
            _ => short_label(self.summary.process(process)),
        }
    }

    fn describe(&self, failure: &Failure) -> String {
        let mut text = failure.function.clone();
        if let Some(bytes) = failure.asked_bytes {
            text += &format!(" of {}", size(bytes));
        }
        let at = moment(self.summary.since_start(failure.at_ns));
        text += &format!(" {} at {at}", in_range(failure.range.as_deref()));
        if let Some(line) = &failure.site {
            text += &format!(" from {line}");
        }
        if self.summary.overview.processes.len() > 1 {
            text += &format!(" by {}", self.process_name(failure.process));
        }
        if failure.count > 1 {
            text += &format!(", the first of {}", grouped(failure.count));
        }
        let held = failure.held.iter().map(|Holding { range, device, bytes, .. }| {
            format!("{} on {} {}", size(*bytes), device_name(*device), in_range(range.as_deref()))
        });
        match held.collect::<Vec<_>>().join(", ").as_str() {
            "" => text,
            held => format!("{text}. Held then: {held}"),
        }
    }
}
