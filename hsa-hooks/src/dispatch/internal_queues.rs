//! The runtime's own queues, on which its kernels make some copies.
//!
//! A GPU reads a queue's profiling bit at its first packet. The runtime sets the bit only when
//! copies are first timed, which is often later. So we set it as each such queue is made. The
//! runtime tells only one tool of that, so we stand in for it towards a second.

use super::Dispatches;
use crate::process::{PerProcess, lock};
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Agent, Ptr, QueuePtr, Status};
use std::ptr;
use std::sync::Mutex;

type Notifier = unsafe extern "C-unwind" fn(QueuePtr, Agent, Ptr);

#[derive(Clone, Copy, Default)]
enum Listeners {
    /// The runtime does not call us.
    #[default]
    Others,
    Us,
    /// With the address of the other tool's data.
    UsAndAnother(Notifier, usize),
}

#[derive(Default)]
pub(super) struct InternalQueues(Mutex<Listeners>);

impl InternalQueues {
    /// For a runtime that has just started.
    pub(super) fn listen(&self) {
        let ours = queue_was_made as Notifier as Ptr;
        let is_heard = real::has(Function::hsa_amd_runtime_queue_create_register)
            // SAFETY: the function has the signature that is expected, and needs no data.
            && unsafe { real::hsa_amd_runtime_queue_create_register(ours, ptr::null_mut()) }.is_ok();
        *lock(&self.0) = if is_heard { Listeners::Us } else { Listeners::Others };
    }
}

unsafe extern "C-unwind" fn queue_was_made(queue: QueuePtr, agent: Agent, _data: Ptr) {
    // SAFETY: the runtime has just made the queue.
    unsafe { real::hsa_amd_profiling_set_profiler_enabled(queue, 1) };
    let listeners = Dispatches::with(|dispatches| *lock(&dispatches.internal_queues.0));
    if let Some(Listeners::UsAndAnother(notify, data)) = listeners {
        // SAFETY: this is the call that the other tool asked the runtime for.
        unsafe { notify(queue, agent, ptr::with_exposed_provenance_mut(data)) };
    }
}

pub(crate) unsafe fn hsa_amd_runtime_queue_create_register(callback: Ptr, data: Ptr) -> Status {
    // SAFETY: another tool's own call, whose callback is null or a `Notifier`.
    let (status, notify) = unsafe {
        let status = real::hsa_amd_runtime_queue_create_register(callback, data);
        (status, std::mem::transmute::<Ptr, Option<Notifier>>(callback))
    };
    // Only a refusal because another tool has registered is ours to overrule.
    let (Status::ERROR, Some(notify)) = (status, notify) else { return status };
    let register = Dispatches::with(|dispatches| {
        let mut listeners = lock(&dispatches.internal_queues.0);
        let is_free = matches!(*listeners, Listeners::Us);
        if is_free {
            *listeners = Listeners::UsAndAnother(notify, data.expose_provenance());
        }
        is_free
    });
    if register == Some(true) { Status::SUCCESS } else { status }
}
