//! The calls that reuse, destroy, wait on or ask about the program's completion signals.

use super::Dispatches;
use super::harvest::Effort;
use super::{to_system_tick, work_is_wanted};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::*;

pub(crate) unsafe fn hsa_signal_destroy(signal: Signal) -> Status {
    Dispatches::with(|dispatches| {
        dispatches.signals.known(signal).map(|history| history.end(signal))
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
