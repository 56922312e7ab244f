//! Finding unfinished kernels without joining every submission to its dispatch.
//!
//! The [sums](KernelSum) show which buckets of kernels are not balanced. Only the chunks that hold
//! those are read again, and joined one by one.

use super::{Detail, Error, Process, Visitor};
use crate::raw::{KernelSum, Slot};
use ringtrace_records::Kind;
use rustc_hash::FxHashMap;

/// With more buckets than this, which is a billion kernels, all are joined.
const MAX_BUCKETS: usize = 1 << 18;

struct Balance {
    sum: u32,
    /// The first and the last chunk that has kernels of the bucket.
    chunks: (usize, usize),
}

/// The sums of one process.
#[derive(Default)]
pub struct Balances {
    /// By queue and bucket.
    buckets: FxHashMap<(u32, u64), Balance>,
    has_overflowed: bool,
}

impl Balances {
    /// Chunks come in order.
    pub fn add(&mut self, chunk: usize, sums: &[KernelSum]) {
        self.has_overflowed |= self.buckets.len() > MAX_BUCKETS;
        if self.has_overflowed {
            return;
        }
        for &KernelSum { queue, bucket, sum } in sums {
            let unseen = Balance { sum: 0, chunks: (chunk, chunk) };
            let balance = self.buckets.entry((queue, bucket)).or_insert(unseen);
            balance.sum = balance.sum.wrapping_add(sum);
            balance.chunks.1 = chunk;
        }
    }

    /// Visits each submission and dispatch of the buckets that are not balanced.
    pub fn visit_unbalanced(
        mut self,
        process: &Process,
        visit: impl FnMut(&[Slot]),
    ) -> Result<(), Error> {
        self.buckets.retain(|_, balance| balance.sum != 0);
        let mut spans: Vec<_> = self.buckets.values().map(|balance| balance.chunks).collect();
        if self.has_overflowed {
            spans = vec![(0, process.chunks().len() - 1)];
        }
        spans.sort_unstable();
        let mut sieve = Sieve { process, balances: self, visit };
        let mut reader = process.chunk_reader();
        let mut next = 0;
        for (first, last) in spans {
            for chunk in first.max(next)..=last {
                reader.read(&process.chunks()[chunk], Detail::Whole, &mut sieve)?;
            }
            next = next.max(last + 1);
        }
        Ok(())
    }
}

struct Sieve<'a, F> {
    process: &'a Process,
    balances: Balances,
    visit: F,
}

impl<F: FnMut(&[Slot])> Visitor for Sieve<'_, F> {
    fn record(&mut self, slots: &[Slot]) {
        let Balances { buckets, has_overflowed } = &self.balances;
        if let Some(record) = self.process.records(slots).next()
            && matches!(record.kind(), Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH)
            && (*has_overflowed || buckets.contains_key(&KernelSum::key_of(&record)))
        {
            (self.visit)(slots);
        }
    }
}
