//! The ledger's format. The test harness compiles this file too.
//!
//! A process writes `PID-N.ledger`, an array of [`Entry`] in launch order that ends at the first
//! whose state is 0, and `PID-N.names`, which holds NUL-terminated names and starts with "".

use bytemuck::{Pod, Zeroable};

/// Values of [`Entry::state`].
pub(crate) const LAUNCHED: u32 = 1;
pub(crate) const FINISHED: u32 = 2;

/// Values of [`Entry::kind`].
pub(crate) const KERNEL: u8 = 1;
pub(crate) const BARRIER_AND: u8 = 2;
pub(crate) const BARRIER_OR: u8 = 3;
pub(crate) const BARRIER_VALUE: u8 = 4;
pub(crate) const PM4: u8 = 5;
pub(crate) const SDMA: u8 = 6;

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Entry {
    /// Stored last, so a process that is killed leaves no half-written entry.
    pub(crate) state: u32,
    pub(crate) kind: u8,
    pub(crate) gpu: u8,
    pub(crate) workgroup: [u16; 3],
    pub(crate) grid: [u32; 3],
    pub(crate) barrier_bit: u16,
    /// It ran although no ring of the doorbell was seen to cover it.
    pub(crate) unrung: u16,
    /// An offset in the file of names.
    pub(crate) name: u32,
    pub(crate) queue: u32,
    pub(crate) hsa_queue_id: u32,
    pub(crate) index: u64,
    pub(crate) kernel_object: u64,
    pub(crate) kernarg: u64,
    pub(crate) signal: u64,
    pub(crate) start_tick: u64,
    pub(crate) end_tick: u64,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) source: u64,
    pub(crate) destination: u64,
    pub(crate) bytes: u64,
}

const _: () = assert!(size_of::<Entry>() == 128);
