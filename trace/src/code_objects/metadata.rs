//! What the compiler says of each kernel, in a code object's `AMDGPU` note.

use object::Endianness;
use object::elf::{FileHeader64, NoteType};
use object::read::elf::{FileHeader, ProgramHeader};
use rmpv::ValueRef;
use std::collections::HashMap;

/// `NT_AMDGPU_METADATA`: MessagePack, from code object version 3.
const METADATA: NoteType = NoteType(32);
const MAX_NOTE_BYTES: usize = 32 << 20;
const MAX_DEPTH: usize = 32;

/// The registers that a kernel uses, before the GPU rounds them up, and those that it spills.
/// A count is `None` if the compiler did not give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct KernelMetadata {
    pub vgprs: Option<u64>,
    pub accum_vgprs: Option<u64>,
    pub sgprs: Option<u64>,
    pub vgpr_spills: Option<u64>,
    pub sgpr_spills: Option<u64>,
}

/// Why a code object's metadata cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MetadataError {
    /// Its headers make no sense.
    #[error("it is no sound 64-bit ELF file")]
    NotElf,
    /// It has no such note.
    #[error("it has no AMDGPU metadata; build it as code object version 3 or later")]
    Missing,
    /// The note makes no sense, or breaks a limit.
    #[error("its metadata is damaged, over 32 MiB, or nested too deeply")]
    Damaged,
}

impl From<object::Error> for MetadataError {
    fn from(_: object::Error) -> Self {
        Self::NotElf
    }
}

/// Each kernel's counts, by its mangled name.
pub fn metadata(elf: &[u8]) -> Result<HashMap<String, KernelMetadata>, MetadataError> {
    let notes = notes(elf)?;
    if notes.is_empty() {
        return Err(MetadataError::Missing);
    }
    let lists = notes.into_iter().map(kernels).collect::<Result<Vec<_>, _>>()?;
    Ok(lists.into_iter().flatten().collect())
}

fn kernels(mut note: &[u8]) -> Result<Vec<(String, KernelMetadata)>, MetadataError> {
    let root = rmpv::decode::read_value_ref_with_max_depth(&mut note, MAX_DEPTH);
    match field(&root.or(Err(MetadataError::Damaged))?, "amdhsa.kernels") {
        Some(ValueRef::Array(list)) => Ok(list.iter().filter_map(kernel).collect()),
        _ => Ok(Vec::new()),
    }
}

/// A linker leaves a note for each file that it joined.
fn notes(elf: &[u8]) -> Result<Vec<&[u8]>, MetadataError> {
    let header = FileHeader64::<Endianness>::parse(elf)?;
    let endian = header.endian()?;
    let mut found = Vec::new();
    let mut budget = MAX_NOTE_BYTES;
    for segment in header.program_headers(endian, elf)? {
        let Some(mut notes) = segment.notes(endian, elf)? else { continue };
        // Counted by segment, since many may name the same bytes.
        budget =
            budget.checked_sub(segment.p_filesz(endian) as usize).ok_or(MetadataError::Damaged)?;
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(endian) == METADATA {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

fn field<'a>(map: &'a ValueRef<'a>, name: &str) -> Option<&'a ValueRef<'a>> {
    let ValueRef::Map(entries) = map else { return None };
    entries.iter().find(|(key, _)| text(key) == Some(name)).map(|(_, value)| value)
}

fn text<'a>(value: &'a ValueRef<'a>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

fn kernel(entry: &ValueRef<'_>) -> Option<(String, KernelMetadata)> {
    let symbol = text(field(entry, ".symbol")?)?;
    let count = |name| field(entry, name)?.as_u64();
    let counts = KernelMetadata {
        vgprs: count(".vgpr_count"),
        accum_vgprs: count(".agpr_count"),
        sgprs: count(".sgpr_count"),
        vgpr_spills: count(".vgpr_spill_count"),
        sgpr_spills: count(".sgpr_spill_count"),
    };
    Some((symbol.strip_suffix(".kd").unwrap_or(symbol).into(), counts))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_that_is_cut_nested_or_endless_is_damaged() {
        let sound = b"\x81\xaeamdhsa.kernels\x91\x82\xa7.symbol\xa4k.kd\xab.vgpr_count\x07";
        let seven = KernelMetadata { vgprs: Some(7), ..KernelMetadata::default() };
        assert_eq!(kernels(sound), Ok(vec![("k".into(), seven)]));
        for bad in [&sound[..20], &[0x91; 100_000], b"\xdd\xff\xff\xff\xff"] {
            assert_eq!(kernels(bad), Err(MetadataError::Damaged));
        }
    }

    #[test]
    fn a_file_that_is_no_code_object_is_refused_by_its_cause() {
        assert_eq!(metadata(b"text"), Err(MetadataError::NotElf));
        let mut program = std::fs::read("/proc/self/exe").unwrap();
        assert_eq!(metadata(&program), Err(MetadataError::Missing));

        // Its first program header, at byte 64, becomes that of a note over the limit.
        let huge = [4, 0, 0, 0, MAX_NOTE_BYTES as u64 + 4, 0, 4].map(u64::to_le_bytes).concat();
        program.resize(program.len().max(MAX_NOTE_BYTES + 4), 0);
        program[64..][..huge.len()].copy_from_slice(&huge);
        assert_eq!(metadata(&program), Err(MetadataError::Damaged));
    }
}
