//! The ledger of what ran and when. It is a mapped file, and an entry is finished before its
//! completion signal drops, so it is complete however the process ends.

pub(crate) mod record;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use crate::clock::{self, Clock};
use crate::mapping::Mapping;
use crate::transfer::Transfer;
pub(crate) use record::Entry;

const CHUNK_ENTRIES: usize = 16 << 10;
const CHUNK_BYTES: u64 = (CHUNK_ENTRIES * size_of::<Entry>()) as u64;

impl Entry {
    pub(crate) fn moving(self, transfer: &Transfer) -> Self {
        let source = transfer.source_address();
        let destination = transfer.to.address;
        Self { source, destination, bytes: transfer.bytes(), ..self }
    }
}

/// The slot of an entry that is not finished yet.
pub(crate) struct Line(usize);

pub(crate) struct Ledger {
    clock: Clock,
    /// `None` if no ledger was asked for.
    files: Option<Files>,
}

struct Files {
    entries: File,
    chunks: Vec<Mapping>,
    entry_count: usize,
    names: File,
    names_bytes: u32,
    name_offsets: BTreeMap<Vec<u8>, u32>,
}

impl Ledger {
    pub(crate) fn create(folder: Option<&Path>, clock: Clock) -> Result<Self, String> {
        let files = folder.map(|folder| {
            Files::create(folder).map_err(|error| {
                format!("RINGTRACE_SOFT_GPU_LEDGER is {folder:?}: set it to a folder that you can write to ({error})")
            })
        });
        Ok(Self { clock, files: files.transpose()? })
    }

    /// The number by which entries refer to a name.
    pub(crate) fn name(&mut self, name: &[u8]) -> u32 {
        self.files
            .as_mut()
            .map_or(0, |files| files.name(name).unwrap_or_else(|error| give_up(&error)))
    }

    pub(crate) fn begin(&mut self, gpu: usize, entry: Entry, start: u64) -> Line {
        let Some(files) = &mut self.files else { return Line(0) };
        let line = files.new_line().unwrap_or_else(|error| give_up(&error));
        let start_tick = clock::counter(gpu, start);
        let start_ns = self.clock.ns_at(start);
        files.update(&line, record::LAUNCHED, |slot| {
            *slot = Entry { gpu: gpu as u8, start_tick, start_ns, ..entry };
        });
        line
    }

    pub(crate) fn finish(&mut self, line: &Line, end: u64) {
        let Some(files) = &mut self.files else { return };
        files.update(line, record::FINISHED, |entry| {
            entry.end_tick = clock::counter(entry.gpu.into(), end);
            entry.end_ns = self.clock.ns_at(end);
        });
    }
}

/// Tests take the ledger for the truth, so one with holes is worse than none.
fn give_up(error: &io::Error) -> ! {
    crate::complain(format!(
        "cannot extend the ledger ({error}): make room in RINGTRACE_SOFT_GPU_LEDGER"
    ));
    std::process::abort()
}

impl Files {
    fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        // `exec` keeps the PID, and PIDs are reused.
        let mut attempt = 0;
        let (path, entries) = loop {
            let path = folder.join(format!("{}-{attempt}.ledger", std::process::id()));
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                file => break (path, file?),
            }
        };
        let names = File::create(path.with_extension("names"))?;
        let chunks = Vec::new();
        let name_offsets = BTreeMap::new();
        let mut files =
            Self { entries, chunks, entry_count: 0, names, names_bytes: 0, name_offsets };
        files.name(b"")?;
        Ok(files)
    }

    fn name(&mut self, name: &[u8]) -> io::Result<u32> {
        if let Some(&offset) = self.name_offsets.get(name) {
            return Ok(offset);
        }
        let offset = self.names_bytes;
        self.names.write_all_at(&[name, b"\0"].concat(), offset.into())?;
        self.names_bytes += name.len() as u32 + 1;
        self.name_offsets.insert(name.to_vec(), offset);
        Ok(offset)
    }

    fn new_line(&mut self) -> io::Result<Line> {
        if self.entry_count == self.chunks.len() * CHUNK_ENTRIES {
            let offset = self.chunks.len() as u64 * CHUNK_BYTES;
            // Reserving the space turns a full disk into an error here, not a SIGBUS later.
            // SAFETY: the call takes only integers.
            match unsafe {
                libc::posix_fallocate(self.entries.as_raw_fd(), offset as i64, CHUNK_BYTES as i64)
            } {
                0 => self.chunks.push(Mapping::new(&self.entries, offset, CHUNK_BYTES)?),
                errno => return Err(io::Error::from_raw_os_error(errno)),
            }
        }
        self.entry_count += 1;
        Ok(Line(self.entry_count - 1))
    }

    fn update(&mut self, line: &Line, state: u32, change: impl FnOnce(&mut Entry)) {
        let chunk = self.chunks[line.0 / CHUNK_ENTRIES].address() as *mut Entry;
        // SAFETY: the entry lies within the chunk, any bytes make one, and only we write to it.
        let entry = unsafe { &mut *chunk.add(line.0 % CHUNK_ENTRIES) };
        change(entry);
        // SAFETY: the field is aligned, and borrowed by nothing else.
        // Release: the other fields must reach the file first, for a reader in another process.
        unsafe { AtomicU32::from_ptr(&raw mut entry.state) }.store(state, Release);
    }
}
