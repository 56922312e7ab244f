//! What a record is: its kind, its bytes, its typed view, and the names and times that its numbers
//! stand for. The live service and the reader of stored traces share this model.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

pub mod catalog;
pub mod clock;
mod code_object;
pub mod field;
pub mod kind;
mod macros;
mod record;
mod stack;
mod table;
pub mod view;
pub mod warnings;
pub mod wire;

pub use kind::Kind;
pub use record::{Record, Records, launch_of, parts_of, records, submission};
pub use ringtrace_buffers::Slot;
pub use table::operations;
pub use warnings::SWITCHED_OFF_WARNINGS;
