//! AQL packets: the 64-byte commands that a program puts in a GPU's queue.

use crate::abi::{QueuePtr, Signal};
use bytemuck::{Pod, Zeroable};

/// A packet, with the field names of a kernel dispatch. Other types share only the header and
/// the completion signal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Packet {
    /// The type in bits 0 to 7, the barrier bit in 8, and the fences' scopes in 9 to 12.
    header: u16,
    /// For a vendor's packet, the low byte is its format.
    setup: u16,
    pub workgroup: [u16; 3],
    reserved: u16,
    /// See [`grid`](Self::grid).
    shape: [u32; 3],
    pub scratch_bytes: u32,
    pub lds_bytes: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    /// In an extended dispatch, a signal that it waits for.
    dependency: Signal,
    pub completion_signal: Signal,
}

const _: () = assert!(size_of::<Packet>() == 64);

const BARRIER_BIT: u16 = 1 << 8;
const RELEASE_SCOPE: u16 = 3 << 11;
const SYSTEM_RELEASE: u16 = 2 << 11;
const INVALID: u16 = 1;
const BARRIER_AND: u16 = 3;
const EXTENDED_DISPATCH_FORMAT: u16 = 3;
const MARKER_FORMAT: u16 = 0xfe;

/// What the runtime calls for a marker: with the marker, the hardware's queue, and an index in it.
type MarkerCallback = unsafe extern "C" fn(&Packet, QueuePtr, u64);

/// What a tracer needs to know of a packet's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PacketType {
    /// It runs a kernel: a plain dispatch, or AMD's extended one, which has clusters of workgroups.
    Kernel,
    /// It runs a kernel from a launch descriptor, whose layout is not settled upstream.
    UnknownKernel,
    /// It does something else, and then decrements its completion signal.
    Signalling,
    /// Its last eight bytes may be anything, as those of a tool's marker are.
    Opaque,
}

impl Packet {
    /// The packet's type.
    #[inline]
    pub fn packet_type(&self) -> PacketType {
        match (self.header & 0xff, self.setup & 0xff) {
            (2, _) | (0, EXTENDED_DISPATCH_FORMAT) => PacketType::Kernel,
            (0, 4) => PacketType::UnknownKernel,
            // Barriers and agent dispatches; then AMD's PM4 jump and value barrier.
            (3..=5, _) | (0, 1 | 2) => PacketType::Signalling,
            _ => PacketType::Opaque,
        }
    }

    /// Of a kernel: whether it is in the extended packet, which is a vendor's.
    #[inline]
    fn is_extended(&self) -> bool {
        self.header & 0xff == 0
    }

    /// A kernel's work-items in each dimension.
    #[inline]
    pub fn grid(&self) -> [u32; 3] {
        if self.is_extended() { self.grid_of_clusters() } else { self.shape }
    }

    fn grid_of_clusters(&self) -> [u32; 3] {
        let clusters = [self.shape[0], self.shape[1] & 0xffff, self.shape[1] >> 16];
        let cluster_size = self.shape[2].to_le_bytes();
        std::array::from_fn(|axis| {
            let items = u32::from(cluster_size[axis]) * u32::from(self.workgroup[axis]);
            clusters[axis].saturating_mul(items)
        })
    }

    /// The signal that a kernel waits for before it starts, or zero.
    pub fn dependency(&self) -> Signal {
        if self.is_extended() { self.dependency } else { Signal(0) }
    }

    #[inline]
    pub(crate) fn is_valid_header(header: u16) -> bool {
        header & 0xff != INVALID
    }

    /// An `amd_aql_intercept_marker_t`. From ROCr 6.0 on, an intercept queue calls `callback` for
    /// it, and does not send it to the GPU.
    pub fn marker(callback: MarkerCallback, data: *const ()) -> Self {
        let mut packet = Self { setup: MARKER_FORMAT, ..Self::default() };
        let words: &mut [u64; 8] = bytemuck::cast_mut(&mut packet);
        words[1] = callback as usize as u64;
        words[2] = data.expose_provenance() as u64;
        packet
    }

    /// The `data` of a [`marker`](Self::marker).
    pub fn marker_data(&self) -> *const () {
        let words: &[u64; 8] = bytemuck::cast_ref(self);
        std::ptr::with_exposed_provenance(words[2] as usize)
    }

    /// Whether it waits for all earlier packets of its queue to finish.
    #[inline]
    pub fn has_barrier_bit(&self) -> bool {
        self.header & BARRIER_BIT != 0
    }

    /// A barrier that, placed behind this packet, completes its signal with the same release.
    pub fn barrier_for_signal(&self) -> Self {
        Self {
            header: BARRIER_AND | BARRIER_BIT | (self.header & RELEASE_SCOPE),
            completion_signal: self.completion_signal,
            ..Self::default()
        }
    }

    /// A barrier that waits for all before it and for `dependency`, if any, to be 0. It then makes
    /// the GPU's writes visible to the host, and decrements `completion_signal`.
    pub fn barrier(dependency: Signal, completion_signal: Signal) -> Self {
        let header = BARRIER_AND | BARRIER_BIT | SYSTEM_RELEASE;
        let mut packet = Self { header, completion_signal, ..Self::default() };
        bytemuck::bytes_of_mut(&mut packet)[8..16].copy_from_slice(&dependency.0.to_ne_bytes());
        packet
    }

    /// This packet, made to wait for all earlier packets of its queue.
    #[must_use]
    pub fn with_barrier_bit(self) -> Self {
        Self { header: self.header | BARRIER_BIT, ..self }
    }

    /// Completes what aqlprofile has filled in: a vendor's packet that waits for all before it.
    pub(crate) fn into_commands(self) -> Self {
        Self { header: BARRIER_BIT, completion_signal: Signal(0), ..self }
    }
}
