//! Records as their slots, for a reader that cannot afford a [`View`](crate::View) of each.

use bytemuck::Pod;
pub use ringtrace_buffers::Slot;
pub use ringtrace_records::wire;
use ringtrace_records::{Kind, Record};

/// The common fields of a record, which has at least one slot.
#[inline(always)]
pub fn head(record: &[Slot]) -> &wire::Head {
    bytemuck::from_bytes(&bytemuck::bytes_of(&record[0])[..size_of::<wire::Head>()])
}

/// The leading fields of its payload. Those that it is too short for are zero.
#[inline(always)]
pub fn fields<T: Pod>(record: &[Slot]) -> T {
    let payload = &bytemuck::cast_slice(record)[size_of::<wire::Head>()..];
    match payload.get(..size_of::<T>()) {
        Some(whole) => bytemuck::pod_read_unaligned(whole),
        None => zero_extended(payload),
    }
}

#[cold]
fn zero_extended<T: Pod>(payload: &[u8]) -> T {
    let mut fields = T::zeroed();
    bytemuck::bytes_of_mut(&mut fields)[..payload.len()].copy_from_slice(payload);
    fields
}

/// A *bucket* is this many consecutive kernels of one queue.
const BUCKET_KERNELS: u64 = 4096;

/// The hashes of some submissions of a bucket, less those of some dispatches. Over a whole process
/// they add up to 0 if each submission has its dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelSum {
    /// The queue's id.
    pub queue: u32,
    /// The bucket's number in that queue.
    pub bucket: u64,
    /// It wraps.
    pub sum: u32,
}

impl KernelSum {
    /// The queue and the bucket of a submission or a dispatch.
    pub(crate) fn key_of(record: &Record<'_>) -> (u32, u64) {
        let (kernel, _) = ringtrace_records::launch_of(record);
        (kernel.queue, kernel.index / BUCKET_KERNELS)
    }
}

/// The sums of a run of records. One bucket may have several.
#[derive(Default)]
pub struct KernelSums(Vec<KernelSum>);

impl KernelSums {
    /// How many of the latest sums are searched for a record's bucket.
    const SEARCHED: usize = 16;

    /// Adds a submission or a dispatch.
    #[inline(always)]
    pub fn add(&mut self, record: &[Slot]) {
        let wire::Dispatch { queue, index, .. } = fields(record);
        let bucket = index / BUCKET_KERNELS;
        // Squared, or the sums of two sets with equal totals of indices would often be equal.
        let spread = (index % BUCKET_KERNELS + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let hash = (spread.wrapping_mul(spread) >> 32) as u32;
        let is_submission = Kind(head(record).header.kind) == Kind::KERNEL_SUBMIT;
        let sum = if is_submission { hash } else { hash.wrapping_neg() };
        match self.0.last_mut() {
            Some(last) if (last.queue, last.bucket) == (queue, bucket) => {
                last.sum = last.sum.wrapping_add(sum);
            }
            _ => self.merge(KernelSum { queue, bucket, sum }),
        }
    }

    /// Adds the sum of other records.
    pub fn merge(&mut self, new: KernelSum) {
        let mut latest = self.0.iter_mut().rev().take(Self::SEARCHED);
        match latest.find(|old| (old.queue, old.bucket) == (new.queue, new.bucket)) {
            Some(old) => old.sum = old.sum.wrapping_add(new.sum),
            None => self.0.push(new),
        }
    }

    /// The sums so far.
    pub fn all(&self) -> &[KernelSum] {
        &self.0
    }

    /// Forgets them.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
