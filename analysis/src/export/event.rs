//! What every format writes: a record with its names looked up and its times on the one clock.

use super::stacks::StackText;
use ringtrace_trace::catalog::Agent;
use ringtrace_trace::kind::Class;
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
    /// The calls of this API domain.
    Calls(Kind),
    /// This kind, whose columns are its fields.
    Fields(Kind),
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

impl EventKind {
    /// `None` for a kind whose records are no events of their own.
    pub(super) fn of(kind: Kind) -> Option<Self> {
        Some(match kind.class() {
            Class::Call => Self::Calls(kind),
            Class::Event => Self::Fields(kind),
            Class::Marker => Self::Marker,
            Class::Kernel => Self::Kernel,
            Class::Copy => Self::Copy,
            Class::Allocation => Self::Alloc,
            Class::Scratch => Self::Scratch,
            Class::Migration => Self::Migration,
            Class::CodeObject => Self::CodeObject,
            Class::Counter => Self::Counter,
            Class::Other => Self::Other,
            // A submission is told by its dispatch, and a thread trace has a format of its own.
            Class::Submit | Class::ThreadTrace => return None,
        })
    }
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
    pub(super) stack: Option<&'a StackText>,
    /// The record that it is, if it is one. Its times are not on the one clock.
    pub(super) record: Option<Record<'a>>,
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
            stack: None,
            record: None,
            view: View::Other,
        }
    }

    /// Takes all that the record itself holds, with its process's own times.
    pub(super) fn fill(&mut self, kind: EventKind, record: &Record<'a>) {
        let times = record.times();
        self.kind = kind;
        self.start_ns = Some(times.start_ns);
        self.end_ns = Some(times.end_ns);
        self.thread = record.thread();
        self.correlation = record.correlation();
        self.external = record.external_correlation();
        self.operation = record.operation_name();
        self.operation_id = record.operation();
        self.record = Some(*record);
        self.view = record.view();
        match self.view {
            View::Call(call) => self.parent = call.parent,
            View::Dispatch(kernel) => self.fill_kernel(&kernel),
            View::Counter(counter) => self.fill_kernel(&counter.dispatch),
            View::Marker(marker) => self.parent = marker.outer_range,
            View::Copy(copy) => {
                self.agent = copy.destination;
                self.source = copy.source;
                self.address = copy.destination_address;
                self.amount = copy.bytes;
                self.submitted_ns = Some(copy.submitted_ns);
                self.timing = timing(copy.times);
                self.range = copy.range;
                self.stream = copy.stream;
                self.graph = copy.graph;
                self.graph_node = copy.graph_node;
            }
            View::Allocation(memory) => {
                self.agent = memory.agent;
                self.address = memory.address;
                self.amount = memory.bytes;
                self.range = memory.range;
                self.stream = memory.stream;
            }
            View::Scratch(scratch) => {
                self.agent = scratch.agent;
                self.amount = scratch.bytes;
                self.queue = scratch.queue.map_or(0, |queue| queue.id);
            }
            View::Migration(pages) => {
                self.agent = pages.agent;
                self.source = pages.source;
                self.address = pages.address;
                self.amount = pages.bytes;
            }
            View::CodeObject(load) => {
                self.agent = load.agent;
                self.address = load.base;
                self.amount = load.size;
            }
            // The other kinds' columns are read from the record.
            _ => {}
        }
    }

    fn fill_kernel(&mut self, kernel: &Dispatch<'a>) {
        self.agent = kernel.agent;
        self.queue = kernel.queue.map_or(0, |queue| queue.id);
        self.submitted_ns = Some(kernel.submitted_ns);
        self.timing = timing(kernel.times);
        self.range = kernel.range;
        self.stream = kernel.stream;
        self.graph = kernel.graph;
        self.graph_node = kernel.graph_node;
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

    /// `repaired` or `untimed`, for formats that say nothing of work that is `timed`.
    pub(super) fn unusual_timing(&self) -> Option<&'static str> {
        self.timing.filter(|&timing| timing != "timed")
    }

    /// Which end the trace lacks, for formats that have to make one up.
    pub(super) fn missing_end(&self) -> Option<&'static str> {
        match (self.start_ns, self.end_ns) {
            (None, _) => Some("start"),
            (_, None) => Some("end"),
            _ => None,
        }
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
            EventKind::Calls(Kind::HSA_API) if self.name.starts_with("hsa_amd_") => {
                "HSA_AMD_EXT_API"
            }
            EventKind::Calls(Kind::HSA_API) if self.name.starts_with("hsa_ext_program_") => {
                "HSA_FINALIZE_EXT_API"
            }
            EventKind::Calls(Kind::HSA_API) if self.name.starts_with("hsa_ext_") => {
                "HSA_IMAGE_EXT_API"
            }
            EventKind::Calls(Kind::HSA_API) => "HSA_CORE_API",
            EventKind::Calls(Kind::HIP_API) if self.name.starts_with("__hip") => "HIP_COMPILER_API",
            EventKind::Calls(Kind::HIP_API) => "HIP_RUNTIME_API",
            EventKind::Marker => "MARKER_CORE_API",
            kind => kind.table().domain,
        }
    }
}

fn timing(times: Option<Times>) -> Option<&'static str> {
    Some(times.map_or("untimed", |times| if times.repaired { "repaired" } else { "timed" }))
}
