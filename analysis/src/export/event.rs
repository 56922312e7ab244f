//! What every format writes: a record with its names looked up and its times on the one clock.

use ringtrace_trace::catalog::Agent;
use ringtrace_trace::operations::marker::{NAME_THREAD, RANGE_POP, RANGE_PUSH};
use ringtrace_trace::view::{Dispatch, Times};
use ringtrace_trace::{Kind, ProcessInfo, Record, View};

/// Which table an event belongs in. [`super::tables`] has their columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum EventKind {
    Kernel,
    Copy,
    Alloc,
    Scratch,
    Migration,
    Hsa,
    Hip,
    Marker,
    Counter,
    CodeObject,
    /// A kernel that was launched and not seen to finish.
    Unfinished,
    /// A stretch in which records are missing.
    Dropped,
    /// A time in which the process was recorded.
    Window,
    /// A tracer's own kind, or one of a later release.
    Other,
}

/// An id of 0 means unknown or none.
#[derive(Clone, Copy)]
pub(super) struct Event<'a> {
    pub(super) kind: EventKind,
    pub(super) process: &'a ProcessInfo,
    pub(super) simulated: bool,
    /// A kernel's demangled name, a marker's text, or what rocprofv3 calls the operation.
    pub(super) name: &'a str,
    /// The same for equal names of one process, if the name comes from its catalog.
    pub(super) name_key: Option<u64>,
    pub(super) operation: &'a str,
    pub(super) operation_id: u16,
    pub(super) thread: u32,
    pub(super) correlation: u64,
    pub(super) external: u64,
    /// The call or the pushed range around this one.
    pub(super) parent: u64,
    /// A range may lack either, and an unfinished kernel has no end.
    pub(super) start_ns: Option<u64>,
    pub(super) end_ns: Option<u64>,
    /// For a range, how far a missing end may be from the other: to that end of its window.
    pub(super) window_ns: Option<(u64, u64)>,
    pub(super) submitted_ns: Option<u64>,
    pub(super) timing: Option<&'static str>,
    /// Where it ran, or where its bytes went.
    pub(super) agent: Option<&'a Agent>,
    pub(super) source: Option<&'a Agent>,
    pub(super) queue: u32,
    pub(super) stream: u32,
    pub(super) graph: u32,
    pub(super) graph_node: u32,
    /// A range's own id; for other events, that of the range that they were launched in.
    pub(super) range: u64,
    /// Joins a kernel to its counters.
    pub(super) dispatch_id: u64,
    pub(super) address: u64,
    /// Bytes, or for [`EventKind::Dropped`] records.
    pub(super) amount: u64,
    pub(super) payload: &'a [u8],
    /// For what is particular to one kind. Its times are not on the one clock.
    pub(super) view: View<'a>,
}

impl<'a> Event<'a> {
    pub(super) fn blank(process: &'a ProcessInfo, simulated: bool) -> Self {
        Self {
            kind: EventKind::Other,
            process,
            simulated,
            name: "",
            name_key: None,
            operation: "",
            operation_id: 0,
            thread: 0,
            correlation: 0,
            external: 0,
            parent: 0,
            start_ns: None,
            end_ns: None,
            window_ns: None,
            submitted_ns: None,
            timing: None,
            agent: None,
            source: None,
            queue: 0,
            stream: 0,
            graph: 0,
            graph_node: 0,
            range: 0,
            dispatch_id: 0,
            address: 0,
            amount: 0,
            payload: &[],
            view: View::Other,
        }
    }

