//! Finding the instances of whatever has a name: a marker range, a graph's replay or a kernel.

use crate::intervals::{self, Interval};
use crate::names::KnownNames;
use crate::range_names::group_of;
use crate::ranges::Ranges;
use crate::report::{MAX_REPLAYS, older_half};
use crate::text::{demangled, demangled_briefly};
use ringtrace_trace::view::Dispatch;
use ringtrace_trace::{Kind, Record, View};
use rustc_hash::FxHashMap;

/// What a name may stand for, as an error calls it.
pub(crate) const NAMED: &str = "range, graph or kernel";

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Range { id: u64, thread: u32 },
    Replay { graph: u32, correlation: u64 },
    Kernel { workgroups: u64, stack: u32 },
}

/// Its times are the process's own.
#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub(crate) subject: Subject,
    pub(crate) times: Interval,
    /// When the host began it, or launched it.
    pub(crate) begun_ns: u64,
}

impl Instance {
    pub(crate) fn duration_ns(&self) -> u64 {
        self.times.1 - self.times.0
    }
}

pub(crate) fn workgroups(kernel: &Dispatch<'_>) -> u64 {
    let along = |axis: usize| kernel.grid[axis].div_ceil(kernel.workgroup[axis].max(1).into());
    (0..3).map(along).map(u64::from).fold(1, u64::saturating_mul)
}

/// Finds those of one name in one process.
pub(crate) struct InstanceFinder {
    name: String,
    /// If the name is that of a graph.
    graph: Option<u32>,
    ranges: Ranges,
    /// By kernel id, whether it has the name.
    kernels: FxHashMap<u32, bool>,
    /// By the id of the call that launched it.
    replays: FxHashMap<u64, Instance>,
    latest_graph: u32,
}

impl InstanceFinder {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            graph: name.strip_prefix("graph ").and_then(|number| number.parse().ok()),
            ranges: Ranges::default(),
            kernels: FxHashMap::default(),
            replays: FxHashMap::default(),
            latest_graph: 0,
        }
    }

    /// Calls `found` with the instances that a record completes. Other names go to `known`.
    pub(crate) fn add(
        &mut self,
        record: &Record<'_>,
        known: &mut KnownNames,
        mut found: impl FnMut(Instance),
    ) {
        if !matches!(record.kind(), Kind::MARKER_API | Kind::KERNEL_DISPATCH | Kind::MEMORY_COPY) {
            return;
        }
        let (graph, begun_ns, times) = match record.view() {
            View::Marker(marker) => {
                for range in self.ranges.add(record, &marker) {
                    let Some(times) = range.start_ns.zip(range.end_ns) else { continue };
                    let group = group_of(&range.text);
                    if range.text == self.name || group == self.name {
                        let subject = Subject::Range { id: range.id, thread: range.thread };
                        found(Instance { subject, times, begun_ns: times.0 });
                    } else {
                        known.add(&group);
                    }
                }
                return;
            }
            View::Dispatch(kernel) => {
                if let Some(times) = kernel.times.filter(|_| self.is_named(&kernel, known)) {
                    let subject = Subject::Kernel {
                        workgroups: workgroups(&kernel),
                        stack: record.stack_id(),
                    };
                    let times = (times.start_ns, times.end_ns);
                    found(Instance { subject, times, begun_ns: kernel.submitted_ns });
                }
                (kernel.graph, kernel.submitted_ns, kernel.times)
            }
            View::Copy(copy) => (copy.graph, copy.submitted_ns, copy.times),
            _ => return,
        };
        let Some(times) = times.filter(|_| graph != 0).map(|it| (it.start_ns, it.end_ns)) else {
            return;
        };
        if Some(graph) != self.graph {
            if self.latest_graph != graph {
                self.latest_graph = graph;
                known.add(&format!("graph {graph}"));
            }
            return;
        }
        let correlation = record.correlation();
        let first = Instance { subject: Subject::Replay { graph, correlation }, times, begun_ns };
        let replay = self.replays.entry(correlation).or_insert(first);
        replay.times = intervals::hull(replay.times, times);
        if self.replays.len() == MAX_REPLAYS {
            let mut over = older_half(&mut self.replays, |_, replay| replay.times.1);
            over.sort_unstable_by_key(|(_, replay)| replay.times);
            over.into_iter().for_each(|(_, replay)| found(replay));
        }
    }

    /// The replays that `add` has not given, in order. No record says that one is over.
    pub(crate) fn open_replays(&self) -> Vec<Instance> {
        let mut replays: Vec<_> = self.replays.values().copied().collect();
        replays.sort_unstable_by_key(|replay| replay.times);
        replays
    }

    fn is_named(&mut self, kernel: &Dispatch<'_>, known: &mut KnownNames) -> bool {
        *self.kernels.entry(kernel.kernel.map_or(0, |it| it.id)).or_insert_with(|| {
            let brief = demangled_briefly(kernel.name);
            known.add(&brief);
            [kernel.name, &brief, &demangled(kernel.name)].contains(&self.name.as_str())
        })
    }
}
