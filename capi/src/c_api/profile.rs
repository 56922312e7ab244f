//! The views of what the hardware measured while one kernel ran.

use super::names::{self, Name};
use super::record::{fill_view, ringtrace_record_t};
use super::status::ringtrace_status_t;
use ringtrace::{Record, View};
use std::ffi::c_char;

/// The view of a COUNTER record: one counter's value for one kernel.
#[repr(C)]
pub struct ringtrace_counter_value_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Such as `SQ_WAVES`.
    pub name: *const c_char,
    /// The sum of its instances.
    pub value: f64,
    /// The length of the next two arrays.
    pub instance_count: usize,
    /// The value of each instance. They are good for as long as the batch.
    pub instances: *const f64,
    /// Where each comes from, such as `SE=1 INSTANCE=0`. Empty text is the whole GPU.
    pub instance_names: *const *const c_char,
    /// Why the value may be wrong, or empty text.
    pub doubt: *const c_char,
}

/// The view of a THREAD_TRACE record: a piece of one shader engine's trace of one kernel. The
/// pieces come in order.
#[repr(C)]
pub struct ringtrace_thread_trace_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The piece, as AMD's decoder takes it. It is good for as long as the batch.
    pub data: *const u8,
    /// Its length.
    pub data_bytes: usize,
    /// Where it lies in the engine's trace.
    pub offset: u64,
    /// The length of the engine's whole trace.
    pub total_bytes: u64,
    /// The shader engine, from 0.
    pub shader_engine: u32,
    /// The buffer of one of this kernel's engines filled up, so the end of its trace is missing.
    pub buffer_full: bool,
}

fn counter_view(record: &Record<'_>) -> Option<ringtrace_counter_value_t> {
    let View::Counter(it) = record.view() else { return None };
    let (name, instance_names, doubt) =
        names::current().counters.get(it.counter.map_or(0, |counter| counter.id), || {
            let instances = it.counter.iter().flat_map(|counter| &counter.instances);
            let doubt = Name::new(it.doubt().unwrap_or_default());
            (Name::new(it.name), instances.map(|name| Name::new(name)).collect(), doubt)
        });
    Some(ringtrace_counter_value_t {
        size: 0,
        name: name.0,
        value: it.value,
        instance_count: it.values().len().min(instance_names.len()),
        instances: it.values().as_ptr(),
        instance_names: instance_names.as_ptr().cast(),
        doubt: doubt.0,
    })
}

fn thread_trace_view(record: &Record<'_>) -> Option<ringtrace_thread_trace_t> {
    let View::ThreadTrace(it) = record.view() else { return None };
    Some(ringtrace_thread_trace_t {
        size: 0,
        data: it.data.as_ptr(),
        data_bytes: it.data.len(),
        offset: it.offset,
        total_bytes: it.total_bytes,
        shader_engine: it.shader_engine,
        buffer_full: it.buffer_full,
    })
}

/// Fills `value` from a COUNTER record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_counter(
    record: *const ringtrace_record_t,
    value: *mut ringtrace_counter_value_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `value` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, value, counter_view) }
}

/// Fills `piece` from a THREAD_TRACE record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_thread_trace(
    record: *const ringtrace_record_t,
    piece: *mut ringtrace_thread_trace_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `piece` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, piece, thread_trace_view) }
}
