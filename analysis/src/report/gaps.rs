//! What the host was doing while a GPU was idle.
//!
//! The longest gaps are known only after the last kernel, so the few blocks that overlap them are
//! read again. Only the thread that launched the kernel which ends a gap can explain it.

use super::interval_union::IntervalUnion;
use crate::filter::Selected;
use crate::intervals::Interval;
use crate::ranges::Ranges;
use crate::schema::Line;
use ringtrace_trace::{Error, Kind, Record, View};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A block's time range is that of its kernels before any was repaired.
pub(crate) const REPAIR_MARGIN_NS: u64 = 10_000_000;

/// A time between two kernels of a GPU, on the common clock.
#[derive(Clone)]
pub struct Gap {
    /// An index into the summary's GPUs.
    pub gpu: usize,
    node: u32,
    pub start_ns: u64,
    pub(super) end_ns: u64,
    /// Its length, less the time in which a copy ran.
    pub duration_ns: u64,
    copies: IntervalUnion,
    pub launch: Option<Launch>,
    /// The line that made that launch.
    pub site: Option<Arc<Line>>,
    /// The shortest marker range that covers half of it or more, with that range's length.
    pub range: Option<(String, u64)>,
    /// The function that took most of the thread's time in it.
    pub call: Option<CallTime>,
    /// For how much of it ringtrace itself held the thread up.
    pub waited_ns: u64,
    /// It lies in start-up.
    pub is_start_up: bool,
}

/// That of the kernel which ends a gap.
#[derive(Clone, Copy)]
pub struct Launch {
    /// An index into the overview's processes.
    pub process: usize,
    /// 0 if it is unknown.
    pub thread: u32,
    /// The idle time after it.
    pub queued_ns: u64,
}

#[derive(Clone)]
pub struct CallTime {
    pub name: String,
    pub calls: u64,
    /// Within the gap.
    pub total_ns: u64,
    /// The line that made the calls, or those that took most of that time.
    pub site: Option<Arc<Line>>,
}

/// A kind and an operation.
type Function = (Kind, u16);

/// What one thread did in a gap.
#[derive(Default)]
struct ThreadWork {
    range: Option<(String, u64)>,
    calls: BTreeMap<Function, CallTime>,
    /// The time in each function, by the line that called it.
    lines: BTreeMap<(Function, Option<Arc<Line>>), u64>,
}

impl Gap {
    pub(super) fn new(gpu: usize, node: u32, times: Interval, copies: IntervalUnion) -> Self {
        let (start_ns, end_ns) = times;
        Self {
            gpu,
            node,
            start_ns,
            end_ns,
            duration_ns: end_ns - start_ns - copies.total_within(times),
            copies,
            launch: None,
            site: None,
            range: None,
            call: None,
            waited_ns: 0,
            is_start_up: false,
        }
    }

    pub fn copy_ns(&self) -> u64 {
        self.end_ns - self.start_ns - self.duration_ns
    }

    /// Whether the kernel had been launched for most of it, so that the host is not the cause.
    pub fn was_queued(&self) -> bool {
        self.launch.is_some_and(|launch| launch.queued_ns > self.duration_ns / 2)
    }

    /// Whether ringtrace is more its cause than any call is. A wait may lie within that call.
    pub fn is_our_fault(&self) -> bool {
        let call_ns = self.call.as_ref().map_or(0, |call| call.total_ns);
        self.waited_ns > (self.duration_ns / 10).max(call_ns / 2)
    }

    /// Whether what this thread did explains it.
    pub(super) fn waited_for(&self, process: usize, thread: u32) -> bool {
        let is_launcher = |launch: Launch| (launch.process, launch.thread) == (process, thread);
        thread != 0 && self.launch.is_some_and(is_launcher) && !self.was_queued()
    }

    /// Offers a marker range of the thread that it [waited for](Self::waited_for).
    pub(super) fn offer_range(&mut self, name: &str, times: Interval) {
        if self.is_better(times, self.range.as_ref()) {
            self.range = Some((name.into(), times.1 - times.0));
        }
    }

