//! Keeping two copies of the library from both recording one process, which would count everything
//! twice. They share no symbol, so the first leaves a mapping with a name.

use std::ffi::CStr;
use std::fs::File;
use std::io::{BufRead, BufReader};

const NAME: &CStr = c"ringtrace-recorder";

/// Returns false if another copy came first. A forked child inherits no claim.
pub(crate) fn claim_process() -> bool {
    if is_claimed() {
        return false;
    }
    // SAFETY: the name is a C string, the descriptor is ours, and nothing touches the new page.
    unsafe {
        let file = libc::memfd_create(NAME.as_ptr(), libc::MFD_CLOEXEC);
        if file >= 0 {
            let page =
                libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
            libc::madvise(page, 1, libc::MADV_DONTFORK);
            libc::close(file);
        }
    }
    true
}

fn is_claimed() -> bool {
    let Ok(maps) = File::open("/proc/self/maps") else { return false };
    let shown = [b"/memfd:", NAME.to_bytes(), b" (deleted)"].concat();
    BufReader::new(maps).split(b'\n').map_while(Result::ok).any(|line| line.ends_with(&shown))
}
