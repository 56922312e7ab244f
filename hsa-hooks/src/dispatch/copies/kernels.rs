//! The kernels with which HIP makes small copies, and those within a GPU. Each gets a copy's record
//! beside its own.
//!
//! We read what it moves from its arguments, and ask the runtime whose memory that is. So it does
//! not matter which call it came from, or what that call said of the direction.

use super::calls::{direction_between, owner_of};
use super::pieces;
use crate::dispatch::Dispatches;
use ringtrace_aql::Packet;
use ringtrace_aql::abi::{Interval, Ptr};
use ringtrace_core::operations::copy;
use ringtrace_core::wire::{Head, MemoryCopy, flag};
use ringtrace_core::{Interest, Kind, Origin, emit_with_stack, interest, live_catalog};

/// How the names of those kernels begin.
const PREFIX: &str = "__amd_rocclr_copy";

#[inline]
pub(crate) fn are_wanted() -> bool {
    ringtrace_core::kernel_copies_are_wanted()
}

/// All of a copy's record but its kernel's times.
#[derive(Clone, Copy)]
pub(crate) struct KernelCopy {
    pub(crate) began: Interest,
    head: Head,
    fields: MemoryCopy,
    stack: u32,
}

impl KernelCopy {
    /// Writes the record. `times` are in nanoseconds, and `seen` is a tick after the kernel's end.
    #[cold]
    pub(crate) fn finish(mut self, times: Option<Interval>, seen: u64) {
        match times {
            Some(Interval { start, end }) => {
                self.head.start = start;
                self.head.end = end;
                self.head.header.flags |= flag::DEVICE_TIMED;
            }
            None => self.head.header.flags |= flag::UNTIMED,
        }
        self.fields.bounds.seen = seen;
        emit_with_stack(self.began, self.head, &self.fields, self.stack);
    }
}

/// Tells those kernels from a queue's others.
pub(crate) struct CopyKernels {
    /// The ids of kernels that were lately found to be others, each in the slot of its low byte.
    others: [u32; 256],
}

impl Default for CopyKernels {
    fn default() -> Self {
        Self { others: [0; 256] }
    }
}

impl CopyKernels {
    #[inline]
    pub(crate) fn contains(&mut self, kernel: u32) -> bool {
        self.others[kernel as usize % 256] != kernel && self.look_up(kernel)
    }

    #[cold]
    fn look_up(&mut self, id: u32) -> bool {
        let copies = live_catalog().kernel(id).is_some_and(|it| it.name.starts_with(PREFIX));
        if !copies {
            self.others[id as usize % 256] = id;
        }
        copies
    }
}

/// The copy that such a kernel makes, if anybody wants it.
///
/// # Safety
/// `packet` launches the kernel whose id is `kernel`, and has not gone to the GPU yet.
pub(crate) unsafe fn describe(
    dispatches: &Dispatches,
    kernel: u32,
    packet: &Packet,
    origin: Origin,
) -> Option<KernelCopy> {
    let kernel = live_catalog().kernel(kernel)?;
    let mut words = [0; 16];
    let count = words.len().min(kernel.kernarg_bytes as usize / size_of::<u64>());
    let arguments = std::ptr::with_exposed_provenance::<u64>(packet.kernarg_address as usize);
    // SAFETY: the descriptor gives the arguments' size. HIP has just written them from the host,
    // even if they lie in the GPU's memory, and keeps them until the kernel is over.
    unsafe { arguments.copy_to_nonoverlapping(words.as_mut_ptr(), count) };
    let mut fields =
        decode(&kernel.name[PREFIX.len()..], &words, packet.grid()).unwrap_or_default();

    let owner = |address: u64| dispatches.agents.find(owner_of(address as Ptr)?);
    let (source, destination) = (owner(fields.source_address), owner(fields.destination_address));
    let direction = match (source, destination) {
        (Some(source), Some(destination)) => direction_between(source, destination),
        _ => copy::UNKNOWN,
    };
    let began = interest(Kind::MEMORY_COPY, direction)?;
    let origin = origin.begin_kernel_copy(direction);
    fields.source = source.map_or(0, |agent| agent.id as u16);
    fields.destination = destination.map_or(0, |agent| agent.id as u16);
    fields.bounds.submitted = origin.tick;
    fields.range = origin.scope.range;
    fields.stream = origin.scope.stream;
    fields.graph = origin.scope.graph;
    fields.graph_node = origin.scope.graph_node;
    let flags = flag::BY_KERNEL | pieces::flag_for(&origin, direction);
    Some(KernelCopy {
        began,
        head: origin.head(Kind::MEMORY_COPY, direction, flags),
        fields,
        stack: origin.scope.stack,
    })
}

