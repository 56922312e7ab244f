//! Reads any code object: its metadata, its kernels' names and descriptors, and its file's URI.
//!
//! The input is taken as a whole ELF file, and as the note of a sound one.

#![cfg_attr(fuzzing, no_main)]

#[allow(dead_code, unreachable_pub)]
#[path = "../../analysis/src/text.rs"]
mod text;

use ringtrace_aql::KernelDescriptor;
use ringtrace_fuzz::{Choices, Scratch};
use ringtrace_records::catalog::CodeObject;
use ringtrace_trace::code_objects::{self, MetadataError, metadata};

ringtrace_fuzz::target!(check, seeds);

fn check(input: &[u8]) {
    let (as_file, as_note) = (metadata(input), metadata(&elf_with_note(input)));
    assert!(matches!(as_note, Ok(_) | Err(MetadataError::Damaged)), "{as_note:?}");
    for name in as_file.iter().chain(&as_note).flat_map(|kernels| kernels.keys()) {
        assert!(name.len() < input.len());
        check_name(name);
    }
    check_descriptor(Choices(input).any());
    match str::from_utf8(input) {
        Ok(name) if name.starts_with("_Z") => check_name(name),
        Ok(uri) if uri.starts_with("lib") => check_uri(uri),
        _ => {}
    }
}

fn check_name(symbol: &str) {
    for name in [text::demangled(symbol), text::demangled_briefly(symbol)] {
        assert!(name == symbol || name.len() <= ringtrace_demangle::MAX_NAME_BYTES);
        assert!(!text::escaped(&text::shortened(&name, 40)).contains(char::is_control));
    }
}

fn check_descriptor(descriptor: KernelDescriptor) {
    for architecture in ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx1100"] {
        let registers = descriptor.registers(architecture);
        assert!((1..=512).contains(&registers.vector) && registers.accumulation <= 512);
        assert!((1..=128).contains(&registers.scalar));
    }
}

/// Whatever a URI says, a trace must give back the very bytes.
fn check_uri(name: &str) {
    // These would lead out of the folder.
    if name.contains('/') || name.to_lowercase().contains("%2f") {
        return;
    }
    let (folder, elf) = (Scratch::create(), b"\x7fELF code");
    folder.write("lib one.so", &[b"head", &elf[..]].concat());
    let object = CodeObject::of(elf, &format!("file://{}/{name}", folder.path().display()));
    if object.file.is_none() {
        code_objects::keep(folder.path(), &object, elf).unwrap();
    }
    assert_eq!(code_objects::read(folder.path(), &object).unwrap(), elf);
}

/// An ELF header, one program header, and one note of metadata.
fn elf_with_note(description: &[u8]) -> Vec<u8> {
    let mut note = [7, description.len() as u32, 32].map(u32::to_le_bytes).concat();
    note.extend([b"AMDGPU\0\0", description].concat());
    note.resize(note.len().next_multiple_of(4), 0);
    let mut elf = b"\x7fELF\x02\x01\x01".to_vec();
    elf.resize(64, 0);
    (elf[32], elf[54], elf[56]) = (64, 56, 1);
    elf.extend([4, 120, 0, 0, note.len() as u64, 0, 4].map(u64::to_le_bytes).concat());
    [elf, note].concat()
}

/// `scripts/fuzz` adds a code object that hipcc builds.
fn seeds() -> Vec<Vec<u8>> {
    let note = b"\x81\xaeamdhsa.kernels\x91\x84\xa7.symbol\xad_Z5gammaPi.kd\xab.vgpr_count\x07\
        \xab.sgpr_count\xcc\x80\xb1.vgpr_spill_count\x00";
    let elf = elf_with_note(note);
    assert_eq!(metadata(&elf).unwrap()["_Z5gammaPi"].sgprs, Some(128));
    let texts = ["lib%20one.so#offset=4&size=9", "_Z5scaleIfEvPT_i", "_ZN2ns3addILi4EEEvNS_1aIdEE"];
    [elf, note.into()].into_iter().chain(texts.map(Vec::from)).collect()
}
