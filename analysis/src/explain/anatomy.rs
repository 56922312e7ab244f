//! Where the time of one instance went.

use crate::filter::Selected;
use crate::instances::{Instance, Subject, workgroups};
use crate::intervals::{self, Interval};
use crate::range_names::group_of;
use crate::ranges::Ranges;
use crate::report::{Longest, REPAIR_MARGIN_NS, Role};
use crate::schema::Line;
use crate::stacks::Stacks;
use crate::text::{demangled_briefly, shortened};
use ringtrace_trace::operations::marker::{RANGE_POP, RANGE_PUSH};
use ringtrace_trace::view::Marker;
use ringtrace_trace::{Error, Record, View};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Other threads' ranges are found if they began no sooner than this before the instance, or than
/// its own length.
const MIN_LOOK_BACK_NS: u64 = 1_000_000_000;
/// Places beyond this many count for the instance itself.
const MAX_PLACES: usize = 1 << 16;
const NAME_COLUMNS: usize = 200;

/// The kernels of one name, or the copies of one direction.
#[derive(Clone, Copy, Default)]
pub(super) struct GpuWork {
    pub(super) total_ns: u64,
    pub(super) calls: u64,
    /// The longest one's length, and its workgroups or bytes.
    pub(super) longest: (u64, u64),
    pub(super) is_copy: bool,
    /// Whether any was launched during the instance.
    pub(super) is_own: bool,
}

/// Where a thread was: its innermost range inside the instance, and the call, if any.
pub(super) type Place = (Option<String>, Option<String>);

/// A range or a call of another thread.
pub(super) struct Bystander {
    pub(super) thread: u32,
    /// A range's has quotes.
    pub(super) name: String,
    pub(super) times: Interval,
}

#[derive(Default)]
pub(super) struct Anatomy {
    pub(super) gpu: BTreeMap<String, GpuWork>,
    /// The time in each place, and the calls.
    pub(super) host: BTreeMap<Place, (u64, u64)>,
    /// The longest time that the thread spent in one call, or between two records.
    pub(super) longest_stay: Option<(Interval, Place)>,
    pub(super) bystanders: Longest<Bystander, 64>,
    /// For how long ringtrace held the thread up.
    pub(super) held_up_ns: u64,
    /// The time from each line, by a key of `gpu` or a [`call_key`].
    lines: BTreeMap<String, BTreeMap<Option<Arc<Line>>, u64>>,
}

/// Stands in a [`Place`] for the time between two queries in a row, in which a thread that polls
/// waits for the GPU as much as it does inside them.
pub(super) const POLLING: &str = "<polling>";

/// Whether a function waits for the GPU.
pub(super) fn is_wait(call: &str) -> bool {
    call == POLLING
        || matches!(Role::of(call), Role::Wait | Role::Query | Role::BlockingCopy)
        || (call.starts_with("hsa_") && call.contains("_wait"))
}

/// Stands for a function's calls in one range.
pub(super) fn call_key(range: &Option<String>, call: &str) -> String {
    format!("{call} in {range:?}")
}

struct Dissection<'a> {
    stacks: &'a Stacks<'a>,
    instance: &'a Instance,
    anatomy: Anatomy,
    /// The thread's ranges that were pushed inside the instance, with their groups.
    stack: Vec<(u64, String)>,
    /// How far the thread's time is accounted for.
    reached_ns: u64,
    /// The thread's latest record was a query, such as `hipStreamQuery`.
    is_after_query: bool,
    others_ranges: Ranges,
    /// By symbol, until the end.
    kernels: BTreeMap<String, GpuWork>,
}

