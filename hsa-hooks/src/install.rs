//! Taking the runtime's tables, by either route.

use crate::api::hsa::{unknown_functions, wrappers};
use crate::api::{declare_kinds, hip, rccl, roctx};
use crate::dispatch::Dispatches;
use crate::hook_table::{Slot, publish};
use crate::memory::{migration, scratch};
use crate::process::PerProcess;
use crate::shutdown::Lifecycle;
use crate::{faults, linker, profiling, real};
use ringtrace_aql::abi::table::{FUNCTIONS, Function, KNOWN_ROOT_MAJOR, Table, Version};
use ringtrace_aql::abi::{Ptr, constant};
use ringtrace_core::catalog::{Definition, Runtime};
use ringtrace_core::{KeepErrno, catch_panic, define, warn};
use std::ffi::{CString, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

/// What a tool's `OnLoad` does. `start` starts the tool, and is called each time.
///
/// # Safety
/// `root` is null or the runtime's `HsaApiTable`, and the runtime is up.
pub unsafe fn on_load(root: *mut c_void, start: fn()) {
    let _errno = KeepErrno::save();
    catch_panic(|| {
        // SAFETY: `root` is null or the table of a runtime that is up.
        unsafe { install(root, "HSA_TOOLS_LIB") };
        roctx::adopt_loaded(start);
        roctx::exports::look_ahead();
        start();
    });
}

/// A table's head and slots.
///
/// # Safety
/// `table` is null, or one of the runtime's tables, which outlives the result.
unsafe fn open<'a>(
    table: Ptr,
    length: impl Fn(&Version) -> usize,
) -> Option<(Version, &'a [Slot])> {
    // SAFETY: each table is a version and then as many pointers as that says.
    unsafe {
        let version = *table.cast::<Version>().as_ref()?;
        let slots = table.cast::<Version>().add(1).cast();
        Some((version, std::slice::from_raw_parts(slots, length(&version))))
    }
}

/// # Safety
/// `root` is null or the runtime's `HsaApiTable`, and the runtime is up.
pub(crate) unsafe fn install(root: Ptr, route: &str) {
    ringtrace_core::pin_library();
    declare_kinds();
    // SAFETY: `root` is null or the runtime's table, which lasts as long as its library.
    let Some((version, tables)) = (unsafe { open(root, Version::slots) }) else { return };
    let slots_of = |table: Table| {
        let address = tables.get(table as usize)?.load(Relaxed);
        // SAFETY: the root's slots are null or point to the runtime's other tables.
        Some(unsafe { open(address, |head| table.slots(head)) }?.1)
    };
    let Some(init_slot) = slots_of(Table::Core).and_then(<[_]>::first) else { return };

    let lifecycle = Lifecycle::get_or_create();
    // Both routes may bring the same table. A runtime that has restarted has reset it.
    let init = init_slot.load(Relaxed);
    let reset = init == real::saved(Function::hsa_init);
    if init == wrappers::address(Function::hsa_init) || (lifecycle.is_live() && !reset) {
        return;
    }
    lifecycle.begin(init_slot);
    let dispatches = Dispatches::get_or_create();

    if version.major > KNOWN_ROOT_MAJOR {
        warn(&unknown_functions::newer(&format!("its API table has version {}", version.major)));
    }
    let mut hooks = Vec::new();
    for table in Table::ALL {
        if let Some(slots) = slots_of(table) {
            hooks.extend(save(table, slots));
        }
    }
    dispatches.agents.discover();
    // SAFETY: this function is in every core table, and the attribute is a `u64`.
    let frequency = real::read(|value| unsafe {
        real::hsa_system_get_info(constant::SYSTEM_INFO_TIMESTAMP_FREQUENCY, value)
    });
    dispatches.open(version.major, frequency);
    dispatches.unused_events.set_aside(&dispatches.agents);
    profiling::install();
    lifecycle.set_live();
    for (slot, function) in &hooks {
        publish(slot, wrappers::address(*function));
    }

    let mut runtime = Runtime::default();
    runtime.name = "HSA".into();
    runtime.detail =
        format!("{} functions of table version {}, through {route}", hooks.len(), version.major);
    define([Definition::Runtime(runtime)]);
    let tools = tables.get(scratch::TOOLS_TABLE).map_or(ptr::null_mut(), |it| it.load(Relaxed));
    // SAFETY: the root's slots are null or point to the runtime's other tables.
    let tools = unsafe { open(tools, Version::slots) };
    scratch::install(tools.map(|(_, slots)| slots));
    migration::install(&dispatches.agents);
    faults::install();
    hip::hook_loaded_library();
    rccl::adopt_loaded();
}

/// Saves the functions that we know in a table, and returns their slots.
fn save(table: Table, slots: &[Slot]) -> Vec<(&Slot, Function)> {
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
fn is_in_runtime(function: Function, slots: &[Slot]) -> bool {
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
