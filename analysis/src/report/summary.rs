//! The figures of a report.

use super::calls::Calls;
use super::collectives::Collectives;
use super::devices::{Devices, MAX_GAPS};
use super::durations::Durations;
use super::gaps::Gap;
use super::gpu_row::GpuRow;
use super::holdings::{Failure, Holding};
use super::job::{Job, JobSummary};
use super::kernels::{KernelRow, Kernels};
use super::pass::{HostPass, Tables};
use super::ranks::RankWork;
use super::regions::{OTHER_NAMES, RegionRow, RegionTable};
use super::sites::Sites;
use super::stalls::{Cause, StallSum};
use crate::filter::{Filter, Selection};
use crate::intervals::Interval;
use crate::observer::Observer;
use crate::overview::Overview;
use crate::schema::{KernelState, Line};
use crate::text::counted;
use anyhow::Result;
use regex_lite::Regex;
use ringtrace_trace::{Category, Kind, ProcessInfo, Status, UnfinishedKernel};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// What the conclusions depend on, besides the filter.
#[derive(Clone)]
pub struct Settings {
    /// Kernels that are collectives, besides the known ones.
    pub collective: Option<Regex>,
    /// Without progress for this long, work in flight is stalled.
    pub stall_ns: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { collective: None, stall_ns: 10_000_000_000 }
    }
}

/// Lists are by total time, the longest first. Moments are on the common clock.
#[derive(Default)]
pub struct Summary {
    pub overview: Overview,
    pub kernels: Vec<KernelRow>,
    pub ranges: Vec<RegionRow>,
    pub graphs: Vec<RegionRow>,
    /// The start of the whole trace.
    pub(super) start_ns: u64,
    /// The same on `CLOCK_REALTIME`, unless no clock sample survives.
    pub(super) start_unix_ns: Option<i64>,
    /// The part of it that was chosen.
    pub span_ns: (u64, u64),
    /// The set of times in which any process had a window open. Empty if none records in windows.
    pub windows: Vec<Interval>,
    pub(super) has_merged_windows: bool,
    /// By host and node.
    pub gpus: Vec<GpuRow>,
    pub gaps: Vec<Gap>,
    /// Of the host's memory that the runtime handed out, by host.
    pub host_peak_bytes: Vec<(String, u64)>,
    pub ranks: BTreeMap<u32, RankWork>,
    pub job: JobSummary,
    pub(super) launch_delays: Durations,
    /// By direction.
    pub copies: BTreeMap<u16, CopyRow>,
    pub tool_records: Vec<crate::schema::ToolRecords>,
    pub unfinished: Vec<UnfinishedRow>,
    /// With those that are not listed.
    pub unfinished_count: u64,
    pub(super) untimed: u64,
    pub(super) repaired: u64,
    /// The time of the kernels that are in no range's GPU time.
    pub unranged_ns: u64,
    pub calls: Calls,
    /// By cause and function, after start-up.
    pub(super) stalls: BTreeMap<(Cause, String), StallSum>,
    /// The timed kernels after start-up, and the short ones among them.
    pub(super) steady_kernels: u64,
    pub(super) short_kernels: u64,
    /// By symbol, the kernels' time in start-up. It may lack some, if the flag is set.
    pub(super) in_start_up_ns: BTreeMap<String, u64>,
    pub(super) lacks_start_up_times: bool,
    /// By the bytes that they hold at the end.
    pub holdings: Vec<Holding>,
    pub failures: Vec<Failure>,
    pub sites: Sites,
    /// What qualifies the sites' names.
    site_notes: Vec<String>,
    /// By the kind's number.
    records: Vec<u64>,
    /// As [`Filter::options`].
    pub(super) filters: Vec<String>,
    by_time: bool,
    pub(super) by_kernel: bool,
}

