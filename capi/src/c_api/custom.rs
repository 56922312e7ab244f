//! A tracer's own kinds, spans and correlation ids.

use super::field::ringtrace_field_t;
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::pointers::{array, output, read_sized, required, text};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{
    Details, Error, ExternalCorrelation, FieldInfo, FieldType, Kind, RawKind, RawSpan,
};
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
    // SAFETY: both functions ask the same of these arguments, and there are no fields.
    unsafe {
        ringtrace_kind_register_with_fields(
            name,
            operation_names,
            operation_count,
            payload_bytes,
            std::ptr::null(),
            0,
            kind,
        )
    }
}

/// The same for a kind with up to 64 named fields, which the report and the exports show.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_kind_register_with_fields(
    name: *const c_char,
    operation_names: *const *const c_char,
    operation_count: usize,
    payload_bytes: usize,
    fields: *const ringtrace_field_t,
    field_count: usize,
    kind: *mut ringtrace_kind_t,
) -> ringtrace_status_t {
    // SAFETY: each array is null or has its count, each name is null or a C string, and `kind` is
    // null or may be written.
    boundary(|| unsafe {
        let name = text(name)?;
        let kind = output(kind)?;
        let operations = array(operation_names, operation_count)?.iter().map(|&name| text(name));
        let operations = operations.collect::<Result<Vec<_>, _>>()?;
        let mut described = Vec::new();
        for field in array(fields, field_count)? {
            let unknown = Error::InvalidArgument("a field's `holds` must be a RINGTRACE_FIELD_*");
            let holds = FieldType::from_raw(field.holds).ok_or(unknown)?;
            described.push(FieldInfo::new(text(field.name)?, holds, field.offset, field.bytes));
        }
        let made = RawKind::register_with_fields(name, &operations, payload_bytes, &described)?;
        kind.write(made.kind().0);
        Ok(())
    })
}

/// What a record may have besides its payload.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ringtrace_details_t {
    /// The sizeof this struct.
    pub size: usize,
    /// For a kind with a text field of no size. With the payload it may have up to 8,144 bytes.
    pub text: *const c_char,
    /// Its length.
    pub text_bytes: usize,
    /// Unless both are 0, when it happened, by ringtrace_now_ns. It must be over when it is written.
    pub start_ns: u64,
    /// Its end.
    pub end_ns: u64,
}

// SAFETY: every field may be zero.
unsafe impl bytemuck::Zeroable for ringtrace_details_t {}
// SAFETY: it has no padding, and any bytes make a raw pointer. They are only copied from C's own.
unsafe impl bytemuck::Pod for ringtrace_details_t {}

/// # Safety
/// `details` is null or has the bytes that its size says, and its text outlives the result.
unsafe fn read_details<'a>(details: *const ringtrace_details_t) -> Result<Details<'a>, Error> {
    // SAFETY: `details` is null or has the bytes that its size says.
    let given = unsafe { read_sized(details) }?;
    // SAFETY: its text is null or has its length.
    let text = unsafe { array(given.text.cast::<u8>(), given.text_bytes) }?;
    let details = Details::default().text(text);
    Ok(match (given.start_ns, given.end_ns) {
        (0, 0) => details,
        (start_ns, end_ns) => details.times(start_ns, end_ns),
    })
}

/// As ringtrace_write, for a record with text, or with times of the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_write_with(
    kind: ringtrace_kind_t,
    operation: ringtrace_operation_t,
    payload: *const c_void,
    payload_bytes: usize,
    details: *const ringtrace_details_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `payload` is null or has its bytes.
        let payload = unsafe { array(payload.cast(), payload_bytes) }?;
        // SAFETY: `details` is null or has the bytes that its size says, and its text outlives this call.
        let details = unsafe { read_details(details) }?;
        RawKind::find(Kind(kind))?.write_with(operation, payload, details)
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
        // SAFETY: `payload` is null or has its count.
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
        // SAFETY: `span` is null or may be written.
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
        // SAFETY: `span` is null or ours to change.
        let span = required(unsafe { span.as_mut() })?;
        // SAFETY: `payload` is null or has its bytes.
        let payload = unsafe { array(payload.cast(), payload_bytes) }?;
        end(span, |kind, begun| kind.end(begun, payload))
    })
}

/// The same with text, or with times of the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_span_end_with(
    span: *mut ringtrace_span_t,
    payload: *const c_void,
    payload_bytes: usize,
    details: *const ringtrace_details_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `span` is null or ours to change.
        let span = required(unsafe { span.as_mut() })?;
        // SAFETY: `payload` is null or has its bytes.
        let payload = unsafe { array(payload.cast(), payload_bytes) }?;
        // SAFETY: `details` is null or has the bytes that its size says, and its text outlives this call.
        let details = unsafe { read_details(details) }?;
        end(span, |kind, begun| kind.end_with(begun, payload, details))
    })
}

#[inline]
fn end(
    span: &mut ringtrace_span_t,
    write: impl FnOnce(RawKind, RawSpan) -> Result<(), Error>,
) -> Result<(), Error> {
    let begun = *raw_span(span);
    let unknown = Error::InvalidArgument("the span has not begun, or has already ended");
    write(RawKind::find(begun.kind()).or(Err(unknown))?, begun)?;
    span.internal = [0; 8];
    Ok(())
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
        // SAFETY: `id` is null or may be written.
        if let Ok(id) = unsafe { output(id) } {
            id.write(popped);
        }
        Ok(())
    })
}
