//! The boundaries between the program's code, ours and a tracer's. No panic crosses them, and
//! `errno` is kept.

use super::names::{define, warn};
use super::snapshot::Snapshot;
use super::thread::{self, Thread};
use crate::catalog::Definition;
use crate::process::stderr;
use ringtrace_buffers::OffSwitch;
use ringtrace_buffers::os::KeepErrno;
use ringtrace_records::warnings::{INTERNAL_ERROR, OUT_OF_MEMORY};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static TRACING: OffSwitch = OffSwitch::new();

/// Relaxed, since it publishes nothing but itself.
static RAN_OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// Runs our own code at a C boundary. A panic gives `None` and switches tracing off for good.
#[inline(always)]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Option<R> {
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
        stderr::write_line(OUT_OF_MEMORY);
    }
}

/// Puts that warning in the catalog, where the allocator could not.
pub(crate) fn keep_memory_warning() {
    if RAN_OUT_OF_MEMORY.load(Relaxed) {
        define([Definition::Warning(OUT_OF_MEMORY.into())]);
    }
}

/// Makes the hooks follow `snapshot`, or nothing once tracing is off. The caller holds the
/// configuration lock.
pub(crate) fn announce(snapshot: &Snapshot) {
    TRACING.publish(|| snapshot.announce(), clear_interests);
}

pub(crate) fn clear_interests() {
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
    if let Some((thread, was_untraced)) = before {
        thread.untraced.set(was_untraced);
    }
    result
}

/// Runs `work` as if in a callback, because another copy of ringtrace has this thread in one.
pub fn run_as_callback(work: impl FnOnce()) {
    if let Some(thread) = thread::current() {
        run_callback(thread, work);
    }
}

/// Whether this thread is inside a tracer's callback, where waiting for others could deadlock.
pub fn in_callback() -> bool {
    thread::existing().is_some_and(|thread| thread.in_callback.get())
}

/// Whether the runtime calls that this thread makes now are ours or a tracer's.
pub fn is_untraced() -> bool {
    thread::existing().is_some_and(|thread| thread.untraced.get())
}
