//! Per-thread lock-free record rings and the flusher that drains them.
//!
//! Writing a record takes no lock, allocates nothing and never overwrites. It makes no system
//! call, apart from one wake of a sleeping flusher at the watermark, and waits only where a
//! [`Policy::Lossless`] ring is full. Every record is either delivered or counted as dropped.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

mod buffer;
mod event;
mod flusher;
mod grace;
mod handshake;
mod interest;
mod layout;
mod off_switch;
pub mod os;
mod recovery;
pub mod ring;
mod slot;
mod storage;
#[doc(hidden)]
pub mod sync;
mod waits;
mod writer;

pub use buffer::{Buffer, Config, Policy, any_ring_lacks_its_file};
pub use event::Event;
pub use flusher::{Batch, Flusher};
pub use grace::{Reader, Readers, Revocable, Section};
pub use handshake::Handshake;
pub use interest::{InterestWord, Partner};
pub use off_switch::OffSwitch;
pub use recovery::{RingFileError, RingImage};
pub use slot::{Header, MAX_RECORD_SLOTS, Records, SLOT_BYTES, Slot};
pub use waits::{Wait, Waits};
pub use writer::ThreadRings;
