//! One limit on a folder's size, shared by all the processes that write there.
//!
//! A process writes only against credit. To get more it locks the folder, adds up the files and
//! the others' credit, and deletes old segments until its own fits. Its credit is in `STEM.room`,
//! which it keeps locked for as long as it lives. A second `u64` there becomes 1 if it ends
//! cleanly, and a third is the user's limit, for whoever recovers its rings.

use super::survey::{BLOCK, Survey};
use crate::segment_file::SegmentFile;
use crate::{ProcessInfo, names, os};
use memmap2::{Advice, MmapOptions, MmapRaw};
use rustix::fs::FlockOperation;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A process that is stopped while it has the folder's lock holds the others up for this long.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// A process's share of a folder whose size is limited.
pub struct DiskQuota {
    folder: PathBuf,
    stem: String,
    /// The user's limit.
    max_bytes: u64,
    /// Less than that, to leave space for the rings of a process that is killed.
    limit: u64,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    credit: u64,
    /// These three are as of the last survey.
    other_writers: u64,
    own_bytes: u64,
    free_bytes: u64,
    /// Likewise, but with our own since then.
    code_object_bytes: u64,
    /// We may no longer make or delete files in the folder, so credit is of no use.
    is_shut_out: bool,
    /// Our file. A mapping keeps its lock with no descriptor.
    claim: Option<(SegmentFile, MmapRaw)>,
}

/// What a process's `.room` file says.
pub(super) enum Claim {
    Alive { credit: u64 },
    Ended { cleanly: bool },
}

impl Claim {
    /// On a file system without locks, every process is taken to be alive.
    pub(super) fn read(path: &Path) -> Self {
        let Ok(file) = os::open_regular(path, libc::O_NOFOLLOW) else {
            return Self::Alive { credit: 0 };
        };
        let has_ended = matches!(os::lock(&file, FlockOperation::NonBlockingLockShared), Ok(true));
        let [credit, clean_end, _] = read_words(file);
        if has_ended { Self::Ended { cleanly: clean_end != 0 } } else { Self::Alive { credit } }
    }
}

/// The words of a `.room` file. Those that it lacks, as in format 1, are 0.
fn read_words(mut file: File) -> [u64; 3] {
    let mut words = [0; 3];
    drop(file.read(bytemuck::bytes_of_mut(&mut words)));
    words
}

/// If the dead process `stem` was a flight recorder, deletes old segments until `bytes` of its
/// recovered records fit. Every process keeps its newest segment, since it may have died too.
pub(crate) fn make_space_for_recovery(folder: &Path, stem: &str, bytes: u64) -> io::Result<()> {
    let file = os::open_regular(&names::claim(folder, stem), libc::O_NOFOLLOW)?;
    let [_, _, max_bytes] = read_words(file);
    if max_bytes == 0 {
        return Ok(());
    }
    let _lock = FolderLock::take(folder)?;
    let mut survey = Survey::of(folder, stem, max_bytes)?;
    survey.keep_newest_segments();
    let wanted = max_bytes.saturating_sub(bytes.next_multiple_of(BLOCK));
    survey.shrink_to(wanted.max(survey.min_bytes()))
}

/// Whether a flight recorder surely lives. Its lock shows across containers, users and hosts.
pub(crate) fn is_claimed(folder: &Path, stem: &str) -> bool {
    let file = os::open_regular(&names::claim(folder, stem), libc::O_NOFOLLOW);
    matches!(
        file.and_then(|file| os::lock(&file, FlockOperation::NonBlockingLockShared)),
        Ok(false)
    )
}

