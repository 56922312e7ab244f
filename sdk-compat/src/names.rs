//! Listing the kinds and their operations, and naming them.

use crate::abi::{Data, Status, status};
use crate::boundary::{Outcome, entry, intern, required, store_if_wanted};
use crate::domain::{Numbering, Operation};
use std::ffi::{CStr, c_char, c_int};

type KindVisitor = unsafe extern "C-unwind" fn(u32, Data) -> c_int;
type OperationVisitor = unsafe extern "C-unwind" fn(u32, u32, Data) -> c_int;

fn kind_name(numbering: Numbering, kind: u32) -> Outcome<&'static CStr> {
    numbering.name(kind).map(intern).ok_or(status::ERROR_KIND_NOT_FOUND)
}

/// A kind that we do not trace has none, so that clients can still list every kind.
fn operations(numbering: Numbering, kind: u32) -> Outcome<&'static [Operation]> {
    numbering.name(kind).ok_or(status::ERROR_KIND_NOT_FOUND)?;
    if kind == 0 {
        return Err(status::ERROR_INVALID_ARGUMENT);
    }
    Ok(numbering.domain(kind).map_or(&[], |domain| &domain.operations))
}

fn operation_name(numbering: Numbering, kind: u32, operation: u32) -> Outcome<&'static CStr> {
    let found = operations(numbering, kind)?.get(operation as usize);
    found.map(|found| found.name).ok_or(status::ERROR_OPERATION_NOT_FOUND)
}

fn answer(
    find: impl FnOnce() -> Outcome<&'static CStr>,
    name: Option<&mut *const c_char>,
    length: Option<&mut u64>,
) -> Status {
    entry(|| {
        let found = find();
        store_if_wanted(name, found.map_or(std::ptr::null(), CStr::as_ptr));
        store_if_wanted(length, found.map_or(0, |found| found.count_bytes() as u64));
        found.map(drop)
    })
}

macro_rules! names {
    ($numbering:expr, $kinds:ident, $operations:ident, $kind_name:ident, $operation_name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $kinds(visit: Option<KindVisitor>, data: Data) -> Status {
            entry(|| {
                let visit = required(visit)?;
                for kind in 0..$numbering.names().len() as u32 {
                    // SAFETY: it is the client's function, with its own data.
                    if unsafe { visit(kind, data) } != 0 {
                        break;
                    }
                }
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $operations(
            kind: u32,
            visit: Option<OperationVisitor>,
            data: Data,
        ) -> Status {
            entry(|| {
                let visit = required(visit)?;
                for operation in 0..operations($numbering, kind)?.len() as u32 {
                    // SAFETY: it is the client's function, with its own data.
                    if unsafe { visit(kind, operation, data) } != 0 {
                        break;
                    }
                }
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $kind_name(
            kind: u32,
            name: Option<&mut *const c_char>,
            length: Option<&mut u64>,
        ) -> Status {
            answer(|| kind_name($numbering, kind), name, length)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $operation_name(
            kind: u32,
            operation: u32,
            name: Option<&mut *const c_char>,
            length: Option<&mut u64>,
        ) -> Status {
            answer(|| operation_name($numbering, kind, operation), name, length)
        }
    };
}

names!(
    Numbering::Buffered,
    rocprofiler_iterate_buffer_tracing_kinds,
    rocprofiler_iterate_buffer_tracing_kind_operations,
    rocprofiler_query_buffer_tracing_kind_name,
    rocprofiler_query_buffer_tracing_kind_operation_name
);

names!(
    Numbering::Callback,
    rocprofiler_iterate_callback_tracing_kinds,
    rocprofiler_iterate_callback_tracing_kind_operations,
    rocprofiler_query_callback_tracing_kind_name,
    rocprofiler_query_callback_tracing_kind_operation_name
);

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_external_correlation_id_request_kind_name(
    kind: u32,
    name: Option<&mut *const c_char>,
    length: Option<&mut u64>,
) -> Status {
    answer(|| kind_name(Numbering::Request, kind), name, length)
}
