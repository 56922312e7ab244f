//! Taking the runtime's tables, by either route, and letting go when it shuts down.

use crate::api::hsa::{unknown_functions, wrappers};
use crate::api::{hip, roctx};
use crate::code_objects::{Executable, retire_all};
use crate::memory::{migration, scratch};
use crate::state::{State, lock, with_state};
use crate::{linker, profiling, real};
use ringtrace_aql::abi::table::{FUNCTIONS, Function, KNOWN_ROOT_MAJOR, Table, Version};
use ringtrace_aql::abi::{Ptr, Status, constant};
use ringtrace_core::catalog::{Definition, KindInfo, OperationInfo, Runtime};
use ringtrace_core::{KeepErrno, Kind, contain, define, warn};
use std::ffi::{CString, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Once};

/// Puts the runtimes' function names in the catalog. It needs no runtime.
#[inline]
pub fn declare_kinds() {
    static DECLARED: Once = Once::new();
    DECLARED.call_once(|| {
        let mut hsa = KindInfo::default();
        (hsa.kind, hsa.name) = (Kind::HSA_API, "HSA_API".into());
        for (function, &types) in FUNCTIONS.iter().zip(wrappers::ARGUMENT_TYPES) {
            let mut operation = OperationInfo::named(function.name);
            operation.arguments = function.arguments.into();
            operation.argument_types = types.into();
            hsa.operations.push(operation);
        }
        ringtrace_core::declare(hsa);
        ringtrace_core::declare(hip::kind());
    });
}

/// What a tool's `OnLoad` does. `start` starts the tool, and is called each time.
///
/// # Safety
/// `root` is null or the runtime's `HsaApiTable`, and the runtime is up.
pub unsafe fn on_load(root: *mut c_void, start: fn()) {
    let _errno = KeepErrno::save();
    contain(|| {
        // SAFETY: the caller's promise.
        unsafe { install(root, "HSA_TOOLS_LIB") };
        roctx::adopt_loaded(start);
        roctx::exports::look_ahead();
        start();
    });
}

/// What a tool's `OnUnload` does: the runtime is about to shut down.
pub fn on_unload() {
    with_state(|state| {
        state.profiling.close();
        state.dispatches.close_all();
        state.live.store(false, Relaxed);
    });
}

/// A table's head and slots.
///
/// # Safety
/// `table` is null, or one of the runtime's tables, which outlives the result.
unsafe fn open<'a>(
    table: Ptr,
    length: impl Fn(&Version) -> usize,
) -> Option<(Version, &'a [AtomicPtr<c_void>])> {
    // SAFETY: each table is a version and then as many pointers as that says.
    unsafe {
        let version = *table.cast::<Version>().as_ref()?;
        let slots = table.cast::<Version>().add(1).cast();
        Some((version, std::slice::from_raw_parts(slots, length(&version))))
    }
}

/// The slots of the core table's functions that we know.
///
/// # Safety
/// `root` is null, or the runtime's `HsaApiTable`, which outlives the result.
pub(crate) unsafe fn core_slots<'a>(root: Ptr) -> Vec<(&'a AtomicPtr<c_void>, Function)> {
    // SAFETY: the root's slots point to its tables.
    let core = unsafe {
        let tables = open(root, Version::slots).map_or(&[][..], |(_, tables)| tables);
        let address = tables.get(Table::Core as usize).map(|table| table.load(Relaxed));
        address.and_then(|address| open(address, |head| Table::Core.slots(head)))
    };
    let slots = core.map_or(&[][..], |(_, slots)| slots);
    slots.iter().zip(Table::Core.layout(slots.len()).unwrap_or_default()).collect()
}

