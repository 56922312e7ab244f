//! A file that we append to from inside a program, which may close our descriptor and reuse its
//! number, or delete the file.

use crate::{os, random_id};
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// We write at explicit offsets, which leaves the descriptor's own position free to mark it as ours.
/// The inode does not: once our file is closed and deleted, the program's next may get its number.
const OWN_POSITION: u64 = 0x7274_7263;

/// A program that closes every descriptor goes on to open its own, and expects the lowest numbers.
/// Opening a file takes the lowest for a moment, so we let the program finish first.
const REOPEN_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct SegmentFile {
    /// `None` once the descriptor has been seen not to be ours.
    file: Option<File>,
    path: PathBuf,
    identity: (u64, u64),
    length: u64,
}

fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

fn adopt(mut file: File) -> io::Result<File> {
    file.seek(SeekFrom::Start(OWN_POSITION))?;
    Ok(os::move_high(file))
}

impl SegmentFile {
    /// Makes the file with `head` in it, or leaves nothing. No reader sees it without its head.
    pub(crate) fn create(path: PathBuf, head: &[u8]) -> io::Result<Self> {
        Self::create_with(path, head, |_| Ok(()))
    }

    /// The same, with `prepare` given the file before it has its name.
    pub(crate) fn create_with(
        path: PathBuf,
        head: &[u8],
        prepare: impl FnOnce(&Path) -> io::Result<()>,
    ) -> io::Result<Self> {
        let partial = path.with_extension(format!("{:016x}.partial", random_id()));
        let file = OpenOptions::new().write(true).create_new(true).open(&partial)?;
        let fill = || {
            let identity = identity(&file.metadata()?);
            let mut segment =
                Self { file: Some(adopt(file)?), path: partial.clone(), identity, length: 0 };
            segment.append(head)?;
            prepare(&partial)?;
            fs::rename(&partial, &path)?;
            segment.path = path;
            Ok(segment)
        };
        fill().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    /// Makes sure that the descriptor is ours, opening the file again if the program has closed
    /// it. Returns false if the file has been deleted or cut.
    pub(crate) fn check(&mut self) -> io::Result<bool> {
        if let Some(found) = self.metadata_if_ours() {
            return Ok(found.nlink() != 0 && found.len() >= self.length);
        }
        std::thread::sleep(REOPEN_DELAY);
        match fs::metadata(&self.path) {
            Ok(found) if identity(&found) == self.identity && found.len() >= self.length => {
                self.file = Some(adopt(OpenOptions::new().write(true).open(&self.path)?)?);
                Ok(self.metadata_if_ours().is_some())
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(false),
        }
    }

    /// Adds all of `bytes` or none.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut written = self.overwrite(self.length, bytes);
        if written.is_err() && self.metadata_if_ours().is_none() && self.check()? {
            written = self.overwrite(self.length, bytes);
        }
        match (&written, &self.file) {
            (Ok(()), _) => self.length += bytes.len() as u64,
            (Err(_), Some(file)) if os::check_size_limit(self.length).is_ok() => {
                drop(file.set_len(self.length));
            }
            _ => {}
        }
        written
    }

    pub(crate) fn overwrite(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        os::check_size_limit(at + bytes.len() as u64)?;
        self.file.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all_at(bytes, at)
    }

    fn metadata_if_ours(&mut self) -> Option<Metadata> {
        let file = self.file.as_mut()?;
        let is_marked = file.stream_position().is_ok_and(|position| position == OWN_POSITION);
        let ours =
            file.metadata().ok().filter(|found| is_marked && identity(found) == self.identity);
        if ours.is_none() {
            // Closing it would close a file of the program's.
            std::mem::forget(self.file.take());
        }
        ours
    }
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        self.metadata_if_ours();
    }
}
