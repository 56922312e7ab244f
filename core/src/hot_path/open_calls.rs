//! The HIP and RCCL calls that threads are in, for another thread to look at now and then.
//!
//! A call gets its record only when it returns, so nothing else shows one that never does.

use super::shared::Shared;
use crate::Kind;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A call that a thread has not left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenCall {
    /// The thread's id.
    pub thread: u32,
    /// Which API.
    pub kind: Kind,
    /// Which function of it.
    pub operation: u16,
    /// The id that its record will have.
    pub correlation: u64,
}

/// One thread's innermost traced call of one API. Only that thread writes it. It is all relaxed: a
/// look just as a call begins may get the function of its neighbour, and the next look is right.
#[derive(Default)]
pub(crate) struct CurrentCall {
    correlation: AtomicU64,
    operation: AtomicU16,
}

impl CurrentCall {
    /// The call's correlation id, or 0.
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.correlation.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn set(&self, correlation: u64) {
        self.correlation.store(correlation, Relaxed);
    }

    /// Returns the id of the call that this one is made in, or 0.
    #[inline(always)]
    pub(crate) fn enter(&self, correlation: u64, operation: u16) -> u64 {
        let outer = self.get();
        self.operation.store(operation, Relaxed);
        self.set(correlation);
        outer
    }
}

/// Shows an RCCL call as open until it is dropped.
pub struct OpenRcclCall(pub(super) &'static CurrentCall);

impl Drop for OpenRcclCall {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set(0);
    }
}

struct Entry {
    thread: u32,
    calls: [(Kind, NonNull<CurrentCall>); 2],
}

// SAFETY: it points only to atomics.
unsafe impl Send for Entry {}

/// The calls of every thread that has state.
#[derive(Default)]
pub(crate) struct Threads(Mutex<Vec<Entry>>);

impl Threads {
    /// # Safety
    /// Both calls stay where they are until [`remove`](Self::remove) has been called for `thread`.
    pub(super) unsafe fn add(&self, thread: u32, rccl: &CurrentCall, hip: &CurrentCall) {
        let calls = [(Kind::RCCL_API, rccl.into()), (Kind::HIP_API, hip.into())];
        self.entries().push(Entry { thread, calls });
    }

    pub(super) fn remove(&self, thread: u32) {
        self.entries().retain(|entry| entry.thread != thread);
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The traced calls that are under way. A thread's RCCL call comes before the HIP call inside it.
pub fn open_calls() -> Vec<OpenCall> {
    let mut open = Vec::new();
    for Entry { thread, calls } in Shared::get().threads.entries().iter() {
        for &(kind, call) in calls {
            // SAFETY: a thread's entry is removed, under this lock, before its state is freed.
            let call = unsafe { call.as_ref() };
            if let correlation @ 1.. = call.get() {
                let operation = call.operation.load(Relaxed);
                open.push(OpenCall { thread: *thread, kind, operation, correlation });
            }
        }
    }
    open
}
