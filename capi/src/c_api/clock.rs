//! The clock of every time that the library shows, and the raw ticks behind it.

use super::pointers::write_sized;
use super::status::{boundary, ringtrace_status_t};
use ringtrace::clock::{self, ClockSample, TickSource};

/// One moment on all three clocks.
#[repr(C)]
pub struct ringtrace_clock_sample_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The raw tick.
    pub tick: u64,
    /// CLOCK_BOOTTIME.
    pub boottime_ns: u64,
    /// CLOCK_REALTIME.
    pub realtime_ns: u64,
    /// A tick is a cycle of the processor's time-stamp counter, and not a nanosecond of CLOCK_BOOTTIME.
    pub ticks_are_tsc: bool,
}

impl From<ClockSample> for ringtrace_clock_sample_t {
    fn from(ClockSample { tick, boottime_ns, realtime_ns }: ClockSample) -> Self {
        let ticks_are_tsc = clock::tick_source() == TickSource::Tsc;
        Self { size: 0, tick, boottime_ns, realtime_ns, ticks_are_tsc }
    }
}

/// CLOCK_BOOTTIME now, in nanoseconds: the clock of every time in a record.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_now_ns() -> u64 {
    clock::boottime_ns()
}

/// Reads all three clocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_clock_sample(
    sample: *mut ringtrace_clock_sample_t,
) -> ringtrace_status_t {
    // SAFETY: `sample` is null or has the bytes that its size says.
    boundary(|| unsafe { write_sized(sample, clock::sample().into()) })
}
