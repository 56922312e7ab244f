//! A timeline in Perfetto's own protobuf format, written a packet at a time.

mod memory;
mod overlap;
mod packets;
mod replays;
mod tracks;
mod vocabulary;

use super::columns::{Cell, Column, TIMING};
use super::event::{Event, EventKind};
use super::rocprofv3::Style;
use super::source::{self, Sink};
use super::tables::STACK;
use crate::filter::{Selected, Selection};
use crate::overview::{Overview, program};
use anyhow::{Result, ensure};
use memory::{Change, MemoryChanges};
use packets::{Arrow, Packets, Pool, Slice};
use replays::Replays;
use ringtrace_trace::operations::scratch;
use ringtrace_trace::{Record, Status, View};
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use tracks::Tracks;

/// Linux gives no PID or thread id as high as this.
const PID_LIMIT: u64 = 1 << 22;
/// Perfetto's ids have 31 bits, so only this many processes can share a PID.
const MAX_WITH_ONE_PID: u64 = (1 << 31) / PID_LIMIT;

const MEMORY: &str = "memory in use";

struct Timeline<'a> {
    style: Option<&'a Style>,
    packets: Packets,
    memory: MemoryChanges,
    /// Where the filter's time begins and ends.
    first_ns: u64,
    last_ns: u64,
    processes_by_pid: HashMap<u32, u64>,
    last_arrow: u64,
    /// These are of the current process.
    tracks: Tracks,
    replays: Replays,
    /// By thread: when its latest launch was, and how many before it had the same time.
    launches: HashMap<u32, (u64, u64)>,
    span_ns: (u64, u64),
    shift_ns: u64,
    memory_known_from_ns: u64,
}

pub(super) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let mut timeline = Timeline {
        style: selection.style,
        packets: Packets::new(File::create_new(path)?),
        memory: MemoryChanges::new()?,
        first_ns: selection.chosen_ns().0,
        last_ns: selection.chosen_ns().1,
        processes_by_pid: HashMap::new(),
        last_arrow: 0,
        tracks: Tracks::default(),
        replays: Replays::default(),
        launches: HashMap::new(),
        span_ns: (0, 0),
        shift_ns: 0,
        memory_known_from_ns: 0,
    };
    timeline.packets.forget_names();
    let overview = source::read(selection, &mut timeline)?;
    timeline.memory.write(&mut timeline.packets, timeline.first_ns)?;
    timeline.packets.flush()?;
    Ok(overview)
}

