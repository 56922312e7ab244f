//! Ending the trace after every other exit handler and static destructor has run, and saving at
//! `_exit` what would not outlive the process.

use crate::output::Output;
use ringtrace::Context;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

/// The longest that the last flush may hold up the exit. The service's own has come before.
const PATIENCE: Duration = Duration::from_secs(2);

struct Recording {
    /// A forked child inherits all of this, and must leave it alone.
    pid: u32,
    context: Context,
    output: &'static Output,
}

/// Null, or a leaked box.
static RECORDING: AtomicPtr<Recording> = AtomicPtr::new(ptr::null_mut());

pub(crate) fn finish_at_exit(context: Context, output: &'static Output) {
    let recording = Box::new(Recording { pid: std::process::id(), context, output });
    // Pairs with the acquire in `recording`.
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

fn recording() -> Option<&'static Recording> {
    // SAFETY: a recording is never freed. The acquire pairs with the release in `finish_at_exit`.
    let recording = unsafe { RECORDING.load(Acquire).as_ref() };
    recording.filter(|it| it.pid == std::process::id())
}

extern "C" fn finish(_: *mut c_void) {
    let Some(recording) = recording() else { return };
    let _ = std::panic::catch_unwind(|| {
        let start = Instant::now();
        recording.output.finish(recording.context.flush(PATIENCE).is_ok());
        recording.output.code_objects.finish(PATIENCE.saturating_sub(start.elapsed()));
    });
}

/// The `_exit` that ours hides: libc's, or a sanitizer's. It is looked up as we are loaded, since
/// a signal handler may not call the loader.
static NEXT_EXIT: OnceLock<extern "C" fn(c_int) -> !> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static FIND_NEXT_EXIT: extern "C" fn() = find_next_exit;

extern "C" fn find_next_exit() {
    // SAFETY: the name is a C string, and any function of that name has this type.
    let next: Option<extern "C" fn(c_int) -> !> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"_exit".as_ptr())) };
    if let Some(next) = next {
        NEXT_EXIT.get_or_init(|| next);
    }
}

/// Python's workers end with this. It is safe in a signal handler and after `vfork`, as libc's is.
/// The unit tests' program keeps libc's.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
extern "C" fn _exit(status: c_int) -> ! {
    if let Some(recording) = recording() {
        recording.output.save_before_exit(status == 0);
    }
    if let Some(next) = NEXT_EXIT.get() {
        next(status);
    }
    loop {
        // SAFETY: the call takes only an integer.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[cfg(not(test))]
#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