    /// Looks for the kernel that ends it in a process that uses the GPU, and takes what that
    /// kernel's thread did. This misses ranges that reach far beyond the gap.
    pub(super) fn look_in(&mut self, selected: &Selected<'_>, process: usize) -> Result<(), Error> {
        let own_ns = |ns: u64| ns.saturating_sub(selected.job_ns(0));
        let wanted = own_ns(self.start_ns)..=own_ns(self.end_ns).saturating_add(REPAIR_MARGIN_NS);
        let mut blocks = selected.process.blocks().overlapping(wanted);
        let mut ranges = Ranges::default();
        let mut threads = BTreeMap::<u32, ThreadWork>::new();
        while let Some(block) = blocks.next_block()? {
            for record in block.records() {
                match record.view() {
                    View::Dispatch(kernel) if selected.keeps(&record) => {
                        let starts_ns = kernel.times.map(|times| selected.job_ns(times.start_ns));
                        let node = kernel.agent.map(|agent| agent.node);
                        if (node, starts_ns) == (Some(self.node), Some(self.end_ns)) {
                            let queued_ns =
                                self.idle_within((selected.job_ns(kernel.submitted_ns), u64::MAX));
                            self.launch =
                                Some(Launch { process, thread: record.thread(), queued_ns });
                            self.site = selected.stacks.line(record.stack_id());
                        }
                    }
                    View::Call(call) if call.parent == 0 => {
                        let work = threads.entry(record.thread()).or_default();
                        self.add_call(work, &record, call.name, selected);
                    }
                    View::Marker(marker) => {
                        for range in ranges.add(&record, &marker) {
                            let Some((start, end)) = range.start_ns.zip(range.end_ns) else {
                                continue;
                            };
                            let times = (selected.job_ns(start), selected.job_ns(end));
                            let work = threads.entry(range.thread).or_default();
                            if self.is_better(times, work.range.as_ref()) {
                                work.range = Some((range.text, times.1 - times.0));
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        for wait in selected.process.waits() {
            if self.waited_for(process, wait.thread) {
                let times = (selected.job_ns(wait.start_ns), selected.job_ns(wait.end_ns));
                self.waited_ns = self.waited_ns.saturating_add(self.idle_within(times));
            }
        }
        if let Some((_, work)) = threads.into_iter().find(|(id, _)| self.waited_for(process, *id)) {
            self.range = work.range;
            if let Some((function, mut call)) =
                work.calls.into_iter().max_by_key(|it| it.1.total_ns)
            {
                let lines = work.lines.into_iter().filter(|((called, _), _)| *called == function);
                call.site = lines.max_by_key(|(_, ns)| *ns).and_then(|((_, line), _)| line);
                self.call = Some(call);
            }
        }
        Ok(())
    }

    fn add_call(
        &self,
        work: &mut ThreadWork,
        record: &Record<'_>,
        name: &str,
        selected: &Selected<'_>,
    ) {
        let times = record.times();
        let ns = self.idle_within((selected.job_ns(times.start_ns), selected.job_ns(times.end_ns)));
        if ns != 0 {
            let unseen = || CallTime { name: name.into(), calls: 0, total_ns: 0, site: None };
            let function = (record.kind(), record.operation());
            let of_line =
                work.lines.entry((function, selected.stacks.line(record.stack_id()))).or_default();
            *of_line = of_line.saturating_add(ns);
            let sum = work.calls.entry(function).or_insert_with(unseen);
            sum.calls += 1;
            sum.total_ns = sum.total_ns.saturating_add(ns);
        }
    }

    fn is_better(&self, range_ns: Interval, best: Option<&(String, u64)>) -> bool {
        best.is_none_or(|(_, shortest)| range_ns.1 - range_ns.0 < *shortest)
            && self.idle_within(range_ns) >= self.duration_ns.div_ceil(2)
    }

    fn idle_within(&self, (start_ns, end_ns): Interval) -> u64 {
        let (start_ns, end_ns) = (start_ns.max(self.start_ns), end_ns.min(self.end_ns));
        if start_ns >= end_ns {
            return 0;
        }
        end_ns - start_ns - self.copies.total_within((start_ns, end_ns))
    }
}
