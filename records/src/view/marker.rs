//! ROCTx calls.

use crate::Record;
use crate::operations::marker::{RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
use crate::wire::{self, flag};
use std::borrow::Cow;

/// One ROCTx call; [`Record::operation`] says which. It is an instant, so a range is two records
/// that share a [`range`](Self::range), and one that was never closed still has its first.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Marker<'a> {
    /// The program's bytes, which need not be UTF-8. Empty for a null message, and for a call that
    /// takes none, such as the end of a range.
    pub message: &'a [u8],
    /// The message had more than 4096 bytes, and was cut there or at the start of that character.
    pub truncated: bool,
    /// The range that it opens or closes, unique in the process. 0 for other calls, and for a pop
    /// with nothing to close.
    pub range: u64,
    /// The innermost pushed range of this thread that it lies in, or 0.
    pub outer_range: u64,
    /// What it names: a thread's id, an [`Agent::id`](crate::catalog::Agent::id), a HIP device's
    /// number or a stream's address. For a pause or resume, the thread's id, or 0 for all.
    pub subject: u64,
}

impl<'a> Marker<'a> {
    /// The message, with U+FFFD for whatever is not UTF-8.
    pub fn text(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.message)
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn marker(&self) -> Marker<'a> {
        let wire::Marker { id, outer } = self.fields();
        let (range, subject) = match self.operation() {
            RANGE_PUSH | RANGE_POP | RANGE_START | RANGE_STOP => (id, 0),
            _ => (0, id),
        };
        Marker {
            message: self.tail::<wire::Marker>(),
            truncated: self.has(flag::TRUNCATED),
            range,
            outer_range: outer,
            subject,
        }
    }
}
