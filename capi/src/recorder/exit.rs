//! Ending the trace after every other exit handler and static destructor has run.

use super::output::Output;
use ringtrace::Context;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

/// The longest that the last writes may hold up the exit. The service's flush has come before.
const PATIENCE: Duration = Duration::from_secs(2);

struct Recording {
    /// A forked child inherits all of this, and must leave it alone.
    pid: u32,
    context: Context,
    output: &'static Output,
}

/// Null, or a leaked box.
static RECORDING: AtomicPtr<Recording> = AtomicPtr::new(ptr::null_mut());

pub(super) fn finish_at_exit(context: Context, output: &'static Output) {
    let recording = Box::new(Recording { pid: std::process::id(), context, output });
    // Pairs with the acquire in `finish`.
    RECORDING.store(Box::into_raw(recording), Release);
}

/// The loader runs libraries' destructors from within one exit handler. A handler that is
/// registered meanwhile, and belongs to no library, runs after all of them.
#[used]
#[unsafe(link_section = ".fini_array")]
static REGISTER: extern "C" fn() = register;

extern "C" fn register() {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            library: *mut c_void,
        ) -> c_int;
    }
    // SAFETY: the library is linked with `nodelete`, so the handler stays mapped.
    unsafe { __cxa_atexit(finish, ptr::null_mut(), ptr::null_mut()) };
}

extern "C" fn finish(_: *mut c_void) {
    // SAFETY: a recording is never freed. The acquire pairs with the release in `finish_at_exit`.
    let recording = unsafe { RECORDING.load(Acquire).as_ref() };
    let Some(recording) = recording.filter(|it| it.pid == std::process::id()) else { return };
    let _ = std::panic::catch_unwind(|| {
        let start = Instant::now();
        recording.output.finish(recording.context.flush(PATIENCE).is_ok());
        recording.output.code_objects.finish(PATIENCE.saturating_sub(start.elapsed()));
    });
}
