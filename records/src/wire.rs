//! Records as they lie in slots, and so in traces: a [`Head`], then a payload, whose
//! struct `table.rs` declares.
//!
//! A payload of a fixed size may grow at the end. A reader takes what a shorter one lacks as zero,
//! and zero always means unknown or none. Nothing here points into the process.

use crate::Kind;
pub use crate::table::stored::*;
use bytemuck::{Pod, Zeroable};
use ringtrace_buffers::{Header, MAX_RECORD_SLOTS, SLOT_BYTES, Slot};

/// The most bytes that may follow a [`Head`].
pub const MAX_PAYLOAD: usize = MAX_RECORD_SLOTS * SLOT_BYTES - size_of::<Head>();

/// Bits of a header's flags.
pub mod flag {
    /// A device timed the work: `start` and `end` are `CLOCK_BOOTTIME` nanoseconds, and the
    /// payload begins with a [`Bounds`](super::Bounds).
    pub const DEVICE_TIMED: u16 = 1;
    /// `start` and `end` are already `CLOCK_BOOTTIME` nanoseconds.
    pub const NANOSECONDS: u16 = 1 << 1;
    /// The work could not be timed; `start` and `end` are the tick of its submission.
    pub const UNTIMED: u16 = 1 << 2;
    /// The program's completion signal was moved to a barrier behind the kernel.
    pub const SIGNAL_MOVED: u16 = 1 << 3;
    /// The call has no result, or the way that it was hooked does not show one.
    pub const NO_RESULT: u16 = 1 << 4;
    /// The text was longer than the limit, and was cut.
    pub const TRUNCATED: u16 = 1 << 5;
    /// A kernel made the copy, and has the same times.
    pub const BY_KERNEL: u16 = 1 << 6;
    /// The transfer is a further piece of a copy that HIP has split.
    pub const CONTINUED: u16 = 1 << 7;
    /// The last word of the last slot, which is no part of the payload, is the id of a call stack.
    pub const STACK: u16 = 1 << 15;
}

/// The size of that word.
pub const STACK_BYTES: usize = 8;

/// The id of the stack that a record's slots carry, or 0.
#[inline]
pub fn stack_of(record: &[Slot]) -> u32 {
    match (record.first(), record.last()) {
        (Some(first), Some(Slot([.., word]))) if first.header().flags & flag::STACK != 0 => {
            *word as u32
        }
        _ => 0,
    }
}

/// The first 48 bytes of every record.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// Kind, operation, slots and [`flag`]s.
    pub header: Header,
    /// The thread that made the call or launched the work.
    pub thread: u32,
    /// Bytes of payload. The rest of the last slot is zero, but for a [stack](flag::STACK).
    pub length: u32,
    /// The call's own id, or that of the call that launched the work.
    pub correlation: u64,
    /// The top of that thread's stack of external correlation ids.
    pub external: u64,
    /// In clock ticks, unless a flag says otherwise.
    pub start: u64,
    /// Likewise.
    pub end: u64,
}

const _: () = assert!(size_of::<Head>() == 48);

impl Head {
    /// A head with only these set.
    #[inline]
    pub fn new(kind: Kind, operation: u16, flags: u16) -> Self {
        Self { header: Header { kind: kind.0, operation, slots: 0, flags }, ..Self::default() }
    }
}

/// The ticks between which a device's work must have happened.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Bounds {
    /// Before the device was told of it.
    pub submitted: u64,
    /// After it was seen to have finished.
    pub seen: u64,
}

const _: () = assert!(size_of::<Head>() + size_of::<ApiCall>() == SLOT_BYTES);
const _: () = assert!(size_of::<Head>() + size_of::<Dispatch>() == 2 * SLOT_BYTES);

/// The most bytes of a marker's message that a record keeps.
pub const MAX_MESSAGE: usize = 4096;

#[allow(missing_docs)]
impl Scratch {
    pub const USE_ONCE: u16 = 1;
    pub const ALTERNATE: u16 = 1 << 1;
}

#[allow(missing_docs)]
impl Migration {
    pub const WRITE: u16 = 1;
    pub const MIGRATED: u16 = 1 << 1;
    pub const NO_START: u16 = 1 << 2;
    pub const NO_END: u16 = 1 << 3;
}

impl Collective {
    /// The name and the size of a `ncclDataType_t`. Empty and 0 for one that we do not know.
    #[inline]
    pub fn element(data_type: u32) -> (&'static str, u64) {
        const TYPES: [(&str, u64); 12] = [
            ("int8", 1),
            ("uint8", 1),
            ("int32", 4),
            ("uint32", 4),
            ("int64", 8),
            ("uint64", 8),
            ("float16", 2),
            ("float32", 4),
            ("float64", 8),
            ("bfloat16", 2),
            ("float8e4m3", 1),
            ("float8e5m2", 1),
        ];
        TYPES.get(data_type as usize).copied().unwrap_or(("", 0))
    }
}

impl Communicator {
    /// This bit is set in an id that all of a communicator's ranks have. Any other id is the count
    /// of ranks, times 2^32, plus the communicator's number among its process's like it.
    pub const SHARED: u64 = 1 << 62;
}

const _: () = assert!(size_of::<Head>() + size_of::<Marker>() == SLOT_BYTES);
const _: () = assert!(size_of::<Head>() + size_of::<MemoryCopy>() == 2 * SLOT_BYTES);
const _: () = assert!(size_of::<Marker>() + MAX_MESSAGE <= MAX_PAYLOAD);
