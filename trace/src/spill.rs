//! The spill: encoded blocks on their way from the rings to the trace.
//!
//! It lets the flusher free a ring's slots without waiting for a disk. It is a queue of chunks,
//! each a mapped file `N.spill` of the ring folder, so what it holds outlives a kill. Chunk 0 stays
//! for as long as the process does, and is the only one while the disk keeps up.
//!
//! | Offset | Field |
//! |---|---|
//! | 0, 4 | `u32`s: the offsets between which its unwritten blocks lie, stored as one word |
//! | 8 | in chunk 0, a `u64`: the unwritten records in chunks that have no file |
//! | 16 | blocks, as in a segment |

use crate::block;
use crate::ring_folder::{private, spill_file};
use memmap2::{Advice, MmapMut};
use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io};

const UNWRITTEN_AT: usize = 0;
const UNKEPT_AT: usize = 8;
const BLOCKS_AT: usize = 16;

const FIRST_CHUNK_BYTES: usize = 128 << 10;
const LATER_CHUNK_BYTES: usize = 1 << 20;

/// A bounded queue of blocks, which one thread fills and another empties. Its lock is never held
/// across a write to the trace.
pub struct Spill {
    folder: Option<PathBuf>,
    max_bytes: u64,
    queue: Mutex<Queue>,
    released: Condvar,
}

struct Queue {
    first: Chunk,
    /// None is empty, and all are newer than what `first` holds.
    later: VecDeque<Chunk>,
    last_number: u32,
    /// In bytes, since the start.
    pushed: u64,
    released: u64,
    unkept_records: u64,
}

impl Spill {
    /// A spill with its files in a ring folder. Later chunks that find no room there are in memory.
    pub fn in_folder(folder: &Path, max_bytes: u64) -> io::Result<Self> {
        let first = Chunk::in_file(spill_file(folder, 0), FIRST_CHUNK_BYTES)?;
        Ok(Self::new(Some(folder.into()), first, max_bytes))
    }

    /// One that ends with the process.
    pub fn in_memory(max_bytes: u64) -> io::Result<Self> {
        Ok(Self::new(None, Chunk::in_memory(FIRST_CHUNK_BYTES)?, max_bytes))
    }

