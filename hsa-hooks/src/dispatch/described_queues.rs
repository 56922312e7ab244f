//! `hsa_amd_queue_create`, by which newer HIP makes its queues from descriptions.
//!
//! The runtime has no intercepting form of it. So we let the runtime check the descriptions and
//! make the queues, and then swap each for an intercept queue with the same settings.

use super::queue_calls::{self, Request};
use crate::behaviour;
use crate::real;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::{Agent, Ptr, QueuePtr, Status};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// Its place in the AMD table, which is past the functions that we trace.
const SLOT: usize = 86;

const KNOWN_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;
const NORMAL_PRIORITY: u32 = 1;

/// A `hsa_amd_queue_create_desc_t`, with the fields of a compute queue.
#[repr(C)]
struct Description {
    _version: u16,
    /// Where the ring is to be. An intercept queue's is always in the host's memory.
    _placement: u16,
    engine: u8,
    bytes: u32,
    priority: u32,
    callback: Ptr,
    data: Ptr,
    queue: QueuePtr,
    mask: Ptr,
    kind: u32,
    scratch: u32,
    mask_bits: u32,
    _reserved: [u32; 9],
}

const _: () = assert!(size_of::<Description>() == 96);

type Create = unsafe extern "C-unwind" fn(Agent, *mut Description, u32) -> Status;

static SAVED: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Hooks the function, if the AMD table with these slots has it.
pub(crate) fn hook(slots: &[AtomicPtr<c_void>]) {
    let ours = hsa_amd_queue_create as Create as Ptr;
    let unhooked =
        |slot: &&AtomicPtr<c_void>| ![ours, ptr::null_mut()].contains(&slot.load(Relaxed));
    if let Some(slot) = slots.get(SLOT).filter(unhooked) {
        SAVED.store(slot.load(Relaxed), Relaxed);
        // Publishes the saved function to threads that call through the slot.
        slot.store(ours, Release);
    }
}

unsafe extern "C-unwind" fn hsa_amd_queue_create(
    agent: Agent,
    descriptions: *mut Description,
    count: u32,
) -> Status {
    // SAFETY: the program's own call. After a success each description holds a queue that nobody
    // has seen. One of another version may have another size, so nothing from it on is touched.
    unsafe {
        let status =
            std::mem::transmute::<Ptr, Create>(SAVED.load(Relaxed))(agent, descriptions, count);
        let made =
            (0..if status.is_ok() { count as usize } else { 0 }).map(|n| descriptions.add(n));
        for description in made.take_while(|&it| it.cast::<u16>().read() == KNOWN_VERSION) {
            if let Some(ours) = twin(agent, &*description) {
                real::hsa_queue_destroy(std::mem::replace(&mut (*description).queue, ours));
            }
        }
        status
    }
}

/// An intercept queue as described. Without one, the first packet earns a warning.
///
/// # Safety
/// The runtime has accepted the description.
unsafe fn twin(agent: Agent, description: &Description) -> Option<QueuePtr> {
    let &Description { engine, priority, callback, data, kind, scratch, mask, mask_bits, .. } =
        description;
    let size = description.bytes / size_of::<Packet>() as u32;
    let request = Request { agent, size, kind, callback, data, scratch, lds: u32::MAX };
    // SAFETY: the caller's promise, and the queue is ours until we return it.
    unsafe {
        let queue = (engine == COMPUTE_ENGINE).then(|| request.intercepted())??;
        let is_set_up = (priority == NORMAL_PRIORITY
            || behaviour::hsa_amd_queue_set_priority(queue, priority).is_ok())
            && (mask_bits == 0
                || behaviour::hsa_amd_queue_cu_set_mask(queue, mask_bits, mask).is_ok());
        if !is_set_up {
            queue_calls::hsa_queue_destroy(queue);
        }
        is_set_up.then_some(queue)
    }
}