impl Sink for Timeline<'_> {
    fn begin(&mut self, selected: &Selected<'_>) -> Result<()> {
        let info = selected.process.info();
        // Perfetto knows a process by its PID, which other hosts and `exec` repeat.
        let earlier = self.processes_by_pid.entry(info.pid).or_default();
        ensure!(
            *earlier < MAX_WITH_ONE_PID,
            "over {MAX_WITH_ONE_PID} processes have PID {}, and Perfetto cannot tell so many \
             apart: choose fewer with --rank or --host",
            info.pid
        );
        let offset = *earlier * PID_LIMIT;
        *earlier += 1;
        let name = format!(
            "{}{} on {}{}{}",
            info.rank.map(|rank| format!("rank {rank}: ")).unwrap_or_default(),
            program(info),
            info.host,
            if offset == 0 { String::new() } else { format!(", PID {}", info.pid) },
            if selected.process.is_simulated() { " (simulated GPU)" } else { "" },
        );
        self.packets.forget_names();
        self.tracks = Tracks::new(&mut self.packets, info.pid, offset, &name);
        self.launches.clear();
        self.span_ns = source::span_ns(selected);
        self.shift_ns = selected.job_ns(0);
        self.memory_known_from_ns = selected.job_ns(selected.memory_known_from_ns());
        self.carry_memory_in(selected)
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        self.packets.limit_memory()?;
        let (start_ns, end_ns) = event.times_within(self.span_ns);
        match event.view {
            View::Counter(counter) => {
                let Self { tracks, packets, .. } = self;
                let marked = counter.doubt().map(|_| format!("{} (may be wrong)", counter.name));
                let name = marked.as_deref().unwrap_or(counter.name);
                let track = tracks.of_counter(packets, event.agent, name, false);
                packets.value(track, start_ns, counter.value);
                if end_ns != start_ns {
                    packets.value(track, end_ns, 0.0);
                }
                return Ok(());
            }
            View::Allocation(_) | View::Scratch(_) => {
                self.count_memory(event, (start_ns, end_ns))?
            }
            _ => {}
        }
        if let Some(thread) = event.named_thread() {
            self.tracks.name_thread(&mut self.packets, thread, event.name);
        }
        let times_ns =
            (start_ns, if event.kind == EventKind::Unfinished { start_ns } else { end_ns });
        let arrow = self.add_launch(event, start_ns);
        let theirs = self.style.and_then(|style| Some((style, vocabulary::category(event.kind)?)));
        if let Some((style, _)) = theirs {
            vocabulary::annotate(&mut self.packets, style, event, times_ns);
        }
        self.annotate(event, if theirs.is_some() { &[TIMING] } else { event.kind.table().details });
        let category = theirs.map_or(event.kind.table().name, |(_, category)| category);
        let is_by_queue = self.style.is_some_and(|style| style.tracks_by_queue);
        let placed = if is_by_queue { &Event { stream: 0, ..*event } } else { event };
        let slice = Slice {
            track: self.tracks.of_slice(&mut self.packets, placed, times_ns),
            times_ns,
            category: self.packets.intern_static(Pool::Category, category),
            name: self.packets.intern_name(event.name_key, event.name),
            arrow,
        };
        self.packets.slice(&slice);
        let (graph, times) = match event.view {
            View::Dispatch(kernel) => (kernel.graph, kernel.times),
            View::Copy(copy) => (copy.graph, copy.times),
            _ => return Ok(()),
        };
        if graph != 0 && times.is_some() {
            self.replays.add(
                (graph, event.correlation),
                times_ns,
                &mut self.tracks,
                &mut self.packets,
            )?;
        }
        Ok(())
    }

    /// What was allocated before the chosen time, or between chosen steps, is in use all the same.
    fn pass_over(&mut self, record: &Record<'_>) -> Result<()> {
        if let Some(kind @ (EventKind::Alloc | EventKind::Scratch)) = EventKind::of(record.kind())
            && record.times().start_ns.saturating_add(self.shift_ns) <= self.last_ns
        {
            let nobody = Default::default();
            let mut event = Event::blank(&nobody, false);
            event.fill(kind, record);
            let times = record.times();
            let times_ns =
                [times.start_ns, times.end_ns].map(|ns| ns.saturating_add(self.shift_ns));
            self.count_memory(&event, times_ns.into())?;
        }
        Ok(())
    }

    fn end(&mut self, selected: &Selected<'_>) -> Result<()> {
        self.replays.finish(&mut self.tracks, &mut self.packets)?;
        let note = match selected.process.status() {
            Status::Exited | Status::Deleted(_) | Status::Snapshot => return Ok(()),
            Status::Unreadable => "some of its files cannot be read",
            Status::Running => "still running",
            Status::Recovered => "cut short",
            Status::TailMissing => "cut short, and its last records may be missing",
        };
        if selected.process.time_range_ns().is_some_and(|(_, last)| selected.overlaps(last, last)) {
            self.instant(self.tracks.of_process(), self.span_ns.1, ["ending", note], Arrow::None);
        }
        Ok(())
    }
}

