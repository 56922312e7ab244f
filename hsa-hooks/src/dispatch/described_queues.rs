//! `hsa_amd_queue_create`, by which newer HIP makes its queues from descriptions.
//!
//! The runtime has no intercepting form of it. So we let the runtime check the descriptions and
//! make the queues, and then swap each for an intercept queue with the same settings.

use super::queue_calls;
use crate::queue_request::Request;
use crate::real;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::{Agent, Ptr, QueuePtr, Status};

const KNOWN_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;
const NORMAL_PRIORITY: u32 = 1;
/// The flags that put the ring, and the queue's own fields, in the GPU's memory.
const IN_DEVICE_MEMORY: u16 = 0b11;

/// A `hsa_amd_queue_create_desc_t`, with the fields of a compute queue.
#[repr(C)]
struct Description {
    _version: u16,
    flags: u16,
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

pub(crate) unsafe fn hsa_amd_queue_create(agent: Agent, descriptions: Ptr, count: u32) -> Status {
    // SAFETY: the program's own call. After a success each description holds a queue that nobody
    // has seen. One of another version may have another size, so nothing from it on is touched.
    unsafe {
        let status = real::hsa_amd_queue_create(agent, descriptions, count);
        if !status.is_ok() {
            return status;
        }
        let made = (0..count as usize).map(|n| descriptions.cast::<Description>().add(n));
        for description in made.take_while(|&it| it.cast::<u16>().read() == KNOWN_VERSION) {
            let description = &mut *description;
            if let Some(ours) = twin(agent, description) {
                real::hsa_queue_destroy(std::mem::replace(&mut description.queue, ours));
                // An intercept queue is in the host's memory, and HIP reads back where it is.
                description.flags &= !IN_DEVICE_MEMORY;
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
            || queue_calls::hsa_amd_queue_set_priority(queue, priority).is_ok())
            && (mask_bits == 0
                || queue_calls::hsa_amd_queue_cu_set_mask(queue, mask_bits, mask).is_ok());
        if !is_set_up {
            queue_calls::hsa_queue_destroy(queue);
        }
        is_set_up.then_some(queue)
    }
}
