//! The functions that need no state: statuses, the version, the clock and the thread's id.

use crate::abi::status::{self, *};
use crate::abi::{Status, VERSION};
use crate::boundary::{entry, intern, required, store_if_wanted, this_thread};
use std::ffi::c_char;
use std::ptr;

/// What the statuses that we return mean, and what to do about them.
fn explanation(code: Status) -> Option<&'static str> {
    Some(match code {
        SUCCESS => "success",
        ERROR => "an internal error in ringtrace; please report it",
        ERROR_CONTEXT_NOT_FOUND => "no such context: create it while the tool initialises",
        ERROR_BUFFER_NOT_FOUND => "no such buffer: it was destroyed, or never created",
        ERROR_KIND_NOT_FOUND => "no such kind: iterate the kinds to list them",
        ERROR_OPERATION_NOT_FOUND => "no such operation: iterate the kind's operations",
        ERROR_THREAD_NOT_FOUND => "no such callback thread: create it first",
        ERROR_CONTEXT_ID_NOT_ZERO => "the context's handle must be zero before it is created",
        ERROR_BUFFER_BUSY => "a buffer cannot be flushed inside a callback: do it outside",
        ERROR_SERVICE_ALREADY_CONFIGURED => "already configured: use another context or handle",
        ERROR_CONFIGURATION_LOCKED => "configuration is locked: do it while the tool initialises",
        ERROR_NOT_IMPLEMENTED => "ringtrace does not implement this: use AMD's library for it",
        ERROR_INCOMPATIBLE_ABI => "the tool was built for a newer SDK than 1.2: update ringtrace",
        ERROR_INVALID_ARGUMENT => "an argument is null or out of range",
        ERROR_FINALIZED => "the tool has been finalised: do this before then",
        ERROR_OUT_OF_RESOURCES => "out of threads or memory, or external ids nest too deep",
        _ => return None,
    })
}

/// Null for a number that is no status.
fn text_of(code: Status, describe: impl FnOnce(&str) -> String) -> *const c_char {
    let mut text = ptr::null();
    entry(|| {
        text = intern(&describe(required(status::NAMES.get(code as usize))?)).as_ptr();
        Ok(())
    });
    text
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_name(code: Status) -> *const c_char {
    text_of(code, |name| format!("ROCPROFILER_{}{name}", status::PREFIX))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_string(code: Status) -> *const c_char {
    let in_words = |name: &str| name.to_lowercase().replace('_', " ");
    text_of(code, |name| explanation(code).map_or_else(|| in_words(name), String::from))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version(
    major: Option<&mut u32>,
    minor: Option<&mut u32>,
    patch: Option<&mut u32>,
) -> Status {
    for (place, part) in [major, minor, patch].into_iter().zip(VERSION) {
        store_if_wanted(place, part);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version_triplet(version: Option<&mut [u32; 3]>) -> Status {
    entry(|| required(version).map(|version| *version = VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(now: Option<&mut u64>) -> Status {
    entry(|| required(now).map(|now| *now = ringtrace::clock::boottime_ns()))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_thread_id(thread: Option<&mut u64>) -> Status {
    entry(|| required(thread).map(|thread| *thread = this_thread()))
}
