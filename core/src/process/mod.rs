//! Living in somebody else's process: its stderr, its sanitizers, its loader and its thread-local
//! storage.

pub(crate) mod malloc_lock;
pub(crate) mod sanitizers;
pub(crate) mod stderr;
pub(crate) mod thread_exit;
pub(crate) mod thread_word;

use ringtrace_buffers::os::KeepErrno;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Keeps the library that holds this code loaded, since threads and hooks will point into it.
pub fn pin_library() {
    static PINNED: AtomicBool = AtomicBool::new(false);
    if PINNED.swap(true, Relaxed) {
        return;
    }
    let _errno = KeepErrno::save();
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves a C string in it when it succeeds.
    // `RTLD_NOLOAD` runs no constructor. In a main program nothing is found, and nothing is needed.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(PINNED.as_ptr().cast(), &mut info) != 0 {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
