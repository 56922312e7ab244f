//! The times for which ringtrace held a process's threads up.

use crate::Wait;
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// With more waits than this, the shorter half count only in the total.
const MAX_LISTED: usize = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct WaitList {
    /// A set, since a kill can leave a wait in both the trace and the spill.
    pub(super) listed: BTreeSet<Wait>,
    pub(super) total_ns: u64,
}

impl WaitList {
    pub(super) fn add(&mut self, wait: Wait) {
        if self.listed.insert(wait) {
            self.total_ns = self.total_ns.saturating_add(wait.duration_ns());
        }
        if self.listed.len() > MAX_LISTED {
            let mut waits = Vec::from_iter(std::mem::take(&mut self.listed));
            waits.sort_unstable_by_key(|wait| Reverse(wait.duration_ns()));
            self.listed.extend(&waits[..MAX_LISTED / 2]);
        }
    }
}
