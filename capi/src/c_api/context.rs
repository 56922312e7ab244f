//! Contexts.

use super::buffer::{duration, ringtrace_buffer_t};
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::pointers::{array, output};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Buffer, Context, Error, Kind};

/// Routes and callbacks that start and stop together. Contexts are independent, and one can be made
/// at any time. Nothing can be added to one while it runs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ringtrace_context_t {
    /// Never 0, and never reused.
    pub handle: u64,
}

impl ringtrace_context_t {
    pub(super) fn get(self) -> Context {
        Context::from_raw(self.handle)
    }
}

/// The chosen operations, or `None` for all. A list that is there but empty is the Rust API's to
/// refuse, so that a filter that matched nothing does not trace everything.
///
/// # Safety
/// As for [`array`].
pub(super) unsafe fn selection<'a>(
    operations: *const u16,
    count: usize,
) -> Result<Option<&'a [u16]>, Error> {
    if operations.is_null() && count == 0 {
        return Ok(None);
    }
    // SAFETY: `operations` is null or has its count.
    unsafe { array(operations, count) }.map(Some)
}

/// Makes a stopped context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_create(
    context: *mut ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `context` is null or may be written.
        unsafe { output(context) }?.write(ringtrace_context_t { handle: Context::new().to_raw() });
        Ok(())
    })
}

/// Sends the records of these operations of `kind` to `buffer`: with null and 0, those of all. A
/// context routes a kind once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_route(
    context: ringtrace_context_t,
    kind: ringtrace_kind_t,
    operations: *const ringtrace_operation_t,
    operation_count: usize,
    buffer: ringtrace_buffer_t,
) -> ringtrace_status_t {
    let buffer = Buffer::from_raw(buffer.handle);
    // SAFETY: `operations` is null or has its count.
    boundary(|| match unsafe { selection(operations, operation_count) }? {
        Some(chosen) => context.get().route_operations(Kind(kind), chosen, buffer),
        None => context.get().route(Kind(kind), buffer),
    })
}

/// Sends the records of every tracer's own kinds to `buffer`, also of kinds that are registered while
/// the context runs. Kinds that it routes already stay as they are.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_route_custom_kinds(
    context: ringtrace_context_t,
    buffer: ringtrace_buffer_t,
) -> ringtrace_status_t {
    boundary(|| context.get().route_custom_kinds(Buffer::from_raw(buffer.handle)))
}

/// Exempts a context from the stop at the process's exit, so that it also sees the calls of static
/// destructors. Its callbacks must then use no data that such destructors destroy.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_keep_running_at_exit(
    context: ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| context.get().keep_running_at_exit())
}

/// Has the calls and kernels that begin while a context runs recorded even if they finish after its
/// stop. This includes ringtrace_context_keep_running_at_exit.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_keep_late_work(
    context: ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| context.get().keep_late_work())
}

/// Starts a context, unless it runs. It gets the work that begins from now on. If it wants anything
/// of the GPU runtime, this calls ringtrace_hook_runtime, and fails if that does.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_start(context: ringtrace_context_t) -> ringtrace_status_t {
    boundary(|| context.get().start())
}

/// Says whether a context runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_context_is_running(
    context: ringtrace_context_t,
    running: *mut bool,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `running` is null or may be written.
        unsafe { output(running) }?.write(context.get().is_running()?);
        Ok(())
    })
}

/// Stops a context, unless it is stopped. Kernels that have finished are recorded first, and work
/// that finishes later is counted as late. After a stop and a flush, nothing of the context's is
/// called until it starts again, except for results that ringtrace_context_on_dispatch asked for.
/// Inside a callback it does not wait.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_stop(context: ringtrace_context_t) -> ringtrace_status_t {
    boundary(|| context.get().stop())
}

/// Flushes every buffer that the context routes to. It is refused inside any callback.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_flush(
    context: ringtrace_context_t,
    timeout_ns: u64,
) -> ringtrace_status_t {
    boundary(|| context.get().flush(duration(timeout_ns)))
}

/// Stops a context and removes its callbacks. Its buffers stay, with their records. It is refused
/// inside any callback.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_destroy(context: ringtrace_context_t) -> ringtrace_status_t {
    boundary(|| context.get().destroy())
}
