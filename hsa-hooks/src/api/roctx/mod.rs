//! ROCTx markers, which reach us by three routes:
//!
//! - Our own [`exports`] of the `roctx*` functions, for whoever looks them up globally.
//! - The older library's tracer `callback`, and
//! - the newer library's `table`, both for a program that looks them up in the library itself.
//!
//! An export passes the call on to the library, and records it only if no other route did.

mod callback;
pub mod exports;
mod libraries;
mod table;

pub use callback::adopt_loaded;
pub(crate) use callback::library_loaded;
pub(crate) use table::install;

use crate::agents::Agents;
use crate::process::PerProcess;
use ringtrace_aql::abi::Agent;
use ringtrace_core::operations::marker::*;
use ringtrace_core::wire::MAX_MESSAGE;
use ringtrace_core::{KeepErrno, Marker, catch_panic};
use std::ffi::c_char;

/// Who numbered a started range. Each counts from 1, as pushed ranges do, so records tell them
/// apart by these high bits.
#[derive(Clone, Copy)]
#[repr(u64)]
enum Numbering {
    Ours = 1 << 48,
    Library = 2 << 48,
    Table = 3 << 48,
}

/// Records a call that has been made.
///
/// # Safety
/// `arguments` are the program's own for `operation`.
#[inline(always)]
unsafe fn record(operation: u16, arguments: &[u64], result: Option<i64>, numbering: Numbering) {
    let [first, second] = [0, 1].map(|index| arguments.get(index).copied().unwrap_or(0));
    let text = if matches!(operation, RANGE_STOP | PAUSE | RESUME) { 0 } else { first };
    // SAFETY: the arguments are the program's, and where there is a message, it is the first argument.
    let marker = Marker { arguments, result, message: move || unsafe { message(text) } };
    let range = |id: u64| if id == 0 { 0 } else { numbering as u64 + id % (1 << 48) };
    // The two that are frequent get closures of their own, in which the operation is a constant.
    // They keep `errno` on their own cold paths.
    match operation {
        RANGE_PUSH => catch_panic(
            #[inline(always)]
            || marker.push(),
        ),
        RANGE_POP => catch_panic(
            #[inline(always)]
            || Marker { arguments, result, message: || &[][..] }.pop(),
        ),
        _ => catch_panic(|| {
            let _errno = KeepErrno::save();
            let id = match operation {
                RANGE_START => range(result.unwrap_or(0) as u64),
                RANGE_STOP => range(first),
                PAUSE | RESUME => first,
                // SAFETY: the call takes no arguments and cannot fail.
                NAME_THREAD => unsafe { libc::syscall(libc::SYS_gettid) as u64 },
                // SAFETY: this function's second argument is null or points to an agent.
                NAME_AGENT => unsafe { agent_id(second) },
                _ => second,
            };
            marker.record(operation, id);
        }),
    };
}

/// Enough of a message to tell whether it is too long.
///
/// # Safety
/// `address` is null or a C string that outlives the result.
#[inline]
unsafe fn message<'a>(address: u64) -> &'a [u8] {
    let text: *const c_char = std::ptr::with_exposed_provenance(address as usize);
    if text.is_null() {
        return &[];
    }
    // SAFETY: `text` is a C string that outlives the result, and `strnlen` stays inside it.
    unsafe { std::slice::from_raw_parts(text.cast(), libc::strnlen(text, MAX_MESSAGE + 1)) }
}

/// # Safety
/// `address` is null or that of an `hsa_agent_t`.
unsafe fn agent_id(address: u64) -> u64 {
    // SAFETY: the address is null or that of an agent's handle.
    let agent = unsafe { std::ptr::with_exposed_provenance::<Agent>(address as usize).as_ref() };
    Agents::with(|agents| agents.find(*agent?)).flatten().map_or(0, |agent| agent.id.into())
}

/// Calls the macro `$then` with each function that is recorded, as `OPERATION table slot`, its
/// signature, and what it does where no library is loaded.
#[doc(hidden)]
#[macro_export]
macro_rules! roctx_functions {
    ($($then:ident)::+ $(, $extra:ident)?) => { $($then)::+! { $($extra;)?
        [MARK 0 0 nothing] fn roctxMarkA(message: *const ::core::ffi::c_char) -> ();
        [RANGE_PUSH 0 1 push_depth] fn roctxRangePushA(message: *const ::core::ffi::c_char) -> i32;
        [RANGE_POP 0 2 pop_depth] fn roctxRangePop() -> i32;
        [RANGE_START 0 3 new_id] fn roctxRangeStartA(message: *const ::core::ffi::c_char) -> u64;
        [RANGE_STOP 0 4 nothing] fn roctxRangeStop(id: u64) -> ();
        [PAUSE 1 0 succeed] fn roctxProfilerPause(tid: u64) -> i32;
        [RESUME 1 1 succeed] fn roctxProfilerResume(tid: u64) -> i32;
        [NAME_THREAD 2 0 succeed] fn roctxNameOsThread(name: *const ::core::ffi::c_char) -> i32;
        [NAME_AGENT 2 1 succeed] fn roctxNameHsaAgent(name: *const ::core::ffi::c_char, agent: *const u8) -> i32;
        [NAME_DEVICE 2 2 succeed] fn roctxNameHipDevice(name: *const ::core::ffi::c_char, device: i32) -> i32;
        [NAME_STREAM 2 3 succeed] fn roctxNameHipStream(name: *const ::core::ffi::c_char, stream: *const u8) -> i32;
    } };
}

/// How many functions that is. Their operation numbers count from 0.
const FUNCTIONS: usize = NAME_STREAM as usize + 1;