/// The addresses and size in the arguments of the kernel that is called [`PREFIX`] and `name`.
/// HIP has changed their layout before, so one counts only if its parts agree with each other.
fn decode(name: &str, words: &[u64; 16], grid: [u32; 3]) -> Option<MemoryCopy> {
    let copy = |source_address, destination_address, bytes| MemoryCopy {
        source_address,
        destination_address,
        bytes,
        ..MemoryCopy::default()
    };
    let low_half = |word: u64| u64::from(word as u32);
    match name {
        "Buffer" => {
            // From HIP 6.1 on, it is also told where its whole words end.
            let [from, to, bytes, remainder, end, ..] = *words;
            if to.checked_add(bytes)?.checked_sub(low_half(remainder)) == Some(end) {
                return Some(copy(from, to, bytes));
            }
            // Before that, each work-item moves four bytes, but for the last.
            let [from, to, from_offset, to_offset, items, remainder, ..] = *words;
            if low_half(remainder) >= 4 || items.checked_next_multiple_of(256)? != grid[0].into() {
                return None;
            }
            let bytes = items.checked_sub(1)? * 4 + low_half(remainder);
            Some(copy(from.checked_add(from_offset)?, to.checked_add(to_offset)?, bytes))
        }
        "BufferRect" | "BufferRectAligned" => {
            // Each work-item moves one unit of a row.
            let [from, to, .., units, rows, slices, unit] = *words;
            let sides = [units, rows, slices];
            let fills_grid = |(&side, items): (&u64, u32)| {
                side != 0 && u64::from(items).checked_sub(side).is_some_and(|spare| spare < 256)
            };
            if ![1, 4, 16].contains(&unit) || !sides.iter().zip(grid).all(fills_grid) {
                return None;
            }
            let row = units * unit;
            let extent = [u32::try_from(row).ok()?, rows as u32, slices as u32];
            Some(MemoryCopy { extent, ..copy(from, to, (row * rows).checked_mul(slices)?) })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(name: &str, first: &[u64], grid: [u32; 3]) -> Option<u64> {
        let mut words = [0; 16];
        words[..first.len()].copy_from_slice(first);
        decode(name, &words, grid).map(|copy| copy.bytes)
    }

    #[test]
    fn arguments_that_fit_no_known_layout_give_no_size() {
        let grid = [512, 1, 1];
        assert_eq!(bytes("Buffer", &[0x1000, 0x9000, 35, 3 | 16 << 32, 0x9020], grid), Some(35));
        assert_eq!(bytes("Buffer", &[0x1000, 0x9000, 35, 3 | 16 << 32, 0x9028], grid), None);
        assert_eq!(bytes("Buffer", &[0x1000, 0x9000, 0, 0, 300, 2], grid), Some(1198));
        assert_eq!(bytes("Buffer", &[0x1000, 0x9000, 0, 0, 600, 2], grid), None);
        assert_eq!(bytes("Buffer", &[u64::MAX; 16], grid), None);
        assert_eq!(bytes("BufferRect", &[u64::MAX; 16], grid), None);
        assert_eq!(bytes("BufferToImage", &[0x1000, 0x9000, 35, 3, 0x9020], grid), None);
    }
}