#[derive(Default)]
pub struct CopyRow {
    pub direction: String,
    pub calls: u64,
    pub bytes: u64,
    /// Those of the copies that could be timed.
    pub(super) timed_bytes: u64,
    pub total_ns: u64,
    /// The calls and the time, of those, that HIP's kernels made.
    pub by_kernels: u64,
    pub(super) by_kernels_ns: u64,
}

impl CopyRow {
    pub fn bytes_per_second(&self) -> Option<u64> {
        (self.total_ns != 0 && self.timed_bytes != 0)
            .then(|| (self.timed_bytes as f64 * 1e9 / self.total_ns as f64) as u64)
    }
}

pub struct UnfinishedRow {
    pub symbol: Arc<str>,
    pub kernel: UnfinishedKernel,
    /// On the common clock, which the kernel's own time is not.
    pub(super) submitted_ns: u64,
    /// An index into the overview's processes.
    pub process: usize,
    pub site: Option<Arc<Line>>,
    pub state: KernelState,
    /// The symbol of the first in its queue, if that is another.
    pub behind: Option<Arc<str>>,
    /// For how long it has been in that state.
    pub for_ns: u64,
}

impl Summary {
    pub fn of(
        folder: &Path,
        filter: &Filter,
        settings: &Settings,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let trace = crate::overview::open(folder)?;
        let selection = filter.select(&trace, observer)?;
        let mut summary = Self::as_of(u64::MAX, &selection, filter, settings)?;
        if let Some(aborted_ns) = summary.job.aborted_ns {
            observer.start(summary.overview.records);
            let before = Self::as_of(aborted_ns, &selection, filter, settings)?.job;
            if before.hang.is_some() {
                summary.job.hang = before.hang;
                summary.job.threads = before.threads;
            }
        }
        Ok(summary)
    }

    /// Its hang and its threads are those at `cut_ns`.
    fn as_of(
        cut_ns: u64,
        selection: &Selection<'_>,
        filter: &Filter,
        settings: &Settings,
    ) -> Result<Self> {
        let mut summary = Self {
            start_ns: selection.start_ns,
            start_unix_ns: selection.clock.unix_ns(selection.start_ns),
            span_ns: selection.span_ns,
            records: vec![0; 1 << 16],
            filters: filter.options(),
            by_time: filter.chooses_time(),
            by_kernel: filter.chooses_kernels(),
            ..Self::default()
        };
        let mut tables = Tables {
            kernels: Kernels::new(Collectives::new(settings.collective.clone())),
            ranges: RegionTable::default(),
            graphs: RegionTable::default(),
        };
        let mut tool_records = super::tool_records::ToolRecordSums::default();
        let mut job = Job::new(settings.stall_ns, cut_ns);
        let hosts = selection.hosts();
        // A host at a time, so that only its GPUs' kernels are remembered.
        for (host, members) in &hosts {
            let mut pass = HostPass::new(&mut summary, &mut tables, Devices::of(selection));
            for &member in members {
                let selected = selection.load(member)?;
                pass.add(&selected, &mut job)?;
                tool_records.add(&selected)?;
            }
            pass.finish(host, |index| selection.load(members[index]))?;
            job.next_host();
            summary.gaps.sort_by_key(|gap| Reverse(gap.duration_ns));
            let mut counts = [0; 2];
            summary.gaps.retain(|gap| {
                let count = &mut counts[usize::from(gap.is_start_up)];
                *count += 1;
                *count <= MAX_GAPS
            });
        }
        let order: Vec<_> = hosts.iter().flat_map(|(_, members)| members).collect();
        let load = |process: usize| selection.load(*order[process]);
        summary.job = job.finish(&summary, !filter.cuts_processes(), load)?;
        summary.kernels = tables.kernels.into_rows();
        summary.ranges = tables.ranges.into_rows();
        summary.graphs = tables.graphs.into_rows();
        summary.tool_records = tool_records.into_rows();
        summary.site_notes = selection.sources.notes();
        summary.holdings.sort_by_key(|holding| Reverse(holding.bytes));
        Ok(summary)
    }

