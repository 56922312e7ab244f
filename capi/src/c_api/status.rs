//! Statuses, their texts, and the boundary that turns errors and panics into them.

use ringtrace::stored::ReadError;
use ringtrace::{Error, ProfileError};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How a call ended. Later versions may add errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum ringtrace_status_t {
    /// It worked.
    RINGTRACE_OK = 0,
    /// The context was destroyed, or was made before a fork.
    RINGTRACE_ERROR_CONTEXT_NOT_FOUND = 1,
    /// The buffer was destroyed, or was made before a fork.
    RINGTRACE_ERROR_BUFFER_NOT_FOUND = 2,
    /// No kind has this number.
    RINGTRACE_ERROR_KIND_NOT_FOUND = 3,
    /// The kind has no such operation.
    RINGTRACE_ERROR_OPERATION_NOT_FOUND = 4,
    /// The context already has a route or a callback for the kind, or a new kind's name is taken.
    RINGTRACE_ERROR_ALREADY_CONFIGURED = 5,
    /// The context is running.
    RINGTRACE_ERROR_CONFIGURATION_LOCKED = 6,
    /// An argument is null or out of range; ringtrace_last_error says which.
    RINGTRACE_ERROR_INVALID_ARGUMENT = 7,
    /// The call would wait for the callback that it was made from.
    RINGTRACE_ERROR_IN_CALLBACK = 8,
    /// The timeout passed first. The work still goes on.
    RINGTRACE_ERROR_TIMED_OUT = 9,
    /// The system or one of the library's tables has no more room.
    RINGTRACE_ERROR_OUT_OF_RESOURCES = 10,
    /// A bug in the library.
    RINGTRACE_ERROR_INTERNAL = 11,
    /// The counters or the thread trace cannot be had; ringtrace_last_error says why.
    RINGTRACE_ERROR_CANNOT_PROFILE = 12,
    /// The GPU runtime cannot be traced in this process; ringtrace_last_error says what to do.
    RINGTRACE_ERROR_NOT_HOOKED = 13,
}

use ringtrace_status_t::*;

/// By status.
static TEXTS: [&CStr; RINGTRACE_ERROR_NOT_HOOKED as usize + 1] = [
    c"success",
    c"context not found",
    c"buffer not found",
    c"kind not found",
    c"operation not found",
    c"service already configured",
    c"configuration locked",
    c"invalid argument",
    c"not allowed inside a callback",
    c"timed out",
    c"out of resources",
    c"internal error",
    c"cannot profile",
    c"runtime not hooked",
];

thread_local! {
    /// It has no destructor, so it also serves while its thread exits.
    static LAST_ERROR: Cell<[u8; 256]> = const { Cell::new([0; 256]) };
}

/// A few words for a ringtrace_status_t. Never null.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_status_string(status: c_int) -> *const c_char {
    let text = usize::try_from(status).ok().and_then(|status| TEXTS.get(status));
    text.unwrap_or(&c"unknown status").as_ptr()
}

/// The cause of this thread's latest failure, and its remedy; empty if there has been none. The
/// thread's next failure overwrites it.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_last_error() -> *const c_char {
    LAST_ERROR.with(Cell::as_ptr).cast()
}

/// Runs the body of a C function. No panic gets past it.
#[inline]
pub(super) fn boundary(body: impl FnOnce() -> Result<(), Error>) -> ringtrace_status_t {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => RINGTRACE_OK,
        Ok(Err(error)) => fail(status_of(error), &error),
        Err(_) => fail(RINGTRACE_ERROR_INTERNAL, &"internal error: please report it"),
    }
}

/// A status and its reason, for a body whose errors have several types.
pub(super) struct Failure(ringtrace_status_t, String);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(status_of(error), error.to_string())
    }
}

impl From<ProfileError> for Failure {
    fn from(error: ProfileError) -> Self {
        Self(RINGTRACE_ERROR_CANNOT_PROFILE, error.to_string())
    }
}

impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Self {
        Self(RINGTRACE_ERROR_INVALID_ARGUMENT, error.to_string())
    }
}

/// A [`boundary`] for such a body.
pub(super) fn mixed_boundary(body: impl FnOnce() -> Result<(), Failure>) -> ringtrace_status_t {
    let mut outcome = Ok(());
    let status = boundary(|| {
        outcome = body();
        Ok(())
    });
    match outcome {
        Ok(()) => status,
        Err(Failure(status, reason)) => fail(status, &reason),
    }
}

#[cold]
fn fail(status: ringtrace_status_t, reason: &dyn std::fmt::Display) -> ringtrace_status_t {
    let mut text = [0; 256];
    // A longer text is cut, and keeps its NUL.
    let _ = write!(&mut text[..255], "{reason}");
    LAST_ERROR.set(text);
    status
}

fn status_of(error: Error) -> ringtrace_status_t {
    match error {
        Error::ContextNotFound => RINGTRACE_ERROR_CONTEXT_NOT_FOUND,
        Error::BufferNotFound => RINGTRACE_ERROR_BUFFER_NOT_FOUND,
        Error::KindNotFound => RINGTRACE_ERROR_KIND_NOT_FOUND,
        Error::OperationNotFound => RINGTRACE_ERROR_OPERATION_NOT_FOUND,
        Error::AlreadyConfigured => RINGTRACE_ERROR_ALREADY_CONFIGURED,
        Error::ConfigurationLocked => RINGTRACE_ERROR_CONFIGURATION_LOCKED,
        Error::InvalidArgument(_) => RINGTRACE_ERROR_INVALID_ARGUMENT,
        Error::InCallback => RINGTRACE_ERROR_IN_CALLBACK,
        Error::TimedOut => RINGTRACE_ERROR_TIMED_OUT,
        Error::OutOfResources(_) => RINGTRACE_ERROR_OUT_OF_RESOURCES,
        Error::NotHooked(_) => RINGTRACE_ERROR_NOT_HOOKED,
        _ => RINGTRACE_ERROR_INTERNAL,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_stops_at_the_boundary() {
        assert_eq!(boundary(|| panic!("a bug")), RINGTRACE_ERROR_INTERNAL);
        assert!(LAST_ERROR.get().starts_with(b"internal error"));
    }
}
