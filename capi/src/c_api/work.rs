//! Seeing each piece of work as it begins.

use super::context::ringtrace_context_t;
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::pointers::{UserData, required};
use super::status::{boundary, ringtrace_status_t};
use std::ffi::c_void;

/// A kernel, copy, allocation, free or change of scratch memory that is about to begin.
#[repr(C)]
pub struct ringtrace_work_t {
    /// The sizeof this struct in the library.
    pub size: usize,
    /// The kind of the record that it will get.
    pub kind: ringtrace_kind_t,
    /// That record's operation.
    pub operation: ringtrace_operation_t,
    /// The thread that asked for it, or 0 if that is unknown.
    pub thread: u32,
    /// Its record's correlation id.
    pub correlation: u64,
    /// Its record's external correlation id. The callback may put another here.
    pub external_correlation: u64,
}

/// Runs on the thread that submits the work, on several at once. It must launch nothing itself.
pub type ringtrace_work_callback_t =
    Option<unsafe extern "C" fn(work: *mut ringtrace_work_t, data: *mut c_void)>;

/// Calls `callback` as each piece of work begins that any running context will get a record of.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_on_work(
    context: ringtrace_context_t,
    callback: ringtrace_work_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        let data = UserData(data);
        context.get().on_work(move |work| {
            let mut theirs = ringtrace_work_t {
                size: size_of::<ringtrace_work_t>(),
                kind: work.kind.0,
                operation: work.operation,
                thread: work.thread,
                correlation: work.correlation,
                external_correlation: work.external_correlation,
            };
            // SAFETY: the tracer keeps its callback good until it has been removed.
            unsafe { callback(&mut theirs, data.get()) };
            work.external_correlation = theirs.external_correlation;
        })
    })
}

/// Removes that callback, as ringtrace_context_remove_callback does others.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_remove_work_callback(
    context: ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| context.get().remove_work_callback())
}
