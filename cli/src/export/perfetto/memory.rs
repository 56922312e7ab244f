//! The memory in use over time. Threads' records come in no common order, so the changes are sorted
//! first, in a temporary database, which goes to disk if it grows large.

use super::packets::Packets;
use crate::export::interrupt;
use anyhow::Result;
use rusqlite::Connection;

pub(super) struct MemoryChanges(Connection);

impl MemoryChanges {
    pub(super) fn new() -> Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;
             BEGIN; CREATE TABLE change (track, ns, bytes)",
        )?;
        Ok(Self(database))
    }

    pub(super) fn add(&self, track: u64, ns: u64, bytes: f64) -> Result<()> {
        let mut insert = self.0.prepare_cached("INSERT INTO change VALUES (?, ?, ?)")?;
        insert.execute((track as i64, ns as i64, bytes))?;
        Ok(())
    }

    pub(super) fn write(self, packets: &mut Packets) -> Result<()> {
        let sql =
            "SELECT track, ns, total(bytes) FROM change GROUP BY track, ns ORDER BY track, ns";
        let mut statement = self.0.prepare(sql)?;
        let (mut rows, mut current, mut in_use) = (statement.query([])?, 0, 0.0);
        while let Some(row) = rows.next()? {
            let (track, ns, bytes): (i64, i64, f64) = row.try_into()?;
            let before = if track == current { in_use } else { 0.0 };
            // The allocation that a free undoes may be missing from the trace.
            (current, in_use) = (track, f64::max(before + bytes, 0.0));
            packets.value(track as u64, ns as u64, in_use);
            packets.make_room()?;
            interrupt::check()?;
        }
        Ok(())
    }
}
