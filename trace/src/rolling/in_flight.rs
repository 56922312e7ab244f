//! The kernel records whose partner has not been written yet.
//!
//! Without them a cut would hide a kernel that has hung, and would make one look hung whose
//! dispatch happened to be written before its submission.

use ringtrace_buffers::{Records, Slot};
use ringtrace_records::{Kind, wire};
use rustc_hash::FxHashMap;

/// Only dropped records leave so many without a partner.
const MAX_KERNELS: usize = 1 << 16;

/// By index and queue. A record with a stack takes a third slot.
#[derive(Default)]
pub(crate) struct InFlight(FxHashMap<(u64, u32), [Slot; 3]>);

impl InFlight {
    pub(crate) fn add(&mut self, slots: &[Slot]) {
        let is_kernel = |record: &&[Slot]| {
            matches!(Kind(record[0].header().kind), Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH)
        };
        for record in Records::new(slots).filter(is_kernel).filter(|it| matches!(it.len(), 2 | 3)) {
            let wire::Dispatch { index, queue, .. } = crate::raw::fields(record);
            if self.0.remove(&(index, queue)).is_none() {
                let mut kept = [Slot::default(); 3];
                kept[..record.len()].copy_from_slice(record);
                self.0.insert((index, queue), kept);
            }
        }
        if self.0.len() > MAX_KERNELS {
            let middle = self.keys()[self.0.len() - MAX_KERNELS / 2];
            self.0.retain(|key, _| *key >= middle);
        }
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        let record = |key| self.0[key].into_iter().take(self.0[key][0].header().slots.into());
        self.keys().iter().flat_map(record).collect()
    }

    fn keys(&self) -> Vec<(u64, u32)> {
        let mut keys: Vec<_> = self.0.keys().copied().collect();
        keys.sort_unstable();
        keys
    }
}
