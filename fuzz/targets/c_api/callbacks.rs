//! A tracer's callbacks, which read all that they are given and count it.

use crate::arguments::SizedStruct;
use crate::c_api::buffer::*;
use crate::c_api::call::*;
use crate::c_api::record::*;
use crate::c_api::status::ringtrace_status_t::*;
use crate::c_api::{code_object, dispatch, field, marker, memory, profile, stack};
use crate::model::{OWN_KINDS, expect, has_text};
use ringtrace::Kind;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Every byte of a tracer's own payloads.
pub(crate) const FILLING: u8 = 0xa5;

/// A callback's data.
pub(crate) fn data<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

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
        read_raw(batch, count, consumer.view_bytes);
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
/// `batch` is live and lent, and has `count` records.
unsafe fn read_raw(batch: *const ringtrace_batch_t<'_>, count: usize, view_bytes: usize) {
    let mut whole = SizedStruct::new(size_of::<ringtrace_raw_batch_t>(), &[]);
    let view = || SizedStruct::new(view_bytes, &[]);
    let is_misfit = SizedStruct::fault(view_bytes);
    // SAFETY: the batch is lent, and each struct has the size that it says.
    unsafe {
        expect(ringtrace_batch_raw(batch, view().pointer()), &[is_misfit]);
        expect(ringtrace_batch_raw(batch, whole.pointer()), &[]);
        let raw = &*whole.pointer::<ringtrace_raw_batch_t>();
        assert!(raw.slots.addr().is_multiple_of(64) && raw.slot_bytes >= 64 * count);
        for index in [0, raw.clock_sample_count] {
            let is_past = (index >= raw.clock_sample_count, RINGTRACE_ERROR_INVALID_ARGUMENT);
            let status = ringtrace_batch_clock_sample(batch, index, view().pointer());
            expect(status, &[is_misfit, is_past]);
        }
    }
}

/// Asks for every view of a record, each in a struct of `view_bytes`.
///
/// # Safety
/// `record` is of a batch that is lent.
pub(crate) unsafe fn read(record: &ringtrace_record_t, view_bytes: usize) {
    assert!(record.start_ns <= record.end_ns && record.payload.addr().is_multiple_of(16));
    // SAFETY: a lent record's payload has `payload_bytes` bytes.
    let payload =
        unsafe { std::slice::from_raw_parts(record.payload.cast::<u8>(), record.payload_bytes) };
    if let Some(&(_, bytes)) = OWN_KINDS.iter().find(|own| own.0 == record.kind) {
        assert!(payload.len() == bytes || has_text(record.kind));
        assert!(payload == vec![FILLING; payload.len()]);
    }

    let kind = Kind(record.kind);
    let view = || SizedStruct::new(view_bytes, &[]);
    let works_if = |fits: bool, status| {
        expect(
            status,
            &[(!fits, RINGTRACE_ERROR_INVALID_ARGUMENT), SizedStruct::fault(view_bytes)],
        );
    };
    let works_for = |kinds: &[Kind], status| works_if(kinds.contains(&kind), status);
    let calls = [Kind::HSA_API, Kind::HIP_API, Kind::RCCL_API];
    let kernels = [Kind::KERNEL_DISPATCH, Kind::KERNEL_SUBMIT, Kind::COUNTER, Kind::THREAD_TRACE];
    let fields = ringtrace::catalog().kind(kind).unwrap().fields.len();
    // SAFETY: the record is lent, and each struct has the size that it says.
    unsafe {
        works_for(&calls, ringtrace_record_api_call(record, view().pointer()));
        works_for(&kernels, dispatch::ringtrace_record_dispatch(record, view().pointer()));
        let others = [
            (Kind::MARKER_API, marker::ringtrace_record_marker(record, view().pointer())),
            (
                Kind::CODE_OBJECT,
                code_object::ringtrace_record_code_object(record, view().pointer()),
            ),
            (Kind::MEMORY_COPY, memory::ringtrace_record_copy(record, view().pointer())),
            (
                Kind::MEMORY_ALLOCATION,
                memory::ringtrace_record_allocation(record, view().pointer()),
            ),
            (Kind::SCRATCH_MEMORY, memory::ringtrace_record_scratch(record, view().pointer())),
            (Kind::PAGE_MIGRATION, memory::ringtrace_record_migration(record, view().pointer())),
            (Kind::COUNTER, profile::ringtrace_record_counter(record, view().pointer())),
            (Kind::THREAD_TRACE, profile::ringtrace_record_thread_trace(record, view().pointer())),
        ];
        for (own, status) in others {
            works_for(&[own], status);
        }
        for index in [0, fields] {
            works_if(
                index < fields,
                field::ringtrace_record_field(record, index, view().pointer()),
            );
        }
        // None of these records has a stack.
        works_if(true, stack::ringtrace_record_stack(record, view().pointer()));
        works_if(false, stack::ringtrace_record_frame(record, 0, view().pointer()));
    }
}

/// How often a callback has run, since that was last taken.
#[derive(Default)]
pub(crate) struct Listener(pub(crate) AtomicU64);

/// # Safety
/// `data` is a [`Listener`].
pub(crate) unsafe extern "C" fn count(data: *mut c_void) {
    // SAFETY: the listener lasts until its callback is removed.
    unsafe { &*data.cast::<Listener>() }.0.fetch_add(1, Relaxed);
}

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
