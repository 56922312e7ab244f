//! `librocprofiler-sdk-roctx`, which hands over three tables through rocprofiler-register.

use super::exports::recorded_elsewhere;
use super::{FUNCTIONS, Numbering, record};
use crate::api::hsa::wrappers::Word;
use crate::hook_table::{Originals, hook_table, publish, sized_slots};
use crate::linker;
use crate::process::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::operations::marker;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// By operation. A second copy of the library shares the first's, and so its range ids.
static ORIGINALS: Originals<FUNCTIONS> = Originals::new();

macro_rules! wrappers {
    ($([$operation:ident $table:tt $slot:tt $alone:ident] fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        hook_table! { $(fn $name($($argument: $type),*) -> $result {
            let original = ORIGINALS.get(marker::$operation.into());
            // SAFETY: the address came from this function's slot, and the arguments are the
            // program's own.
            unsafe {
                let result = std::mem::transmute::<Ptr, Signature>(original)($($argument),*);
                record(marker::$operation, &[$($argument.word()),*], result.as_result(), Numbering::Table);
                recorded_elsewhere();
                result
            }
        })* }

        /// Each function's operation, table and slot.
        const LOCATIONS: [(u16, usize, usize); FUNCTIONS] = [$((marker::$operation, $table, $slot)),*];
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
    for ((operation, table, index), wrapper) in LOCATIONS.into_iter().zip(WRAPPERS) {
        let Some(&table) = tables.get(table).filter(|table| !table.is_null()) else { continue };
        // SAFETY: the table is its size and then its functions, and its library is loaded.
        let Some(slot) = (unsafe { sized_slots(table) }).get(index) else { continue };
        let original = slot.load(Relaxed);
        if original.is_null() || original == wrapper.0 {
            continue;
        }
        linker::keep_loaded(original.addr());
        if ORIGINALS.get(operation.into()).is_null() {
            ORIGINALS.save(operation.into(), original);
        }
        publish(slot, wrapper.0);
    }
}
