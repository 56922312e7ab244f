//! The environment variables that configure the recorder. `docs/command.md` describes them.

/// The trace's folder. Without it nothing is recorded.
pub const OUTPUT: &str = "RINGTRACE_OUTPUT";
/// The categories to record.
pub const TRACE: &str = "RINGTRACE_TRACE";
/// With `1`, work gets the call stack of its thread.
pub const STACKS: &str = "RINGTRACE_STACKS";
/// `wait` or `drop`.
pub const ON_FULL: &str = "RINGTRACE_ON_FULL";
/// The size of each thread's ring, in KiB.
pub const RING_KIB: &str = "RINGTRACE_RING_KIB";
/// The most that may wait for a stalled disk, in KiB.
pub const SPILL_KIB: &str = "RINGTRACE_SPILL_KIB";
/// The tmpfs folder that holds rings.
pub const RING_DIR: &str = "RINGTRACE_RING_DIR";
/// With `1`, nothing is recorded until an attacher or ROCTx asks.
pub const PAUSED: &str = "RINGTRACE_PAUSED";
/// How long after the start recording begins.
pub const DELAY: &str = "RINGTRACE_DELAY";
/// How long it then lasts.
pub const DURATION: &str = "RINGTRACE_DURATION";
/// Internal, from the launcher: that start, in nanoseconds of `CLOCK_REALTIME`.
pub const STARTED: &str = "RINGTRACE_STARTED";
/// The size under which the trace's folder is kept.
pub const MAX_SIZE: &str = "RINGTRACE_MAX_SIZE";
/// A name that the processes of one run share.
pub const RUN: &str = "RINGTRACE_RUN";
/// Internal, from the launcher: a [`Measurement`](crate::Measurement).
pub const MEASURE: &str = "RINGTRACE_MEASURE";
/// Internal, from the launcher: its id, by which it knows its own processes from other ranks'.
pub const LAUNCH: &str = "RINGTRACE_LAUNCH";
/// Internal, from the launcher: a [`Schedule`](crate::Schedule), which counts from [`STARTED`].
pub const SCHEDULE: &str = "RINGTRACE_SCHEDULE";
/// Internal, from the launcher: if it is set, ROCTx's resumes and pauses nest.
pub const NESTED_RESUMES: &str = "RINGTRACE_NESTED_RESUMES";
/// Internal, from the launcher: the variables, with commas, that output files are named after.
pub const KEPT_VARIABLES: &str = "RINGTRACE_KEPT_VARIABLES";

/// A variable's value, or `None` if it is unset or empty. The error names the variable.
pub fn read<T>(name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    let text = value.to_string_lossy();
    parse(&text).map(Some).map_err(|problem| format!("{name} is {text:?}: {problem}"))
}
