//! A queue's indices, where `amd_queue_t` has them.

use crate::Packet;
use crate::abi::{QueueHeader, Signal};
use std::mem::offset_of;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU16, AtomicU64};

/// `amd_queue_t` as far as its read index. Every `hsa_queue_t` of a GPU is the head of one.
#[repr(C)]
pub struct QueueMemory {
    header: QueueHeader,
    _capabilities: [AtomicU64; 2],
    /// The first index that no producer has reserved.
    pub write_index: AtomicU64,
    _limits: [AtomicU64; 8],
    /// The first index whose packet has not been taken.
    pub read_index: AtomicU64,
}

const _: () = assert!(offset_of!(QueueMemory, write_index) == 56);
const _: () = assert!(offset_of!(QueueMemory, read_index) == 128);

// SAFETY: the header does not change once the queue is made, and all else is atomic.
unsafe impl Sync for QueueMemory {}

impl QueueMemory {
    /// # Safety
    /// `queue` is a GPU's queue, and is not destroyed while the result is in use.
    #[inline]
    pub unsafe fn of<'a>(queue: *const QueueHeader) -> &'a Self {
        // SAFETY: a GPU's queue is an `amd_queue_t`, which lasts until it is destroyed.
        unsafe { &*queue.cast() }
    }

    /// How many packets its ring holds: a power of two.
    #[inline]
    pub fn size(&self) -> u64 {
        self.header.size.into()
    }

    /// The signal that producers store to.
    #[inline]
    pub fn doorbell(&self) -> Signal {
        self.header.doorbell
    }

    /// Whether the producer of `index` has finished writing its packet.
    #[inline]
    pub fn has_packet(&self, index: u64) -> bool {
        let slot = (index & (self.size() - 1)) as usize;
        // SAFETY: the slot is in the ring, and a packet begins with its header, which all parties
        // access atomically.
        let header = unsafe { AtomicU16::from_ptr(self.header.base_address.add(slot).cast()) };
        // Pairs with the producer's release of the header.
        Packet::is_valid_header(header.load(Acquire))
    }
}
