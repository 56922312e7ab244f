//! All that touches a live ROCm runtime. It links none: it uses the tables that the program's own
//! copy hands over.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

mod agents;
mod allocations;
mod behaviour;
pub mod code_objects;
mod dispatch;
mod handle_map;
mod hip;
mod install;
mod linker;
mod migration;
pub mod profiling;
mod real;
mod register;
pub mod roctx;
mod scratch;
mod state;
mod unknown_functions;
mod wrappers;

pub use allocations::memory_in_use;
pub use dispatch::copy_kernels::omit_copies_by_kernels;
pub use install::{declare_kinds, on_load, on_unload};
pub use register::{register_api_table, set_api_table};
