//! Turning ringtrace's records into the SDK's. It runs on a flusher.

use crate::abi::{self, *};
use crate::domain::Traced;
use crate::{agents, arguments, code_objects};
use bytemuck::{Pod, Zeroable};
use ringtrace::{Allocation, Dispatch, MemoryCopy, Record, Scratch, View};

/// Records in the SDK's layouts. It is cleared and used again, so it seldom allocates.
#[derive(Default)]
pub(crate) struct Converted {
    words: Vec<u64>,
    /// Until [`Converted::deliver`], a payload is an offset into `words`, in bytes.
    headers: Vec<Header>,
    addresses: Vec<u64>,
}

impl Converted {
    #[inline(always)]
    pub(crate) fn push(&mut self, kind: u32, record: impl Pod) {
        let payload = size_of_val(&self.words[..]) as u64;
        self.headers.push(Header { category: category::TRACING, kind, payload });
        self.words.extend_from_slice(bytemuck::cast_slice(&[record]));
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let base = size_of_val(&self.words[..]) as u64;
        let moved = |header: &Header| Header { payload: base + header.payload, ..*header };
        self.headers.extend(other.headers.iter().map(moved));
        self.words.extend(&other.words);
    }

    pub(crate) fn len(&self) -> usize {
        self.headers.len()
    }

    pub(crate) fn clear(&mut self) {
        self.words.clear();
        self.headers.clear();
    }

    /// Lends `receive` the address of a header for each record, if there are any, and clears them.
    pub(crate) fn deliver(&mut self, receive: impl FnOnce(&mut [u64])) {
        let words = address(self.words.as_mut_ptr());
        for header in &mut self.headers {
            header.payload += words;
        }
        let headers = address(self.headers.as_mut_ptr());
        let offsets = (0..self.headers.len()).map(|at| (at * size_of::<Header>()) as u64);
        self.addresses.clear();
        self.addresses.extend(offsets.map(|offset| headers + offset));
        if !self.addresses.is_empty() {
            receive(&mut self.addresses);
        }
        self.clear();
    }
}

/// One of ringtrace's records, with what a context makes of it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(crate) traced: Traced,
    pub(crate) external: u64,
}

