//! Choosing a part of a trace.

use crate::job_clock::JobClock;
use crate::observer::Observer;
use crate::overview::label;
use crate::ranges::Range;
use crate::text::{demangled, duration};
use anyhow::{Result, ensure};
use regex_lite::Regex;
use ringtrace_trace::{
    Error, Process, ProcessFiles, ProcessInfo, Record, Trace, UnfinishedKernel, View,
};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// Which part of a trace to take. By default, all of it.
#[derive(Clone, Default)]
pub struct Filter {
    /// Leave out what ended sooner than this many nanoseconds after the trace's start.
    pub from: Option<u64>,
    /// Leave out what began later than this.
    pub to: Option<u64>,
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
}

impl Filter {
    /// All of the processes of one `record`.
    pub fn of_launch(id: &str) -> Self {
        Self { launch: Some(id.into()), ..Self::default() }
    }

    /// Indexes every process, to find the one clock. It fails if the filter leaves no process.
    pub(crate) fn select<'a>(
        &'a self,
        trace: &'a Trace,
        observer: &'a dyn Observer,
    ) -> Result<Selection<'a>> {
        let (from, to) = (self.from.unwrap_or(0), self.to.unwrap_or(u64::MAX));
        ensure!(from <= to, "--from ({}) is later than --to ({})", duration(from), duration(to));
        let in_launch =
            |it: &&ProcessFiles| self.launch.as_ref().is_none_or(|id| it.info().launch == *id);
        let all = || trace.files().iter().filter(in_launch);
        let files: Vec<_> = all().filter(|it| self.keeps(it.info())).collect();
        if let Some(first) = all().next() {
            let example = label(first.info());
            ensure!(
                !files.is_empty(),
                "no process matches --rank, --pid and --host: the trace has such as {example}, \
                 and `ringtrace report --json` lists all"
            );
        }
        let (mut clock, mut records, mut lasts) = (JobClock::default(), 0, Vec::new());
        for files in all() {
            let process = files.load()?;
            clock.add(&process);
            if self.keeps(process.info()) {
                records += process.record_count();
                lasts.push(last_moment_ns(&process));
            }
        }
        let last_ns = files
            .iter()
            .zip(lasts)
            .filter_map(|(files, last)| Some(last?.saturating_add(clock.shift_ns(files.info()))));
        let (start_ns, last_ns) = (clock.start_ns(), last_ns.max().unwrap_or(0));
        let first_ns = start_ns.saturating_add(from).max(clock.kept_from_ns());
        let span_ns = (first_ns, last_ns.min(start_ns.saturating_add(to)).max(first_ns));
        observer.start(records);
        Ok(Selection { filter: self, observer, files, clock, start_ns, span_ns })
    }

    /// Whether it leaves out any record of the processes that it keeps.
    fn cuts_processes(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.kernel.is_some()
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
        options.extend(self.from.map(|ns| format!("--from {ns}ns")));
        options.extend(self.to.map(|ns| format!("--to {ns}ns")));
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

/// The processes that a [`Filter`] keeps, on one clock.
pub(crate) struct Selection<'a> {
    filter: &'a Filter,
    files: Vec<&'a ProcessFiles>,
    clock: JobClock,
    pub(crate) observer: &'a dyn Observer,
    /// The start of the whole trace on the one clock, from which `--from` and `--to` count.
    pub(crate) start_ns: u64,
    /// The first and the last moment that is both chosen and recorded, on the one clock.
    pub(crate) span_ns: (u64, u64),
}

impl Selection<'_> {
    /// Loads each process in turn, by rank.
    pub(crate) fn processes(&self) -> impl Iterator<Item = Result<Selected<'_>, Error>> {
        self.files.iter().map(|files| self.load(files))
    }

    /// The processes of each host, not yet loaded.
    pub(crate) fn hosts(&self) -> Vec<Vec<&ProcessFiles>> {
        let (mut hosts, mut indices) = (Vec::<Vec<_>>::new(), HashMap::new());
        for &files in &self.files {
            let ProcessInfo { host, boot_id, .. } = files.info();
            let index = *indices.entry((host, boot_id)).or_insert(hosts.len());
            hosts.resize_with(hosts.len().max(index + 1), Vec::new);
            hosts[index].push(files);
        }
        hosts
    }

    pub(crate) fn load(&self, files: &ProcessFiles) -> Result<Selected<'_>, Error> {
        let (shift_ns, (first, last)) = (self.clock.shift_ns(files.info()), self.chosen_ns());
        Ok(Selected {
            process: files.load()?,
            observer: self.observer,
            shift_ns,
            chosen_ns: first.saturating_sub(shift_ns)..=last.saturating_sub(shift_ns),
            keeps_all: !self.filter.cuts_processes(),
            kernel: self.filter.kernel.as_ref(),
            verdicts: RefCell::default(),
        })
    }

    /// `--from` and `--to` on the one clock, or else its very ends.
    pub(crate) fn chosen_ns(&self) -> (u64, u64) {
        let at = |after: u64| self.start_ns.saturating_add(after);
        (self.filter.from.map_or(0, at), self.filter.to.map_or(u64::MAX, at))
    }
}