impl Timeline<'_> {
    /// An arrow starts at an instant of its own, inside the call if that was traced. So one call
    /// can launch many kernels, and nothing waits for a record from another ring.
    fn add_launch(&mut self, event: &Event<'_>, start_ns: u64) -> Arrow {
        let Some(ns) = event.submitted_ns.filter(|_| event.thread != 0) else { return Arrow::None };
        // Perfetto gives each instant of one moment a row, and a graph launches hundreds at once.
        let latest = self.launches.entry(event.thread).or_insert((u64::MAX, 0));
        let repeats = if latest.0 == ns { latest.1 + 1 } else { 0 };
        *latest = (ns, repeats);
        let ns = ns + repeats.min(start_ns.saturating_sub(ns));
        self.last_arrow += 1;
        let track = self.tracks.of_thread(&mut self.packets, event.thread);
        self.instant(track, ns, ["launch", "launch"], Arrow::From(self.last_arrow));
        Arrow::To(self.last_arrow)
    }

    fn instant(&mut self, track: u64, ns: u64, [category, name]: [&'static str; 2], arrow: Arrow) {
        let category = self.packets.intern_static(Pool::Category, category);
        let name = self.packets.intern_static(Pool::Name, name);
        self.packets.slice(&Slice { track, times_ns: (ns, ns), category, name, arrow });
    }

    fn annotate(&mut self, event: &Event<'_>, details: &[Column]) {
        let packets = &mut self.packets;
        let mut add = |name, value: Cell<'_>| {
            let is_usual = matches!(&value, Cell::Text(text) if text.is_empty() || text == "timed");
            if !is_usual && !matches!(value, Cell::Null) {
                let name = packets.intern_static(Pool::Annotation, name);
                packets.annotate(name, &value);
            }
        };
        for column in details {
            add(column.name, column.get(event));
        }
        if let Some(missing) = event.missing_end() {
            add("missing", Cell::Text(missing.into()));
        }
        if event.stack.is_some() {
            for column in &STACK {
                let name = packets.intern_static(Pool::Annotation, column.name);
                match column.get(event) {
                    Cell::Null => {}
                    Cell::Text(text) => packets.annotate_shared(name, &text),
                    number => packets.annotate(name, &number),
                }
            }
        }
        if let (EventKind::Other, Some(record)) = (event.kind, event.record) {
            for (name, value) in record.fields() {
                let value = Cell::from(value);
                if !matches!(value, Cell::Null) {
                    // Perfetto keeps one value for each name.
                    let is_taken = event.kind.table().details.iter().any(|it| it.name == name);
                    let renamed = is_taken.then(|| format!("field_{name}"));
                    let name = packets.intern(Pool::Annotation, renamed.as_deref().unwrap_or(name));
                    packets.annotate(name, &value);
                }
            }
        }
        if let View::Call(call) = &event.view {
            for (name, value) in call.arguments() {
                let name = packets.intern(Pool::Annotation, name);
                packets.annotate(name, &Cell::Unsigned(value));
            }
        }
    }

    /// As in the report, memory is held only between the two calls.
    fn count_memory(&mut self, event: &Event<'_>, (start_ns, end_ns): (u64, u64)) -> Result<()> {
        if end_ns < self.memory_known_from_ns {
            return Ok(());
        }
        let bytes = event.amount as f64;
        let (what, ns, change) = match event.view {
            View::Allocation(memory) if memory.is_free => (MEMORY, start_ns, Change::By(-bytes)),
            View::Scratch(grant) => {
                // A grant replaces the queue's earlier one for the same area, with no free.
                let area = 2 * u64::from(event.queue) + u64::from(grant.alternate);
                let bytes = if event.operation_id == scratch::ALLOCATE { bytes } else { 0.0 };
                ("scratch in use", end_ns, Change::To { area, bytes })
            }
            _ => (MEMORY, end_ns, Change::By(bytes)),
        };
        let track = self.tracks.of_counter(&mut self.packets, event.agent, what, true);
        self.memory.add(track, ns, change)
    }

    /// What the process held as each window opened.
    fn carry_memory_in(&mut self, selected: &Selected<'_>) -> Result<()> {
        for window in selected.process.windows().unwrap_or_default() {
            let ns = selected.job_ns(window.memory_ns);
            for &(agent, bytes) in window.memory.iter().filter(|_| ns <= self.last_ns) {
                let agent = selected.process.catalog().agent(agent);
                let track = self.tracks.of_counter(&mut self.packets, agent, MEMORY, true);
                self.memory.add(track, ns, Change::To { area: 0, bytes: bytes as f64 })?;
            }
        }
        Ok(())
    }
}
