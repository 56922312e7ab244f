//! All that touches a live ROCm runtime. It links none: it uses the tables that the program's own
//! copy hands over.
//!
//! The modules form layers, and each imports only from those below it:
//!
//! 1. `bootstrap`, `register` and `install` get the runtime's tables.
//! 2. `api` wraps each function of HSA, HIP, RCCL and ROCTx.
//! 3. `shutdown`, `profiling` and `memory`.
//! 4. `dispatch` times kernels and copies.
//! 5. `code_objects`, `faults`, `stacks` and `rocm5`.
//! 6. `agents`, `real`, `protocols` and the small helpers.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

mod agents;
mod api;
mod bootstrap;
pub mod code_objects;
mod dispatch;
mod faults;
mod handle_map;
mod hook_table;
mod install;
mod linker;
mod memory;
mod process;
pub mod profiling;
mod protocols;
mod queue_request;
mod real;
mod register;
mod rocm5;
mod shutdown;
mod stacks;

pub use api::{declare_kinds, library_loaded, roctx};
pub use bootstrap::hook_runtime;
pub use install::on_load;
pub use memory::allocations::memory_in_use;
pub use register::{OwnHooks, TableReceiver, register_api_table, set_api_table};
pub use shutdown::on_unload;
pub use stacks::prepare_stacks;