/// One process, with the filter's tests of what it holds. They take the process's own times.
pub(crate) struct Selected<'a> {
    pub(crate) process: Process,
    pub(crate) observer: &'a dyn Observer,
    shift_ns: u64,
    chosen_ns: RangeInclusive<u64>,
    keeps_all: bool,
    kernel: Option<&'a Regex>,
    /// By kernel id.
    verdicts: RefCell<Vec<Option<bool>>>,
}

impl Selected<'_> {
    /// A time of this process on the one clock.
    #[inline]
    pub(crate) fn job_ns(&self, own_ns: u64) -> u64 {
        own_ns.saturating_add(self.shift_ns)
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

    /// The window that a moment lies in, or else all time.
    pub(crate) fn window_around(&self, own_ns: u64) -> (u64, u64) {
        let windows = self.process.windows().unwrap_or_default();
        let begun = &windows[..windows.partition_point(|window| window.start_ns <= own_ns)];
        begun.last().map_or((0, u64::MAX), |window| {
            (window.start_ns, window.end_ns.unwrap_or(u64::MAX).max(own_ns))
        })
    }

    /// A range with an end missing reaches to that end of its window.
    pub(crate) fn extent_of(&self, range: &Range) -> (u64, u64) {
        match (range.start_ns, range.end_ns) {
            (Some(start_ns), Some(end_ns)) => (start_ns, end_ns),
            (Some(start_ns), None) => (start_ns, self.window_around(start_ns).1),
            (None, Some(end_ns)) => (self.window_around(end_ns).0, end_ns),
            (None, None) => (0, 0),
        }
    }

    /// Whether it overlaps the chosen time and, if it is about a kernel, about a chosen one.
    /// A marker range is two instants, so join them and ask [`keeps_range`](Self::keeps_range).
    #[inline]
    pub(crate) fn keeps(&self, record: &Record<'_>) -> bool {
        self.keeps_all || self.passes(record)
    }

    pub(crate) fn keeps_range(&self, range: &Range) -> bool {
        let (start_ns, end_ns) = self.extent_of(range);
        self.overlaps(start_ns, end_ns)
    }

    pub(crate) fn keeps_unfinished(&self, kernel: &UnfinishedKernel) -> bool {
        self.overlaps(kernel.submitted_ns, u64::MAX)
            && self.keeps_kernel(kernel.kernel, kernel.name(self.process.catalog()))
    }

    #[inline]
    pub(crate) fn overlaps(&self, start_ns: u64, end_ns: u64) -> bool {
        start_ns <= *self.chosen_ns.end() && end_ns >= *self.chosen_ns.start()
    }

    fn passes(&self, record: &Record<'_>) -> bool {
        let times = record.times();
        if !self.overlaps(times.start_ns, times.end_ns) {
            return false;
        }
        if self.kernel.is_none() {
            return true;
        }
        let dispatch = match record.view() {
            View::Dispatch(dispatch) | View::Submit(dispatch) => dispatch,
            View::Counter(value) => value.dispatch,
            View::ThreadTrace(piece) => piece.dispatch,
            _ => return true,
        };
        self.keeps_kernel(dispatch.kernel.map_or(0, |kernel| kernel.id), dispatch.name)
    }

    fn keeps_kernel(&self, id: u32, symbol: &str) -> bool {
        let Some(pattern) = self.kernel else { return true };
        let id = self.process.catalog().kernel(id).map_or(0, |_| id as usize);
        let mut verdicts = self.verdicts.borrow_mut();
        if verdicts.len() <= id {
            verdicts.resize(id + 1, None);
        }
        *verdicts[id]
            .get_or_insert_with(|| pattern.is_match(symbol) || pattern.is_match(&demangled(symbol)))
    }
}
