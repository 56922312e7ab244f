//! The stores to a signal, which may be a queue's doorbell.

use super::Dispatches;
use super::intercept::InterceptQueue;
use super::intercept::flow_control::Outcome;
use super::intercept::proxy::proxy_of;
use super::queue::{Front, Queue};
use super::switching::GATE;
use crate::hook_table::Originals;
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Ptr, Signal};
use ringtrace_aql::{QueueMemory, SignalMemory};
use std::sync::atomic::Ordering::Relaxed;

type Store = unsafe extern "C-unwind" fn(Signal, i64);

/// The two stores that ring. Both are served by the second, which orders more.
pub(crate) const RINGS: [Function; 2] =
    [Function::hsa_signal_store_relaxed, Function::hsa_signal_store_screlease];

/// What lies below a profiler that we have put [below us](crate::register), or null if there is none.
static BELOW_PROFILER: Originals<1> = Originals::new();

macro_rules! stores {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(signal: Signal, value: i64) {
            // SAFETY: the program's own call, on a live signal.
            unsafe {
                if GATE.is_closed() { store(signal, value, Function::$name) } else { real::$name(signal, value) }
            }
        }
    )*};
}

stores! {
    hsa_signal_store_relaxed hsa_signal_store_screlease
    hsa_signal_silent_store_relaxed hsa_signal_silent_store_screlease
}

/// # Safety
/// `function` is one of the four stores. `signal` is live, and so is its queue if it is a doorbell.
#[inline(never)]
unsafe extern "C-unwind" fn store(signal: Signal, value: i64, function: Function) {
    // SAFETY: each of the four has this signature, and `signal` is live or a proxy.
    let call = move |signal| unsafe {
        std::mem::transmute::<Ptr, Store>(real::saved(function))(signal, value)
    };
    let Some(dispatches) = Dispatches::get() else { return call(signal) };
    // SAFETY: the program does not destroy a queue while it rings its doorbell.
    let Some(queue) = (unsafe { dispatches.find_by_doorbell(signal) }) else {
        // SAFETY: the signal is live.
        unsafe { before_overwriting(signal) };
        return call(signal);
    };
    match &queue.front {
        Front::Plain(plain) => plain.ring(queue, value, || call(signal)),
        Front::Intercept(intercept) if RINGS.contains(&function) => {
            ring_intercept(queue, intercept, value, call)
        }
        Front::Intercept(_) => call(signal),
    }
}

/// # Safety
/// `signal` is live.
#[inline(never)]
unsafe fn before_overwriting(signal: Signal) {
    Dispatches::with(|dispatches| {
        if let Some(history) = dispatches.signals.known(signal) {
            // SAFETY: the signal is live.
            history.before_overwriting(unsafe { SignalMemory::of(signal) });
        }
    });
}

#[inline(never)]
fn ring_intercept(queue: &Queue, intercept: &InterceptQueue, value: i64, call: impl Fn(Signal)) {
    intercept.with_write_index(|| {
        if BELOW_PROFILER.get(0).is_null() {
            return ring_with_flow_control(queue, || call(queue.doorbell));
        }
        call(queue.doorbell);
        // SAFETY: the program is ringing the queue, which is therefore live.
        let memory =
            unsafe { QueueMemory::of(std::ptr::with_exposed_provenance(queue.address as usize)) };
        if value >= memory.write_index.load(Relaxed) as i64 {
            call(proxy_of(queue));
        }
    });
}

#[inline]
fn ring_with_flow_control(queue: &Queue, ring: impl Fn()) {
    let Some(flow) = queue.flow() else { return ring() };
    if flow.ring(&ring) == Outcome::Held && !queue.dispatches.wake_feeder() {
        // Without a thread, only the runtime's own retry can forward the rest.
        flow.with_write_index(ring);
    }
}

/// Stores to a signal past any profiler below us.
///
/// # Safety
/// `signal` is live.
pub(super) unsafe fn ring_runtime(signal: Signal, value: i64) {
    // SAFETY: the address is null or that of `hsa_signal_store_screlease`, and the signal is live.
    unsafe {
        match std::mem::transmute::<Ptr, Option<Store>>(BELOW_PROFILER.get(0)) {
            Some(store) => store(signal, value),
            None => real::hsa_signal_store_screlease(signal, value),
        }
    }
}

/// What a profiler below us is given for both [`RINGS`], so that its doorbells get flow control.
///
/// # Safety
/// `signal` is a proxy or is live, and so is its queue if it has one.
pub(crate) unsafe extern "C-unwind" fn store_for_profiler(signal: Signal, value: i64) {
    // SAFETY: the profiler is serving a call of the program's on that signal or queue.
    unsafe {
        match Dispatches::get().and_then(|dispatches| dispatches.find_by_doorbell(signal)) {
            Some(queue) => ring_with_flow_control(queue, || ring_runtime(queue.doorbell, value)),
            None => ring_runtime(signal, value),
        }
    }
}

/// Call before the functions below us become a profiler's. It keeps the runtime's own store.
pub(crate) fn note_profiler_below() {
    if BELOW_PROFILER.get(0).is_null() {
        BELOW_PROFILER.save(0, real::saved(Function::hsa_signal_store_screlease));
    }
}

pub(crate) fn has_profiler_below() -> bool {
    !BELOW_PROFILER.get(0).is_null()
}

/// For a runtime that has just started.
pub(super) fn forget_profiler() {
    BELOW_PROFILER.save(0, std::ptr::null_mut());
}
