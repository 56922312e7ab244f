//! What we ask of the system about files and processes.

use rustix::fs::FlockOperation;
use rustix::io::Errno;
use rustix::process::Resource;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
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
    // Field 5, since `getpgrp` gives 0 for a group outside our namespace, which rustix rules out.
    stat_field(std::process::id(), 5).unwrap_or(0)
}

/// The effective user id.
pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Opens a regular file for reading. A pipe under its name must not block us.
pub(crate) fn open_regular(path: &Path, flags: i32) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | flags).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// `flock`. Returns false if the operation does not block and another holds the lock.
pub(crate) fn lock(file: &File, operation: FlockOperation) -> io::Result<bool> {
    match rustix::io::retry_on_intr(|| rustix::fs::flock(file, operation)) {
        Ok(()) => Ok(true),
        Err(Errno::WOULDBLOCK) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn is_in_memory(folder: &Path) -> io::Result<bool> {
    Ok(free_in_memory(folder)?.is_some())
}

/// The free bytes of the tmpfs that holds `folder`, or `None` for another file system.
pub fn free_in_memory(folder: &Path) -> io::Result<Option<u64>> {
    let found = file_system(folder)?;
    let free = found.f_bavail.saturating_mul(found.f_bsize as u64);
    Ok((found.f_type == libc::TMPFS_MAGIC).then_some(free))
}

/// `None` for a tmpfs without a limit.
pub(crate) fn file_system_bytes(folder: &Path) -> Option<u64> {
    let found = file_system(folder).ok()?;
    Some(found.f_blocks.saturating_mul(found.f_bsize as u64)).filter(|&bytes| bytes != 0)
}

fn file_system(folder: &Path) -> io::Result<rustix::fs::StatFs> {
    let folder = OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(folder)?;
    Ok(rustix::fs::fstatfs(folder)?)
}

/// Fails if a file may not grow to `bytes`: trying would raise SIGXFSZ in the program.
pub(crate) fn check_size_limit(bytes: u64) -> io::Result<()> {
    match rustix::process::getrlimit(Resource::Fsize).current {
        Some(limit) if bytes > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// Moves a file to a descriptor far above those that the program will be given next.
pub fn move_high(file: File) -> File {
    for lowest in [900, 200, 40, 3] {
        if let Ok(moved) = rustix::io::fcntl_dupfd_cloexec(&file, lowest) {
            return moved.into();
        }
    }
    file
}
