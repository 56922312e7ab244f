//! A tracing service for programs on AMD GPUs, embedded in the traced process.
//!
//! A [`Context`] says which [`Kind`]s of record go to which [`Buffer`]. While it runs, hooks write
//! records into a ring of the calling thread's own, with no lock, allocation or system call, and
//! a flusher thread lends them in batches to the buffer's callback.
//!
//! ```
//! use ringtrace::{Buffer, BufferOptions, Context, Kind, View};
//! use std::time::Duration;
//!
//! let buffer = Buffer::new(BufferOptions::default(), |batch| {
//!     for record in batch.records() {
//!         if let View::Dispatch(kernel) = record.view() {
//!             eprintln!("{} took {} ns", kernel.name, record.times().duration_ns());
//!         }
//!     }
//! })?;
//! let context = Context::new();
//! context.route(Kind::KERNEL_DISPATCH, buffer)?;
//! context.start()?;
//! // The program runs.
//! context.stop()?;
//! context.flush(Duration::from_secs(5))?;
//! # Ok::<(), ringtrace::Error>(())
//! ```
//!
//! To see a GPU runtime, the tracer must be a library that the runtime loads: see [`tool!`].
//! A tracer's own kinds ([`CustomKind`]) need no runtime.

mod buffer;
pub mod code_objects;
mod context;
mod custom;
mod external;
pub mod stored;
#[doc(hidden)]
pub mod tool;

pub use buffer::Buffer;
pub use bytemuck::{Pod, Zeroable};
pub use context::Context;
pub use custom::{CustomKind, RawKind, RawSpan, Span};
pub use external::ExternalCorrelation;
pub use ringtrace_core::catalog::{
    Agent, ArgumentType, Catalog, CodeObject, Counter, Definition, Kernel, KindInfo, OperationInfo,
    Queue, Runtime, Unavailable,
};
pub use ringtrace_core::field::{FieldInfo, FieldType, Value};
#[doc(hidden)]
pub use ringtrace_core::kind::Class;
pub use ringtrace_core::view::*;
pub use ringtrace_core::{
    Batch, BufferOptions, BufferStats, Call, Error, Kind, OnFull, Phase, Record, Records, Work,
    operations, unrecorded,
};
#[doc(hidden)]
pub use ringtrace_hsa_hooks::memory_in_use;
pub use ringtrace_hsa_hooks::profiling::{Profile, ProfileError, ThreadTraceOptions};

/// The clock of every time that we show, and the raw ticks behind it.
pub mod clock {
    pub use ringtrace_core::clock::{ClockSample, TickSource, boottime_ns, sample, tick_source};
}

/// The names behind this process's records: kinds, operations, agents, queues and kernels.
///
/// ```
/// let names: Vec<_> = ringtrace::catalog().kinds().map(|info| info.name.as_str()).collect();
/// assert!(names.contains(&"KERNEL_DISPATCH"));
/// ```
pub fn catalog() -> &'static Catalog {
    ringtrace_hsa_hooks::declare_kinds();
    ringtrace_core::live_catalog()
}

/// Calls `finish` when this process exits normally, after every context has been stopped and
/// every buffer flushed. The last one given runs first. A forked child inherits none.
pub fn at_exit(finish: impl FnOnce() + Send + 'static) {
    ringtrace_core::at_exit(Box::new(finish));
}

/// Calls `restart` in each forked child, when it first traces something or uses this crate.
///
/// A child has none of its parent's contexts and buffers, so this is where to make new ones.
/// Kinds keep their numbers.
pub fn on_fork_child(restart: fn()) {
    ringtrace_core::on_fork_child(restart);
}

/// Starts a thread for a tracer's own work. None of the program's signals lands on it, and its
/// runtime calls are not traced. A panic on it switches tracing off.
///
/// ```
/// let (done, wait) = std::sync::mpsc::channel();
/// ringtrace::spawn_untraced("my-tracer", move || done.send(()).unwrap())?;
/// wait.recv().unwrap();
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn spawn_untraced(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    ringtrace_core::spawn_untraced(name, run)
}

/// Says `text` once in this process: on stderr, and in the [`catalog`], so that traces keep it.
pub fn warn(text: &str) {
    ringtrace_core::warn(text);
}
