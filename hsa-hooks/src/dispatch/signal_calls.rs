//! The calls that read, destroy, wait on or ask about the program's completion signals.

use super::Dispatches;
use super::forwarding::{any_owed, catch_up, catch_up_all};
use super::harvest::Effort;
use super::{to_system_tick, work_is_wanted};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::*;

pub(crate) unsafe fn hsa_signal_destroy(signal: Signal) -> Status {
    Dispatches::with(|dispatches| {
        if let Some(history) = dispatches.signals.known(signal) {
            history.end(signal);
        }
    });
    // SAFETY: the program's own call.
    unsafe { real::hsa_signal_destroy(signal) }
}

/// Where a barrier of ours completed the signal, the program still gets its kernel's times.
pub(crate) unsafe fn hsa_amd_profiling_get_dispatch_time(
    agent: Agent,
    signal: Signal,
    time: Ptr,
) -> Status {
    catch_up(signal);
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_amd_profiling_get_dispatch_time(agent, signal, time) };
    if !status.is_ok() {
        return status;
    }
    Dispatches::with(|dispatches| {
        let history = dispatches.signals.known(signal)?;
        if history.moved()?.in_flight != 0 {
            dispatches.harvest_all();
        }
        let ticks = history.moved()?.ticks?;
        // The end first: only it can move the runtime's fit of the two clocks.
        let end = to_system_tick(agent, ticks.end)?;
        let start = to_system_tick(agent, ticks.start)?;
        // SAFETY: the real call has just written the same type there.
        unsafe { time.cast::<Interval>().write(Interval { start, end }) };
        Some(())
    });
    status
}

/// A wait that has returned is the likeliest moment for kernels to have finished, and the last
/// before the program may crash on their results. A buffer's callback leaves them be: its thread
/// cannot wait for room, and would drop their records.
#[inline]
pub(crate) fn after_wait() {
    if work_is_wanted() && !ringtrace_core::in_callback() {
        Dispatches::with(|dispatches| dispatches.harvest(Effort::InPassing));
    }
}

macro_rules! waits {
    ($([$($name:ident)+] $signature:tt -> $result:ty;)*) => {$($(waits!(@one $name $signature $result);)+)*};
    (@one $name:ident ($($argument:ident: $type:ty),*) $result:ty) => {
        #[inline]
        pub(crate) unsafe fn $name($($argument: $type),*) -> $result {
            catch_up_all();
            // SAFETY: the program's own call.
            let result = unsafe { real::$name($($argument),*) };
            after_wait();
            result
        }
    };
}

waits! {
    [hsa_signal_wait_relaxed hsa_signal_wait_scacquire]
        (signal: Signal, condition: u32, value: i64, timeout: u64, hint: u32) -> i64;
    [hsa_signal_group_wait_any_relaxed hsa_signal_group_wait_any_scacquire]
        (group: Handle, conditions: Ptr, values: Ptr, hint: u32, signal: Ptr, value: Ptr) -> Status;
    [hsa_amd_signal_wait_any hsa_amd_signal_wait_all]
        (count: u32, signals: Ptr, conditions: Ptr, values: Ptr, timeout: u64, hint: u32, found: Ptr) -> u32;
}

// Adding and subtracting need no hook, since their order among completions does not matter.
macro_rules! readers {
    ($([$($name:ident)+] $arguments:tt -> $result:ty;)*) => {$($(readers!(@one $name $arguments $result);)+)*};
    (@one $name:ident ($($argument:ident),*) $result:ty) => {
        #[inline(always)]
        pub(crate) unsafe fn $name(signal: Signal, $($argument: i64),*) -> $result {
            #[cold]
            unsafe extern "C-unwind" fn caught_up(signal: Signal, $($argument: i64),*) -> $result {
                catch_up(signal);
                // SAFETY: the program's own call.
                unsafe { real::$name(signal, $($argument),*) }
            }
            // SAFETY: the program's own call.
            unsafe { if any_owed() { caught_up(signal, $($argument),*) } else { real::$name(signal, $($argument),*) } }
        }
    };
}

readers! {
    [hsa_signal_load_relaxed hsa_signal_load_scacquire] () -> i64;
    [hsa_signal_exchange_relaxed hsa_signal_exchange_scacquire hsa_signal_exchange_screlease
        hsa_signal_exchange_scacq_screl] (value) -> i64;
    [hsa_signal_cas_relaxed hsa_signal_cas_scacquire hsa_signal_cas_screlease
        hsa_signal_cas_scacq_screl] (expected, value) -> i64;
    [hsa_signal_and_relaxed hsa_signal_and_scacquire hsa_signal_and_screlease hsa_signal_and_scacq_screl
        hsa_signal_or_relaxed hsa_signal_or_scacquire hsa_signal_or_screlease hsa_signal_or_scacq_screl
        hsa_signal_xor_relaxed hsa_signal_xor_scacquire hsa_signal_xor_screlease hsa_signal_xor_scacq_screl]
        (value) -> ();
}

/// Notes that the program, or another process, can see the signal's value without calling us.
fn expose(signal: Signal) {
    Dispatches::with(|dispatches| dispatches.signals.history(signal).expose());
    catch_up(signal);
}

pub(crate) unsafe fn hsa_amd_signal_value_pointer(signal: Signal, pointer: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_amd_signal_value_pointer(signal, pointer) };
    if status.is_ok() {
        expose(signal);
    }
    status
}

pub(crate) unsafe fn hsa_amd_ipc_signal_create(signal: Signal, handle: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_amd_ipc_signal_create(signal, handle) };
    if status.is_ok() {
        expose(signal);
    }
    status
}

pub(crate) unsafe fn hsa_amd_ipc_signal_attach(handle: Ptr, signal: Ptr) -> Status {
    // SAFETY: the program's own call. After a success, `signal` points to one.
    unsafe {
        let status = real::hsa_amd_ipc_signal_attach(handle, signal);
        if status.is_ok() {
            expose(signal.cast::<Signal>().read());
        }
        status
    }
}
