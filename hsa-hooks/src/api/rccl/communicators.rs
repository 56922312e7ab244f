//! Communicators, under ids that all their ranks arrive at without talking to one another.
//!
//! An id is a hash of what the ranks have in common as they join: RCCL's unique id, or the parent
//! communicator's id with the colour of a split.

use super::functions::{Function, ORIGINALS, UniqueId};
use super::table::announce;
use crate::handle_map::HandleMap;
use crate::process::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::operations::collective::{RECV, SEND};
use ringtrace_core::operations::communicator::JOIN;
use ringtrace_core::{KeepErrno, Kind, clock, emit, interest, origin, wire};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{LazyLock, Mutex};

static BY_HANDLE: LazyLock<HandleMap<Communicator>> = LazyLock::new(|| HandleMap::new(256));

/// One rank's side of a communicator. RCCL lets one thread at a time use it, so the program's own
/// synchronisation orders all of this.
#[derive(Default)]
pub(super) struct Communicator {
    /// 0 if its creation was not seen, until its first use.
    id: AtomicU64,
    rank: AtomicU32,
    /// 0 until it and the rank are known.
    size: AtomicU32,
    collectives: AtomicU64,
    /// The counts of sends and receives, by operation and peer.
    with_peers: Mutex<BTreeMap<(u16, i32), u64>>,
}

impl Communicator {
    /// `None` if RCCL refuses the handle.
    ///
    /// # Safety
    /// `handle` is null or a communicator that the program is about to use.
    #[inline]
    pub(super) unsafe fn of(handle: u64) -> Option<&'static Self> {
        match BY_HANDLE.get(handle) {
            Some(known) if known.size.load(Relaxed) != 0 => Some(known),
            // SAFETY: it is null or a communicator.
            _ => unsafe { Self::ask_rccl(handle) },
        }
    }

    /// # Safety
    /// As for [`of`](Self::of).
    #[cold]
    unsafe fn ask_rccl(handle: u64) -> Option<&'static Self> {
        if handle == 0 {
            return None;
        }
        let _errno = KeepErrno::save();
        let ask = |function: Function| {
            type Query = unsafe extern "C-unwind" fn(u64, *mut u32) -> i32;
            let mut answer = 0;
            // SAFETY: both functions take a communicator and write an `int`.
            let status = unsafe {
                let original = ORIGINALS.get(function as usize);
                std::mem::transmute::<Ptr, Option<Query>>(original)?(handle, &mut answer)
            };
            (status == 0).then_some(answer)
        };
        let size = ask(Function::ncclCommCount)?;
        let rank = ask(Function::ncclCommUserRank)?;
        announce();
        let new = BY_HANDLE.get_or_default(handle);
        let mut id = new.id.load(Relaxed);
        if id == 0 {
            let number = count_use(size.into(), u32::MAX);
            id = (u64::from(size) << 32 | number) % wire::Communicator::SHARED;
        }
        new.reset(wire::Communicator { communicator: id, comm_rank: rank, comm_size: size });
        record_join(new.member());
        Some(new)
    }

    #[inline]
    pub(super) fn member(&self) -> wire::Communicator {
        wire::Communicator {
            communicator: self.id.load(Relaxed),
            comm_rank: self.rank.load(Relaxed),
            comm_size: self.size.load(Relaxed),
        }
    }

    /// Adds `step` to the count of transfers like this one, and returns the new count.
    #[inline]
    pub(super) fn count(&self, operation: u16, peer: i32, step: i64) -> u64 {
        if matches!(operation, SEND | RECV) {
            let mut counts = lock(&self.with_peers);
            let count = counts.entry((operation, peer)).or_default();
            *count = count.wrapping_add_signed(step);
            return *count;
        }
        let count = self.collectives.load(Relaxed).wrapping_add_signed(step);
        self.collectives.store(count, Relaxed);
        count
    }

    fn reset(&self, member: wire::Communicator) {
        self.id.store(member.communicator, Relaxed);
        self.rank.store(member.comm_rank, Relaxed);
        self.size.store(member.comm_size, Relaxed);
        self.collectives.store(0, Relaxed);
        lock(&self.with_peers).clear();
    }
}

/// RCCL is about to free `handle`, and will use the address again.
pub(super) fn forget(handle: u64) {
    if let Some(known) = BY_HANDLE.get(handle) {
        known.reset(wire::Communicator::default());
    }
}

/// A communicator that is being created.
pub(super) struct Creation {
    /// The address of the program's variable for the handle.
    result: u64,
    /// Its size is 0 if only RCCL can work that out.
    member: wire::Communicator,
}

