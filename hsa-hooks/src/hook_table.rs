//! Putting our functions in a library's table of function pointers.

use ringtrace_aql::abi::Ptr;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// One function pointer of a table. The library's threads may be calling through it.
pub(crate) type Slot = AtomicPtr<c_void>;

/// What the slots held before we hooked them, by our own number for each function.
pub(crate) struct Originals<const N: usize>([AtomicPtr<c_void>; N]);

impl<const N: usize> Originals<N> {
    pub(crate) const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; N])
    }

    #[inline(always)]
    pub(crate) fn get(&self, function: usize) -> Ptr {
        self.0[function].load(Relaxed)
    }

    pub(crate) fn save(&self, function: usize, original: Ptr) {
        self.0[function].store(original, Relaxed);
    }

    /// Saves what `slot` holds and puts `wrapper` there, unless it is there already.
    pub(crate) fn hook(&self, function: usize, slot: &Slot, wrapper: Ptr) {
        let original = slot.load(Relaxed);
        if original != wrapper {
            self.save(function, original);
            publish(slot, wrapper);
        }
    }
}

/// Puts `wrapper` in `slot`. Its original must have been saved.
pub(crate) fn publish(slot: &Slot, wrapper: Ptr) {
    // Pairs with the library's own load of the slot, after which the wrapper reads its original.
    slot.store(wrapper, Release);
}

/// The slots of a table that is its size in bytes and then its functions, as HIP's and ROCTx's are.
///
/// # Safety
/// `table` is such a table, and outlives the result.
pub(crate) unsafe fn sized_slots<'a>(table: Ptr) -> &'a [Slot] {
    // SAFETY: the size, which counts its own word, says how many pointers follow it.
    unsafe {
        let count = (table.cast::<usize>().read() / size_of::<Ptr>()).saturating_sub(1);
        std::slice::from_raw_parts(table.cast::<Slot>().add(1), count)
    }
}

/// The address of one of our wrappers.
pub(crate) struct Wrapper(pub(crate) Ptr);

// SAFETY: a function's code never changes.
unsafe impl Sync for Wrapper {}

/// Defines a C function for each signature, and `WRAPPERS`, their addresses in that order. In a
/// body, `Signature` is the type of its own function, and so of the original.
macro_rules! hook_table {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? { $($body:tt)* })*) => {
        // Libraries let exceptions from the program's callbacks pass through them.
        $(#[allow(non_snake_case, clippy::unused_unit)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) $(-> $result)? {
            #[allow(dead_code)]
            type Signature = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
            $($body)*
        })*

        static WRAPPERS: &[$crate::hook_table::Wrapper] =
            &[$($crate::hook_table::Wrapper($name as ringtrace_aql::abi::Ptr)),*];
    };
}

pub(crate) use hook_table;
