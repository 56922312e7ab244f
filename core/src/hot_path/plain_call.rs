//! The usual traced call, and no other: records for one buffer, no callbacks, and the TSC.
//! [`ActiveCall`](crate::ActiveCall) does the same for all cases, in a tenth more time.

use super::emit::emit_on;
use super::interest::Interest;
use super::thread::{self, Thread};
use crate::wire::{ApiCall, Head, flag};
use crate::{Kind, clock};

/// A call between its entry and its exit. If an exception unwinds through it, it leaves no record.
pub struct PlainCall {
    thread: &'static Thread,
    wanted: Interest,
    correlation: u64,
    parent: u64,
    start: u64,
}

impl PlainCall {
    /// Starts the clock. `None` if this is not the usual case.
    #[inline(always)]
    pub fn begin(wanted: Interest) -> Option<Self> {
        let thread =
            thread::existing().filter(|thread| wanted.is_plain() && !thread.untraced.get())?;
        let correlation = thread.new_correlation();
        let parent = thread.call.replace(correlation);
        Some(Self { thread, wanted, correlation, parent, start: clock::tsc() })
    }

    /// Stops the clock and writes the record.
    #[inline(always)]
    pub fn end(self, kind: Kind, operation: u16, result: Option<i64>) {
        let end = clock::tsc();
        let Self { thread, wanted, correlation, parent, start } = self;
        drop(self);
        let flags = if result.is_none() { flag::NO_RESULT } else { 0 };
        let head = thread.sign(Head::new(kind, operation, flags), correlation, start, end);
        emit_on(thread, wanted, head, &ApiCall { result: result.unwrap_or(0), parent }, &[]);
    }
}

impl Drop for PlainCall {
    #[inline(always)]
    fn drop(&mut self) {
        self.thread.call.set(self.parent);
    }
}
