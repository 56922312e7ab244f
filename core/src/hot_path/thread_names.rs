//! Recording threads' names. Nothing tells us when one changes, so they are read at cold moments.

use super::emit::{can_emit, emit};
use super::interest::{Interest, interest};
use super::thread::Thread;
use crate::operations::thread_name::{END, SEEN};
use crate::wire::{self, Head};
use crate::{Kind, clock};
use ringtrace_buffers::os::KeepErrno;
use std::fs;

/// Records the name of each of the process's threads but ours.
pub(crate) fn record_running() {
    let Some(wanted) = interest(Kind::THREAD_NAME, SEEN).filter(|_| can_emit()) else { return };
    let _errno = KeepErrno::save();
    for entry in fs::read_dir("/proc/self/task").into_iter().flatten().flatten() {
        if let Some(id) = entry.file_name().to_str().and_then(|id| id.parse().ok())
            && let Ok(line) = fs::read(entry.path().join("comm"))
            && !line.starts_with(b"ringtrace-")
        {
            record(wanted, SEEN, id, line.strip_suffix(b"\n").unwrap_or(&line));
        }
    }
}

/// Records the name of the calling thread, which is ending.
pub(super) fn record_ending(thread: &Thread) {
    let Some(wanted) = interest(Kind::THREAD_NAME, END).filter(|_| !thread.untraced.get()) else {
        return;
    };
    let mut name = [0u8; 16];
    // SAFETY: the call writes a C string of at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    record(wanted, END, thread.id, name.split(|&byte| byte == 0).next().unwrap_or_default());
}

fn record(wanted: Interest, operation: u16, thread: u32, name: &[u8]) {
    let now = clock::now();
    let head = Head { thread, start: now, end: now, ..Head::new(Kind::THREAD_NAME, operation, 0) };
    emit(wanted, head, &wire::ThreadName::default(), name);
}
