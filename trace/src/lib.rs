//! Traces on disk: the [`Writer`] that a traced process uses, and the reader, [`Trace`].
//! `docs/trace-format.md` gives the bytes.
//!
//! The reader hands out the same [`Record`]s that a live tracer gets. The format is stable. This
//! crate is a part of `ringtrace`, which is the one with a stable interface.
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

mod block;
mod category;
pub mod code_objects;
mod codec;
mod dead_rings;
mod decoder;
mod definitions;
mod digest;
mod encoder;
mod heartbeat;
mod info;
mod names;
pub mod os;
pub mod raw;
mod reader;
mod ring_folder;
mod rolling;
mod secrets;
mod segment_file;
mod spill;
mod varint;
mod windows;
mod writer;

pub use category::{Category, UnknownCategory};
pub use dead_rings::compact_rings;
pub use definitions::{decode_definitions, encode_definitions};
pub use encoder::{BlockEncoder, RingRange, Wait};
pub use heartbeat::{Heartbeat, UnfinishedCall};
pub use info::{ProcessInfo, job_from_environment, random_id, rank_from_environment};
pub use reader::{
    Balances, Block, Blocks, Chunk, ChunkReader, Damage, Deletion, Detail, Error, Expired,
    Followed, Follower, Process, ProcessFiles, Recovery, SaveError, Status, Trace, Unfinished,
    UnfinishedKernel, Update, Visitor, sweep_rings,
};
pub use ring_folder::RingFolder;
pub use ringtrace_records::view::View;
pub use ringtrace_records::{
    Kind, Record, SWITCHED_OFF_WARNINGS, catalog, clock, field, kind, operations, view,
};
pub use rolling::DiskQuota;
pub use spill::Spill;
pub use windows::{Window, WindowChange};
pub use writer::Writer;
