//! The software GPU, which replaces AMD's kernel driver (KFD). Preload it, and the unmodified ROCm
//! runtime finds one to eight GPUs that move real bytes but run no kernel code. See
//! `docs/soft-gpu.md`.
//!
//! `interpose` catches the runtime's calls into libc and libdrm, `topology` answers for sysfs and
//! `driver` for the ioctls. One thread, the `processor`, plays every GPU: it polls each `queue`,
//! reaches memory only through an `address_space`, and writes what it ran into the `ledger`.
//! Each GPU has a `monitor` for counters and thread trace, whose commands `aqlprofile` writes.

mod address_space;
mod aqlprofile;
mod clock;
mod driver;
mod events;
mod hsa;
mod interpose;
mod kernels;
mod kfd;
mod ledger;
mod mapping;
mod memory;
mod model;
mod monitor;
mod processor;
mod queue;
mod sanitized;
mod settings;
mod smi;
mod topology;
mod transfer;
mod virtual_memory;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// An `errno` value, as the driver would return it.
type Errno = libc::c_int;

/// Writes one line to stderr in one piece, so that it is not mixed with the program's output.
fn complain(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("ringtrace soft-gpu: {message}\n").as_bytes());
}

/// Every panic here aborts the process, so poison never hides broken state.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn errno_of(error: std::io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EIO)
}
