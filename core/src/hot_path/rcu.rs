//! Read-copy-update: hooks read shared values inside short sections, and whoever takes a value
//! away waits until the sections that could have seen it have ended.

use super::thread;
use ringtrace_buffers::{Reader, Readers, Revocable};
use std::time::Instant;

/// Every thread that may be in a hook. All waits go through here, so that none waits for itself.
#[derive(Default)]
pub(crate) struct Rcu(Readers);

impl Rcu {
    pub(crate) fn join(&self) -> Reader {
        self.0.join()
    }

    /// Waits for the sections under way to end. Returns false if `deadline` came first.
    pub(crate) fn synchronize(&self, deadline: Option<Instant>) -> bool {
        abandon_interrupted_hook();
        self.0.wait(deadline)
    }

    /// Lets hooks use `value` until [`reclaim`].
    pub(crate) fn protect<T>(&self, value: T) -> Revocable<T> {
        Revocable::new(&self.0, value)
    }
}

/// Waits for the hooks that use `protected`, and gives its value to the first caller.
pub(crate) fn reclaim<T>(protected: &Revocable<T>) -> Option<T> {
    abandon_interrupted_hook();
    protected.take()
}

/// Outside a callback, only a signal handler can be in a section of this thread's, and it would
/// wait for itself. Many handlers call `exit`, which leads here.
fn abandon_interrupted_hook() {
    if let Some(thread) = thread::existing()
        && !thread.in_callback.get()
    {
        // SAFETY: the interrupted section never resumes: whatever waits also takes locks, so a
        // handler that returns may not call it.
        unsafe { thread.reader.abandon_section() };
    }
}
