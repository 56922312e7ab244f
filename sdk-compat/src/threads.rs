//! Callback threads. The SDK promises that the buffers of one are never delivered at once, so each
//! is a lock that its buffers take to deliver; the threads themselves are ringtrace's flushers.

use crate::abi::{self, Data, Status, status};
use crate::boundary::{Outcome, entry, lock, required};
use crate::{buffer, registration};
use std::cell::Cell;
use std::sync::Mutex;

type Notice = unsafe extern "C-unwind" fn(u32, Data);

/// The thread of the buffers that are assigned none.
pub(crate) const DEFAULT: u64 = 0;

static DEFAULT_LOCK: Mutex<()> = Mutex::new(());

/// A created thread's handle is its index here, plus one.
static LOCKS: boxcar::Vec<Mutex<()>> = boxcar::Vec::new();

/// Whom to tell before a thread is started, and whom afterwards.
static NOTICES: boxcar::Vec<([Option<Notice>; 2], Data)> = boxcar::Vec::new();

thread_local!(static IS_DELIVERING: Cell<bool> = const { Cell::new(false) });

fn delivery_lock(thread: u64) -> Outcome<&'static Mutex<()>> {
    match thread {
        DEFAULT => Ok(&DEFAULT_LOCK),
        _ => LOCKS.get(thread as usize - 1).ok_or(status::ERROR_THREAD_NOT_FOUND),
    }
}

/// Whether this thread is in a buffer's callback.
pub(crate) fn is_delivering() -> bool {
    IS_DELIVERING.get()
}

pub(crate) fn with_delivery_lock(thread: u64, deliver: impl FnOnce()) {
    let _lock = delivery_lock(thread).map(lock);
    IS_DELIVERING.set(true);
    deliver();
    IS_DELIVERING.set(false);
}

/// Runs `start`, which starts a thread, between the clients' notices.
pub(crate) fn announced<R>(start: impl FnOnce() -> R) -> R {
    let tell = |moment: usize| {
        for (_, (notices, data)) in &NOTICES {
            let Some(notice) = notices[moment] else { continue };
            // SAFETY: it is the client's function, with its own data.
            unsafe { notice(abi::LIBRARY, *data) };
        }
    };
    tell(0);
    let started = start();
    tell(1);
    started
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_at_internal_thread_create(
    before: Option<Notice>,
    after: Option<Notice>,
    libraries: u32,
    data: Data,
) -> Status {
    entry(|| {
        if libraries & abi::LIBRARY != 0 {
            NOTICES.push(([before, after], data));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_callback_thread(thread: Option<&mut u64>) -> Status {
    entry(|| {
        let thread = required(thread)?;
        registration::unlocked()?;
        *thread = LOCKS.push(Mutex::new(())) as u64 + 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_assign_callback_thread(buffer: u64, thread: u64) -> Status {
    entry(|| {
        registration::unlocked()?;
        delivery_lock(thread)?;
        buffer::find(buffer).map(|buffer| buffer.assign(thread))
    })
}
