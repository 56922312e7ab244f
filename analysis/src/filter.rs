//! Choosing a part of a trace.

use crate::export::rocprofv3::Style;
use crate::intervals::{self, Interval};
use crate::job_clock::JobClock;
use crate::moment::{Moment, wall_clock};
use crate::observer::Observer;
use crate::overview::label;
use crate::ranges::Range;
use crate::stacks::{Sources, Stacks};
use crate::steps::StepFinder;
use crate::text::duration;
use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use ringtrace_demangle::symbol_matches;
use ringtrace_trace::{
    Error, Process, ProcessFiles, ProcessInfo, Record, Trace, UnfinishedKernel, View,
};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

/// Processes stay loaded while together they take no more memory than this.
const MAX_LOADED_BYTES: usize = 24 << 20;

/// Which part of a trace to take. By default, all of it.
#[derive(Clone, Default)]
pub struct Filter {
    /// Leave out what ended sooner than this.
    pub from: Option<Moment>,
    /// Leave out what began later than this.
    pub to: Option<Moment>,
    /// Only what was begun or launched while a range of this name or group was open.
    pub range: Option<String>,
    /// Leave out each process's first instances of that range.
    pub skip: usize,
    /// Only these ranks, unless it is empty.
    pub rank: Vec<RangeInclusive<u32>>,
    /// Only these PIDs, unless it is empty.
    pub pid: Vec<u32>,
    /// Only these hosts, unless it is empty.
    pub host: Vec<String>,
    /// Only the kernels whose name, demangled or not, holds a match. Other records stay.
    pub kernel: Option<Regex>,
    /// Only the processes of this `record`. The others are not even loaded.
    pub launch: Option<String>,
    /// Likewise, only the processes with these ids, unless it is empty.
    pub process_ids: Vec<u64>,
    /// In call stacks, a path that holds any of these is the user's own, even if it is installed.
    pub own: Vec<String>,
}

impl Filter {
    /// All of the processes of one `record`.
    pub fn of_launch(id: &str) -> Self {
        Self { launch: Some(id.into()), ..Self::default() }
    }

