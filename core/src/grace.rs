//! Waiting until no hook can still be using something that was taken away.

use crate::thread;
use ringtrace_buffers::{Reader, Readers, Revocable};
use std::time::Instant;

/// Every thread that may be in a hook. All waits go through here, so that none waits for itself.
#[derive(Default)]
pub(crate) struct Hooks(Readers);

impl Hooks {
    pub(crate) fn join(&self) -> Reader {
        self.0.join()
    }

    /// Returns false if `deadline` came before the hooks under way had ended.
    pub(crate) fn outwait(&self, deadline: Option<Instant>) -> bool {
        abandon_interrupted_hook();
        self.0.wait(deadline)
    }

    /// Lends `value` to hooks until [`take_back`].
    pub(crate) fn lend<T>(&self, value: T) -> Revocable<T> {
        Revocable::new(&self.0, value)
    }
}

/// Outwaits the hooks that use `lent`, and gives it to the first caller.
pub(crate) fn take_back<T>(lent: &Revocable<T>) -> Option<T> {
    abandon_interrupted_hook();
    lent.take()
}

/// Outside a callback, only a signal handler can be in a section of this thread's, and it would
/// wait for itself. Many handlers call `exit`, which leads here.
fn abandon_interrupted_hook() {
    if let Some(thread) = thread::existing().filter(|thread| !thread.in_callback.get()) {
        // SAFETY: whatever waits also takes locks, so it is no call for a handler that returns.
        unsafe { thread.reader.abandon_section() };
    }
}
