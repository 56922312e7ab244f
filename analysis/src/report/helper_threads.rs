//! Finding the range of a kernel that a helper thread launched, as PyTorch's does in `backward`.
//!
//! A thread *leads* if it is the main thread, or if it launches most of its kernels' time inside
//! ranges of its own. Any other that launches kernels is a *helper*. A helper's kernel belongs to a
//! leader's innermost range if, at its launch, no other leader has one open.

use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// A kernel that was launched outside its own thread's ranges.
#[derive(Clone, Copy)]
pub(super) struct LooseKernel {
    pub(super) submitted_ns: u64,
    pub(super) duration_ns: u64,
    pub(super) thread: u32,
}

/// A pushed range.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) id: u64,
    pub(super) thread: u32,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
}

/// The threads of one process.
pub(super) struct Threads {
    main: u32,
    /// The time of each one's kernels inside its own ranges, less that of those outside.
    balances: FxHashMap<u32, i128>,
}

impl Threads {
    pub(super) fn new(pid: u32) -> Self {
        Self { main: pid, balances: FxHashMap::default() }
    }

    /// A kernel whose thread is unknown could be anybody's.
    #[inline]
    pub(super) fn may_help(&self, thread: u32) -> bool {
        thread != self.main && thread != 0
    }

    pub(super) fn add(&mut self, thread: u32, is_in_range: bool, ns: u64) {
        if self.may_help(thread) {
            let ns = i128::from(ns);
            *self.balances.entry(thread).or_default() += if is_in_range { ns } else { -ns };
        }
    }

    fn leads(&self, thread: u32) -> bool {
        thread == self.main || self.balances.get(&thread).is_some_and(|balance| *balance > 0)
    }

    /// Calls `found` with each kernel's range, or 0, and its duration. Of ranges with the same
    /// times, the inner one must come first.
    pub(super) fn find_ranges(
        &self,
        mut kernels: Vec<LooseKernel>,
        spans: impl Iterator<Item = Span>,
        mut found: impl FnMut(u64, u64),
    ) {
        kernels.sort_by_key(|kernel| kernel.submitted_ns);
        let Some((first, last)) = kernels.first().zip(kernels.last()) else { return };
        let matters = |span: &Span| {
            span.start_ns <= last.submitted_ns
                && span.end_ns >= first.submitted_ns
                && self.leads(span.thread)
        };
        let mut spans: Vec<_> = spans.filter(matters).enumerate().collect();
        spans.sort_by_key(|(_, span)| span.start_ns);
        let mut spans = spans.into_iter().peekable();

        // By thread, and then from the outermost to the innermost.
        let mut open = BTreeMap::new();
        let mut ends = BinaryHeap::new();
        for kernel in kernels {
            while let Some((index, span)) =
                spans.next_if(|(_, span)| span.start_ns <= kernel.submitted_ns)
            {
                let key = (span.thread, span.start_ns, Reverse(span.end_ns), Reverse(index));
                open.insert(key, span.id);
                ends.push(Reverse((span.end_ns, key)));
            }
            while let Some(&Reverse((end_ns, key))) = ends.peek()
                && end_ns < kernel.submitted_ns
            {
                ends.pop();
                open.remove(&key);
            }
            let range = match open.first_key_value().zip(open.last_key_value()) {
                Some(((first, _), (last, &id))) if first.0 == last.0 => id,
                _ => 0,
            };
            found(if self.leads(kernel.thread) { 0 } else { range }, kernel.duration_ns);
        }
    }
}
