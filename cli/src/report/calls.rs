//! The table of HIP's calls.

use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{duration, grouped};
use ringtrace_analysis::report::CallSum;
use std::io::{self, Write};

impl Screen<'_> {
    /// Shows this many rows, unless `--top` says otherwise.
    pub(super) fn write_calls(&mut self, usual: usize) -> io::Result<()> {
        let rows = self.summary.calls.rows();
        let (shown, rest) = self.split(&rows, usual);
        if shown.is_empty() {
            return Ok(());
        }
        let table = Table::new(shown, "HIP call", |(name, _)| name.to_string())
            .figure("Calls", |(_, sum)| grouped(sum.calls))
            .figure("Total", |(_, sum)| duration(sum.total_ns))
            .figure("Mean", |(_, sum)| duration(sum.total_ns / sum.calls.max(1)))
            .figure("Longest", |(_, sum)| duration(sum.max_ns))
            .if_room()
            .text("Failed", Style::Red, |(_, sum)| failures(sum));
        self.write_table(table)?;
        let mut footer = Vec::new();
        if !rest.is_empty() {
            footer.push(format!("and {} more; --calls shows all", rest.len()));
        }
        // In any build, a function that returns a structure has no result.
        if self.layout.part.is_some() && rows.iter().all(|(_, sum)| sum.without_result != 0) {
            footer.push(
                "this build of HIP shows no results, so only failed allocations are known".into(),
            );
        }
        footer
            .iter()
            .try_for_each(|line| writeln!(self.out, "{}", self.terminal.paint(Style::Dim, line)))
    }
}

fn failures(sum: &CallSum) -> String {
    match (sum.failed, sum.error) {
        (0, _) => String::new(),
        (failed, None) => grouped(failed),
        (failed, Some(error)) => format!("{} (such as error {error})", grouped(failed)),
    }
}
