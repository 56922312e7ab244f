//! Holding packets back from the GPU until we have seen them.
//!
//! We may change a packet only while neither the queue's real write index nor any doorbell covers
//! it. So a reservation moves only our copy of the index, and its slots are *held*. At a doorbell
//! we inspect the held packets that are written, and then *publish* them: we move the real index
//! over them, and ring.
//!
//! Everything here runs under the queue's lock, which the same thread may take again from inside
//! any call of a [`RealQueue`].

use std::cell::Cell;
use std::ops::Range;

/// A queue is given up after this many packets in a row that we had to ring for ourselves.
const MAX_UNRUNG: u32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Nothing is held.
    #[default]
    Dormant,
    /// Packets are held and seen, for the sake of work that is still being timed.
    Watching,
    /// New kernels are timed too.
    Timing,
}

/// The queue as the runtime has it, and what is done with its packets.
pub(crate) trait RealQueue {
    fn size(&self) -> u64;
    fn read_index(&self) -> u64;
    fn write_index(&self) -> u64;
    fn is_write_index(&self, index: u64) -> bool {
        self.write_index() == index
    }
    /// Returns the index before.
    fn add_to_write_index(&self, count: u64) -> u64;
    fn store_write_index(&self, index: u64);
    fn ring(&self, index: u64);
    /// Whether the slot has a valid header.
    fn is_written(&self, index: u64) -> bool;
    /// The calling thread has reserved these slots, which are held.
    fn reserved(&self, slots: Range<u64>);
    /// These packets are written, and may be changed.
    fn inspect(&self, packets: Range<u64>, mode: Mode);
    /// These packets went to the GPU unseen while kernels were wanted.
    fn missed(&self, count: u64);
}

#[derive(Default)]
pub(crate) struct HeldIndex {
    mode: Cell<Mode>,
    /// Reservations are held: the mode is not dormant, and the queue is not bypassed.
    holds: Cell<bool>,
    /// A producer uses the queue without the runtime's functions, so it is never held again.
    bypassed: Cell<bool>,
    /// The real write index. In a bypassed queue, what it was when missed packets were last counted.
    published: Cell<u64>,
    /// The write index that the program sees. The slots from `published` up to it are held.
    next: Cell<u64>,
    /// One past the highest doorbell that the program has rung.
    rung: Cell<u64>,
    /// The slots below it are known to be free of the packets of the ring's last lap.
    free_until: Cell<u64>,
    /// A call further up this thread's stack is publishing.
    publishing: Cell<bool>,
    /// How often in a row we had to ring for the program.
    unrung: Cell<u32>,
}

impl HeldIndex {
    pub(crate) fn mode(&self) -> Mode {
        self.mode.get()
    }

    pub(crate) fn published(&self) -> u64 {
        self.published.get()
    }

    pub(crate) fn has_held_slots(&self) -> bool {
        self.holds.get() && self.next.get() != self.published.get()
    }

    pub(crate) fn is_publishing(&self) -> bool {
        self.publishing.get()
    }

    /// Serves a call on the write index, which gives it the value `update(old)`. Returns the old
    /// value, or `None` if the caller is to make the real call, still under the lock.
    #[inline(always)]
    pub(crate) fn update(
        &self,
        queue: &impl RealQueue,
        update: impl FnOnce(u64) -> u64,
    ) -> Option<u64> {
        if !self.still_holds(queue) {
            return None;
        }
        let old = self.next.get();
        let new = update(old);
        self.next.set(new);
        if new > old {
            queue.reserved(old..new);
        } else if new < self.published.get() {
            self.move_back(queue, new);
        }
        Some(old)
    }

    #[cold]
    fn move_back(&self, queue: &impl RealQueue, index: u64) {
        self.published.set(index);
        self.rung.set(self.rung.get().min(index));
        queue.store_write_index(index);
    }

    /// Serves the program's doorbell. Returns false if the caller is to make the real call.
    #[inline(always)]
    pub(crate) fn ring(&self, queue: &impl RealQueue, index: u64) -> bool {
        // A ring for no held slot may be that of a producer which has moved the real index itself.
        if !self.holds.get() || (index >= self.next.get() && !self.still_holds(queue)) {
            return false;
        }
        let end = index.wrapping_add(1);
        if end >= self.rung.get() {
            self.rung.set(end);
            self.unrung.set(0);
        }
        if !self.publishing.get() {
            self.publish(queue);
            self.ring_published(queue);
        }
        true
    }

