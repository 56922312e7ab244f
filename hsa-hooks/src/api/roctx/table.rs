//! `librocprofiler-sdk-roctx`, which hands over three tables through rocprofiler-register.

#![allow(non_snake_case, clippy::unused_unit)]

use super::exports::recorded_elsewhere;
use super::{FUNCTIONS, Numbering, record};
use crate::api::hsa::wrappers::Word;
use crate::linker;
use crate::state::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::operations::marker;
use std::sync::{Mutex, OnceLock};

/// By operation, what was in the slot. A second copy of the library shares the first's, and so
/// its range ids.
static SAVED: [OnceLock<usize>; FUNCTIONS] = [const { OnceLock::new() }; FUNCTIONS];

macro_rules! wrappers {
    ($([$operation:ident $table:tt $slot:tt $alone:ident] fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            type Signature = unsafe extern "C-unwind" fn($($type),*) -> $result;
            let saved = *SAVED[usize::from(marker::$operation)].wait();
            // SAFETY: the address came from this function's slot, and the arguments are the
            // program's own.
            unsafe {
                let result = std::mem::transmute::<usize, Signature>(saved)($($argument),*);
                record(marker::$operation, &[$($argument.word()),*], result.as_result(), Numbering::Table);
                recorded_elsewhere();
                result
            }
        })*

        /// Each function's operation, table, slot and wrapper.
        fn wrappers() -> [(u16, usize, usize, Ptr); FUNCTIONS] {
            [$((marker::$operation, $table, $slot, $name as Ptr)),*]
        }
    };
}

crate::roctx_functions!(wrappers);

/// Hooks the functions that we know, of those that the tables have.
///
/// # Safety
/// Each table is null, or its size in bytes and then its functions. Nobody calls them yet.
pub(crate) unsafe fn install(tables: &[Ptr]) {
    static HOOKED: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    // When the same tables come again, a profiler's hooks may lie over ours.
    let first = tables.first().map_or(0, |table| table.addr());
    if lock(&HOOKED).contains(&first) {
        return;
    }
    lock(&HOOKED).push(first);
    ringtrace_core::pin_library();
    for (operation, table, slot, wrapper) in wrappers() {
        let Some(table) = tables.get(table).filter(|table| !table.is_null()) else { continue };
        // SAFETY: the caller's promise, and the slot is within the size.
        unsafe {
            if table.cast::<usize>().read() < (slot + 2) * size_of::<Ptr>() {
                continue;
            }
            let slot = &mut *table.cast::<Ptr>().add(slot + 1);
            if !slot.is_null() && *slot != wrapper {
                linker::keep_loaded(slot.addr());
                SAVED[usize::from(operation)].get_or_init(|| slot.expose_provenance());
                *slot = wrapper;
            }
        }
    }
}
