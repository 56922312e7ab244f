//! The view of a code object's load or unload.

use crate::catalog::{Agent, CodeObject};
use crate::{Record, wire};

/// One load of a code object onto an agent.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CodeObjectLoad<'a> {
    /// The load's number in its process, from 1, which joins it to its unload.
    pub load: u64,
    /// What was loaded.
    pub code_object: Option<&'a CodeObject>,
    /// The agent, unless it is a program code object.
    pub agent: Option<&'a Agent>,
    /// Its executable's `hsa_executable_t`.
    pub executable: u64,
    /// The GPU address at which it begins.
    pub base: u64,
    /// The bytes that it takes there.
    pub size: u64,
    /// What was added to each address in the ELF.
    pub delta: i64,
}

impl<'a> Record<'a> {
    pub(super) fn code_object_load(&self) -> CodeObjectLoad<'a> {
        let fields: wire::CodeObjectLoad = self.fields();
        CodeObjectLoad {
            load: fields.load,
            code_object: self.catalog.code_object(fields.code_object),
            agent: self.catalog.agent(fields.agent),
            executable: fields.executable,
            base: fields.base,
            size: fields.size,
            delta: fields.delta,
        }
    }
}