impl Anatomy {
    pub(super) fn of(instance: &Instance, selected: &Selected<'_>) -> Result<Self, Error> {
        let (start_ns, end_ns) = instance.times;
        let mut work = Dissection {
            stacks: &selected.stacks,
            instance,
            anatomy: Self::default(),
            stack: Vec::new(),
            reached_ns: start_ns,
            is_after_query: false,
            others_ranges: Ranges::default(),
            kernels: BTreeMap::new(),
        };
        let from_ns = start_ns.saturating_sub(instance.duration_ns().max(MIN_LOOK_BACK_NS));
        let to_ns = end_ns.saturating_add(REPAIR_MARGIN_NS.max(instance.duration_ns() / 10));
        let mut blocks = selected.process.blocks().overlapping(from_ns..=to_ns);
        while let Some(block) = blocks.next_block()? {
            block.records().for_each(|record| work.add(&record));
        }
        if let Subject::Range { thread, .. } = instance.subject {
            work.stay_until(end_ns, None);
            let waits = selected.process.waits().filter(|wait| wait.thread == thread);
            let waits =
                waits.map(|wait| intervals::overlap((wait.start_ns, wait.end_ns), instance.times));
            work.anatomy.held_up_ns = waits.fold(0, u64::saturating_add);
        }
        for (symbol, kernel) in work.kernels {
            work.anatomy.gpu.entry(demangled_briefly(&symbol)).or_default().merge(kernel);
        }
        Ok(work.anatomy)
    }

    /// The line whose time under `key` has grown most since `usual`.
    pub(super) fn line_with_most_extra(&self, usual: &Self, key: &str) -> Option<Line> {
        let usual_ns =
            |line| usual.lines.get(key).and_then(|it| it.get(line)).copied().unwrap_or(0);
        let lines = self.lines.get(key)?.iter();
        let (line, _) = lines.max_by_key(|&(line, ns)| ns.saturating_sub(usual_ns(line)))?;
        line.as_deref().cloned()
    }

    pub(super) fn has_calls(&self) -> bool {
        self.host.keys().any(|(_, call)| call.is_some())
    }

    pub(super) fn waited_ns(&self) -> u64 {
        let waits = self.host.iter().filter(|((_, call), _)| call.as_deref().is_some_and(is_wait));
        waits.map(|(_, (ns, _))| ns).sum()
    }
}

impl GpuWork {
    fn merge(&mut self, other: Self) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.calls += other.calls;
        self.longest = self.longest.max(other.longest);
        self.is_copy = other.is_copy;
        self.is_own |= other.is_own;
    }
}

