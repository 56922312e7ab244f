//! Call stacks.

use super::context::ringtrace_context_t;
use super::names::{self, Name};
use super::record::{fill_from_record, ringtrace_record_t};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::{Error, Record};
use std::ffi::c_char;

/// Where a thread was when it made a call. Equal stacks have one id.
#[repr(C)]
pub struct ringtrace_stack_t {
    /// The sizeof this struct.
    pub size: usize,
    /// How many frames it has: see ringtrace_record_frame.
    pub frame_count: usize,
    /// Its number in this process, from 1, or 0 if the record has no stack.
    pub id: u32,
    /// Its outer frames are missing: it was too deep, or could not be followed any further.
    pub truncated: bool,
}

/// A line of Python, or an address in a program or library. What it does not have is 0 or empty.
#[repr(C)]
pub struct ringtrace_frame_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The Python function.
    pub function: *const c_char,
    /// Its source file.
    pub file: *const c_char,
    /// The path of the program or library.
    pub module: *const c_char,
    /// The GNU build id of that, in hexadecimal.
    pub build_id: *const c_char,
    /// An address within the call instruction, as addr2line takes it.
    pub address: u64,
    /// The line of Python.
    pub line: u32,
}

/// While the context runs, launches, copies, waits, allocations and collectives get the stack of the
/// thread that made them, in every context's records.
#[unsafe(no_mangle)]
pub extern "C" fn ringtrace_context_capture_stacks(
    context: ringtrace_context_t,
) -> ringtrace_status_t {
    boundary(|| context.get().capture_stacks())
}

/// Fills `stack` from a record of any kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_stack(
    record: *const ringtrace_record_t,
    stack: *mut ringtrace_stack_t,
) -> ringtrace_status_t {
    let read = |record: &Record<'_>| {
        let stack = record.stack();
        Ok(ringtrace_stack_t {
            size: 0,
            frame_count: stack.map_or(0, |stack| stack.frames.len()),
            id: stack.map_or(0, |stack| stack.id),
            truncated: stack.is_some_and(|stack| stack.truncated),
        })
    };
    // SAFETY: `record` is null or lent by a batch, and `stack` is null or has the bytes that its
    // size says.
    unsafe { fill_from_record(record, stack, read) }
}

/// Fills `frame` with frame number `index` of a record's stack, from 0, the innermost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_frame(
    record: *const ringtrace_record_t,
    index: usize,
    frame: *mut ringtrace_frame_t,
) -> ringtrace_status_t {
    let read = |record: &Record<'_>| {
        let catalog = names::current().catalog();
        let it = record.stack().and_then(|stack| catalog.frame(*stack.frames.get(index)?));
        let it =
            it.ok_or(Error::InvalidArgument("the record's stack has no frame of this index"))?;
        let [function, file, module, build_id] = names::current().frames.get(it.id, || {
            let module = catalog.module(it.module).cloned().unwrap_or_default();
            [&it.function, &it.file, &module.path, &module.build_id_text()].map(|it| Name::new(it))
        });
        Ok(ringtrace_frame_t {
            size: 0,
            function: function.0,
            file: file.0,
            module: module.0,
            build_id: build_id.0,
            address: it.address,
            line: it.line,
        })
    };
    // SAFETY: `record` is null or lent by a batch, and `frame` is null or has the bytes that its
    // size says.
    unsafe { fill_from_record(record, frame, read) }
}
