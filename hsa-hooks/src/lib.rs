//! All that touches a live ROCm runtime. It links none: it uses the tables that the program's own
//! copy hands over.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

mod agents;
mod api;
pub mod code_objects;
mod dispatch;
mod handle_map;
mod install;
mod linker;
mod memory;
pub mod profiling;
mod real;
mod register;
mod rocm5;
mod state;

pub use api::roctx;
pub use dispatch::copies::kernels::omit_copies_by_kernels;
pub use install::{declare_kinds, on_load, on_unload};
pub use memory::allocations::memory_in_use;
pub use register::{register_api_table, set_api_table};
