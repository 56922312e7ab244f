//! A tracing service for programs on AMD GPUs, embedded in the traced process.
//!
//! A [`Context`] says which [`Kind`]s of record go to which [`Buffer`]. While it runs, hooks write
//! records into a ring of the calling thread's own, with no lock, allocation or system call, and
//! a flusher thread passes them in batches to the buffer's callback.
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
//! A tracer is either a library that the runtime loads, made with [`tool!`], or a part of the
//! program, which calls [`hook_runtime`] or starts a context before its first HIP call.
//! A tracer's own kinds ([`CustomKind`]) need no runtime.

mod buffer;
pub mod code_objects;
mod context;
mod custom;
mod external;
mod fields;
#[doc(hidden)]
pub mod internal;
mod profile;
mod sharing;
pub mod stored;
#[doc(hidden)]
pub mod tool;

pub use buffer::Buffer;
pub use bytemuck::{Pod, Zeroable};
pub use context::Context;
pub use custom::{CustomKind, Details, RawKind, RawSpan, Span};
pub use external::ExternalCorrelation;
pub use profile::Profile;
pub use ringtrace_core::catalog::{
    Agent, ArgumentType, Catalog, CodeObject, Counter, Definition, Frame, Kernel, KindInfo, Module,
    OperationInfo, Queue, Runtime, Stack, Unavailable,
};
pub use ringtrace_core::field::{FieldInfo, FieldType, Value};
pub use ringtrace_core::view::*;
pub use ringtrace_core::{
    Batch, BufferOptions, BufferStats, Call, Error, Kind, OnFull, Phase, Record, Records, Work,
    operations,
};
pub use ringtrace_hsa_hooks::profiling::{ProfileError, ThreadTraceOptions};

use sharing::abi::Closure;
use sharing::service;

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
    // Its first call fills the catalog in.
    service();
    ringtrace_core::live_catalog()
}

/// Hooks the GPU runtime, now or when it starts. A program that traces itself calls this before its
/// first HIP or HSA call, and may then start contexts at any time. It starts no runtime, and
/// succeeds if there is none.
///
/// Fails with [`Error::NotHooked`] if the runtime has started without ringtrace, and offers no way
/// to join it.
///
/// ```
/// ringtrace::hook_runtime()?;
/// # Ok::<(), ringtrace::Error>(())
/// ```
pub fn hook_runtime() -> Result<(), Error> {
    service().hook_runtime()
}

/// The runtimes that have been hooked so far, such as `HSA` and `HIP`.
///
/// ```
/// let sees_kernels = ringtrace::hooked_runtimes().any(|runtime| runtime.name == "HSA");
/// assert!(!sees_kernels, "this program has started no runtime");
/// ```
pub fn hooked_runtimes() -> impl Iterator<Item = &'static Runtime> {
    catalog().definitions(0).filter_map(|definition| match definition {
        Definition::Runtime(runtime) => Some(runtime),
        _ => None,
    })
}

/// How many records reached no buffer because their hook interrupted another on the same thread,
/// as in a signal handler.
pub fn unrecorded() -> u64 {
    service().unrecorded().unwrap_or(0)
}

/// Calls `finish` when this process exits normally, after every context has been stopped and
/// every buffer flushed. The last one given runs first. A forked child inherits none.
pub fn at_exit(finish: impl FnOnce() + Send + 'static) {
    let _ = service().at_exit(Closure::once(finish));
}

/// Calls `restart` in each forked child, when it first traces something or uses this crate.
///
/// A child has none of its parent's contexts and buffers, so this is where to make new ones.
/// Kinds keep their numbers. A panic in `restart` causes a warning, and other tracers go on.
pub fn on_fork_child(restart: fn()) {
    let _ = service().on_fork_child(Closure::new(move |_: &mut ()| {
        warn_on_panic(restart, "a tracer panicked while it restarted in a forked child");
    }));
}

fn warn_on_panic(run: impl FnOnce(), warning: &str) {
    if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)) {
        // Its destructor could panic too.
        std::mem::forget(panic);
        warn(warning);
    }
}

/// Starts a thread for a tracer's own work. None of the program's signals lands on it, and its
/// runtime calls are not traced. A panic ends only that thread, with a warning.
///
/// ```
/// let (done, wait) = std::sync::mpsc::channel();
/// ringtrace::spawn_untraced("my-tracer", move || done.send(()).unwrap())?;
/// wait.recv().unwrap();
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn spawn_untraced(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let warning = format!("the tracer's thread {name:?} panicked, and has ended");
    internal::spawn_essential(name, move || warn_on_panic(run, &warning))
}

/// Says `text` once in this process: on stderr, and in the [`catalog`], so that traces keep it.
pub fn warn(text: &str) {
    let _ = service().warn(text.into());
}
