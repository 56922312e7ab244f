//! The times for which full rings held their threads up.

use crossbeam_queue::ArrayQueue;
use std::time::Instant;

/// Waits that the consumer has not taken yet. Further ones are not noted.
const MAX_WAITS: usize = 256;

/// One thread's wait for room in its ring.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The thread's id.
    pub thread: u32,
    /// When it found the ring full.
    pub start: Instant,
    /// When it got room, or gave up.
    pub end: Instant,
}

/// A buffer's waits. Adding one allocates nothing, since a signal handler may have waited.
#[derive(Debug)]
pub struct Waits(ArrayQueue<Wait>);

impl Waits {
    pub(crate) fn new() -> Self {
        Self(ArrayQueue::new(MAX_WAITS))
    }

    /// Notes that the calling thread has waited from `start` until now.
    pub(crate) fn add(&self, start: Instant) {
        let _ = self.0.push(Wait { thread: crate::os::thread_id(), start, end: Instant::now() });
    }

    /// The oldest that has not been taken.
    pub fn take(&self) -> Option<Wait> {
        self.0.pop()
    }
}
