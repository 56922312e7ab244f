//! The views of copies, allocations, scratch memory and the driver's paging.

use super::dispatch::agent_id;
use super::record::{fill_view, ringtrace_record_t};
use super::status::ringtrace_status_t;
use ringtrace::{Record, View};
use std::ffi::c_char;

/// The view of a MEMORY_COPY record, whose operation is its direction.
#[repr(C)]
pub struct ringtrace_copy_t {
    /// The sizeof this struct.
    pub size: usize,
    /// Where it began to read; for a rectangle, the base of the source.
    pub source_address: u64,
    /// Likewise, to write.
    pub destination_address: u64,
    /// How much it moved, or 0 if a kernel made it and that is unknown.
    pub bytes: u64,
    /// When it was asked for.
    pub submitted_ns: u64,
    /// The id of the innermost marker range that it was made in, or 0.
    pub range: u64,
    /// The agent that it read from.
    pub source: u32,
    /// The agent that it wrote to.
    pub destination: u32,
    /// For a rectangle: the bytes of a row, the rows of a slice, and the slices. Otherwise 0.
    pub extent: [u32; 3],
    /// The bit of the copy engine that the program chose, or 0 if the runtime did.
    pub engine: u32,
    /// The HIP stream, as in ringtrace_dispatch_t.
    pub stream: u32,
    /// The executable HIP graph, likewise.
    pub graph: u32,
    /// Its place in that graph.
    pub graph_node: u32,
    /// The record's times are the device's. False if it could not be timed.
    pub timed: bool,
    /// Unused.
    pub reserved: [u8; 3],
    /// A kernel of HIP's made it. That kernel has these times too, so count them for only one.
    pub by_kernel: bool,
    /// It is a further piece of a copy that HIP has split: add its bytes, but count no more copies.
    pub continued: bool,
}

/// The view of a MEMORY_ALLOCATION record, whose operation says whether it is a free.
#[repr(C)]
pub struct ringtrace_allocation_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The address, or the virtual-memory handle.
    pub address: u64,
    /// The size asked for, on a free too. 0 if the memory is older than the hooks.
    pub bytes: u64,
    /// The id of the innermost marker range that it was made in, or 0.
    pub range: u64,
    /// The agent whose memory it is.
    pub agent: u32,
    /// The HIP stream, as in ringtrace_dispatch_t.
    pub stream: u32,
}

/// The view of a SCRATCH_MEMORY record.
#[repr(C)]
pub struct ringtrace_scratch_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The size given or taken back.
    pub bytes: u64,
    /// The GPU.
    pub agent: u32,
    /// The queue, as in ringtrace_dispatch_t.
    pub queue: u32,
    /// It is too large to keep, so it is taken back after one kernel.
    pub use_once: bool,
    /// It is the queue's second area, for small grids.
    pub alternate: bool,
}

/// The view of a PAGE_MIGRATION record.
#[repr(C)]
pub struct ringtrace_migration_t {
    /// The sizeof this struct.
    pub size: usize,
    /// The address of the first page, if it concerns pages.
    pub address: u64,
    /// The size of what was migrated or unmapped.
    pub bytes: u64,
    /// Why, such as `PREFETCH`. Empty if the cause is not given or not known.
    pub trigger: [c_char; 32],
    /// The GPU that it happened to; for a migration, the agent that the pages went to.
    pub agent: u32,
    /// For a migration, where they came from.
    pub source: u32,
    /// The driver's error number for a migration, or 0.
    pub error: i32,
    /// How many events the driver lost.
    pub dropped: u32,
    /// The fault was a write.
    pub write: bool,
    /// The fault was served by moving pages, rather than by mapping them.
    pub migrated: bool,
    /// The driver reported only its start or only its end, so it has no length.
    pub incomplete: bool,
}

fn copy_view(record: &Record<'_>) -> Option<ringtrace_copy_t> {
    let View::Copy(it) = record.view() else { return None };
    Some(ringtrace_copy_t {
        size: 0,
        source_address: it.source_address,
        destination_address: it.destination_address,
        bytes: it.bytes,
        submitted_ns: it.submitted_ns,
        range: it.range,
        source: agent_id(it.source),
        destination: agent_id(it.destination),
        extent: it.extent.unwrap_or_default(),
        engine: it.engine,
        stream: it.stream,
        graph: it.graph,
        graph_node: it.graph_node,
        timed: it.times.is_some(),
        reserved: [0; 3],
        by_kernel: it.by_kernel,
        continued: it.continued,
    })
}

fn allocation_view(record: &Record<'_>) -> Option<ringtrace_allocation_t> {
    let View::Allocation(it) = record.view() else { return None };
    let ringtrace::Allocation { address, bytes, range, stream, .. } = it;
    let agent = agent_id(it.agent);
    Some(ringtrace_allocation_t { size: 0, address, bytes, range, agent, stream })
}

fn scratch_view(record: &Record<'_>) -> Option<ringtrace_scratch_t> {
    let View::Scratch(it) = record.view() else { return None };
    let ringtrace::Scratch { bytes, use_once, alternate, .. } = it;
    let agent = agent_id(it.agent);
    let queue = it.queue.map_or(0, |queue| queue.id);
    Some(ringtrace_scratch_t { size: 0, bytes, agent, queue, use_once, alternate })
}

fn migration_view(record: &Record<'_>) -> Option<ringtrace_migration_t> {
    let View::Migration(it) = record.view() else { return None };
    let mut trigger = [0; 32];
    for (to, byte) in trigger[..31].iter_mut().zip(it.trigger.bytes()) {
        *to = byte as c_char;
    }
    Some(ringtrace_migration_t {
        size: 0,
        address: it.address,
        bytes: it.bytes,
        trigger,
        agent: agent_id(it.agent),
        source: agent_id(it.source),
        error: it.error,
        dropped: it.dropped,
        write: it.write,
        migrated: it.migrated,
        incomplete: it.incomplete,
    })
}

/// Fills `copy` from a MEMORY_COPY record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_copy(
    record: *const ringtrace_record_t,
    copy: *mut ringtrace_copy_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `copy` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, copy, copy_view) }
}

/// Fills `allocation` from a MEMORY_ALLOCATION record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_allocation(
    record: *const ringtrace_record_t,
    allocation: *mut ringtrace_allocation_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `allocation` is null or has the bytes that
    // its size says.
    unsafe { fill_view(record, allocation, allocation_view) }
}

/// Fills `scratch` from a SCRATCH_MEMORY record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_scratch(
    record: *const ringtrace_record_t,
    scratch: *mut ringtrace_scratch_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `scratch` is null or has the bytes that its
    // size says.
    unsafe { fill_view(record, scratch, scratch_view) }
}

/// Fills `migration` from a PAGE_MIGRATION record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ringtrace_record_migration(
    record: *const ringtrace_record_t,
    migration: *mut ringtrace_migration_t,
) -> ringtrace_status_t {
    // SAFETY: `record` is null or lent by a batch, and `migration` is null or has the bytes that
    // its size says.
    unsafe { fill_view(record, migration, migration_view) }
}