impl Source<'_> {
    /// Adds it to `out` as a record of `kind`, which is one of its domain's two.
    #[inline]
    pub(crate) fn convert(self, kind: u32, out: &mut Converted) {
        match self.record.view() {
            View::Call(call) if kind == self.traced.domain.extended => {
                let mut record = ExtendedCallRecord {
                    _call: self.call(kind, call.parent),
                    ..Zeroable::zeroed()
                };
                record._call.size = size_of::<ExtendedCallRecord>() as u64;
                arguments::pack_recorded(self.traced.arguments(), call.values(), &mut record.args);
                record.retval[0] = call.result.unwrap_or(0) as u64;
                out.push(kind, record);
            }
            View::Call(call) => out.push(kind, self.call(kind, call.parent)),
            View::Marker(_) => out.push(kind, self.call(kind, 0)),
            View::Dispatch(kernel) => out.push(kind, self.dispatch(&kernel)),
            View::Copy(copy) => out.push(kind, self.copy(&copy)),
            View::Allocation(allocation) => out.push(kind, self.allocation(&allocation)),
            View::Scratch(scratch) => out.push(kind, self.scratch(&scratch)),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn correlation(self, ancestor: u64) -> Correlation {
        Correlation { internal: self.record.correlation(), external: self.external, ancestor }
    }

    fn async_correlation(self) -> AsyncCorrelation {
        AsyncCorrelation { internal: self.record.correlation(), external: self.external }
    }

    /// The same for a call's record without its arguments, which needs no view.
    #[inline(always)]
    pub(crate) fn convert_plain_call(self, kind: u32, out: &mut Converted) {
        out.push(kind, self.call(kind, self.record.parent_call()));
    }

    #[inline(always)]
    fn call(self, kind: u32, parent: u64) -> CallRecord {
        let times = self.record.times();
        CallRecord {
            kind,
            operation: self.traced.operation,
            correlation_id: self.correlation(parent),
            start_timestamp: times.start_ns,
            end_timestamp: times.end_ns,
            thread_id: self.record.thread().into(),
            ..sized()
        }
    }

    pub(crate) fn dispatch(self, kernel: &Dispatch<'_>) -> DispatchRecord {
        /// Each queue numbers its kernels in a range of its own.
        const QUEUE_SHIFT: u32 = 40;
        let times = self.record.times();
        let earlier_queues = kernel.queue.map_or(0, |queue| u64::from(queue.id) - 1);
        let dispatch_info = DispatchInfo {
            agent_id: agents::id(kernel.agent),
            queue_id: kernel.queue.map_or(0, |queue| queue.hsa_id),
            kernel_id: code_objects::kernel_id(kernel.kernel, kernel.agent),
            dispatch_id: (earlier_queues << QUEUE_SHIFT) + kernel.index + 1,
            private_segment_size: kernel.scratch_bytes,
            group_segment_size: kernel.lds_bytes,
            workgroup_size: kernel.workgroup.map(u32::from),
            grid_size: kernel.grid,
            // The SDK counts only the fields that are in use.
            size: std::mem::offset_of!(DispatchInfo, reserved_padding) as u64,
            reserved_padding: [0; 7],
        };
        DispatchRecord {
            kind: buffer_kind::KERNEL_DISPATCH,
            operation: self.traced.operation,
            correlation_id: self.async_correlation(),
            thread_id: self.record.thread().into(),
            start_timestamp: times.start_ns,
            end_timestamp: times.end_ns,
            dispatch_info,
            ..sized()
        }
    }

    pub(crate) fn copy(self, copy: &MemoryCopy<'_>) -> CopyRecord {
        let times = self.record.times();
        CopyRecord {
            kind: buffer_kind::MEMORY_COPY,
            operation: self.traced.operation,
            correlation_id: self.async_correlation(),
            thread_id: self.record.thread().into(),
            start_timestamp: times.start_ns,
            end_timestamp: times.end_ns,
            dst_agent_id: agents::id(copy.destination),
            src_agent_id: agents::id(copy.source),
            bytes: copy.bytes,
            dst_address: copy.destination_address,
            src_address: copy.source_address,
            ..sized()
        }
    }

    pub(crate) fn allocation(self, allocation: &Allocation<'_>) -> AllocationRecord {
        let times = self.record.times();
        AllocationRecord {
            kind: buffer_kind::MEMORY_ALLOCATION,
            operation: self.traced.operation,
            correlation_id: self.correlation(0),
            thread_id: self.record.thread().into(),
            start_timestamp: times.start_ns,
            end_timestamp: times.end_ns,
            agent_id: agents::id(allocation.agent),
            address: allocation.address,
            // The SDK gives a free no size, and clients that sum the sizes rely on that.
            allocation_size: if allocation.is_free { 0 } else { allocation.bytes },
            ..sized()
        }
    }

    pub(crate) fn scratch(self, scratch: &Scratch<'_>) -> ScratchRecord {
        let times = self.record.times();
        let flag = |is_set: bool, bit| if is_set { bit } else { 0 };
        let is_grant = self.traced.operation == abi::scratch::ALLOC;
        ScratchRecord {
            kind: buffer_kind::SCRATCH_MEMORY,
            operation: self.traced.operation,
            correlation_id: self.correlation(0),
            agent_id: agents::id(scratch.agent),
            queue_id: scratch.queue.map_or(0, |queue| queue.hsa_id),
            thread_id: self.record.thread().into(),
            start_timestamp: times.start_ns,
            end_timestamp: times.end_ns,
            flags: flag(scratch.use_once, SCRATCH_USE_ONCE)
                | flag(scratch.alternate, SCRATCH_ALTERNATE),
            allocation_size: if is_grant { scratch.bytes } else { 0 },
            ..sized()
        }
    }
}
