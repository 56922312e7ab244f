//! What tracers see of a loaded executable. Handles are the runtime's own, as numbers.

use super::elf_copies::ElfCopy;
use ringtrace_core::catalog::{Agent, CodeObject, Kernel};
use std::io;
use std::sync::Arc;

/// A frozen executable.
#[derive(Debug)]
#[non_exhaustive]
pub struct Executable {
    /// Its `hsa_executable_t`, which the runtime may use again once it is destroyed.
    pub handle: u64,
    /// Its code objects, in the order of their loading.
    pub code_objects: Vec<Arc<LoadedCodeObject>>,
}

/// One load of a code object. It stays readable, ELF and all, for as long as it is held.
#[derive(Debug)]
#[non_exhaustive]
pub struct LoadedCodeObject {
    /// The load's number in this process, from 1, which its records show as `load`. Never reused.
    pub id: u64,
    /// Its `hsa_loaded_code_object_t`.
    pub handle: u64,
    /// Its executable's `hsa_executable_t`.
    pub executable: u64,
    /// The agent that it was loaded for, unless it is a program code object.
    pub agent: Option<&'static Agent>,
    /// That agent's `hsa_agent_t`, or 0.
    pub agent_handle: u64,
    /// What was loaded.
    pub code_object: &'static CodeObject,
    /// Where the runtime says that it came from: a `file://` or a `memory://` URI.
    pub uri: String,
    /// The host address from which the runtime read the ELF. The program may have freed it since;
    /// [`elf`](Self::elf) is always safe.
    pub elf_address: u64,
    /// The GPU address at which it begins.
    pub base: u64,
    /// The bytes that it takes there.
    pub size: u64,
    /// What was added to each address in the ELF.
    pub delta: i64,
    /// Its kernels.
    pub kernels: Vec<KernelSymbol>,
    pub(super) copy: Option<Arc<ElfCopy>>,
}

impl LoadedCodeObject {
    /// Its ELF file: the copy made at the load, or for a file-backed one a fresh read, which
    /// fails if the file has changed or gone. It also fails if there was no memory for the copy.
    pub fn elf(&self) -> io::Result<Arc<[u8]>> {
        match &self.copy {
            Some(copy) => Ok(Arc::clone(&copy.0)),
            None if self.code_object.file.is_none() => Err(io::ErrorKind::OutOfMemory.into()),
            None => self.code_object.read_file().map(Arc::from),
        }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.base) < self.size
    }
}

/// A kernel, as one load has it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KernelSymbol {
    /// Its `hsa_executable_symbol_t`.
    pub handle: u64,
    /// The address by which packets name it.
    pub kernel_object: u64,
    /// Its name and registers: the entry that its dispatches show.
    pub kernel: &'static Kernel,
    /// From that address to its first instruction, in bytes, or 0 if that is unknown.
    pub entry_offset: i64,
    /// The alignment of its arguments.
    pub kernarg_alignment: u32,
    /// Static local memory of a workgroup.
    pub lds_bytes: u32,
    /// Static scratch memory of a work-item.
    pub scratch_bytes: u32,
}
