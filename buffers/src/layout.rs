//! The bytes of a ring, in memory and in its file. Traces name such files, so a change here is a
//! new version of the trace format.
//!
//! | Offset | Field | Written by |
//! |---|---|---|
//! | 0 | [`Identity`] | the creator, once |
//! | 128 | write position: slots ever published, `u64` | the producer |
//! | 136 | records ever dropped, `u64` | the producer |
//! | 256 | read position: slots ever released, `u64` | the consumer |
//! | 4096 | the slots; position `p` is slot `p % capacity` | the producer |
//!
//! The two sides are 128 bytes apart because x86 prefetches cache lines in pairs (Intel's
//! optimisation manual, "spatial prefetcher").

use bytemuck::{Pod, Zeroable};

pub(crate) const MAGIC: [u8; 8] = *b"RTRING\r\n";
pub(crate) const VERSION: u32 = 1;
pub(crate) const WRITE_AT: usize = 128;
pub(crate) const DROPPED_AT: usize = 136;
pub(crate) const READ_AT: usize = 256;
pub(crate) const SLOTS_AT: usize = 4096;

/// The largest ring: 1 GiB.
pub(crate) const MAX_CAPACITY: usize = 1 << 24;

pub(crate) fn check_capacity(capacity: usize) {
    assert!(
        capacity.is_power_of_two() && capacity <= MAX_CAPACITY,
        "a ring's capacity must be a power of two, at most {MAX_CAPACITY} slots, not {capacity}"
    );
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Identity {
    pub(crate) magic: [u8; 8],
    pub(crate) version: u32,
    /// In slots; a power of two.
    pub(crate) capacity: u32,
    /// Unique within its buffer.
    pub(crate) ring: u64,
}
