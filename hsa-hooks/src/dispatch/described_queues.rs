//! `hsa_amd_queue_create`, by which newer HIP makes its queues from descriptions.
//!
//! The runtime has no intercepting form of it. So we let the runtime check the descriptions and
//! make the queues. Where we need an intercept queue, we then swap in one with the same settings.

use super::queue_calls;
use super::queue_creation::{Choice, adopt, choose, create_intercept_queue};
use crate::queue_request::Request;
use crate::{faults, real};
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
        let all = (0..count as usize).map(|n| descriptions.cast::<Description>().wrapping_add(n));
        let known = all.take_while(|&it| !it.is_null() && it.cast::<u16>().read() == KNOWN_VERSION);
        let asked: Vec<_> = known.map(|it| (it, (*it).callback, (*it).data)).collect();
        for &(it, callback, data) in asked.iter().filter(|it| (*it.0).engine == COMPUTE_ENGINE) {
            ((*it).callback, (*it).data) = faults::watch_queue(agent, callback, data);
        }
        let status = real::hsa_amd_queue_create(agent, descriptions, count);
        for (description, callback, data) in asked {
            (*description).callback = callback;
            (*description).data = data;
            if status.is_ok() {
                follow(agent, &mut *description);
            }
        }
        status
    }
}

/// If this fails, the queue's first packet earns a warning.
///
/// # Safety
/// The runtime has just made the description's queue.
unsafe fn follow(agent: Agent, description: &mut Description) {
    let Description { engine, callback, data, kind, scratch, .. } = *description;
    if engine != COMPUTE_ENGINE {
        return;
    }
    let size = description.bytes / size_of::<Packet>() as u32;
    let request = Request { agent, size, kind, callback, data, scratch, lds: u32::MAX };
    // SAFETY: the runtime has accepted these settings, and the program has not seen the queue.
    unsafe {
        match choose(&request, description.flags & IN_DEVICE_MEMORY != 0) {
            Choice::Plain => description.queue = adopt(request, description.queue),
            Choice::Intercept => {
                if let Some(ours) = twin(request, description) {
                    real::hsa_queue_destroy(std::mem::replace(&mut description.queue, ours));
                    // An intercept queue is in the host's memory, and HIP reads back where it is.
                    description.flags &= !IN_DEVICE_MEMORY;
                }
            }
            Choice::Untraced => {}
        }
    }
}

/// An intercept queue as described.
///
/// # Safety
/// The runtime has accepted the description, which `request` repeats.
unsafe fn twin(request: Request, description: &Description) -> Option<QueuePtr> {
    let &Description { priority, mask, mask_bits, .. } = description;
    // SAFETY: the settings are valid, and the queue is ours until we return it.
    unsafe {
        let queue = create_intercept_queue(request)?;
        let is_set_up = (priority == NORMAL_PRIORITY
            || queue_calls::hsa_amd_queue_set_priority(queue, priority).is_ok())
            && (mask_bits == 0
                || queue_calls::hsa_amd_queue_cu_set_mask(queue, mask_bits, mask).is_ok());
        if !is_set_up {
            queue_calls::hsa_queue_destroy(queue);
            return None;
        }
        Some(queue)
    }
}
