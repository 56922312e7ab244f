//! The tracing service: kinds and their records, contexts, the snapshot, correlation ids, names
//! and the clock. It knows nothing of how a runtime is hooked.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

pub mod allocator;
mod call;
mod callback;
pub mod catalog;
pub mod clock;
mod code_object;
mod config;
pub mod control;
mod emit;
mod error;
mod grace;
mod interest;
mod kind;
mod lifecycle;
mod manners;
mod marker;
mod plain_call;
pub mod profile;
mod record;
mod sanitizers;
mod service;
mod sink;
mod snapshot;
mod stderr;
mod thread;
mod thread_word;
pub mod view;
pub mod wire;
mod work;

pub use allocator::can_allocate;
pub use call::{ActiveCall, Call, Phase};
pub use emit::{
    Origin, Scope, emit, origin, own_origin, pop_external, push_external, unrecorded, update_scope,
};
pub use error::Error;
pub use interest::{Interest, any_interest, interest, kernel_interest};
pub use kind::{Kind, operations};
pub use lifecycle::{after_reconfiguring, at_exit, before_flush, on_fork_child, spawn_untraced};
pub use manners::{SWITCHED_OFF_WARNINGS, contain, in_callback, pin_library, run_untraced, warn};
pub use marker::Marker;
pub use plain_call::PlainCall;
pub use record::{Record, Records, launch_of, records};
pub use ringtrace_buffers::os::{KeepErrno, prefetch};
pub use ringtrace_buffers::{Event, Slot};
pub use sanitizers::bypass_thread_sanitizer;
pub use service::{declare, define, live_catalog, unavailable};
pub use sink::{Batch, BufferOptions, BufferStats, OnFull};
pub use work::{Work, add_work_callback, on_lost_record, work_failed};
