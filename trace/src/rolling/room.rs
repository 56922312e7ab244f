//! One limit on a folder's size, shared by all the processes that write there.
//!
//! A process writes only against credit. To get more it locks the folder, adds up the files and
//! the others' credit, and deletes old segments until its own fits. Its credit is in `STEM.room`,
//! which it keeps locked for as long as it lives.

use super::survey::{BLOCK, Survey};
use crate::{ProcessInfo, names, os};
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A process that is stopped while it has the folder's lock holds the others up for this long.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// A process's share of a folder whose size is limited.
#[derive(Debug)]
pub struct Room {
    folder: PathBuf,
    stem: String,
    /// Less than the user's limit, to leave room for the rings of a process that is killed.
    limit: u64,
    account: Mutex<Account>,
}

#[derive(Debug, Default)]
struct Account {
    credit: u64,
    /// As of the last survey.
    other_writers: u64,
    code_object_bytes: u64,
    /// A mapping keeps its file's lock with no descriptor.
    lock: Option<MmapRaw>,
}

impl Room {
    /// A share of `folder`, whose path is absolute. Nothing is written yet.
    pub fn new(folder: &Path, info: &ProcessInfo, max_bytes: u64) -> Self {
        let (folder, limit) = (folder.into(), max_bytes - max_bytes / 8);
        Self { folder, stem: names::stem(info), limit, account: Mutex::default() }
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The size at which a segment should end, so that one deletion takes little of the history.
    pub(crate) fn segment_bytes(&self) -> u64 {
        (self.limit / (8 * (self.account().other_writers + 1))).max(2 * BLOCK)
    }

    /// Makes room for `bytes`, which `write` then adds to one file.
    pub(crate) fn spend<T>(
        &self,
        bytes: usize,
        write: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut account = self.account();
        self.charge(&mut account, bytes as u64)?;
        write()
    }

    /// The same for a code object. These are never deleted, so they get at most half the room.
    pub fn spend_on_code_object(
        &self,
        bytes: u64,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut account = self.account();
        // For a fresh count of the others' code objects.
        self.renew(&mut account, 0)?;
        if account.code_object_bytes + bytes > self.limit / 2 {
            return Err(io::Error::other("code objects fill half of --max-size; raise it"));
        }
        self.charge(&mut account, bytes + BLOCK)?;
        write()
    }

    fn charge(&self, account: &mut Account, bytes: u64) -> io::Result<()> {
        if bytes != 0 {
            // A file takes whole blocks.
            let bytes = bytes + BLOCK;
            if bytes > account.credit {
                self.renew(account, bytes)?;
            }
            account.credit -= bytes;
        }
        Ok(())
    }

    fn renew(&self, account: &mut Account, needed: u64) -> io::Result<()> {
        let _turn = Turn::take(&self.folder)?;
        let file = self.claim(account)?;
        let mut survey = Survey::of(&self.folder, &self.stem)?;
        account.other_writers = survey.other_writers;
        account.code_object_bytes = survey.code_object_bytes;
        account.credit = 0;

        let Some(most) = self.limit.checked_sub(survey.least_bytes()).filter(|&it| it >= needed)
        else {
            return Err(io::Error::other("--max-size is too small for this run; raise it"));
        };
        let credit = (self.limit / (32 * (survey.other_writers + 1))).clamp(needed, most);
        survey.shrink_to(self.limit - credit)?;
        file.write_all_at(&credit.to_le_bytes(), 0)?;
        account.credit = credit;
        Ok(())
    }

    /// Opens our file, which is made and locked the first time, and after it has been deleted.
    fn claim(&self, account: &mut Account) -> io::Result<File> {
        let path = names::room(&self.folder, &self.stem);
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).custom_flags(libc::O_NOFOLLOW);
        if account.lock.is_none() || fs::symlink_metadata(&path).is_err() {
            let file = options.open(&path)?;
            // On a file system without locks, the others take every process to be alive.
            drop(os::lock(&file, libc::LOCK_EX | libc::LOCK_NB));
            let mapping = MmapOptions::new().len(1).map_raw_read_only(&file)?;
            mapping.advise(Advice::DontFork)?;
            account.lock = Some(mapping);
        }
        os::check_size_limit(8)?;
        options.open(&path)
    }
}

/// The folder's lock, or else the leave to go on without it.
struct Turn(File);

impl Turn {
    fn take(folder: &Path) -> io::Result<Self> {
        let (folder, start) = (File::open(folder)?, Instant::now());
        while matches!(os::lock(&folder, libc::LOCK_EX | libc::LOCK_NB), Ok(false))
            && start.elapsed() < LOCK_PATIENCE
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(Self(folder))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile has the descriptor too.
        drop(os::lock(&self.0, libc::LOCK_UN));
    }
}