    /// Indexes every process, to find the common clock. It fails if the filter leaves no process.
    pub(crate) fn select<'a>(
        &'a self,
        trace: &'a Trace,
        observer: &'a dyn Observer,
    ) -> Result<Selection<'a>> {
        let in_launch = |files: &&ProcessFiles| {
            self.launch.as_ref().is_none_or(|id| files.info().launch == *id)
                && (self.process_ids.is_empty() || self.process_ids.contains(&files.info().id))
        };
        let all = || trace.files().iter().filter(in_launch);
        if let Some(first) = all().next() {
            ensure!(
                all().any(|files| self.keeps(files.info())),
                "no process matches --rank, --pid and --host: the trace has such as {}, and \
                 `ringtrace report --json` lists all",
                label(first.info())
            );
        }
        let mut clock = JobClock::default();
        let mut finder = self.range.as_ref().map(|name| StepFinder::new(name, self.skip));
        let mut members = Vec::new();
        let mut records = 0;
        let mut loaded_bytes = 0;
        for files in all() {
            let process = files.load()?;
            clock.add(&process);
            if !self.keeps(process.info()) {
                continue;
            }
            records += process.record_count();
            let steps = finder.as_mut().map(|finder| finder.find(&process)).transpose()?;
            let mut member =
                Member { files, loaded: None, last_ns: last_moment_ns(&process), steps };
            if let Some(bytes) = process.footprint()
                && loaded_bytes + bytes <= MAX_LOADED_BYTES
            {
                loaded_bytes += bytes;
                member.loaded = Some(Arc::new(process));
            }
            members.push(member);
        }
        if let Some(finder) = finder {
            finder.finish()?;
        }

        let shifted =
            |member: &Member<'_>, ns: u64| ns.saturating_add(clock.shift_ns(member.files.info()));
        let last_ns = members.iter().filter_map(|it| Some(shifted(it, it.last_ns?))).max();
        let kept_ns = (clock.kept_from_ns(), last_ns.unwrap_or(0));
        let chosen_ns = self.chosen_ns(&clock, kept_ns)?;
        let extent_of_steps = |member: &Member<'_>| {
            let steps = member.steps.as_ref()?;
            Some((shifted(member, steps.first()?.0), shifted(member, steps.last()?.1)))
        };
        let steps_ns = members.iter().filter_map(extent_of_steps).reduce(intervals::hull);
        let narrowed_ns = intervals::within(steps_ns.unwrap_or((0, u64::MAX)), chosen_ns);
        let first_ns = narrowed_ns.0.max(kept_ns.0);
        observer.start(records);
        Ok(Selection {
            filter: self,
            sources: Sources::new(&self.own),
            observer,
            style: None,
            members,
            start_ns: clock.start_ns(),
            span_ns: (first_ns, narrowed_ns.1.min(kept_ns.1).max(first_ns)),
            chosen_ns,
            narrowed_ns,
            clock,
        })
    }

    /// `--from` and `--to` on the common clock, or else its very ends.
    fn chosen_ns(&self, clock: &JobClock, (first_ns, last_ns): Interval) -> Result<Interval> {
        let start_ns = clock.start_ns();
        let middle_ns = first_ns.midpoint(last_ns).saturating_sub(start_ns);
        let resolve = |moment: Option<Moment>, otherwise: u64| {
            let Some(moment) = moment else { return anyhow::Ok(otherwise) };
            let since_ns = moment.since_start(clock.unix_ns(start_ns), middle_ns).context(
                "this trace has no wall clock: give a time since its start, such as 1.5s",
            )?;
            Ok((i128::from(start_ns) + since_ns).clamp(0, u64::MAX.into()) as u64)
        };
        let from_ns = resolve(self.from, 0)?;
        let to_ns = resolve(self.to, u64::MAX)?;
        // A wall clock's time that misses the trace is most often in another time zone.
        let is_by_wall = |moment| matches!(moment, Some(Moment::Unix(_) | Moment::TimeOfDay(_)));
        if (is_by_wall(self.from) && from_ns > last_ns) || (is_by_wall(self.to) && to_ns < first_ns)
        {
            let [first, last] =
                [first_ns, last_ns].map(|ns| wall_clock(clock.unix_ns(ns).unwrap_or(0)));
            bail!(
                "that time is outside the trace, which runs from {first} to {last}; a time without \
                 a zone is local, as TZ sets it"
            );
        }
        let [from, to] = [from_ns, to_ns].map(|ns| duration(ns.saturating_sub(start_ns)));
        ensure!(from_ns <= to_ns, "--from ({from}) is later than --to ({to})");
        Ok((from_ns, to_ns))
    }

    /// Whether it leaves out any record of the processes that it keeps.
    pub(crate) fn cuts_processes(&self) -> bool {
        self.chooses_time() || self.range.is_some() || self.kernel.is_some()
    }

    pub(crate) fn chooses_kernels(&self) -> bool {
        self.kernel.is_some()
    }

    pub(crate) fn chooses_time(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// Its options in one spelling, so that two filters can be compared. Empty if it has none.
    pub(crate) fn options(&self) -> Vec<String> {
        let mut options = Vec::new();
        options.extend(self.from.map(|moment| format!("--from {moment}")));
        options.extend(self.to.map(|moment| format!("--to {moment}")));
        options.extend(self.range.iter().map(|name| format!("--range {name}")));
        if self.skip != 0 {
            options.push(format!("--skip {}", self.skip));
        }
        options.extend(self.rank.iter().map(|run| format!("--rank {}-{}", run.start(), run.end())));
        options.extend(self.pid.iter().map(|pid| format!("--pid {pid}")));
        options.extend(self.host.iter().map(|host| format!("--host {host}")));
        options.extend(self.kernel.iter().map(|pattern| format!("--kernel {pattern}")));
        options
    }

    fn keeps(&self, info: &ProcessInfo) -> bool {
        let is_chosen = |rank| self.rank.iter().any(|run| run.contains(&rank));
        (self.rank.is_empty() || info.rank.is_some_and(is_chosen))
            && (self.pid.is_empty() || self.pid.contains(&info.pid))
            && (self.host.is_empty() || self.host.contains(&info.host))
    }
}

/// The end of a process's last record, or of its last window if that is later.
pub(crate) fn last_moment_ns(process: &Process) -> Option<u64> {
    let windows = process.windows().unwrap_or_default();
    let window_ns = windows.last().map(|window| window.end_ns.unwrap_or(window.memory_ns));
    let record_ns = process.time_range_ns().map(|(_, last)| last);
    record_ns.max(window_ns)
}

/// The recording window that a moment lies in, or else all time.
pub(crate) fn window_around(process: &Process, own_ns: u64) -> Interval {
    let windows = process.windows().unwrap_or_default();
    let begun = &windows[..windows.partition_point(|window| window.start_ns <= own_ns)];
    begun.last().map_or((0, u64::MAX), |window| {
        (window.start_ns, window.end_ns.unwrap_or(u64::MAX).max(own_ns))
    })
}

