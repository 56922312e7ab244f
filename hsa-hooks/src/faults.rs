//! Recording a GPU's faults before the runtime aborts the program for them.
//!
//! The runtime reports a fault of a whole GPU to its handlers of system events, and a queue's error
//! to that queue's callback. Ours record it, and leave the outcome to the runtime and the program.

use crate::agents::Agents;
use crate::process::{PerProcess, lock};
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Agent, Ptr, QueuePtr, Status};
use ringtrace_core::operations::fault::*;
use ringtrace_core::{
    KeepErrno, Kind, catch_panic, control, emit, interest, live_catalog, own_origin, wire,
};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::ptr;
use std::sync::Mutex;
use std::time::Duration;

/// The longest that tracers may hold up the abort.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Any other handler's success still counts.
const NOT_HANDLED: Status = Status::ERROR;

/// A `hsa_amd_event_t`, whose three forms all begin with an agent.
#[repr(C)]
struct SystemEvent {
    event_type: u32,
    agent: Agent,
    /// An address or, in its upper half, the cause of a reset.
    detail: u64,
    /// Only where there is an address.
    reasons: u32,
}

/// By bit.
const FAULT_REASONS: &[(u32, &str)] = &[
    (0, "page not present"),
    (1, "write to a read-only page"),
    (2, "page not executable"),
    (3, "page is for the host only"),
    (4, "DRAM ECC error"),
    (6, "SRAM ECC error"),
    (31, "GPU reset after a hang"),
    (5, "the address may be inexact"),
];
const RESET_REASONS: &[(u32, &str)] = &[(0, "GPU hang"), (1, "ECC error")];
const MEMORY_ERROR_REASONS: &[(u32, &str)] = &[(0, "memory in use")];

/// For each runtime that starts.
pub(crate) fn install() {
    if real::has(Function::hsa_amd_register_system_event_handler) {
        // SAFETY: the handler has the signature that the function expects.
        unsafe { real::hsa_amd_register_system_event_handler(on_event as Ptr, ptr::null_mut()) };
    }
}

unsafe extern "C" fn on_event(event: *const SystemEvent, _: Ptr) -> Status {
    let _errno = KeepErrno::save();
    catch_panic(|| {
        // SAFETY: the runtime lends the event, and has filled in the fields of its form.
        let (operation, address, code, names) = unsafe {
            match (*event).event_type {
                0 => (MEMORY_FAULT, (*event).detail, (*event).reasons, FAULT_REASONS),
                1 => (HARDWARE_EXCEPTION, 0, ((*event).detail >> 32) as u32, RESET_REASONS),
                2 => (MEMORY_ERROR, (*event).detail, (*event).reasons, MEMORY_ERROR_REASONS),
                _ => return,
            }
        };
        let reasons = names.iter().filter(|(bit, _)| code >> bit & 1 != 0).map(|(_, name)| *name);
        // SAFETY: each of those forms has an agent.
        let agent = agent_id(unsafe { (*event).agent });
        let fields = wire::Fault { address, code, agent, ..Default::default() };
        record(operation, fields, &reasons.collect::<Vec<_>>().join(", "));
    });
    NOT_HANDLED
}

/// A queue's error callback as the program gave it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ErrorCallback {
    agent: u64,
    function: usize,
    data: usize,
}

/// The error callback and data to give the runtime for a new queue, in place of the program's.
pub(crate) fn watch_queue(agent: Agent, function: Ptr, data: Ptr) -> (Ptr, Ptr) {
    // Never freed, since an error may be reported while its queue is destroyed. Programs reuse the
    // few that they have.
    static CALLBACKS: Mutex<BTreeMap<ErrorCallback, &ErrorCallback>> = Mutex::new(BTreeMap::new());
    let theirs = ErrorCallback {
        agent: agent.0,
        function: function.expose_provenance(),
        data: data.expose_provenance(),
    };
    // In a forked child there are no agents, and the lock may be held for ever.
    let kept = Agents::with(|_| {
        *lock(&CALLBACKS).entry(theirs).or_insert_with(|| Box::leak(Box::new(theirs)))
    });
    match kept {
        Some(kept) => (on_queue_error as Ptr, ptr::from_ref(kept).cast_mut().cast()),
        None => (function, data),
    }
}

unsafe extern "C-unwind" fn on_queue_error(
    status: Status,
    queue: QueuePtr,
    theirs: &ErrorCallback,
) {
    type Callback = unsafe extern "C-unwind" fn(Status, QueuePtr, usize);
    let errno = KeepErrno::save();
    catch_panic(|| {
        let agent = agent_id(Agent(theirs.agent));
        // SAFETY: the runtime passes the queue, which is live during the callback.
        let hsa_id = unsafe { queue.as_ref() }.map(|queue| queue.id);
        let queues = (1..).map_while(|id| live_catalog().queue(id));
        let ours = queues.filter(|it| it.agent == agent && Some(it.hsa_id) == hsa_id).last();
        let queue = ours.map_or(0, |queue| queue.id);
        let fields = wire::Fault { code: status.0, queue, agent, ..Default::default() };
        record(QUEUE_ERROR, fields, &describe(status));
    });
    drop(errno);
    // SAFETY: the program gave null, or a function of this type.
    match unsafe { std::mem::transmute::<usize, Option<Callback>>(theirs.function) } {
        // SAFETY: these are the runtime's arguments, with the data that the program gave.
        Some(callback) => unsafe { callback(status, queue, theirs.data) },
        None => act_as_runtime(status, queue),
    }
}

/// What the runtime does for a queue that has no callback, down to its message.
fn act_as_runtime(status: Status, queue: QueuePtr) {
    if std::env::var_os("HSA_ENABLE_QUEUE_FAULT_MESSAGE").is_some_and(|value| value == "0") {
        return;
    }
    let text =
        format!("Queue at {queue:p} inactivated due to async error:\n\t{}\n", describe(status));
    let _ = std::io::stderr().write_all(text.as_bytes());
    std::process::abort();
}

fn describe(status: Status) -> String {
    // SAFETY: the result is a pointer.
    let text = real::read::<usize>(|text| unsafe { real::hsa_status_string(status, text) });
    let Some(text @ 1..) = text else { return "UNKNOWN ERROR".into() };
    // SAFETY: the runtime's texts are constant C strings.
    unsafe { CStr::from_ptr(ptr::with_exposed_provenance::<c_char>(text)) }.to_string_lossy().into()
}

fn agent_id(agent: Agent) -> u32 {
    Agents::get().and_then(|agents| agents.find(agent)).map_or(0, |agent| agent.id)
}

fn record(operation: u16, fields: wire::Fault, reason: &str) {
    let Some(wanted) = interest(Kind::FAULT, operation) else { return };
    emit(wanted, own_origin().head(Kind::FAULT, operation, 0), &fields, reason.as_bytes());
    // This also collects the kernels that have finished, which would otherwise seem to be running.
    let _ = control::flush_all(FLUSH_TIMEOUT);
}
