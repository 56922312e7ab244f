//! Allocations and frees. A free names no size, so the live allocations are noted even while
//! nothing is traced: beside the driver's work, that costs little.

use crate::agents::Agents;
use crate::process::{PerProcess, Uses, lock, per_process};
use crate::real;
use crate::stacks::inherited_or_own;
use ringtrace_aql::abi::{Handle, Ptr, Status};
use ringtrace_core::operations::allocation::{ALLOCATE, FREE, VMEM_ALLOCATE, VMEM_FREE};
use ringtrace_core::{Interest, Kind, Origin, clock, emit_with_stack, interest, origin, wire};
use std::collections::{BTreeMap, HashMap};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

/// Addresses and virtual-memory handles are numbered apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Space {
    Addresses,
    Handles,
}

#[derive(Clone, Copy, Default)]
struct Block {
    bytes: u64,
    agent: u32,
    /// How many releases of a handle come before the one that frees it.
    retained: u64,
}

#[derive(Default)]
pub(crate) struct Allocations {
    live: Mutex<Live>,
    agents: Uses<Agents>,
}

per_process!(Allocations);

/// A call learns whether it is traced, and reads the tick at which it changes the memory in use,
/// under this one lock. So [`memory_in_use`] and the records after it count each call once.
#[derive(Default)]
struct Live {
    blocks: HashMap<(Space, u64), Block>,
    /// By the agent's id.
    bytes: BTreeMap<u32, u64>,
}

impl Live {
    fn hold(&mut self, block: Block) {
        let bytes = self.bytes.entry(block.agent).or_default();
        *bytes = bytes.wrapping_add(block.bytes);
    }

    fn release(&mut self, block: Block) {
        let bytes = self.bytes.entry(block.agent).or_default();
        *bytes = bytes.wrapping_sub(block.bytes);
    }

    /// Drops one reference to a block, and returns the block as it was.
    fn take(&mut self, key: (Space, u64)) -> Option<Block> {
        let block = self.blocks.remove(&key)?;
        match block.retained.checked_sub(1) {
            Some(retained) => drop(self.blocks.insert(key, Block { retained, ..block })),
            None => self.release(block),
        }
        Some(block)
    }

    /// Undoes [`Live::take`].
    fn put_back(&mut self, key: (Space, u64), block: Block) {
        self.blocks.insert(key, block);
        if block.retained == 0 {
            self.hold(block);
        }
    }
}

impl Allocations {
    pub(crate) fn forget_all(&self) {
        let mut live = lock(&self.live);
        live.blocks.clear();
        live.bytes.values_mut().for_each(|bytes| *bytes = 0);
    }
}

/// A tick, and the bytes that the process held of each agent's memory at that tick. An allocation
/// that is under way and will get no record counts as held.
pub fn memory_in_use() -> (u64, Vec<(u32, u64)>) {
    let read = |allocations: &Allocations| {
        let live = lock(&allocations.live);
        (clock::now(), live.bytes.iter().map(|(&agent, &bytes)| (agent, bytes)).collect())
    };
    Allocations::with(read).unwrap_or_else(|| (clock::now(), Vec::new()))
}

/// A call that somebody wants a record of.
struct Traced(Interest, u16, Origin);

impl Traced {
    fn begin(began: Interest, operation: u16, tick: u64) -> Self {
        let mut origin = Origin { tick, ..origin() };
        origin.scope.stack = inherited_or_own(origin.scope.stack);
        Self(began, operation, origin.begin_work(Kind::MEMORY_ALLOCATION, operation))
    }

    fn end(self, address: u64, Block { bytes, agent, .. }: Block, tick: u64) {
        let Self(began, operation, origin) = *ManuallyDrop::new(self);
        let mut head = origin.head(Kind::MEMORY_ALLOCATION, operation, 0);
        head.end = tick;
        let (range, stream) = (origin.scope.range, origin.scope.stream);
        let fields = wire::Allocation { address, bytes, range, agent, stream };
        emit_with_stack(began, head, &fields, origin.scope.stack);
    }
}

/// The call failed, or freed nothing.
impl Drop for Traced {
    fn drop(&mut self) {
        let Self(_, operation, origin) = *self;
        let head = origin.head(Kind::MEMORY_ALLOCATION, operation, 0);
        Allocations::with(|_| ringtrace_core::work_failed(&head));
    }
}

