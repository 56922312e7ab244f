//! Batches, and what all records have in common.

use super::clock::ringtrace_clock_sample_t;
use super::kinds::{ringtrace_kind_t, ringtrace_operation_t};
use super::names::{LIVE, Names};
use super::pointers::{not_null, required, write_sized};
use super::status::{boundary, ringtrace_status_t};
use ringtrace::internal::Class;
use ringtrace::{Batch, Error, Record, Records};
use std::ffi::c_void;
use std::ptr;

/// Records from one thread's ring, in the order of their writing, lent without a copy until the
/// callback returns.
pub struct ringtrace_batch_t<'a> {
    records: Records<'a>,
    names: &'a Names<'a>,
    dropped: u64,
    /// `None` if it comes from a stored trace.
    live: Option<Batch<'a>>,
    current: Option<ringtrace_record_t>,
}

/// What every record has. The ringtrace_record_* functions give the rest of it. A copy of this
/// struct is good for as long as its batch.
#[repr(C)]
pub struct ringtrace_record_t {
    /// The sizeof this struct in the library.
    pub size: usize,
    /// The library's own.
    pub internal: [*const c_void; 6],
    /// What the record is about.
    pub kind: ringtrace_kind_t,
    /// Its operation within that kind; for a call, the function.
    pub operation: ringtrace_operation_t,
    /// The thread that made the call or launched the work, or 0 if that is unknown.
    pub thread: u32,
    /// The call's id, which the work that it launched shares. Unique in the process, not ordered.
    pub correlation: u64,
    /// The external correlation id that it was made under, or 0.
    pub external_correlation: u64,
    /// The beginning.
    pub start_ns: u64,
    /// The end, never before the beginning.
    pub end_ns: u64,
    /// For a tracer's own kind, the bytes that it wrote, aligned to 16.
    pub payload: *const c_void,
    /// How many there are.
    pub payload_bytes: usize,
    /// The device's clock put the work before its submission or after it was seen to be over, so
    /// the times were moved to fit.
    pub repaired: bool,
}

impl<'a> ringtrace_batch_t<'a> {
    pub(super) fn new(batch: &Batch<'a>) -> Self {
        Self { live: Some(*batch), ..Self::of(batch.records(), &LIVE, batch.dropped()) }
    }

    pub(super) fn of(records: Records<'a>, names: &'a Names<'a>, dropped: u64) -> Self {
        Self { records, names, dropped, live: None, current: None }
    }

    fn live(&self) -> Result<Batch<'a>, Error> {
        self.live.ok_or(Error::InvalidArgument("a batch of a stored trace lies in no ring"))
    }
}

/// What a record's `internal` holds. Its names go with it, since any thread may look at it.
struct Internal<'a> {
    record: Record<'a>,
    names: &'a Names<'a>,
}