impl Dissection<'_> {
    fn add(&mut self, record: &Record<'_>) {
        let times = record.times();
        let times = (times.start_ns, times.end_ns);
        match record.view() {
            View::Dispatch(kernel) if kernel.times.is_some() => {
                let size = workgroups(&kernel);
                if let Some(work) = self.gpu_work(record, kernel.graph, kernel.submitted_ns, size) {
                    self.add_to_line(record, || demangled_briefly(kernel.name));
                    self.kernels.entry(kernel.name.into()).or_default().merge(work);
                }
            }
            View::Copy(copy) if copy.times.is_some() && !copy.by_kernel => {
                if let Some(work) = self.gpu_work(record, copy.graph, copy.submitted_ns, copy.bytes)
                {
                    let name = format!(
                        "copies {}",
                        record.operation_name().to_lowercase().replace('_', " ")
                    );
                    self.add_to_line(record, || name.clone());
                    self.anatomy
                        .gpu
                        .entry(name)
                        .or_default()
                        .merge(GpuWork { is_copy: true, ..work });
                }
            }
            View::Call(call) if call.parent == 0 => {
                if !self.is_own_thread(record) {
                    self.add_bystander(record.thread(), times, || call.name.into());
                } else if intervals::overlap(times, self.instance.times) != 0 {
                    let is_query = Role::of(call.name) == Role::Query;
                    self.stay_until(times.0, (is_query && self.is_after_query).then_some(POLLING));
                    self.stay_until(times.1, Some(call.name));
                    self.is_after_query = is_query;
                    let range = self.stack.last().map(|(_, group)| group.clone());
                    self.add_to_line(record, || call_key(&range, call.name));
                }
            }
            View::Marker(marker) if self.is_own_thread(record) => {
                self.add_own_marker(record, &marker)
            }
            View::Marker(marker) => {
                let closed: Vec<_> = self.others_ranges.add(record, &marker).collect();
                for range in closed {
                    let Some(times) = range.start_ns.zip(range.end_ns) else { continue };
                    let name = || format!("\"{}\"", shortened(&range.text, NAME_COLUMNS));
                    self.add_bystander(range.thread, times, name);
                }
            }
            _ => {}
        }
    }

    fn add_to_line(&mut self, record: &Record<'_>, key: impl FnOnce() -> String) {
        if self.stacks.is_empty() || self.anatomy.lines.len() >= MAX_PLACES {
            return;
        }
        let times = record.times();
        let lines = self.anatomy.lines.entry(key()).or_default();
        let ns = lines.entry(self.stacks.line(record.stack_id())).or_default();
        *ns = ns.saturating_add(intervals::overlap(
            (times.start_ns, times.end_ns),
            self.instance.times,
        ));
    }

    fn is_own_thread(&self, record: &Record<'_>) -> bool {
        matches!(self.instance.subject, Subject::Range { thread, .. } if thread == record.thread())
    }

    /// A replay has its own work, and a range all that ran during it.
    fn gpu_work(
        &self,
        record: &Record<'_>,
        graph: u32,
        launched_ns: u64,
        size: u64,
    ) -> Option<GpuWork> {
        if let Subject::Replay { graph: own, correlation } = self.instance.subject
            && (own, correlation) != (graph, record.correlation())
        {
            return None;
        }
        let times = record.times();
        let total_ns = intervals::overlap((times.start_ns, times.end_ns), self.instance.times);
        let is_own = launched_ns >= self.instance.begun_ns;
        (total_ns != 0).then_some(GpuWork {
            total_ns,
            calls: 1,
            longest: (total_ns, size),
            is_copy: false,
            is_own,
        })
    }

    fn add_own_marker(&mut self, record: &Record<'_>, marker: &Marker<'_>) {
        let at_ns = record.times().start_ns;
        let (start_ns, end_ns) = self.instance.times;
        let is_itself =
            matches!(self.instance.subject, Subject::Range { id, .. } if id == marker.range);
        if at_ns < start_ns || at_ns > end_ns {
            return;
        }
        if is_itself {
            self.stay_until(at_ns, None);
            // One that is pushed at the very same time may lie around it.
            self.stack.clear();
        } else if record.operation() == RANGE_PUSH {
            self.stay_until(at_ns, None);
            self.stack.push((marker.range, shortened(&group_of(&marker.text()), NAME_COLUMNS)));
        } else if record.operation() == RANGE_POP
            && self.stack.last().is_some_and(|top| top.0 == marker.range)
        {
            self.stay_until(at_ns, None);
            self.stack.pop();
        }
    }

    /// Gives the thread's time up to a moment to the current range and to `call`.
    fn stay_until(&mut self, ns: u64, call: Option<&str>) {
        let stay = intervals::within((self.reached_ns, ns), self.instance.times);
        self.reached_ns = stay.1;
        self.is_after_query = false;
        let Anatomy { host, longest_stay, .. } = &mut self.anatomy;
        let range =
            self.stack.last().filter(|_| host.len() < MAX_PLACES).map(|(_, group)| group.clone());
        let place = (range, call.map(String::from));
        if longest_stay.as_ref().is_none_or(|((from, to), _)| to - from < stay.1 - stay.0) {
            *longest_stay = Some((stay, place.clone()));
        }
        let (total_ns, calls) = host.entry(place).or_default();
        *total_ns += stay.1 - stay.0;
        *calls += u64::from(call.is_some_and(|call| call != POLLING));
    }

    fn add_bystander(&mut self, thread: u32, times: Interval, name: impl FnOnce() -> String) {
        let shared_ns = intervals::overlap(times, self.instance.times);
        if shared_ns != 0 && self.anatomy.bystanders.wants(shared_ns) {
            self.anatomy.bystanders.add(shared_ns, Bystander { thread, name: name(), times });
        }
    }
}
