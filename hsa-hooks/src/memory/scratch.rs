//! Scratch memory, from the events that the runtime reports through its tools table.

use crate::dispatch::Dispatches;
use crate::hook_table::{Originals, Slot};
use crate::process::{PerProcess, Uses, lock, per_process};
use ringtrace_aql::abi::{Ptr, Status};
use ringtrace_core::operations::scratch::{ALLOCATE, ASYNC_RECLAIM, FREE};
use ringtrace_core::wire::Scratch;
use ringtrace_core::{Interest, Kind, Origin, clock, emit, interest, own_origin, unavailable};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Mutex;

/// The tools table's slot in the root table.
pub(crate) const TOOLS_TABLE: usize = 4;

/// It holds a start and then an end for each of our operations, in their order.
const SLOTS: usize = 6;

/// How each event of `hsa_amd_tool.h` begins.
#[repr(C)]
struct Event {
    kind: u32,
    queue: u64,
    flags: u32,
}

#[repr(C)]
struct AllocationEnd {
    event: Event,
    dispatch: u64,
    bytes: u64,
}

type Handler = unsafe extern "C-unwind" fn(*const Event) -> Status;

/// What an earlier tool had in the slots.
static ORIGINALS: Originals<SLOTS> = Originals::new();

thread_local! {
    /// By operation, since newer runtimes report a free inside an allocation or a reclaim.
    static UNDER_WAY: [Cell<Option<(Interest, Origin)>>; 3] = const { [const { Cell::new(None) }; 3] };
}

/// What each queue has, by its address and whether it is the alternate area. A free names no size.
#[derive(Default)]
pub(crate) struct ScratchAreas {
    by_queue: Mutex<HashMap<(u64, bool), Scratch>>,
    dispatches: Uses<Dispatches>,
}

per_process!(ScratchAreas);

pub(crate) fn install(slots: Option<&[Slot]>) {
    ScratchAreas::get_or_create();
    let Some(slots) = slots.filter(|slots| slots.len() >= SLOTS) else {
        return unavailable(Kind::SCRATCH_MEMORY, "the HSA runtime reports it only from ROCm 6.1");
    };
    let ours: [Handler; SLOTS] =
        [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>];
    for (index, (slot, ours)) in slots.iter().zip(ours).enumerate() {
        ORIGINALS.hook(index, slot, ours as Ptr);
    }
}

unsafe extern "C-unwind" fn handle<const SLOT: usize>(event: *const Event) -> Status {
    let operation = (SLOT / 2) as u16;
    // SAFETY: the runtime lends the event that belongs to this slot, as it would have to the
    // handler that was there.
    unsafe {
        ScratchAreas::with(|areas| match (SLOT % 2, operation) {
            (0, _) => start(operation),
            (_, ALLOCATE) => end(areas, operation, &*event, (*event.cast::<AllocationEnd>()).bytes),
            _ => end(areas, operation, &*event, 0),
        });
        let earlier = std::mem::transmute::<Ptr, Option<Handler>>(ORIGINALS.get(SLOT));
        earlier.map_or(Status::SUCCESS, |earlier| earlier(event))
    }
}

fn start(operation: u16) {
    let origin = || own_origin().begin_work(Kind::SCRATCH_MEMORY, operation);
    let traced = interest(Kind::SCRATCH_MEMORY, operation).map(|began| (began, origin()));
    UNDER_WAY.with(|calls| calls[usize::from(operation)].set(traced));
}

fn end(areas: &ScratchAreas, operation: u16, event: &Event, bytes: u64) {
    let (traced, reclaiming) = UNDER_WAY.with(|calls| {
        (calls[usize::from(operation)].take(), calls[usize::from(ASYNC_RECLAIM)].get().is_some())
    });
    if operation == FREE && reclaiming {
        // The reclaim's own record has these bytes.
        if let Some((_, origin)) = traced {
            ringtrace_core::work_failed(&origin.head(Kind::SCRATCH_MEMORY, operation, 0));
        }
        return;
    }
    let flags = event.flags as u16 & (Scratch::USE_ONCE | Scratch::ALTERNATE);
    let key = (event.queue, flags & Scratch::ALTERNATE != 0);
    let fields = if operation == ALLOCATE {
        let (queue, agent) = areas.dispatches.ids_of(event.queue).unwrap_or_default();
        let area = Scratch { bytes, queue, agent, flags };
        lock(&areas.by_queue).insert(key, area);
        area
    } else {
        Scratch { flags, ..lock(&areas.by_queue).remove(&key).unwrap_or_default() }
    };
    if let Some((began, origin)) = traced {
        let mut head = origin.head(Kind::SCRATCH_MEMORY, operation, 0);
        head.end = clock::now();
        emit(began, head, &fields, &[]);
    }
}
