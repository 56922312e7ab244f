//! The unit that rings hold, and how consecutive units form a record.

use bytemuck::{Pod, Zeroable};

/// Bytes in a [`Slot`]: one cache line.
pub const SLOT_BYTES: usize = 64;

/// The most slots that one record may take.
pub const MAX_RECORD_SLOTS: usize = 128;

/// One place in a ring. A record is one or more of them, and begins with a [`Header`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Slot(pub [u64; 8]);

const _: () = assert!(size_of::<Slot>() == SLOT_BYTES);

/// The first eight bytes of every record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// What the record is. Zero is padding, which keeps a record from straddling the ring's end.
    pub kind: u16,
    /// The writer's own.
    pub operation: u16,
    /// The record's length, this slot included.
    pub slots: u16,
    /// The writer's own.
    pub flags: u16,
}

impl Slot {
    /// The header of the record that begins here.
    #[inline]
    pub fn header(&self) -> Header {
        bytemuck::cast(self.0[0])
    }

    /// Makes this the first slot of a record.
    #[inline]
    pub fn set_header(&mut self, header: Header) {
        self.0[0] = bytemuck::cast(header);
    }
}

/// The records in a run of slots, without padding. Ends early at an impossible length.
#[derive(Clone, Debug)]
pub struct Records<'a>(&'a [Slot]);

impl<'a> Records<'a> {
    /// `slots` must begin at a record.
    pub fn new(slots: &'a [Slot]) -> Self {
        Self(slots)
    }

    /// The slots not yet visited. After the last record, they are empty unless one was damaged.
    pub fn rest(&self) -> &'a [Slot] {
        self.0
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = &'a [Slot];

    #[inline]
    fn next(&mut self) -> Option<&'a [Slot]> {
        loop {
            let header = self.0.first()?.header();
            if header.slots == 0 {
                return None;
            }
            let (record, rest) = self.0.split_at_checked(header.slots.into())?;
            self.0 = rest;
            if header.kind != 0 {
                return Some(record);
            }
        }
    }
}
