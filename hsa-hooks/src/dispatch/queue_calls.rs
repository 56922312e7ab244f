//! The calls that make and destroy queues. Each of the program's becomes an intercept queue, whose
//! packets the runtime shows us on their way to the GPU.

use super::Dispatches;
use super::intercept::flow_control::FlowControl;
use super::launch::handle_packets;
use super::queue::Queue;
use crate::process::PerProcess;
use crate::queue_request::{Create, Request};
use crate::real;
use crate::rocm5::relay::Relay;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::*;
use ringtrace_core::warn;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Registering a null handler with this as its data asks a copy of ringtrace below us whether it
/// already keeps the queue's hardware ring from filling. The runtime itself refuses a null handler.
const DO_YOU_PROTECT: usize = 0x7274_7265_6c61_793f;

impl Request {
    /// Makes the queue as an intercept queue with our handler, if that can be done.
    ///
    /// # Safety
    /// The request is fit for `hsa_queue_create`.
    pub(crate) unsafe fn intercepted(self) -> Option<QueuePtr> {
        // An earlier tool may answer with an intercept queue of its own, which we then share.
        let ask_earlier =
            Dispatches::get().is_some_and(|dispatches| dispatches.asks_earlier_tool());
        let ways: [Create; 2] = [real::hsa_queue_create, real::hsa_amd_queue_intercept_create];
        for &create in &ways[usize::from(!ask_earlier)..] {
            let mut made: QueuePtr = std::ptr::null_mut();
            // SAFETY: the caller's promise. After a success `made` is a queue that nobody has seen.
            unsafe {
                if !self.can_be_intercepted() {
                    return None;
                }
                Dispatches::with(|dispatches| dispatches.unused_events.offer());
                if self.send(create, (&raw mut made).cast()).is_ok() {
                    if adopt(self, made) {
                        return Some(made);
                    }
                    real::hsa_queue_destroy(made);
                }
            }
        }
        None
    }

    /// A cooperative queue is one that all its users share, and an intercept queue would own it.
    fn can_be_intercepted(&self) -> bool {
        self.kind != constant::QUEUE_TYPE_COOPERATIVE
            && real::has(Function::hsa_amd_queue_intercept_create)
            && Dispatches::with(|_| !rings_hardware_directly()) == Some(true)
    }
}

/// With this switch HIP rings the hardware's doorbell itself, and would hang on an intercept queue.
fn rings_hardware_directly() -> bool {
    const SWITCH: &str = "DEBUG_CLR_DIRECT_DOORBELL";
    let is_off = |value: OsString| ["", "0", "false"].iter().any(|off| value == *off);
    let is_on = !std::env::var_os(SWITCH).is_none_or(is_off);
    if is_on {
        warn(&format!("kernels are not traced while {SWITCH} is set; unset it to see them"));
    }
    is_on
}

macro_rules! creators {
    ($($name:ident => $create:ident,)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub(crate) unsafe fn $name(
            agent: Agent, size: u32, kind: u32, callback: Ptr, data: Ptr, scratch: u32, lds: u32,
            queue: Ptr,
        ) -> Status {
            // SAFETY: the caller's own arguments to this function.
            unsafe { $create(Request { agent, size, kind, callback, data, scratch, lds }, queue) }
        }
    )*};
}

creators! {
    hsa_queue_create => create_for_program,
    hsa_amd_queue_intercept_create => create_for_tool,
}

/// # Safety
/// As for [`Request::send`].
unsafe fn create_for_program(request: Request, queue: Ptr) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        if !queue.is_null()
            && let Some(made) = request.intercepted()
        {
            queue.cast::<QueuePtr>().write(made);
            return Status::SUCCESS;
        }
        // Whatever went wrong, the program gets the answer that it would have had without us.
        request.send(real::hsa_queue_create, queue)
    }
}

/// Another tool makes the program's queues by an entry that bypasses `hsa_queue_create`.
///
/// # Safety
/// As for [`Request::send`].
unsafe fn create_for_tool(request: Request, queue: Ptr) -> Status {
    // SAFETY: the caller's promise. After a success `queue` holds a queue that nobody has used.
    unsafe {
        let status = request.send(real::hsa_amd_queue_intercept_create, queue);
        if status.is_ok() && request.can_be_intercepted() {
            adopt(request, queue.cast::<QueuePtr>().read());
        }
        status
    }
}

/// Puts our handler on a queue. Returns whether that worked.
///
/// # Safety
/// `handle` is a new queue, made for `request`.
unsafe fn adopt(request: Request, handle: QueuePtr) -> bool {
    // SAFETY: the caller's promise. The handler's data outlives the queue: see `hsa_queue_destroy`.
    let adopt = |dispatches: &'static Dispatches| unsafe {
        // About what our side of a queue takes for each of its packets.
        if !ringtrace_core::can_allocate(256 * (*handle).size as usize) {
            ringtrace_core::warn(
                "the process is out of memory, so a queue's kernels are not traced",
            );
            return None;
        }
        real::hsa_amd_profiling_set_profiler_enabled(handle, 1).is_ok().then_some(())?;
        let question = std::ptr::without_provenance_mut(DO_YOU_PROTECT);
        let answer = real::hsa_amd_queue_intercept_register(handle, std::ptr::null_mut(), question);
        let (relay, flow) = if answer.is_ok() {
            (None, None)
        } else if dispatches.needs_relay.load(Relaxed) {
            (Some(Relay::new(request, handle)?), None)
        } else {
            (None, Some(FlowControl::new(handle)))
        };
        let queue =
            Arc::new(Queue::new(dispatches, &request, handle as u64, &*handle, relay, flow));
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        if !real::hsa_amd_queue_intercept_register(handle, handle_packets as Ptr, data).is_ok() {
            queue.relay.iter().for_each(|relay| relay.destroy());
            return None;
        }
        dispatches.add(&queue);
        Some(())
    };
    Dispatches::with(adopt).flatten().is_some()
}

pub(crate) unsafe fn hsa_amd_queue_intercept_register(
    queue: QueuePtr,
    handler: Ptr,
    data: Ptr,
) -> Status {
    // SAFETY: another tool's own call, on a live queue.
    unsafe {
        let is_ours = Dispatches::get().is_some_and(|dispatches| dispatches.find(queue).is_some());
        if handler.is_null() && data.addr() == DO_YOU_PROTECT && is_ours {
            return Status::SUCCESS;
        }
        real::hsa_amd_queue_intercept_register(queue, handler, data)
    }
}

pub(crate) unsafe fn hsa_queue_destroy(handle: QueuePtr) -> Status {
    // Taken off the list first, since a new queue may have its address as soon as it is free.
    let ours = Dispatches::with(|dispatches| {
        dispatches.remove(handle as u64).inspect(|queue| _ = queue.harvest(super::Effort::Thorough))
    });
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_queue_destroy(handle) };
    if let Some(queue) = ours.flatten() {
        Dispatches::with(move |_| {
            // SAFETY: with the program's queue gone, nothing feeds the relay.
            queue.relay.iter().for_each(|relay| unsafe { relay.destroy() });
            queue.close();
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
    // SAFETY: the caller's promise.
    let ours = Dispatches::get().and_then(|dispatches| unsafe { dispatches.find(queue) });
    ours.map_or(0, |queue| queue.error_callback)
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
    // SAFETY: `find` asks for the same.
    unsafe { Dispatches::get()?.find(queue) }?.relay.as_ref()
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
