//! Reading a stored trace, whose records are of the kinds that need a runtime.

use crate::arguments::SizedStruct;
use crate::c_api::history::*;
use crate::c_api::record::*;
use crate::c_api::status::ringtrace_status_t::*;
use crate::c_api::stored::*;
use crate::callbacks::{data, read};
use crate::model::{Model, expect};
use ringtrace_fuzz::Choices;
use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::ptr;

struct Reader {
    /// The size that it gives for the structs of views.
    view_bytes: usize,
    /// Null, or one that has no loads.
    history: *mut ringtrace_history_t,
    /// How many more calls it wants.
    wanted: Cell<u32>,
}

/// # Safety
/// `process` and `batch` are the library's, and `data` is a [`Reader`].
unsafe extern "C" fn visit(
    process: *const ringtrace_stored_process_t,
    batch: *mut ringtrace_batch_t,
    data: *mut c_void,
) -> c_int {
    let is_refused = [(true, RINGTRACE_ERROR_INVALID_ARGUMENT)];
    let mut elf = ptr::null();
    // SAFETY: the process and the batch are lent for this call, the reader outlives the reading, and
    // each struct has the size that it says.
    unsafe {
        let reader = &*data.cast::<Reader>();
        let view = || SizedStruct::new(reader.view_bytes, &[]);
        while let Some(record) = ringtrace_batch_next(batch).as_ref() {
            read(record, reader.view_bytes);
            let status =
                ringtrace_history_find(reader.history, record, 0, view().pointer(), &mut elf);
            expect(status, &is_refused);
        }
        expect(ringtrace_batch_raw(batch, view().pointer()), &is_refused);
        expect(ringtrace_batch_clock_sample(batch, 0, view().pointer()), &is_refused);
        expect(ringtrace_stored_elf_acquire(process, u32::MAX, &mut elf), &is_refused);
        assert!(elf.is_null());
        reader.wanted.set(reader.wanted.get().checked_sub(1).expect("it was told to stop"));
        (reader.wanted.get() == 0).into()
    }
}

pub(crate) fn read_trace(_: &mut Model, choices: &mut Choices<'_>) {
    let sample = "../trace/tests/version-1";
    let folder = choices.pick(&[sample, "absent", "src", "Cargo.toml"]);
    let path = CString::new(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let wanted = choices.pick(&[1, 2, u32::MAX]);
    let view_bytes = choices.pick(&SizedStruct::SIZES);
    let mut reader = Reader { view_bytes, history: ptr::null_mut(), wanted: wanted.into() };
    // SAFETY: the pointers are good or null, and `visit` takes a reader.
    unsafe {
        if choices.below(2) == 0 {
            expect(ringtrace_history_create(&mut reader.history), &[]);
        }
        let status = ringtrace_trace_read(path.as_ptr(), Some(visit), data(&reader));
        let was_read = expect(status, &[(folder != sample, RINGTRACE_ERROR_INVALID_ARGUMENT)]);
        assert_eq!(was_read, reader.wanted.get() < wanted);
        let status = ringtrace_history_forget_unloaded(reader.history, choices.any());
        expect(status, &[(reader.history.is_null(), RINGTRACE_ERROR_INVALID_ARGUMENT)]);
        ringtrace_history_destroy(reader.history);
    }
}
