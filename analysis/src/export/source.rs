//! Reading a trace as [`Event`]s: filtered, with ranges joined, and with what is missing named.

use super::event::{Event, EventKind};
use super::interrupt;
use super::rocprofv3::style::Styled;
use super::stacks::StackTexts;
use crate::drops::{Dropped, Drops};
use crate::filter::{Selected, Selection, last_moment_ns};
use crate::overview::Overview;
use crate::ranges::{Range, Ranges};
use crate::text::demangled;
use anyhow::Result;
use ringtrace_trace::catalog::Definition;
use ringtrace_trace::operations::marker::{RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
use ringtrace_trace::view::Dispatch;
use ringtrace_trace::{Kind, Process, Record, Unfinished, UnfinishedKernel, View};
use rustc_hash::FxHashMap;

/// A format. It gets one process at a time, whose events are in no order of time.
pub(super) trait Sink {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()>;

    fn add(&mut self, event: &Event<'_>) -> Result<()>;

    /// A record that the filter left out.
    fn pass_over(&mut self, _: &Record<'_>) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, _: &Selected<'_>) -> Result<()> {
        Ok(())
    }
}

/// The first and the last moment of a process's records, on the one clock.
pub(super) fn span_ns(selected: &Selected<'_>) -> (u64, u64) {
    let (first, last) = selected.process.time_range_ns().unwrap_or_default();
    (selected.job_ns(first), selected.job_ns(last))
}

/// At least 1.
pub(super) fn queue_count(process: &Process) -> u64 {
    let definitions = process.catalog().definitions(0);
    definitions.filter(|it| matches!(it, Definition::Queue(_))).count().max(1) as u64
}

/// Unique in a process that has this many queues.
pub(super) fn dispatch_id(kernel: &Dispatch<'_>, queues: u64) -> u64 {
    kernel.index.wrapping_mul(queues).wrapping_add(kernel.queue.map_or(0, |queue| queue.id.into()))
}

pub(super) fn read(selection: &Selection<'_>, sink: &mut dyn Sink) -> Result<Overview> {
    let mut overview = Overview::default();
    for selected in selection.processes() {
        let selected = &selected?;
        let mut styled;
        let sink: &mut dyn Sink = match selection.style {
            Some(style) => {
                styled = Styled::new(style, &selected.process, sink)?;
                &mut styled
            }
            None => sink,
        };
        sink.begin(selected)?;
        Reader::new(selected, sink).read()?;
        sink.end(selected)?;
        overview.add(&selected.process);
    }
    Ok(overview)
}

struct Reader<'a> {
    selected: &'a Selected<'a>,
    sink: &'a mut dyn Sink,
    blank: Event<'a>,
    queues: u64,
    /// By [`Event::name_key`].
    names: FxHashMap<u64, String>,
    stacks: StackTexts,
}

impl<'a> Reader<'a> {
    fn new(selected: &'a Selected<'a>, sink: &'a mut dyn Sink) -> Self {
        let process = &selected.process;
        let blank = Event::blank(process.info(), process.is_simulated());
        Self {
            selected,
            sink,
            blank,
            queues: queue_count(process),
            names: FxHashMap::default(),
            stacks: StackTexts::default(),
        }
    }

    fn read(mut self) -> Result<()> {
        let process = &self.selected.process;
        let (mut ranges, mut unfinished) = (Ranges::default(), Unfinished::of(process));
        let mut gaps = Drops::default();
        self.windows()?;
        process.blocks().try_for_each(|block| {
            interrupt::check()?;
            let mut records = 0;
            for record in block.records() {
                records += 1;
                unfinished.add(&record);
                if record.kind() == Kind::MARKER_API
                    && let View::Marker(marker) = record.view()
                    && marker.range != 0
                {
                    ranges.add(&record, &marker).try_for_each(|range| self.range(&range))?;
                } else {
                    self.record(&record)?;
                }
            }
            if process.dropped() != 0 {
                let times = block.records().map(|it| it.times()).map(|it| (it.start_ns, it.end_ns));
                let found = gaps.add_block(block.ring, block.dropped, times);
                found.into_iter().try_for_each(|gap| self.gap(gap))?;
            }
            self.selected.observer.advance(records);
            anyhow::Ok(())
        })?;
        ranges.into_unpaired().try_for_each(|range| self.range(&range))?;
        unfinished.into_list().iter().try_for_each(|kernel| self.unfinished(kernel))?;
        let span_ns = process.time_range_ns().unwrap_or_default();
        gaps.finish(process.dropped(), span_ns).into_iter().try_for_each(|gap| self.gap(gap))
    }

    fn record(&mut self, record: &Record<'_>) -> Result<()> {
        let Some(event_kind) = EventKind::of(record.kind()) else { return Ok(()) };
        if !self.selected.keeps(record) {
            return self.sink.pass_over(record);
        }
        let mut event = self.blank;
        event.fill(event_kind, record);
        event.stack = self.stacks.get(&self.selected.stacks, record.stack_id());
        let (kind, operation, text) = (record.kind(), record.operation(), event.operation);
        // Above every kernel's id.
        let key = ((u64::from(kind.0) + 1) << 32) | u64::from(operation);
        let message;
        if let Some(&kernel) = event.kernel() {
            let key = kernel.kernel.map_or(0, |kernel| kernel.id.into());
            event.name = self.names.entry(key).or_insert_with(|| demangled(kernel.name));
            event.name_key = Some(key);
            event.dispatch_id = dispatch_id(&kernel, self.queues);
        } else if let View::Marker(marker) = event.view {
            message = marker.text();
            event.name = if message.is_empty() { text } else { &message };
        } else if kind.is_api() && !text.is_empty() {
            (event.name, event.name_key) = (text, Some(key));
        } else {
            let info = self.selected.process.catalog().kind(kind);
            event.name = self.names.entry(key).or_insert_with(|| match info {
                Some(info) if !text.is_empty() => format!("{}_{text}", info.name),
                _ => format!("<kind {}, operation {operation}>", kind.0),
            });
            event.name_key = Some(key);
        }
        hand_over(self.selected, self.sink, &mut event)
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        if !self.selected.keeps_range(range) {
            return Ok(());
        }
        let (operation_id, operation) = match (range.pushed, range.start_ns.is_some()) {
            (true, true) => (RANGE_PUSH, "roctxRangePushA"),
            (true, false) => (RANGE_POP, "roctxRangePop"),
            (false, true) => (RANGE_START, "roctxRangeStartA"),
            (false, false) => (RANGE_STOP, "roctxRangeStop"),
        };
        let mut event = Event {
            kind: EventKind::Marker,
            name: if range.text.is_empty() { operation } else { &range.text },
            operation,
            operation_id,
            thread: range.thread,
            correlation: range.correlation,
            parent: range.outer,
            range: range.id,
            start_ns: range.start_ns,
            end_ns: range.end_ns,
            window_ns: Some(self.selected.extent_of(range)),
            ..self.blank
        };
        hand_over(self.selected, self.sink, &mut event)
    }

    fn unfinished(&mut self, kernel: &UnfinishedKernel) -> Result<()> {
        if !self.selected.keeps_unfinished(kernel) {
            return Ok(());
        }
        let (catalog, key) = (self.selected.process.catalog(), kernel.kernel.into());
        let mut event = Event {
            kind: EventKind::Unfinished,
            name: self.names.entry(key).or_insert_with(|| demangled(kernel.name(catalog))),
            name_key: Some(key),
            thread: kernel.thread,
            correlation: kernel.correlation,
            agent: catalog.queue(kernel.queue).and_then(|queue| catalog.agent(queue.agent)),
            queue: kernel.queue,
            stack: self.stacks.get(&self.selected.stacks, kernel.stack),
            start_ns: Some(kernel.submitted_ns),
            ..self.blank
        };
        hand_over(self.selected, self.sink, &mut event)
    }

    fn windows(&mut self) -> Result<()> {
        let process = &self.selected.process;
        let first_ns = process.time_range_ns().map_or(u64::MAX, |(first, _)| first);
        let last_ns = last_moment_ns(process).unwrap_or(0);
        for window in process.windows().unwrap_or_default() {
            // Its beginning may be before the trace's, or deleted.
            let is_cut = window.start_ns == 0 || process.is_trimmed();
            let start_ns = if is_cut { window.start_ns.max(first_ns) } else { window.start_ns };
            let end_ns = window.end_ns.unwrap_or(last_ns);
            if start_ns <= end_ns && self.selected.overlaps(start_ns, end_ns) {
                let mut event = Event {
                    kind: EventKind::Window,
                    name: "recorded",
                    start_ns: Some(start_ns),
                    end_ns: Some(end_ns),
                    ..self.blank
                };
                hand_over(self.selected, self.sink, &mut event)?;
            }
        }
        Ok(())
    }

    fn gap(&mut self, Dropped { records, start_ns, end_ns, placed }: Dropped) -> Result<()> {
        if !self.selected.overlaps(start_ns, end_ns) {
            return Ok(());
        }
        let mut event = Event {
            kind: EventKind::Dropped,
            name: if placed { "records dropped" } else { "records dropped at an unknown time" },
            amount: records,
            start_ns: Some(start_ns),
            end_ns: Some(end_ns),
            ..self.blank
        };
        hand_over(self.selected, self.sink, &mut event)
    }
}

fn hand_over(selected: &Selected<'_>, sink: &mut dyn Sink, event: &mut Event<'_>) -> Result<()> {
    for time in [&mut event.start_ns, &mut event.end_ns, &mut event.submitted_ns] {
        *time = time.map(|own_ns| selected.job_ns(own_ns));
    }
    event.window_ns = event.window_ns.map(|it| (selected.job_ns(it.0), selected.job_ns(it.1)));
    sink.add(event)
}
