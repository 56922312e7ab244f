//! Ringing an intercept queue through a rocprofiler-sdk that holds packets as we do.
//!
//! Such an SDK answers reservations from a copy of the write index, and stores the real one at the
//! doorbell. It finds the queue through the doorbell's signal, and an intercept queue's does not
//! point back. It would never store the index, and the program would hang. So we ring a *proxy*,
//! a signal that does point back.

use crate::dispatch::queue::Queue;
use crate::handle_map::HandleMap;
use ringtrace_aql::abi::Signal;
use ringtrace_core::KeepErrno;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// An `amd_signal_t`, of which only these two words are read.
#[derive(Default)]
#[repr(C, align(64))]
struct Proxy([AtomicU64; 8]);

const KIND: usize = 0;
const QUEUE: usize = 6;
const DOORBELL_KIND: u64 = -1i64 as u64;

/// The SDK only reads the result. If it passes it on, the hook below the SDK finds the queue by it.
pub(in crate::dispatch) fn proxy_of(queue: &Queue) -> Signal {
    static PROXIES: OnceLock<HandleMap<Proxy>> = OnceLock::new();
    let _errno = KeepErrno::save();
    let proxy = PROXIES.get_or_init(|| HandleMap::new(256)).get_or_default(queue.address);
    // Relaxed, since each thread that reads these has just stored them itself.
    proxy.0[KIND].store(DOORBELL_KIND, Relaxed);
    proxy.0[QUEUE].store(queue.address, Relaxed);
    let signal = Signal(ptr::from_ref(proxy).expose_provenance() as u64);
    let listed = queue.dispatches.by_doorbell.get_or_default(signal.0);
    // Pairs with the acquire in `find_by_doorbell`.
    listed.store(ptr::from_ref(queue).cast_mut(), Release);
    signal
}
