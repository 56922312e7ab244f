//! Telling a client that no more records will carry a correlation id. It costs a lock for each
//! call and piece of work, so it is done only for a context that asks.

use crate::abi::buffer_kind::CORRELATION_ID_RETIREMENT;
use crate::abi::{RetirementRecord, sized};
use crate::boundary::lock;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::convert::Converted;
use crate::threads;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

/// A context that has only callbacks has no flusher, so its calls retire this many ids at a time.
const BACKLOG: usize = 1024;

/// What keeps each id from being retired: its undelivered records, and its call until that returns.
#[derive(Default)]
pub(crate) struct Holds(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    by_id: HashMap<u64, Count>,
    /// The ids whose last hold has ended since the last retirement.
    cleared: Vec<u64>,
}

#[derive(Default)]
struct Count {
    /// The records that are still to be delivered, and the call if it is under way.
    pending: u32,
    /// The client has been shown the id.
    is_known: bool,
}

impl Holds {
    /// Keeps `id` from being retired until a record of it is delivered, or its call ends.
    pub(crate) fn hold(&self, id: u64) {
        lock(&self.0).by_id.entry(id).or_default().pending += 1;
    }

    /// Ends a hold whose record the client will never see.
    pub(crate) fn release_unseen(&self, id: u64) {
        lock(&self.0).release(id, false);
    }
}

impl Counts {
    fn release(&mut self, id: u64, is_known: bool) {
        let count = self.by_id.entry(id).or_default();
        count.pending = count.pending.saturating_sub(1);
        count.is_known |= is_known;
        if count.pending != 0 {
            return;
        }
        if count.is_known && id != 0 {
            self.cleared.push(id);
        } else {
            self.by_id.remove(&id);
        }
    }

    /// Retires the ids that were cleared, unless more work has come for them.
    fn retire_cleared(&mut self) -> Converted {
        let mut records = Converted::default();
        let timestamp = ringtrace::clock::boottime_ns();
        for id in self.cleared.drain(..) {
            if let Entry::Occupied(count) = self.by_id.entry(id)
                && count.get().pending == 0
            {
                count.remove();
                let kind = CORRELATION_ID_RETIREMENT;
                let record =
                    RetirementRecord { kind, timestamp, internal_correlation_id: id, ..sized() };
                records.push(kind, record);
            }
        }
        records
    }
}

impl Context {
    #[inline]
    pub(crate) fn retirement_buffer(&self) -> Option<&'static Buffer> {
        self.buffered[CORRELATION_ID_RETIREMENT as usize].get().map(|service| service.buffer)
    }

    /// Notes that records with these ids have been delivered. The ids that this clears wait for the
    /// next delivery or flush, since another thread may submit a kernel after its launch returns.
    pub(crate) fn mark_delivered(&self, ids: &[u64]) {
        if self.retirement_buffer().is_some() {
            self.retire_ids();
            let mut counts = lock(&self.holds.0);
            for &id in ids {
                counts.release(id, true);
            }
        }
    }

    /// Notes that a call has returned. `is_known` says whether a callback showed it.
    pub(crate) fn end_call(&self, id: u64, is_known: bool) {
        let mut counts = lock(&self.holds.0);
        counts.release(id, is_known);
        let is_due = counts.cleared.len() >= BACKLOG && self.channels.is_empty();
        drop(counts);
        if is_due {
            self.retire_ids();
        }
    }

    /// Inside a buffer's callback the ids are left for later, since a delivery would await itself.
    pub(crate) fn retire_ids(&self) {
        if let Some(buffer) = self.retirement_buffer().filter(|_| !threads::is_delivering()) {
            let mut records = lock(&self.holds.0).retire_cleared();
            buffer.deliver(&mut records);
        }
    }
}
