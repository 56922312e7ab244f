//! SQLite, with the tables and views of rocprofv3's rocpd format.

mod database;
mod lookups;

use super::columns::{
    Cell, END, GRAPH, GRAPH_NODE, INSTANCES, RANGE, SCRATCH_FLAGS, START, SUBMITTED,
};
use super::event::{Event, EventKind};
use super::rocprofv3::{kinds, style};
use super::source::{self, Sink};
use super::tables::STACK;
use crate::filter::{Selected, Selection};
use crate::overview::Overview;
use anyhow::Result;
use database::{Database, insert};
use lookups::Lookups;
use ringtrace_demangle::Spelling;
use ringtrace_trace::View;
use ringtrace_trace::operations::{allocation, scratch};
use ringtrace_trace::view::{CounterValue, Dispatch, MemoryCopy};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::path::Path;

struct Rocpd {
    database: Database,
    spelling: Spelling,
    /// These are of the current process.
    ids: Lookups,
    span_ns: (u64, u64),
    has_counters: bool,
    /// The rows of its stacks, by their ids.
    stacks: FxHashMap<u32, i64>,
    /// Whether its kernels have records of their own, even if a style hides those.
    traces_kernels: bool,
}

pub(super) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let mut rocpd = Rocpd {
        database: Database::create(path)?,
        spelling: selection.style.map_or(Spelling::Whole, |style| style.spelling),
        ids: Lookups::default(),
        span_ns: (0, 0),
        has_counters: false,
        stacks: FxHashMap::default(),
        traces_kernels: false,
    };
    let overview = source::read(selection, &mut rocpd)?;
    let facts = [
        ("producer", concat!("ringtrace ", env!("CARGO_PKG_VERSION")).into()),
        ("simulated", overview.simulated.to_string()),
        ("complete", overview.is_complete().to_string()),
        ("dropped", overview.dropped.to_string()),
    ];
    let notes = overview.notes().into_iter().chain(overview.warnings.iter().cloned());
    for (tag, value) in facts.into_iter().chain(notes.map(|note| ("note", note))) {
        rocpd.database.add_metadata(tag, &value)?;
    }
    rocpd.database.finish()?;
    Ok(overview)
}

impl Sink for Rocpd {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.has_counters = selected.process.catalog().counter(1).is_some();
        let info = selected.process.info();
        self.traces_kernels = info.traced.split(',').any(|name| name == "kernel");
        self.database.begin(info);
        self.ids = Lookups::new(&self.database, selected)?;
        self.stacks.clear();
        self.span_ns = source::span_ns(selected);
        Ok(())
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        match &event.view {
            View::Dispatch(kernel) => self.kernel_event(event, kernel).map(drop),
            View::Counter(value) => self.add_counter(event, value),
            View::Copy(copy) => self.add_copy(event, copy),
            View::Allocation(_) | View::Scratch(_) => self.add_allocation(event),
            View::Marker(_) => self.add_mark(event),
            View::CodeObject(load) => {
                self.ids.note_load(&self.database, load)?;
                self.database.add_own(event)
            }
            _ if database::has_own_table(event.kind) => self.database.add_own(event),
            _ => self.add_region(event),
        }
    }
}

fn extdata(event: &Event<'_>) -> String {
    let mut fields = match event.view {
        View::Call(call) => {
            return call.result.map_or("{}".into(), |it| format!("{{\"result\":{it}}}"));
        }
        _ if event.kind != EventKind::Marker => return "{}".into(),
        _ => json!({ "message": event.name, "operation": event.operation }),
    };
    if event.range != 0 {
        fields["range_id"] = event.range.into();
        fields["outer_range_id"] = event.parent.into();
    }
    if let Some(missing) = event.missing_end() {
        fields["missing"] = missing.into();
    }
    fields.to_string()
}

/// What every timed row has.
struct Timed {
    id: i64,
    tid: i64,
    start: i64,
    end: i64,
}

impl Rocpd {
    /// Adds the row of `rocpd_event`, where a correlation id is called `stack_id`, and an external
    /// one `correlation_id`.
    fn timed(&mut self, event: &Event<'_>) -> Result<Timed> {
        let category = self.database.string(kinds::of(event).0)?;
        let parent = if event.kind == EventKind::Marker { 0 } else { event.parent };
        let id = insert!(self.database, "rocpd_event" {
            category_id: category, stack_id: event.correlation as i64, parent_stack_id: parent as i64,
            correlation_id: event.external as i64, extdata: extdata(event),
        })?;
        self.add_stack(event, id)?;
        let tid = self.ids.thread(&self.database, event, event.thread)?;
        let (start, end) = event.times_within(self.span_ns);
        Ok(Timed { id, tid, start: start as i64, end: end as i64 })
    }

