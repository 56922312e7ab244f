//! Sharing queues with a rocprofiler-sdk that keeps a *shadow* of their write indices.
//!
//! It gets the table after us, so its hooks run before ours. While it traces kernels, it answers
//! reservations from the shadow without calling us, and stores the true index at the doorbell. It
//! adds no packets, so the two count alike. Two things would go wrong, and hooks around its own
//! fix both:
//!
//! - No place would be stamped, so kernels would lack their thread, call and stream.
//! - It finds a queue through its doorbell, and an intercept queue's does not point back. It would
//!   never store the index, and the program would hang. So we ring a *proxy* that does.

use crate::dispatch::Dispatches;
use crate::dispatch::indices::{hsa_queue_load_write_index_relaxed, ours, write_stamps};
use crate::dispatch::queue::Queue;
use crate::dispatch::work_is_wanted;
use crate::handle_map::HandleMap;
use crate::process::PerProcess;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Ptr, QueuePtr, Signal};
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// An `amd_signal_t`, of which only these two words are read.
#[derive(Default)]
#[repr(C, align(64))]
struct Proxy([AtomicU64; 8]);

const KIND: usize = 0;
const QUEUE: usize = 6;
const DOORBELL_KIND: u64 = -1i64 as u64;

/// One of our outer hooks.
struct Hook {
    function: Function,
    outer: Ptr,
    /// The SDK's own, which that calls. Written before the hook is put in the table.
    inner: &'static AtomicPtr<c_void>,
}

macro_rules! hooks {
    ($($name:ident($first:ty, $second:ty) -> $result:ty => $around:ident;)*) => {
        [$({
            static INNER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            unsafe extern "C-unwind" fn outer(first: $first, second: $second) -> $result {
                type Signature = unsafe extern "C-unwind" fn($first, $second) -> $result;
                // SAFETY: the address came from this function's slot, and the arguments are the
                // program's own.
                unsafe {
                    $around(std::mem::transmute::<Ptr, Signature>(INNER.load(Relaxed)), first, second)
                }
            }
            Hook { function: Function::$name, outer: outer as Ptr, inner: &INNER }
        }),*]
    };
}

/// Runs `pass_on`, which gives the runtime's table to a profiler, and wraps what that has hooked.
pub(crate) fn wrap_around(
    slots: &[(&AtomicPtr<c_void>, Function)],
    wrapper_of: fn(Function) -> Ptr,
    pass_on: impl FnOnce(),
) {
    let hooks = hooks! {
        hsa_queue_add_write_index_relaxed(QueuePtr, u64) -> u64 => reserve;
        hsa_queue_add_write_index_scacq_screl(QueuePtr, u64) -> u64 => reserve;
        hsa_queue_add_write_index_scacquire(QueuePtr, u64) -> u64 => reserve;
        hsa_queue_add_write_index_screlease(QueuePtr, u64) -> u64 => reserve;
        hsa_signal_store_relaxed(Signal, i64) -> () => ring;
        hsa_signal_store_screlease(Signal, i64) -> () => ring;
    };
    // Each with what the slot holds if the profiler leaves it alone.
    let mut watched = Vec::new();
    for &(slot, function) in slots {
        let Some(hook) = hooks.iter().find(|hook| hook.function == function) else { continue };
        let (current, inner) = (slot.load(Relaxed), hook.inner.load(Relaxed));
        if current == hook.outer {
            // The table comes again for each late client. Hooks that took ours for the next in
            // line would call each other for ever.
            slot.store(inner, Relaxed);
            watched.push((slot, hook, wrapper_of(function)));
        } else if inner.is_null() || current == wrapper_of(function) {
            watched.push((slot, hook, current));
        }
    }
    pass_on();
    for (slot, hook, untouched) in watched {
        let theirs = slot.load(Relaxed);
        if theirs != untouched {
            hook.inner.store(theirs, Relaxed);
            // Publishes that to threads that call through the slot.
            slot.store(hook.outer, Release);
        }
    }
}

/// # Safety
/// `inner` adds to a write index, and `queue` is live.
#[inline]
unsafe fn reserve(
    inner: unsafe extern "C-unwind" fn(QueuePtr, u64) -> u64,
    queue: QueuePtr,
    count: u64,
) -> u64 {
    // SAFETY: the program's own call, during which it does not destroy the queue.
    let (first, ours) = unsafe { (inner(queue, count), ours(queue)) };
    if let Some(ours) = ours
        && count != 0
        && work_is_wanted()
        && ours.stamps.read(first).is_none()
    {
        write_stamps(ours, first, first.saturating_add(count));
    }
    first
}

/// # Safety
/// `inner` stores to a signal, and `signal` is live, as is its queue if it is a doorbell.
#[inline]
unsafe fn ring(inner: unsafe extern "C-unwind" fn(Signal, i64), signal: Signal, value: i64) {
    // SAFETY: the program does not destroy a queue while it rings its doorbell.
    let queue =
        Dispatches::get().and_then(|dispatches| unsafe { dispatches.find_by_doorbell(signal) });
    // The SDK's store would undo the limit that flow control shows the runtime.
    let _storing = queue.and_then(|queue| queue.flow.as_ref()?.allow_direct_store());
    // SAFETY: the program's own call.
    unsafe { inner(signal, value) };
    let proxy = Dispatches::with(|_| {
        let queue = queue?;
        // SAFETY: the queue is live, since the program is ringing it.
        let stored = unsafe { hsa_queue_load_write_index_relaxed(queue.address as QueuePtr) };
        (value >= stored as i64).then(|| proxy_of(queue))
    });
    if let Some(proxy) = proxy.flatten() {
        // SAFETY: the SDK only reads a signal. If it passes this one on, our inner hook rings the
        // queue's own doorbell in its place.
        unsafe { inner(proxy, value) };
    }
}

fn proxy_of(queue: &Queue) -> Signal {
    static PROXIES: OnceLock<HandleMap<Proxy>> = OnceLock::new();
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