/// A process that the filter keeps. Its times are its own.
struct Member<'a> {
    files: &'a ProcessFiles,
    loaded: Option<Arc<Process>>,
    last_ns: Option<u64>,
    /// With `--range`, the set of times that it chooses.
    steps: Option<Vec<Interval>>,
}

/// The processes that a [`Filter`] keeps, on one clock.
pub(crate) struct Selection<'a> {
    filter: &'a Filter,
    members: Vec<Member<'a>>,
    pub(crate) clock: JobClock,
    pub(crate) sources: Sources,
    pub(crate) observer: &'a dyn Observer,
    /// That of an export, if it is to be as rocprofv3's.
    pub(crate) style: Option<&'a Style>,
    /// The start of the whole trace on the common clock, from which `--from` and `--to` count.
    pub(crate) start_ns: u64,
    /// The first and the last moment that is both chosen and recorded, on the common clock.
    pub(crate) span_ns: Interval,
    chosen_ns: Interval,
    /// The chosen time, from the first chosen step to the last.
    pub(crate) narrowed_ns: Interval,
}

impl Selection<'_> {
    /// Loads each process in turn, by rank.
    pub(crate) fn processes(&self) -> impl Iterator<Item = Result<Selected<'_>, Error>> {
        (0..self.members.len()).map(|member| self.load(member))
    }

    pub(crate) fn process_count(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn highest_rank(&self) -> Option<u32> {
        self.members.iter().filter_map(|member| member.files.info().rank).max()
    }

    /// Each host's name, and its processes as [`load`](Self::load) takes them.
    pub(crate) fn hosts(&self) -> Vec<(&str, Vec<usize>)> {
        let mut hosts = Vec::new();
        let mut indices = HashMap::new();
        for (number, member) in self.members.iter().enumerate() {
            let ProcessInfo { host, boot_id, .. } = member.files.info();
            let index = *indices.entry((host, boot_id)).or_insert(hosts.len());
            if index == hosts.len() {
                hosts.push((host.as_str(), Vec::new()));
            }
            hosts[index].1.push(number);
        }
        hosts
    }

    pub(crate) fn load(&self, member: usize) -> Result<Selected<'_>, Error> {
        let Member { files, loaded, steps, .. } = &self.members[member];
        let process = match loaded {
            Some(process) => Arc::clone(process),
            None => Arc::new(files.load()?),
        };
        let shift_ns = self.clock.shift_ns(files.info());
        let own = |(first, last): Interval| {
            (first.saturating_sub(shift_ns), last.saturating_sub(shift_ns))
        };
        let kernels = (1..).take_while(|&id| process.catalog().kernel(id).is_some());
        let kernel_count = kernels.count() as u32;
        let patterned = if self.filter.kernel.is_some() { kernel_count + 1 } else { 0 };
        Ok(Selected {
            stacks: Stacks::new(Arc::clone(&process), &self.sources),
            process,
            observer: self.observer,
            shift_ns,
            chosen_ns: own(self.chosen_ns),
            narrowed_ns: own(self.narrowed_ns),
            steps: steps.as_deref(),
            keeps_all: !self.filter.cuts_processes(),
            kernel: self.filter.kernel.as_ref(),
            kernel_count,
            matches: (0..patterned).map(|_| OnceLock::new()).collect(),
        })
    }

    /// `--from` and `--to` on the common clock, or else its very ends.
    pub(crate) fn chosen_ns(&self) -> Interval {
        self.chosen_ns
    }
}

/// One process, with the filter's tests of what it holds. They take the process's own times.
pub(crate) struct Selected<'a> {
    pub(crate) process: Arc<Process>,
    pub(crate) stacks: Stacks<'a>,
    pub(crate) observer: &'a dyn Observer,
    shift_ns: u64,
    pub(crate) chosen_ns: Interval,
    pub(crate) narrowed_ns: Interval,
    /// With `--range`, the set of times that it chooses.
    pub(crate) steps: Option<&'a [Interval]>,
    pub(crate) keeps_all: bool,
    kernel: Option<&'a Regex>,
    kernel_count: u32,
    /// By kernel id, whether the name matches `kernel`.
    matches: Vec<OnceLock<bool>>,
}

