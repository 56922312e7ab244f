//! The last seconds of a running job. Times are on `CLOCK_REALTIME`, which all hosts share.

#![allow(missing_docs)]

use crate::overview::short_label;
use crate::range_names::group_of;
use crate::ranges::Ranges;
use crate::report::IntervalUnion;
use crate::text::{demangled_briefly, shortened};
use anyhow::Result;
use ringtrace_trace::{Followed, Follower, Kind, Record, Unfinished, Update, View};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

const SECOND: u64 = 1_000_000_000;
/// The figures cover this many seconds, and a GPU's history this many.
pub const RECENT_SECONDS: u64 = 5;
pub(crate) const HISTORY_SECONDS: u64 = 60;
/// Records take about this long to reach the files, so the newest time is not counted yet.
const LAG_NS: u64 = 300_000_000;
/// Ranges of further names in one second are left out.
const MAX_NAMES: usize = 4096;
const NAME_COLUMNS: usize = 200;

/// Kernels or ranges of one name.
#[derive(Clone, Default)]
pub struct Tally {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub max_ns: u64,
}

pub struct GpuView {
    pub name: String,
    pub busy_share: f64,
    /// The share of each second, the oldest first.
    pub history: Vec<f64>,
}

/// The oldest kernel of a process that has not finished.
pub struct Waiting {
    pub process: String,
    pub kernel: String,
    pub age_ns: u64,
    pub count: usize,
}

#[derive(Default)]
pub struct Frame {
    /// The end of the time that it shows.
    pub unix_ns: u64,
    pub running: u64,
    pub dormant: u64,
    pub ended: u64,
    pub simulated: bool,
    pub dropped: u64,
    /// For how long ringtrace has held threads up, in the part of the trace that was read.
    pub held_up_ns: u64,
    pub gpus: Vec<GpuView>,
    /// By total time, the longest first.
    pub kernels: Vec<Tally>,
    pub ranges: Vec<Tally>,
    /// Those over a second old, the oldest first.
    pub waiting: Vec<Waiting>,
}

#[derive(Default)]
struct ProcessState {
    ranges: Ranges,
    unfinished: Unfinished,
    /// By the second in which they ended, and the id.
    kernels: FxHashMap<(u64, u32), Tally>,
    /// By node: the GPU's index in the job's.
    gpus: FxHashMap<u32, usize>,
}

struct Gpu {
    host: String,
    node: u32,
    /// The first process that used it, and that one's number for it.
    name: String,
    busy: IntervalUnion,
}

#[derive(Default)]
struct Job {
    processes: FxHashMap<u64, ProcessState>,
    gpus: Vec<Gpu>,
    /// By second and group.
    ranges: BTreeMap<u64, FxHashMap<String, Tally>>,
    held_up_ns: u64,
    simulated: bool,
    first_ns: Option<u64>,
    last_ns: u64,
}

pub struct Live {
    follower: Follower,
    job: Job,
}

impl Live {
    pub fn open(folder: &Path) -> Result<Self> {
        crate::overview::open(folder)?;
        Ok(Self {
            follower: Follower::new(folder, 2 * RECENT_SECONDS * SECOND, None),
            job: Job::default(),
        })
    }

    /// Reads what is new. `now_ns` is the wall clock; a job that has ended is shown at its end.
    pub fn update(&mut self, now_ns: u64) -> Result<Frame> {
        let Self { follower, job } = self;
        follower.poll(|process, update| match update {
            Update::Records(records) => {
                let mut state = job.processes.remove(&process.info().id).unwrap_or_default();
                records.for_each(|record| job.add(&record, process, &mut state));
                job.processes.insert(process.info().id, state);
            }
            Update::Wait(wait) => {
                job.held_up_ns = job.held_up_ns.saturating_add(wait.duration_ns())
            }
        })?;
        let mut frame =
            Frame { simulated: job.simulated, held_up_ns: job.held_up_ns, ..Frame::default() };
        for process in follower.processes() {
            frame.dropped = frame.dropped.saturating_add(process.dropped());
            if process.has_ended() {
                frame.ended += 1;
            } else if process.is_dormant() {
                frame.dormant += 1;
            } else {
                frame.running += 1;
                frame.waiting.extend(job.oldest_unfinished(process, now_ns));
            }
        }
        frame.waiting.sort_by_key(|waiting| Reverse(waiting.age_ns));
        let is_over = frame.running == 0 && job.last_ns != 0;
        frame.unix_ns = if is_over { job.last_ns } else { now_ns.saturating_sub(LAG_NS) };
        job.fill(&mut frame);
        Ok(frame)
    }
}

impl Tally {
    fn add(&mut self, calls: u64, total_ns: u64, max_ns: u64) {
        self.calls += calls;
        self.total_ns = self.total_ns.saturating_add(total_ns);
        self.max_ns = self.max_ns.max(max_ns);
    }
}

