//! The table of copies.

use super::screen::Screen;
use crate::terminal::Table;
use crate::text::{duration, grouped, size};
use std::io;

impl Screen<'_> {
    pub(super) fn write_copies(&mut self) -> io::Result<()> {
        let rows: Vec<_> = self.summary.copies.values().collect();
        if rows.is_empty() {
            return Ok(());
        }
        let table = Table::new(&rows, "Copies", |row| row.direction.replace('_', " "))
            .figure("Calls", |row| grouped(row.calls))
            .figure("By kernels", |row| match row.by_kernels {
                0 => String::new(),
                calls => grouped(calls),
            })
            .figure("Size", |row| if row.bytes == 0 { "unknown".into() } else { size(row.bytes) })
            .figure("Total", |row| {
                if row.total_ns == 0 { "untimed".into() } else { duration(row.total_ns) }
            })
            .figure("Bandwidth", |row| {
                row.bytes_per_second().map_or("-".into(), |it| size(it) + "/s")
            });
        self.write_table(table)
    }
}
