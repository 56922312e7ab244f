//! Allocations and frees. A free names no size, so the live allocations are noted even while
//! nothing is traced: beside the driver's work, that costs little.

use crate::real;
use crate::state::{State, lock, with_state};
use ringtrace_aql::abi::{Handle, Ptr, Status};
use ringtrace_core::operations::allocation::{ALLOCATE, FREE, VMEM_ALLOCATE, VMEM_FREE};
use ringtrace_core::{Interest, Kind, Origin, clock, emit, interest, origin, wire};
use std::collections::HashMap;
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
pub(crate) struct Allocations(Mutex<HashMap<(Space, u64), Block>>);

impl Allocations {
    pub(crate) fn forget_all(&self) {
        lock(&self.0).clear();
    }
}

/// A call that somebody wants a record of.
struct Traced(Interest, u16, Origin);

impl Traced {
    fn begin(operation: u16) -> Option<Self> {
        let began = interest(Kind::MEMORY_ALLOCATION, operation)?;
        with_state(|_| {
            Self(began, operation, origin().begin_work(Kind::MEMORY_ALLOCATION, operation))
        })
    }

    fn end(self, address: u64, Block { bytes, agent, .. }: Block) {
        let Self(began, operation, origin) = *ManuallyDrop::new(self);
        let mut head = origin.head(Kind::MEMORY_ALLOCATION, operation, 0);
        head.end = clock::now();
        let (range, stream) = (origin.scope.range, origin.scope.stream);
        emit(began, head, &wire::Allocation { address, bytes, range, agent, stream }, &[]);
    }
}

/// The call failed, or freed nothing.
impl Drop for Traced {
    fn drop(&mut self) {
        let Self(_, operation, origin) = *self;
        let head = origin.head(Kind::MEMORY_ALLOCATION, operation, 0);
        with_state(|_| ringtrace_core::work_failed(&head));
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
    let traced = Traced::begin(if space == Space::Handles { VMEM_ALLOCATE } else { ALLOCATE });
    let status = call();
    if status.is_ok() {
        // SAFETY: the caller's promise.
        let address = unsafe { result.cast::<u64>().read() };
        with_state(|state| {
            let agent = state.agents.owner_of(pool);
            let block = Block { bytes: bytes as u64, agent, retained: 0 };
            lock(&state.allocations.0).insert((space, address), block);
            traced.map(|traced| traced.end(address, block))
        });
    }
    status
}

fn free(space: Space, address: u64, call: impl FnOnce() -> Status) -> Status {
    let traced = Traced::begin(if space == Space::Handles { VMEM_FREE } else { FREE });
    // Taken out first, since another thread may get the address as soon as it is free.
    let take = |state: &State| {
        let mut live = lock(&state.allocations.0);
        let block = live.remove(&(space, address))?;
        if let Some(retained) = block.retained.checked_sub(1) {
            live.insert((space, address), Block { retained, ..block });
        }
        Some(block)
    };
    let block = with_state(take).flatten();
    let status = call();
    with_state(|state| {
        if !status.is_ok() {
            lock(&state.allocations.0).extend(block.map(|block| ((space, address), block)));
        } else if let (Some(traced), block @ Block { retained: 0, .. }) =
            (traced.filter(|_| address != 0), block.unwrap_or_default())
        {
            traced.end(address, block);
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
        with_state(|state| lock(&state.allocations.0).get_mut(&key).map(|it| it.retained += 1));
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
