//! Small numbers for streams and executable graphs. Each gets its number when it is first seen in
//! use, so it does not matter whether we saw it being made. While `STREAM` is traced, a stream gets
//! its number as it is created.

use crate::handle_map::HandleMap;
use ringtrace_core::operations::stream::{CREATE, DESTROY, SEEN};
use ringtrace_core::{
    KeepErrno, Kind, before_flush, can_emit, catch_panic, emit, interest, origin, wire,
};
use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};

/// The number of the null stream, on whichever device.
const DEFAULT_STREAM: u32 = 1;

/// `hipStreamLegacy` and `hipStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

pub(super) static STREAMS: Ids = Ids::new(DEFAULT_STREAM, record_stream);
pub(super) static GRAPHS: Ids = Ids::new(0, |_, _, _| {});

/// Its atomics are relaxed, since a number publishes nothing else.
pub(super) struct Ids {
    /// Zero for a handle that has no number now.
    by_handle: OnceLock<HandleMap<AtomicU32>>,
    last: AtomicU32,
    /// Takes the operation of `STREAM`, the handle and its new number.
    on_new: fn(u16, u64, u32),
}

impl Ids {
    const fn new(last: u32, on_new: fn(u16, u64, u32)) -> Self {
        Self { by_handle: OnceLock::new(), last: AtomicU32::new(last), on_new }
    }

    #[inline]
    fn known(&self, handle: u64) -> Option<&AtomicU32> {
        self.by_handle.get()?.get(handle)
    }

    #[inline]
    pub(super) fn of(&self, handle: u64) -> u32 {
        match self.known(handle).map_or(0, |id| id.load(Relaxed)) {
            0 => catch_panic(|| self.assign(handle, SEEN)).unwrap_or(0),
            id => id,
        }
    }

    #[cold]
    fn assign(&self, handle: u64, operation: u16) -> u32 {
        let _errno = KeepErrno::save();
        let id = self.by_handle.get_or_init(|| HandleMap::new(1024)).get_or_default(handle);
        let new = self.next();
        if let Err(rival) = id.compare_exchange(0, new, Relaxed, Relaxed) {
            return rival;
        }
        (self.on_new)(operation, handle, new);
        new
    }

    fn next(&self) -> u32 {
        self.last.fetch_add(1, Relaxed).wrapping_add(1)
    }

    /// HIP is about to free `handle`, and will use the address again.
    pub(super) fn forget(&self, handle: u64) {
        if let Some(id) = self.known(handle) {
            id.store(0, Relaxed);
        }
    }

    /// Any handle may have been freed without our seeing it.
    pub(super) fn forget_all(&self) {
        let Some(by_handle) = self.by_handle.get() else { return };
        for id in by_handle.values() {
            id.store(0, Relaxed);
        }
    }
}

/// The number of a `hipStream_t`, in a call for which null may mean the thread's own stream.
#[inline]
pub(super) fn stream(handle: u64, null_is_per_thread: bool) -> u32 {
    match handle {
        0 if null_is_per_thread => own_stream(),
        0 | LEGACY => DEFAULT_STREAM,
        PER_THREAD => own_stream(),
        _ => STREAMS.of(handle),
    }
}

fn own_stream() -> u32 {
    thread_local!(static OWN: Cell<u32> = const { Cell::new(0) });
    if OWN.get() == 0 {
        OWN.set(STREAMS.next());
        record_stream(SEEN, PER_THREAD, OWN.get());
    }
    OWN.get()
}

#[cold]
pub(super) fn stream_created(handle: u64) {
    if handle > PER_THREAD && interest(Kind::STREAM, CREATE).is_some() {
        catch_panic(|| STREAMS.assign(handle, CREATE));
    }
}

/// HIP is about to free `handle`.
#[cold]
pub(super) fn stream_destroyed(handle: u64) {
    if handle > PER_THREAD && interest(Kind::STREAM, DESTROY).is_some() {
        catch_panic(|| record_stream(DESTROY, handle, STREAMS.of(handle)));
    }
    STREAMS.forget(handle);
}

/// So that a context also learns of the streams that got their numbers before it started.
pub(super) fn list_streams_at_flushes() {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| {
        before_flush(|_| {
            if interest(Kind::STREAM, SEEN).is_some()
                && can_emit()
                && let Some(streams) = STREAMS.by_handle.get()
            {
                for (handle, id) in streams.entries() {
                    if let stream @ 1.. = id.load(Relaxed) {
                        record_stream(SEEN, handle, stream);
                    }
                }
            }
            true
        });
    });
}

#[cold]
fn record_stream(operation: u16, handle: u64, stream: u32) {
    if let Some(wanted) = interest(Kind::STREAM, operation) {
        let head = origin().head(Kind::STREAM, operation, 0);
        emit(wanted, head, &wire::Stream { handle, stream, reserved: 0 }, &[]);
    }
}
