//! While any tool has its callback, HIP 7.2 reports each graph launch from a signal's handler, and
//! reads the launch's stream to do so. But it marks the launch as complete first, so
//! `hipStreamDestroy` may have freed the stream by then, and the handler crashes.
//!
//! So a call that destroys something waits, at both its ends, for the handlers that are due.

use crate::process::lock;
use crate::real;
use ringtrace_aql::abi::{Ptr, Signal, Status};
use ringtrace_core::KeepErrno;
use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The longest wait, in case a handler needs something that the waiting thread holds.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// HIP's handlers run when their signal falls below this, but for those of host callbacks.
const PLAIN_START: i64 = 1;

/// Where HIP's code lies, once we have given it a callback.
static AFFECTED: OnceLock<Range<usize>> = OnceLock::new();

/// A handler that has not returned. It is boxed, and the runtime holds the box.
struct Handler {
    function: unsafe extern "C-unwind" fn(i64, Ptr) -> bool,
    argument: Ptr,
}

struct Pending {
    /// The address of its [`Handler`].
    id: usize,
    signal: Signal,
    is_host_callback: bool,
    is_running: bool,
}

static PENDING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());

pub(crate) fn switch_on(code: Range<usize>) {
    AFFECTED.get_or_init(|| code);
}

/// Registers a signal's handler, and follows it if it is HIP's.
///
/// # Safety
/// The arguments are fit for `hsa_amd_signal_async_handler`.
pub(crate) unsafe fn register_handler(
    signal: Signal,
    condition: u32,
    value: i64,
    function: Ptr,
    argument: Ptr,
) -> Status {
    // SAFETY: the program's own call, or that with `run` in front of its handler.
    let register = |function, argument| unsafe {
        real::hsa_amd_signal_async_handler(signal, condition, value, function, argument)
    };
    if !AFFECTED.get().is_some_and(|code| code.contains(&function.addr())) {
        return register(function, argument);
    }
    // SAFETY: this is the type of the runtime's handlers.
    let function = unsafe {
        std::mem::transmute::<Ptr, unsafe extern "C-unwind" fn(i64, Ptr) -> bool>(function)
    };
    let handler = Box::into_raw(Box::new(Handler { function, argument }));
    let is_host_callback = value != PLAIN_START;
    lock(&PENDING).push(Pending {
        id: handler.addr(),
        signal,
        is_host_callback,
        is_running: false,
    });
    let status = register(run as Ptr, handler.cast());
    if !status.is_ok() {
        // SAFETY: the runtime has refused the box.
        unsafe { retire(handler) };
    }
    status
}

unsafe extern "C-unwind" fn run(value: i64, handler: *mut Handler) -> bool {
    let set_running = |is_running| {
        if let Some(pending) = lock(&PENDING).iter_mut().find(|it| it.id == handler.addr()) {
            pending.is_running = is_running;
        }
    };
    set_running(true);
    // SAFETY: the box is the one that was registered, and the runtime forgets it after a false.
    unsafe {
        let again = ((*handler).function)(value, (*handler).argument);
        if again {
            set_running(false)
        } else {
            retire(handler)
        }
        again
    }
}

/// # Safety
/// `handler` is a box that nobody will use again.
unsafe fn retire(handler: *mut Handler) {
    lock(&PENDING).retain(|pending| pending.id != handler.addr());
    // SAFETY: `register_handler` made it.
    drop(unsafe { Box::from_raw(handler) });
}

/// Waits for HIP's handlers that are running, or whose signals have fallen.
#[cold]
pub(crate) fn wait_for_due_handlers() {
    if AFFECTED.get().is_none() {
        return;
    }
    let _errno = KeepErrno::save();
    // SAFETY: the runtime keeps a signal alive until its handler has returned.
    let has_fallen = |signal| unsafe { real::hsa_signal_load_relaxed(signal) } < PLAIN_START;
    let due: Vec<usize> = {
        let pending = lock(&PENDING);
        pending.iter().filter(|it| it.is_running || has_fallen(it.signal)).map(|it| it.id).collect()
    };
    let since = Instant::now();
    while since.elapsed() < MAX_WAIT {
        let pending = lock(&PENDING);
        // The program's own callback holds up all handlers, for as long as it likes.
        let is_held_up = pending.iter().any(|it| it.is_running && it.is_host_callback);
        let is_due =
            |it: &Pending| due.contains(&it.id) && (it.is_running || has_fallen(it.signal));
        if is_held_up || !pending.iter().any(is_due) {
            return;
        }
        drop(pending);
        std::thread::sleep(Duration::from_micros(20));
    }
}
