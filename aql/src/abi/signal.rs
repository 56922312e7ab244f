//! Reading a signal as the GPU writes it, with no call into the runtime.

use crate::abi::{Interval, Signal};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

/// The start of `amd_signal_t`, whose address is the signal's handle. On a profiling queue the
/// GPU stores a packet's start and end here, in that order, and then decrements the value.
#[derive(Debug)]
#[repr(C)]
pub struct SignalMemory {
    kind: AtomicU64,
    value: AtomicI64,
    event: [AtomicU64; 2],
    start: AtomicU64,
    end: AtomicU64,
    /// The rest of `amd_signal_t`, and the start of what the runtime keeps behind it.
    _between: [AtomicU64; 6],
    /// `sdma_end_ts` of the runtime's `SharedSignal`.
    engine_end: AtomicU64,
}

const _: () = assert!(std::mem::offset_of!(SignalMemory, engine_end) == 96);

impl SignalMemory {
    /// # Safety
    /// `signal` is not destroyed, nor its runtime shut down, while the result is in use.
    #[inline]
    pub unsafe fn of<'a>(signal: Signal) -> &'a Self {
        // SAFETY: a handle is the address of its `amd_signal_t`, which lives until the signal is
        // destroyed. All fields are atomics, since the GPU writes them too.
        unsafe { &*std::ptr::with_exposed_provenance(signal.0 as usize) }
    }

    /// The signal's handle.
    #[inline]
    pub fn signal(&self) -> Signal {
        Signal(std::ptr::from_ref(self).expose_provenance() as u64)
    }

    /// The signal's value.
    #[inline]
    pub fn value(&self) -> i64 {
        // Pairs with the GPU's decrement, which follows its stores of the times.
        self.value.load(Acquire)
    }

    /// Sets the value of a signal that nobody waits on. The next packet's header publishes it.
    #[inline]
    pub fn rearm(&self, value: i64) {
        self.value.store(value, Relaxed);
    }

    /// Whether it is the doorbell of a queue that the GPU reads. An intercept queue's is not.
    pub fn is_hardware_doorbell(&self) -> bool {
        (self.kind.load(Relaxed) as i64) < 0
    }

    /// Writes a packet's times as the GPU would.
    pub fn set_ticks(&self, ticks: Interval) {
        self.start.store(ticks.start, Relaxed);
        // Pairs with the acquire in `ticks`.
        self.end.store(ticks.end, Release);
    }

    /// The GPU tick at which a copy engine last completed it. The runtime clears it for each copy.
    #[inline]
    pub fn engine_end(&self) -> u64 {
        // Pairs with the engine's store, which follows that of its start.
        self.engine_end.load(Acquire)
    }

    /// The GPU ticks of the last packet that completed it.
    #[inline]
    pub fn ticks(&self) -> Interval {
        // Pairs with the GPU's store of the end, which follows that of the start.
        let end = self.end.load(Acquire);
        Interval { start: self.start.load(Relaxed), end }
    }
}
