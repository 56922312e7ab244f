//! The symbols that the library exports: those of libc and libdrm that it replaces, and its own.

/// The definition of a libc function that ours hides.
macro_rules! real {
    ($name:ident: fn($($parameter:tt)*) -> $result:ty) => {{
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        // Relaxed: threads that race store the same address, and it guards no other data.
        static CACHE: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
        if CACHE.load(Relaxed).is_null() {
            let name = concat!(stringify!($name), "\0");
            CACHE.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
        }
        type Function = unsafe extern "C" fn($($parameter)*) -> $result;
        std::mem::transmute::<*mut libc::c_void, Option<Function>>(CACHE.load(Relaxed))
            .expect(concat!("libc has no ", stringify!($name)))
    }};
}

mod drm;
mod files;
mod folders;
mod status;

use std::ffi::{CStr, c_char, c_int};

use crate::Errno;
use crate::driver::Driver;

/// Turns a result into C's convention: the value, or -1 with `errno` set.
fn c_result(result: Result<c_int, Errno>) -> c_int {
    result.unwrap_or_else(|errno| {
        // SAFETY: libc gives every thread a valid `errno`.
        unsafe { *libc::__errno_location() = errno };
        -1
    })
}

/// The text of a C string, or "" if it is null or not UTF-8, which no path of ours is.
///
/// # Safety
/// `text` is null, or a C string that lives for `'a`.
unsafe fn text_of<'a>(text: *const c_char) -> &'a str {
    // SAFETY: a pointer that is not null is a C string, and lives for `'a`.
    if text.is_null() { "" } else { unsafe { CStr::from_ptr(text) }.to_str().unwrap_or("") }
}

/// Makes the driver report an event of one GPU on its SMI descriptors; see `docs/soft-gpu.md`.
/// Returns how many descriptors took the line, or -1 with `errno` set.
///
/// # Safety
/// `fields` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn ringtrace_soft_gpu_emit(
    gpu: u32,
    event: u32,
    fields: *const c_char,
    split_at: u32,
) -> c_int {
    // SAFETY: `fields` is null or a C string, and is not used after this call.
    let fields = unsafe { text_of(fields) };
    let smi = Driver::running().map(|driver| &driver.smi).ok_or(libc::ENODEV);
    c_result(smi.and_then(|smi| smi.emit(gpu as usize, event, fields, split_at as usize)))
}
