//! The arguments of `hsa_queue_create`, which its intercepting form shares.

use crate::faults;
use ringtrace_aql::abi::{Agent, Ptr, Status};

/// What the program asked of a new queue.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) agent: Agent,
    pub(crate) size: u32,
    pub(crate) kind: u32,
    pub(crate) callback: Ptr,
    pub(crate) data: Ptr,
    pub(crate) scratch: u32,
    pub(crate) lds: u32,
}

type Create = unsafe fn(Agent, u32, u32, Ptr, Ptr, u32, u32, Ptr) -> Status;

impl Request {
    /// # Safety
    /// The request and `queue` are fit for `hsa_queue_create`.
    pub(crate) unsafe fn send(self, create: Create, queue: Ptr) -> Status {
        let Self { agent, size, kind, callback, data, scratch, lds } = self;
        let (callback, data) = faults::watch_queue(agent, callback, data);
        // SAFETY: the request and `queue` are fit for `hsa_queue_create`, whose signature this is.
        unsafe { create(agent, size, kind, callback, data, scratch, lds, queue) }
    }
}
