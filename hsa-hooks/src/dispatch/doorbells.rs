//! The stores to a signal. One to the doorbell of an intercept queue goes through its flow control.

use super::Dispatches;
use super::intercept::flow_control::Outcome;
use super::queue::Queue;
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::Signal;

type Store = unsafe fn(Signal, i64);

/// # Safety
/// `signal` is live, and so is its queue if it is a doorbell.
#[inline(always)]
unsafe fn store(store: Store, signal: Signal, value: i64) {
    // SAFETY: the program's own call. It does not destroy a queue while it rings its doorbell.
    unsafe {
        match Dispatches::get().and_then(|dispatches| dispatches.find_by_doorbell(signal)) {
            // The signal may be a proxy: see `shadowed_queues`.
            Some(queue) => ring(queue, || store(queue.doorbell, value)),
            None => store(signal, value),
        }
    }
}

#[inline(never)]
fn ring(queue: &Queue, ring: impl Fn()) {
    let Some(flow) = &queue.flow else { return ring() };
    if flow.ring(&ring) == Outcome::Held && !queue.dispatches.feeder.wake(queue.dispatches) {
        // Without a thread, only the runtime's own retry can forward the rest.
        flow.with_write_index(ring);
    }
}

#[inline]
pub(crate) unsafe fn hsa_signal_store_relaxed(signal: Signal, value: i64) {
    // SAFETY: the program's own call, on a live signal.
    unsafe { store(real::hsa_signal_store_relaxed, signal, value) }
}

#[inline]
pub(crate) unsafe fn hsa_signal_store_screlease(signal: Signal, value: i64) {
    // SAFETY: the program's own call, on a live signal.
    unsafe { store(real::hsa_signal_store_screlease, signal, value) }
}