    /// Each stack is stored once, since a row's own `call_stack` would repeat kilobytes.
    fn add_stack(&mut self, event: &Event<'_>, event_id: i64) -> Result<()> {
        let Some(stack) = event.stack else { return Ok(()) };
        if !self.stacks.contains_key(&stack.id) {
            let [file, line, function, frames] = STACK.map(|column| column.get(event));
            let row = insert!(self.database, "ringtrace_stack" {
                source_file: file, source_line: line, source_function: function, call_stack: frames,
            })?;
            self.stacks.insert(stack.id, row);
        }
        // A kernel's event may have come from one of its counters, and get its stack only later.
        let sql = "INSERT OR IGNORE INTO ringtrace_event_stack VALUES (?, ?)";
        self.database.insert(sql, (event_id, self.stacks[&stack.id])).map(drop)
    }

    fn add_region(&mut self, event: &Event<'_>) -> Result<()> {
        let Timed { id, tid, start, end } = self.timed(event)?;
        let name = self.database.string(event.name)?;
        insert!(self.database, "rocpd_region" {
            nid: self.ids.nid, pid: self.ids.pid, tid: tid, start: start, end: end, name_id: name,
            event_id: id,
        })?;
        let View::Call(call) = &event.view else { return Ok(()) };
        for (position, (name, value)) in (0..).zip(call.arguments()) {
            insert!(self.database, "rocpd_arg" {
                event_id: id, position: position, name: name, value: value.to_string(),
            })?;
        }
        Ok(())
    }

    fn add_mark(&mut self, event: &Event<'_>) -> Result<()> {
        let Timed { id, start, .. } = self.timed(event)?;
        let name = self.database.string(kinds::of(event).0)?;
        let track = self.ids.track(&self.database, event, name)?;
        insert!(self.database, "rocpd_sample" { track_id: track, timestamp: start, event_id: id })?;
        if let Some(thread) = event.named_thread() {
            let thread = self.ids.thread(&self.database, event, thread)?;
            let sql = "UPDATE rocpd_info_thread SET name = ? WHERE id = ?";
            self.database.insert(sql, (event.name, thread))?;
        }
        Ok(())
    }

    /// A kernel and its counters share an event, which the first of them to be read adds.
    /// The kernel's own record has the last word on its times.
    fn kernel_event(&mut self, event: &Event<'_>, kernel: &Dispatch<'_>) -> Result<i64> {
        if !self.has_counters {
            return self.add_kernel(event, kernel);
        }
        let (pid, dispatch) = (self.ids.pid, event.dispatch_id as i64);
        let sql = "SELECT event_id FROM launched WHERE pid = ? AND dispatch_id = ?";
        if let Some(id) = self.database.find(sql, (pid, dispatch))? {
            if event.kind == EventKind::Kernel {
                let sql =
                    "UPDATE rocpd_kernel_dispatch SET start = ?, end = ?, timing = ?, traced = 1
                    WHERE id = (SELECT row FROM launched WHERE pid = ? AND dispatch_id = ?)";
                let times = [START, END].map(|column| column.get(event));
                self.database.insert(sql, (&times[0], &times[1], event.timing, pid, dispatch))?;
                self.add_stack(event, id)?;
            }
            return Ok(id);
        }
        let id = self.add_kernel(event, kernel)?;
        let sql = "INSERT INTO launched VALUES (?, ?, ?, last_insert_rowid())";
        self.database.insert(sql, (pid, dispatch, id))?;
        Ok(id)
    }

