//! Reading the ring file that a process left behind.

use crate::layout::{self, DROPPED_AT, Identity, READ_AT, SLOTS_AT, WRITE_AT};
use crate::slot::{SLOT_BYTES, Slot};
use std::fmt;

/// Why some bytes are not a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingFileError {
    /// The process died while it was making the ring, before any record.
    Unstarted,
    /// The layout's version is not one that we know.
    Version(u32),
    /// The header contradicts itself or the file's length.
    Damaged,
}

impl fmt::Display for RingFileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unstarted => write!(f, "the ring was never started"),
            Self::Version(version) => {
                write!(f, "the ring has layout version {version}; use a newer ringtrace")
            }
            Self::Damaged => write!(f, "the ring's header is damaged"),
        }
    }
}

impl std::error::Error for RingFileError {}

/// The contents of a ring whose writer has stopped.
#[derive(Clone, Copy, Debug)]
pub struct RingImage<'a> {
    /// The ring's number within its buffer.
    pub ring: u64,
    /// The position up to which the consumer had finished.
    pub read: u64,
    /// The position after the last whole record.
    pub write: u64,
    /// All the records that the ring ever dropped.
    pub dropped: u64,
    slots: &'a [u8],
}

impl<'a> RingImage<'a> {
    /// Checks the header of a ring file's bytes.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RingFileError> {
        let blank = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let Some((header, slots)) = bytes.split_at_checked(SLOTS_AT) else {
            // A file has its whole length before anything is written to it.
            return Err(if blank(bytes) {
                RingFileError::Unstarted
            } else {
                RingFileError::Damaged
            });
        };
        let identity: Identity = bytemuck::pod_read_unaligned(&header[..size_of::<Identity>()]);
        // Version 0 is an identity that was only half written.
        if identity.magic == layout::MAGIC && ![0, layout::VERSION].contains(&identity.version) {
            return Err(RingFileError::Version(identity.version));
        }
        if blank(&header[size_of::<Identity>()..]) {
            return Err(RingFileError::Unstarted);
        }
        let word = |at: usize| bytemuck::pod_read_unaligned::<u64>(&header[at..at + 8]);
        let (read, write) = (word(READ_AT), word(WRITE_AT));
        let capacity = identity.capacity as usize;
        let sound = identity.magic == layout::MAGIC
            && identity.version == layout::VERSION
            && capacity.is_power_of_two()
            && capacity <= layout::MAX_CAPACITY
            && slots.len() == capacity * SLOT_BYTES
            && write.checked_sub(read).is_some_and(|waiting| waiting <= capacity as u64);
        let image = Self { ring: identity.ring, read, write, dropped: word(DROPPED_AT), slots };
        sound.then_some(image).ok_or(RingFileError::Damaged)
    }

    /// The file of the smallest ring that reads the same as this one.
    pub fn compacted(&self) -> Vec<u8> {
        let capacity = ((self.write - self.read) as usize).next_power_of_two();
        let identity = Identity {
            magic: layout::MAGIC,
            version: layout::VERSION,
            capacity: capacity as u32,
            ring: self.ring,
        };
        let mut bytes = vec![0; SLOTS_AT + capacity * SLOT_BYTES];
        let mut put = |at: usize, part: &[u8]| bytes[at..at + part.len()].copy_from_slice(part);
        put(0, bytemuck::bytes_of(&identity));
        put(WRITE_AT, &self.write.to_ne_bytes());
        put(DROPPED_AT, &self.dropped.to_ne_bytes());
        put(READ_AT, &self.read.to_ne_bytes());
        for (position, slot) in (self.read..self.write).zip(self.slots_from(0)) {
            put(SLOTS_AT + position as usize % capacity * SLOT_BYTES, bytemuck::bytes_of(&slot));
        }
        bytes
    }

    /// The slots from `position`, or from the read position if that is later, to the last record.
    pub fn slots_from(&self, position: u64) -> impl Iterator<Item = Slot> + use<'a> {
        let slots = self.slots;
        (position.max(self.read)..self.write).map(move |position| {
            let at = position as usize % (slots.len() / SLOT_BYTES) * SLOT_BYTES;
            bytemuck::pod_read_unaligned(&slots[at..at + SLOT_BYTES])
        })
    }
}