pub(super) fn describe<'a>(record: Record<'a>, names: &'a Names<'a>) -> ringtrace_record_t {
    let mut internal = [ptr::null::<c_void>(); 6];
    const { assert!(size_of::<Internal<'_>>() <= size_of::<[*const c_void; 6]>()) };
    // SAFETY: it fits, and holds only references, which are aligned as pointers are.
    unsafe { internal.as_mut_ptr().cast::<Internal<'_>>().write(Internal { record, names }) };
    let times = record.times();
    ringtrace_record_t {
        size: size_of::<ringtrace_record_t>(),
        internal,
        kind: record.kind().0,
        operation: record.operation(),
        thread: record.thread(),
        correlation: record.correlation(),
        external_correlation: record.external_correlation(),
        start_ns: times.start_ns,
        end_ns: times.end_ns,
        payload: record.payload().as_ptr().cast(),
        payload_bytes: record.payload().len(),
        repaired: times.repaired,
    }
}

/// The body of a `ringtrace_record_*` function: `view` gives `None` for another kind's record.
///
/// # Safety
/// `record` is null or came from a batch that is still lent. `place` is as for [`write_sized`].
#[inline]
pub(super) unsafe fn fill_view<T>(
    record: *const ringtrace_record_t,
    place: *mut T,
    view: impl FnOnce(&Record<'_>) -> Option<T>,
) -> ringtrace_status_t {
    let read = |record: &Record<'_>| view(record).ok_or_else(|| wrong_view(record.kind().class()));
    // SAFETY: both functions ask the same of `record` and `place`.
    unsafe { fill_from_record(record, place, read) }
}

/// The same for a `read` that gives its own error.
///
/// # Safety
/// As for [`fill_view`].
#[inline]
pub(super) unsafe fn fill_from_record<T>(
    record: *const ringtrace_record_t,
    place: *mut T,
    read: impl FnOnce(&Record<'_>) -> Result<T, Error>,
) -> ringtrace_status_t {
    boundary(|| {
        not_null(record)?;
        // SAFETY: it came from `describe`. It may be an older caller's shorter copy, so only this
        // field is touched.
        let internal = unsafe { &(*record).internal };
        if internal.iter().all(|word| word.is_null()) {
            return Err(Error::InvalidArgument("the record did not come from a batch"));
        }
        // SAFETY: `describe` put an `Internal` there, and its batch is still lent.
        let Internal { record, names } = unsafe { &*internal.as_ptr().cast::<Internal<'_>>() };
        let value = names.show(|| read(record))?;
        // SAFETY: `place` is null or has the bytes that its size says.
        unsafe { write_sized(place, value) }
    })
}

/// Names the function that does read such a record. So every class of record needs one.
#[cold]
fn wrong_view(class: Class) -> Error {
    macro_rules! remedy {
        ($function:literal) => {
            concat!("the record is of another kind: use ringtrace_record_", $function)
        };
    }
    Error::InvalidArgument(match class {
        Class::Call => remedy!("api_call"),
        Class::Marker => remedy!("marker"),
        Class::Kernel | Class::Submit => remedy!("dispatch"),
        Class::Copy => remedy!("copy"),
        Class::Allocation => remedy!("allocation"),
        Class::Scratch => remedy!("scratch"),
        Class::Migration => remedy!("migration"),
        Class::CodeObject => remedy!("code_object"),
        Class::Counter => remedy!("counter"),
        Class::ThreadTrace => remedy!("thread_trace"),
        Class::Event | Class::Other => remedy!("field"),
    })
}

/// The batch's next record, or null at its end. The next call overwrites it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_batch_next(
    batch: *mut ringtrace_batch_t,
) -> *const ringtrace_record_t {
    let mut next = ptr::null();
    boundary(|| {
        // SAFETY: `batch` is null or is lent to the callback that calls this.
        let batch = required(unsafe { batch.as_mut() })?;
        if let Some(record) = batch.records.next() {
            next = batch.current.insert(describe(record, batch.names));
        }
        Ok(())
    });
    next
}

/// How many records ringtrace_batch_next has yet to give. Counting converts none of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_batch_count(batch: *const ringtrace_batch_t) -> usize {
    // SAFETY: `batch` is null or is lent to the callback that calls this.
    unsafe { batch.as_ref() }.map_or(0, |batch| batch.records.clone().count())
}

/// How many records this batch's ring has dropped since its previous batch. A batch may hold no
/// records, and only report drops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_batch_dropped(batch: *const ringtrace_batch_t) -> u64 {
    // SAFETY: `batch` is null or is lent to the callback that calls this.
    unsafe { batch.as_ref() }.map_or(0, |batch| batch.dropped)
}

/// A batch as it lies in its ring, for a consumer that stores records to be read elsewhere.
#[repr(C)]
pub struct ringtrace_raw_batch_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The ring's number within the buffer; 0 for drops by threads that got no ring.
    pub ring: u64,
    /// How many 64-byte slots that ring had delivered before this batch.
    pub position: u64,
    /// The slots, aligned to 64.
    pub slots: *const c_void,
    /// Their size.
    pub slot_bytes: usize,
    /// How many samples ringtrace_batch_clock_sample has.
    pub clock_sample_count: usize,
}

/// Fills `raw` with the whole of a batch, whatever ringtrace_batch_next has given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_batch_raw(
    batch: *const ringtrace_batch_t,
    raw: *mut ringtrace_raw_batch_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `batch` is null or is lent to the callback that calls this.
        let batch = required(unsafe { batch.as_ref() })?.live()?;
        let filled = ringtrace_raw_batch_t {
            size: 0,
            ring: batch.ring(),
            position: batch.position(),
            slots: batch.bytes().as_ptr().cast(),
            slot_bytes: batch.bytes().len(),
            clock_sample_count: batch.clock_samples().count(),
        };
        // SAFETY: `raw` is null or has the bytes that its size says.
        unsafe { write_sized(raw, filled) }
    })
}

/// Gives one of the samples from which the ticks in a batch's slots are converted, oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_batch_clock_sample(
    batch: *const ringtrace_batch_t,
    index: usize,
    sample: *mut ringtrace_clock_sample_t,
) -> ringtrace_status_t {
    boundary(|| {
        // SAFETY: `batch` is null or is lent to the callback that calls this.
        let found = required(unsafe { batch.as_ref() })?.live()?.clock_samples().nth(index);
        let found = found.ok_or(Error::InvalidArgument("the batch has no sample of this index"))?;
        // SAFETY: `sample` is null or has the bytes that its size says.
        unsafe { write_sized(sample, found.into()) }
    })
}
