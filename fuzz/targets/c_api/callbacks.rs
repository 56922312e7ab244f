//! A tracer's callbacks, which read all that they are given and count it.

use crate::arguments::SizedStruct;
use crate::c_api::buffer::*;
use crate::c_api::call::*;
use crate::c_api::record::*;
use crate::c_api::status::ringtrace_status_t::*;
use crate::c_api::{code_object, dispatch, marker, memory, profile};
use crate::model::{OWN_KINDS, expect};
use ringtrace::Kind;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Every byte of a tracer's own payloads.
pub(crate) const FILLING: u8 = 0xa5;

#[derive(Default)]
pub(crate) struct Consumer {
    pub(crate) handle: AtomicU64,
    pub(crate) delivered: AtomicU64,
    pub(crate) dropped: AtomicU64,
    /// The size that it gives for the structs of views.
    pub(crate) view_bytes: usize,
}

/// # Safety
/// `batch` is the library's, and `data` is a [`Consumer`].
pub(crate) unsafe extern "C" fn consume(batch: *mut ringtrace_batch_t, data: *mut c_void) {
    // SAFETY: the batch is lent for this call, and the consumer outlives its buffer.
    unsafe {
        let consumer = &*data.cast::<Consumer>();
        let count = ringtrace_batch_count(batch);
        for _ in 0..count {
            read(ringtrace_batch_next(batch).as_ref().unwrap(), consumer.view_bytes);
        }
        assert!(ringtrace_batch_next(batch).is_null());
        consumer.delivered.fetch_add(count as u64, Relaxed);
        consumer.dropped.fetch_add(ringtrace_batch_dropped(batch), Relaxed);
        let own = ringtrace_buffer_t { handle: consumer.handle.load(Relaxed) };
        for status in
            [ringtrace_buffer_flush(own, RINGTRACE_FOREVER), ringtrace_buffer_destroy(own)]
        {
            // The last delivery is inside the buffer's destruction.
            expect(
                status,
                &[(true, RINGTRACE_ERROR_IN_CALLBACK), (true, RINGTRACE_ERROR_BUFFER_NOT_FOUND)],
            );
        }
    }
}

/// # Safety
/// `record` is of a batch that is lent.
unsafe fn read(record: &ringtrace_record_t, view_bytes: usize) {
    assert!(record.start_ns <= record.end_ns && record.payload.addr().is_multiple_of(16));
    // SAFETY: a lent record's payload has `payload_bytes` bytes.
    let payload =
        unsafe { std::slice::from_raw_parts(record.payload.cast::<u8>(), record.payload_bytes) };
    if let Some(&(_, bytes)) = OWN_KINDS.iter().find(|own| own.0 == record.kind) {
        assert!(payload == vec![FILLING; bytes]);
    }

    let view = || SizedStruct::new(view_bytes, &[]);
    let is_refused = record.kind != Kind::MARKER_API.0 || !SizedStruct::is_allowed(view_bytes);
    // SAFETY: the record is lent, and each struct has the size that it says.
    unsafe {
        let status = marker::ringtrace_record_marker(record, view().pointer());
        expect(status, &[(is_refused, RINGTRACE_ERROR_INVALID_ARGUMENT)]);
        let of_other_kinds = [
            ringtrace_record_api_call(record, view().pointer()),
            dispatch::ringtrace_record_dispatch(record, view().pointer()),
            code_object::ringtrace_record_code_object(record, view().pointer()),
            memory::ringtrace_record_copy(record, view().pointer()),
            memory::ringtrace_record_allocation(record, view().pointer()),
            memory::ringtrace_record_scratch(record, view().pointer()),
            memory::ringtrace_record_migration(record, view().pointer()),
            profile::ringtrace_record_counter(record, view().pointer()),
            profile::ringtrace_record_thread_trace(record, view().pointer()),
        ];
        assert_eq!(of_other_kinds, [RINGTRACE_ERROR_INVALID_ARGUMENT; 9]);
    }
}

/// The entries and exits that a synchronous callback has seen, since they were last taken.
#[derive(Default)]
pub(crate) struct Listener(pub(crate) AtomicU64);

/// # Safety
/// `call` is the library's, and `data` is a [`Listener`].
pub(crate) unsafe extern "C" fn listen(call: *mut ringtrace_call_t, data: *mut c_void) {
    // SAFETY: the call is lent for this callback, and the listener outlives its context.
    unsafe {
        let call = &mut *call;
        for &name in std::slice::from_raw_parts(call.argument_names, call.argument_count) {
            assert!(!CStr::from_ptr(name).is_empty());
        }
        match call.phase {
            ringtrace_phase_t::RINGTRACE_PHASE_ENTER => {
                assert_eq!(std::mem::replace(&mut call.user_data, data.addr() as u64), 0);
            }
            ringtrace_phase_t::RINGTRACE_PHASE_EXIT => {
                assert_eq!(call.user_data, data.addr() as u64)
            }
        }
        (*data.cast::<Listener>()).0.fetch_add(1, Relaxed);
    }
}
