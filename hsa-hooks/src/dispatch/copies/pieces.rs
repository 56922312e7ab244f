//! HIP may make one call's copy in several pieces, as when it stages pageable memory. Each piece
//! gets a record, and all but the first are marked, so that the copy is counted once.

use ringtrace_core::wire::flag;
use ringtrace_core::{Origin, clock, origin};
use std::cell::Cell;

/// The HIP call for one copy that a thread is in.
#[derive(Clone, Copy)]
struct Call {
    began: u64,
    /// A bit for each direction that a piece has had. A copy through the host has two.
    directions: u32,
}

thread_local!(static CALL: Cell<Option<Call>> = const { Cell::new(None) });

/// While this lives, its thread's transfers are pieces of one copy.
pub(crate) struct OneCopy(());

impl OneCopy {
    pub(crate) fn begin() -> Self {
        CALL.set(Some(Call { began: clock::now(), directions: 0 }));
        Self(())
    }
}

impl Drop for OneCopy {
    fn drop(&mut self) {
        CALL.set(None);
    }
}

/// The flag for the record of a transfer that comes from `from`.
pub(crate) fn flag_for(from: &Origin, direction: u16) -> u16 {
    let Some(mut call) = CALL.get() else { return 0 };
    // A queue's handler also sees other threads' kernels, and those that were held back.
    if from.tick < call.began || from.thread != origin().thread {
        return 0;
    }
    let is_first = call.directions & (1 << direction) == 0;
    call.directions |= 1 << direction;
    CALL.set(Some(call));
    if is_first { 0 } else { flag::CONTINUED }
}
