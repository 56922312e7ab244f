//! Finding the ring folders of dead processes, and shrinking them to what a reader will need.

use crate::os;
use crate::ring_folder::{self, COMPACTED, OWNER, Owner, PARTIAL, PREFIX, private};
use crate::spill::ChunkImage;
use memmap2::Mmap;
use ringtrace_buffers::{RingFileError, RingImage};
use rustix::fs::FlockOperation;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(crate) enum Life {
    Alive,
    /// Or out of our sight. With its rings, if they are here.
    Dead(Option<DeadRings>),
}

/// The ring folder of a dead process, which nobody else touches while this lasts.
pub(crate) struct DeadRings {
    pub(crate) path: PathBuf,
    pub(crate) owner: Owner,
    lock: File,
}

impl Drop for DeadRings {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile has the descriptor too.
        drop(os::lock(&self.lock, FlockOperation::Unlock));
    }
}

/// What to do about a folder that somebody else is working on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfBusy {
    Wait,
    Skip,
}

/// The paths under `parent` that are named like ring folders.
pub(crate) fn folders(parent: &Path) -> impl Iterator<Item = PathBuf> {
    let is_ring_folder = |name: &str| {
        let id = name.strip_prefix(PREFIX).and_then(|id| u64::from_str_radix(id, 16).ok());
        id.is_some_and(|id| name == ring_folder::folder_name(id))
    };
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    entries
        .filter(move |it| it.file_name().to_str().is_some_and(is_ring_folder))
        .map(|it| it.path())
}

pub(crate) fn open_private_folder(path: &Path) -> Option<File> {
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let folder = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    let found = folder.metadata().ok()?;
    (found.uid() == os::user() && found.mode() & 0o077 == 0).then_some(folder)
}

/// `None` unless `path` is a ring folder of this user's.
pub(crate) fn examine(path: &Path, if_busy: IfBusy) -> Option<Life> {
    let lock = open_private_folder(path)?;
    let owner = os::open_regular(&path.join(OWNER), libc::O_NOFOLLOW).ok()?;
    // Read before the lock is tried: an owner locks the file before it fills it.
    let contents = Owner::read(&owner)?;
    if !os::lock(&owner, FlockOperation::NonBlockingLockShared).ok()? {
        return Some(Life::Alive);
    }
    let operation = match if_busy {
        IfBusy::Wait => FlockOperation::LockExclusive,
        IfBusy::Skip => FlockOperation::NonBlockingLockExclusive,
    };
    if !os::lock(&lock, operation).ok()? {
        return Some(Life::Dead(None));
    }
    let rings = DeadRings { path: path.into(), owner: contents, lock };
    let still_there = owner.metadata().ok()?.nlink() != 0;
    Some(Life::Dead(still_there.then_some(rings)))
}

/// Shrinks the rings of this user's dead processes under `parent`. It touches no trace, and so no
/// disk, and it waits for nobody.
pub fn compact_rings(parent: &Path) {
    for path in folders(parent).filter(|path| !path.join(COMPACTED).exists()) {
        if let Some(Life::Dead(Some(rings))) = examine(&path, IfBusy::Skip) {
            rings.compact();
        }
    }
}

impl DeadRings {
    pub(crate) fn map(&self, path: &Path) -> io::Result<Mmap> {
        // SAFETY: the file is in this user's private folder, its writer is dead, and we hold the
        // lock for which all others wait.
        unsafe { Mmap::map(&os::open_regular(path, libc::O_NOFOLLOW)?) }
    }

    /// Frees all but the unwritten slots and blocks. A file that cannot be shrunk stays whole.
    pub(crate) fn compact(&self) {
        if self.path.join(COMPACTED).exists() {
            return;
        }
        for (_, path) in ring_folder::spill_files(&self.path) {
            drop(self.compact_chunk(&path));
        }
        for (_, path) in ring_folder::ring_files(&self.path) {
            drop(self.compact_ring(&path));
        }
        drop(private().write(true).create_new(true).open(self.path.join(COMPACTED)));
    }

    fn compact_chunk(&self, path: &Path) -> io::Result<()> {
        let end = ChunkImage::parse(&self.map(path)?).map(|image| image.end as u64);
        let end = end.ok_or(io::ErrorKind::InvalidData)?;
        os::check_size_limit(end)?;
        private().write(true).open(path)?.set_len(end)
    }

    fn compact_ring(&self, path: &Path) -> io::Result<()> {
        let whole = self.map(path)?;
        let small = match RingImage::parse(&whole) {
            Ok(image) => image.compacted(),
            Err(RingFileError::Unstarted) => Vec::new(),
            Err(_) => return Ok(()),
        };
        if small.len() >= whole.len() {
            return Ok(());
        }
        os::check_size_limit(small.len() as u64)?;
        let partial = self.path.join(PARTIAL);
        let mut file = private().write(true).create(true).truncate(true).open(&partial)?;
        let replaced = file.write_all(&small).and_then(|()| fs::rename(&partial, path));
        replaced.inspect_err(|_| drop(fs::remove_file(&partial)))
    }
}
