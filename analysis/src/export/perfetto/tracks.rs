//! The tracks of one process, each described when it is first needed.

use super::overlap::{Nest, ParallelTracks};
use super::packets::{Descriptor, Packets};
use crate::export::event::{Event, EventKind};
use ringtrace_trace::catalog::Agent;
use rustc_hash::FxHashMap;

/// What tells apart the rows of one kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Row {
    kind: EventKind,
    agent: u32,
    stream: u32,
    /// A queue or a thread.
    place: u32,
}

#[derive(Default)]
pub(super) struct Tracks {
    process: u64,
    pid: u64,
    /// Added to the PID and the threads' ids, if an earlier process has the PID.
    id_offset: u64,
    /// Each has its calls, and a track for its pushed ranges.
    threads: FxHashMap<u32, Thread>,
    rows: FxHashMap<Row, ParallelTracks>,
    replays: ParallelTracks,
    counters: FxHashMap<(u32, String), u64>,
    memory: Option<u64>,
}

struct Thread {
    uuid: u64,
    calls: Nest,
    ranges: Option<(u64, Nest)>,
}

impl Tracks {
    pub(super) fn new(packets: &mut Packets, pid: u32, id_offset: u64, name: &str) -> Self {
        let pid = u64::from(pid) + id_offset;
        let process = packets.new_track(Descriptor::Process { pid, name });
        Self { process, pid, id_offset, ..Self::default() }
    }

    pub(super) fn of_process(&self) -> u64 {
        self.process
    }

    pub(super) fn of_thread(&mut self, packets: &mut Packets, thread: u32) -> u64 {
        self.thread(packets, thread).uuid
    }

    pub(super) fn name_thread(&mut self, packets: &mut Packets, thread: u32, name: &str) {
        let (uuid, tid) = (self.of_thread(packets, thread), u64::from(thread) + self.id_offset);
        packets.describe(uuid, Descriptor::Thread { pid: self.pid, tid, name });
    }

    /// A track on which the event's slice will show, whatever it overlaps.
    pub(super) fn of_slice(&mut self, out: &mut Packets, event: &Event<'_>, ns: (u64, u64)) -> u64 {
        let is_started = event.range != 0 && !event.is_pushed_range();
        let on_thread = event.thread != 0
            && matches!((event.kind, is_started), (EventKind::Calls(_) | EventKind::Marker, false));
        if on_thread && let Some(uuid) = self.nested(out, event, ns) {
            return uuid;
        }
        let agent = match event.kind {
            EventKind::Copy => [event.agent, event.source].into_iter().flatten().find(is_gpu),
            EventKind::CodeObject => None,
            _ => event.agent,
        };
        let (stream, place) = match (event.kind, event.stream) {
            (EventKind::Kernel, 0) => (0, event.queue),
            (EventKind::Kernel | EventKind::Copy, stream) => (stream, 0),
            _ => (0, if on_thread { event.thread } else { 0 }),
        };
        let row = Row { kind: event.kind, agent: agent.map_or(0, |it| it.id), stream, place };
        let parent = self.parent(out, matches!(event.kind, EventKind::Alloc | EventKind::Scratch));
        let new = || out.new_track(Descriptor::Slices { parent, name: &row.name(agent) });
        self.rows.entry(row).or_default().take(ns, new)
    }

    pub(super) fn of_replay(&mut self, out: &mut Packets, ns: (u64, u64)) -> u64 {
        let track = Descriptor::Slices { parent: self.process, name: "graph replays" };
        self.replays.take(ns, || out.new_track(track))
    }

    pub(super) fn of_counter(
        &mut self,
        packets: &mut Packets,
        agent: Option<&Agent>,
        what: &str,
        is_bytes: bool,
    ) -> u64 {
        let parent = self.parent(packets, is_bytes);
        let key = (agent.map_or(0, |agent| agent.id), what.into());
        *self.counters.entry(key).or_insert_with(|| {
            let name = &name_on(agent, what, !is_bytes);
            packets.new_track(Descriptor::Counter { parent, name, is_bytes })
        })
    }

    /// HIP allocates on every GPU that it sees. In a group, those tracks do not bury the kernels.
    fn parent(&mut self, packets: &mut Packets, is_of_memory: bool) -> u64 {
        if !is_of_memory {
            return self.process;
        }
        let group = Descriptor::Slices { parent: self.process, name: "memory" };
        *self.memory.get_or_insert_with(|| packets.new_track(group))
    }

    fn nested(&mut self, packets: &mut Packets, event: &Event<'_>, ns: (u64, u64)) -> Option<u64> {
        let Thread { uuid, calls, ranges } = self.thread(packets, event.thread);
        let (uuid, nest) = if event.kind == EventKind::Marker {
            let track = Descriptor::Slices { parent: *uuid, name: "markers" };
            let (uuid, nest) =
                ranges.get_or_insert_with(|| (packets.new_track(track), Nest::default()));
            (*uuid, nest)
        } else {
            (*uuid, calls)
        };
        (ns.0 == ns.1 || nest.admits(ns, event.parent)).then_some(uuid)
    }

    fn thread(&mut self, packets: &mut Packets, thread: u32) -> &mut Thread {
        let (pid, tid) = (self.pid, u64::from(thread) + self.id_offset);
        self.threads.entry(thread).or_insert_with(|| Thread {
            uuid: packets.new_track(Descriptor::Thread { pid, tid, name: "" }),
            calls: Nest::default(),
            ranges: None,
        })
    }
}

impl Row {
    fn name(self, agent: Option<&Agent>) -> String {
        let what = match (self.kind, self.stream, self.place) {
            (EventKind::Kernel, 0, queue) => format!("queue {queue}"),
            (EventKind::Kernel, stream, _) => format!("stream {stream}"),
            (EventKind::Copy, 0, _) => "copies".into(),
            (EventKind::Copy, stream, _) => format!("stream {stream} copies"),
            (EventKind::Marker, _, 0) => "markers".into(),
            (EventKind::Marker, _, thread) => format!("more markers of thread {thread}"),
            (EventKind::Calls(_), _, thread) => {
                format!("more calls of thread {thread}")
            }
            (EventKind::Fields(_), ..) => format!("{} records", self.kind.table().name),
            (EventKind::Alloc, ..) => "allocations".into(),
            (EventKind::Scratch, ..) => "scratch allocations".into(),
            (EventKind::Migration, ..) => "driver events".into(),
            (EventKind::CodeObject, ..) => "code objects".into(),
            (EventKind::Unfinished, ..) => "kernels not seen to finish".into(),
            (EventKind::Dropped, ..) => "dropped records".into(),
            (EventKind::Window, ..) => "windows".into(),
            (EventKind::Counter | EventKind::Other, ..) => "other records".into(),
        };
        name_on(
            agent,
            &what,
            matches!(self.kind, EventKind::Kernel | EventKind::Copy | EventKind::Migration),
        )
    }
}

fn is_gpu(agent: &&Agent) -> bool {
    agent.gpu_index.is_some()
}

/// Such as `GPU 0 stream 2 (simulated)`. Sizes are real even on the software GPU.
fn name_on(agent: Option<&Agent>, what: &str, is_measured_by_gpu: bool) -> String {
    let Some(agent) = agent else { return what.into() };
    let note = if agent.simulated && is_measured_by_gpu { " (simulated)" } else { "" };
    match agent.gpu_index {
        Some(index) => format!("GPU {index} {what}{note}"),
        None => format!("CPU {} {what}{note}", agent.node),
    }
}
