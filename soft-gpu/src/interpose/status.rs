//! `stat` and its kin, by which Python and C++'s `filesystem` ask whether a path exists.
//!
//! A path of ours is replaced by a real one of the same type, so the kernel fills in the answer.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use super::files::is_device;
use super::text_of;
use crate::topology;

/// # Safety
/// `path` is null or a C string.
unsafe fn substitute(path: *const c_char) -> *const c_char {
    // SAFETY: `path` is as `text_of` needs it, and the text does not outlive this call.
    real_path_like(unsafe { text_of(path) }).map_or(path, CStr::as_ptr)
}

fn real_path_like(path: &str) -> Option<&'static CStr> {
    if is_device(path) {
        return Some(c"/dev/null");
    }
    if let Some(Ok(_)) = topology::folder(path) {
        return Some(c"/");
    }
    Some(match topology::file(path)? {
        // Every file of sysfs claims to be a page long, and JAX skips one that claims to be empty.
        Ok(_) => c"/sys/devices/system/cpu/online",
        Err(_) => c"/proc/no-such-file",
    })
}

macro_rules! define {
    ($($name:ident($($before:ident: $first:ty)?; path $(, $after:ident: $type:ty)*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $first,)? path: *const c_char $(, $after: $type)*) -> c_int {
            // SAFETY: libc's contract makes `path` a C string, and the rest is passed on unchanged.
            unsafe {
                let real = real!($name: fn($($first,)? *const c_char $(, $type)*) -> c_int);
                real($($before,)? substitute(path) $(, $after)*)
            }
        }
    )*};
}

define! {
    access(; path, mode: c_int);
    stat(; path, status: *mut c_void);
    stat64(; path, status: *mut c_void);
    lstat(; path, status: *mut c_void);
    lstat64(; path, status: *mut c_void);
    fstatat(folder: c_int; path, status: *mut c_void, flags: c_int);
    fstatat64(folder: c_int; path, status: *mut c_void, flags: c_int);
    statx(folder: c_int; path, flags: c_int, mask: c_uint, status: *mut c_void);
}

/// What programs built against glibc before 2.33 call, as Python's wheels are. A later glibc hides
/// these from `dlsym`, so they go straight to the kernel, whose structure is the same.
macro_rules! define_versioned {
    ($($name:ident: $flags:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(_version: c_int, path: *const c_char, status: *mut c_void) -> c_int {
            // SAFETY: libc's contract makes `path` a C string, and the kernel checks `status`.
            unsafe {
                libc::syscall(libc::SYS_newfstatat, libc::AT_FDCWD, substitute(path), status, $flags) as c_int
            }
        }
    )*};
}

define_versioned! {
    __xstat: 0;
    __xstat64: 0;
    __lxstat: libc::AT_SYMLINK_NOFOLLOW;
    __lxstat64: libc::AT_SYMLINK_NOFOLLOW;
}
