//! Records as they lie in slots, and so in traces: a [`Head`], then a payload.
//!
//! Payloads only ever grow at the end. A reader takes what a shorter one lacks as zero, and zero
//! always means unknown or none. Nothing here points into the process.

use crate::Kind;
use bytemuck::{Pod, Zeroable};
use ringtrace_buffers::{Header, MAX_RECORD_SLOTS, SLOT_BYTES};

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
}

/// The first 48 bytes of every record.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    /// Kind, operation, slots and [`flag`]s.
    pub header: Header,
    /// The thread that made the call or launched the work.
    pub thread: u32,
    /// Bytes of payload. The rest of the last slot is zero.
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

/// An HSA or HIP call. The operation's recorded arguments follow, a `u64` each.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ApiCall {
    /// What it returned.
    pub result: i64,
    /// The correlation id of the call that it was made in.
    pub parent: u64,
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

/// A kernel, submitted or finished. The fields are those of [`crate::view::Dispatch`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Dispatch {
    pub bounds: Bounds,
    pub range: u64,
    pub index: u64,
    pub stream: u32,
    pub graph: u32,
    pub graph_node: u32,
    pub queue: u32,
    pub kernel: u32,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub agent: u16,
}

/// A counter's value for a kernel. The values of its instances follow, an `f64` each.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct CounterValue {
    pub dispatch: Dispatch,
    pub value: f64,
    pub counter: u32,
    pub reserved: u32,
}

/// A piece of a thread trace, whose bytes follow. See [`crate::view::ThreadTrace`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct ThreadTrace {
    pub dispatch: Dispatch,
    pub offset: u64,
    pub total_bytes: u64,
    pub shader_engine: u32,
    pub buffer_full: u32,
}

/// A code object's load or unload. The fields are those of [`crate::view::CodeObjectLoad`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct CodeObjectLoad {
    pub load: u64,
    pub executable: u64,
    pub base: u64,
    pub size: u64,
    pub delta: i64,
    pub code_object: u32,
    pub agent: u32,
}

const _: () = assert!(size_of::<Head>() + size_of::<ApiCall>() == SLOT_BYTES);
const _: () = assert!(size_of::<Head>() + size_of::<Dispatch>() == 2 * SLOT_BYTES);

/// The most bytes of a marker's message that a record keeps.
pub const MAX_MESSAGE: usize = 4096;

/// A ROCTx call. Its message follows, with no NUL.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Marker {
    /// The range that it opens or closes. For other operations, [`crate::view::Marker::subject`].
    pub id: u64,
    /// The thread's innermost pushed range around it.
    pub outer: u64,
}

/// An asynchronous copy. The fields are those of [`crate::view::MemoryCopy`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct MemoryCopy {
    pub bounds: Bounds,
    pub range: u64,
    pub bytes: u64,
    pub source_address: u64,
    pub destination_address: u64,
    pub stream: u32,
    pub graph: u32,
    pub graph_node: u32,
    pub engine: u32,
    pub extent: [u32; 3],
    pub source: u16,
    pub destination: u16,
}

/// An allocation or a free. The fields are those of [`crate::view::Allocation`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Allocation {
    pub address: u64,
    pub bytes: u64,
    pub range: u64,
    pub agent: u32,
    pub stream: u32,
}

/// A change to a queue's scratch memory. The fields are those of [`crate::view::Scratch`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Scratch {
    pub bytes: u64,
    pub queue: u32,
    pub agent: u16,
    /// [`Scratch::USE_ONCE`] and [`Scratch::ALTERNATE`].
    pub flags: u16,
}

#[allow(missing_docs)]
impl Scratch {
    pub const USE_ONCE: u16 = 1;
    pub const ALTERNATE: u16 = 1 << 1;
}

/// An event of the driver. The fields are those of [`crate::view::Migration`].
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Migration {
    pub address: u64,
    pub bytes: u64,
    pub dropped: u32,
    pub error: i32,
    pub agent: u16,
    pub source: u16,
    /// The driver's number for the cause, plus one.
    pub trigger: u16,
    /// [`Migration::WRITE`] and the like.
    pub flags: u16,
}

#[allow(missing_docs)]
impl Migration {
    pub const WRITE: u16 = 1;
    pub const MIGRATED: u16 = 1 << 1;
    pub const NO_START: u16 = 1 << 2;
    pub const NO_END: u16 = 1 << 3;
}

const _: () = assert!(size_of::<Head>() + size_of::<Marker>() == SLOT_BYTES);
const _: () = assert!(size_of::<Head>() + size_of::<MemoryCopy>() == 2 * SLOT_BYTES);
const _: () = assert!(size_of::<Marker>() + MAX_MESSAGE <= MAX_PAYLOAD);
