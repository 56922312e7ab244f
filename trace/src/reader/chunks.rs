//! A *chunk* is a run of blocks that one read fetches. Chunks can be decoded in any order and on
//! any thread, and each knows its times, so a reader can pass over it.
//!
//! Files are read and not mapped: one that is truncated meanwhile gives a short read, which is
//! damage, where a mapping would raise SIGBUS.

use super::scan::{Found, Scanner};
use super::{Error, Process};
use crate::block::{Header, block_type};
use crate::decoder::Decoder;
use crate::digest::Digest;
use crate::raw::KernelSum;
use ringtrace_buffers::Slot;
use std::ops::Range;

/// A chunk ends once it has this many slots, or spans this many bytes.
const CHUNK_SLOTS: u64 = 32 << 10;
pub(super) const CHUNK_BYTES: u64 = 1 << 20;

/// Some consecutive blocks of one segment.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// An index into the process's sources.
    pub(super) source: usize,
    pub(super) offsets: Range<u64>,
    /// As in the [`Scanner`] at its first block.
    pub(super) takes_repeats: bool,
    slots: u64,
    records: u64,
    pub(super) times_ns: (u64, u64),
    reach_ns: (u64, u64),
}

impl Chunk {
    pub(super) fn new(source: usize, offset: u64, takes_repeats: bool) -> Self {
        let never = (u64::MAX, 0);
        let offsets = offset..offset;
        Self {
            source,
            offsets,
            takes_repeats,
            slots: 0,
            records: 0,
            times_ns: never,
            reach_ns: never,
        }
    }

    /// Whether a block at this offset may still be added.
    pub(super) fn takes(&self, source: usize, offset: u64) -> bool {
        source == self.source
            && self.slots < CHUNK_SLOTS
            && offset.checked_sub(self.offsets.start).is_some_and(|bytes| bytes < CHUNK_BYTES)
    }

    pub(super) fn add(&mut self, header: &Header, digest: Option<Digest<'_>>, end: u64) {
        self.offsets.end = end;
        if header.count == 0 {
            return;
        }
        self.slots += u64::from(header.slots.max(header.count));
        self.records += u64::from(header.count);
        let Header { first_ns, last_ns, .. } = *header;
        let reach_ns = match digest {
            Some(it) => (first_ns.saturating_sub(it.lead_ns), last_ns.saturating_add(it.lag_ns)),
            None => (0, u64::MAX),
        };
        self.times_ns = (self.times_ns.0.min(first_ns), self.times_ns.1.max(last_ns));
        self.reach_ns = (self.reach_ns.0.min(reach_ns.0), self.reach_ns.1.max(reach_ns.1));
    }

    /// How many records its blocks hold.
    pub fn record_count(&self) -> u64 {
        self.records
    }

    /// From the launch of its earliest work to the end of its latest, to within the clock's error.
    /// It is all time if a block has no digest, as in format 1.
    pub fn reach_ns(&self) -> (u64, u64) {
        self.reach_ns
    }
}

/// How much of a chunk to decode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Every record.
    Whole,
    /// At least every allocation, and the markers whose partner is in another block. Kernels may
    /// come as their sums.
    Digest,
}

/// Takes what a [`ChunkReader`] finds.
pub trait Visitor {
    /// A record's slots, which [`raw`](crate::raw) reads.
    fn record(&mut self, slots: &[Slot]);

    /// What a digest has in place of kernels' records.
    fn kernel_sum(&mut self, _: KernelSum) {}

    /// The end of a block, with its positions in its ring and all that the ring has dropped so far.
    fn end_block(&mut self, _ring: u32, _positions: Range<u64>, _dropped: u64) {}
}

/// Reads the chunks of one process. It keeps a file open and its buffers between them.
pub struct ChunkReader<'a> {
    cursor: Cursor<'a>,
    decoder: Decoder,
}

impl<'a> ChunkReader<'a> {
    pub(super) fn new(process: &'a Process) -> Self {
        Self { cursor: Cursor::new(process), decoder: Decoder::default() }
    }

    /// Visits a chunk of this process. A damaged block is added to [`Process::damage`].
    pub fn read(
        &mut self,
        chunk: &Chunk,
        detail: Detail,
        visitor: &mut impl Visitor,
    ) -> Result<(), Error> {
        let process = self.cursor.process;
        self.cursor.seek(chunk, detail)?;
        while let Some((header, scanner)) = self.cursor.next_block()? {
            let digest = if detail == Detail::Digest { scanner.digest(&header)? } else { None };
            let streams = match digest.and_then(|digest| digest.contents()) {
                Some(contents) => {
                    contents.sums.iter().for_each(|&sum| visitor.kernel_sum(sum));
                    Some((contents.fields, contents.times, contents.count))
                }
                None => {
                    scanner.body(&header)?.map(|body| (body.unpacked, body.plain, header.count))
                }
            };
            let decoded = streams.and_then(|(fields, times, count)| {
                self.decoder.for_each(fields, times, count, |record| visitor.record(record))
            });
            let positions = header.position..header.position.saturating_add(header.slots.into());
            match decoded {
                Some(()) => visitor.end_block(header.ring, positions, header.dropped),
                None => process.damage_list().add(scanner.damage(Some(&header))),
            }
        }
        Ok(())
    }
}

/// Finds the blocks of records in one chunk after another.
pub(super) struct Cursor<'a> {
    process: &'a Process,
    /// With the index of its source.
    scanner: Option<(usize, Scanner)>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(process: &'a Process) -> Self {
        Self { process, scanner: None }
    }

    pub(super) fn seek(&mut self, chunk: &Chunk, detail: Detail) -> Result<(), Error> {
        if self.scanner.as_ref().is_none_or(|(source, _)| *source != chunk.source) {
            let source = &self.process.sources[chunk.source];
            self.scanner = Scanner::open(source)?.map(|scanner| (chunk.source, scanner));
        }
        match &mut self.scanner {
            Some((_, scanner)) => scanner.seek(chunk, detail == Detail::Whole),
            None => self.process.damage_list().add(self.process.sources[chunk.source].missing()),
        }
        Ok(())
    }

    /// `None` at the chunk's end.
    pub(super) fn next_block(&mut self) -> Result<Option<(Header, &mut Scanner)>, Error> {
        let Some((_, scanner)) = &mut self.scanner else { return Ok(None) };
        loop {
            match scanner.next()? {
                Some(Found::Block(header)) if header.block_type == block_type::RECORDS => {
                    return Ok(Some((header, scanner)));
                }
                Some(Found::Block(_)) => {}
                // The file may have changed since it was indexed.
                Some(Found::Damaged(damage) | Found::Cut(damage)) => {
                    self.process.damage_list().add(damage);
                }
                None => return Ok(None),
            }
        }
    }
}
