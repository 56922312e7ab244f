//! The second pass: records, a block at a time.

use super::chunks::{Chunk, Cursor, Detail};
use super::{Error, Process};
use crate::block::Header;
use crate::decoder::Decoder;
use ringtrace_buffers::Slot;
use ringtrace_records::Records;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::mpsc;
use std::{mem, thread};

/// The fewest records for which decoding ahead pays.
const WORTH_A_THREAD: u64 = 50_000;
const BLOCKS_AHEAD: usize = 8;

/// A cursor over a process's blocks of records. It holds a few blocks in memory, at most.
pub struct Blocks<'a> {
    process: &'a Process,
    chunks: std::slice::Iter<'a, Chunk>,
    cursor: Cursor<'a>,
    decoder: Decoder,
    wanted_ns: RangeInclusive<u64>,
    drops_by_ring: BTreeMap<u32, u64>,
    slots: Vec<Slot>,
}

/// Consecutive records of one ring.
#[derive(Clone, Debug)]
pub struct Block<'a> {
    /// The ring's number. Threads that do not overlap in time may share one.
    pub ring: u32,
    /// Records that the ring has dropped since its previous block.
    pub dropped: u64,
    records: Records<'a>,
}

impl<'a> Block<'a> {
    fn new(process: &'a Process, (header, dropped): (Header, u64), slots: &'a [Slot]) -> Self {
        Self {
            ring: header.ring,
            dropped,
            records: ringtrace_records::records(slots, process.catalog(), process.timeline()),
        }
    }

    /// The records. There are none in a block that only reports drops.
    pub fn records(&self) -> Records<'a> {
        self.records.clone()
    }
}

impl<'a> Blocks<'a> {
    pub(super) fn new(process: &'a Process) -> Self {
        Self {
            process,
            chunks: process.chunks().iter(),
            cursor: Cursor::new(process),
            decoder: Decoder::default(),
            wanted_ns: 0..=u64::MAX,
            drops_by_ring: BTreeMap::new(),
            slots: Vec::new(),
        }
    }

    /// Skips, without reading them, the blocks whose time range lies outside `wanted_ns`.
    #[must_use]
    pub fn overlapping(self, wanted_ns: RangeInclusive<u64>) -> Self {
        Self { wanted_ns, ..self }
    }

    /// The next sound block. A damaged one is added to [`Process::damage`].
    pub fn next_block(&mut self) -> Result<Option<Block<'_>>, Error> {
        Ok(self.decode_next()?.map(|found| Block::new(self.process, found, &self.slots)))
    }

    /// Visits the rest, until the first error. Those of a large process are decoded ahead, on
    /// another thread.
    pub fn try_for_each<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(Block<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.process.record_count() >= WORTH_A_THREAD {
            self.visit_decoding_ahead(&mut visit)?;
        }
        // All of them, if no thread could be had.
        while let Some(block) = self.next_block()? {
            visit(block)?;
        }
        Ok(())
    }

    fn visit_decoding_ahead<E: From<Error>>(
        &mut self,
        visit: &mut impl FnMut(Block<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let process = self.process;
        let (send, decoded) = mpsc::sync_channel(BLOCKS_AHEAD);
        let (give_back, spare) = mpsc::channel();
        let decode = move || {
            while let Some(found) = self.decode_next().transpose() {
                let slots = mem::replace(&mut self.slots, spare.try_recv().unwrap_or_default());
                let failed = found.is_err();
                if send.send((found, slots)).is_err() || failed {
                    break;
                }
            }
        };
        thread::scope(|scope| {
            let Ok(decoder) = thread::Builder::new().spawn_scoped(scope, decode) else {
                return Ok(());
            };
            // This drops the receiver, which stops a decoder that is waiting to send.
            let visited = decoded.into_iter().try_for_each(|(found, slots)| {
                visit(Block::new(process, found?, &slots))?;
                let _ = give_back.send(slots);
                Ok(())
            });
            // The scope waits only for `decode`, and would leave the thread to end after we return.
            decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            visited
        })
    }

    fn decode_next(&mut self) -> Result<Option<(Header, u64)>, Error> {
        let is_wanted = |(first_ns, last_ns): (u64, u64)| {
            last_ns >= *self.wanted_ns.start() && first_ns <= *self.wanted_ns.end()
        };
        loop {
            let Some((header, scanner)) = self.cursor.next_block()? else {
                let Some(chunk) = self.chunks.find(|chunk| is_wanted(chunk.times_ns)) else {
                    return Ok(None);
                };
                self.cursor.seek(chunk, Detail::Whole)?;
                continue;
            };
            let before = self.drops_by_ring.insert(header.ring, header.dropped).unwrap_or(0);
            if !is_wanted((header.first_ns, header.last_ns)) {
                continue;
            }
            let decoded = scanner.body(&header)?.and_then(|body| {
                self.decoder.collect(body.unpacked, body.plain, header.count, &mut self.slots)
            });
            match decoded {
                Some(()) => return Ok(Some((header, header.dropped.saturating_sub(before)))),
                None => self.process.damage_list().add(scanner.damage(Some(&header))),
            }
        }
    }
}
