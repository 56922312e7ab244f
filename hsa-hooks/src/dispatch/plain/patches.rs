//! The completion signals that we have put in a ring's slots.
//!
//! A GPU resets only a slot's header. A program may fill its ring once and from then on write only
//! headers, so a signal of ours must not be left for it to launch again.

use crate::dispatch::queue::Ring;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::Signal;
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Our signal, and the one that it replaced. The first is 0 in a slot that has none of ours.
type Patch = [u64; 2];

pub(super) struct Patches {
    /// One for each slot, so their number is a power of two.
    slots: Box<[Cell<Patch>]>,
    /// No lower index has been patched since they were all undone.
    oldest: Cell<u64>,
}

impl Patches {
    pub(super) fn new(size: usize) -> Self {
        Self { slots: vec![Cell::new([0; 2]); size].into(), oldest: Cell::new(u64::MAX) }
    }

    /// Packets are held from `index` on.
    pub(super) fn begin(&self, index: u64) {
        self.oldest.set(index);
    }

    #[inline(always)]
    fn of(&self, index: u64) -> &Cell<Patch> {
        &self.slots[index as usize & (self.slots.len() - 1)]
    }

    #[inline(always)]
    pub(super) fn note(&self, index: u64, before: Signal, after: Signal) {
        if before != after {
            self.of(index).set([after.0, before.0]);
        }
    }

    /// Gives a packet that still has our signal from an earlier lap its own again.
    #[inline(always)]
    pub(super) fn undo_leftover(&self, index: u64, packet: &mut Packet) {
        if packet.completion_signal.0 != 0 {
            let [ours, theirs] = self.of(index).get();
            if packet.completion_signal.0 == ours {
                packet.completion_signal = Signal(theirs);
            }
        }
    }

    /// Takes our signals out of the slots before `end`. The ring's queue is live.
    pub(super) fn undo_all(&self, ring: Ring, end: u64) {
        let first = self.oldest.replace(u64::MAX).max(end.saturating_sub(ring.size));
        for index in first..end {
            let [ours, theirs] = self.of(index).take();
            if ours != 0 {
                // SAFETY: the word is in the ring and aligned. The program may be writing its next
                // packet there, whose signal wins in either order.
                let signal = unsafe {
                    AtomicU64::from_ptr(
                        (&raw mut (*ring.slot(index).cast_mut()).completion_signal).cast(),
                    )
                };
                let _ = signal.compare_exchange(ours, theirs, Relaxed, Relaxed);
            }
        }
    }
}
