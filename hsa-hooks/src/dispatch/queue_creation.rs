//! The calls that make queues, and the choice between a plain queue and an intercept queue.

use super::Dispatches;
use super::indices::ANY_INTERCEPT_QUEUE;
use super::intercept::InterceptQueue;
use super::intercept::flow_control::FlowControl;
use super::intercept::handler::handle_packets;
use super::plain::PlainQueue;
use super::queue::{Front, Queue};
use crate::process::{PerProcess, lock};
use crate::queue_request::Request;
use crate::rocm5::relay::Relay;
use crate::{linker, real};
use ringtrace_aql::SignalMemory;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::*;
use ringtrace_core::{can_allocate, warn};
use std::collections::HashMap;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// Registering a null handler with this as its data asks a copy of ringtrace below us whether it
/// already keeps the queue's hardware ring from filling. The runtime itself refuses a null handler.
const DO_YOU_PROTECT: usize = 0x7274_7265_6c61_793f;

/// An attribute of `hsa_system_get_info` that only a copy of ringtrace answers.
const ARE_YOU_RINGTRACE: u32 = 0x7274_723f;

/// About what our side of a queue takes for each of its slots.
const BYTES_PER_SLOT: usize = 256;

#[derive(Default)]
pub(super) struct Creation {
    /// The runtime is older than 6.0, whose intercept queues cannot bear a full hardware queue.
    needs_relay: AtomicBool,
    /// An earlier tool has hooked `hsa_queue_create` but not the intercept queues' entry, so it
    /// would see nothing of a queue that we made through that.
    earlier_tool_makes_queues: AtomicBool,
    /// A copy of ringtrace lies below us. On a plain queue it would not learn who launched what.
    has_copy_below: AtomicBool,
    /// How often each cooperative queue has been made. The runtime has one for all users of a GPU.
    cooperative_users: Mutex<HashMap<usize, usize>>,
}

impl Creation {
    pub(super) fn open(&self, table_version: u32) {
        self.needs_relay.store(table_version < 2, Relaxed);
        let holder = |function| linker::holder_of(real::saved(function).addr());
        let differ =
            holder(Function::hsa_queue_create) != holder(Function::hsa_amd_queue_intercept_create);
        self.earlier_tool_makes_queues.store(differ, Relaxed);
        // SAFETY: the runtime refuses the attribute, and a copy of ringtrace writes nothing.
        let answer = real::read::<u64>(|value| unsafe {
            real::hsa_system_get_info(ARE_YOU_RINGTRACE, value)
        });
        self.has_copy_below.store(answer.is_some(), Relaxed);
    }

    /// Counts one destruction, and returns whether the queue lives on.
    pub(super) fn has_other_users(&self, queue: QueuePtr) -> bool {
        let mut users = lock(&self.cooperative_users);
        let Some(count) = users.get_mut(&queue.addr()) else { return false };
        *count -= 1;
        if *count != 0 {
            return true;
        }
        users.remove(&queue.addr());
        false
    }

    pub(super) fn forget_all(&self) {
        lock(&self.cooperative_users).clear();
    }
}

/// What a new queue is to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Plain,
    Intercept,
    Untraced,
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable)
        .is_some_and(|value| !["", "0", "false"].iter().any(|off| value == *off))
}

fn user_wants_intercept_queues() -> bool {
    const VARIABLE: &str = "RINGTRACE_QUEUES";
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    if !["", "plain", "intercept"].iter().any(|known| value == *known) {
        warn(&format!("{VARIABLE} must be plain or intercept, so plain is used"));
    }
    value == "intercept"
}

/// With this switch HIP rings the hardware's doorbell itself, past either front end.
fn hip_rings_hardware_directly() -> bool {
    const SWITCH: &str = "DEBUG_CLR_DIRECT_DOORBELL";
    let is_on = is_set(SWITCH);
    if is_on {
        warn(&format!("kernels are not traced while {SWITCH} is set; unset it to see them"));
    }
    is_on
}

/// We change no packet that lies `in_device_memory`: nothing shows when the GPU would see that.
pub(super) fn choose(request: &Request, in_device_memory: bool) -> Choice {
    let choose = |dispatches: &Dispatches| {
        let avoids_plain = user_wants_intercept_queues()
            || in_device_memory
            || is_set("HSA_ALLOCATE_QUEUE_DEV_MEM");
        let prefers_intercept = dispatches.creation.has_copy_below.load(Relaxed)
            || dispatches.observer.get().is_some_and(|observer| observer.may_measure());
        if hip_rings_hardware_directly() {
            Choice::Untraced
        } else if (avoids_plain || prefers_intercept) && can_be_intercepted(request) {
            Choice::Intercept
        } else if avoids_plain {
            Choice::Untraced
        } else {
            Choice::Plain
        }
    };
    Dispatches::with(choose).unwrap_or(Choice::Untraced)
}

