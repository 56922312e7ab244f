//! The view of a code object's load or unload.

use super::dispatch::agent_id;
use super::names::{self, Name};
use super::record::{fill_view, ringtrace_record_t};
use super::status::ringtrace_status_t;
use ringtrace::{Record, View};
use std::ffi::c_char;

/// The view of a CODE_OBJECT record, whose operation says whether it is a load or an unload.
#[repr(C)]
pub struct ringtrace_code_object_load_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The load's number in its process, from 1, which joins it to its unload.
    pub load: u64,
    /// Its executable's hsa_executable_t.
    pub executable: u64,
    /// The GPU address at which it begins.
    pub base: u64,
    /// The bytes that it takes there.
    pub loaded_bytes: u64,
    /// What was added to each address in the ELF.
    pub delta: i64,
    /// The length of the ELF.
    pub elf_bytes: u64,
    /// Its XXH3-128 hash, the high byte first.
    pub hash: [u8; 16],
    /// The `file://` URI of the file that held it. Empty if only memory did.
    pub file: *const c_char,
    /// The ELF's number in this process, from 1, which loads of the same one share.
    pub code_object: u32,
    /// The agent, or 0 for a program code object.
    pub agent: u32,
}

fn view(record: &Record<'_>) -> Option<ringtrace_code_object_load_t> {
    let View::CodeObject(it) = record.view() else { return None };
    let unknown = ringtrace::CodeObject::default();
    let object = it.code_object.unwrap_or(&unknown);
    Some(ringtrace_code_object_load_t {
        size: 0,
        load: it.load,
        executable: it.executable,
        base: it.base,
        loaded_bytes: it.size,
        delta: it.delta,
        elf_bytes: object.bytes,
        hash: object.hash.to_be_bytes(),
        file: names::current()
            .files
            .get(object.id, || Name::new(object.file.as_deref().unwrap_or_default()))
            .0,
        code_object: object.id,
        agent: agent_id(it.agent),
    })
}

/// Fills `load` from a CODE_OBJECT record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_code_object(
    record: *const ringtrace_record_t,
    load: *mut ringtrace_code_object_load_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `load` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, load, view) }
}
