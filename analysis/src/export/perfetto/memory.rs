//! The memory in use over time. Threads' records come in no common order, so the changes are sorted
//! first, in a temporary database, which goes to disk if it grows large.

use super::packets::Packets;
use crate::export::interrupt;
use anyhow::Result;
use rusqlite::Connection;
use rustc_hash::FxHashMap;

/// A track shows the sum of its areas.
pub(super) enum Change {
    /// Bytes are added to area 0, or taken from it.
    By(f64),
    /// An area holds this much, whatever it held before.
    To { area: u64, bytes: f64 },
}

pub(super) struct MemoryChanges(Connection);

impl MemoryChanges {
    pub(super) fn new() -> Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000;
             BEGIN; CREATE TABLE change (track, ns, area, bytes)",
        )?;
        Ok(Self(database))
    }

    pub(super) fn add(&self, track: u64, ns: u64, change: Change) -> Result<()> {
        let (area, bytes) = match change {
            Change::By(bytes) => (None, bytes),
            Change::To { area, bytes } => (Some(area as i64), bytes),
        };
        let mut insert = self.0.prepare_cached("INSERT INTO change VALUES (?, ?, ?, ?)")?;
        insert.execute((track as i64, ns as i64, area, bytes))?;
        Ok(())
    }

    /// What came before `first_ns` shows as one value at that time.
    pub(super) fn write(self, packets: &mut Packets, first_ns: u64) -> Result<()> {
        let mut statement = self.0.prepare("SELECT * FROM change ORDER BY track, ns, rowid")?;
        let mut rows = statement.query([])?;
        let mut areas = FxHashMap::<i64, f64>::default();
        let mut in_use = 0.0;
        // The track and time of the value that is being added up.
        let mut point = None;
        while let Some(row) = rows.next()? {
            let (track, ns, area, bytes): (i64, i64, Option<i64>, f64) = row.try_into()?;
            let next = (track as u64, first_ns.max(ns as u64));
            if let Some((track, ns)) = point.replace(next).filter(|&point| point != next) {
                packets.value(track, ns, in_use);
                packets.limit_memory()?;
                if track != next.0 {
                    areas.clear();
                    in_use = 0.0;
                }
            }
            let held = areas.entry(area.unwrap_or(0)).or_default();
            // The allocation that a free undoes may be missing from the trace.
            let new = if area.is_some() { bytes } else { f64::max(*held + bytes, 0.0) };
            in_use += new - *held;
            *held = new;
            interrupt::check()?;
        }
        if let Some((track, ns)) = point {
            packets.value(track, ns, in_use);
        }
        Ok(())
    }
}
