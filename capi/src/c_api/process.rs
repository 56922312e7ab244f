//! A tracer's part in the process's exit and forks.

use super::pointers::{UserData, required};
use super::status::{boundary, ringtrace_status_t};
use std::ffi::c_void;
use std::sync::Once;

/// Gets the `data` that it was given with.
pub type ringtrace_handler_t = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// Calls `finish` when this process exits normally, after every context has been stopped and every
/// buffer flushed. The last one given runs first. A forked child inherits none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_at_exit(
    finish: ringtrace_handler_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        let (finish, data) = (required(finish)?, UserData(data));
        // SAFETY: the caller's own function and data.
        ringtrace::at_exit(move || unsafe { finish(data.get()) });
        Ok(())
    })
}

/// Calls `restart` in each forked child, when it first traces something or uses this library. A
/// child has none of its parent's contexts and buffers, so this is where to make new ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_on_fork_child(
    restart: ringtrace_handler_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    static RESTARTS: boxcar::Vec<(unsafe extern "C" fn(*mut c_void), UserData)> =
        boxcar::Vec::new();
    static REGISTERED: Once = Once::new();
    fn restart_all() {
        // Not those that a handler adds.
        for (_, (restart, data)) in RESTARTS.iter().take(RESTARTS.count()) {
            // SAFETY: a tracer's own function and data.
            unsafe { restart(data.get()) };
        }
    }
    boundary(|| {
        RESTARTS.push((required(restart)?, UserData(data)));
        REGISTERED.call_once(|| ringtrace::on_fork_child(restart_all));
        Ok(())
    })
}
