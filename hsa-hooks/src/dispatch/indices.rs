//! The calls by which a thread reserves places in a queue. Each stamps them with its origin.

use super::graph_nodes::packet_origin;
use super::{kernels_are_wanted, work_is_wanted};
use crate::real;
use crate::state::State;
use ringtrace_aql::abi::{QueuePtr, constant};
use ringtrace_core::{contain, warn};
use std::sync::Once;

/// # Safety
/// `queue` is live.
#[inline(always)]
unsafe fn stamp(queue: QueuePtr, first: u64, end: u64) {
    // For copies too, whose numbers in a graph count the kernels before them.
    if work_is_wanted() {
        // SAFETY: the caller's promise.
        unsafe { write_stamps(queue, first, end) }
    }
}

/// # Safety
/// `queue` is live.
#[inline(never)]
unsafe fn write_stamps(queue: QueuePtr, first: u64, end: u64) {
    let Some(state) = State::get() else { return };
    // SAFETY: the caller's promise.
    contain(|| unsafe {
        match state.dispatches.find(queue) {
            Some(ours) => ours.stamps.write(first..end, &packet_origin(ours, &(first..end))),
            None if (*queue).features & constant::QUEUE_FEATURE_KERNEL_DISPATCH != 0
                && kernels_are_wanted() =>
            {
                warn_unseen()
            }
            None => {}
        }
    });
}

#[cold]
fn warn_unseen() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        warn(
            "the program uses a queue that cannot be intercepted (a cooperative one, or one made \
             in a way that ringtrace does not know); its kernels are not seen",
        );
    });
}

macro_rules! adds {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) unsafe fn $name(queue: QueuePtr, count: u64) -> u64 {
            // SAFETY: the program's own call, on a live queue.
            unsafe {
                let first = real::$name(queue, count);
                stamp(queue, first, first.saturating_add(count));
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
                let found = real::$name(queue, expected, value);
                if found == expected {
                    stamp(queue, expected, value);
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
                // First, since the packets may be written already, and the store releases them.
                if work_is_wanted() {
                    stamp(queue, real::hsa_queue_load_write_index_relaxed(queue), value);
                }
                real::$name(queue, value);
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