impl Selected<'_> {
    /// A time of this process on the common clock.
    #[inline]
    pub(crate) fn job_ns(&self, own_ns: u64) -> u64 {
        own_ns.saturating_add(self.shift_ns)
    }

    #[inline]
    pub(crate) fn job_times(&self, (start_ns, end_ns): Interval) -> Interval {
        (self.job_ns(start_ns), self.job_ns(end_ns))
    }

    /// Visits every record, [kept](Self::keeps) or not.
    pub(crate) fn try_for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.process.blocks().try_for_each(|block| {
            let mut records = 0;
            for record in block.records() {
                records += 1;
                visit(record)?;
            }
            self.observer.advance(records);
            Ok(())
        })
    }

    /// When the first window that the trace has opened. Earlier allocations do not count: a flight
    /// recorder repeats those of deleted windows, and cannot know which were freed between them.
    pub(crate) fn memory_known_from_ns(&self) -> u64 {
        let Some(windows) = self.process.windows() else { return 0 };
        windows.first().map_or(u64::MAX, |first| first.start_ns)
    }

    /// Whether what is chosen begins with the program's own start.
    pub(crate) fn has_start_up(&self) -> bool {
        let process = &self.process;
        let first_ns = process.time_range_ns().map_or(0, |(first, _)| first);
        self.steps.is_none()
            && self.chosen_ns.0 <= first_ns
            && !process.is_trimmed()
            && self.memory_known_from_ns() == 0
    }

    /// A range with an end missing reaches to that end of its window.
    pub(crate) fn extent_of(&self, range: &Range) -> Interval {
        match (range.start_ns, range.end_ns) {
            (Some(start_ns), Some(end_ns)) => (start_ns, end_ns),
            (Some(start_ns), None) => (start_ns, window_around(&self.process, start_ns).1),
            (None, Some(end_ns)) => (window_around(&self.process, end_ns).0, end_ns),
            (None, None) => (0, 0),
        }
    }

    /// Whether it overlaps the chosen time, began in a chosen step and, if it is about a kernel,
    /// is about a chosen one. A marker range is two instants, so join them and ask
    /// [`keeps_range`](Self::keeps_range).
    #[inline]
    pub(crate) fn keeps(&self, record: &Record<'_>) -> bool {
        self.keeps_all || self.passes(record)
    }

    /// The same for a call, or work that was launched at `begun_ns`.
    #[inline]
    pub(crate) fn keeps_times(&self, begun_ns: u64, (start_ns, end_ns): Interval) -> bool {
        self.overlaps(start_ns, end_ns)
            && self.steps.is_none_or(|steps| intervals::around(steps, begun_ns).is_some())
    }

    /// A range around a step is no part of it.
    pub(crate) fn keeps_range(&self, range: &Range) -> bool {
        let (start_ns, end_ns) = self.extent_of(range);
        let is_in_step = |steps: &[Interval]| {
            let known_end_ns = range.end_ns.unwrap_or(start_ns);
            let known_end_ns = known_end_ns.min(window_around(&self.process, start_ns).1);
            intervals::around(steps, start_ns).is_some_and(|step| known_end_ns <= step.1)
        };
        self.overlaps(start_ns, end_ns) && self.steps.is_none_or(is_in_step)
    }

    pub(crate) fn keeps_unfinished(&self, kernel: &UnfinishedKernel) -> bool {
        self.keeps_times(kernel.submitted_ns, (kernel.submitted_ns, u64::MAX))
            && self.keeps_kernel(kernel.kernel)
    }

    #[inline]
    pub(crate) fn overlaps(&self, start_ns: u64, end_ns: u64) -> bool {
        start_ns <= self.chosen_ns.1 && end_ns >= self.chosen_ns.0
    }

    fn passes(&self, record: &Record<'_>) -> bool {
        let times = record.times();
        let times = (times.start_ns, times.end_ns);
        let dispatch = match record.view() {
            View::Dispatch(dispatch) | View::Submit(dispatch) => dispatch,
            View::Counter(value) => value.dispatch,
            View::ThreadTrace(piece) => piece.dispatch,
            View::Copy(copy) => return self.keeps_times(copy.submitted_ns, times),
            _ => return self.keeps_times(times.0, times),
        };
        self.keeps_times(dispatch.submitted_ns, times)
            && self.keeps_kernel(dispatch.kernel.map_or(0, |kernel| kernel.id))
    }

    /// The id, or 0 if the catalog lacks it.
    #[inline]
    pub(crate) fn known_kernel(&self, id: u32) -> u32 {
        if id <= self.kernel_count { id } else { 0 }
    }

    pub(crate) fn symbol(&self, id: u32) -> &str {
        self.process.catalog().kernel(id).map_or("<unknown kernel>", |kernel| &kernel.name)
    }

    #[inline]
    pub(crate) fn keeps_kernel(&self, id: u32) -> bool {
        let Some(pattern) = self.kernel else { return true };
        *self.matches[self.known_kernel(id) as usize]
            .get_or_init(|| symbol_matches(pattern, self.symbol(id)))
    }
}
