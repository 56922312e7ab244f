//! The view of a ROCTx call.

use super::record::{fill_view, ringtrace_record_t};
use super::status::ringtrace_status_t;
use ringtrace::{Record, View};
use std::ffi::c_char;

/// The view of a MARKER_API record. It is an instant, so a range is two that share a `range`.
#[repr(C)]
pub struct ringtrace_marker_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The program's bytes, with no NUL after them: print them with "%.*s". They are good for as
    /// long as the batch.
    pub message: *const c_char,
    /// How many there are.
    pub message_bytes: usize,
    /// The range that it opens or closes, unique in the process, or 0.
    pub range: u64,
    /// The innermost pushed range of this thread that it lies in, or 0.
    pub outer_range: u64,
    /// What it names: a thread's id, an agent, a HIP device's number or a stream's address. For a
    /// pause or resume, the thread's id, or 0 for all.
    pub subject: u64,
    /// The message had more than 4096 bytes, and these are the first.
    pub truncated: bool,
}

fn view(record: &Record<'_>) -> Option<ringtrace_marker_t> {
    let View::Marker(it) = record.view() else { return None };
    Some(ringtrace_marker_t {
        size: 0,
        message: it.message.as_ptr().cast(),
        message_bytes: it.message.len(),
        range: it.range,
        outer_range: it.outer_range,
        subject: it.subject,
        truncated: it.truncated,
    })
}

/// Fills `marker` from a MARKER_API record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_marker(
    record: *const ringtrace_record_t,
    marker: *mut ringtrace_marker_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `marker` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, marker, view) }
}
