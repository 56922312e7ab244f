//! The executables that the program has loaded. `docs/code-objects.md` gives the rules.
//!
//! A code object's bytes are taken at its load, the one moment when they are surely there. Its
//! executable is listed at the freeze, which is when its kernels get their addresses.

mod elf_copies;
mod kernels;
mod loaded;
mod loader;
pub mod mirror;
mod registry;

pub use loaded::{Executable, KernelSymbol, LoadedCodeObject};
pub use registry::{Change, Registry};

use crate::agents::Agents;
use crate::handle_map::HandleMap;
use crate::process::{PerProcess, Uses, lock, per_process};
use crate::real;
use crate::stacks::inherited_or_own;
use elf_copies::ElfCopies;
use loader::Loader;
use ringtrace_aql::abi::{self, Agent, Handle, Ptr, Status};
use ringtrace_core::operations::code_object::{LOAD, UNLOAD};
use ringtrace_core::{Kind, emit_with_stack, interest, origin, wire};
use std::collections::HashMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// The code objects of an executable that is not frozen yet.
type Unfrozen = Arc<Mutex<Vec<LoadedCodeObject>>>;

pub(crate) struct CodeObjects {
    /// Catalog ids by kernel object, or 0. The program orders a load before its launches.
    kernel_ids: HandleMap<AtomicU32>,
    unfrozen: Mutex<HashMap<abi::Executable, Unfrozen>>,
    /// The kernel objects of each frozen executable.
    frozen: Mutex<HashMap<abi::Executable, Vec<u64>>>,
    copies: ElfCopies,
    agents: Uses<Agents>,
}

per_process!(CodeObjects);

impl Default for CodeObjects {
    fn default() -> Self {
        Self {
            kernel_ids: HandleMap::new(8192),
            unfrozen: Mutex::default(),
            frozen: Mutex::default(),
            copies: ElfCopies::default(),
            agents: Uses::default(),
        }
    }
}

impl CodeObjects {
    /// The id of the kernel that is loaded at this address now, or 0.
    #[inline]
    pub(crate) fn kernel_id(&self, kernel_object: u64) -> u32 {
        self.kernel_ids.get(kernel_object).map_or(0, |id| id.load(Relaxed))
    }

    /// Forgets a runtime that has gone. The result is for [`retire_all`].
    #[must_use]
    pub(crate) fn forget_all(&self) -> Vec<Arc<Executable>> {
        lock(&self.unfrozen).clear();
        for (_, objects) in lock(&self.frozen).drain() {
            self.forget_kernels(&objects);
        }
        Registry::get().unlist(|_| true)
    }

    fn forget_kernels(&self, objects: &[u64]) {
        for id in objects.iter().filter_map(|&object| self.kernel_ids.get(object)) {
            id.store(0, Relaxed);
        }
    }
}

/// Tells everybody that these executables, which are unlisted, are going. No lock may be held.
pub(crate) fn retire_all(executables: Vec<Arc<Executable>>) {
    for executable in executables.iter().rev() {
        Registry::get().retire(executable);
        record(UNLOAD, executable);
    }
}

fn record(operation: u16, executable: &Executable) {
    let Some(wanted) = interest(Kind::CODE_OBJECT, operation) else { return };
    for loaded in &executable.code_objects {
        let fields = wire::CodeObjectLoad {
            load: loaded.id,
            executable: loaded.executable,
            base: loaded.base,
            size: loaded.size,
            delta: loaded.delta,
            code_object: loaded.code_object.id,
            agent: loaded.agent.map_or(0, |agent| agent.id),
        };
        let origin = origin();
        let stack = inherited_or_own(origin.scope.stack);
        emit_with_stack(wanted, origin.head(Kind::CODE_OBJECT, operation, 0), &fields, stack);
    }
}

