//! Changing an environment variable while other threads may be reading theirs.
//!
//! `setenv` may free the list under such a reader. This makes a new list, and leaves the old one.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

unsafe extern "C" {
    /// Null, or a list of `NAME=value` strings that ends with a null.
    safe static environ: AtomicPtr<*mut c_char>;
}

/// Gives `name` this value, or none.
pub(super) fn replace(name: &str, value: Option<&OsStr>) {
    let prefix = format!("{name}=");
    let mut list = Vec::new();
    // Pairs with the release below, on another thread.
    let mut next = environ.load(Acquire);
    // SAFETY: `next` stops at the list's null, and each entry before that is a C string. As for
    // `getenv`, the program may not change its environment while another thread reads it.
    unsafe {
        while !next.is_null() && !(*next).is_null() {
            if !CStr::from_ptr(*next).to_bytes().starts_with(prefix.as_bytes()) {
                list.push(*next);
            }
            next = next.add(1);
        }
    }
    if let Some(value) = value
        && let Ok(entry) = CString::new([prefix.as_bytes(), value.as_bytes()].concat())
    {
        list.push(entry.into_raw());
    }
    list.push(std::ptr::null_mut());
    // Pairs with the loads of `getenv`: whoever sees the new list sees its entries.
    environ.store(list.leak().as_mut_ptr(), Release);
}
