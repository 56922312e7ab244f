//! The private tmpfs folder in which a process keeps what must outlive it.
//!
//! | File | Holds |
//! |---|---|
//! | `N.ring` | a ring |
//! | `N.unkept` | nothing: ring `N` has no file |
//! | `N.spill` | a chunk of [the spill](crate::Spill) |
//! | `compacted` | nothing: the process is dead, and its files have been shrunk |
//! | `exited` | nothing: the process exited normally, but could not end its trace |
//! | `names` | blocks of the definitions that the trace may not have yet |
//! | `owner` | where the trace is; it is locked for as long as the process lives |

use crate::block::Output;
use crate::varint::{Input, Put};
use crate::{ProcessInfo, names, os};
use memmap2::{Advice, MmapOptions, MmapRaw};
use ringtrace_records::catalog::Catalog;
use rustix::fs::FlockOperation;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) const PREFIX: &str = "ringtrace-";
pub(crate) const OWNER: &str = "owner";
pub(crate) const EXITED: &str = "exited";
pub(crate) const NAMES: &str = "names";
pub(crate) const COMPACTED: &str = "compacted";
/// A compacted ring, before it takes the whole one's place.
pub(crate) const PARTIAL: &str = "partial";

/// A live process's ring folder. Dropping it leaves the files, as a kill does.
#[derive(Debug)]
pub struct RingFolder {
    path: PathBuf,
    /// A mapping keeps its file's lock with no descriptor. So the program cannot close it, no
    /// child inherits it, and it ends exactly when the rings' writers do: at death or `exec`.
    _lock: MmapRaw,
    /// How many entries of the catalog are in `names` or the trace.
    definitions: usize,
}

impl RingFolder {
    /// Makes the folder under `parent`, which must be a tmpfs, and names it in `info`.
    pub fn create(parent: &Path, trace: &Path, info: &mut ProcessInfo) -> io::Result<Self> {
        if !os::is_in_memory(parent)? {
            return Err(io::Error::other("it is not a tmpfs"));
        }
        let path = std::path::absolute(parent)?.join(folder_name(info.id));
        let owner = Owner {
            mount_namespace: os::namespace("mnt"),
            stem: names::stem(info),
            trace: std::path::absolute(trace)?,
        };
        // This fails on anything that is already there, a symbolic link included.
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = owner.claim(&path).inspect_err(|_| remove(&path))?;
        info.ring_folder = Some(path.clone());
        Ok(Self { path, _lock: lock, definitions: 0 })
    }

    /// The folder, for `BufferOptions::ring_folder`.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Keeps the catalog's new entries where they outlive a kill, without waiting for a disk.
    pub fn keep_definitions(&mut self, catalog: &Catalog) -> io::Result<()> {
        let mut blocks = Output::default();
        let next = blocks.definitions(catalog, self.definitions);
        if next != self.definitions {
            let mut file = private().append(true).create(true).open(self.path.join(NAMES))?;
            let length = file.metadata()?.len();
            os::check_size_limit(length + blocks.bytes.len() as u64)?;
            file.write_all(&blocks.bytes).inspect_err(|_| drop(file.set_len(length)))?;
            self.definitions = next;
        }
        Ok(())
    }

    /// Frees the kept entries, if they are all among the first `count`, which the trace now has.
    pub fn release_definitions(&mut self, count: usize) {
        if count >= self.definitions {
            drop(fs::remove_file(self.path.join(NAMES)));
            self.definitions = count;
        }
    }

    /// Whether this ring has a file.
    pub fn has_ring(&self, ring: u64) -> bool {
        self.path.join(format!("{ring}.ring")).exists()
    }

    /// Tells the reader that will recover the rings that the process exited normally.
    pub fn mark_exited(&self) {
        drop(private().write(true).create_new(true).open(self.path.join(EXITED)));
    }

    /// Deletes the folder. Its rings stay mapped.
    pub fn remove(self) {
        remove(&self.path);
    }
}

/// The contents of the `owner` file.
#[derive(Clone)]
pub(crate) struct Owner {
    /// The namespace in which `trace` has its meaning.
    mount_namespace: u64,
    pub(crate) stem: String,
    pub(crate) trace: PathBuf,
}

impl Owner {
    fn claim(&self, folder: &Path) -> io::Result<MmapRaw> {
        let mut bytes = Vec::new();
        bytes.number(self.mount_namespace);
        bytes.text(&self.stem);
        bytes.bytes(self.trace.as_os_str().as_bytes());
        os::check_size_limit(bytes.len() as u64)?;
        let path = folder.join(OWNER);
        let mut file = private().read(true).write(true).create_new(true).open(&path)?;
        // Locked before it has contents, so that a sweep never takes it for a dead process's.
        os::lock(&file, FlockOperation::LockExclusive)?;
        // Even this much must not come out of the program's share.
        ringtrace_buffers::os::reserve(&file, 1)?;
        file.write_all(&bytes)?;
        let mapping = MmapOptions::new().map_raw_read_only(&file)?;
        mapping.advise(Advice::DontFork)?;
        drop(file);
        if os::lock(&File::open(&path)?, FlockOperation::NonBlockingLockShared)? {
            return Err(io::Error::other("its files cannot be kept locked"));
        }
        Ok(mapping)
    }

    pub(crate) fn read(file: &File) -> Option<Self> {
        let mut bytes = Vec::new();
        file.take(16 << 10).read_to_end(&mut bytes).ok()?;
        let mut input = Input(&bytes);
        Some(Self {
            mount_namespace: input.number()?,
            stem: input.text()?,
            trace: OsStr::from_bytes(input.bytes()?).into(),
        })
    }
}

pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW);
    options
}

pub(crate) fn folder_name(id: u64) -> String {
    format!("{PREFIX}{id:016x}")
}

pub(crate) fn spill_file(folder: &Path, number: u32) -> PathBuf {
    folder.join(format!("{number}.spill"))
}

/// The numbers and paths of the rings in a folder, kept or not.
pub(crate) fn ring_files(folder: &Path) -> impl Iterator<Item = (u32, PathBuf)> {
    numbered_files(folder, &["ring", "unkept"])
}

/// Likewise, of the spill's chunks.
pub(crate) fn spill_files(folder: &Path) -> impl Iterator<Item = (u32, PathBuf)> {
    numbered_files(folder, &["spill"])
}

fn numbered_files(folder: &Path, extensions: &[&str]) -> impl Iterator<Item = (u32, PathBuf)> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let (number, extension) = name.to_str()?.split_once('.')?;
        extensions.contains(&extension).then_some((number.parse().ok()?, entry.path()))
    })
}

/// Deletes our own files, and then the folder if that emptied it.
pub(crate) fn remove(folder: &Path) {
    // A new thread may add a ring meanwhile.
    for _ in 0..8 {
        let rings = ring_files(folder).chain(spill_files(folder)).map(|(_, path)| path);
        for path in
            rings.chain([NAMES, EXITED, COMPACTED, PARTIAL, OWNER].map(|name| folder.join(name)))
        {
            drop(fs::remove_file(path));
        }
        if !fs::remove_dir(folder).is_err_and(|e| e.kind() == io::ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}
