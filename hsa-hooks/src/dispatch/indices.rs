//! The calls on a queue's indices. While the [gate](GATE) is open, each is just the real call.

use super::queue::{Front, Queue};
use super::switching::GATE;
use super::{Dispatches, kernels_are_wanted};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Ptr, QueuePtr, constant};
use ringtrace_core::{catch_panic, warn};
use std::mem::transmute;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Set before the first intercept queue is given to the program.
pub(super) static ANY_INTERCEPT_QUEUE: AtomicBool = AtomicBool::new(false);

/// # Safety
/// The program does not destroy `queue` while the result is in use.
#[inline(always)]
unsafe fn ours<'a>(queue: QueuePtr) -> Option<&'a Queue> {
    // SAFETY: the queue outlives the result.
    unsafe { Dispatches::get()?.find(queue) }
}

/// Serves a call that gives the write index the value `update(old)`, and returns the old one.
/// `call` is the real call, which returns that too.
///
/// # Safety
/// `handle` is live.
#[inline(always)]
unsafe fn update_index(
    handle: QueuePtr,
    update: impl Fn(u64) -> u64,
    call: impl Fn() -> u64,
) -> u64 {
    // SAFETY: the program does not destroy a queue while it calls this on it.
    let Some(queue) = (unsafe { ours(handle) }) else {
        // SAFETY: a live queue's header can be read.
        warn_unseen(unsafe { (*handle).features });
        return call();
    };
    match &queue.front {
        Front::Plain(plain) => plain.update_index(queue, update, call),
        Front::Intercept(intercept) => {
            let old = intercept.with_write_index(call);
            if update(old) > old {
                intercept.stamp(queue, old..update(old));
            }
            old
        }
    }
}

#[cold]
fn warn_unseen(features: u32) {
    static WARNED: Once = Once::new();
    let runs_kernels = features & constant::QUEUE_FEATURE_KERNEL_DISPATCH != 0;
    if runs_kernels && kernels_are_wanted() && Dispatches::get().is_some() {
        let text = "the program uses a queue that ringtrace does not follow (a counted one, a \
                    cooperative one under RINGTRACE_QUEUES=intercept, or one made in a way that \
                    ringtrace does not know); its kernels are not seen";
        catch_panic(|| WARNED.call_once(|| warn(text)));
    }
}

// These four are apart from the hooks, so that a dormant call does not pay for their frames. They
// read the real function only under the queue's lock, under which it may be replaced.

/// # Safety
/// `function` adds to a write index, and `queue` is live.
#[inline(never)]
unsafe extern "C-unwind" fn add(queue: QueuePtr, count: u64, function: Function) -> u64 {
    type Add = unsafe extern "C-unwind" fn(QueuePtr, u64) -> u64;
    // SAFETY: that is the function's signature, and the queue is live.
    unsafe {
        let call = move || transmute::<Ptr, Add>(real::saved(function))(queue, count);
        update_index(queue, |old| old.wrapping_add(count), call)
    }
}

/// # Safety
/// `function` compares and swaps a write index, and `queue` is live.
#[inline(never)]
unsafe extern "C-unwind" fn swap(
    queue: QueuePtr,
    expected: u64,
    value: u64,
    function: Function,
) -> u64 {
    type Swap = unsafe extern "C-unwind" fn(QueuePtr, u64, u64) -> u64;
    // SAFETY: that is the function's signature, and the queue is live.
    unsafe {
        let call = move || transmute::<Ptr, Swap>(real::saved(function))(queue, expected, value);
        update_index(queue, |old| if old == expected { value } else { old }, call)
    }
}

/// # Safety
/// `function` loads a write index, and `queue` is live.
#[inline(never)]
unsafe extern "C-unwind" fn load(queue: QueuePtr, function: Function) -> u64 {
    type Load = unsafe extern "C-unwind" fn(QueuePtr) -> u64;
    // SAFETY: that is the function's signature, and the queue is live.
    unsafe {
        let call = move || transmute::<Ptr, Load>(real::saved(function))(queue);
        if ours(queue).is_none() { call() } else { update_index(queue, |old| old, call) }
    }
}

/// # Safety
/// `function` stores a write index, and `queue` is live.
#[inline(never)]
unsafe extern "C-unwind" fn store(queue: QueuePtr, value: u64, function: Function) {
    type Store = unsafe extern "C-unwind" fn(QueuePtr, u64);
    // SAFETY: that is the function's signature, and the queue is live.
    unsafe {
        let call = move || {
            transmute::<Ptr, Store>(real::saved(function))(queue, value);
            value
        };
        if let Some(ours) = ours(queue)
            && let Some(intercept) = ours.intercept()
        {
            // First, since the packets may be written already, and the store releases them.
            intercept.stamp(ours, load(queue, Function::hsa_queue_load_write_index_relaxed)..value);
        }
        update_index(queue, |_| value, call);
    }
}

macro_rules! write_index_changes {
    ($($gated:ident $signature:tt -> $result:ty: $($name:ident)+;)*) => {
        $($(write_index_changes!(@one $gated $name $signature $result);)+)*
    };
    (@one $gated:ident $name:ident ($($argument:ident),*) $result:ty) => {
        #[inline(always)]
        pub(crate) unsafe fn $name(queue: QueuePtr, $($argument: u64),*) -> $result {
            // SAFETY: the program's own call, on a live queue.
            unsafe {
                match GATE.pass(queue.addr()) {
                    Some(_pass) => real::$name(queue, $($argument),*),
                    None => $gated(queue, $($argument,)* Function::$name),
                }
            }
        }
    };
}

write_index_changes! {
    add(count) -> u64:
        hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_scacq_screl
        hsa_queue_add_write_index_scacquire hsa_queue_add_write_index_screlease;
    swap(expected, value) -> u64:
        hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_scacq_screl
        hsa_queue_cas_write_index_scacquire hsa_queue_cas_write_index_screlease;
    store(value) -> ():
        hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease;
}

macro_rules! write_index_loads {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(queue: QueuePtr) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            unsafe { if GATE.is_closed() { load(queue, Function::$name) } else { real::$name(queue) } }
        }
    )*};
}

write_index_loads! { hsa_queue_load_write_index_relaxed hsa_queue_load_write_index_scacquire }

macro_rules! read_index_loads {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub(crate) unsafe fn $name(queue: QueuePtr) -> u64 {
            #[inline(never)]
            unsafe extern "C-unwind" fn adjusted(queue: QueuePtr) -> u64 {
                // SAFETY: the program's own call, on a live queue.
                let (forwarded, ours) = unsafe { (real::$name(queue), ours(queue)) };
                match ours.and_then(Queue::intercept) {
                    Some(intercept) => intercept.read_index(forwarded),
                    None => forwarded,
                }
            }
            // SAFETY: the program's own call, on a live queue.
            unsafe { if ANY_INTERCEPT_QUEUE.load(Relaxed) { adjusted(queue) } else { real::$name(queue) } }
        }
    )*};
}

read_index_loads! { hsa_queue_load_read_index_relaxed hsa_queue_load_read_index_scacquire }
