//! The single-producer, single-consumer ring. It never allocates, blocks or overwrites.
//!
//! Positions count slots since the ring was made, and never wrap. The consumer owns the slots
//! from the read position to the write position, and the producer owns the rest. Each side keeps
//! a copy of the other's position and reloads it only when it runs out.

use crate::layout::{DROPPED_AT, READ_AT, WRITE_AT};
use crate::slot::{Header, Records, Slot};
pub use crate::storage::Storage;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How far ahead the producer takes a slot's cache line back from the consumer. From a core that
/// shares no cache with ours, that takes as long as some twenty short records.
const PREFETCH_SLOTS: usize = 32;

/// Splits fresh storage into its two ends.
pub fn ring(storage: Storage) -> (Producer, Consumer) {
    let producer = Producer { storage: storage.share(), write: 0, limit: 0 };
    (producer, Consumer { storage, read: 0, write: 0, dropped: 0 })
}

/// The writing end.
#[derive(Debug)]
pub struct Producer {
    storage: Storage,
    write: u64,
    /// Slots from `write` to here are known to be free, and lie before the ring's end.
    limit: u64,
}

impl Producer {
    /// Publishes the record that `fill` writes into `slots` slots, unless the ring is full.
    #[inline]
    pub fn try_push(&mut self, slots: usize, fill: impl FnOnce(&mut [Slot])) -> bool {
        let fits = self.has_room(slots) || self.find_room(slots);
        if fits {
            self.push(slots, fill);
        }
        fits
    }

    #[inline]
    pub(crate) fn has_room(&self, slots: usize) -> bool {
        slots as u64 <= self.limit - self.write
    }

    /// Looks at the consumer's position, and pads to the ring's end if the record would cross it.
    #[cold]
    pub(crate) fn find_room(&mut self, slots: usize) -> bool {
        let capacity = self.storage.capacity() as u64;
        // Pairs with the release in `Consumer::consume`: its reads of these slots are over.
        let free_until = self.storage.word::<READ_AT>().load(Acquire) + capacity;
        let lap_end = (self.write | (capacity - 1)) + 1;
        self.limit = free_until.min(lap_end);
        let rest = self.limit - self.write;
        if self.limit == lap_end && rest < slots as u64 && slots as u64 <= capacity {
            let padding = Header { slots: rest as u16, ..Header::default() };
            self.push(rest as usize, |slots| slots[0].set_header(padding));
            self.limit = free_until;
        }
        self.has_room(slots)
    }

    /// Panics unless there is room.
    #[inline(always)]
    pub(crate) fn push(&mut self, slots: usize, fill: impl FnOnce(&mut [Slot])) {
        assert!(self.has_room(slots));
        let first = self.write as usize & (self.storage.capacity() - 1);
        let write = self.write + slots as u64;
        // SAFETY: slots below `limit` are ours, and end before the ring does.
        fill(unsafe { self.storage.slots_mut(first..first + slots) });
        self.storage.prefetch(first + PREFETCH_SLOTS);
        if slots > 1 {
            self.storage.prefetch(first + PREFETCH_SLOTS + 1);
        }
        self.write = write;
        // Pairs with the acquire in `Consumer::refresh`: the whole record appears at once.
        self.storage.word::<WRITE_AT>().store(write, Release);
    }

    /// Counts a record that was not written.
    pub fn count_drop(&mut self) {
        let dropped = self.storage.word::<DROPPED_AT>();
        dropped.store(dropped.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.write
    }

    /// The consumer's position, as a hint: it gives no right to any slot.
    pub(crate) fn consumer_position(&self) -> u64 {
        self.storage.word::<READ_AT>().load(Relaxed)
    }
}

/// The reading end.
#[derive(Debug)]
pub struct Consumer {
    storage: Storage,
    read: u64,
    /// The producer's position at the last refresh.
    write: u64,
    /// Drops already reported.
    dropped: u64,
}

impl Consumer {
    /// Takes note of what has been published, and returns how many slots are waiting.
    pub fn refresh(&mut self) -> usize {
        // Pairs with the release in `Producer::push`.
        self.write = self.storage.word::<WRITE_AT>().load(Acquire);
        (self.write - self.read) as usize
    }

    /// Lends the oldest whole records to `read`, about `most` slots of them, then frees them.
    /// Returns false, without the call, if all that the last refresh saw is gone.
    pub fn consume(&mut self, most: usize, read: impl FnOnce(&[Slot])) -> bool {
        let capacity = self.storage.capacity();
        let first = self.read as usize & (capacity - 1);
        let waiting = ((self.write - self.read) as usize).min(capacity - first);
        if waiting == 0 {
            return false;
        }
        // SAFETY: slots from `read` to `write` are ours, and we stop at the ring's end.
        let slots = unsafe { self.storage.slots(first..first + waiting) };
        let mut records = Records::new(slots);
        let mut taken = waiting;
        while waiting > most && records.next().is_some() {
            if waiting - records.rest().len() >= most {
                taken = waiting - records.rest().len();
                break;
            }
        }
        read(&slots[..taken]);
        self.read += taken as u64;
        // Pairs with the acquire in `Producer::find_room`.
        self.storage.word::<READ_AT>().store(self.read, Release);
        true
    }

    /// How many records were dropped since the last call.
    pub fn take_dropped(&mut self) -> u64 {
        let total = self.storage.word::<DROPPED_AT>().load(Relaxed);
        total - std::mem::replace(&mut self.dropped, total)
    }

    pub(crate) fn id(&self) -> u64 {
        self.storage.id()
    }

    pub(crate) fn position(&self) -> u64 {
        self.read
    }

    /// Frees the ring's memory and file now.
    ///
    /// # Safety
    /// The producer is not writing.
    pub(crate) unsafe fn discard(self) {
        // SAFETY: we hold no slots, and the producer has written its last.
        unsafe { self.storage.discard() }
    }
}