impl Job {
    fn add(&mut self, record: &Record<'_>, process: &Followed, state: &mut ProcessState) {
        if !matches!(record.kind(), Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH | Kind::MARKER_API)
        {
            return;
        }
        match record.view() {
            // The partner of an earlier one may not have been read.
            View::Submit(kernel) if kernel.submitted_ns >= process.since_ns() => {
                state.unfinished.add(record)
            }
            View::Dispatch(kernel) => {
                if kernel.submitted_ns >= process.since_ns() {
                    state.unfinished.add(record);
                }
                let Some((times, agent)) = kernel.times.zip(kernel.agent) else { return };
                let [start_ns, end_ns] =
                    [times.start_ns, times.end_ns].map(|ns| process.unix_ns(ns));
                let key = (end_ns / SECOND, kernel.kernel.map_or(0, |it| it.id));
                let unseen = || Tally { name: kernel.name.into(), ..Tally::default() };
                state.kernels.entry(key).or_insert_with(unseen).add(
                    1,
                    end_ns - start_ns,
                    end_ns - start_ns,
                );
                let gpu = *state.gpus.entry(agent.node).or_insert_with(|| {
                    self.simulated |= agent.simulated;
                    self.gpu_index(process, agent.node, agent.gpu_index.unwrap_or(0))
                });
                self.gpus[gpu].busy.add(start_ns, end_ns);
                self.first_ns = Some(self.first_ns.map_or(start_ns, |first| first.min(start_ns)));
                self.last_ns = self.last_ns.max(end_ns);
            }
            View::Marker(marker) => {
                for range in state.ranges.add(record, &marker) {
                    let Some((start_ns, end_ns)) = range.start_ns.zip(range.end_ns) else {
                        continue;
                    };
                    self.last_ns = self.last_ns.max(process.unix_ns(end_ns));
                    let groups = self.ranges.entry(process.unix_ns(end_ns) / SECOND).or_default();
                    let name = shortened(&group_of(&range.text), NAME_COLUMNS);
                    if groups.len() < MAX_NAMES || groups.contains_key(&name) {
                        let unseen = Tally { name: name.clone(), ..Tally::default() };
                        groups.entry(name).or_insert(unseen).add(
                            1,
                            end_ns - start_ns,
                            end_ns - start_ns,
                        );
                    }
                }
            }
            _ => {}
        }
    }

    fn gpu_index(&mut self, process: &Followed, node: u32, number: u32) -> usize {
        let info = process.info();
        self.gpus.iter().position(|gpu| gpu.host == info.host && gpu.node == node).unwrap_or_else(
            || {
                let name = format!("GPU {number} of {}", short_label(info));
                self.gpus.push(Gpu {
                    host: info.host.clone(),
                    node,
                    name,
                    busy: IntervalUnion::default(),
                });
                self.gpus.len() - 1
            },
        )
    }

    /// After a drop, a kernel may only seem unfinished.
    fn oldest_unfinished(&self, process: &Followed, now_ns: u64) -> Option<Waiting> {
        let state = self.processes.get(&process.info().id).filter(|_| process.dropped() == 0)?;
        let oldest = state.unfinished.kernels().min()?;
        let age_ns = now_ns.saturating_sub(process.unix_ns(oldest.submitted_ns));
        (age_ns >= SECOND + LAG_NS).then(|| Waiting {
            process: short_label(process.info()),
            kernel: demangled_briefly(oldest.name(process.catalog())),
            age_ns,
            count: state.unfinished.kernels().count(),
        })
    }

    /// Also forgets what is too old for any later frame.
    fn fill(&mut self, frame: &mut Frame) {
        let end_ns = frame.unix_ns;
        let first_second = (end_ns / SECOND).saturating_sub(RECENT_SECONDS - 1);
        self.ranges = self.ranges.split_off(&first_second);
        frame.ranges = merged(self.ranges.values().flat_map(|groups| groups.values()));
        for state in self.processes.values_mut() {
            state.kernels.retain(|(second, _), _| *second >= first_second);
        }
        frame.kernels = merged(self.processes.values().flat_map(|state| state.kernels.values()));
        frame.kernels.iter_mut().for_each(|tally| tally.name = demangled_briefly(&tally.name));

        // Time before the first kernel that was read is not known to be idle.
        let first_ns = self.first_ns.unwrap_or(0);
        let known_seconds = end_ns.saturating_sub(first_ns).div_ceil(SECOND).min(HISTORY_SECONDS);
        for gpu in &mut self.gpus {
            gpu.busy.sort_in();
            gpu.busy.forget_before(end_ns.saturating_sub(HISTORY_SECONDS * SECOND));
            let share = |from_ago: u64, to_ago: u64| {
                let [from_ns, to_ns] =
                    [from_ago, to_ago].map(|ago| end_ns.saturating_sub(ago * SECOND).max(first_ns));
                gpu.busy.total_within((from_ns, to_ns)) as f64 / (to_ns - from_ns).max(1) as f64
            };
            frame.gpus.push(GpuView {
                name: gpu.name.clone(),
                busy_share: share(RECENT_SECONDS, 0),
                history: (0..known_seconds).rev().map(|ago| share(ago + 1, ago)).collect(),
            });
        }
        frame.gpus.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
    }
}

fn merged<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Vec<Tally> {
    let mut by_name = BTreeMap::<&str, Tally>::new();
    for tally in tallies {
        let unseen = || Tally { name: tally.name.clone(), ..Tally::default() };
        by_name.entry(&tally.name).or_insert_with(unseen).add(
            tally.calls,
            tally.total_ns,
            tally.max_ns,
        );
    }
    let mut rows: Vec<_> = by_name.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.total_ns));
    rows
}
