//! The table of the records that tracers define.

use super::kernels::counter_value;
use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{duration, grouped};
use std::io;

impl Screen<'_> {
    pub(super) fn write_tool_records(&mut self) -> io::Result<()> {
        const ROWS: usize = 5;
        let (shown, rest) = self.split(&self.summary.tool_records, ROWS);
        if shown.is_empty() {
            return Ok(());
        }
        let table =
            Table::new(shown, "Tool's record", |row| format!("{} {}", row.kind, row.operation))
                .figure("Records", |row| grouped(row.records))
                .figure("Total", |row| duration(row.total_ns))
                .figure("Longest", |row| duration(row.max_ns))
                .text("Means", Style::Plain, |row| {
                    let means = row.fields.iter().filter_map(|(name, it)| {
                        Some(format!("{name} {}", counter_value(it.mean?)))
                    });
                    means.collect::<Vec<_>>().join(", ")
                })
                .if_room();
        self.write_table(table)?;
        if rest.is_empty() {
            return Ok(());
        }
        self.write_rest(&format!("{} more", rest.len()))
    }
}
