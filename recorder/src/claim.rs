//! Keeping two copies of the library from both recording one process, which would count everything
//! twice. They share no symbol, so the first leaves a mapping with a name.

use ringtrace_buffers::os::mappings;
use std::ffi::CStr;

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
    let claim = Some(format!("/memfd:{} (deleted)", NAME.to_string_lossy()));
    mappings().unwrap_or_default().iter().any(|mapping| mapping.path == claim)
}
