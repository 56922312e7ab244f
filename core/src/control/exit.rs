//! What happens when the process exits.

use super::observers::gather_finished_work;
use super::service::Service;
use super::{flush, stop_without_waiting};
use crate::hot_path::ffi_guard;
use crate::{Error, catch_panic, in_callback, warn};
use ringtrace_buffers::os;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

/// The longest that consumers may hold up the program's exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Has this process call `finish` at its exit, once contexts are stopped and buffers flushed.
pub fn at_exit(finish: Box<dyn FnOnce() + Send>) {
    crate::pin_library();
    Service::get().at_exit.lock().unwrap_or_else(PoisonError::into_inner).push(finish);
}

/// Called once. A forked child inherits the handler.
pub(super) fn register() {
    // SAFETY: the handler is a plain function, and glibc runs and forgets it if we are unloaded.
    unsafe { libc::atexit(at_process_exit) };
}

extern "C" fn at_process_exit() {
    let _errno = os::KeepErrno::save();
    catch_panic(|| Service::existing().map(wind_down));
}

/// Ends all callbacks before the tracers' own static data is destroyed.
fn wind_down(service: &Service) {
    let deadline = Instant::now().checked_add(EXIT_TIMEOUT);
    ffi_guard::keep_memory_warning();
    if !in_callback() {
        gather_finished_work(deadline);
    }
    let config = service.config();
    let ending = config.contexts.iter().filter(|(_, context)| !context.outlives_exit);
    let ending: Vec<u64> = ending.map(|(&id, _)| id).collect();
    let sinks: Vec<_> = config.sinks.values().map(Arc::clone).collect();
    let with_files = config.files_to_remove.iter().filter_map(|&id| config.sink(id).ok());
    let with_files: Vec<_> = with_files.collect();
    drop(config);
    for context in ending {
        let _ = stop_without_waiting(context);
    }
    let mut config = service.config();
    config.forget_lasting_routes();
    service.retract(config);
    match flush(&sinks, deadline) {
        Ok(()) => {
            for sink in with_files {
                sink.buffer.remove_files();
            }
        }
        Err(Error::TimedOut) => {
            warn("a callback was still busy 5 s into the program's exit, which goes on without it");
        }
        // The exit began inside a callback, which cannot flush.
        Err(_) => {}
    }
    let finishers =
        std::mem::take(&mut *service.at_exit.lock().unwrap_or_else(PoisonError::into_inner));
    for finish in finishers.into_iter().rev() {
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(finish)).is_err() {
            warn("a tracer's exit handler panicked");
        }
    }
}