/// A cooperative queue is one that all its users share, and an intercept queue would own it.
fn can_be_intercepted(request: &Request) -> bool {
    request.kind != constant::QUEUE_TYPE_COOPERATIVE
        && real::has(Function::hsa_amd_queue_intercept_create)
}

/// Makes the queue as an intercept queue with our handler, if that can be done.
///
/// # Safety
/// The request is fit for `hsa_queue_create`.
pub(super) unsafe fn create_intercept_queue(request: Request) -> Option<QueuePtr> {
    let creation = &Dispatches::get()?.creation;
    // An earlier tool may answer with an intercept queue of its own, which we then share. With a
    // relay there is no need: that tool makes the queue behind it.
    let asks_earlier_tool =
        creation.earlier_tool_makes_queues.load(Relaxed) && !creation.needs_relay.load(Relaxed);
    let ways = [real::hsa_queue_create, real::hsa_amd_queue_intercept_create];
    for &create in &ways[usize::from(!asks_earlier_tool)..] {
        Dispatches::with(|dispatches| dispatches.unused_events.offer());
        let mut made: QueuePtr = ptr::null_mut();
        // SAFETY: the request is fit for either. After a success `made` is a queue that nobody has seen.
        unsafe {
            if request.send(create, (&raw mut made).cast()).is_ok() {
                if adopt_intercept_queue(request, made) {
                    return Some(made);
                }
                real::hsa_queue_destroy(made);
            }
        }
    }
    None
}

macro_rules! creators {
    ($($name:ident => $create:ident,)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub(crate) unsafe fn $name(
            agent: Agent, size: u32, kind: u32, callback: Ptr, data: Ptr, scratch: u32, lds: u32,
            queue: Ptr,
        ) -> Status {
            // SAFETY: both functions take the arguments of `hsa_queue_create`, and these are unchanged.
            unsafe { $create(Request { agent, size, kind, callback, data, scratch, lds }, queue) }
        }
    )*};
}

creators! {
    hsa_queue_create => create_for_program,
    hsa_amd_queue_intercept_create => create_for_tool,
}

/// # Safety
/// The request and `result` are fit for `hsa_queue_create`.
unsafe fn create_for_program(request: Request, result: Ptr) -> Status {
    let choice = if result.is_null() { Choice::Untraced } else { choose(&request, false) };
    let queue = result.cast::<QueuePtr>();
    // SAFETY: these are the program's own arguments. After a success `queue` holds a queue.
    unsafe {
        if choice == Choice::Intercept
            && let Some(made) = create_intercept_queue(request)
        {
            queue.write(made);
            return Status::SUCCESS;
        }
        // Whatever went wrong, the program gets the answer that it would have had without us.
        let status = request.send(real::hsa_queue_create, result);
        if status.is_ok() && choice == Choice::Plain {
            queue.write(adopt(request, queue.read()));
        }
        status
    }
}

/// Another tool makes the program's queues by an entry that bypasses `hsa_queue_create`.
///
/// # Safety
/// The request and `result` are fit for `hsa_queue_create`.
unsafe fn create_for_tool(request: Request, result: Ptr) -> Status {
    // SAFETY: these are the tool's own arguments. After a success `result` holds an unused queue.
    unsafe {
        let status = request.send(real::hsa_amd_queue_intercept_create, result);
        if status.is_ok()
            && can_be_intercepted(&request)
            && choose(&request, false) != Choice::Untraced
        {
            adopt_intercept_queue(request, result.cast::<QueuePtr>().read());
        }
        status
    }
}

/// Follows a queue that was asked for as a plain one. Returns the queue that the program is to get.
///
/// # Safety
/// `handle` has just been made for `request`.
pub(super) unsafe fn adopt(request: Request, handle: QueuePtr) -> QueuePtr {
    let Some(creation) = Dispatches::get().map(|dispatches| &dispatches.creation) else {
        return handle;
    };
    // SAFETY: the queue and its doorbell are live, and the program has not seen a new queue yet.
    unsafe {
        if SignalMemory::of((*handle).doorbell).is_hardware_doorbell() {
            adopt_plain_queue(request, handle);
        } else if !creation.needs_relay.load(Relaxed) {
            // An earlier tool has made it an intercept queue.
            adopt_intercept_queue(request, handle);
        } else if can_be_intercepted(&request)
            && let Some(ours) = create_intercept_queue(request)
        {
            // A relay would take that tool's packets past it, so its queue goes behind the relay.
            real::hsa_queue_destroy(handle);
            return ours;
        }
    }
    handle
}

