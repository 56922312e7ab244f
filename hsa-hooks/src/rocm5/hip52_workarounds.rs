//! While a tool has a callback registered, HIP 5.2 times every command, and goes on timing those
//! of the streams made meanwhile. That mode has two faults that would hang the program. Later
//! releases fix both, and we do the same from outside.

use crate::real;
use ringtrace_aql::abi::{Ptr, Signal, Status, constant};
use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

const HELD_START: i64 = 2;

/// How many signals a stream starts with, less one.
const SPARE_SIGNALS: u64 = 31;

/// Where HIP's code lies, once we have given it a callback.
static AFFECTED: OnceLock<Range<usize>> = OnceLock::new();

/// HIP's handler for a host callback.
#[derive(Clone, Copy)]
struct Handler {
    function: unsafe extern "C-unwind" fn(i64, Ptr) -> bool,
    argument: Ptr,
    held: Signal,
}

thread_local!(static RUNNING: Cell<Option<Handler>> = const { Cell::new(None) });

pub(crate) fn switch_on(code: Range<usize>) {
    AFFECTED.get_or_init(|| code);
}

#[inline(always)]
pub(crate) fn are_on() -> bool {
    AFFECTED.get().is_some()
}

/// Each timed command takes the next of its stream's signals, and waits if that is still in use.
/// HIP adds signals when more packets are waiting than it has, which is too late: the 32nd launch
/// behind a running kernel would block. This load serves only that count, so we let it lag.
#[inline]
pub(crate) fn lagging_read_index(index: u64, error_callback: usize) -> u64 {
    let is_hips_queue = AFFECTED.get().is_some_and(|code| code.contains(&error_callback));
    // HIP only subtracts it from the write index, so it may wrap.
    if is_hips_queue { index.wrapping_sub(SPARE_SIGNALS) } else { index }
}

/// For a host callback, HIP holds the stream with a signal that starts at 2. The GPU takes it to 1,
/// and HIP's handler runs the callback and takes it to 0. But first the handler waits for all its
/// signals to be 0, this one included. So while the handler runs, a 1 in it reads as 0.
///
/// Registers the handler if it is that one, and returns `None` for any other.
///
/// # Safety
/// The arguments are fit for `hsa_amd_signal_async_handler`.
pub(crate) unsafe fn register_host_callback(
    signal: Signal,
    condition: u32,
    value: i64,
    function: Ptr,
    argument: Ptr,
) -> Option<Status> {
    if !AFFECTED.get()?.contains(&function.addr()) {
        return None;
    }
    let held = match RUNNING.get() {
        // A handler that finds earlier work unfinished registers itself again, on that work's signal.
        Some(running) if running.argument == argument => running.held,
        _ if condition == constant::SIGNAL_CONDITION_LT && value == HELD_START => signal,
        _ => return None,
    };
    // SAFETY: the program's own call, with `run` in front of its handler, which has that type.
    unsafe {
        let function =
            std::mem::transmute::<Ptr, unsafe extern "C-unwind" fn(i64, Ptr) -> bool>(function);
        let handler = Box::into_raw(Box::new(Handler { function, argument, held }));
        let status = real::hsa_amd_signal_async_handler(
            signal,
            condition,
            value,
            run as Ptr,
            handler.cast(),
        );
        if !status.is_ok() {
            drop(Box::from_raw(handler));
        }
        Some(status)
    }
}

unsafe extern "C-unwind" fn run(value: i64, boxed: *mut Handler) -> bool {
    // SAFETY: the box is the one that was registered, and the runtime forgets it after a false.
    unsafe {
        let handler = *boxed;
        let outer = RUNNING.replace(Some(handler));
        let again = (handler.function)(value, handler.argument);
        RUNNING.set(outer);
        if !again {
            drop(Box::from_raw(boxed));
        }
        again
    }
}

/// What a load of `signal` gives in place of its `value`: see [`register_host_callback`].
pub(crate) fn shown_value(signal: Signal, value: i64) -> i64 {
    let is_held = RUNNING.get().is_some_and(|running| running.held == signal);
    if value == 1 && is_held { 0 } else { value }
}
