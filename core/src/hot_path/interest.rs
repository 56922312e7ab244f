//! One word for each operation that says whether anybody wants it: all that a hook reads when
//! nobody does.

use super::shared::GENERATION;
use crate::Kind;
use crate::clock::{TickSource, tick_source};
use crate::operations::{dispatch, submit};
use ringtrace_buffers::{InterestWord, Partner};
use ringtrace_records::kind::{MAX_KINDS, MAX_OPERATIONS};
use std::num::NonZeroU64;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const RECORDS: u64 = 1;
const CALLBACKS: u64 = 2;
/// See [`PlainCall`](crate::PlainCall).
const PLAIN: u64 = 4;

/// Above those bits: the id of the only buffer that wants the records, if it is small enough.
const SOLE_BUFFER_AT: u32 = 3;
const SOLE_BUFFER_IDS: u64 = 1 << 21;

/// Above that: the snapshot's generation.
const GENERATION_AT: u32 = SOLE_BUFFER_AT + SOLE_BUFFER_IDS.ilog2();

/// Zero, or an [`Interest`]. Written under the configuration lock, and cleared without it when
/// tracing goes off. Only the pages of kinds in use are ever touched.
static TABLE: [[InterestWord; MAX_OPERATIONS]; MAX_KINDS] =
    [const { [const { InterestWord::new() }; MAX_OPERATIONS] }; MAX_KINDS];

/// A bit for each built-in kind of which any operation is wanted. Written as the table is.
static KINDS: AtomicU64 = AtomicU64::new(0);

/// Proof that somebody wanted an operation when it began, and under which configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(NonZeroU64);

impl Interest {
    pub(crate) fn new(generation: u64, records: bool, callbacks: bool) -> Option<Self> {
        let wants = (u64::from(records) * RECORDS) | (u64::from(callbacks) * CALLBACKS);
        NonZeroU64::new(if wants == 0 { 0 } else { generation << GENERATION_AT | wants }).map(Self)
    }

    /// Notes that the records go to this buffer alone, which spares hooks the snapshot.
    pub(crate) fn with_sole_buffer(self, id: u64) -> Self {
        if !(1..SOLE_BUFFER_IDS).contains(&id) {
            return self;
        }
        let plain = !self.callbacks() && tick_source() == TickSource::Tsc;
        Self(self.0 | id << SOLE_BUFFER_AT | (u64::from(plain) * PLAIN))
    }

    #[inline]
    pub(crate) fn is_plain(self) -> bool {
        self.0.get() & PLAIN != 0
    }

    /// That buffer's id, or 0, which no buffer has.
    #[inline]
    pub(crate) fn sole_buffer(self) -> u64 {
        (self.0.get() >> SOLE_BUFFER_AT) % SOLE_BUFFER_IDS
    }

    #[inline]
    pub(crate) fn generation(self) -> u64 {
        self.0.get() >> GENERATION_AT
    }

    #[inline]
    pub(crate) fn records(self) -> bool {
        self.0.get() & RECORDS != 0
    }

    #[inline]
    pub(crate) fn callbacks(self) -> bool {
        self.0.get() & CALLBACKS != 0
    }

    /// For carrying an interest through C. Never zero.
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// The reverse of [`Interest::to_bits`].
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }
}

/// Whether any running context wants this operation.
#[inline]
pub fn interest(kind: Kind, operation: u16) -> Option<Interest> {
    let word = TABLE.get(usize::from(kind.0))?.get(usize::from(operation))?;
    // A snapshot at least as new as the word is then visible.
    Interest::from_bits(word.get())
}

/// Who wants a kernel's submission, and who its end. Whoever gets the first and wants the second
/// gets both, even from a kernel that is launched in the middle of a stop.
#[inline]
pub fn kernel_interest() -> (Option<Interest>, Option<Interest>) {
    // The table is written by rising kind, so the second word is at least as new as the first.
    const { assert!(Kind::KERNEL_DISPATCH.0 < Kind::KERNEL_SUBMIT.0) };
    let word = |kind: Kind, operation: u16| &TABLE[usize::from(kind.0)][usize::from(operation)];
    let end = word(Kind::KERNEL_DISPATCH, dispatch::COMPLETE);
    let (submission, end) =
        word(Kind::KERNEL_SUBMIT, submit::SUBMIT)
            .get_pair(end, &GENERATION, |bits| bits >> GENERATION_AT);
    let end = match end {
        Partner::Agrees(bits) => Interest::from_bits(bits),
        // The snapshot knows who wanted it before.
        Partner::MayBeNewer(older) => Interest::new(older, true, false),
    };
    (Interest::from_bits(submission), end)
}

/// Whether any running context wants any operation of these built-in kinds, in one load.
#[inline]
pub fn any_interest<const N: usize>(kinds: [Kind; N]) -> bool {
    KINDS.load(Relaxed) & kinds.iter().fold(0, |bits, kind| bits | 1 << kind.0) != 0
}

pub(crate) fn set_kinds(wanted: impl Iterator<Item = Kind>) {
    let built_in = wanted.filter(|kind| !kind.is_custom());
    KINDS.store(built_in.fold(0, |bits, kind| bits | 1 << kind.0), Relaxed);
}

pub(crate) fn set(kind: Kind, operation: usize, interest: Option<Interest>) {
    TABLE[usize::from(kind.0)][operation].set(interest.map_or(0, Interest::to_bits));
}
