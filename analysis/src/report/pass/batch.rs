//! The part of the pass that any thread can do for any chunk: decoding it, adding up its calls, and
//! putting the rest into a [`Batch`] for the stages.

use crate::filter::{Selected, window_around};
use crate::intervals::Interval;
use crate::report::calls::{CallSum, Function, Role, is_error};
use crate::report::kernels::Shape;
use crate::report::occupancy::Purpose;
use crate::report::stalls::{Cause, Stall};
use ringtrace_trace::clock::Cursor;
use ringtrace_trace::raw::wire::{self, Head, flag};
use ringtrace_trace::raw::{self, KernelSum, KernelSums, Slot};
use ringtrace_trace::view::Times;
use ringtrace_trace::{Kind, UnfinishedKernel, Visitor};
use std::ops::Range;

/// An asynchronous copy whose call takes this long has held its thread up.
const MIN_STAGING_NS: u64 = 100_000;
/// From this size on, the host's time in a copy goes into moving the bytes.
const MIN_BULK_BYTES: u64 = 64 << 10;

/// A finished kernel. Its times are the process's own.
pub(in crate::report) struct Kernel {
    /// Those of its record, if it is not timed.
    pub(in crate::report) times: Interval,
    pub(in crate::report) submitted_ns: u64,
    pub(in crate::report) range: u64,
    pub(in crate::report) correlation: u64,
    pub(in crate::report) thread: u32,
    /// 0 if the catalog lacks it.
    pub(in crate::report) id: u32,
    pub(in crate::report) graph: u32,
    pub(in crate::report) stack: u32,
    graph_node: u32,
    stream: u32,
    pub(in crate::report) queue: u32,
    pub(in crate::report) shape: Shape,
    pub(in crate::report) agent: u16,
    pub(in crate::report) is_kept: bool,
    pub(in crate::report) is_timed: bool,
    pub(in crate::report) is_repaired: bool,
    /// The first stage fills it in.
    pub(in crate::report) purpose: Purpose,
}

impl Kernel {
    #[inline(always)]
    pub(super) fn duration_ns(&self) -> u64 {
        self.times.1 - self.times.0
    }

    /// As it was before it finished, without its index.
    pub(in crate::report) fn as_unfinished(&self) -> UnfinishedKernel {
        let mut kernel = UnfinishedKernel::default();
        kernel.submitted_ns = self.submitted_ns;
        kernel.queue = self.queue;
        kernel.kernel = self.id;
        kernel.thread = self.thread;
        kernel.correlation = self.correlation;
        kernel.range = self.range;
        kernel.stack = self.stack;
        kernel.agent = self.agent;
        kernel.stream = self.stream;
        kernel.graph = self.graph;
        kernel.graph_node = self.graph_node;
        kernel.grid = self.shape.grid();
        kernel
    }
}

pub(super) struct BlockEnd {
    pub(super) ring: u32,
    pub(super) positions: Range<u64>,
    /// All that the ring has dropped so far.
    pub(super) dropped: u64,
    /// How many of the batch's kernels come before it.
    pub(super) kernels: usize,
}

/// What the stages need of one chunk.
#[derive(Default)]
pub(in crate::report) struct Batch {
    pub(in crate::report) kernels: Vec<Kernel>,
    pub(super) stalls: Vec<Stall>,
    /// The threads that called a function that launches.
    pub(super) launchers: Vec<u32>,
    /// The id and the end of each HIP call that the last heartbeat lists.
    pub(in crate::report) returned: Vec<(u64, u64)>,
    /// The records that are rare enough for views, with the calls that allocate, and HSA's waits
    /// that have stacks.
    pub(in crate::report) others: Vec<Slot>,
    pub(super) sums: KernelSums,
    pub(super) blocks: Vec<BlockEnd>,
}

/// One thread's state.
pub(super) struct Extractor<'a> {
    selected: &'a Selected<'a>,
    functions: &'a [Function<'a>],
    pub(super) batch: Batch,
    /// By operation, and then one for all that the catalog lacks.
    pub(super) hip_calls: Vec<CallSum>,
    pub(super) hsa_calls: u64,
    /// The ids of the calls that the last heartbeat lists, in order.
    open_calls: Vec<u64>,
    /// Calls, launches and the sightings of ends each have their own pace.
    call_clock: Cursor<'a>,
    launch_clock: Cursor<'a>,
    end_clock: Cursor<'a>,
}

