//! What every exported function needs: no panic escapes, and no null is followed.

use crate::abi::{Status, status};
use ringtrace::Error;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) type Outcome<T = ()> = Result<T, Status>;

/// Runs the body of an exported function.
pub(crate) fn entry(body: impl FnOnce() -> Outcome) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(outcome) => outcome.err().unwrap_or(status::SUCCESS),
        Err(_) => status::ERROR,
    }
}

/// A pointer or function that the caller must give.
pub(crate) fn required<T>(argument: Option<T>) -> Outcome<T> {
    argument.ok_or(status::ERROR_INVALID_ARGUMENT)
}

/// Stores a result that the caller need not want.
pub(crate) fn store_if_wanted<T>(out: Option<&mut T>, value: T) {
    if let Some(out) = out {
        *out = value;
    }
}

/// # Safety
/// `first` is null, or points to `count` items that outlive the result.
pub(crate) unsafe fn list<'a, T>(first: *const T, count: usize) -> Outcome<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if first.is_null() {
        return Err(status::ERROR_INVALID_ARGUMENT);
    }
    // SAFETY: `first` is not null, so it points to `count` items that outlive the result.
    Ok(unsafe { std::slice::from_raw_parts(first, count) })
}

pub(crate) fn status_of(error: Error) -> Status {
    match error {
        Error::ContextNotFound => status::ERROR_CONTEXT_NOT_FOUND,
        Error::BufferNotFound => status::ERROR_BUFFER_NOT_FOUND,
        Error::InCallback | Error::TimedOut => status::ERROR_BUFFER_BUSY,
        Error::InvalidArgument(_) => status::ERROR_INVALID_ARGUMENT,
        Error::OutOfResources(_) => status::ERROR_OUT_OF_RESOURCES,
        _ => status::ERROR,
    }
}

/// `text` as a C string that is never freed, since clients keep the pointers that they are shown.
pub(crate) fn intern(text: &str) -> &'static CStr {
    static KEPT: Mutex<BTreeSet<&'static CStr>> = Mutex::new(BTreeSet::new());
    let text = CString::new(text).unwrap_or_default();
    let mut kept = lock(&KEPT);
    kept.get(text.as_c_str()).copied().unwrap_or_else(|| {
        let new = &*Box::leak(text.into_boxed_c_str());
        kept.insert(new);
        new
    })
}

/// A panic has been reported where it happened, and leaves these tables usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn this_thread() -> u64 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}