impl DiskQuota {
    /// A share of `folder`, whose path is absolute. Nothing is written yet.
    pub fn new(folder: &Path, info: &ProcessInfo, max_bytes: u64) -> Self {
        let folder = folder.into();
        let limit = max_bytes - max_bytes / 8;
        Self { folder, stem: names::stem(info), max_bytes, limit, account: Mutex::default() }
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The size at which a segment should end, so that one deletion takes little of the history.
    pub(crate) fn segment_bytes(&self) -> u64 {
        (self.share(&self.account()) / 8).max(2 * BLOCK)
    }

    /// An equal part of the limit, or what we hold if that is more: one busy process among many
    /// idle ones would otherwise write thousands of small files.
    fn share(&self, account: &Account) -> u64 {
        (self.limit / (account.other_writers + 1)).max(account.own_bytes)
    }

    /// Tells the others that our last records are no clue to a crash.
    pub(crate) fn mark_clean_end(&self) {
        drop(self.account().write_word(1, 1));
    }

    pub(crate) fn is_shut_out(&self) -> bool {
        self.account().is_shut_out
    }

    /// For a process that is shut out: the size at which its last file, which has `length` now,
    /// must begin to overwrite itself. The others learn of it as our credit.
    pub(crate) fn last_capacity(&self, length: u64) -> u64 {
        let mut account = self.account();
        account.is_shut_out = true;
        let _lock = FolderLock::take(&self.folder);
        drop(self.survey(&mut account));
        let writers = account.other_writers + 1;
        // It can never give any back, so half stays for later processes.
        let fair = (length + account.free_bytes / writers).min(self.limit / 2);
        let capacity = fair.max(self.limit / (16 * writers)).max(length + 2 * BLOCK);
        drop(account.write_word(0, capacity - length));
        capacity
    }

    /// Says how much of that capacity the file has yet to grow into.
    pub(crate) fn set_last_credit(&self, bytes: u64) {
        drop(self.account().write_word(0, bytes));
    }

    /// Makes room for a new file, and makes it with `head` in it.
    pub(crate) fn create(&self, path: PathBuf, head: &[u8]) -> io::Result<SegmentFile> {
        let mut account = self.account();
        self.charge_for_file(&mut account, head.len() as u64)?;
        SegmentFile::create(path, head)
    }

    /// Makes room for `bytes`, and adds them to `file`. Only new blocks are charged: otherwise the
    /// heartbeats of idle processes would use up their credit, and each would survey the folder.
    pub(crate) fn append(&self, file: &mut SegmentFile, bytes: &[u8]) -> io::Result<()> {
        let [before, after] = [file.length(), file.length() + bytes.len() as u64]
            .map(|length| length.next_multiple_of(BLOCK));
        let mut account = self.account();
        self.charge(&mut account, after - before)?;
        file.append(bytes)
    }

    /// Makes room for a code object, which `write` then stores. These are never deleted, so they
    /// get at most half the quota.
    pub fn spend_on_code_object(
        &self,
        bytes: u64,
        write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut account = self.account();
        // A survey lists every code object, so one for each load would take quadratic time. What
        // the others have added since the last is no more than their credit.
        let check = |account: &Account| {
            if account.code_object_bytes + bytes > self.limit / 2 {
                return Err(io::Error::other("code objects fill half of --max-size; raise it"));
            }
            Ok(())
        };
        check(&account)?;
        self.charge_for_file(&mut account, bytes)?;
        check(&account)?;
        write()?;
        account.code_object_bytes += bytes.next_multiple_of(BLOCK);
        Ok(())
    }

    /// A new file takes whole blocks, and its folder may grow by one.
    fn charge_for_file(&self, account: &mut Account, bytes: u64) -> io::Result<()> {
        self.charge(account, bytes.next_multiple_of(BLOCK) + BLOCK)
    }

    fn charge(&self, account: &mut Account, bytes: u64) -> io::Result<()> {
        if bytes == 0 || account.is_shut_out {
            return Ok(());
        }
        if bytes > account.credit {
            match self.renew(account, bytes) {
                Err(error) if is_refusal(&error) && account.claim.is_some() => {
                    account.is_shut_out = true;
                    return Ok(());
                }
                renewed => renewed?,
            }
        }
        account.credit -= bytes;
        Ok(())
    }

    fn renew(&self, account: &mut Account, needed: u64) -> io::Result<()> {
        let _lock = FolderLock::take(&self.folder)?;
        self.claim(account)?;
        let mut survey = self.survey(account)?;
        account.credit = 0;

        let Some(available) = self.limit.checked_sub(survey.min_bytes()).filter(|&it| it >= needed)
        else {
            return Err(io::Error::other("--max-size is too small for this run; raise it"));
        };
        let credit = (self.share(account) / 32).clamp(needed, available);
        survey.shrink_to(self.limit - credit)?;
        account.write_word(0, credit)?;
        account.credit = credit;
        Ok(())
    }

    fn survey(&self, account: &mut Account) -> io::Result<Survey<'_>> {
        let survey = Survey::of(&self.folder, &self.stem, self.limit)?;
        account.other_writers = survey.other_writers;
        account.own_bytes = survey.own_bytes;
        account.free_bytes = self.limit.saturating_sub(survey.bytes);
        account.code_object_bytes = survey.code_object_bytes;
        Ok(survey)
    }

    /// Makes our file the first time, and after it has been deleted. It is locked before it has
    /// its name, so that nobody takes us to have ended.
    fn claim(&self, account: &mut Account) -> io::Result<()> {
        if account.claim.as_mut().map(|(file, _)| file.check()).transpose()? == Some(true) {
            return Ok(());
        }
        let mut lock = None;
        let path = names::claim(&self.folder, &self.stem);
        let words = [0, 0, self.max_bytes];
        let file = SegmentFile::create_with(path, bytemuck::bytes_of(&words), |partial| {
            let file = OpenOptions::new().read(true).write(true).open(partial)?;
            drop(os::lock(&file, FlockOperation::NonBlockingLockExclusive));
            lock.insert(MmapOptions::new().map_raw_read_only(&file)?).advise(Advice::DontFork)
        })?;
        account.claim = lock.map(|lock| (file, lock));
        Ok(())
    }
}

impl Account {
    fn write_word(&mut self, index: u64, value: u64) -> io::Result<()> {
        let (file, _) = self.claim.as_mut().ok_or(io::ErrorKind::NotFound)?;
        file.check()?;
        file.overwrite(8 * index, &value.to_le_bytes())
    }
}

/// Whether this is how a process finds that it has dropped its privileges.
pub(crate) fn is_refusal(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// The folder's lock. After [`LOCK_PATIENCE`], its owner goes on without it.
struct FolderLock(File);

impl FolderLock {
    fn take(folder: &Path) -> io::Result<Self> {
        let folder = File::open(folder)?;
        let start = Instant::now();
        while matches!(os::lock(&folder, FlockOperation::NonBlockingLockExclusive), Ok(false))
            && start.elapsed() < LOCK_PATIENCE
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(Self(folder))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile has the descriptor too.
        drop(os::lock(&self.0, FlockOperation::Unlock));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_writes_use_only_the_credit_for_the_blocks_that_they_fill() {
        let folder = tempfile::tempdir().unwrap();
        let quota = DiskQuota::new(folder.path(), &ProcessInfo::default(), 64 << 20);
        let mut file = quota.create(folder.path().join("segment"), &[0; 64]).unwrap();
        let credit = quota.account().credit;
        for _ in 0..BLOCK / 64 {
            quota.append(&mut file, &[0; 64]).unwrap();
        }
        assert_eq!(quota.account().credit, credit - BLOCK);
    }
}
