//! Reading the traces that `ringtrace record` writes.

use super::names::Names;
use super::pointers::{output, path, required};
use super::record::ringtrace_batch_t;
use super::registry::{hold, ringtrace_elf_t};
use super::status::{mixed_boundary, ringtrace_status_t};
use ringtrace::Error;
use ringtrace::stored::{Ending, Process, ReadError, Trace};
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

/// How a process's part of a trace ends. Later versions may add endings.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum ringtrace_ending_t {
    /// It exited normally.
    RINGTRACE_ENDING_EXITED = 0,
    /// It is still running on this host, and its newest records are not in the trace yet.
    RINGTRACE_ENDING_RUNNING = 1,
    /// A signal, _exit or exec cut it short, and all its records were recovered.
    RINGTRACE_ENDING_RECOVERED = 2,
    /// It was cut short, or is running on another host, and its last records are missing.
    RINGTRACE_ENDING_TAIL_MISSING = 3,
    /// `--max-size` has deleted all its records.
    RINGTRACE_ENDING_DELETED = 4,
    /// Some of its files cannot be read.
    RINGTRACE_ENDING_UNREADABLE = 5,
    /// The trace is a snapshot, which has only a part of its time.
    RINGTRACE_ENDING_SNAPSHOT = 6,
}

/// One process of a trace. It and its texts are lent for one callback.
#[repr(C)]
pub struct ringtrace_stored_process_t {
    /// The sizeof this struct in the library.
    pub size: usize,
    /// The library's own.
    pub internal: *const c_void,
    /// Its host's name.
    pub host: *const c_char,
    /// Its command line, with spaces between the words and its secrets masked.
    pub command: *const c_char,
    /// A line for each of the first 100 parts that were skipped. It is empty until the last call.
    pub damage: *const c_char,
    /// How many records found a full ring, or could not be written.
    pub dropped: u64,
    /// Its PID.
    pub pid: u32,
    /// Its rank, or -1 if MPI, Slurm or torchrun gave it none.
    pub rank: i32,
    /// How it ended.
    pub ending: ringtrace_ending_t,
    /// `--max-size` has deleted its oldest records.
    pub is_trimmed: bool,
}

/// Gets each batch of a process, and then a null one. It returns 0 to go on.
pub type ringtrace_stored_callback_t = Option<
    unsafe extern "C" fn(
        process: *const ringtrace_stored_process_t,
        batch: *mut ringtrace_batch_t,
        data: *mut c_void,
    ) -> c_int,
>;

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

fn ending(process: &Process) -> ringtrace_ending_t {
    use ringtrace_ending_t::*;
    match process.ending() {
        Ending::Exited => RINGTRACE_ENDING_EXITED,
        Ending::Running => RINGTRACE_ENDING_RUNNING,
        Ending::Recovered => RINGTRACE_ENDING_RECOVERED,
        Ending::TailMissing => RINGTRACE_ENDING_TAIL_MISSING,
        Ending::Deleted => RINGTRACE_ENDING_DELETED,
        Ending::Snapshot => RINGTRACE_ENDING_SNAPSHOT,
        _ => RINGTRACE_ENDING_UNREADABLE,
    }
}

/// Returns whether `visit` wants more.
fn show(
    process: &Process,
    visit: impl Fn(&ringtrace_stored_process_t, *mut ringtrace_batch_t) -> bool,
) -> Result<bool, ReadError> {
    let names = Names::new(Some(process.catalog()));
    let host = c_string(process.host());
    let command = c_string(&process.command().join(" "));
    let mut described = ringtrace_stored_process_t {
        size: size_of::<ringtrace_stored_process_t>(),
        internal: ptr::from_ref(process).cast(),
        host: host.as_ptr(),
        command: command.as_ptr(),
        damage: c"".as_ptr(),
        dropped: process.dropped(),
        pid: process.pid(),
        rank: process.rank().map_or(-1, |rank| rank as i32),
        ending: ending(process),
        is_trimmed: process.is_trimmed(),
    };
    let mut batches = process.batches();
    while let Some(batch) = batches.next_batch()? {
        let mut batch = ringtrace_batch_t::of(batch.records(), &names, batch.dropped());
        if !names.show(|| visit(&described, &mut batch)) {
            return Ok(false);
        }
    }
    let damage = c_string(&process.damage().join("\n"));
    described.damage = damage.as_ptr();
    Ok(names.show(|| visit(&described, ptr::null_mut())))
}

/// Reads the folder that `ringtrace record -o` named, on this thread. Any thread may view a lent
/// record. ringtrace_agent_info and the names of kinds and operations are those of the stored process
/// only on this one, inside `callback`. A folder that cannot be read gives
/// RINGTRACE_ERROR_INVALID_ARGUMENT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_trace_read(
    folder: *const c_char,
    callback: ringtrace_stored_callback_t,
    data: *mut c_void,
) -> ringtrace_status_t {
    mixed_boundary(|| {
        let callback = required(callback)?;
        // SAFETY: `folder` is null or a C string.
        let trace = Trace::open(unsafe { path(folder) }?)?;
        for process in trace.processes() {
            let goes_on = show(&process?, |process, batch| {
                // SAFETY: the tracer gave this function with this data, for the length of this call.
                unsafe { callback(process, batch, data) == 0 }
            })?;
            if !goes_on {
                break;
            }
        }
        Ok(())
    })
}

/// Gives the ELF that held the kernel which a stored process's dispatches call `kernel`, for
/// ringtrace_elf_release. One that was loaded from a file is read from there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_stored_elf_acquire(
    process: *const ringtrace_stored_process_t,
    kernel: u32,
    elf: *mut *const ringtrace_elf_t,
) -> ringtrace_status_t {
    mixed_boundary(|| {
        // SAFETY: `elf` is null or may be written.
        let place = unsafe { output(elf) }?;
        // SAFETY: `process` is null or lent by `show`.
        let internal = required(unsafe { process.as_ref() })?.internal;
        // SAFETY: `show` points `internal` to a process that it borrows until the callback returns.
        let process = required(unsafe { internal.cast::<Process>().as_ref() })?;
        let unknown = Error::InvalidArgument("the process has no kernel with this id");
        let kernel = process.catalog().kernel(kernel).ok_or(unknown)?;
        place.write(hold(process.elf(kernel)?.into()));
        Ok(())
    })
}
