//! Events as rocprofv3's flags ask for them: which are shown, and what they are called.

use super::launches::Launches;
use crate::export::event::{Event, EventKind};
use crate::export::source::Sink;
use crate::filter::Selected;
use anyhow::Result;
use ringtrace_demangle::Spelling;
use ringtrace_trace::catalog::Agent;
use ringtrace_trace::operations::scratch;
use ringtrace_trace::{Kind, Process, Record};
use rustc_hash::FxHashMap;

/// An export that has a style uses rocprofv3's columns, categories and ids in the place of ours.
#[derive(Clone, Default)]
pub struct Style {
    /// That of kernels' names.
    pub spelling: Spelling,
    /// A kernel takes the name of the pushed range in which it was launched.
    pub renames_kernels: bool,
    /// Domains to leave out, such as `HIP_COMPILER_API`.
    pub hidden: Vec<&'static str>,
    /// The first GPU is `GPU 0`, and not such as `Agent 2`.
    pub agents_by_type: bool,
    /// The timeline has a track for each queue, and not for each stream.
    pub tracks_by_queue: bool,
    /// CSV and JSON have their statistics.
    pub stats: bool,
}

impl Style {
    fn shows(&self, event: &Event<'_>) -> bool {
        self.hidden.is_empty() || !self.hidden.contains(&event.domain())
    }

    /// rocprofv3 writes no file for a process that has no record of what was asked for.
    pub(super) fn shows_any_of(&self, process: &Process) -> Result<bool> {
        let mut blocks = process.blocks();
        while let Some(block) = blocks.next_block()? {
            if block.records().any(|record| self.shows_record(process, &record)) {
                return Ok(true);
            }
        }
        Ok(process.dropped() != 0)
    }

    fn shows_record(&self, process: &Process, record: &Record<'_>) -> bool {
        let mut event = Event::blank(process.info(), false);
        event.name = record.operation_name();
        event.kind = match EventKind::of(record.kind()) {
            Some(EventKind::CodeObject) => return false,
            Some(kind) => kind,
            None if record.kind() == Kind::THREAD_TRACE => return true,
            // A submission, whose kernel may never have finished.
            None => EventKind::Kernel,
        };
        self.shows(&event)
    }

    /// Such as `Agent 2` or `GPU 0`, with `gap` between the two parts.
    pub(in crate::export) fn agent_label(&self, agent: &Agent, gap: char) -> String {
        match (self.agents_by_type, agent.gpu_index) {
            (false, _) => format!("Agent{gap}{}", agent.node),
            (true, Some(index)) => format!("GPU{gap}{index}"),
            // The driver numbers the CPUs first.
            (true, None) => format!("CPU{gap}{}", agent.node),
        }
    }
}

/// The range whose name a kernel has taken. Such a name is not from the catalog, so it has no key.
pub(in crate::export) fn region<'a>(kernel: &Event<'a>) -> Option<&'a str> {
    kernel.name_key.is_none().then_some(kernel.name)
}

/// Gives a format the events of one process in a style.
pub(in crate::export) struct Styled<'a> {
    style: &'a Style,
    format: &'a mut dyn Sink,
    launches: Launches,
    /// By [`Event::name_key`].
    names: FxHashMap<u64, String>,
}

impl<'a> Styled<'a> {
    pub(in crate::export) fn new(
        style: &'a Style,
        process: &Process,
        format: &'a mut dyn Sink,
    ) -> Result<Self> {
        let launches = Launches::of(process, style.renames_kernels)?;
        Ok(Self { style, format, launches, names: FxHashMap::default() })
    }
}

impl Sink for Styled<'_> {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.format.begin(selected)
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        if !self.style.shows(event) {
            return Ok(());
        }
        let mut event = *event;
        if event.kind == EventKind::Scratch && event.operation_id == scratch::ALLOCATE {
            event.name = "SCRATCH_MEMORY_ALLOC";
        }
        let Some(symbol) = event.kernel().map(|kernel| kernel.name) else {
            return self.format.add(&event);
        };
        event.dispatch_id = self.launches.number(event.dispatch_id)?;
        let range =
            if self.style.renames_kernels { self.launches.range(event.range)? } else { None };
        if let Some(text) = &range {
            event.name = text;
            event.name_key = None;
        } else if let Some(key) = event.name_key
            && self.style.spelling != Spelling::Whole
        {
            event.name = self.names.entry(key).or_insert_with(|| self.style.spelling.of(symbol));
        }
        self.format.add(&event)
    }

    fn pass_over(&mut self, record: &Record<'_>) -> Result<()> {
        self.format.pass_over(record)
    }

    fn end(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.format.end(selected)
    }
}
