//! Marker records, and each thread's stack of pushed ranges. The stack is kept whether or not
//! anything is traced, so that tracing can start and stop inside a range.

use super::emit::emit_on;
use super::thread::{self, Thread};
use crate::catalog::ArgumentType;
use crate::operations::marker::{RANGE_POP, RANGE_PUSH};
use crate::wire::{self, Head, MAX_MESSAGE, flag};
use crate::{ActiveCall, KeepErrno, Kind, Scope, clock, interest};

/// Ranges that are pushed deeper than this are recorded, but their pops name no range.
const MAX_DEPTH: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct Ranges {
    /// For each open range, the one around it.
    outer: Vec<u64>,
    too_deep: u64,
}

impl Ranges {
    /// Makes space for one more, unless the limit has been reached.
    #[cold]
    fn grow(&mut self) -> bool {
        let _errno = KeepErrno::save();
        let depth = self.outer.len();
        self.outer.reserve_exact(depth.max(16).min(MAX_DEPTH - depth));
        depth < MAX_DEPTH
    }
}

/// One ROCTx call.
pub struct Marker<'a, M> {
    /// Its arguments, for callbacks.
    pub arguments: &'a [u64],
    /// What it returns, if that is known.
    pub result: Option<i64>,
    /// Gives at least the first [`MAX_MESSAGE`] + 1 bytes. It is called only for a record.
    pub message: M,
}

impl<'a, M: FnOnce() -> &'a [u8]> Marker<'a, M> {
    /// Records a call that leaves the stack as it is. `id` is as in [`wire::Marker`].
    #[inline]
    pub fn record(self, operation: u16, id: u64) {
        if interest(Kind::MARKER_API, operation).is_some()
            && let Some(thread) = thread::current()
        {
            self.write(thread, operation, id, thread.scope.get().range);
        }
    }

    /// Opens a range on this thread.
    #[inline(always)]
    pub fn push(self) {
        let Some(thread) = thread::current() else { return };
        let (id, outer) = (thread.new_correlation(), thread.scope.get().range);
        // Only a signal handler finds it busy, and then so does its pop.
        if let Ok(mut ranges) = thread.ranges.try_borrow_mut() {
            if ranges.outer.len() < ranges.outer.capacity() || ranges.grow() {
                ranges.outer.push(outer);
                enter(thread, id);
            } else {
                ranges.too_deep += 1;
            }
        }
        self.write(thread, RANGE_PUSH, id, outer);
    }

    /// Closes this thread's innermost range, if it has one.
    #[inline(always)]
    pub fn pop(self) {
        let Some(thread) = thread::current() else { return };
        let mut id = 0;
        if let Ok(mut ranges) = thread.ranges.try_borrow_mut() {
            if ranges.too_deep != 0 {
                ranges.too_deep -= 1;
            } else if let Some(outer) = ranges.outer.pop() {
                id = enter(thread, outer);
            }
        }
        self.write(thread, RANGE_POP, id, thread.scope.get().range);
    }

    /// The usual case, as [`PlainCall`](crate::PlainCall) is for calls, needs no [`ActiveCall`].
    #[inline(always)]
    fn write(self, thread: &Thread, operation: u16, id: u64, outer: u64) {
        let Some(wanted) = interest(Kind::MARKER_API, operation) else { return };
        let fields = wire::Marker { id, outer };
        if !wanted.is_plain() || thread.untraced.get() {
            return self.write_as_call(operation, fields);
        }
        let (tick, (message, flags)) = (clock::tsc(), cut((self.message)()));
        let blank = Head::new(Kind::MARKER_API, operation, flags);
        let head = thread.sign(blank, thread.new_correlation(), tick, tick);
        emit_on(thread, wanted, head, &fields, message);
    }

    #[cold]
    #[inline(never)]
    fn write_as_call(self, operation: u16, fields: wire::Marker) {
        let _errno = KeepErrno::save();
        let Self { arguments, result, message } = self;
        let Some(call) = ActiveCall::begin(Kind::MARKER_API, operation, arguments) else { return };
        let (message, flags) = cut(message());
        call.end_at_once(arguments, result, flags, &fields, message);
    }
}

/// Makes `range` the thread's innermost, and returns the one that was.
#[inline]
fn enter(thread: &Thread, range: u64) -> u64 {
    thread.scope.replace(Scope { range, ..thread.scope.get() }).range
}

/// What a record keeps of a message, and its flags. A UTF-8 character is not cut in two.
#[inline]
fn cut(message: &[u8]) -> (&[u8], u16) {
    if message.len() <= MAX_MESSAGE {
        return (message, 0);
    }
    let boundary = (MAX_MESSAGE - 3..=MAX_MESSAGE).rfind(|&at| message[at] & 0xc0 != 0x80);
    (&message[..boundary.unwrap_or(MAX_MESSAGE)], flag::TRUNCATED)
}

/// An operation's arguments, named as in `roctx.h`.
pub(crate) fn arguments(operation: u16) -> &'static [(&'static str, ArgumentType)] {
    use crate::operations::marker::*;
    use ArgumentType::{Pointer, Signed, Text, Unsigned};
    match operation {
        MARK | RANGE_PUSH | RANGE_START => &[("message", Text)],
        RANGE_STOP => &[("id", Unsigned(8))],
        PAUSE | RESUME => &[("tid", Unsigned(8))],
        NAME_THREAD => &[("name", Text)],
        NAME_AGENT => &[("name", Text), ("agent", Pointer)],
        NAME_DEVICE => &[("name", Text), ("device_id", Signed(4))],
        NAME_STREAM => &[("name", Text), ("stream", Pointer)],
        _ => &[],
    }
}
