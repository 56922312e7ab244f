//! What rocprofv3 knows as a kernel is launched: how many came before it, and the range around it.
//!
//! Threads' records come in no common order, so a first reading of the process finds these. They go
//! in a temporary database, which goes to disk if it grows large.

use crate::export::interrupt;
use crate::export::source::{dispatch_id, queue_count};
use anyhow::Result;
use ringtrace_trace::operations::marker::RANGE_PUSH;
use ringtrace_trace::{Process, View};
use rusqlite::{Connection, OptionalExtension};

pub(in crate::export) struct Launches(Connection);

impl Launches {
    pub(in crate::export) fn of(process: &Process, with_ranges: bool) -> Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN;
             CREATE TABLE launch (id INTEGER PRIMARY KEY, ns);
             CREATE TABLE numbered (id INTEGER PRIMARY KEY, number);
             CREATE TABLE pushed (id INTEGER PRIMARY KEY, text)",
        )?;
        let mut add_launch = database.prepare("INSERT OR IGNORE INTO launch VALUES (?, ?)")?;
        let mut add_range = database.prepare("INSERT OR IGNORE INTO pushed VALUES (?, ?)")?;
        let queues = queue_count(process);
        process.blocks().try_for_each(|block| {
            for record in block.records() {
                let kernel = match record.view() {
                    // A kernel whose end is missing keeps its number, so later ones keep theirs.
                    View::Submit(kernel) | View::Dispatch(kernel) => kernel,
                    View::Counter(value) => value.dispatch,
                    View::ThreadTrace(piece) => piece.dispatch,
                    View::Marker(marker) if with_ranges && record.operation() == RANGE_PUSH => {
                        add_range.execute((marker.range as i64, marker.text()))?;
                        continue;
                    }
                    _ => continue,
                };
                let id = dispatch_id(&kernel, queues);
                add_launch.execute((id as i64, kernel.submitted_ns as i64))?;
            }
            interrupt::check()
        })?;
        drop((add_launch, add_range));
        database.execute_batch(
            "INSERT INTO numbered SELECT id, row_number() OVER (ORDER BY ns, id) FROM launch",
        )?;
        Ok(Self(database))
    }

    /// A launch's place among those of its process, from 1, given its [`dispatch_id`].
    pub(in crate::export) fn number(&self, id: u64) -> Result<u64> {
        let mut select = self.0.prepare_cached("SELECT number FROM numbered WHERE id = ?")?;
        let number: Option<i64> = select.query_row([id as i64], |row| row.get(0)).optional()?;
        Ok(number.unwrap_or(0) as u64)
    }

    /// The text of a pushed range.
    pub(super) fn range(&self, id: u64) -> Result<Option<String>> {
        let mut select = self.0.prepare_cached("SELECT text FROM pushed WHERE id = ?")?;
        Ok(select.query_row([id as i64], |row| row.get(0)).optional()?)
    }
}
