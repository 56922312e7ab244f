//! What the program does with memory: allocations, scratch memory and page migration.

pub(crate) mod allocations;
pub(crate) mod migration;
pub(crate) mod scratch;
