//! The kernels of an executable that has just been frozen.

use super::CodeObjects;
use super::loaded::{KernelSymbol, LoadedCodeObject};
use super::loader::Loader;
use crate::real;
use ringtrace_aql::abi::{Executable, Handle, Ptr, Status, constant};
use ringtrace_core::catalog::{Definition, Kernel};
use ringtrace_core::{define, live_catalog};

/// Puts an executable's kernels in the catalog, and returns them by address.
pub(super) fn define_all(
    ours: &CodeObjects,
    executable: Executable,
    code_objects: &[LoadedCodeObject],
) -> Vec<KernelSymbol> {
    let loader = Loader::get().unwrap_or_default();
    let kernel = |symbol: Symbol| Some((symbol.kernel_object()?, symbol));
    let mut found: Vec<_> = symbols(executable).into_iter().filter_map(kernel).collect();
    found.sort_unstable_by_key(|&(object, _)| object);

    let ids = define(found.iter().map(|&(object, symbol)| {
        let mut kernel = describe(ours, &loader, symbol, object);
        let home = code_objects.iter().find(|loaded| loaded.contains(object));
        kernel.code_object = home.map_or(0, |loaded| loaded.code_object.id);
        Definition::Kernel(kernel)
    }));
    let complete = |((kernel_object, symbol), id): ((u64, Symbol), u32)| {
        let number = |attribute| symbol.number(attribute).unwrap_or(0);
        Some(KernelSymbol {
            handle: symbol.0.0,
            kernel_object,
            entry_offset: loader.descriptor(kernel_object).map_or(0, |found| found.entry_offset),
            kernel: live_catalog().kernel(id)?,
            kernarg_alignment: number(constant::EXECUTABLE_SYMBOL_INFO_KERNARG_ALIGNMENT),
            lds_bytes: number(constant::EXECUTABLE_SYMBOL_INFO_GROUP_SEGMENT_SIZE),
            scratch_bytes: number(constant::EXECUTABLE_SYMBOL_INFO_PRIVATE_SEGMENT_SIZE),
        })
    };
    found.into_iter().zip(ids).filter_map(complete).collect()
}

/// A symbol of the executable that is being frozen.
#[derive(Clone, Copy)]
struct Symbol(Handle);

impl Symbol {
    /// # Safety
    /// `value` has room for the attribute.
    unsafe fn get(self, attribute: u32, value: Ptr) -> Status {
        // SAFETY: the symbol lives until the freeze returns, and `value` has room for the attribute.
        unsafe { real::hsa_executable_symbol_get_info(self.0, attribute, value) }
    }

    fn number(self, attribute: u32) -> Option<u32> {
        // SAFETY: our callers name only attributes of that size.
        real::read(|value| unsafe { self.get(attribute, value) })
    }

    /// `None` unless it is a kernel: for other kinds the attribute is undefined.
    fn kernel_object(self) -> Option<u64> {
        if self.number(constant::EXECUTABLE_SYMBOL_INFO_TYPE)? != constant::SYMBOL_KIND_KERNEL {
            return None;
        }
        // SAFETY: the attribute is a `u64`.
        real::read(|value| unsafe {
            self.get(constant::EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, value)
        })
    }

    fn name(self) -> Vec<u8> {
        let Some(length) = self.number(constant::EXECUTABLE_SYMBOL_INFO_NAME_LENGTH) else {
            return Vec::new();
        };
        let mut name = vec![0u8; length as usize + 1];
        // SAFETY: the name has that length.
        unsafe { self.get(constant::EXECUTABLE_SYMBOL_INFO_NAME, name.as_mut_ptr().cast()) };
        name.truncate(name.iter().position(|&byte| byte == 0).unwrap_or(0));
        name
    }
}

fn symbols(executable: Executable) -> Vec<Symbol> {
    unsafe extern "C" fn collect(_: Executable, symbol: Handle, found: Ptr) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Symbol>>()).push(Symbol(symbol)) };
        Status::SUCCESS
    }
    let mut found: Vec<Symbol> = Vec::new();
    // SAFETY: the executable is live, and the callback has the signature that is expected.
    unsafe {
        real::hsa_executable_iterate_symbols(executable, collect as Ptr, (&raw mut found).cast())
    };
    found
}

fn describe(ours: &CodeObjects, loader: &Loader, symbol: Symbol, object: u64) -> Kernel {
    let name = symbol.name();
    let mut kernel = Kernel::default();
    kernel.name = String::from_utf8_lossy(name.strip_suffix(b".kd").unwrap_or(&name)).into();
    // SAFETY: the attribute is an agent.
    let agent =
        real::read(|value| unsafe { symbol.get(constant::EXECUTABLE_SYMBOL_INFO_AGENT, value) });
    // Without `.kd` it is a code object older than version 3, whose descriptor is another.
    if name.ends_with(b".kd")
        && let Some(agent) = agent.and_then(|agent| ours.agents.find(agent))
        && let Some(descriptor) = loader.descriptor(object)
    {
        let registers = descriptor.registers(&agent.name);
        kernel.kernarg_bytes = descriptor.kernarg_bytes;
        kernel.static_lds_bytes = descriptor.lds_bytes;
        kernel.static_scratch_bytes = descriptor.scratch_bytes;
        kernel.vgprs = registers.vector;
        kernel.accum_vgprs = registers.accumulation;
        kernel.sgprs = registers.scalar;
    }
    kernel
}
