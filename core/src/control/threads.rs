//! Starting our own threads.

use crate::hot_path::thread;
use crate::process::sanitizers;
use crate::{Error, catch_panic};
use ringtrace_buffers::{Flusher, os};

/// Starts one of our own threads: named, with signals blocked, and with its calls untraced.
pub fn spawn_untraced(name: &str, run: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    os::spawn(name, || {
        sanitizers::ignore_this_thread();
        if let Some(thread) = thread::current() {
            thread.untraced.set(true);
        }
        catch_panic(run);
    })
}

pub(super) fn spawn_flusher() -> Result<Flusher, Error> {
    // Otherwise a short program's exit would wait for the flusher to finish this.
    os::enable_asymmetric_fences_if_alone();
    Flusher::spawn("ringtrace-flush", || {
        sanitizers::ignore_this_thread();
        if let Some(thread) = thread::current() {
            thread.become_flusher();
        }
        os::enable_asymmetric_fences();
    })
    .map_err(|_| Error::OutOfResources("no thread could be started; raise the process limit"))
}
