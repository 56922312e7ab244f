//! Small numbers for streams and executable graphs. Each gets its number when it is first seen in
//! use, so it does not matter whether we saw it being made.

use crate::handle_map::HandleMap;
use ringtrace_core::{KeepErrno, catch_panic};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The number of the null stream, on whichever device.
const DEFAULT_STREAM: u32 = 1;

/// `hipStreamLegacy` and `hipStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

pub(super) static STREAMS: Ids = Ids::after(DEFAULT_STREAM);
pub(super) static GRAPHS: Ids = Ids::after(0);

pub(super) struct Ids {
    /// Zero for a handle that has no number now.
    by_handle: OnceLock<HandleMap<AtomicU32>>,
    last: AtomicU32,
}

impl Ids {
    const fn after(last: u32) -> Self {
        Self { by_handle: OnceLock::new(), last: AtomicU32::new(last) }
    }

    #[inline]
    fn known(&self, handle: u64) -> Option<&AtomicU32> {
        self.by_handle.get()?.get(handle)
    }

    #[inline]
    pub(super) fn of(&self, handle: u64) -> u32 {
        match self.known(handle).map_or(0, |id| id.load(Relaxed)) {
            0 => catch_panic(|| self.assign(handle)).unwrap_or(0),
            id => id,
        }
    }

    #[cold]
    fn assign(&self, handle: u64) -> u32 {
        let _errno = KeepErrno::save();
        let id = self.by_handle.get_or_init(|| HandleMap::new(1024)).get_or_default(handle);
        let new = self.next();
        id.compare_exchange(0, new, Relaxed, Relaxed).map_or_else(|rival| rival, |_| new)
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
        let ids = self.by_handle.get().into_iter().flat_map(HandleMap::values);
        ids.for_each(|id| id.store(0, Relaxed));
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
    }
    OWN.get()
}
