//! One thread's rings, keyed by buffer id, and what it does at a watermark or a full ring.

use crate::buffer::{Buffer, Policy};
use crate::os::{KeepErrno, rarely};
use crate::ring::Producer;
use crate::slot::Slot;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A writer's patience is spent in this many waits. The clock runs on while the process is stopped
/// (Ctrl-Z, a debugger), and that must use up only one of them.
const PATIENCE_PARTS: u32 = 8;

/// The rings of one thread. Dropping it hands them back for other threads, records and all.
#[derive(Debug, Default)]
pub struct ThreadRings {
    /// Apart, since most threads have one ring and should follow no pointer to reach it.
    first: Option<Writer>,
    others: Vec<Writer>,
    never_wait: bool,
}

impl ThreadRings {
    /// Treats every buffer as [`Policy::Discard`]: for a flusher, which would wait for itself.
    pub fn never_wait(&mut self) {
        self.never_wait = true;
    }

    /// Writes the record that `fill` puts into `slots` slots, or counts it as dropped.
    #[inline]
    pub fn write(&mut self, buffer: &Arc<Buffer>, slots: usize, fill: impl FnOnce(&mut [Slot])) {
        if self.find(buffer.id).is_none() {
            self.open(buffer);
        }
        let never_wait = self.never_wait;
        let Some(writer) = self.find(buffer.id) else { return };
        if writer.ring.has_room(slots) || writer.make_room(slots, never_wait) {
            writer.push(slots, fill);
        }
    }

    /// The same, if this thread has a ring for that buffer with room at hand. Otherwise it does
    /// nothing, and returns false.
    #[inline(always)]
    pub fn write_at_once(
        &mut self,
        buffer_id: u64,
        slots: usize,
        fill: impl FnOnce(&mut [Slot]),
    ) -> bool {
        let writer = self.find(buffer_id).filter(|writer| writer.ring.has_room(slots));
        let Some(writer) = writer else { return false };
        writer.push(slots, fill);
        true
    }

    /// Lets go of the rings of closed buffers.
    pub fn forget_closed(&mut self) {
        self.others.retain(|writer| !writer.buffer.is_closed());
        if self.first.as_ref().is_some_and(|writer| writer.buffer.is_closed()) {
            self.first = self.others.pop();
        }
    }

    #[inline(always)]
    fn find(&mut self, buffer_id: u64) -> Option<&mut Writer> {
        match &mut self.first {
            Some(first) if first.buffer_id == buffer_id => Some(first),
            _ => {
                rarely();
                self.others.iter_mut().find(|writer| writer.buffer_id == buffer_id)
            }
        }
    }

    /// Adds a ring for `buffer`, or counts a drop.
    #[cold]
    fn open(&mut self, buffer: &Arc<Buffer>) {
        let _errno = KeepErrno::save();
        self.forget_closed();
        let Some(ring) = buffer.take_ring() else {
            buffer.ringless_drops.fetch_add(1, Relaxed);
            return;
        };
        let writer =
            Writer { buffer_id: buffer.id, watermark_at: 0, ring, buffer: Arc::clone(buffer) };
        match self.first {
            None => self.first = Some(writer),
            Some(_) => self.others.push(writer),
        }
    }
}

impl Drop for ThreadRings {
    fn drop(&mut self) {
        self.forget_closed();
        for writer in self.first.take().into_iter().chain(self.others.drain(..)) {
            writer.buffer.spare_rings.push(writer.ring);
        }
    }
}

#[derive(Debug)]
struct Writer {
    buffer_id: u64,
    /// The earliest position at which the ring can have reached its watermark.
    watermark_at: u64,
    ring: Producer,
    buffer: Arc<Buffer>,
}

impl Writer {
    #[inline(always)]
    fn push(&mut self, slots: usize, fill: impl FnOnce(&mut [Slot])) {
        self.ring.push(slots, fill);
        if self.ring.position() >= self.watermark_at {
            self.check_watermark();
        }
    }

    #[cold]
    fn check_watermark(&mut self) {
        let watermark = self.buffer.config.watermark as u64;
        self.watermark_at = self.ring.consumer_position().saturating_add(watermark);
        if self.ring.position() >= self.watermark_at {
            let _errno = KeepErrno::save();
            self.buffer.request(1);
            self.watermark_at = self.ring.position() + watermark;
        }
    }

    /// Returns false once the record has been counted as dropped.
    #[cold]
    fn make_room(&mut self, slots: usize, never_wait: bool) -> bool {
        if self.ring.find_room(slots) {
            return true;
        }
        let _errno = KeepErrno::save();
        let found = match self.buffer.config.policy {
            Policy::Lossless { patience } if !never_wait && self.is_worth_waiting(slots) => {
                let start = Instant::now();
                let found = self.wait_for_room(slots, patience);
                self.buffer.waits.add(start);
                found
            }
            _ => false,
        };
        if !found {
            // A large record can meet a full ring short of the watermark.
            if !self.buffer.drains.is_pending() {
                self.buffer.request(1);
            }
            self.ring.count_drop();
        }
        found
    }

    fn is_worth_waiting(&self, slots: usize) -> bool {
        let wakes = &self.buffer.wakes;
        let is_stuck = wakes.stuck_at.load(Relaxed) == wakes.steps.load(Relaxed);
        !is_stuck && slots <= self.buffer.config.capacity
    }

    fn wait_for_room(&mut self, slots: usize, patience: Duration) -> bool {
        let Self { ring, buffer, .. } = self;
        let wakes = &buffer.wakes;
        loop {
            let steps = wakes.steps.load(Relaxed);
            if wakes.stuck_at.load(Relaxed) == steps {
                return false;
            }
            let requested_up_to = ring.position();
            buffer.request(1);
            let mut found = false;
            let moved = (0..PATIENCE_PARTS).any(|_| {
                wakes.moved.wait_until(
                    Instant::now().checked_add(patience / PATIENCE_PARTS),
                    || {
                        found = ring.find_room(slots);
                        // Looking for room may write padding, which needs a request of its own.
                        let padded = ring.position() != requested_up_to;
                        found || padded || wakes.steps.load(Relaxed) != steps
                    },
                )
            });
            if found {
                return true;
            }
            if !moved {
                wakes.stuck_at.store(steps, Relaxed);
            }
        }
    }
}
