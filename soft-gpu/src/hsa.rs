//! What a GPU and the runtime share in memory: AQL packets (`hsa.h`), signals (`amd_hsa_signal.h`)
//! and queue headers (`amd_hsa_queue.h`).

use std::mem::offset_of;
use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64};

use bytemuck::{Pod, Zeroable};

use crate::address_space::Shared;

pub(crate) const VENDOR: u8 = 0;
pub(crate) const INVALID: u8 = 1;
pub(crate) const KERNEL_DISPATCH: u8 = 2;
pub(crate) const BARRIER_AND: u8 = 3;
pub(crate) const BARRIER_OR: u8 = 5;

/// Vendor formats.
pub(crate) const PM4_BUFFER: u8 = 1;
pub(crate) const BARRIER_VALUE: u8 = 2;
const EXTENDED_DISPATCH: u8 = 3;

/// A packet of any type.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Packet {
    pub(crate) packet_type: u8,
    flags: u8,
    pub(crate) vendor_format: u8,
    reserved: [u8; 5],
    pub(crate) body: [u64; 6],
    pub(crate) completion_signal: u64,
}

impl Packet {
    pub(crate) fn has_barrier_bit(&self) -> bool {
        self.flags & 1 != 0
    }

    /// The kernel that it launches, and a signal that must be 0 before then, or 0 for none.
    pub(crate) fn kernel(self) -> Option<(Dispatch, u64)> {
        let plain: Dispatch = bytemuck::cast(self);
        match (self.packet_type, self.vendor_format) {
            (KERNEL_DISPATCH, _) => Some((plain, 0)),
            (VENDOR, EXTENDED_DISPATCH) => {
                let extended: ExtendedDispatch = bytemuck::cast(self);
                let grid = extended.grid(plain.workgroup);
                Some((Dispatch { grid, ..plain }, extended.dependency))
            }
            _ => None,
        }
    }
}

/// The fields in which AMD's extended dispatch differs from a plain one.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ExtendedDispatch {
    header_and_workgroup: [u32; 3],
    clusters_x: u32,
    clusters_y: u16,
    clusters_z: u16,
    /// In workgroups.
    cluster: [u8; 3],
    hint: u8,
    kernel: [u64; 3],
    dependency: u64,
    completion_signal: u64,
}

impl ExtendedDispatch {
    /// In work-items.
    fn grid(&self, workgroup: [u16; 3]) -> [u32; 3] {
        let clusters = [self.clusters_x, self.clusters_y.into(), self.clusters_z.into()];
        std::array::from_fn(|axis| {
            let items = u32::from(self.cluster[axis]) * u32::from(workgroup[axis]);
            clusters[axis].saturating_mul(items)
        })
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Dispatch {
    header_and_setup: [u16; 2],
    pub(crate) workgroup: [u16; 3],
    reserved: u16,
    pub(crate) grid: [u32; 3],
    pub(crate) scratch_bytes: u32,
    lds_bytes: u32,
    pub(crate) kernel_object: u64,
    pub(crate) kernarg: u64,
    reserved_and_signal: [u64; 2],
}

impl Dispatch {
    pub(crate) fn workgroups(&self) -> u64 {
        let along = |axis: usize| self.grid[axis].div_ceil(self.workgroup[axis].max(1).into());
        (0..3).fold(1, |count: u64, axis| count.saturating_mul(along(axis).into()))
    }
}

/// A slot in a ring. Its producer stores the header last.
#[repr(C)]
pub(crate) struct Slot {
    pub(crate) header: AtomicU16,
    _rest: [AtomicU16; 31],
}

#[repr(C)]
pub(crate) struct Signal {
    _kind: AtomicU64,
    pub(crate) value: AtomicI64,
    pub(crate) mailbox: AtomicU64,
    pub(crate) event_id: AtomicU32,
    pub(crate) start: AtomicU64,
    pub(crate) end: AtomicU64,
}

#[repr(C)]
pub(crate) struct QueueHeader {
    _public: [AtomicU64; 4],
    pub(crate) id: AtomicU64,
    _write_side: [AtomicU64; 11],
    pub(crate) read_index: AtomicU64,
    _scratch_location: [AtomicU64; 5],
    pub(crate) scratch_bytes_per_lane: AtomicU32,
    pub(crate) properties: AtomicU32,
    _reserved: AtomicU64,
    /// The GPU stores a code here to call on the runtime, which stores 0 when it has acted.
    pub(crate) inactive_signal: AtomicU64,
}

/// Bits of [`QueueHeader::properties`].
pub(crate) const PROFILING: u32 = 1 << 3;
pub(crate) const USE_SCRATCH_ONCE: u32 = 1 << 4;

const _: () = assert!(offset_of!(Signal, end) == 40);
const _: () = assert!(offset_of!(QueueHeader, read_index) == 128);
const _: () = assert!(offset_of!(QueueHeader, inactive_signal) == 192);

// SAFETY: it consists of atomic integers.
unsafe impl Shared for Slot {}
// SAFETY: it consists of atomic integers.
unsafe impl Shared for Signal {}
// SAFETY: it consists of atomic integers.
unsafe impl Shared for QueueHeader {}
