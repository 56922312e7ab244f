//! The packets that start and stop counters and thread traces. AMD's aqlprofile writes their
//! commands; we own their memory.

mod abi;
mod counter_packets;
mod library;
mod memory;
mod registration;
mod trace_packets;

pub use counter_packets::{CounterPackets, Enabler, Gpu};
pub use library::{LIBRARY_LINK_NAME, LIBRARY_VARIABLE, Library};
pub use memory::{Allocator, HostAllocator, Pool};
pub use trace_packets::{CodeObjectMarker, ThreadTraceOptions, TracePackets, check_trace_options};