/// # Safety
/// `root` is null or the runtime's `HsaApiTable`, and the runtime is up.
pub(crate) unsafe fn install(root: Ptr, route: &str) {
    ringtrace_core::pin_library();
    declare_kinds();
    // SAFETY: the caller's promise, which extends to the tables that the root points to.
    let Some((version, tables)) = (unsafe { open(root, Version::slots) }) else { return };
    let slots_of = |table: Table| {
        let address = tables.get(table as usize)?.load(Relaxed);
        // SAFETY: as above.
        Some(unsafe { open(address, |head| table.slots(head)) }?.1)
    };
    let Some(init) = slots_of(Table::Core).and_then(<[_]>::first) else { return };

    let state = State::get_or_create();
    // Both routes may bring the same table. A runtime that has restarted has reset it.
    let init = init.load(Relaxed);
    let reset = init == real::saved(Function::hsa_init);
    if init == wrappers::address(Function::hsa_init) || (state.live.load(Relaxed) && !reset) {
        return;
    }
    retire_all(forget_runtime(state));

    if version.major > KNOWN_ROOT_MAJOR {
        warn(&unknown_functions::newer(&format!("its API table has version {}", version.major)));
    }
    let mut hooks = Vec::new();
    for table in Table::ALL {
        hooks.extend(slots_of(table).map(|slots| save(table, slots)).unwrap_or_default());
    }
    state.agents.discover();
    // SAFETY: this function is in every core table, and the attribute is a `u64`.
    let frequency = real::read(|value| unsafe {
        real::hsa_system_get_info(constant::SYSTEM_INFO_TIMESTAMP_FREQUENCY, value)
    });
    state.dispatches.open(version.major, frequency);
    state.dispatches.unused_events.set_aside(&state.agents);
    state.live.store(true, Relaxed);
    for (slot, function) in &hooks {
        // Publishes the saved functions and the state to threads that call through the slot.
        slot.store(wrappers::address(*function), Release);
    }

    let mut runtime = Runtime::default();
    runtime.name = "HSA".into();
    runtime.detail =
        format!("{} functions of table version {}, through {route}", hooks.len(), version.major);
    define([Definition::Runtime(runtime)]);
    let tools = tables.get(scratch::TOOLS_TABLE).map(|table| table.load(Relaxed));
    // SAFETY: as for the other tables.
    scratch::install(tools.and_then(|table| Some(unsafe { open(table, Version::slots) }?.1)));
    migration::install(state);
    hip::hook_loaded_library();
    static GATHERING: Once = Once::new();
    GATHERING.call_once(|| ringtrace_core::before_flush(profiling::gather));
}

/// Saves the functions that we know in a table, and returns their slots.
fn save(table: Table, slots: &[AtomicPtr<c_void>]) -> Vec<(&AtomicPtr<c_void>, Function)> {
    let Some(layout) = table.layout(slots.len()) else {
        warn(
            "this HSA runtime is older than ROCm 5.2, so its kernels and AMD calls are not traced",
        );
        return Vec::new();
    };
    let mut known = Vec::new();
    for (index, slot) in slots.iter().enumerate() {
        match layout.get(index).filter(|&&function| is_in_runtime(function, slots)) {
            Some(&function) => {
                real::save(function, slot.load(Relaxed));
                if real::has(function) {
                    known.push((slot, function));
                }
            }
            None => unknown_functions::watch(table, index, slot),
        }
    }
    known
}

/// A wrapper with the wrong arguments would harm the program. So a provisional function counts
/// only if the library that holds the table exports its name.
fn is_in_runtime(function: Function, slots: &[AtomicPtr<c_void>]) -> bool {
    if !function.is_provisional() {
        return true;
    }
    let runtime = linker::holder_of(slots.as_ptr().addr()).and_then(|path| linker::open(&path));
    let (Some(runtime), Ok(name)) = (runtime, CString::new(FUNCTIONS[function as usize].name))
    else {
        return false;
    };
    // SAFETY: the handle is open until we close it, and the runtime keeps its own library loaded.
    unsafe {
        let is_exported = linker::symbol(runtime, &name).is_some();
        libc::dlclose(runtime);
        is_exported
    }
}

/// Returns the executables that the program left, whose callbacks are still to be told.
fn forget_runtime(state: &State) -> Vec<Arc<Executable>> {
    state.live.store(false, Relaxed);
    state.profiling.forget();
    state.dispatches.forget_all();
    state.allocations.forget_all();
    state.code_objects.forget_all()
}

/// A runtime that came through rocprofiler-register calls no `OnUnload`, and only it knows
/// whether this is its last user. So we keep off it during the call, and then ask.
pub(crate) unsafe fn hsa_shut_down() -> Status {
    let gate = with_state(|state| {
        profiling::collect_finished(state);
        let gate = lock(&state.shutdown_gate);
        state.dispatches.harvest_all();
        state.dispatches.unused_events.give_back();
        gate
    });
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_shut_down() };
    with_state(|state| {
        let mut frequency = 0u64;
        let attribute = constant::SYSTEM_INFO_TIMESTAMP_FREQUENCY;
        // SAFETY: the attribute is a `u64`, and the function checks that the runtime is up.
        let asked = unsafe { real::hsa_system_get_info(attribute, (&raw mut frequency).cast()) };
        if asked.is_ok() {
            state.dispatches.unused_events.set_aside(&state.agents);
        }
        let left = (asked == Status::NOT_INITIALIZED).then(|| forget_runtime(state));
        drop(gate);
        retire_all(left.unwrap_or_default());
    });
    status
}