impl<'a> Extractor<'a> {
    pub(super) fn new(selected: &'a Selected<'a>, functions: &'a [Function<'a>]) -> Self {
        let timeline = selected.process.timeline();
        let listed = selected.process.heartbeat().into_iter().flat_map(|it| &it.calls);
        let mut open_calls: Vec<_> = listed.map(|call| call.correlation).collect();
        open_calls.sort_unstable();
        Self {
            selected,
            functions,
            batch: Batch::default(),
            hip_calls: vec![CallSum::default(); functions.len() + 1],
            hsa_calls: 0,
            open_calls,
            call_clock: timeline.cursor(),
            launch_clock: timeline.cursor(),
            end_clock: timeline.cursor(),
        }
    }

    pub(super) fn start_batch(&mut self) {
        let Batch { kernels, stalls, launchers, returned, others, sums, blocks } = &mut self.batch;
        kernels.clear();
        stalls.clear();
        launchers.clear();
        returned.clear();
        others.clear();
        sums.clear();
        blocks.clear();
    }

    /// As [`Record::times`](ringtrace_trace::Record::times), for what no device has timed.
    #[inline(always)]
    fn host_times(&mut self, head: &Head) -> Interval {
        if head.header.flags & (flag::DEVICE_TIMED | flag::NANOSECONDS) != 0 {
            return (head.start, head.end.max(head.start));
        }
        let start_ns = self.call_clock.to_ns(head.start);
        (start_ns, self.call_clock.to_ns(head.end).max(start_ns))
    }

    #[inline(always)]
    fn add_hip_call(&mut self, record: &[Slot]) {
        let head = raw::head(record);
        let times = self.host_times(head);
        if !self.selected.keeps_all && !self.selected.keeps_times(times.0, times) {
            return;
        }
        if self.open_calls.binary_search(&head.correlation).is_ok() {
            self.batch.returned.push((head.correlation, times.1));
        }
        let operation = usize::from(head.header.operation).min(self.functions.len());
        let role = self.functions.get(operation).map_or(Role::Other, |function| function.role);
        let sum = &mut self.hip_calls[operation];
        sum.calls += 1;
        sum.total_ns = sum.total_ns.saturating_add(times.1 - times.0);
        sum.max_ns = sum.max_ns.max(times.1 - times.0);
        let wire::ApiCall { result, .. } = raw::fields(record);
        if head.header.flags & flag::NO_RESULT != 0 {
            sum.without_result += 1;
        } else if is_error(result) && role != Role::NoStatus {
            sum.add_error(result);
        }
        match role {
            Role::Other => {}
            Role::Launch if self.batch.launchers.last() == Some(&head.thread) => {}
            Role::Launch => self.batch.launchers.push(head.thread),
            _ => self.add_stall(record, times),
        }
    }

    #[inline(never)]
    fn add_stall(&mut self, record: &[Slot], times: Interval) {
        let operation = raw::head(record).header.operation;
        let function = &self.functions[usize::from(operation)];
        let cause = match function.role {
            Role::Wait => Cause::Wait,
            Role::BlockingCopy => Cause::BlockingCopy,
            Role::AsyncCopy if times.1 - times.0 >= MIN_STAGING_NS => Cause::StagedCopy,
            Role::Allocate | Role::Release => Cause::Allocation,
            _ => return,
        };
        if function.role == Role::Allocate {
            self.batch.others.extend_from_slice(record);
        }
        // Arguments begin with the second slot.
        let arguments: &[u64] = bytemuck::cast_slice(&record[1..]);
        let size = function.size_argument.and_then(|index| arguments.get(index));
        self.batch.stalls.push(Stall {
            cause,
            operation,
            thread: raw::head(record).thread,
            stack: wire::stack_of(record),
            times: self.selected.job_times(times),
            window: self.selected.job_times(window_around(&self.selected.process, times.0)),
            is_bulk_copy: matches!(cause, Cause::BlockingCopy | Cause::StagedCopy)
                && size.is_none_or(|&bytes| bytes >= MIN_BULK_BYTES),
        });
    }

    #[inline(always)]
    fn add_kernel(&mut self, record: &[Slot]) {
        let head = raw::head(record);
        let fields: wire::Dispatch = raw::fields(record);
        let submitted_ns = self.launch_clock.to_ns(fields.bounds.submitted);
        let is_timed = head.header.flags & flag::DEVICE_TIMED != 0;
        let (times, is_repaired) = if is_timed {
            let seen_ns = self.end_clock.to_ns(fields.bounds.seen);
            let times = Times::within(head.start, head.end, submitted_ns, seen_ns);
            ((times.start_ns, times.end_ns), times.repaired)
        } else {
            (self.host_times(head), false)
        };
        let selected = self.selected;
        self.batch.kernels.push(Kernel {
            times,
            submitted_ns,
            range: fields.range,
            correlation: head.correlation,
            thread: head.thread,
            id: selected.known_kernel(fields.kernel),
            graph: fields.graph,
            stack: wire::stack_of(record),
            graph_node: fields.graph_node,
            stream: fields.stream,
            queue: fields.queue,
            shape: Shape::new(fields.grid, fields.workgroup),
            agent: fields.agent,
            is_kept: selected.keeps_all
                || (selected.keeps_times(submitted_ns, times)
                    && selected.keeps_kernel(fields.kernel)),
            is_timed,
            is_repaired,
            purpose: Purpose::Compute,
        });
    }
}

impl Visitor for Extractor<'_> {
    #[inline(always)]
    fn record(&mut self, record: &[Slot]) {
        let head = raw::head(record);
        match Kind(head.header.kind) {
            Kind::HIP_API => self.add_hip_call(record),
            Kind::KERNEL_SUBMIT => self.batch.sums.add(record),
            Kind::KERNEL_DISPATCH => {
                self.batch.sums.add(record);
                self.add_kernel(record);
            }
            Kind::HSA_API if head.header.flags & flag::STACK != 0 => {
                self.batch.others.extend_from_slice(record)
            }
            Kind::HSA_API if self.selected.keeps_all => self.hsa_calls += 1,
            Kind::HSA_API => {
                let times = self.host_times(head);
                self.hsa_calls += u64::from(self.selected.keeps_times(times.0, times));
            }
            _ => self.batch.others.extend_from_slice(record),
        }
    }

    fn kernel_sum(&mut self, sum: KernelSum) {
        self.batch.sums.merge(sum);
    }

    fn end_block(&mut self, ring: u32, positions: Range<u64>, dropped: u64) {
        let kernels = self.batch.kernels.len();
        self.batch.blocks.push(BlockEnd { ring, positions, dropped, kernels });
    }
}