    /// Takes all that the record itself holds, with its process's own times.
    pub(super) fn fill(&mut self, record: &Record<'a>) {
        let times = record.times();
        (self.start_ns, self.end_ns) = (Some(times.start_ns), Some(times.end_ns));
        (self.thread, self.correlation) = (record.thread(), record.correlation());
        (self.external, self.operation) = (record.external_correlation(), record.operation_name());
        (self.operation_id, self.view) = (record.operation(), record.view());
        self.kind = match self.view {
            View::Call(call) => {
                self.parent = call.parent;
                if record.kind() == Kind::HSA_API { EventKind::Hsa } else { EventKind::Hip }
            }
            View::Dispatch(kernel) => self.fill_kernel(&kernel, EventKind::Kernel),
            View::Counter(counter) => self.fill_kernel(&counter.dispatch, EventKind::Counter),
            View::Marker(marker) => {
                self.parent = marker.outer_range;
                EventKind::Marker
            }
            View::Copy(copy) => {
                (self.agent, self.source) = (copy.destination, copy.source);
                (self.address, self.amount) = (copy.destination_address, copy.bytes);
                (self.submitted_ns, self.timing) = (Some(copy.submitted_ns), timing(copy.times));
                (self.range, self.stream) = (copy.range, copy.stream);
                (self.graph, self.graph_node) = (copy.graph, copy.graph_node);
                EventKind::Copy
            }
            View::Allocation(memory) => {
                (self.address, self.amount) = (memory.address, memory.bytes);
                (self.agent, self.range, self.stream) = (memory.agent, memory.range, memory.stream);
                EventKind::Alloc
            }
            View::Scratch(scratch) => {
                (self.agent, self.amount) = (scratch.agent, scratch.bytes);
                self.queue = scratch.queue.map_or(0, |queue| queue.id);
                EventKind::Scratch
            }
            View::Migration(pages) => {
                (self.agent, self.source) = (pages.agent, pages.source);
                (self.address, self.amount) = (pages.address, pages.bytes);
                EventKind::Migration
            }
            View::CodeObject(load) => {
                (self.agent, self.address, self.amount) = (load.agent, load.base, load.size);
                EventKind::CodeObject
            }
            _ => {
                self.payload = record.payload();
                EventKind::Other
            }
        };
    }

    fn fill_kernel(&mut self, kernel: &Dispatch<'a>, kind: EventKind) -> EventKind {
        (self.agent, self.queue) = (kernel.agent, kernel.queue.map_or(0, |queue| queue.id));
        (self.submitted_ns, self.timing) = (Some(kernel.submitted_ns), timing(kernel.times));
        (self.range, self.stream) = (kernel.range, kernel.stream);
        (self.graph, self.graph_node) = (kernel.graph, kernel.graph_node);
        kind
    }

    /// The kernel that it is, or that it counted.
    pub(super) fn kernel(&self) -> Option<&Dispatch<'a>> {
        match &self.view {
            View::Dispatch(kernel) => Some(kernel),
            View::Counter(counter) => Some(&counter.dispatch),
            _ => None,
        }
    }

    pub(super) fn is_pushed_range(&self) -> bool {
        self.kind == EventKind::Marker && matches!(self.operation_id, RANGE_PUSH | RANGE_POP)
    }

    /// The thread to which it gives its text as a name.
    pub(super) fn named_thread(&self) -> Option<u32> {
        let View::Marker(marker) = &self.view else { return None };
        let thread = if marker.subject == 0 { self.thread } else { marker.subject as u32 };
        (self.operation_id == NAME_THREAD && !marker.message.is_empty()).then_some(thread)
    }

    /// Which end the trace lacks, for formats that have to make one up.
    pub(super) fn missing_end(&self) -> Option<&'static str> {
        self.start_ns.map_or(Some("start"), |_| self.end_ns.is_none().then_some("end"))
    }

    pub(super) fn duration_ns(&self) -> Option<u64> {
        Some(self.end_ns?.saturating_sub(self.start_ns?))
    }

    /// Its start and end, with a missing one at that end of `span_ns` or of its window.
    pub(super) fn times_within(&self, span_ns: (u64, u64)) -> (u64, u64) {
        let span_ns =
            self.window_ns.map_or(span_ns, |it| (it.0.max(span_ns.0), it.1.min(span_ns.1)));
        let start = self.start_ns.unwrap_or(span_ns.0.min(self.end_ns.unwrap_or(u64::MAX)));
        (start, self.end_ns.unwrap_or(span_ns.1).max(start))
    }

    /// rocprofv3's `Kind` or `Domain`.
    pub(super) fn domain(&self) -> &'static str {
        match self.kind {
            EventKind::Hsa if self.name.starts_with("hsa_amd_") => "HSA_AMD_EXT_API",
            EventKind::Hsa if self.name.starts_with("hsa_ext_program_") => "HSA_FINALIZE_EXT_API",
            EventKind::Hsa if self.name.starts_with("hsa_ext_") => "HSA_IMAGE_EXT_API",
            EventKind::Hsa => "HSA_CORE_API",
            EventKind::Hip if self.name.starts_with("__hip") => "HIP_COMPILER_API",
            EventKind::Hip => "HIP_RUNTIME_API",
            EventKind::Marker => "MARKER_CORE_API",
            kind => kind.table().domain,
        }
    }
}

fn timing(times: Option<Times>) -> Option<&'static str> {
    Some(times.map_or("untimed", |times| if times.repaired { "repaired" } else { "timed" }))
}
