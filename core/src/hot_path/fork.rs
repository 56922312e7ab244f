//! A forked child abandons all that it inherits but the catalog, and starts afresh at its first
//! record.

use super::names::CatalogWriter;
use super::shared::Shared;
use super::thread;
use crate::process::malloc_lock::MallocLock;
use ringtrace_buffers::os::KeepErrno;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, TryLockError};
use std::time::{Duration, Instant};

/// The longest that a fork waits for the catalog. A signal handler may be forking under its lock.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(1);

thread_local! {
    static HELD_FOR_FORK: Cell<Option<ManuallyDrop<MutexGuard<'static, CatalogWriter>>>> =
        const { Cell::new(None) };
    static MALLOC_LOCK: Cell<Option<ManuallyDrop<MallocLock>>> = const { Cell::new(None) };
}

static RESTARTS: boxcar::Vec<Box<dyn Fn() + Send + Sync>> = boxcar::Vec::new();

/// Has each forked child call `restart` at its first record.
pub fn on_fork_child(restart: Box<dyn Fn() + Send + Sync>) {
    Shared::get();
    RESTARTS.push(restart);
}

/// Runs once in each process, when its [`Shared`] state has been made.
pub(super) fn on_first_use() {
    // The handlers, like this flag, are inherited by a forked child.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if REGISTERED.swap(true, Relaxed) {
        for (_, restart) in RESTARTS.iter() {
            restart();
        }
        return;
    }
    // SAFETY: the handlers are plain functions, and glibc forgets them if we are unloaded.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_forked_child)) };
}

/// A child inherits the catalog, in which a half-made entry would hide all later ones.
extern "C" fn before_fork() {
    let _errno = KeepErrno::save();
    let held = Shared::existing().and_then(lock_catalog);
    HELD_FOR_FORK.set(held.map(ManuallyDrop::new));
    // Second, since a thread may allocate while it has the catalog.
    MALLOC_LOCK.set(MallocLock::take().map(ManuallyDrop::new));
}

fn lock_catalog(shared: &Shared) -> Option<MutexGuard<'_, CatalogWriter>> {
    let start = Instant::now();
    loop {
        match shared.catalog_writer.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < CATALOG_TIMEOUT => {
                std::thread::sleep(Duration::from_micros(20));
            }
            held => return held.ok(),
        }
    }
}

extern "C" fn after_fork() {
    drop(MALLOC_LOCK.take().map(ManuallyDrop::into_inner));
    drop(HELD_FOR_FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_forked_child() {
    drop(MALLOC_LOCK.take().map(ManuallyDrop::into_inner));
    HELD_FOR_FORK.set(None);
    Shared::abandon();
    thread::abandon();
}
