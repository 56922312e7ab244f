//! The lock-free protocols of the dispatch path. They use only the primitives of
//! `ringtrace_buffers::sync`, so `loom-tests` compiles these very files and checks them.

pub(crate) mod gate;
pub(crate) mod held_index;
pub(crate) mod reentrant_lock;
pub(crate) mod stamps;
pub(crate) mod switch;
pub(crate) mod wake;
