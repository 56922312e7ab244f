//! The runtime's functions as they were before we hooked them: its own, or an earlier tool's.
//!
//! Each is as unsafe as in C, and may be called only if the runtime [`has`] it.

use crate::hook_table::Originals;
use ringtrace_aql::abi::table::{FUNCTIONS, Function};
use ringtrace_aql::abi::*;
use std::ptr;

static ORIGINALS: Originals<{ FUNCTIONS.len() }> = Originals::new();

pub(crate) fn save(function: Function, address: Ptr) {
    ORIGINALS.save(function as usize, address);
}

#[inline]
pub(crate) fn saved(function: Function) -> Ptr {
    ORIGINALS.get(function as usize)
}

pub(crate) fn has(function: Function) -> bool {
    !saved(function).is_null()
}

macro_rules! callers {
    ($($table:ident fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        #[allow(clippy::too_many_arguments)]
        pub(crate) unsafe fn $name($($argument: $type),*) $(-> $result)? {
            // The runtime lets exceptions from the program's callbacks pass through it.
            type Signature = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
            // SAFETY: the address came from this function's slot, so it has this signature.
            unsafe { std::mem::transmute::<Ptr, Signature>(saved(Function::$name))($($argument),*) }
        }
    )*};
}

ringtrace_aql::hsa_functions!(callers);

/// The value that a successful `*_get_info` call puts behind the pointer that it is given.
pub(crate) fn read<T: bytemuck::Pod>(call: impl FnOnce(Ptr) -> Status) -> Option<T> {
    let mut value = T::zeroed();
    call((&raw mut value).cast()).is_ok().then_some(value)
}

/// A signal of our own that raises no interrupt, and so takes no event from the driver.
pub(crate) fn new_polled_signal(value: i64) -> Option<Signal> {
    let (consumers, attribute) = (ptr::null_mut(), constant::AMD_SIGNAL_AMD_GPU_ONLY);
    // SAFETY: the result is a signal.
    read(|signal| unsafe { hsa_amd_signal_create(value, 0, consumers, attribute, signal) })
}

/// A signal of our own, at 1, that can wake a waiter or a handler.
pub(crate) fn new_interrupt_signal() -> Option<Signal> {
    // SAFETY: the result is a signal.
    read(|signal| unsafe { hsa_signal_create(1, 0, ptr::null_mut(), signal) })
}