impl Creation {
    /// Those that a call is about to begin. Their records are written now, as it may never return.
    ///
    /// # Safety
    /// `arguments` are those of a call of `function` that is under way.
    pub(super) unsafe fn begin(function: Function, arguments: &[u64]) -> Vec<Self> {
        use Function::*;
        announce();
        let new = |result, hash: u64, rank: u64, size: u64| {
            let communicator = hash % wire::Communicator::SHARED + wire::Communicator::SHARED;
            let (comm_rank, comm_size) = (rank as u32, size as u32);
            let member = wire::Communicator { communicator, comm_rank, comm_size };
            if comm_rank < comm_size {
                record_join(member);
            }
            Self { result, member }
        };
        // The children of a communicator whose ranks have no id in common have none either.
        let child = |parent, details: &[u8]| {
            // SAFETY: the parent is the program's communicator.
            let parent = unsafe { Communicator::of(parent) }?.member();
            if parent.communicator < wire::Communicator::SHARED {
                return None;
            }
            Some(unused_hash(hash(parent.communicator, details), parent.comm_rank))
        };
        match (function, arguments) {
            (ncclCommInitRank | ncclCommInitRankConfig, &[result, size, id, rank, ..]) => {
                // SAFETY: this word is the address of the argument that is a unique id.
                let id = unsafe { &*std::ptr::with_exposed_provenance::<UniqueId>(id as usize) };
                vec![new(result, unused_hash(hash(size, &id.0), rank as u32), rank, size)]
            }
            (ncclCommInitAll, &[results @ (1..), size @ ..=MAX_LOCAL_RANKS, _]) => {
                let id = hash(std::process::id().into(), &clock::now().to_le_bytes());
                (0..size).map(|rank| new(results + 8 * rank, id, rank, size)).collect()
            }
            (ncclCommSplit, &[parent, colour, _, result, _]) => {
                let Some(split) = child(parent, &[]) else { return Vec::new() };
                vec![new(result, hash(split, &colour.to_le_bytes()), 0, 0)]
            }
            (ncclCommShrink, &[parent, list @ (1..), count @ ..=MAX_RANKS, result, ..]) => {
                let list = std::ptr::with_exposed_provenance::<u32>(list as usize);
                // SAFETY: the list has that many ranks, which RCCL is about to read.
                let mut left_out =
                    unsafe { std::slice::from_raw_parts(list, count as usize) }.to_vec();
                left_out.sort_unstable();
                let Some(id) = child(parent, bytemuck::cast_slice(&left_out)) else {
                    return Vec::new();
                };
                vec![new(result, id, 0, 0)]
            }
            _ => Vec::new(),
        }
    }

    /// Whether it is made from another communicator. In a group, RCCL stores such a one's handle
    /// only at the group's end. Any other's it stores at once, and the program may then reuse
    /// its variable.
    pub(super) fn is_child(&self) -> bool {
        self.member.comm_size == 0
    }

    /// `is_ready` if RCCL has finished the work, and is not going on with it in the background.
    ///
    /// # Safety
    /// The call that stores its handle has succeeded, and has not yet returned.
    pub(super) unsafe fn finish(self, is_ready: bool) {
        let result = std::ptr::with_exposed_provenance::<AtomicU64>(self.result as usize);
        // SAFETY: it is null or the program's variable, which RCCL needs until that call's end.
        let handle = unsafe { result.as_ref() }.map_or(0, |handle| handle.load(Relaxed));
        if handle == 0 {
            return;
        }
        BY_HANDLE.get_or_default(handle).reset(self.member);
        if is_ready {
            // SAFETY: RCCL has just made this communicator.
            unsafe { Communicator::of(handle) };
        }
    }
}

/// Counts beyond these are mistakes, which RCCL will refuse.
const MAX_LOCAL_RANKS: u64 = 1 << 10;
const MAX_RANKS: u64 = 1 << 24;

/// FNV-1a, which unlike Rust's own hashers is the same in every build.
fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    seed.to_le_bytes().iter().chain(bytes).fold(0xcbf2_9ce4_8422_2325, step)
}

/// Tells apart the communicators that one rank makes from the same ingredients.
fn unused_hash(ingredients: u64, rank: u32) -> u64 {
    hash(ingredients, &count_use(ingredients, rank).to_le_bytes())
}

/// How often it has been called with these, from 1.
fn count_use(key: u64, rank: u32) -> u64 {
    static USES: Mutex<BTreeMap<(u64, u32), u64>> = Mutex::new(BTreeMap::new());
    let mut uses = lock(&USES);
    let count = uses.entry((key, rank)).or_default();
    *count += 1;
    *count
}

fn record_join(member: wire::Communicator) {
    if let Some(wanted) = interest(Kind::COMMUNICATOR, JOIN) {
        emit(wanted, origin().head(Kind::COMMUNICATOR, JOIN, 0), &member, &[]);
    }
}