/// Turns profiling on, which a GPU reads at a queue's first packet. Returns false if the queue
/// cannot be traced.
///
/// # Safety
/// `handle` is live.
unsafe fn prepare(handle: QueuePtr) -> bool {
    // SAFETY: the queue is live.
    unsafe {
        if !can_allocate(BYTES_PER_SLOT * (*handle).size as usize) {
            warn("the process is out of memory, so a queue's kernels are not traced");
            return false;
        }
        real::hsa_amd_profiling_set_profiler_enabled(handle, 1).is_ok()
    }
}

/// # Safety
/// `handle` has just been made for `request`, and the GPU reads it directly.
unsafe fn adopt_plain_queue(request: Request, handle: QueuePtr) {
    Dispatches::with(|dispatches| {
        // Held until the queue is listed, so that its second user launches nothing before that.
        let mut cooperative_users = None;
        if request.kind == constant::QUEUE_TYPE_COOPERATIVE {
            let users = cooperative_users.insert(lock(&dispatches.creation.cooperative_users));
            let count = users.entry(handle.addr()).or_default();
            *count += 1;
            if *count > 1 {
                return;
            }
        }
        // SAFETY: the queue is live.
        let (header, is_ready) = unsafe { (&*handle, prepare(handle)) };
        if is_ready {
            let front = Front::Plain(PlainQueue::new(header.size as usize));
            dispatches.add(&Arc::new(Queue::new(
                dispatches,
                &request,
                handle as u64,
                header,
                front,
            )));
        }
    });
}

/// Puts our handler on a queue. Returns whether that worked.
///
/// # Safety
/// `handle` is a new queue, made for `request`.
unsafe fn adopt_intercept_queue(request: Request, handle: QueuePtr) -> bool {
    // SAFETY: the queue is live and unused. The handler's data outlives it: see `hsa_queue_destroy`.
    let adopt = |dispatches: &'static Dispatches| unsafe {
        if !prepare(handle) {
            return false;
        }
        let question = ptr::without_provenance_mut(DO_YOU_PROTECT);
        let answer = real::hsa_amd_queue_intercept_register(handle, ptr::null_mut(), question);
        let (relay, flow) = if answer.is_ok() {
            (None, None)
        } else if dispatches.creation.needs_relay.load(Relaxed) {
            let Some(relay) = Relay::new(request, handle) else { return false };
            (Some(relay), None)
        } else {
            (None, Some(FlowControl::new(handle)))
        };
        let front = Front::Intercept(InterceptQueue::new((*handle).size as usize, relay, flow));
        let queue = Arc::new(Queue::new(dispatches, &request, handle as u64, &*handle, front));
        let data = Arc::as_ptr(&queue).cast_mut().cast();
        if !real::hsa_amd_queue_intercept_register(handle, handle_packets as Ptr, data).is_ok() {
            if let Some(relay) = queue.relay() {
                relay.destroy();
            }
            return false;
        }
        ANY_INTERCEPT_QUEUE.store(true, Relaxed);
        dispatches.add(&queue);
        true
    };
    Dispatches::with(adopt).unwrap_or(false)
}

pub(crate) unsafe fn hsa_amd_queue_intercept_register(
    queue: QueuePtr,
    handler: Ptr,
    data: Ptr,
) -> Status {
    // SAFETY: another tool's own call, on a live queue.
    unsafe {
        let ours = Dispatches::get().and_then(|dispatches| dispatches.find(queue));
        let is_question = handler.is_null() && data.addr() == DO_YOU_PROTECT;
        if is_question && ours.and_then(Queue::intercept).is_some() {
            return Status::SUCCESS;
        }
        real::hsa_amd_queue_intercept_register(queue, handler, data)
    }
}

pub(crate) unsafe fn hsa_system_get_info(attribute: u32, value: Ptr) -> Status {
    if attribute == ARE_YOU_RINGTRACE {
        return Status::SUCCESS;
    }
    // SAFETY: the program's own call.
    unsafe { real::hsa_system_get_info(attribute, value) }
}
