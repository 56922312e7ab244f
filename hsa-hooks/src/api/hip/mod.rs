//! HIP's calls, and the streams and graphs of the work that they start.
//!
//! HIP shows its calls through its dispatch [`table`], or through [`callbacks`], of which it has
//! room for one tool's ([`slot`]). All routes meet in [`call`].

mod abi;
mod call;
mod callbacks;
mod catalog;
mod functions;
mod ids;
pub(crate) mod late_reports;
mod slot;
mod table;

pub(crate) use catalog::kind;
pub(crate) use slot::hook_loaded_library;
pub(crate) use table::take_table;

use crate::real;
use ringtrace_aql::abi::Status;
use ringtrace_core::catalog::{Definition, Runtime};
use ringtrace_core::{KeepErrno, Kind, any_interest, catch_panic, define, warn};

/// Whether HIP's calls matter to anybody: all that a dormant call reads.
#[inline]
fn calls_matter() -> bool {
    any_interest([
        Kind::HIP_API,
        Kind::KERNEL_DISPATCH,
        Kind::KERNEL_SUBMIT,
        Kind::MEMORY_COPY,
        Kind::STREAM,
    ])
}

/// The number of a `hipStream_t`.
#[inline]
pub(super) fn stream_number(handle: u64) -> u32 {
    ids::stream(handle, false)
}

/// HIP starts with this call, and may have been loaded since the runtime's first.
pub(crate) unsafe fn hsa_init() -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_init() };
    let _errno = KeepErrno::save();
    catch_panic(hook_loaded_library);
    status
}

fn announce(detail: String) {
    let mut runtime = Runtime::default();
    runtime.name = "HIP".into();
    runtime.detail = detail;
    define([Definition::Runtime(runtime)]);
    ids::list_streams_at_flushes();
    // HIP reads it as C's `atoi` does, but for the word `true`.
    let is_on = |value: &str| value == "true" || value.parse().is_ok_and(|on: i64| on != 0);
    if std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| !is_on(&value)) {
        warn(
            "with AMD_DIRECT_DISPATCH off, HIP's own threads submit most work, so kernels \
             and copies lack their call, stream and graph. Unset it to see them",
        );
    }
}

fn refuse(version: &str) {
    warn(&format!(
        "HIP_API is not traced, and kernels and copies lack their stream and graph: ringtrace does \
         not know this version of HIP ({version}). A newer ringtrace may"
    ));
}
