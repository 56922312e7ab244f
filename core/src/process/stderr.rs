//! Speaking on a stderr that belongs to the program, which may have closed it, given its number
//! to a file of data, or left it without a reader.

use libc::STDERR_FILENO;
use std::io::IoSlice;
use std::sync::OnceLock;

/// The file that stderr was when we were loaded.
static ORIGINAL: OnceLock<Option<(u64, u64)>> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_ORIGINAL: extern "C" fn() = {
    extern "C" fn note() {
        let _errno = crate::KeepErrno::save();
        ORIGINAL.get_or_init(identity);
    }
    note
};

fn identity() -> Option<(u64, u64)> {
    // SAFETY: `stat` is plain data, and is valid for the call.
    unsafe {
        let mut found: libc::stat = std::mem::zeroed();
        (libc::fstat(STDERR_FILENO, &mut found) == 0).then_some((found.st_dev, found.st_ino))
    }
}

/// Writes `text` as a line of ours, unless that could corrupt a file, block, or raise SIGPIPE. It is
/// one write, so other ranks' output does not tear it. It allocates nothing and takes no lock, which
/// a forked child could find held.
pub(crate) fn write_line(text: &str) {
    const TIMEOUT_MS: libc::c_int = 100;
    let line = ["ringtrace: ", text, "\n"].map(|part| IoSlice::new(part.as_bytes()));
    let mut state = libc::pollfd { fd: STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: `state` and `line` are valid for the calls, and an `IoSlice` is an `iovec`.
    unsafe {
        if *ORIGINAL.get_or_init(identity) == identity()
            && libc::poll(&mut state, 1, TIMEOUT_MS) == 1
            && state.revents == libc::POLLOUT
        {
            libc::writev(STDERR_FILENO, line.as_ptr().cast(), line.len() as libc::c_int);
        }
    }
}
