//! A tracer's part in its process: the runtime, threads, warnings, exit and forks.

use super::pointers::{UserData, required, text};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::Error;
use std::ffi::{c_char, c_void};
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
        let finish = required(finish)?;
        let data = UserData(data);
        // SAFETY: the tracer gave this function with this data, and keeps both good for as long as
        // we may call it.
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
            // SAFETY: a tracer gave this function with this data, and a child inherits both.
            unsafe { restart(data.get()) };
        }
    }
    boundary(|| {
        RESTARTS.push((required(restart)?, UserData(data)));
        REGISTERED.call_once(|| ringtrace::on_fork_child(restart_all));
        Ok(())
    })
}

/// Hooks the GPU runtime, now or when it starts. A program that traces itself calls this before its
/// first HIP or HSA call, and may then start contexts at any time. It starts no runtime, and succeeds
/// if there is none. It gives RINGTRACE_ERROR_NOT_HOOKED if the runtime has started without the
/// library, and offers no way to join it.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_hook_runtime() -> ringtrace_status_t {
    boundary(ringtrace::hook_runtime)
}

/// Whether the runtime called `name`, such as HSA or HIP, has been hooked so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_runtime_is_hooked(name: *const c_char) -> bool {
    let mut is_hooked = false;
    boundary(|| {
        // SAFETY: `name` is null or a C string.
        let name = unsafe { text(name) }?;
        is_hooked = ringtrace::hooked_runtimes().any(|runtime| runtime.name == name);
        Ok(())
    });
    is_hooked
}

/// Starts a thread for a tracer's own work. None of the program's signals lands on it, and its
/// runtime calls are not traced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_spawn_untraced(
    name: *const c_char,
    run: ringtrace_handler_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `name` is null or a C string.
        let name = unsafe { text(name) }?;
        let run = required(run)?;
        let data = UserData(data);
        // SAFETY: the tracer gave this function with this data, for another thread.
        let spawned = ringtrace::spawn_untraced(name, move || unsafe { run(data.get()) });
        spawned
            .or(Err(Error::OutOfResources("no thread could be started; raise the process limit")))
    })
}

/// Says `message` once in this process: on stderr, and in the catalog, so that traces keep it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_warn(message: *const c_char) -> ringtrace_status_t {
    // SAFETY: `message` is null or a C string.
    boundary(|| unsafe { text(message) }.map(ringtrace::warn))
}

/// How many records reached no buffer because their hook interrupted another on the same thread, as
/// in a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_unrecorded() -> u64 {
    ringtrace::unrecorded()
}
