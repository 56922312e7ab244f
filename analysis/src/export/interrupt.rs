//! Letting an export remove its half-made files before a signal ends it.

use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// Relaxed, since it publishes nothing but itself.
static CAUGHT: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: libc::c_int) {
    CAUGHT.store(signal, Relaxed);
}

/// Holds back the signals that ask us to stop. Dropping it lets one that came take its course.
pub(super) struct Deferred(Vec<(libc::c_int, libc::sighandler_t)>);

impl Deferred {
    pub(super) fn new() -> Self {
        let note = note as extern "C" fn(libc::c_int) as libc::sighandler_t;
        let stops = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].map(|signal| (signal, note));
        // Ignored, a file size limit becomes an ordinary error of `write`.
        let wanted = stops.into_iter().chain([(libc::SIGXFSZ, libc::SIG_IGN)]);
        let replace = |(signal, handler)| {
            let before = set(signal, libc::SIG_IGN);
            // What `nohup` ignores stays ignored.
            if before != libc::SIG_IGN {
                set(signal, handler);
            }
            (signal, before)
        };
        Self(wanted.map(replace).collect())
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        for &(signal, before) in &self.0 {
            set(signal, before);
        }
        if let signal @ 1.. = CAUGHT.swap(0, Relaxed) {
            // SAFETY: `raise` has no preconditions.
            unsafe { libc::raise(signal) };
        }
    }
}

fn set(signal: libc::c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the handler is `SIG_IGN`, an earlier one, or `note`, which only stores to an atomic.
    unsafe { libc::signal(signal, handler) }
}

/// Fails once such a signal has come.
pub(super) fn check() -> Result<()> {
    ensure!(CAUGHT.load(Relaxed) == 0, "interrupted");
    Ok(())
}
