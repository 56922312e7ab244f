//! Getting hold of RCCL's table of functions.
//!
//! RCCL fills the table in at its first call, among its variables that start as zero. A build that
//! links rocprofiler-register hands it over then. In any other we cause that call ourselves, with a
//! function that only returns a constant, and know the table by its shape.

use super::functions::{FUNCTIONS, Function, ORIGINALS, wrapper};
use crate::api::library::Library;
use crate::hook_table::sized_slots;
use crate::linker;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::catalog::{Definition, Runtime};
use ringtrace_core::{Kind, define, unavailable, warn};
use std::ffi::{CString, c_char, c_void};
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// How its file's name begins.
const RCCL: &[u8] = b"librccl.";
/// Wheels rename the libraries that they carry.
const RCCL_IN_WHEEL: &[u8] = b"librccl-";

/// How many slots a table may have. The first, of ROCm 6.3, has the fewest.
const SLOTS: RangeInclusive<usize> = Function::ncclCommDeregister as usize + 1..=256;

/// Later releases leave the slots of retired functions empty.
const MAX_EMPTY_SLOTS: usize = 8;

/// The table that we have hooked. It only tells tables apart, so it is relaxed.
static HOOKED: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// How the table came, and how many functions were hooked.
static DETAIL: OnceLock<String> = OnceLock::new();

/// Starts the tool, if the table came before any runtime did.
static START: OnceLock<fn()> = OnceLock::new();

/// Hooks a table that rocprofiler-register has brought.
///
/// # Safety
/// `table` is null or RCCL's table.
pub(crate) unsafe fn take_table(table: Ptr) {
    if !table.is_null() {
        // SAFETY: it is RCCL's table.
        unsafe { hook(table, "rocprofiler-register") };
    }
}

/// Hooks the library that holds `address`, if it is RCCL. If another copy of ringtrace holds the
/// hooks, `forward` tells that one and returns true.
pub(crate) fn library_loaded(address: usize, start: fn(), forward: fn(usize) -> bool) {
    if let Some(found) = find(Some(address)).pop()
        && !forward(address)
        && let Some(library) = Library::open(&found)
    {
        START.get_or_init(|| start);
        // `adopt_loaded` gives the reason for a failure, once there is a tool to hear it.
        let _ = hook_library(&library);
    }
}

/// For when a runtime starts: a tool that was not preloaded has heard of no library.
pub(crate) fn adopt_loaded() {
    if !HOOKED.load(Relaxed).is_null() {
        return;
    }
    for library in find(None).iter().filter_map(Library::open) {
        if let Err(reason) = hook_library(&library) {
            unavailable(Kind::COLLECTIVE, reason);
        }
    }
}

fn find(address: Option<usize>) -> Vec<linker::Found> {
    let mut found = linker::find(b"librccl", address);
    found.retain(|(path, _)| {
        [RCCL, RCCL_IN_WHEEL].iter().any(|prefix| linker::file_name(path).starts_with(prefix))
    });
    found
}

fn hook_library(library: &Library) -> Result<(), &'static str> {
    type ErrorString = unsafe extern "C" fn(i32) -> *const c_char;
    // SAFETY: that is the function's type.
    let error_string = match unsafe { library.function::<ErrorString>(c"ncclGetErrorString") } {
        Some(function) if library.addresses.contains(&(function as usize)) => function,
        // It is a plugin, which may link RCCL.
        _ => return Ok(()),
    };
    // With this variable RCCL logs every call, and would log ours.
    let logs_calls = std::env::var_os("RCCL_REPLAY_FILE").is_some_and(|file| !file.is_empty());
    // A hand-over would read RCCL's settings before the program has made them.
    if !library.links_register && !logs_calls {
        // SAFETY: it takes any number.
        unsafe { error_string(0) };
    }
    match find_table(library) {
        // SAFETY: nothing else in RCCL has that shape, and the library stays loaded.
        Some(table) => unsafe { hook(table, "its own table") },
        None if library.links_register => {}
        None if logs_calls => return Err("RCCL_REPLAY_FILE is set; unset it"),
        None => return Err("this RCCL has no table of functions; use that of ROCm 6.3 or later"),
    }
    Ok(())
}

/// The variables that are a size in bytes, and then that many addresses in the library.
fn find_table(library: &Library) -> Option<Ptr> {
    let is_table = |&start: &usize| {
        let bytes = library.variables[start].load(Relaxed);
        let count = (bytes / size_of::<Ptr>()).wrapping_sub(1);
        if !bytes.is_multiple_of(size_of::<Ptr>()) || !SLOTS.contains(&count) {
            return false;
        }
        let slots = || library.variables[start + 1..].iter().take(count).map(|it| it.load(Relaxed));
        let functions = slots().filter(|address| library.addresses.contains(address)).count();
        let empty = slots().filter(|&address| address == 0).count();
        functions + empty == count && empty <= MAX_EMPTY_SLOTS
    };
    let mut tables = (0..library.variables.len()).filter(is_table);
    match (tables.next(), tables.next()) {
        (Some(start), None) => Some(library.variables[start..].as_ptr().cast_mut().cast()),
        _ => None,
    }
}

/// # Safety
/// `table` is RCCL's.
unsafe fn hook(table: Ptr, route: &str) {
    match HOOKED.compare_exchange(ptr::null_mut(), table, Relaxed, Relaxed) {
        Ok(_) => {}
        Err(first) if first == table => return,
        Err(_) => return warn("the program has loaded a second copy of RCCL, which is not traced"),
    }
    ringtrace_core::pin_library();
    crate::api::declare_kinds();
    // The handle is never closed, so the table and its functions stay.
    let library = linker::holder_of(table.addr()).and_then(|path| linker::open(&path));
    // A wrapper with the wrong arguments would harm the program, so a later slot must be proved.
    let is_exported = |name: &str| match (library, CString::new(name)) {
        // SAFETY: the handle is open.
        (Some(library), Ok(name)) => unsafe { linker::symbol(library, &name) }.is_some(),
        _ => false,
    };
    // SAFETY: RCCL's table is its size and then its functions.
    let slots = unsafe { sized_slots(table) };
    let mut hooked = 0;
    for (index, (slot, info)) in slots.iter().zip(FUNCTIONS).enumerate() {
        if index >= *SLOTS.start() && !is_exported(info.name) {
            break;
        }
        if !slot.load(Relaxed).is_null() {
            ORIGINALS.hook(index, slot, wrapper(index));
            hooked += 1;
        }
    }
    DETAIL.get_or_init(|| format!("{hooked} of {} functions, through {route}", slots.len()));
}

/// Starts the tool and names RCCL in the catalog. It is for when a communicator is first seen:
/// many programs load RCCL and never use it.
pub(super) fn announce() {
    // Relaxed, since it publishes nothing.
    static IS_ANNOUNCED: AtomicBool = AtomicBool::new(false);
    if let Some(start) = START.get() {
        start();
    }
    if !IS_ANNOUNCED.swap(true, Relaxed) {
        let mut runtime = Runtime::default();
        runtime.name = "RCCL".into();
        runtime.detail = DETAIL.get().cloned().unwrap_or_default();
        define([Definition::Runtime(runtime)]);
    }
}
