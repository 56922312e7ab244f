//! Traces on disk: the [`Writer`] that a traced process uses, and the reader, [`Trace`].
//! `docs/trace-format.md` gives the bytes.
//!
//! The reader hands out the same [`Record`]s that a live tracer gets. The format is stable; this
//! crate's interface is not.
//!
//! ```no_run
//! use ringtrace_trace::{Trace, View};
//!
//! for process in Trace::open("ringtrace-out")?.processes() {
//!     process?.for_each(|record| {
//!         if let View::Dispatch(kernel) = record.view() {
//!             println!("{} took {} ns", kernel.name, record.times().duration_ns());
//!         }
//!     })?;
//! }
//! # Ok::<(), ringtrace_trace::Error>(())
//! ```

pub mod attach;
mod block;
mod category;
pub mod code_objects;
mod codec;
mod dead_rings;
mod definitions;
mod encoder;
mod info;
mod measurement;
mod names;
mod os;
mod reader;
mod ring_folder;
mod rolling;
mod secrets;
mod segment_file;
mod spill;
mod units;
mod varint;
mod windows;
mod writer;

pub use category::{Category, UnknownCategory};
pub use dead_rings::compact_rings;
pub use encoder::{BlockEncoder, RingRange, Wait};
pub use info::{ProcessInfo, job_from_environment, random_id, rank_from_environment};
pub use measurement::{Measured, Measurement, NameFilter};
pub use reader::{
    Block, Blocks, Damage, Deletion, Error, Expired, Process, ProcessFiles, Recovery, Status,
    Trace, Unfinished, UnfinishedKernel, sweep_rings,
};
pub use ring_folder::RingFolder;
pub use ringtrace_core::view::View;
pub use ringtrace_core::{Kind, Record, SWITCHED_OFF_WARNINGS, catalog, clock, operations, view};
pub use rolling::Room;
pub use spill::Spill;
pub use units::{parse_duration, parse_max_size};
pub use windows::{Window, WindowChange};
pub use writer::Writer;

/// The environment variables that configure the recorder. `docs/command.md` describes them.
pub mod variable {
    /// The trace's folder. Without it nothing is recorded.
    pub const OUTPUT: &str = "RINGTRACE_OUTPUT";
    /// The [categories](crate::Category) to record.
    pub const TRACE: &str = "RINGTRACE_TRACE";
    /// `wait` or `drop`.
    pub const ON_FULL: &str = "RINGTRACE_ON_FULL";
    /// The size of each thread's ring, in KiB.
    pub const RING_KIB: &str = "RINGTRACE_RING_KIB";
    /// The most that may wait for a stalled disk, in KiB.
    pub const SPILL_KIB: &str = "RINGTRACE_SPILL_KIB";
    /// The tmpfs folder that holds rings.
    pub const RING_DIR: &str = "RINGTRACE_RING_DIR";
    /// With `1`, nothing is recorded until an attacher or ROCTx asks.
    pub const PAUSED: &str = "RINGTRACE_PAUSED";
    /// How long after the start recording begins.
    pub const DELAY: &str = "RINGTRACE_DELAY";
    /// How long it then lasts.
    pub const DURATION: &str = "RINGTRACE_DURATION";
    /// Internal, from the launcher: that start, in nanoseconds of `CLOCK_REALTIME`.
    pub const STARTED: &str = "RINGTRACE_STARTED";
    /// The size under which the trace's folder is kept.
    pub const MAX_SIZE: &str = "RINGTRACE_MAX_SIZE";
    /// A name that the processes of one run share.
    pub const RUN: &str = "RINGTRACE_RUN";
    /// Internal, from the launcher: a [`Measurement`](crate::Measurement).
    pub const MEASURE: &str = "RINGTRACE_MEASURE";
    /// Internal, from the launcher: its id, by which it knows its own processes from other ranks'.
    pub const LAUNCH: &str = "RINGTRACE_LAUNCH";
}
