//! From a dispatch to the load that held its kernel, even after the unload.

use super::pointers::{output, required};
use super::record::{fill_from_record, ringtrace_record_t};
use super::registry::{elf_of, hold, ringtrace_elf_t, ringtrace_kernel_symbol_t, symbol};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::code_objects::History;
use ringtrace::{Error, Record, View};

/// The loads that were live when it was made, and all later ones. Any thread may use it.
pub struct ringtrace_history_t(History);

/// Starts keeping loads. Call it before you start the context whose dispatches it is for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_history_create(
    history: *mut *mut ringtrace_history_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `history` is null or may be written.
        let out = unsafe { output(history) }?;
        out.write(Box::into_raw(Box::new(ringtrace_history_t(History::new()))));
        Ok(())
    })
}

/// Fills `kernel` from load number `index`, from 0, of those that held a live dispatch's kernel at
/// its launch. There is more than one only if the same bytes were loaded twice on that GPU then.
/// Unless `elf` is null, it gets that load's ELF, for ringtrace_elf_release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_history_find(
    history: *const ringtrace_history_t,
    record: *const ringtrace_record_t,
    index: usize,
    kernel: *mut ringtrace_kernel_symbol_t,
    elf: *mut *const ringtrace_elf_t,
) -> ringtrace_status_t {
    // SAFETY: `history` is null or a box from `ringtrace_history_create` that has not been freed.
    let history = unsafe { history.as_ref() };
    let mut bytes = None;
    let read = |record: &Record<'_>| {
        let (View::Dispatch(dispatch) | View::Submit(dispatch)) = record.view() else {
            return Err(Error::InvalidArgument("the record is not a kernel's"));
        };
        let load = required(history)?.0.loads_of(&dispatch).into_iter().nth(index);
        let (loaded, it) = load.ok_or(Error::InvalidArgument("the history has no such load"))?;
        // Read before `kernel` is filled, so that a failure changes nothing.
        if !elf.is_null() {
            bytes = Some(elf_of(&loaded)?);
        }
        Ok(symbol(&loaded, &it))
    };
    // SAFETY: `record` is null or lent by a batch, and `kernel` is null or has the bytes that its
    // size says.
    let status = unsafe { fill_from_record(record, kernel, read) };
    if let Some(bytes) = bytes
        && status == ringtrace_status_t::RINGTRACE_OK
    {
        // SAFETY: there are bytes only if `elf` is not null, and then it may be written.
        unsafe { elf.write(hold(bytes)) };
    }
    status
}

/// Frees the loads that were unloaded before this time of CLOCK_BOOTTIME. Take the time, flush, and
/// then call this, or a program that keeps loading modules fills its memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_history_forget_unloaded(
    history: *const ringtrace_history_t,
    before_ns: u64,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `history` is null or a box from `ringtrace_history_create` that has not been freed.
        required(unsafe { history.as_ref() })?.0.forget_unloaded(before_ns);
        Ok(())
    })
}

/// Frees a history that no thread is using. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_history_destroy(history: *mut ringtrace_history_t) {
    if !history.is_null() {
        boundary(|| {
            // SAFETY: `ringtrace_history_create` made the box, and it is given back once.
            drop(unsafe { Box::from_raw(history) });
            Ok(())
        });
    }
}