/// Makes the program's load, by whichever function, and notes what it added.
fn load(executable: abi::Executable, call: impl FnOnce() -> Status) -> Status {
    let unfrozen =
        CodeObjects::with(|ours| Arc::clone(lock(&ours.unfrozen).entry(executable).or_default()));
    // Held across the call, so that the executable's last code object is this one. The runtime
    // takes one load at a time into an executable anyway.
    let mut objects = unfrozen.as_deref().map(lock);
    let status = call();
    if status.is_ok()
        && let Some(objects) = &mut objects
    {
        // SAFETY: the program's call has not returned, so its executable and its bytes are live.
        CodeObjects::with(|ours| objects.extend(unsafe { last_loaded(ours, executable) }));
    }
    status
}

/// # Safety
/// The executable is live, and so are the bytes of its last code object.
unsafe fn last_loaded(ours: &CodeObjects, executable: abi::Executable) -> Option<LoadedCodeObject> {
    let loader = Loader::get()?;
    // SAFETY: the executable and the bytes of its last code object are live.
    unsafe { loader.describe(ours, executable, loader.last_code_object(executable)?) }
}

pub(crate) unsafe fn hsa_executable_load_agent_code_object(
    executable: abi::Executable,
    agent: Agent,
    reader: Handle,
    options: Ptr,
    loaded: Ptr,
) -> Status {
    // SAFETY: the program's own call.
    load(executable, || unsafe {
        real::hsa_executable_load_agent_code_object(executable, agent, reader, options, loaded)
    })
}

pub(crate) unsafe fn hsa_executable_load_program_code_object(
    executable: abi::Executable,
    reader: Handle,
    options: Ptr,
    loaded: Ptr,
) -> Status {
    // SAFETY: the program's own call.
    load(executable, || unsafe {
        real::hsa_executable_load_program_code_object(executable, reader, options, loaded)
    })
}

pub(crate) unsafe fn hsa_executable_load_code_object(
    executable: abi::Executable,
    agent: Agent,
    code_object: Handle,
    options: Ptr,
) -> Status {
    // SAFETY: the program's own call.
    load(executable, || unsafe {
        real::hsa_executable_load_code_object(executable, agent, code_object, options)
    })
}

pub(crate) unsafe fn hsa_executable_freeze(executable: abi::Executable, options: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_executable_freeze(executable, options) };
    if status.is_ok() {
        CodeObjects::with(|ours| register(ours, executable));
    }
    status
}

fn register(ours: &CodeObjects, handle: abi::Executable) {
    let unfrozen = lock(&ours.unfrozen).remove(&handle).unwrap_or_default();
    let mut code_objects = std::mem::take(&mut *lock(&unfrozen));
    let symbols = kernels::define_all(ours, handle, &code_objects);
    for symbol in &symbols {
        ours.kernel_ids.get_or_default(symbol.kernel_object).store(symbol.kernel.id, Relaxed);
    }
    lock(&ours.frozen).insert(handle, symbols.iter().map(|symbol| symbol.kernel_object).collect());
    for loaded in &mut code_objects {
        let own = symbols.iter().filter(|symbol| loaded.contains(symbol.kernel_object));
        loaded.kernels = own.copied().collect();
    }
    let code_objects = code_objects.into_iter().map(Arc::new).collect();
    let executable = Arc::new(Executable { handle: handle.0, code_objects });
    record(LOAD, &executable);
    Registry::get().announce(executable);
}

pub(crate) unsafe fn hsa_executable_destroy(executable: abi::Executable) -> Status {
    // First, since another thread may load at the same addresses as soon as they are free.
    CodeObjects::with(|ours| {
        retire_all(Registry::get().unlist(|listed| listed.handle == executable.0));
        lock(&ours.unfrozen).remove(&executable);
        let objects = lock(&ours.frozen).remove(&executable);
        ours.forget_kernels(&objects.unwrap_or_default());
    });
    // SAFETY: the program's own call.
    unsafe { real::hsa_executable_destroy(executable) }
}
