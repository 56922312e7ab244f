//! How we behave in someone else's process: no panic escapes, and we speak only on stderr.

use crate::catalog::Definition;
use crate::service::Service;
use crate::snapshot::Snapshot;
use crate::thread::{self, Thread};
use ringtrace_buffers::OffSwitch;
use ringtrace_buffers::os::KeepErrno;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static TRACING: OffSwitch = OffSwitch::new();

/// Relaxed, since it publishes nothing but itself.
static RAN_OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

macro_rules! out_of_memory {
    () => {
        "the process is out of memory, so tracing is switched off and the rest of its run is \
         missing; raise its limit (ulimit -v)"
    };
}

const INTERNAL_ERROR: &str = "an internal error has switched tracing off; please report it";

/// The warnings which say that the rest of a process's run was not traced.
pub const SWITCHED_OFF_WARNINGS: [&str; 2] = [INTERNAL_ERROR, out_of_memory!()];

/// Runs our own code at a C boundary. A panic gives `None` and switches tracing off for good.
#[inline(always)]
pub fn contain<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).map_err(switch_off).ok()
}

#[cold]
fn switch_off(_panic: Box<dyn std::any::Any + Send>) {
    if TRACING.switch_off(clear_interests) {
        let _ = catch_unwind(|| warn(INTERNAL_ERROR));
    }
}

/// The same from inside the allocator, so it neither allocates nor takes a lock.
#[cold]
pub(crate) fn switch_off_for_memory() {
    if TRACING.switch_off(clear_interests) {
        RAN_OUT_OF_MEMORY.store(true, Relaxed);
        crate::stderr::write_line(concat!("ringtrace: ", out_of_memory!(), "\n"));
    }
}

/// Puts that warning in the catalog, where the allocator could not.
pub(crate) fn keep_memory_warning() {
    if RAN_OUT_OF_MEMORY.load(Relaxed) {
        crate::define([Definition::Warning(out_of_memory!().into())]);
    }
}

/// Makes the hooks follow `snapshot`, or nothing once tracing is off. The caller holds the
/// configuration lock.
pub(crate) fn announce(snapshot: &Snapshot) {
    TRACING.publish(|| snapshot.announce(), clear_interests);
}

fn clear_interests() {
    Snapshot::default().announce();
}

/// Runs a tracer's code with this thread's calls untraced. Returns false if it panicked.
pub(crate) fn run_callback(thread: &Thread, callback: impl FnOnce()) -> bool {
    let _errno = KeepErrno::save();
    let before = (thread.untraced.replace(true), thread.in_callback.replace(true));
    // The payload is leaked because its destructor could panic too.
    let returned = catch_unwind(AssertUnwindSafe(callback)).map_err(std::mem::forget).is_ok();
    thread.untraced.set(before.0);
    thread.in_callback.set(before.1);
    returned
}

/// Runs a tracer's code that holds up no hook, and so may flush, with this thread's calls untraced.
pub fn run_untraced(work: impl FnOnce()) -> std::thread::Result<()> {
    let _errno = KeepErrno::save();
    let before = thread::current().map(|thread| (thread, thread.untraced.replace(true)));
    let result = catch_unwind(AssertUnwindSafe(work));
    before.inspect(|(thread, before)| thread.untraced.set(*before));
    result
}

/// Whether this thread is inside a tracer's callback, where waiting for others could deadlock.
pub fn in_callback() -> bool {
    thread::existing().is_some_and(|thread| thread.in_callback.get())
}

/// Says `text` once: on stderr, and in the catalog so that traces keep it.
#[cold]
pub fn warn(text: &str) {
    let _errno = KeepErrno::save();
    let warning = Definition::Warning(text.to_owned());
    if Service::get().extend_catalog(|writer| writer.add(warning).1) {
        crate::stderr::write_line(&format!("ringtrace: {text}\n"));
    }
}

/// Keeps the library that holds this code loaded, since threads and hooks will point into it.
pub fn pin_library() {
    static PINNED: AtomicBool = AtomicBool::new(false);
    if PINNED.swap(true, Relaxed) {
        return;
    }
    let _errno = KeepErrno::save();
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves a C string in it when it succeeds.
    // `RTLD_NOLOAD` runs no constructor. In a main program nothing is found, and nothing is needed.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(PINNED.as_ptr().cast(), &mut info) != 0 {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        }
    }
}
