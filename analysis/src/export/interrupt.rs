//! Letting an export remove its half-made files before a signal ends it.

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

/// A handler cannot be taken back, so these stay for the rest of the process.
static HANDLERS: LazyLock<Handlers> = LazyLock::new(Handlers::install);

/// signal-hook accesses both with `SeqCst`, and so do we.
#[derive(Default)]
struct Handlers {
    /// While it is set, a signal has its default effect at once.
    is_idle: Arc<AtomicBool>,
    /// The signal that came otherwise, or 0.
    caught: Arc<AtomicUsize>,
}

impl Handlers {
    fn install() -> Self {
        const CATCHABLE: &str = "these signals can be caught";
        let handlers = Self::default();
        // What `nohup` ignores stays ignored.
        for signal in [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)) {
            flag::register_conditional_default(signal, handlers.is_idle.clone()).expect(CATCHABLE);
            flag::register_usize(signal, handlers.caught.clone(), signal as usize)
                .expect(CATCHABLE);
        }
        // With any handler, a limit on file sizes becomes an ordinary error of `write`.
        flag::register(SIGXFSZ, Arc::default()).expect(CATCHABLE);
        handlers
    }
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`. With a null new action, the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Holds back the signals that ask us to stop. Dropping it lets one that came take its course.
pub(super) struct Deferred;

impl Deferred {
    pub(super) fn new() -> Self {
        HANDLERS.is_idle.store(false, SeqCst);
        Self
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        HANDLERS.is_idle.store(true, SeqCst);
        let signal = HANDLERS.caught.swap(0, SeqCst);
        if signal != 0 {
            drop(low_level::emulate_default_handler(signal as libc::c_int));
        }
    }
}

/// Fails once such a signal has come.
pub(super) fn check() -> Result<()> {
    ensure!(HANDLERS.caught.load(SeqCst) == 0, "interrupted");
    Ok(())
}
