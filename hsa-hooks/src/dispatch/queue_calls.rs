//! The calls that destroy queues, and change their settings.

use super::Dispatches;
use super::harvest::Effort;
use crate::process::PerProcess;
use crate::real;
use crate::rocm5::relay::Relay;
use ringtrace_aql::abi::*;

pub(crate) unsafe fn hsa_queue_destroy(handle: QueuePtr) -> Status {
    let remove = |dispatches: &Dispatches| {
        if dispatches.creation.has_other_users(handle) {
            return None;
        }
        // Taken off the list first, since a new queue may have its address as soon as it is free.
        let queue = dispatches.remove(handle as u64)?;
        queue.harvest(Effort::Thorough);
        Some(queue)
    };
    let ours = Dispatches::with(remove).flatten();
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_queue_destroy(handle) };
    if let Some(queue) = ours {
        Dispatches::with(move |dispatches| {
            if let Some(relay) = queue.relay() {
                // SAFETY: with the program's queue gone, nothing feeds the relay.
                unsafe { relay.destroy() };
            }
            queue.close();
            if queue.intercept().is_some() {
                dispatches.switch();
            }
        });
    }
    status
}

/// The address of the error callback that a queue was made with, or 0 if we know of none.
///
/// # Safety
/// `queue` is live.
#[inline]
pub(crate) unsafe fn error_callback(queue: QueuePtr) -> usize {
    let Some(dispatches) = Dispatches::get() else { return 0 };
    // SAFETY: the queue is live for the whole call.
    unsafe { dispatches.find(queue) }.map_or(0, |queue| queue.error_callback)
}

/// Profiling stays on, whatever the program says: without it the GPU writes no times.
pub(crate) unsafe fn hsa_amd_profiling_set_profiler_enabled(
    queue: QueuePtr,
    enable: i32,
) -> Status {
    // SAFETY: the program's own call, on a queue that it may use.
    unsafe {
        let ours = Dispatches::get().is_some_and(|dispatches| dispatches.find(queue).is_some());
        real::hsa_amd_profiling_set_profiler_enabled(queue, if ours { 1 } else { enable })
    }
}

/// # Safety
/// The program does not destroy `queue` while the result is in use.
#[inline]
unsafe fn relay_of<'a>(queue: QueuePtr) -> Option<&'a Relay> {
    // SAFETY: the queue outlives the result.
    unsafe { Dispatches::get()?.find(queue) }?.relay()
}

// What the program does to its queue is done to the relay's too.
macro_rules! mirrored {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        pub(crate) unsafe fn $name(queue: QueuePtr, $($argument: $type),*) -> Status {
            // SAFETY: the program's own call, and the same on a queue that lives as long.
            unsafe {
                let status = real::$name(queue, $($argument),*);
                if let Some(relay) = relay_of(queue) {
                    real::$name(relay.queue(), $($argument),*);
                }
                status
            }
        }
    )*};
}

mirrored! {
    hsa_queue_inactivate();
    hsa_amd_queue_set_priority(priority: u32);
    hsa_amd_queue_cu_set_mask(bits: u32, mask: Ptr);
}
