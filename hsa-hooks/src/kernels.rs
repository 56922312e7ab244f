//! Which kernel lies at each address, learnt when an executable is frozen.

use crate::handle_map::HandleMap;
use crate::real;
use crate::state::{State, lock, with_state};
use ringtrace_aql::KernelDescriptor;
use ringtrace_aql::abi::{Executable, Handle, Ptr, Status, constant};
use ringtrace_core::catalog::{Definition, Kernel};
use ringtrace_core::define;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Kernels {
    /// Catalog ids by kernel object, or 0. The program orders a load before its launches.
    ids: HandleMap<AtomicU32>,
    objects: Mutex<HashMap<Executable, Vec<u64>>>,
}

impl Default for Kernels {
    fn default() -> Self {
        Self { ids: HandleMap::new(8192), objects: Mutex::default() }
    }
}

impl Kernels {
    /// The id of the kernel that is loaded at this address now, or 0.
    #[inline]
    pub(crate) fn id(&self, kernel_object: u64) -> u32 {
        self.ids.get(kernel_object).map_or(0, |id| id.load(Relaxed))
    }

    pub(crate) fn forget_all(&self) {
        lock(&self.objects).drain().for_each(|(_, objects)| self.forget(&objects));
    }

    fn forget(&self, objects: &[u64]) {
        objects
            .iter()
            .filter_map(|&object| self.ids.get(object))
            .for_each(|id| id.store(0, Relaxed));
    }
}

pub(crate) unsafe fn hsa_executable_freeze(executable: Executable, options: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_executable_freeze(executable, options) };
    if status.is_ok() {
        with_state(|state| {
            let (objects, definitions): (Vec<_>, Vec<_>) = symbols(executable)
                .into_iter()
                .filter_map(|symbol| describe(state, symbol))
                .unzip();
            for (&object, id) in objects.iter().zip(define(definitions)) {
                state.kernels.ids.get_or_default(object).store(id, Relaxed);
            }
            lock(&state.kernels.objects).insert(executable, objects);
        });
    }
    status
}

pub(crate) unsafe fn hsa_executable_destroy(executable: Executable) -> Status {
    // First, since another thread may load at the same addresses as soon as they are free.
    with_state(|State { kernels, .. }| {
        kernels.forget(&lock(&kernels.objects).remove(&executable).unwrap_or_default());
    });
    // SAFETY: the program's own call.
    unsafe { real::hsa_executable_destroy(executable) }
}

fn symbols(executable: Executable) -> Vec<Handle> {
    unsafe extern "C" fn collect(_: Executable, symbol: Handle, found: Ptr) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Handle>>()).push(symbol) };
        Status::SUCCESS
    }
    let mut found: Vec<Handle> = Vec::new();
    // SAFETY: the executable is live, and the callback has the signature that is expected.
    unsafe {
        real::hsa_executable_iterate_symbols(executable, collect as Ptr, (&raw mut found).cast())
    };
    found
}

/// A kernel symbol's address and entry.
fn describe(state: &State, symbol: Handle) -> Option<(u64, Definition)> {
    // SAFETY: each use below gives room for the type that its attribute has.
    let get = |attribute, value| unsafe {
        real::hsa_executable_symbol_get_info(symbol, attribute, value)
    };
    let kind: u32 = real::read(|value| get(constant::EXECUTABLE_SYMBOL_INFO_TYPE, value))?;
    if kind != constant::SYMBOL_KIND_KERNEL {
        return None;
    }
    let object: u64 =
        real::read(|value| get(constant::EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, value))?;
    let length: u32 = real::read(|value| get(constant::EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, value))?;
    let mut name = vec![0u8; length as usize + 1];
    get(constant::EXECUTABLE_SYMBOL_INFO_NAME, name.as_mut_ptr().cast());
    let name = name.split(|&byte| byte == 0).next()?;

    let mut kernel = Kernel::default();
    kernel.name = String::from_utf8_lossy(name.strip_suffix(b".kd").unwrap_or(name)).into();
    let agent = real::read(|value| get(constant::EXECUTABLE_SYMBOL_INFO_AGENT, value));
    // Without `.kd` it is a code object older than version 3, whose descriptor is another.
    if name.ends_with(b".kd")
        && let Some(agent) = agent.and_then(|agent| state.agents.find(agent))
        && let Some(descriptor) = descriptor(object)
    {
        let registers = descriptor.registers(&agent.name);
        kernel.kernarg_bytes = descriptor.kernarg_bytes;
        (kernel.vgprs, kernel.accum_vgprs) = (registers.vector, registers.accumulation);
        kernel.sgprs = registers.scalar;
    }
    Some((object, Definition::Kernel(kernel)))
}

/// Reads the loader's host copy, since the host may have no view of the GPU's memory.
fn descriptor(kernel_object: u64) -> Option<KernelDescriptor> {
    type QueryHostAddress = unsafe extern "C" fn(device: u64, host: Ptr) -> Status;
    // SAFETY: we ask for one pointer of the loader's table, whose first is `query_host_address`.
    // What that finds for a kernel object is its descriptor, alive while the executable is.
    unsafe {
        let query: usize = real::read(|table| {
            real::hsa_system_get_major_extension_table(constant::EXTENSION_AMD_LOADER, 1, 8, table)
        })?;
        let query = std::mem::transmute::<usize, Option<QueryHostAddress>>(query)?;
        let host: usize = real::read(|host| query(kernel_object, host))?;
        (host != 0)
            .then(|| std::ptr::with_exposed_provenance::<KernelDescriptor>(host).read_unaligned())
    }
}
