//! The GPU code that the program has loaded: executables, their code objects, and their kernels.
//!
//! The registry is kept whether or not any context runs, so a tracer that comes late finds it
//! whole.
//!
//! ```
//! use ringtrace::code_objects::{self, Change};
//!
//! let watcher = code_objects::watch(|change, executable| {
//!     for loaded in executable.code_objects.iter().filter(|_| change == Change::Created) {
//!         eprintln!("{} has {} kernels", loaded.uri, loaded.kernels.len());
//!     }
//! });
//! watcher.remove();
//! ```

mod history;

pub use history::History;

use crate::sharing::{callbacks, other_host, untraced_by_host};
use ringtrace_hsa_hooks::code_objects::Registry;
pub use ringtrace_hsa_hooks::code_objects::{Change, Executable, KernelSymbol, LoadedCodeObject};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};

/// This copy's registry. A guest's mirrors the host's from its first use in each process.
pub(crate) fn registry() -> &'static Registry {
    static MIRRORING_PID: AtomicU32 = AtomicU32::new(0);
    static SET_UP: Mutex<()> = Mutex::new(());
    // The acquires pair with the release below: the executables that exist have been listed.
    if let Some(host) = other_host()
        && MIRRORING_PID.load(Acquire) != std::process::id()
    {
        let _lock = SET_UP.lock().unwrap_or_else(PoisonError::into_inner);
        if MIRRORING_PID.load(Acquire) != std::process::id() {
            let _ = host.watch_executables(callbacks::registry_mirror());
            MIRRORING_PID.store(std::process::id(), Release);
        }
    }
    Registry::get()
}

/// Calls `visit` with each live executable, oldest first. An executable is not destroyed while it
/// is being visited. No lock is held in `visit`, and the runtime calls that it makes are untraced.
pub fn for_each(visit: impl FnMut(&Executable)) {
    untraced_by_host(|| registry().for_each(visit));
}

/// The loaded code object with this `hsa_loaded_code_object_t`. It is found from its executable's
/// freeze until the last [`Change::Destroyed`] callback has returned.
pub fn find(handle: u64) -> Option<Arc<LoadedCodeObject>> {
    registry().find(handle)
}

/// The kernel that packets now name by `kernel_object`, and the code object that holds it.
pub fn find_kernel(kernel_object: u64) -> Option<(Arc<LoadedCodeObject>, KernelSymbol)> {
    registry().find_kernel(kernel_object)
}

/// Adds a callback, which gets [`Change::Created`] exactly once for each executable: now for those
/// that exist, and from then on inside each freeze. It gets [`Change::Destroyed`] for those alone,
/// once the executable is off the list and before the runtime destroys it.
///
/// `Created` goes to callbacks in the order of their adding, and `Destroyed` in reverse. A destroy
/// waits for a `Created` that is under way, so the handles are valid in both; only for an
/// executable that was left at `hsa_shut_down` does `Destroyed` come afterwards.
///
/// No lock is held in the callback, and the runtime calls that it makes are untraced. It is not
/// called after it has panicked, once the process is exiting, or in a forked child.
pub fn watch(callback: impl Fn(Change, &Executable) + Send + Sync + 'static) -> Watcher {
    let added = untraced_by_host(|| registry().add(Arc::new(callback), None));
    Watcher(added.expect("it has no key to be taken"))
}

/// A callback that [`watch`] added. The handle is a number: dropping it does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watcher(pub(crate) u64);

impl Watcher {
    /// Removes the callback, if it is still there. When this returns, it has been dropped.
    ///
    /// Inside a callback it does not wait: other threads may still be in the removed one.
    pub fn remove(self) {
        let remove = || registry().remove(self.0);
        if other_host().is_some_and(|host| host.in_callback() == Ok(true)) {
            ringtrace_core::run_as_callback(remove);
        } else {
            remove();
        }
    }
}
