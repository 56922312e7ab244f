//! A buffer as hooks see it: somewhere to write, and counts of what it did not get.

use ringtrace_buffers::Buffer;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The fields are those of a buffer's `BufferStats`.
#[derive(Default)]
pub(crate) struct Losses {
    pub(crate) dropped: AtomicU64,
    pub(crate) late: AtomicU64,
    pub(crate) panicked: AtomicBool,
}

pub(crate) struct Sink {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) losses: Arc<Losses>,
    /// See `BufferOptions::serves_sdk`.
    pub(crate) serves_sdk: bool,
}

impl Sink {
    pub(crate) fn count_late(&self) {
        self.losses.late.fetch_add(1, Relaxed);
    }
}
