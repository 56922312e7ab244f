//! The HSA ABI on x86-64: its types, its function tables and AQL packets. It links no runtime.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

pub mod abi;
pub mod counters;
mod descriptor;
mod error;
mod functions;
mod packet;
pub mod profile;
mod queue;
mod signal;
pub mod table;

pub use descriptor::{KernelDescriptor, Registers};
// Tracers see it under its own name, beside `ringtrace::Error`. Here it is the only one.
pub use error::ProfileError as Error;
pub use packet::{Packet, PacketType};
pub use queue::QueueMemory;
pub use signal::SignalMemory;
