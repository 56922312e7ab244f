//! Finding the kernels that were submitted and never seen to finish.

use ringtrace_records::catalog::Catalog;
use ringtrace_records::{Kind, Record, launch_of, wire};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// The most submissions and dispatches that may await their partner at one time.
const MAX_WAITING: usize = 1 << 19;

/// A kernel with a submission and no dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct UnfinishedKernel {
    /// When it was launched.
    pub submitted_ns: u64,
    /// Its queue's id.
    pub queue: u32,
    /// Its index among that queue's kernels.
    pub index: u64,
    /// Its id, which a damaged catalog may lack, or 0.
    pub kernel: u32,
    /// The thread that launched it.
    pub thread: u32,
    /// The id of the call that launched it.
    pub correlation: u64,
    /// The id of that call's stack, or 0.
    pub stack: u32,
    /// The id of the marker range that it was launched in, or 0.
    pub range: u64,
    /// Its GPU's id.
    pub agent: u16,
    /// Its HIP stream, or 0.
    pub stream: u32,
    /// The HIP graph that launched it, or 0.
    pub graph: u32,
    /// Its index in that graph.
    pub graph_node: u32,
    /// Its work-items.
    pub grid: [u32; 3],
}

impl UnfinishedKernel {
    /// Its mangled name.
    pub fn name<'a>(&self, catalog: &'a Catalog) -> &'a str {
        catalog.kernel(self.kernel).map_or("<unknown kernel>", |kernel| &kernel.name)
    }
}

/// Joins one process's submissions to its dispatches, which may come in either order.
///
/// Where records were dropped, a kernel may seem unfinished only because its dispatch was.
#[derive(Debug, Default)]
pub struct Unfinished {
    /// By queue and index: a submission, or `None` for a dispatch that came first.
    waiting: FxHashMap<(u32, u64), Option<UnfinishedKernel>>,
    forgotten: u64,
    is_dormant: bool,
}

impl Unfinished {
    /// For the records of `process`. One that [is dormant](super::Process::is_dormant) has none.
    pub fn of(process: &super::Process) -> Self {
        Self { is_dormant: process.is_dormant(), ..Self::default() }
    }

    /// Takes note of a record of any kind.
    #[inline]
    pub fn add(&mut self, record: &Record<'_>) {
        if !self.is_dormant && matches!(record.kind(), Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH)
        {
            self.add_kernel(record);
        }
    }

    fn add_kernel(&mut self, record: &Record<'_>) {
        let (fields, submitted_ns) = launch_of(record);
        let wire::Dispatch { queue, index, kernel, agent, stream, graph, graph_node, grid, .. } =
            fields;
        match self.waiting.entry((queue, index)) {
            Entry::Occupied(partner) => drop(partner.remove()),
            Entry::Vacant(entry) => {
                entry.insert((record.kind() == Kind::KERNEL_SUBMIT).then(|| UnfinishedKernel {
                    submitted_ns,
                    queue,
                    index,
                    kernel,
                    thread: record.thread(),
                    correlation: record.correlation(),
                    stack: record.stack_id(),
                    range: fields.range,
                    agent,
                    stream,
                    graph,
                    graph_node,
                    grid,
                }));
            }
        }
        if self.waiting.len() >= MAX_WAITING {
            self.forget_older_half();
        }
    }

    /// Only dropped records leave so many without a partner.
    #[cold]
    fn forget_older_half(&mut self) {
        let mut keys: Vec<_> = self.waiting.keys().map(|&(queue, index)| (index, queue)).collect();
        for (index, queue) in keys.select_nth_unstable(MAX_WAITING / 2).0 {
            self.forgotten += self.waiting.remove(&(*queue, *index)).flatten().map_or(0, |_| 1);
        }
    }

    /// How many there are beyond the [list](Unfinished::into_list), which holds up to 524,288.
    pub fn unlisted(&self) -> u64 {
        self.forgotten
    }

    /// The kernels so far, in no order.
    pub fn kernels(&self) -> impl Iterator<Item = &UnfinishedKernel> {
        self.waiting.values().flatten()
    }

    /// The kernels, in the order of their launch.
    pub fn into_list(self) -> Vec<UnfinishedKernel> {
        let mut list: Vec<_> = self.waiting.into_values().flatten().collect();
        list.sort_unstable();
        list
    }
}
