//! The named fields of a kind that has no struct here, such as a tracer's own.

use super::names;
use super::record::{fill_from_record, ringtrace_record_t};
use super::status::ringtrace_status_t;
use ringtrace::{Error, Value};
use std::ffi::c_char;

/// An unsigned integer of 1, 2, 4 or 8 bytes.
pub const RINGTRACE_FIELD_UNSIGNED: u32 = 1;
/// A signed integer of 1, 2, 4 or 8 bytes.
pub const RINGTRACE_FIELD_SIGNED: u32 = 2;
/// A float or a double.
pub const RINGTRACE_FIELD_FLOAT: u32 = 3;
/// An address, of 8 bytes.
pub const RINGTRACE_FIELD_ADDRESS: u32 = 4;
/// An agent's id, of 2 or 4 bytes.
pub const RINGTRACE_FIELD_AGENT: u32 = 5;
/// An array of char that ends at its first NUL or, if it has no size, text that follows the payload.
pub const RINGTRACE_FIELD_TEXT: u32 = 6;

/// A field of a kind's payloads. This struct never grows, so it has no `size`.
#[repr(C)]
pub struct ringtrace_field_t {
    /// Its name.
    pub name: *const c_char,
    /// A RINGTRACE_FIELD_*.
    pub holds: u32,
    /// Its offsetof. For text that follows the payload, the payload's size.
    pub offset: usize,
    /// Its sizeof. For such text, 0.
    pub bytes: usize,
}

/// One field of one record. Of the values, only the one for its type is set.
#[repr(C)]
pub struct ringtrace_value_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The field's name.
    pub name: *const c_char,
    /// A RINGTRACE_FIELD_*.
    pub holds: u32,
    /// An unsigned integer, an address or an agent's id.
    pub unsigned_value: u64,
    /// A signed integer.
    pub signed_value: i64,
    /// A float or a double.
    pub float_value: f64,
    /// Text, which does not end with a NUL. It is good for as long as the batch.
    pub text: *const c_char,
    /// Its length.
    pub text_bytes: usize,
}

/// Fills `value` with field number `index`, from 0, of a record whose kind names its fields. An
/// index past the last gives RINGTRACE_ERROR_INVALID_ARGUMENT. COLLECTIVE, COMMUNICATOR, FAULT,
/// STREAM and THREAD_NAME have no struct, and are read in this way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_field(
    record: *const ringtrace_record_t,
    index: usize,
    value: *mut ringtrace_value_t,
) -> ringtrace_status_t {
    let read = |record: &ringtrace::Record<'_>| {
        let info = names::current().catalog().kind(record.kind()).ok_or(Error::KindNotFound)?;
        let past_the_last = Error::InvalidArgument("the record's kind has no field of this index");
        let field = info.fields.get(index).ok_or(past_the_last)?;
        let mut value = ringtrace_value_t {
            size: 0,
            name: names::current().kind(record.kind())?.fields[index].0,
            holds: field.holds as u32,
            unsigned_value: 0,
            signed_value: 0,
            float_value: 0.0,
            text: c"".as_ptr(),
            text_bytes: 0,
        };
        match field.read(record) {
            Value::Unsigned(number) | Value::Address(number) => value.unsigned_value = number,
            Value::Agent(agent) => value.unsigned_value = agent.map_or(0, |agent| agent.id.into()),
            Value::Signed(number) => value.signed_value = number,
            Value::Float(number) => value.float_value = number,
            Value::Text(text) if !text.is_empty() => {
                value.text = text.as_ptr().cast();
                value.text_bytes = text.len();
            }
            _ => {}
        }
        Ok(value)
    };
    // SAFETY: `record` is null or lent by a batch, and `value` is null or has the bytes that its
    // size says.
    unsafe { fill_from_record(record, value, read) }
}
