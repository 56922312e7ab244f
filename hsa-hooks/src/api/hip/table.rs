//! The dispatch tables that AMD's builds of HIP hand over through rocprofiler-register. This is
//! the only route that shows results.

use super::abi::*;
use super::call::Entered;
use super::catalog::{FUNCTIONS, Function, Table, launch_index};
use super::functions::hip_functions;
use super::{announce, calls_matter, refuse, slot};
use crate::hook_table::{Originals, hook_table, sized_slots};
use ringtrace_core::warn;
use std::ffi::{CStr, c_void};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// The major versions of HIP in which the tables are known only to have grown at their ends.
const KNOWN_MAJORS: RangeInclusive<u64> = 6..=7;

static ORIGINALS: Originals<{ FUNCTIONS.len() }> = Originals::new();

/// The tables that we have hooked, by [`Table`].
static HOOKED: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

static REGISTER_KNOWS_US: AtomicBool = AtomicBool::new(false);

/// Whether a HIP that links rocprofiler-register is going to bring its tables to us.
pub(super) fn is_expected() -> bool {
    REGISTER_KNOWS_US.load(Relaxed)
}

pub(super) fn is_hooked() -> bool {
    !HOOKED[Table::Runtime as usize].load(Relaxed).is_null()
}

/// Hooks a table if it is one of HIP's, and returns whether it is.
///
/// # Safety
/// The arguments are those that rocprofiler-register passes, with its first table.
pub(crate) unsafe fn take_table(name: &CStr, version: u64, address: Ptr) -> bool {
    REGISTER_KNOWS_US.store(true, Relaxed);
    let table = match name.to_bytes() {
        b"hip" if !address.is_null() => Table::Runtime,
        b"hip_compiler" if !address.is_null() => Table::Compiler,
        _ => return false,
    };
    ringtrace_core::pin_library();
    crate::api::declare_kinds();
    let (major, minor) = (version / 10_000, version / 100 % 100);
    if !KNOWN_MAJORS.contains(&major) {
        refuse(&format!("{major}.{minor}"));
        return true;
    }
    match HOOKED[table as usize].compare_exchange(ptr::null_mut(), address, Relaxed, Relaxed) {
        Ok(_) => {}
        Err(first) if first == address => return true,
        Err(_) => {
            warn("the program has loaded a second copy of HIP, whose calls are not traced");
            return true;
        }
    }

    // SAFETY: the address is that of one of HIP's tables, which last as long as HIP does.
    let slots = unsafe { sized_slots(address) };
    let known = (0..FUNCTIONS.len()).filter(|&operation| FUNCTIONS[operation].table == table);
    let mut hooked = 0;
    for (slot, operation) in slots.iter().zip(known.clone()) {
        if !slot.load(Relaxed).is_null() {
            ORIGINALS.hook(operation, slot, WRAPPERS[operation].0);
            hooked += 1;
        }
    }
    if table == Table::Runtime {
        slot::review();
        announce(format!(
            "{hooked} functions of HIP {major}.{minor}, through rocprofiler-register"
        ));
        if let newer @ 1.. = slots.len().saturating_sub(known.count()) {
            warn(&format!(
                "this HIP is newer than ringtrace: {newer} of its {} functions are not traced, and \
                 the work that they start lacks its stream. A newer ringtrace may see them",
                slots.len()
            ));
        }
    }
    true
}

/// A result as callbacks and records show it.
trait Shown {
    fn shown(&self) -> Option<i64>;
}

impl Shown for i32 {
    fn shown(&self) -> Option<i64> {
        Some((*self).into())
    }
}

impl Shown for Ptr {
    fn shown(&self) -> Option<i64> {
        Some(*self as i64)
    }
}

impl Shown for ChannelFormat {
    fn shown(&self) -> Option<i64> {
        None
    }
}

/// Traces `call`, which it makes exactly once.
///
/// # Safety
/// `arguments` are those of that call.
#[inline(always)]
unsafe fn trace(operation: u16, arguments: &[u64], call: impl FnOnce() -> Option<i64>) {
    // SAFETY: the arguments are those of the call, which returns to the program only after `end`.
    unsafe { Entered::begin(operation, arguments).end(operation, arguments, call()) }
}

/// The copy of [`trace`] that all but the [launches](super::catalog::LAUNCHES) share.
///
/// # Safety
/// As for that function.
#[inline(never)]
unsafe fn trace_shared(operation: u16, arguments: &[u64], call: &mut dyn FnMut() -> Option<i64>) {
    // SAFETY: the arguments are those of the call.
    unsafe { trace(operation, arguments, call) }
}

macro_rules! wrappers {
    ($($table:ident $role:ident fn $name:ident($($argument:ident: $type:ident),*) -> $result:ident
        $(where $($(since $release:literal)? [$($offset:literal)*])+)?;)*) => {
        hook_table! { $(fn $name($($argument: $type),*) -> $result {
            #[inline(always)]
            fn real() -> Signature {
                // SAFETY: the address came from this function's slot.
                unsafe { std::mem::transmute(ORIGINALS.get(Function::$name as usize)) }
            }
            // Apart, so that a dormant call builds no stack frame.
            #[inline(never)]
            unsafe extern "C-unwind" fn traced($($argument: $type),*) -> $result {
                const OPERATION: u16 = Function::$name as u16;
                let mut returned = std::mem::MaybeUninit::uninit();
                // SAFETY: these are the program's own arguments to this function, and `trace`
                // returns only after the closure has.
                unsafe {
                    let words = [$(types::$type.width.read((&raw const $argument).cast())),*];
                    let mut call = || returned.write(real()($($argument),*)).shown();
                    if const { launch_index(OPERATION).is_some() } {
                        trace(OPERATION, &words, call);
                    } else {
                        trace_shared(OPERATION, &words, &mut call);
                    }
                    returned.assume_init()
                }
            }
            let watched = const { FUNCTIONS[Function::$name as usize].is_always_followed() }
                || calls_matter();
            // SAFETY: these are the program's own arguments to this function.
            unsafe { if watched { traced($($argument),*) } else { real()($($argument),*) } }
        })* }
    };
}

hip_functions!(wrappers);
