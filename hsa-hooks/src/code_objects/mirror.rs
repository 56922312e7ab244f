//! Executables as bytes, by which a copy of ringtrace that has no hooks keeps its registry the same
//! as that of the copy that has them. Their catalogs are the same already.
//!
//! An executable is a list of pieces: its handle, then four for each load. Those are its numbers,
//! its URI, its kernels' numbers, and its ELF if a copy of that is kept.

use super::elf_copies::ElfCopies;
use super::{Executable, KernelSymbol, LoadedCodeObject, Registry};
use ringtrace_core::live_catalog;
use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

type LoadNumbers = [u64; 9];
type KernelNumbers = [u64; 7];

/// The pieces of `executable`.
pub fn encode(executable: &Executable) -> Vec<Cow<'_, [u8]>> {
    let mut pieces = vec![Cow::from(executable.handle.to_ne_bytes().to_vec())];
    for it in &executable.code_objects {
        let numbers: LoadNumbers = [
            it.id,
            it.handle,
            it.agent.map_or(0, |agent| agent.id.into()),
            it.agent_handle,
            it.code_object.id.into(),
            it.elf_address,
            it.base,
            it.size,
            it.delta as u64,
        ];
        let kernels: Vec<KernelNumbers> = it.kernels.iter().map(encode_kernel).collect();
        pieces.extend([
            bytemuck::bytes_of(&numbers).to_vec().into(),
            it.uri.as_bytes().into(),
            bytemuck::cast_slice::<_, u8>(&kernels).to_vec().into(),
            it.copy.as_ref().map_or(&[][..], |copy| &copy.0).into(),
        ]);
    }
    pieces
}

fn encode_kernel(it: &KernelSymbol) -> KernelNumbers {
    [
        it.handle,
        it.kernel_object,
        it.kernel.id.into(),
        it.entry_offset as u64,
        it.kernarg_alignment.into(),
        it.lds_bytes.into(),
        it.scratch_bytes.into(),
    ]
}

/// Lists the executable of these pieces, and tells this copy's callbacks.
pub fn created(pieces: &[&[u8]]) {
    let [handle, loads @ ..] = pieces else { return };
    let handle = bytemuck::pod_read_unaligned(handle);
    let code_objects = loads.as_chunks().0.iter().filter_map(|load| decode_load(handle, load));
    Registry::get().announce(Arc::new(Executable { handle, code_objects: code_objects.collect() }));
}

/// The reverse, for the executable with this handle.
pub fn destroyed(handle: u64) {
    let registry = Registry::get();
    for executable in registry.unlist(|executable| executable.handle == handle) {
        registry.retire(&executable);
    }
}

fn decode_load(executable: u64, pieces: &[&[u8]; 4]) -> Option<Arc<LoadedCodeObject>> {
    static COPIES: LazyLock<ElfCopies> = LazyLock::new(ElfCopies::default);
    let [numbers, uri, kernels, elf] = *pieces;
    let [id, handle, agent, agent_handle, code_object, elf_address, base, size, delta]: LoadNumbers =
        bytemuck::pod_read_unaligned(numbers);
    let kernels = kernels.chunks_exact(size_of::<KernelNumbers>());
    Some(Arc::new(LoadedCodeObject {
        id,
        handle,
        executable,
        agent: live_catalog().agent(agent as u32),
        agent_handle,
        code_object: live_catalog().code_object(code_object as u32)?,
        uri: String::from_utf8_lossy(uri).into(),
        elf_address,
        base,
        size,
        delta: delta as i64,
        kernels: kernels.map(bytemuck::pod_read_unaligned).filter_map(decode_kernel).collect(),
        copy: if elf.is_empty() { None } else { COPIES.share(code_object as u32, elf) },
    }))
}

fn decode_kernel(numbers: KernelNumbers) -> Option<KernelSymbol> {
    let [handle, kernel_object, kernel, entry_offset, alignment, lds_bytes, scratch_bytes] =
        numbers;
    Some(KernelSymbol {
        handle,
        kernel_object,
        kernel: live_catalog().kernel(kernel as u32)?,
        entry_offset: entry_offset as i64,
        kernarg_alignment: alignment as u32,
        lds_bytes: lds_bytes as u32,
        scratch_bytes: scratch_bytes as u32,
    })
}
