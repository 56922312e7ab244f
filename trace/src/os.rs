//! What we ask of the system, behind safe functions.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

pub(crate) fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is as long as we say.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub(crate) fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// The number of this process's namespace of a type, such as `pid`, or 0.
pub fn namespace(name: &str) -> u64 {
    fs::metadata(format!("/proc/self/ns/{name}")).map_or(0, |found| found.ino())
}

/// A field of `/proc/PID/stat` after the name, numbered as in proc(5).
fn stat_field<T: std::str::FromStr>(pid: u32, number: usize) -> Option<T> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
}

/// When the process with this PID started.
pub fn birth(pid: u32) -> Option<u64> {
    stat_field(pid, 22)
}

/// Whether the process has ended, and its parent has not waited for it yet.
pub fn is_zombie(pid: u32) -> bool {
    stat_field(pid, 3) == Some('Z')
}

/// Whether a signal has doomed the process, whose threads may take a while to end.
pub(crate) fn is_dying(pid: u32) -> bool {
    /// `PF_SIGNALED` in Linux's `sched.h`.
    const SIGNALED: u64 = 0x400;
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let has_sigkill = |line: &str| {
        let mask = line.strip_prefix("ShdPnd:").or(line.strip_prefix("SigPnd:"));
        let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
        mask.is_some_and(|mask| mask & 1 << (libc::SIGKILL - 1) != 0)
    };
    String::from_utf8_lossy(&status).lines().any(has_sigkill)
        || stat_field(pid, 9).is_some_and(|flags: u64| flags & SIGNALED != 0)
}

pub(crate) fn process_group() -> i32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::getpgrp() }
}

/// The effective user id.
pub fn user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// Opens a regular file for reading. A pipe under its name must not block us.
pub(crate) fn open_regular(path: &Path, flags: i32) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// `flock`. Returns false if `LOCK_NB` was asked for and another holds the lock.
pub(crate) fn lock(file: &File, operation: i32) -> io::Result<bool> {
    // SAFETY: the descriptor is open for the whole call.
    while unsafe { libc::flock(file.as_raw_fd(), operation) } != 0 {
        let error = io::Error::last_os_error();
        match error.kind() {
            io::ErrorKind::Interrupted => {}
            io::ErrorKind::WouldBlock => return Ok(false),
            _ => return Err(error),
        }
    }
    Ok(true)
}

pub(crate) fn is_in_memory(folder: &Path) -> io::Result<bool> {
    Ok(file_system(folder)?.f_type == libc::TMPFS_MAGIC)
}

/// `None` for a tmpfs without a limit.
pub(crate) fn file_system_bytes(folder: &Path) -> Option<u64> {
    let found = file_system(folder).ok()?;
    Some(found.f_blocks.saturating_mul(found.f_bsize as u64)).filter(|&bytes| bytes != 0)
}

fn file_system(folder: &Path) -> io::Result<libc::statfs> {
    let folder = OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(folder)?;
    // SAFETY: `statfs` is plain data, valid for the call, and the descriptor is open.
    unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        match libc::fstatfs(folder.as_raw_fd(), &mut found) {
            0 => Ok(found),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Fails if a file may not grow to `bytes`: trying would raise SIGXFSZ in the program.
pub(crate) fn check_size_limit(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes <= limit.rlim_cur { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFBIG)) }
}

/// Moves a file to a descriptor far above those that the program will be given next.
pub fn move_high(file: File) -> File {
    for lowest in [900, 200, 40, 3] {
        // SAFETY: the old descriptor is open, and nobody else owns the new one.
        unsafe {
            let moved = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest);
            if moved >= 0 {
                return File::from_raw_fd(moved);
            }
        }
    }
    file
}
