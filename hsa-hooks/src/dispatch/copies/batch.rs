//! `hsa_amd_memory_async_batch_copy`. Each of its operations has a completion signal, and so one
//! pair of times and one record, however many buffers it lists.

use super::calls::linear;
use super::{Request, Submission};
use crate::dispatch::Dispatches;
use crate::dispatch::graph_nodes::as_copy;
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Agent, Ptr, Signal, Status};
use ringtrace_core::{Kind, any_interest, warn};
use std::{ptr, slice};

const KNOWN_VERSION: u16 = 1;

/// `hsa_amd_memory_copy_op_type_t`. An indirect copy reads an address from memory as it runs.
mod form {
    pub(crate) const LINEAR: u16 = 0;
    pub(crate) const BROADCAST: u16 = 1;
    pub(crate) const INDIRECT_SOURCE: u16 = 3;
    pub(crate) const INDIRECT_DESTINATION: u16 = 4;
    pub(crate) const INDIRECT_BOTH: u16 = 5;
}

/// An `hsa_amd_memory_copy_op_t`. With `entries`, the destination's agent and address point to
/// lists of that length, and so do the source's address and `bytes` unless it is a broadcast.
#[derive(Clone, Copy)]
#[repr(C)]
struct Operation {
    version: u16,
    form: u16,
    entries: u16,
    _traffic_class: u16,
    completion: Signal,
    source: u64,
    sender: Agent,
    receiver: u64,
    destination: u64,
    bytes: u64,
    _rest: [u64; 9],
}

const _: () = assert!(size_of::<Operation>() == 128);

impl Operation {
    /// The values of a field that is a list if `is_list`. A null list, which the runtime refuses,
    /// is empty.
    ///
    /// # Safety
    /// A list is null, or has `entries` values.
    unsafe fn values<'a>(&self, field: &'a u64, is_list: bool) -> &'a [u64] {
        match (is_list, *field as usize) {
            (false, _) => slice::from_ref(field),
            (true, 0) => &[],
            // SAFETY: the list has that many values, and the program's call has not returned.
            (true, list) => unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(list), self.entries.into())
            },
        }
    }

    /// The size of each buffer that it writes.
    ///
    /// # Safety
    /// Its lists have `entries` values.
    unsafe fn sizes(&self) -> impl Iterator<Item = u64> {
        let (has_lists, is_broadcast) = (self.entries != 0, self.form == form::BROADCAST);
        // SAFETY: this is a list in just these cases.
        let sizes = unsafe { self.values(&self.bytes, has_lists && !is_broadcast) };
        sizes.iter().copied().cycle().take(self.entries.max(1).into())
    }

    fn has_known_form(&self) -> bool {
        use form::*;
        matches!(self.form, LINEAR | BROADCAST | INDIRECT_SOURCE..=INDIRECT_BOTH)
    }

    /// `None` unless all that it copies goes in one direction.
    ///
    /// # Safety
    /// Its form is known, and its lists have `entries` values.
    unsafe fn describe(&self, dispatches: &Dispatches) -> Option<Request> {
        let has_lists = self.entries != 0;
        // SAFETY: the destination's agent is a list in just this case, and `sizes` asks the same.
        let (receivers, bytes) = unsafe {
            (self.values(&self.receiver, has_lists), self.sizes().fold(0, u64::saturating_add))
        };
        let to = |&agent: &u64| {
            linear(
                dispatches,
                (ptr::null_mut(), Agent(agent)),
                (ptr::null_mut(), self.sender),
                bytes as usize,
            )
        };
        let mut request = to(receivers.first()?)?;
        for other in receivers.iter().map(to) {
            let other = other.filter(|other| other.direction == request.direction)?;
            if other.fields.destination != request.fields.destination {
                request.fields.destination = 0;
            }
        }
        if !has_lists && matches!(self.form, form::LINEAR | form::INDIRECT_DESTINATION) {
            request.fields.source_address = self.source;
        }
        if !has_lists && matches!(self.form, form::LINEAR | form::INDIRECT_SOURCE) {
            request.fields.destination_address = self.destination;
        }
        Some(request)
    }

    /// Gives it the signal that is to complete it.
    ///
    /// # Safety
    /// Its signal is zero or live, and its lists have `entries` values.
    unsafe fn begin(&mut self) -> Option<Submission> {
        // SAFETY: the lists have `entries` values, and are read only in a known form. The signal
        // is used only if it is not zero, and so is live.
        unsafe {
            // An empty copy never touches its signal.
            let is_empty = self.has_known_form() && self.sizes().all(|bytes| bytes == 0);
            if is_empty || self.completion.0 == 0 {
                return None;
            }
            let mut request = None;
            if self.has_known_form() && any_interest([Kind::MEMORY_COPY]) {
                request = Dispatches::with(|dispatches| self.describe(dispatches)).flatten();
            }
            if request.is_none() {
                warn_unrecorded();
            }
            let submission = as_copy(|| Submission::begin(request, self.completion));
            self.completion = submission.signal();
            Some(submission)
        }
    }
}

#[cold]
fn warn_unrecorded() {
    if any_interest([Kind::MEMORY_COPY]) {
        let text = "some copies of hsa_amd_memory_async_batch_copy are not recorded: they swap \
                    buffers, mix directions, or have a form that ringtrace does not know";
        Dispatches::with(|_| warn(text));
    }
}

pub(crate) unsafe fn hsa_amd_memory_async_batch_copy(
    operations: Ptr,
    count: u32,
    waits: u32,
    wait_for: Ptr,
) -> Status {
    // The operation's layout changed with no new version while the function was young. A table
    // with this later function has the layout above.
    let is_known = real::has(Function::hsa_amd_external_semaphore_handle_open);
    // SAFETY: the program's own call, or that with copies of its operations. One of another
    // version may have another size, so the first of those ends the search.
    unsafe {
        let call =
            |operations| real::hsa_amd_memory_async_batch_copy(operations, count, waits, wait_for);
        if operations.is_null() {
            return call(operations);
        }
        let first = operations.cast::<Operation>();
        let version = |index| first.add(index).cast::<u16>().read();
        if !is_known || (0..count as usize).any(|index| version(index) != KNOWN_VERSION) {
            warn_unrecorded();
            return call(operations);
        }
        let mut ours = slice::from_raw_parts(first, count as usize).to_vec();
        let submissions: Vec<_> =
            ours.iter_mut().filter_map(|operation| operation.begin()).collect();
        let status = call(ours.as_mut_ptr().cast());
        for submission in submissions {
            submission.end_in_batch(status);
        }
        status
    }
}
