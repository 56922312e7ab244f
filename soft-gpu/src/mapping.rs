//! Shared mappings of files.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// Readable and writable pages of a file, unmapped on drop and absent from a forked child.
pub(crate) struct Mapping {
    address: usize,
    bytes: usize,
}

impl Mapping {
    pub(crate) fn new(file: &File, offset: u64, bytes: u64) -> io::Result<Self> {
        let bytes = bytes as usize;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let anywhere = std::ptr::null_mut();
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        unsafe {
            let start = libc::mmap(
                anywhere,
                bytes,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                offset as i64,
            );
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(start, bytes, libc::MADV_DONTFORK);
            libc::madvise(start, bytes, libc::MADV_DONTDUMP);
            Ok(Self { address: start as usize, bytes })
        }
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// Gives the pages' storage back, so that they read as zeros.
    pub(crate) fn discard(&mut self) {
        // SAFETY: the range is this mapping, which stays valid.
        unsafe { libc::madvise(self.address as *mut _, self.bytes, libc::MADV_REMOVE) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping, and users of `address` keep the mapping alive.
        unsafe { libc::munmap(self.address as *mut _, self.bytes) };
    }
}

/// An empty file that has no path.
pub(crate) fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: `name` is a C string, and the new descriptor has no other owner.
    unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// Sets the length of a memory file. The limit on file sizes applies to it too, on pain of
/// `SIGXFSZ`, although it is meant for disks: so a soft limit is lifted for the moment.
pub(crate) fn grow_sparse(file: &File, bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if limit.rlim_max < bytes {
        return Err(io::Error::other("file sizes have a hard limit: use `ulimit -S -f` instead"));
    }
    // SAFETY: the call only reads its argument, and a soft limit may be anything up to the hard one.
    let set_soft_limit = |rlim_cur| unsafe {
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur, ..limit })
    };
    set_soft_limit(limit.rlim_max);
    let grown = file.set_len(bytes);
    set_soft_limit(limit.rlim_cur);
    grown
}
