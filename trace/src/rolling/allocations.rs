//! The allocations that have not been freed, without which a cut would hide the memory in use.

use ringtrace_buffers::{Records, Slot};
use ringtrace_records::operations::allocation::{ALLOCATE, FREE, VMEM_FREE};
use ringtrace_records::{Kind, wire};
use rustc_hash::FxHashMap;

/// With more than this, the smaller half are added up into one for each agent, at address 0.
const MAX_LISTED: usize = 1024;

type Pair = [Slot; 2];

/// Threads' records come in no common order, so a free may wait here for its allocation too.
#[derive(Default)]
pub(crate) struct LiveAllocations {
    /// The tick before which records are left out.
    since: u64,
    /// By size, agent and address: allocations less frees, and the record that tipped the balance.
    listed: FxHashMap<(u64, u32, u64), (i32, Pair)>,
    /// By agent: the bytes of the rest, and the latest of its records.
    rest: FxHashMap<u32, (i64, Pair)>,
}

fn parts(record: &mut Pair) -> (&mut wire::Head, &mut wire::Allocation) {
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(record);
    let (head, payload) = bytes.split_at_mut(size_of::<wire::Head>());
    let fields = &mut payload[..size_of::<wire::Allocation>()];
    (bytemuck::from_bytes_mut(head), bytemuck::from_bytes_mut(fields))
}

impl LiveAllocations {
    /// A window has opened, and says what was held at `tick`. A later free of that must be carried,
    /// and not cancel its allocation here.
    pub(crate) fn restart_at(&mut self, tick: u64) {
        *self = Self { since: tick, ..Self::default() };
    }

    pub(crate) fn add(&mut self, slots: &[Slot]) {
        let is_allocation = |it: &&[Slot]| Kind(it[0].header().kind) == Kind::MEMORY_ALLOCATION;
        for record in Records::new(slots).filter(is_allocation).filter_map(<[Slot]>::first_chunk) {
            self.add_one(*record);
        }
        if self.listed.len() > MAX_LISTED {
            self.merge_smaller_half();
        }
    }

    fn add_one(&mut self, mut record: Pair) {
        let (head, fields) = parts(&mut record);
        if head.end < self.since {
            return;
        }
        let step = if matches!(head.header.operation, FREE | VMEM_FREE) { -1 } else { 1 };
        let key = (fields.bytes, fields.agent, fields.address);
        let (balance, kept) = self.listed.entry(key).or_insert((0, record));
        *balance += step;
        if *balance == 0 || key.0 == 0 {
            self.listed.remove(&key);
        } else if balance.signum() == step {
            *kept = record;
        }
    }

    fn merge_smaller_half(&mut self) {
        let mut sizes: Vec<u64> = self.listed.keys().map(|key| key.0).collect();
        sizes.sort_unstable();
        let largest_merged = sizes[sizes.len() - MAX_LISTED / 2];
        self.listed.retain(|&(bytes, agent, _), (balance, record)| {
            if bytes > largest_merged {
                return true;
            }
            let (sum, latest) = self.rest.entry(agent).or_insert((0, *record));
            *sum = sum.wrapping_add((bytes as i64).wrapping_mul((*balance).into()));
            // At an earlier time the sum could make a peak that never was.
            if parts(record).0.end > parts(latest).0.end {
                *latest = *record;
            }
            false
        });
    }

    pub(crate) fn add_slots_to(&self, slots: &mut Vec<Slot>) {
        for &(balance, record) in self.listed.values() {
            for _ in 0..balance.abs() {
                slots.extend(record);
            }
        }
        for &(sum, mut record) in self.rest.values().filter(|(sum, _)| *sum != 0) {
            let (head, fields) = parts(&mut record);
            head.header.operation = if sum < 0 { FREE } else { ALLOCATE };
            fields.address = 0;
            // The sum is of many stacks.
            head.header.flags &= !wire::flag::STACK;
            fields.bytes = sum.unsigned_abs();
            slots.extend(record);
        }
    }
}