/// # Safety
/// If `call` succeeds, it has written an address or a handle to `result`.
unsafe fn allocate(
    space: Space,
    pool: Handle,
    bytes: usize,
    result: Ptr,
    call: impl FnOnce() -> Status,
) -> Status {
    let operation = if space == Space::Handles { VMEM_ALLOCATE } else { ALLOCATE };
    let begun = Allocations::with(|allocations| {
        let block =
            Block { bytes: bytes as u64, agent: allocations.agents.owner_of(pool), retained: 0 };
        let mut live = lock(&allocations.live);
        let began = interest(Kind::MEMORY_ALLOCATION, operation);
        if began.is_none() {
            live.hold(block);
        }
        drop(live);
        (block, began.map(|began| Traced::begin(began, operation, clock::now())))
    });
    let status = call();
    let Some((block, traced)) = begun else { return status };
    Allocations::with(|allocations| {
        let mut live = lock(&allocations.live);
        if !status.is_ok() {
            if traced.is_none() {
                live.release(block);
            }
            return;
        }
        // SAFETY: the call has succeeded, so the runtime has written a `u64` there.
        let address = unsafe { result.cast::<u64>().read() };
        // The runtime has freed what was there before, in a way that we do not see.
        if let Some(stale) = live.blocks.insert((space, address), block) {
            live.release(stale);
        }
        if let Some(traced) = traced {
            live.hold(block);
            let tick = clock::now();
            drop(live);
            traced.end(address, block, tick);
        }
    });
    status
}

fn free(space: Space, address: u64, call: impl FnOnce() -> Status) -> Status {
    let operation = if space == Space::Handles { VMEM_FREE } else { FREE };
    let begun = Allocations::with(|allocations| {
        let mut live = lock(&allocations.live);
        let began = interest(Kind::MEMORY_ALLOCATION, operation);
        // Taken out first, since another thread may get the address as soon as it is free.
        let block = live.take((space, address));
        let tick = clock::now();
        drop(live);
        (block, began.map(|began| Traced::begin(began, operation, tick)))
    });
    let status = call();
    let Some((block, traced)) = begun else { return status };
    Allocations::with(|allocations| {
        if !status.is_ok() {
            if let Some(block) = block {
                lock(&allocations.live).put_back((space, address), block);
            }
            return;
        }
        let block = block.unwrap_or_default();
        if let Some(traced) = traced
            && address != 0
            && block.retained == 0
        {
            traced.end(address, block, clock::now());
        }
    });
    status
}

pub(crate) unsafe fn hsa_memory_allocate(region: Handle, bytes: usize, address: Ptr) -> Status {
    // SAFETY: the program's own call. A region's handle is that of its pool.
    unsafe {
        let call = || real::hsa_memory_allocate(region, bytes, address);
        allocate(Space::Addresses, region, bytes, address, call)
    }
}

pub(crate) unsafe fn hsa_amd_memory_pool_allocate(
    pool: Handle,
    bytes: usize,
    flags: u32,
    address: Ptr,
) -> Status {
    // SAFETY: the program's own call.
    unsafe {
        let call = || real::hsa_amd_memory_pool_allocate(pool, bytes, flags, address);
        allocate(Space::Addresses, pool, bytes, address, call)
    }
}

pub(crate) unsafe fn hsa_amd_vmem_handle_create(
    pool: Handle,
    bytes: usize,
    kind: u32,
    flags: u64,
    handle: Ptr,
) -> Status {
    // SAFETY: the program's own call.
    unsafe {
        let call = || real::hsa_amd_vmem_handle_create(pool, bytes, kind, flags, handle);
        allocate(Space::Handles, pool, bytes, handle, call)
    }
}

pub(crate) unsafe fn hsa_amd_vmem_retain_alloc_handle(handle: Ptr, address: Ptr) -> Status {
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_amd_vmem_retain_alloc_handle(handle, address) };
    if status.is_ok() {
        // SAFETY: the call has just written a handle there.
        let key = (Space::Handles, unsafe { handle.cast::<u64>().read() });
        Allocations::with(|allocations| {
            if let Some(block) = lock(&allocations.live).blocks.get_mut(&key) {
                block.retained += 1;
            }
        });
    }
    status
}

pub(crate) unsafe fn hsa_memory_free(address: Ptr) -> Status {
    // SAFETY: the program's own call.
    free(Space::Addresses, address as u64, || unsafe { real::hsa_memory_free(address) })
}

pub(crate) unsafe fn hsa_amd_memory_pool_free(address: Ptr) -> Status {
    // SAFETY: the program's own call.
    free(Space::Addresses, address as u64, || unsafe { real::hsa_amd_memory_pool_free(address) })
}

pub(crate) unsafe fn hsa_amd_vmem_handle_release(handle: Handle) -> Status {
    // SAFETY: the program's own call.
    free(Space::Handles, handle.0, || unsafe { real::hsa_amd_vmem_handle_release(handle) })
}
