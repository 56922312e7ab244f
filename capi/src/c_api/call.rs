//! Calls: synchronous callbacks, and the view of their records.

use super::context::{ringtrace_context_t, selection};
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::names;
use super::pointers::{UserData, required};
use super::record::{fill_view, ringtrace_record_t};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Call, Kind, Phase, View};
use std::ffi::{c_char, c_void};

/// Which end of a call a callback is at.
#[repr(C)]
pub enum ringtrace_phase_t {
    /// Before the runtime is called.
    RINGTRACE_PHASE_ENTER = 0,
    /// After it has returned.
    RINGTRACE_PHASE_EXIT = 1,
}

/// A call, as a synchronous callback sees it.
#[repr(C)]
pub struct ringtrace_call_t {
    /// The sizeof this struct in the library.
    pub size: usize,
    /// Which API.
    pub kind: ringtrace_kind_t,
    /// Which function of it.
    pub operation: ringtrace_operation_t,
    /// Which end of the call.
    pub phase: ringtrace_phase_t,
    /// The calling thread's id.
    pub thread: u32,
    /// True on exit, if the function returns anything and the runtime shows it.
    pub has_result: bool,
    /// What it returned.
    pub result: i64,
    /// The function's name.
    pub name: *const c_char,
    /// The id that the call's record has, and the work that it launches.
    pub correlation: u64,
    /// The thread's external correlation id, or 0.
    pub external_correlation: u64,
    /// The length of the next two arrays.
    pub argument_count: usize,
    /// Each is widened to 64 bits, and a struct passed by value appears as its address. Pointers
    /// are the program's own, and are good only during the callback.
    pub arguments: *const u64,
    /// Their names.
    pub argument_names: *const *const c_char,
    /// Zero on entry. What the callback leaves here then, it finds here on exit.
    pub user_data: u64,
    /// The correlation id of the traced call that it was made in, or 0.
    pub parent: u64,
}

/// Runs on the program's own threads, on several at once. Its runtime calls are not traced.
pub type ringtrace_call_callback_t =
    Option<unsafe extern "C" fn(call: *mut ringtrace_call_t, data: *mut c_void)>;

/// The view of an HSA_API, HIP_API or RCCL_API record.
#[repr(C)]
pub struct ringtrace_api_call_t {
    /// The sizeof this struct.
    pub size: usize,
    /// What it returned, if `has_result`.
    pub result: i64,
    /// The correlation id of the traced call that it was made in, or 0.
    pub parent: u64,
    /// How many arguments the record keeps: the length of the next two arrays.
    pub argument_count: usize,
    /// Their values.
    pub arguments: *const u64,
    /// Their names.
    pub argument_names: *const *const c_char,
    /// The function returns something, and the runtime shows it.
    pub has_result: bool,
}

fn describe(call: &Call<'_>) -> Option<ringtrace_call_t> {
    let names = names::LIVE.operation(call.kind, call.operation).ok()?;
    Some(ringtrace_call_t {
        size: size_of::<ringtrace_call_t>(),
        kind: call.kind.0,
        operation: call.operation,
        phase: match call.phase {
            Phase::Enter => ringtrace_phase_t::RINGTRACE_PHASE_ENTER,
            Phase::Exit => ringtrace_phase_t::RINGTRACE_PHASE_EXIT,
        },
        thread: call.thread,
        has_result: call.result.is_some(),
        result: call.result.unwrap_or(0),
        name: names.name.0,
        correlation: call.correlation,
        external_correlation: call.external_correlation,
        argument_count: call.arguments.len().min(names.arguments.len()),
        arguments: call.arguments.as_ptr(),
        argument_names: names.arguments.as_ptr().cast(),
        user_data: call.user_data,
        parent: call.parent,
    })
}

/// Calls `callback` on entry to and exit from these operations of an API: with null and 0, all of
/// them. It gets no exit without the entry, and none after a stop. A context has one callback for a
/// kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_on_call(
    context: ringtrace_context_t,
    kind: ringtrace_kind_t,
    operations: *const ringtrace_operation_t,
    operation_count: usize,
    callback: ringtrace_call_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        let data = UserData(data);
        let forward = move |call: &mut Call<'_>| {
            if let Some(mut theirs) = describe(call) {
                // SAFETY: the tracer keeps its callback good until it has been removed.
                unsafe { callback(&mut theirs, data.get()) };
                call.user_data = theirs.user_data;
            }
        };
        // SAFETY: `operations` is null or has its count.
        match unsafe { selection(operations, operation_count) }? {
            Some(chosen) => context.get().on_operations(Kind(kind), chosen, forward),
            None => context.get().on_call(Kind(kind), forward),
        }
    })
}

/// Removes the callback for `kind`, if there is one, even while the context runs. Afterwards no
/// thread is in it, and its data may be freed. Inside a callback it does not wait: that holds only
/// once a later flush, stop or removal has returned outside any callback.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_remove_callback(
    context: ringtrace_context_t,
    kind: ringtrace_kind_t,
) -> ringtrace_status_t {
    boundary(|| context.get().remove_callback(Kind(kind)))
}

/// Fills `call` from an HSA_API, HIP_API or RCCL_API record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_api_call(
    record: *const ringtrace_record_t,
    call: *mut ringtrace_api_call_t,
) -> ringtrace_status_t {
    let view = |record: &ringtrace::Record<'_>| {
        let View::Call(call) = record.view() else { return None };
        let names =
            &names::current().operation(record.kind(), record.operation()).ok()?.recorded_arguments;
        Some(ringtrace_api_call_t {
            size: 0,
            result: call.result.unwrap_or(0),
            parent: call.parent,
            argument_count: call.values().len().min(names.len()),
            arguments: call.values().as_ptr(),
            argument_names: names.as_ptr().cast(),
            has_result: call.result.is_some(),
        })
    };
    // SAFETY: `record` is null or lent by a batch, and `call` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, call, view) }
}
