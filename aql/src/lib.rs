//! The HSA ABI on x86-64: its types, its function tables and AQL packets. It links no runtime.
//!
//! This crate is a part of `ringtrace`, which is the one with a stable interface.

pub mod abi;
pub mod aqlprofile;
pub mod counters;
mod error;
pub mod topology;

pub use abi::descriptor::{KernelDescriptor, Registers};
pub use abi::packet::{Packet, PacketType};
pub use abi::queue::QueueMemory;
pub use abi::signal::SignalMemory;
// Tracers see it under its own name, beside `ringtrace::Error`. Here it is the only one.
pub use error::ProfileError as Error;