    pub(super) fn count_records(&mut self, kind: Kind, count: u64) {
        self.records[usize::from(kind.0)] += count;
    }

    /// A moment on `CLOCK_REALTIME`.
    pub fn unix_ns(&self, ns: u64) -> Option<i64> {
        self.start_unix_ns?.checked_add_unsigned(self.since_start(ns))
    }

    /// How long after the trace's start the last GPU's start-up ended, if any is set apart.
    pub fn start_up_ns(&self) -> Option<u64> {
        self.gpus.iter().filter_map(|gpu| gpu.steady_from_ns).max().map(|ns| self.since_start(ns))
    }

    /// The process with this index in the overview.
    pub fn process(&self, index: usize) -> &ProcessInfo {
        &self.overview.processes[index].0
    }

    /// Each `--trace` name of built-in kinds, with its count of records.
    pub fn records(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let count = |category: Category| self.records[usize::from(category.kinds[0].0)];
        let built_in = Category::all().iter().copied().filter(|it| *it != Category::TOOL);
        built_in.map(move |category| (category.name, count(category)))
    }

    /// Whether it is of only a part of the run's time.
    pub(super) fn is_partial(&self) -> bool {
        let is_snapshot = self.overview.processes.iter().any(|(_, it)| *it == Status::Snapshot);
        !self.windows.is_empty() || self.overview.is_trimmed || self.by_time || is_snapshot
    }

    /// From the first kernel on any GPU to the last. Busy shares are of its recorded part.
    pub fn gpu_extent_ns(&self) -> (u64, u64) {
        let extents = self.gpus.iter().filter_map(|gpu| gpu.extent_ns);
        extents.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or(self.span_ns)
    }

    /// The time in collectives on all GPUs together, and the part of it that no compute hides.
    pub fn collective_ns(&self) -> (u64, u64) {
        let sum = |of: fn(&GpuRow) -> u64| self.gpus.iter().map(of).fold(0, u64::saturating_add);
        (sum(|gpu| gpu.collective_ns), sum(|gpu| gpu.exposed_ns))
    }

    /// A moment as `--from` and `--to` take it.
    pub fn since_start(&self, ns: u64) -> u64 {
        ns.saturating_sub(self.start_ns)
    }

    /// A sentence for each thing that qualifies the figures. They may hold control characters.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.overview.notes();
        notes.extend_from_slice(&self.site_notes);
        notes.extend_from_slice(&self.job.notes);
        let kernels = |count| counted(count, "kernel");
        if self.untimed != 0 {
            let untimed = kernels(self.untimed);
            notes.push(format!("untimed: {untimed}, counted among the calls but not in the times"));
        }
        if self.repaired != 0 {
            let repaired = kernels(self.repaired);
            notes.push(format!("repaired: {repaired}, moved in time to fit the host's clock"));
        }
        if self.unfinished_count != 0 && self.overview.dropped != 0 {
            notes.push("a kernel may seem unfinished only because its record was dropped".into());
        }
        let unclosed = self.ranges.iter().map(|row| row.unclosed).sum();
        if unclosed != 0 {
            let unclosed = counted(unclosed, "marker range");
            notes.push(format!("never closed: {unclosed}, which have no length here"));
        }
        if self.ranges.iter().any(|row| *row.group == *OTHER_NAMES) {
            notes.push(format!(
                "ranges have very many names, so the smallest are taken together as {OTHER_NAMES}"
            ));
        }
        if self.has_merged_windows {
            notes.push(
                "a process has over 131,072 windows, so the time between the later ones counts as \
                 recorded; choose an earlier time with --to"
                    .into(),
            );
        }
        if self.gpus.iter().any(|gpu| gpu.estimated) {
            notes.push(
                "figures marked ~ are estimates: processes shared that GPU for very many kernels or \
                 allocations; choose one with --pid, or a shorter time with --from and --to"
                    .into(),
            );
        }
        if self.by_kernel {
            notes.push("busy time, gaps and GPU time count only the chosen kernels".into());
        }
        notes
    }
}