    fn new(folder: Option<PathBuf>, first: Chunk, max_bytes: u64) -> Self {
        let queue = Queue {
            first,
            later: VecDeque::new(),
            last_number: 0,
            pushed: 0,
            released: 0,
            unkept_records: 0,
        };
        Self { folder, max_bytes, queue: Mutex::new(queue), released: Condvar::new() }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if it is still at its bound after `patience`.
    pub fn wait_for_room(&self, patience: Duration) -> bool {
        let is_full = |queue: &mut Queue| queue.pushed - queue.released >= self.max_bytes;
        let waited = self.released.wait_timeout_while(self.queue(), patience, is_full);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Adds whole blocks. It fails only if there is no memory for them.
    pub fn push(&self, blocks: &[u8]) -> io::Result<()> {
        let mut queue = self.queue();
        if !queue.newest().has_room(blocks.len()) {
            let number = queue.last_number.wrapping_add(1);
            let bytes = LATER_CHUNK_BYTES.max(BLOCKS_AT + blocks.len());
            let path = self.folder.as_deref().map(|folder| spill_file(folder, number));
            let in_file = path.and_then(|path| Chunk::in_file(path, bytes).ok());
            queue.later.push_back(in_file.map_or_else(|| Chunk::in_memory(bytes), Ok)?);
            queue.last_number = number;
        }
        queue.newest().push(blocks);
        queue.pushed += blocks.len() as u64;
        if queue.newest().path.is_none() {
            let unkept = queue.unkept_records + block::count_records(blocks);
            queue.set_unkept_records(unkept);
        }
        Ok(())
    }

    /// Replaces `out` with the oldest blocks, about `bytes` of them. They stay until their release.
    pub fn peek(&self, bytes: usize, out: &mut Vec<u8>) {
        out.clear();
        for (_, block) in block::split(self.queue().oldest().blocks()) {
            out.extend_from_slice(block);
            if out.len() >= bytes {
                break;
            }
        }
    }

    /// Frees the blocks of the last [`peek`](Self::peek).
    pub fn release(&self, blocks: &[u8]) {
        let mut queue = self.queue();
        let oldest = queue.oldest();
        oldest.release(blocks.len());
        if oldest.path.is_none() {
            let unkept = queue.unkept_records.saturating_sub(block::count_records(blocks));
            queue.set_unkept_records(unkept);
        }
        queue.released += blocks.len() as u64;
        if queue.later.front().is_some_and(|chunk| chunk.unwritten.is_empty()) {
            let emptied = queue.later.pop_front();
            if let Some(Chunk { path: Some(path), .. }) = emptied {
                drop(fs::remove_file(path));
            }
        }
        self.released.notify_all();
    }

    /// The bytes that it has ever released, and those that it has ever been given.
    pub fn unwritten(&self) -> Range<u64> {
        let queue = self.queue();
        queue.released..queue.pushed
    }

    /// Whether a kill would lose some of what it holds, or of what it is given next.
    pub fn is_unkept(&self) -> bool {
        let queue = self.queue();
        queue.first.path.is_none() || queue.unkept_records != 0
    }
}

impl Queue {
    fn newest(&mut self) -> &mut Chunk {
        self.later.back_mut().unwrap_or(&mut self.first)
    }

    fn oldest(&mut self) -> &mut Chunk {
        match self.later.front_mut() {
            Some(chunk) if self.first.unwritten.is_empty() => chunk,
            _ => &mut self.first,
        }
    }

    fn set_unkept_records(&mut self, records: u64) {
        self.unkept_records = records;
        self.first.store(UNKEPT_AT, records);
    }
}

struct Chunk {
    map: MmapMut,
    path: Option<PathBuf>,
    unwritten: Range<usize>,
}

impl Chunk {
    fn in_file(path: PathBuf, bytes: usize) -> io::Result<Self> {
        let file = private().read(true).write(true).create_new(true).open(&path)?;
        let chunk = ringtrace_buffers::os::reserve(&file, bytes).and_then(|()| {
            // SAFETY: we have just made this file, and only its owner can open it.
            Self::new(unsafe { MmapMut::map_mut(&file)? }, Some(path.clone()))
        });
        chunk.inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn in_memory(bytes: usize) -> io::Result<Self> {
        Self::new(MmapMut::map_anon(bytes)?, None)
    }

    fn new(map: MmapMut, path: Option<PathBuf>) -> io::Result<Self> {
        map.advise(Advice::DontFork)?;
        Ok(Self { map, path, unwritten: BLOCKS_AT..BLOCKS_AT })
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.unwritten.end + bytes <= self.map.len()
    }

    fn blocks(&self) -> &[u8] {
        &self.map[self.unwritten.clone()]
    }

    fn push(&mut self, blocks: &[u8]) {
        let Range { start, end } = self.unwritten;
        self.map[end..end + blocks.len()].copy_from_slice(blocks);
        self.set_unwritten(start..end + blocks.len());
    }

    fn release(&mut self, bytes: usize) {
        let left = self.unwritten.start + bytes..self.unwritten.end;
        self.set_unwritten(if left.is_empty() { BLOCKS_AT..BLOCKS_AT } else { left });
    }

    fn set_unwritten(&mut self, range: Range<usize>) {
        self.store(UNWRITTEN_AT, range.start as u64 | (range.end as u64) << 32);
        self.unwritten = range;
    }

    /// One store, after all earlier ones, so that a kill finds the word whole and true.
    fn store(&mut self, at: usize, value: u64) {
        let word = self.map[at..at + 8].as_mut_ptr().cast();
        // SAFETY: a mapping begins at a page, `at` is a multiple of 8, and we borrow it exclusively.
        // The release pairs with the process's death, after which a reader sees the file.
        unsafe { AtomicU64::from_ptr(word) }.store(value, Release);
    }
}

/// The contents of a chunk's file whose process has died.
pub(crate) struct ChunkImage<'a> {
    pub(crate) blocks: &'a [u8],
    pub(crate) unkept_records: u64,
    /// Nothing from this offset on is needed.
    pub(crate) end: usize,
}

impl<'a> ChunkImage<'a> {
    /// `None` if it is damaged.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        // A file is empty until it has its whole length.
        let header = if bytes.is_empty() { &[0; BLOCKS_AT] } else { bytes.first_chunk()? };
        let [unwritten, unkept_records] = bytemuck::pod_read_unaligned::<[u64; 2]>(header);
        let start = unwritten as u32 as usize;
        let end = (unwritten >> 32) as usize;
        Some(Self { blocks: bytes.get(start..end)?, unkept_records, end: end.max(BLOCKS_AT) })
    }
}
