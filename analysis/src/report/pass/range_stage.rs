//! The third stage: marker ranges, with the GPU time and the memory that belong to them.

use super::batch::Batch;
use crate::filter::Selected;
use crate::overview::traces;
use crate::ranges::{Range, Ranges};
use crate::report::calls::{CallSum, Function, OUT_OF_MEMORY};
use crate::report::holdings::Holdings;
use crate::report::host_waits::LongRange;
use crate::report::job::OpenRanges;
use crate::report::longest::Longest;
use crate::report::quarters::Quarters;
use crate::report::range_times::RangeTimes;
use crate::report::regions::RegionTable;
use crate::report::summary::Summary;
use crate::text::shortened;
use ringtrace_trace::view::{Allocation, ApiCall};
use ringtrace_trace::{Balances, Kind, Record, View};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The ranges that are remembered, in case an idle gap lies in one, and how much of their names.
pub(super) type LongRanges = Longest<LongRange, { 1 << 15 }>;
const LONG_RANGE_COLUMNS: usize = 256;

pub(super) struct RangeStage<'a> {
    selected: &'a Selected<'a>,
    process: usize,
    functions: &'a [Function<'a>],
    table: &'a mut RegionTable,
    long_ranges: &'a mut LongRanges,
    open_at_end: &'a mut OpenRanges,
    range_times: RangeTimes<'a>,
    open: Ranges,
    holdings: Holdings<'a>,
    /// Whether a call that has no allocation inside it has surely made none.
    has_every_allocation: bool,
    /// By thread, when its latest allocation ended.
    allocated_ns: FxHashMap<u32, u64>,
    /// By operation, the failed calls whose result the trace does not show.
    inferred_failures: FxHashMap<u16, u64>,
    balances: Balances,
}

impl<'a> RangeStage<'a> {
    pub(super) fn new(
        selected: &'a Selected<'a>,
        process: usize,
        functions: &'a [Function<'a>],
        table: &'a mut RegionTable,
        long_ranges: &'a mut LongRanges,
        open_at_end: &'a mut OpenRanges,
    ) -> Self {
        let own = &selected.process;
        Self {
            selected,
            process,
            functions,
            table,
            long_ranges,
            open_at_end,
            range_times: RangeTimes::new(selected, process),
            open: Ranges::default(),
            holdings: Holdings::new(selected, process),
            has_every_allocation: traces(own.info(), "alloc")
                && own.dropped() == 0
                && own.windows().is_none(),
            allocated_ns: FxHashMap::default(),
            inferred_failures: FxHashMap::default(),
            balances: Balances::default(),
        }
    }

    pub(super) fn add(&mut self, chunk: usize, batch: &Batch) {
        self.balances.add(chunk, batch.sums.all());
        for kernel in batch.kernels.iter().filter(|kernel| kernel.is_kept && kernel.is_timed) {
            let ns = kernel.duration_ns();
            self.range_times.add_kernel(kernel.thread, kernel.range, kernel.submitted_ns, ns);
        }
        let mut open = std::mem::take(&mut self.open);
        for record in self.selected.process.records(&batch.others) {
            match record.view() {
                View::Marker(marker) => {
                    open.add(&record, &marker).for_each(|it| self.add_range(it))
                }
                View::Allocation(allocation) => self.add_allocation(&record, &allocation, &open),
                View::Call(call) if record.kind() == Kind::HIP_API => {
                    self.add_allocating_call(&record, &call, &open)
                }
                _ => {}
            }
        }
        self.range_times.limit_memory(&open, self.table);
        self.open = open;
    }

    fn add_range(&mut self, range: Range) {
        let (start_ns, end_ns) = self.selected.extent_of(&range);
        if range.start_ns.is_some() && self.long_ranges.wants(end_ns - start_ns) {
            let name = match range.text.len() {
                ..=LONG_RANGE_COLUMNS => range.text.clone(),
                _ => shortened(&range.text, LONG_RANGE_COLUMNS),
            };
            let times = self.selected.job_times((start_ns, end_ns));
            let long = LongRange { process: self.process, thread: range.thread, name, times };
            self.long_ranges.add(end_ns - start_ns, long);
        }
        self.open_at_end.add(&range);
        self.range_times.add(range);
    }

    fn add_allocation(&mut self, record: &Record<'_>, allocation: &Allocation<'_>, open: &Ranges) {
        let times = record.times();
        if !allocation.is_free {
            self.allocated_ns.insert(record.thread(), times.end_ns);
        }
        let Some(agent) = allocation.agent else { return };
        if times.end_ns < self.selected.memory_known_from_ns() {
            return;
        }
        let key = (agent.gpu_index, allocation.address);
        if allocation.is_free {
            self.holdings.free(times.start_ns, key, allocation.bytes);
        } else {
            let range = open.opened(allocation.range).map(|range| (range.id, range.text.as_str()));
            self.holdings.allocate(times.end_ns, key, allocation.bytes, range, record.stack_id());
        }
    }

    fn add_allocating_call(&mut self, record: &Record<'_>, call: &ApiCall<'_>, open: &Ranges) {
        let start_ns = record.times().start_ns;
        let function = &self.functions[usize::from(record.operation())];
        let bytes = function.size_argument.and_then(|index| call.values().get(index).copied());
        let may_lack_memory = match call.result {
            Some(result) => result == OUT_OF_MEMORY,
            None => bytes.is_some_and(|bytes| bytes != 0) && self.made_nothing(record, call),
        };
        if !may_lack_memory {
            return;
        }
        if call.result.is_none() {
            *self.inferred_failures.entry(record.operation()).or_default() += 1;
        }
        let range = open.innermost(record.thread(), start_ns).map(|range| range.text.as_str());
        self.holdings.fail(start_ns, call, bytes, range, record.stack_id());
    }

    /// HIP leaves the pointer as it was if it refuses the size at once, so null is not the only sign.
    fn made_nothing(&self, record: &Record<'_>, call: &ApiCall<'_>) -> bool {
        let is_null = call.arguments().any(|(name, value)| name.starts_with('*') && value == 0);
        let allocated_ns = self.allocated_ns.get(&record.thread());
        is_null
            || (call.name == "hipMalloc"
                && self.has_every_allocation
                && allocated_ns.is_some_and(|&ns| ns < record.times().start_ns))
    }

    /// `steady_ns` is as [`Holdings::finish`] takes it.
    pub(super) fn finish(mut self, steady_ns: Option<Quarters>, summary: &mut Summary) -> Balances {
        let mut unpaired: Vec<_> = std::mem::take(&mut self.open).into_unpaired().collect();
        unpaired.sort_by_key(|it| (it.start_ns.is_some(), Reverse(it.start_ns), it.end_ns));
        unpaired.into_iter().for_each(|range| self.add_range(range));
        let unranged_ns = self.range_times.finish(self.table);
        summary.unranged_ns = summary.unranged_ns.saturating_add(unranged_ns);

        let (holdings, failures) = self.holdings.finish(steady_ns, &mut summary.sites);
        summary.holdings.extend(holdings);
        summary.failures.extend(failures);
        for (operation, failed) in self.inferred_failures {
            let name = self.functions[usize::from(operation)].name;
            summary.calls.add(name, &CallSum { failed, ..CallSum::default() });
        }
        self.balances
    }
}
