//! The calls on a queue's indices. Those that reserve places stamp them with their origin.

use super::Dispatches;
use super::graph_nodes::packet_origin;
use super::queue::Queue;
use super::{kernels_are_wanted, work_is_wanted};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::{QueuePtr, constant};
use ringtrace_core::{catch_panic, warn};
use std::sync::Once;

/// # Safety
/// The program does not destroy `queue` while the result is in use.
#[inline(always)]
pub(super) unsafe fn ours<'a>(queue: QueuePtr) -> Option<&'a Queue> {
    // SAFETY: `find` asks for the same.
    Dispatches::get().and_then(|dispatches| unsafe { dispatches.find(queue) })
}

/// Runs `access`, which reads or moves the write index, while that has its true value.
#[inline(always)]
fn with_write_index<R>(ours: Option<&Queue>, access: impl FnOnce() -> R) -> R {
    match ours.and_then(|queue| queue.flow.as_ref()) {
        Some(flow) => flow.with_write_index(access),
        None => access(),
    }
}

/// # Safety
/// `queue` is live.
#[inline(always)]
unsafe fn stamp(queue: QueuePtr, ours: Option<&Queue>, first: u64, end: u64) {
    // For copies too, whose numbers in a graph count the kernels before them.
    if work_is_wanted() {
        match ours {
            Some(ours) => write_stamps(ours, first, end),
            // SAFETY: a live queue's header can be read.
            None => warn_unseen(unsafe { (*queue).features }),
        }
    }
}

#[inline(never)]
pub(super) fn write_stamps(ours: &Queue, first: u64, end: u64) {
    catch_panic(|| ours.stamps.write(first..end, &packet_origin(ours, &(first..end))));
}

#[cold]
fn warn_unseen(features: u32) {
    static WARNED: Once = Once::new();
    let runs_kernels = features & constant::QUEUE_FEATURE_KERNEL_DISPATCH != 0;
    if runs_kernels && kernels_are_wanted() && Dispatches::get().is_some() {
        let text = "the program uses a queue that cannot be intercepted (a cooperative or counted \
                    one, or one made in a way that ringtrace does not know); its kernels are not seen";
        catch_panic(|| WARNED.call_once(|| warn(text)));
    }
}

macro_rules! adds {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr, count: u64) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            unsafe {
                let ours = ours(queue);
                let first = with_write_index(ours, || real::$name(queue, count));
                stamp(queue, ours, first, first.saturating_add(count));
                first
            }
        }
    )*};
}

macro_rules! swaps {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr, expected: u64, value: u64) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            unsafe {
                let ours = ours(queue);
                let found = with_write_index(ours, || real::$name(queue, expected, value));
                if found == expected {
                    stamp(queue, ours, expected, value);
                }
                found
            }
        }
    )*};
}

macro_rules! stores {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr, value: u64) {
            // SAFETY: the program's own call, on a live queue.
            unsafe {
                let ours = ours(queue);
                // First, since the packets may be written already, and the store releases them.
                if work_is_wanted() {
                    stamp(queue, ours, hsa_queue_load_write_index_relaxed(queue), value);
                }
                with_write_index(ours, || real::$name(queue, value));
            }
        }
    )*};
}

macro_rules! write_index_loads {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            unsafe { with_write_index(ours(queue), || real::$name(queue)) }
        }
    )*};
}

// The runtime's own read index says what it has forwarded. The program gets what the GPU has taken.
macro_rules! read_index_loads {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            let (forwarded, ours) = unsafe { (real::$name(queue), ours(queue)) };
            match ours {
                Some(Queue { flow: Some(flow), .. }) => flow.read_index(forwarded),
                // A slot of the program's is free only when the runtime has finished with it too.
                Some(Queue { relay: Some(relay), .. }) => relay.read_index().min(forwarded),
                _ => forwarded,
            }
        }
    )*};
}

adds! {
    hsa_queue_add_write_index_relaxed hsa_queue_add_write_index_scacq_screl
    hsa_queue_add_write_index_scacquire hsa_queue_add_write_index_screlease
}
swaps! {
    hsa_queue_cas_write_index_relaxed hsa_queue_cas_write_index_scacq_screl
    hsa_queue_cas_write_index_scacquire hsa_queue_cas_write_index_screlease
}
stores! { hsa_queue_store_write_index_relaxed hsa_queue_store_write_index_screlease }
write_index_loads! { hsa_queue_load_write_index_relaxed hsa_queue_load_write_index_scacquire }
read_index_loads! { hsa_queue_load_read_index_relaxed hsa_queue_load_read_index_scacquire }
