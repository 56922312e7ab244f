//! Finding the blocks of a segment, around any damage, in time linear in its length.

use super::chunks::{CHUNK_BYTES, Chunk};
use super::{Damage, Error};
use crate::block::{FORMAT_VERSION, HEADER_BYTES, Header, MAGIC, PREAMBLE_BYTES, SYNC, block_type};
use crate::digest::Digest;
use crate::os;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

/// How much is read at a time while only headers are wanted. After a block of records as large as
/// `LARGE_BODY`, a short read for each header costs less than reading the bodies between them.
const FIRST_READ: usize = 8 << 10;
const LONG_READ: usize = 64 << 10;
const SHORT_READ: usize = 512;
const LARGE_BODY: u32 = 4 << 10;

/// Where a segment's bytes are.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) path: PathBuf,
    /// The bytes, if they could not be written to `path`, or may not stay there.
    pub(super) memory: Option<Arc<[u8]>>,
    /// Where its first block is, or 0 for the preamble.
    pub(super) start: u64,
    /// Nothing after this is read, so that every pass over a growing trace sees the same.
    pub(super) length: u64,
    /// The file, if it may be deleted before we have read it.
    pub(super) held: Option<Arc<File>>,
    /// It is the oldest that a flight recorder has left.
    pub(super) is_oldest: bool,
}

impl Source {
    pub(super) fn file(path: PathBuf) -> Self {
        Self { path, memory: None, start: 0, length: u64::MAX, held: None, is_oldest: false }
    }

    /// Opens the file now, and keeps it. `None` if there is no such file. Any other failure shows
    /// when it is read.
    pub(super) fn held(self) -> Option<Self> {
        match os::open_regular(&self.path, 0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(Self { held: opened.ok().map(Arc::new), ..self }),
        }
    }

    /// Lets go of a held file, and keeps a copy instead unless it has more than `max_bytes`.
    pub(super) fn closed(self, max_bytes: u64) -> Self {
        let copy = |file: &File| {
            let length = file.metadata().ok().map(|it| it.len()).filter(|&it| it <= max_bytes)?;
            let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, length as usize).collect();
            file.read_exact_at(Arc::get_mut(&mut bytes)?, 0).ok()?;
            Some(bytes)
        };
        Self { memory: self.held.as_deref().and_then(copy), held: None, ..self }
    }

    /// The file, with its length now.
    fn open(&self) -> io::Result<(Arc<File>, u64)> {
        let file = match &self.held {
            Some(file) => Arc::clone(file),
            None => Arc::new(os::open_regular(&self.path, 0)?),
        };
        let length = file.metadata()?.len();
        Ok((file, length))
    }

    pub(super) fn missing(&self) -> Damage {
        Damage { path: self.path.clone(), offset: 0, bytes: 0, records: None, cause: None }
    }
}

pub(super) enum Found {
    /// A sound header, with all of its body after it.
    Block(Header),
    Damaged(Damage),
    /// The segment ends inside a block.
    Cut(Damage),
}

pub(super) struct Body<'a> {
    pub(super) plain: &'a [u8],
    pub(super) unpacked: &'a [u8],
}

pub(super) struct Scanner {
    source: Source,
    file: Option<Arc<File>>,
    /// Where the thing last found begins, and where the next does.
    found_at: u64,
    next_at: u64,
    /// Repeated records count as records, until the first of the segment's own.
    takes_repeats: bool,
    /// The least that a read fetches, and whether it suits itself to the blocks.
    read_bytes: usize,
    wants_bodies: bool,
    window: Vec<u8>,
    window_at: u64,
    unpacked: Vec<u8>,
}

impl Scanner {
    /// `None` if there is no such file.
    pub(super) fn open(source: &Source) -> Result<Option<Self>, Error> {
        let (file, length) = match &source.memory {
            Some(bytes) => (None, bytes.len() as u64),
            None => match source.open() {
                Ok((file, length)) => (Some(file), length),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                Err(error) => return Err(Error::io(&source.path)(error)),
            },
        };
        Ok(Some(Self {
            source: Source { length: length.min(source.length), ..source.clone() },
            file,
            found_at: 0,
            next_at: source.start,
            takes_repeats: source.is_oldest,
            read_bytes: FIRST_READ,
            wants_bodies: false,
            window: Vec::new(),
            window_at: 0,
            unpacked: Vec::new(),
        }))
    }

    /// The source, limited to the length that it had when it was opened.
    pub(super) fn source(&self) -> &Source {
        &self.source
    }

    /// Goes to a chunk of this source, whose end is then the end.
    pub(super) fn seek(&mut self, chunk: &Chunk, wants_bodies: bool) {
        self.next_at = chunk.offsets.start;
        self.source.length = chunk.offsets.end;
        self.takes_repeats = chunk.takes_repeats;
        self.wants_bodies = wants_bodies;
        self.read_bytes = if wants_bodies { 2 * CHUNK_BYTES as usize } else { SHORT_READ };
        self.window_at = u64::MAX;
    }

    /// The offsets of the thing just found.
    pub(super) fn found(&self) -> Range<u64> {
        self.found_at..self.next_at
    }

