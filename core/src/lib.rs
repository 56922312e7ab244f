//! The live tracing service. It knows nothing of how a runtime is hooked.
//!
//! Its modules form layers, and each uses only those before it:
//!
//! 1. `process`: living in somebody else's process. It holds no tracing state.
//! 2. `hot_path`: what hooks run on the program's threads, and the state that they read.
//! 3. [`control`]: contexts and buffers, which publish that state, and the process's exit.
//! 4. [`allocator`]: `malloc` for our shared libraries.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

pub mod allocator;
pub mod control;
mod error;
mod hot_path;
mod process;

pub use allocator::can_allocate;
pub use control::buffer::{Batch, BufferOptions, BufferStats, OnFull};
pub use control::exit::at_exit;
pub use control::observers::{after_reconfiguring, before_flush};
pub use control::threads::spawn_untraced;
pub use error::Error;
pub use hot_path::call::{ActiveCall, Call, Phase};
pub use hot_path::emit::{
    Origin, Scope, can_emit, emit, origin, own_origin, unrecorded, update_scope,
};
pub use hot_path::external::{pop_external, push_external, remove_external};
pub use hot_path::ffi_guard::{
    catch_panic, in_callback, is_untraced, run_as_callback, run_untraced,
};
pub use hot_path::fork::on_fork_child;
pub use hot_path::interest::{Interest, any_interest, interest, kernel_interest};
pub use hot_path::marker::Marker;
pub use hot_path::names::{declare, define, live_catalog, mirror_catalog, unavailable, warn};
pub use hot_path::open_calls::{OpenCall, OpenRcclCall, open_calls};
pub use hot_path::plain_call::PlainCall;
pub use hot_path::profile;
pub use hot_path::stacks::{emit_with_stack, stacks_are_wanted};
pub use hot_path::thread::limit_correlation_blocks;
pub use hot_path::work::{
    Work, any_work_callback, kernel_copies_are_wanted, on_lost_record, work_failed,
};
pub use process::pin_library;
pub use process::sanitizers::bypass_thread_sanitizer;
pub use process::thread_exit::at_thread_exit;
pub use ringtrace_buffers::os::{KeepErrno, prefetch};
pub use ringtrace_buffers::{Event, Slot};
pub use ringtrace_records::{
    Kind, Record, Records, catalog, clock, field, kind, operations, parts_of, submission, view,
    wire,
};
