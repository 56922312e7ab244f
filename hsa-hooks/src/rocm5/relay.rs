//! For runtimes before 6.0, whose intercept queue aborts or hangs when the hardware's queue fills.
//!
//! We never give the runtime a packet back. Each goes to a larger queue of our own, and the
//! program's read index follows that queue's progress, so the program waits as it would untraced.
//! What the program does to its queue is done to ours too.

use crate::queue_request::Request;
use crate::{agents, real};
use ringtrace_aql::Packet;
use ringtrace_aql::abi::*;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

/// A packet becomes at most two with each tracer above us.
const GROWTH: u32 = 4;

pub(crate) struct Relay {
    queue: QueuePtr,
    /// For each index of our queue, modulo its size: the program's read index when ours is there.
    /// The handler writes an entry before the packet that makes the GPU advance to it.
    progress: Box<[AtomicU64]>,
    _errors: Box<ErrorRoute>,
}

// SAFETY: the runtime's queues, and the program's error callback, may be used from any thread.
unsafe impl Send for Relay {}

/// Reports our queue's errors as those of the program's.
struct ErrorRoute {
    callback: Option<QueueErrorCallback>,
    program_queue: QueuePtr,
    data: Ptr,
}

unsafe extern "C-unwind" fn forward_error(status: Status, _ours: QueuePtr, route: Ptr) {
    // SAFETY: the route outlives our queue, and holds what the program registered.
    unsafe {
        let route = &*route.cast::<ErrorRoute>();
        if let Some(callback) = route.callback {
            callback(status, route.program_queue, route.data);
        }
    }
}

impl Relay {
    /// # Safety
    /// `program_queue` is live, and was made for `request`.
    pub(crate) unsafe fn new(request: Request, program_queue: QueuePtr) -> Option<Self> {
        // SAFETY: the runtime has accepted the request, so its callback is null or has that type.
        unsafe {
            let callback = std::mem::transmute::<Ptr, Option<QueueErrorCallback>>(request.callback);
            let errors = Box::new(ErrorRoute { callback, program_queue, data: request.data });
            let largest = agents::number(request.agent, constant::AGENT_INFO_QUEUE_MAX_SIZE);
            let ours = Request {
                size: (*program_queue).size.saturating_mul(GROWTH).min(largest),
                kind: constant::QUEUE_TYPE_MULTI,
                // With none, the runtime's own handler reports the error, as it would have.
                callback: callback.map_or(ptr::null_mut(), |_| forward_error as Ptr),
                data: (&raw const *errors).cast_mut().cast(),
                ..request
            };
            let mut queue: QueuePtr = ptr::null_mut();
            if !ours.send(real::hsa_queue_create, (&raw mut queue).cast()).is_ok() {
                return None;
            }
            real::hsa_amd_profiling_set_profiler_enabled(queue, 1);
            let progress = (0..(*queue).size).map(|_| AtomicU64::new(0)).collect();
            Some(Self { queue, progress, _errors: errors })
        }
    }

    pub(crate) fn queue(&self) -> QueuePtr {
        self.queue
    }

    /// Sends on what became of the program's packet at `index`; these runtimes show one at a time.
    ///
    /// # Safety
    /// Only the handler calls it.
    pub(crate) unsafe fn forward(&self, packets: &[Packet], index: u64) {
        for (position, packet) in packets.iter().enumerate() {
            let whole = position + 1 == packets.len();
            // SAFETY: the runtime runs one handler at a time. Only a program that ignores its read index waits here.
            while !unsafe { self.try_push(packet, index + u64::from(whole)) } {
                std::thread::yield_now();
            }
        }
    }

    /// Sends on one packet if there is room. `progress` is the program's read index after it.
    ///
    /// # Safety
    /// One thread at a time calls it.
    #[inline]
    pub(crate) unsafe fn try_push(&self, packet: &Packet, progress: u64) -> bool {
        let size = self.progress.len() as u64;
        // SAFETY: we are our queue's only producer, and the slot at `write` is seen to be free.
        // The GPU reads no packet whose header says that it is invalid.
        unsafe {
            let write = real::hsa_queue_load_write_index_relaxed(self.queue);
            if write + 1 - real::hsa_queue_load_read_index_scacquire(self.queue) >= size {
                return false;
            }
            // Pairs with the acquire in `read_index`.
            self.progress[((write + 1) % size) as usize].store(progress, Release);
            let slot = (*self.queue).base_address.add((write % size) as usize).cast::<u32>();
            let words: &[u32; 16] = bytemuck::cast_ref(packet);
            slot.add(1).copy_from_nonoverlapping(words[1..].as_ptr(), 15);
            // Pairs with the GPU's read of the header.
            AtomicU32::from_ptr(slot).store(words[0], Release);
            real::hsa_queue_store_write_index_screlease(self.queue, write + 1);
            real::hsa_signal_store_screlease((*self.queue).doorbell, write as i64);
        }
        true
    }

    /// How many of the program's packets the GPU has taken.
    pub(crate) fn read_index(&self) -> u64 {
        // SAFETY: our queue lives as long as the program's, which the caller is using.
        let ours = || unsafe { real::hsa_queue_load_read_index_scacquire(self.queue) };
        let mut read = ours();
        loop {
            // Pairs with the release in `try_push`: a reused entry shows in the next load of ours.
            let theirs = self.progress[(read % self.progress.len() as u64) as usize].load(Acquire);
            // An entry is reused only after the GPU has moved past it.
            let before = std::mem::replace(&mut read, ours());
            if before == read {
                return theirs;
            }
        }
    }

    /// # Safety
    /// It is called once, when nothing can be forwarded any more.
    pub(crate) unsafe fn destroy(&self) {
        // SAFETY: the queue is ours, and nothing uses it after this.
        unsafe { real::hsa_queue_destroy(self.queue) };
    }
}
