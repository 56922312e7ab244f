//! The names of kinds and operations.

use super::names;
use super::pointers::{output, required, text};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Error, Kind};
use std::ffi::{c_char, c_int, c_void};

/// What a record is about: a RINGTRACE_KIND_*, or one from ringtrace_kind_register.
pub type ringtrace_kind_t = u16;

/// An operation of a kind, from 0; for an API, a function.
pub type ringtrace_operation_t = u16;

/// Gets a kind or an operation. It returns 0 for the next, and anything else to stop.
pub type ringtrace_name_callback_t =
    Option<unsafe extern "C" fn(number: u16, name: *const c_char, data: *mut c_void) -> c_int>;

/// Shows `callback` every kind, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_iterate_kinds(
    callback: ringtrace_name_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        for info in names::current().catalog().kinds() {
            // SAFETY: the tracer gave this function with this data, for the length of this call.
            if unsafe { callback(info.kind.0, names::current().kind(info.kind)?.name.0, data) } != 0
            {
                break;
            }
        }
        Ok(())
    })
}

/// Shows `callback` every operation of `kind`, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_iterate_operations(
    kind: ringtrace_kind_t,
    callback: ringtrace_name_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let callback = required(callback)?;
        for (number, operation) in (0..).zip(&names::current().kind(Kind(kind))?.operations) {
            // SAFETY: the tracer gave this function with this data, for the length of this call.
            if unsafe { callback(number, operation.name.0, data) } != 0 {
                break;
            }
        }
        Ok(())
    })
}

/// A kind's name, such as `HSA_API`, or null if there is no such kind.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_kind_name(kind: ringtrace_kind_t) -> *const c_char {
    let mut name = std::ptr::null();
    boundary(|| names::current().kind(Kind(kind)).map(|names| name = names.name.0));
    name
}

/// An operation's name, such as `hsa_queue_create`, or null if there is no such operation.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_operation_name(
    kind: ringtrace_kind_t,
    operation: ringtrace_operation_t,
) -> *const c_char {
    let mut name = std::ptr::null();
    boundary(|| names::current().operation(Kind(kind), operation).map(|names| name = names.name.0));
    name
}

/// Gives the operation of `kind` that is called `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_operation_find(
    kind: ringtrace_kind_t,
    name: *const c_char,
    operation: *mut ringtrace_operation_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `name` is null or a C string, and `operation` is null or may be written.
        let (name, operation) = unsafe { (text(name)?, output(operation)?) };
        let info = names::current().catalog().kind(Kind(kind)).ok_or(Error::KindNotFound)?;
        operation.write(info.operation(name).ok_or(Error::OperationNotFound)?);
        Ok(())
    })
}