    pub(super) fn takes_repeats(&self) -> bool {
        self.takes_repeats
    }

    pub(super) fn next(&mut self) -> Result<Option<Found>, Error> {
        if self.next_at == 0 {
            let preamble = self.read(0, PREAMBLE_BYTES)?;
            let version = preamble.strip_prefix(&MAGIC).and_then(|rest| rest.first_chunk());
            match version.copied().map(u32::from_le_bytes) {
                Some(1..=FORMAT_VERSION) => self.next_at = PREAMBLE_BYTES as u64,
                Some(0) | None => {}
                Some(version) => {
                    return Err(Error::NewerVersion { path: self.source.path.clone(), version });
                }
            }
        }
        let (at, length) = (self.next_at, self.source.length);
        if at >= length {
            return Ok(None);
        }
        self.found_at = at;
        let bytes = self.read(at, HEADER_BYTES)?;
        let (header, short) = (Header::parse(bytes), bytes.len() < HEADER_BYTES);
        let end = at + HEADER_BYTES as u64 + header.map_or(0, |h| u64::from(h.body_bytes));
        Ok(Some(match header {
            Some(mut header) if end <= length => {
                self.takes_repeats &= header.block_type != block_type::RECORDS;
                if header.block_type == block_type::IN_FLIGHT && self.takes_repeats {
                    header.block_type = block_type::RECORDS;
                }
                if header.block_type == block_type::RECORDS && !self.wants_bodies {
                    let is_large = header.body_bytes >= LARGE_BODY;
                    self.read_bytes = if is_large { SHORT_READ } else { LONG_READ };
                }
                self.next_at = end;
                Found::Block(header)
            }
            None if !short => {
                self.next_at = self.find_header(at + 1)?;
                Found::Damaged(self.damage(None))
            }
            _ => {
                self.next_at = length;
                Found::Cut(self.damage(header.as_ref()))
            }
        }))
    }

    /// The body of the block just found, or `None` if it is damaged.
    pub(super) fn body(&mut self, header: &Header) -> Result<Option<Body<'_>>, Error> {
        let (at, length) = (self.found_at + HEADER_BYTES as u64, header.body_bytes as usize);
        self.read(at, length)?;
        let stored = self.window[(at - self.window_at) as usize..].get(..length);
        let plain = stored.and_then(|stored| header.open(stored, &mut self.unpacked));
        Ok(plain.map(|plain| Body { plain, unpacked: &self.unpacked }))
    }

    /// The digest of the block just found, unless it has none or that is damaged.
    pub(super) fn digest(&mut self, header: &Header) -> Result<Option<Digest<'_>>, Error> {
        let length = u32::from(header.digest_bytes).min(header.body_bytes) as usize;
        let bytes = self.read(self.found_at + HEADER_BYTES as u64, length)?;
        Ok(bytes.get(..length).and_then(Digest::parse))
    }

    /// Describes the thing just found as damaged.
    pub(super) fn damage(&self, header: Option<&Header>) -> Damage {
        Damage {
            path: self.source.path.clone(),
            offset: self.found_at,
            bytes: self.next_at - self.found_at,
            records: header
                .filter(|header| header.block_type == block_type::RECORDS)
                .map(|h| h.count),
            cause: None,
        }
    }

    /// The offset of the first sound header from `at` on, or else of the end.
    fn find_header(&mut self, mut at: u64) -> Result<u64, Error> {
        loop {
            let bytes = self.read(at, HEADER_BYTES)?;
            if bytes.len() < HEADER_BYTES {
                return Ok(self.source.length);
            }
            let sound = |bytes: &[u8]| bytes[0] == SYNC[0] && Header::parse(bytes).is_some();
            match bytes.windows(HEADER_BYTES).position(sound) {
                Some(offset) => return Ok(at + offset as u64),
                None => at += (bytes.len() - HEADER_BYTES + 1) as u64,
            }
        }
    }

    /// The bytes from `at`: at least `least` of them, unless the segment ends first.
    fn read(&mut self, at: u64, least: usize) -> Result<&[u8], Error> {
        if at < self.window_at || at + least as u64 > self.window_at + self.window.len() as u64 {
            let left = self.source.length.saturating_sub(at);
            self.window.resize(left.min(least.max(self.read_bytes) as u64) as usize, 0);
            self.window_at = at;
            self.fill().map_err(Error::io(&self.source.path))?;
        }
        Ok(&self.window[(at - self.window_at) as usize..])
    }

    fn fill(&mut self) -> io::Result<()> {
        let mut filled = 0;
        while filled < self.window.len() {
            let (at, free) = (self.window_at + filled as u64, &mut self.window[filled..]);
            let read = match (&self.file, &self.source.memory) {
                (Some(file), _) => file.read_at(free, at),
                (_, Some(bytes)) => {
                    io::Read::read(&mut bytes.get(at as usize..).unwrap_or_default(), free)
                }
                _ => Ok(0),
            };
            match read {
                // The writer takes back a block that did not fit on the disk.
                Ok(0) => self.window.truncate(filled),
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
