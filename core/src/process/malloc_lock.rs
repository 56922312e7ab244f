//! Keeps our threads out of a sanitizer's `malloc` while the program forks. The C library's has
//! fork handlers of its own. GCC 12's AddressSanitizer has none, so a child would inherit a lock
//! that nobody releases.

use super::sanitizers::has_leak_sanitizer;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// After this long the lock is taken from its owner, which may be waiting for the taker.
const PATIENCE: Duration = Duration::from_secs(1);

/// The `pthread_t` of the thread that holds the lock, or 0.
static OWNER: AtomicUsize = AtomicUsize::new(0);

/// Releases the lock when it is dropped.
pub(crate) struct MallocLock(());

impl MallocLock {
    /// `None` if there is no such sanitizer, or if this thread has the lock already.
    #[inline]
    pub(crate) fn take() -> Option<Self> {
        if has_leak_sanitizer() { Self::wait() } else { None }
    }

    #[cold]
    fn wait() -> Option<Self> {
        // SAFETY: it has no preconditions.
        let this_thread = unsafe { libc::pthread_self() } as usize;
        let start = Instant::now();
        // Pairs with the store in `drop`.
        while let Err(owner) = OWNER.compare_exchange(0, this_thread, Acquire, Relaxed) {
            if owner == this_thread {
                return None;
            }
            if start.elapsed() > PATIENCE {
                OWNER.store(this_thread, Relaxed);
                break;
            }
            std::thread::yield_now();
        }
        Some(Self(()))
    }
}

impl Drop for MallocLock {
    fn drop(&mut self) {
        // Pairs with the exchange in `wait`.
        OWNER.store(0, Release);
    }
}
