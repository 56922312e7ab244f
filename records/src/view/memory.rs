//! Copies, allocations, scratch memory and the driver's paging.

use crate::Record;
use crate::catalog::{Agent, Queue};
use crate::operations::{allocation, migration};
use crate::record::Times;
use crate::wire::{self, flag};

/// An asynchronous copy that has finished. [`Record::operation`] is its direction.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MemoryCopy<'a> {
    /// The CPU or GPU that it read from.
    pub source: Option<&'a Agent>,
    /// The one that it wrote to.
    pub destination: Option<&'a Agent>,
    /// Where it began to read; for a rectangle, the base of the source.
    pub source_address: u64,
    /// Likewise, to write.
    pub destination_address: u64,
    /// How much it moved, or 0 if a kernel made it and that is unknown.
    pub bytes: u64,
    /// For a rectangular copy: the bytes of a row, the rows of a slice, and the slices.
    pub extent: Option<[u32; 3]>,
    /// The bit of the copy engine that the program chose, or 0 if the runtime did.
    pub engine: u32,
    /// When it was asked for.
    pub submitted_ns: u64,
    /// When it ran. `None` if it could not be timed.
    pub times: Option<Times>,
    /// The id of the innermost marker range that it was made in, or 0.
    pub range: u64,
    /// The HIP stream, as in [`Dispatch`](super::Dispatch).
    pub stream: u32,
    /// The executable HIP graph, likewise.
    pub graph: u32,
    /// Its place in that graph.
    pub graph_node: u32,
    /// A kernel of HIP's made it. That kernel has these times too, so count them for only one.
    pub by_kernel: bool,
    /// It is a further piece of a copy that HIP has split: add its bytes, but count no more copies.
    pub continued: bool,
}

/// An allocation or a free that succeeded. [`Record::times`] are those of the call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Allocation<'a> {
    /// The CPU or GPU whose memory it is.
    pub agent: Option<&'a Agent>,
    /// The address, or the virtual-memory handle.
    pub address: u64,
    /// The size asked for, on a free too. 0 if the memory is older than the hooks.
    pub bytes: u64,
    /// Whether the memory is given back.
    pub is_free: bool,
    /// The id of the innermost marker range that it was made in, or 0.
    pub range: u64,
    /// The HIP stream, as in [`Dispatch`](super::Dispatch).
    pub stream: u32,
}

/// The runtime gave a queue scratch memory or took it back. [`Record::times`] are of that work.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scratch<'a> {
    /// The GPU.
    pub agent: Option<&'a Agent>,
    /// The queue.
    pub queue: Option<&'a Queue>,
    /// The size given or taken back.
    pub bytes: u64,
    /// It is too large to keep, so it is taken back after one kernel.
    pub use_once: bool,
    /// It is the queue's second area, for small grids.
    pub alternate: bool,
}

/// A migration, page fault, queue eviction or unmapping, or the driver's loss of such events.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Migration<'a> {
    /// The GPU that it happened to; for a migration, the CPU or GPU that the pages went to.
    pub agent: Option<&'a Agent>,
    /// For a migration, where they came from.
    pub source: Option<&'a Agent>,
    /// The address of the first page, if it concerns pages.
    pub address: u64,
    /// The size of what was migrated or unmapped.
    pub bytes: u64,
    /// Why, such as `PREFETCH`. Empty if the driver gives no cause, or one that we do not know.
    pub trigger: &'static str,
    /// The driver's error number for a migration, or 0.
    pub error: i32,
    /// The fault was a write.
    pub write: bool,
    /// The fault was served by moving pages, rather than by mapping them.
    pub migrated: bool,
    /// The driver reported only its start or only its end, so it has no length.
    pub incomplete: bool,
    /// How many events the driver lost.
    pub dropped: u32,
}

/// The causes in Linux's `kfd_ioctl.h`, by number.
fn triggers(operation: u16) -> &'static [&'static str] {
    match operation {
        migration::MIGRATE => &["PREFETCH", "GPU_FAULT", "CPU_FAULT", "EVICTION"],
        migration::QUEUE_EVICTION => {
            &["SVM", "USERPTR", "TTM", "SUSPEND", "CRIU_CHECKPOINT", "CRIU_RESTORE"]
        }
        migration::UNMAP => &["MMU_NOTIFY", "MMU_NOTIFY_MIGRATE", "UNMAP_FROM_CPU"],
        _ => &[],
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn memory_copy(&self) -> MemoryCopy<'a> {
        let fields: wire::MemoryCopy = self.fields();
        MemoryCopy {
            source: self.catalog.agent(fields.source.into()),
            destination: self.catalog.agent(fields.destination.into()),
            source_address: fields.source_address,
            destination_address: fields.destination_address,
            bytes: fields.bytes,
            extent: (fields.extent != [0; 3]).then_some(fields.extent),
            engine: fields.engine,
            submitted_ns: self.timeline.to_ns(fields.bounds.submitted),
            times: self.has(flag::DEVICE_TIMED).then(|| self.times()),
            range: fields.range,
            stream: fields.stream,
            graph: fields.graph,
            graph_node: fields.graph_node,
            by_kernel: self.has(flag::BY_KERNEL),
            continued: self.has(flag::CONTINUED),
        }
    }

    #[inline]
    pub(super) fn allocation(&self) -> Allocation<'a> {
        let wire::Allocation { address, bytes, range, agent, stream } = self.fields();
        let is_free = matches!(self.operation(), allocation::FREE | allocation::VMEM_FREE);
        Allocation { agent: self.catalog.agent(agent), address, bytes, is_free, range, stream }
    }

    #[inline]
    pub(super) fn scratch(&self) -> Scratch<'a> {
        let wire::Scratch { bytes, queue, agent, flags } = self.fields();
        Scratch {
            agent: self.catalog.agent(agent.into()),
            queue: self.catalog.queue(queue),
            bytes,
            use_once: flags & wire::Scratch::USE_ONCE != 0,
            alternate: flags & wire::Scratch::ALTERNATE != 0,
        }
    }

    #[inline]
    pub(super) fn migration(&self) -> Migration<'a> {
        let fields: wire::Migration = self.fields();
        let trigger = usize::from(fields.trigger).checked_sub(1);
        Migration {
            agent: self.catalog.agent(fields.agent.into()),
            source: self.catalog.agent(fields.source.into()),
            address: fields.address,
            bytes: fields.bytes,
            trigger: trigger.and_then(|at| triggers(self.operation()).get(at)).unwrap_or(&""),
            error: fields.error,
            write: fields.flags & wire::Migration::WRITE != 0,
            migrated: fields.flags & wire::Migration::MIGRATED != 0,
            incomplete: fields.flags & (wire::Migration::NO_START | wire::Migration::NO_END) != 0,
            dropped: fields.dropped,
        }
    }
}
