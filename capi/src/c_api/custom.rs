//! A tracer's own kinds, spans and correlation ids.

use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::pointers::{array, output, required, text};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Error, ExternalCorrelation, Kind, RawKind, RawSpan};
use std::ffi::{c_char, c_void};

/// A record that has begun. Any thread may end it, and it keeps the ids of the one that began it.
#[repr(C)]
pub struct ringtrace_span_t {
    /// The library's own.
    pub internal: [u64; 8],
}

/// Registers a kind, whose records each carry `payload_bytes` bytes, for the life of the process.
/// Registering the very same one again gives the same kind. Up to 16 bytes fit in one 64-byte slot.
///
/// A process has at most 192 such kinds, each with 1 to 1,024 operations, names of up to 255 bytes
/// and a payload of up to 8,144.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_kind_register(
    name: *const c_char,
    operation_names: *const *const c_char,
    operation_count: usize,
    payload_bytes: usize,
    kind: *mut ringtrace_kind_t,
) -> ringtrace_status_t {
    // SAFETY: the caller's pointers.
    boundary(|| unsafe {
        let (name, kind) = (text(name)?, output(kind)?);
        let operations = array(operation_names, operation_count)?.iter().map(|&name| text(name));
        let operations = operations.collect::<Result<Vec<_>, _>>()?;
        kind.write(RawKind::register(name, &operations, payload_bytes)?.kind().0);
        Ok(())
    })
}

/// Writes a record of this instant, of a registered kind, if any running context wants it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_write(
    kind: ringtrace_kind_t,
    operation: ringtrace_operation_t,
    payload: *const c_void,
    payload_bytes: usize,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: the caller's array.
        let payload = unsafe { array(payload.cast(), payload_bytes) }?;
        RawKind::find(Kind(kind))?.write(operation, payload)
    })
}

/// Begins a record of a registered kind. One that is never ended costs nothing, and is not written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_span_begin(
    kind: ringtrace_kind_t,
    operation: ringtrace_operation_t,
    span: *mut ringtrace_span_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: the caller's pointer.
        let span = unsafe { output(span) }?;
        let begun = RawKind::find(Kind(kind))?.begin(operation)?;
        let span = span.write(ringtrace_span_t { internal: [0; 8] });
        *raw_span(span) = begun;
        Ok(())
    })
}

/// Ends a span and writes its record. A span ends once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_span_end(
    span: *mut ringtrace_span_t,
    payload: *const c_void,
    payload_bytes: usize,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: the caller's pointers.
        let (span, payload) =
            unsafe { (required(span.as_mut())?, array(payload.cast(), payload_bytes)?) };
        let begun = *raw_span(span);
        let unknown = Error::InvalidArgument("the span has not begun, or has already ended");
        RawKind::find(begun.kind()).or(Err(unknown))?.end(begun, payload)?;
        span.internal = [0; 8];
        Ok(())
    })
}

#[inline]
fn raw_span(span: &mut ringtrace_span_t) -> &mut RawSpan {
    let bytes = bytemuck::bytes_of_mut(&mut span.internal);
    bytemuck::from_bytes_mut(&mut bytes[..size_of::<RawSpan>()])
}

/// Gives `id` to every record that this thread makes, and to the kernels and copies that it
/// launches, until the pop. All contexts share the thread's stack, which is at most 65,536 deep.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_external_push(id: u64) -> ringtrace_status_t {
    boundary(|| ExternalCorrelation::push(id))
}

/// Pops this thread's innermost id into `id`, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_external_pop(id: *mut u64) -> ringtrace_status_t {
    boundary(|| {
        let popped = ExternalCorrelation::pop()?;
        // SAFETY: the caller's pointer.
        if let Ok(id) = unsafe { output(id) } {
            id.write(popped);
        }
        Ok(())
    })
}