    /// Publishes packets that were written only after their doorbell. Returns whether there were any.
    pub(crate) fn retry(&self, queue: &impl RealQueue) -> bool {
        self.give_up_if_rung_past(queue);
        if !self.still_holds(queue) || self.publishing.get() {
            return false;
        }
        let any = self.publish(queue);
        if any {
            self.ring_published(queue);
        }
        any
    }

    /// Whether the oldest held packet lacks nothing but its doorbell.
    pub(crate) fn awaits_doorbell(&self, queue: &impl RealQueue) -> bool {
        self.has_held_slots()
            && self.written_end(queue, self.published.get() + 1) != self.published.get()
    }

    /// Rings for written packets whose doorbell we have not seen. HSA lets a GPU start those at any
    /// time, and some programs rely on it.
    pub(crate) fn ring_for_program(&self, queue: &impl RealQueue) {
        self.rung.set(self.rung.get().max(self.written_end(queue, self.next.get())));
        self.retry(queue);
        self.unrung.set(self.unrung.get() + 1);
        if self.holds.get() && self.unrung.get() >= MAX_UNRUNG {
            self.give_up(queue);
        }
    }

    /// The gate is drained unless `mode` is dormant, and no call is [publishing](Self::is_publishing).
    pub(crate) fn set_mode(&self, queue: &impl RealQueue, mode: Mode) {
        self.count_missed(queue);
        let before = self.mode.replace(mode);
        if mode == Mode::Dormant {
            self.stop_holding(queue);
        } else if before == Mode::Dormant {
            let real = queue.write_index();
            self.published.set(real);
            self.next.set(real);
            self.rung.set(0);
            self.holds.set(!self.bypassed.get());
        }
    }

    /// Reports what a producer that bypasses us has launched since the last call.
    pub(crate) fn count_missed(&self, queue: &impl RealQueue) {
        self.give_up_if_rung_past(queue);
        if self.mode.get() == Mode::Dormant || self.still_holds(queue) {
            return;
        }
        let real = queue.write_index();
        let count = real.saturating_sub(self.published.replace(real));
        if count != 0 && self.mode.get() == Mode::Timing {
            queue.missed(count);
        }
    }

    /// A GPU that has taken a held packet was rung without the runtime.
    fn give_up_if_rung_past(&self, queue: &impl RealQueue) {
        if self.holds.get() && !self.publishing.get() && queue.read_index() > self.published.get() {
            self.give_up(queue);
        }
    }

    /// Gives the queue up if somebody else has moved its real index.
    #[inline(always)]
    fn still_holds(&self, queue: &impl RealQueue) -> bool {
        if !self.holds.get() {
            return false;
        }
        if self.publishing.get() || queue.is_write_index(self.published.get()) {
            return true;
        }
        self.give_up(queue);
        false
    }

    /// Returns whether any packet was published. The caller rings.
    #[inline(always)]
    fn publish(&self, queue: &impl RealQueue) -> bool {
        let first = self.published.get();
        let end = self.written_end(queue, self.next.get().min(self.rung.get()));
        if end == first {
            return false;
        }
        self.publishing.set(true);
        queue.inspect(first..end, self.mode.get());
        let real = queue.add_to_write_index(end - first);
        self.published.set(end);
        self.publishing.set(false);
        if real != first {
            self.give_up(queue);
        }
        true
    }

    /// The end of the run of written packets that begins with the oldest held slot.
    #[inline(always)]
    fn written_end(&self, queue: &impl RealQueue, limit: u64) -> u64 {
        let mut end = self.published.get();
        while end < limit {
            // Until the GPU has taken the last lap's packet, the header in the slot is that one's.
            if end >= self.free_until.get() {
                self.free_until.set(queue.read_index() + queue.size());
            }
            if end >= self.free_until.get() || !queue.is_written(end) {
                break;
            }
            end += 1;
        }
        end
    }

    /// The program's own value could cover a held slot, and a GPU may trust it.
    #[inline(always)]
    fn ring_published(&self, queue: &impl RealQueue) {
        if let Some(index) = self.rung.get().min(self.published.get()).checked_sub(1) {
            queue.ring(index);
        }
    }

    #[cold]
    fn give_up(&self, queue: &impl RealQueue) {
        self.bypassed.set(true);
        self.stop_holding(queue);
    }

    /// Leaves the queue as the program's calls would have left it without us.
    fn stop_holding(&self, queue: &impl RealQueue) {
        if !self.holds.replace(false) {
            return;
        }
        let next = self.next.get();
        let behind = next.saturating_sub(queue.write_index());
        if behind != 0 {
            queue.add_to_write_index(behind);
        }
        let owed = self.rung.get().min(next);
        if owed > self.published.get() {
            queue.ring(owed - 1);
        }
    }
}