    fn add_kernel(&mut self, event: &Event<'_>, kernel: &Dispatch<'_>) -> Result<i64> {
        let Timed { id, tid, start, end } = self.timed(event)?;
        let Self { database, ids, spelling, traces_kernels, .. } = self;
        let Dispatch { grid, workgroup, .. } = kernel;
        let symbol = ids.symbol(database, *spelling, kernel)?;
        let region = database.string(style::region(event).unwrap_or_default())?;
        let queue = ids.queue(database, event.queue)?;
        let stream = ids.stream(database, event.stream)?;
        insert!(database, "rocpd_kernel_dispatch" {
            nid: ids.nid, pid: ids.pid, tid: tid, agent_id: ids.agent(event.agent), kernel_id: symbol,
            dispatch_id: event.dispatch_id as i64, queue_id: queue, stream_id: stream, start: start,
            end: end, private_segment_size: kernel.scratch_bytes, group_segment_size: kernel.lds_bytes,
            workgroup_size_x: workgroup[0], workgroup_size_y: workgroup[1],
            workgroup_size_z: workgroup[2], grid_size_x: grid[0], grid_size_y: grid[1],
            grid_size_z: grid[2], region_name_id: region, event_id: id,
            submitted: SUBMITTED.get(event), timing: event.timing, range_id: RANGE.get(event),
            graph: GRAPH.get(event), graph_node: GRAPH_NODE.get(event),
            traced: event.kind == EventKind::Kernel || *traces_kernels,
        })?;
        Ok(id)
    }

    fn add_counter(&mut self, event: &Event<'_>, value: &CounterValue<'_>) -> Result<()> {
        let id = self.kernel_event(event, &value.dispatch)?;
        let counter = self.ids.counter(&self.database, value)?;
        let extdata = match INSTANCES.get(event) {
            Cell::Text(instances) => format!("{{\"instances\":{instances}}}"),
            _ => "{}".into(),
        };
        insert!(self.database, "rocpd_pmc_event" {
            event_id: id, pmc_id: counter, value: value.value, extdata: extdata,
        })?;
        Ok(())
    }

    fn add_copy(&mut self, event: &Event<'_>, copy: &MemoryCopy<'_>) -> Result<()> {
        let Timed { id, tid, start, end } = self.timed(event)?;
        let Self { database, ids, .. } = self;
        let region = database.string("")?;
        let queue = ids.queue(database, 0)?;
        // rocpd's view leaves out a copy with no agent. What the runtime does not know is the host's.
        let [from, to] = [copy.source, copy.destination].map(|it| ids.agent(it).or(ids.host));
        let name = database.string(event.name)?;
        let stream = ids.stream(database, event.stream)?;
        insert!(database, "rocpd_memory_copy" {
            nid: ids.nid, pid: ids.pid, tid: tid, start: start, end: end, name_id: name,
            dst_agent_id: to, dst_address: copy.destination_address as i64,
            src_agent_id: from, src_address: copy.source_address as i64,
            size: copy.bytes as i64, queue_id: queue, stream_id: stream, region_name_id: region,
            event_id: id,
            submitted: SUBMITTED.get(event), timing: event.timing, range_id: RANGE.get(event),
            graph: GRAPH.get(event), graph_node: GRAPH_NODE.get(event),
            by_kernel: copy.by_kernel, continued: copy.continued,
        })?;
        Ok(())
    }

    fn add_allocation(&mut self, event: &Event<'_>) -> Result<()> {
        let (change, level) = match (event.kind, event.operation_id) {
            (EventKind::Scratch, scratch::ALLOCATE) => ("ALLOC", "SCRATCH"),
            (EventKind::Scratch, scratch::FREE) => ("FREE", "SCRATCH"),
            (EventKind::Scratch, _) => ("RECLAIM", "SCRATCH"),
            (_, allocation::VMEM_ALLOCATE) => ("ALLOC", "VIRTUAL"),
            (_, allocation::VMEM_FREE) => ("FREE", "VIRTUAL"),
            (_, allocation::FREE) => ("FREE", "REAL"),
            _ => ("ALLOC", "REAL"),
        };
        let flags = SCRATCH_FLAGS.get(event).integer();
        let Timed { id, tid, start, end } = self.timed(event)?;
        let Self { database, ids, .. } = self;
        let queue = ids.queue(database, event.queue)?;
        let stream = ids.stream(database, event.stream)?;
        insert!(database, "rocpd_memory_allocate" {
            nid: ids.nid, pid: ids.pid, tid: tid, agent_id: ids.agent(event.agent), type: change,
            level: level, start: start, end: end, address: event.address as i64,
            size: event.amount as i64, queue_id: queue, stream_id: stream, event_id: id,
            extdata: flags.map_or("{}".into(), |flags| json!({ "flags": flags }).to_string()),
        })?;
        Ok(())
    }
}
