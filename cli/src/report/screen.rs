//! The report for people: its tables. The sentences around them are in `findings`.

use super::findings;
use super::pictures::{bar, glyph, percent};
use crate::overview::{label, short_label};
use crate::terminal::{Style, Table, Terminal};
use crate::text::{counted, demangled, demangled_briefly, duration, grouped, moment, size};
use ringtrace_analysis::report::{CounterSum, Gap, GpuRow, KernelRow, RegionRow, Summary};
use std::collections::BTreeSet;
use std::io::{self, Write};

/// The rows of each table, unless `--top` says otherwise. With eight GPUs they fill one screen.
const KERNELS: usize = 10;
const GPUS: usize = 8;
const RANGES: usize = 6;
const GRAPHS: usize = 3;
const GAPS: usize = 3;
const UNFINISHED: usize = 10;

/// A narrower terminal has room only for the median and the longest call.
const COLUMNS_FOR_P99: usize = 72;

/// The width of a GPU's picture.
const PICTURE_COLUMNS: (usize, usize) = (20, 72);

pub(super) struct Screen<'a> {
    pub(super) summary: &'a Summary,
    pub(super) terminal: &'a Terminal,
    pub(super) top: Option<usize>,
    pub(super) out: &'a mut dyn Write,
}

impl Screen<'_> {
    pub(super) fn write(mut self) -> io::Result<()> {
        let (summary, terminal) = (self.summary, self.terminal);
        let notes = summary.notes().into_iter().chain(summary.overview.warnings.iter().cloned());
        let notes: Vec<_> = notes.collect();
        if !summary.overview.processes.is_empty() {
            writeln!(self.out, "{}", terminal.paint(Style::Bold, &findings::heading(summary)))?;
            for (label, text) in findings::of(summary) {
                terminal.write_sentence(self.out, (Style::Bold, label), &text)?;
            }
            self.write_kernels()?;
            self.write_gpus()?;
            self.write_gaps()?;
            self.write_regions()?;
            self.write_copies()?;
            self.write_unfinished()?;
            if !notes.is_empty() {
                writeln!(self.out)?;
            }
        }
        notes
            .iter()
            .try_for_each(|it| terminal.write_sentence(self.out, (Style::Yellow, "note:"), it))
    }

    /// The first rows, and the rest.
    fn split<'r, R>(&self, rows: &'r [R], usual: usize) -> (&'r [R], &'r [R]) {
        rows.split_at(rows.len().min(self.top.unwrap_or(usual)))
    }

    fn write_table<R>(&mut self, table: Table<'_, R>) -> io::Result<()> {
        writeln!(self.out)?;
        table.write(self.terminal, self.out)
    }

    fn write_rest(&mut self, rest: &str) -> io::Result<()> {
        writeln!(
            self.out,
            "{}",
            self.terminal.paint(Style::Dim, &format!("and {rest}; --top N shows more"))
        )
    }

    fn kernel_name(&self, symbol: &str) -> String {
        if self.terminal.full_names { demangled(symbol) } else { demangled_briefly(symbol) }
    }

    fn write_kernels(&mut self) -> io::Result<()> {
        let rows = &self.summary.kernels;
        if rows.is_empty() {
            return writeln!(self.out, "\nNo finished kernel was recorded.");
        }
        let all_ns: f64 = rows.iter().map(|row| row.times.total_ns as f64).sum();
        let share = |row: &KernelRow| row.times.total_ns as f64 / all_ns.max(1.0);
        let (shown, rest) = self.split(rows, KERNELS);
        let is_narrow = self.terminal.columns < COLUMNS_FOR_P99;
        let mut table = Table::new(shown, "Kernel", |row| self.kernel_name(&row.symbol))
            .figure("Calls", |row| grouped(row.calls))
            .figure("Total", |row| duration(row.times.total_ns))
            .figure("Share", |row| percent(share(row)))
            .text("", Style::Cyan, |row| bar(share(row)))
            .if_room()
            .figure("p50", |row| duration(row.times.p50_ns))
            .figure("p99", |row| if is_narrow { String::new() } else { duration(row.times.p99_ns) })
            .figure("Longest", |row| duration(row.times.max_ns));

        // Each counter's mean for a call. Those that do not fit go on in further tables.
        let counters = shown.iter().flat_map(|row| &row.counters);
        for name in counters.map(|sum| &sum.name).collect::<BTreeSet<_>>() {
            let cell = |row: &KernelRow| {
                let sum = row.counters.iter().find(|sum| sum.name == *name);
                sum.map_or("-".into(), |sum| counter_mean(sum, row.calls))
            };
            let width = shown.iter().map(|row| cell(row).len()).fold(name.len(), usize::max);
            if table.spare_columns(self.terminal) < width {
                self.write_table(table)?;
                table = Table::new(shown, "Kernel", |row| self.kernel_name(&row.symbol));
            }
            table = table.figure(name, cell);
        }
        self.write_table(table)?;
        if !rest.is_empty() {
            let rest_ns = rest.iter().map(|row| row.times.total_ns).fold(0, u64::saturating_add);
            self.write_rest(&format!("{} more, with {}", rest.len(), duration(rest_ns)))?;
        }
        Ok(())
    }

    fn write_gpus(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let mut rows: Vec<_> = summary.gpus.iter().enumerate().collect();
        // The runtime takes a little memory on every GPU that a process can see.
        if rows.iter().any(|(_, gpu)| gpu.extent_ns.is_some()) {
            rows.retain(|(_, gpu)| gpu.extent_ns.is_some() || gpu.peak_bytes > Some(64 << 20));
        }
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_by_key(|(_, gpu)| gpu.busy_ns);
        let (shown, rest) = self.split(&rows, GPUS);
        let mut shown = shown.to_vec();
        shown.sort_by_key(|(place, _)| *place);
        let shown: Vec<_> = shown.into_iter().map(|(_, gpu)| gpu).collect();

        let extent_ns = summary.gpu_extent_ns();
        let about = |gpu: &GpuRow, figure: String| {
            if gpu.estimated { format!("~{figure}") } else { figure }
        };
        let in_collectives = |gpu: &GpuRow, ns| match gpu.collective_ns {
            0 => String::new(),
            _ => about(gpu, duration(ns)),
        };
        let table = Table::new(&shown, "GPU", |gpu| gpu_name(summary, gpu))
            .text("Rank", Style::Plain, |gpu| ranks_of(summary, gpu))
            .figure("Busy", |gpu| about(gpu, duration(gpu.busy_ns)))
            .figure("", |gpu| percent(gpu.busy_share(extent_ns)))
            .figure("Collective", |gpu| in_collectives(gpu, gpu.collective_ns))
            .figure("Exposed", |gpu| in_collectives(gpu, gpu.exposed_ns))
            .figure("Copying", |gpu| match gpu.copy_ns {
                0 => String::new(),
                ns => about(gpu, duration(ns)),
            })
            .figure("Peak mem", |gpu| {
                gpu.peak_bytes.map(|it| about(gpu, size(it))).unwrap_or_default()
            });
        let cells = table.spare_columns(self.terminal).clamp(PICTURE_COLUMNS.0, PICTURE_COLUMNS.1);
        let [from, to] = [extent_ns.0, extent_ns.1].map(|ns| moment(summary.since_start(ns)));
        let axis =
            format!("{from}{to:>width$}", width = cells.saturating_sub(from.chars().count()));
        let picture = |gpu: &&GpuRow| gpu.picture(extent_ns, cells).iter().map(glyph).collect();
        self.write_table(table.text(&axis, Style::Green, picture).if_room())?;
        if !rest.is_empty() {
            self.write_rest(&format!("{} that were busier", counted(rest.len() as u64, "GPU")))?;
        }
        Ok(())
    }

    fn write_gaps(&mut self) -> io::Result<()> {
        let (summary, (shown, _)) = (self.summary, self.split(&self.summary.gaps, GAPS));
        if shown.is_empty() {
            return Ok(());
        }
        let table =
            Table::new(shown, "Longest idle", |gap| gpu_name(summary, &summary.gpus[gap.gpu]))
                .figure("For", |gap| duration(gap.duration_ns))
                .figure("At", |gap| moment(summary.since_start(gap.start_ns)));
        let columns = table.spare_columns(self.terminal).max(20);
        let doing = |gap: &Gap| self.terminal.name(&self.host_work(gap, columns / 2), columns);
        let table = table.text("The host was", Style::Plain, doing);
        self.write_table(table)
    }

    fn host_work(&self, gap: &Gap, name_columns: usize) -> String {
        match gap.launch {
            Some(launch) if gap.was_queued() => {
                return format!("ahead: the kernel was queued for {}", duration(launch.queued_ns));
            }
            Some(launch) if launch.thread != 0 => {}
            _ => return "unknown: the kernel's thread was not recorded".into(),
        }
        if gap.is_our_fault() {
            return format!("held up by ringtrace for {}", duration(gap.waited_ns));
        }
        // Calls that take under a tenth of the gap do not explain it.
        let call = gap.call.as_ref().filter(|call| call.total_ns >= gap.duration_ns / 10);
        let call = call.map_or("outside traced calls".into(), |call| {
            let times = if call.calls == 1 { String::new() } else { format!(" ×{}", call.calls) };
            format!("in {}{times} for {}", call.name, duration(call.total_ns))
        });
        match &gap.range {
            Some((name, _)) => format!("in \"{}\", {call}", self.terminal.name(name, name_columns)),
            None => call,
        }
    }

    fn write_regions(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let (ranges, other_ranges) = self.split(&summary.ranges, RANGES);
        let (graphs, other_graphs) = self.split(&summary.graphs, GRAPHS);
        let title = match (ranges, graphs) {
            ([], []) => return Ok(()),
            (_, []) => "Range",
            ([], _) => "Graph replay",
            _ => "Range or replay",
        };
        let shown: Vec<_> = ranges.iter().chain(graphs).collect();
        let timed =
            |row: &RegionRow, ns| if row.times.count == 0 { "-".into() } else { duration(ns) };
        let slowest = |place: usize| {
            move |row: &&RegionRow| {
                let Some(instance) = row.slowest.get(place) else {
                    return String::new();
                };
                let who = match &summary.overview.processes[..] {
                    [_] => String::new(),
                    all => format!(", {}", short_label(&all[instance.process].0)),
                };
                let at = moment(summary.since_start(instance.start_ns));
                format!("{:>7} at {at}{who}", duration(instance.duration_ns.unwrap_or(0)))
            }
        };
        let table = Table::new(&shown, title, |row| row.name.clone())
            .figure("Calls", |row| grouped(row.times.count))
            .figure("Total", |row| timed(row, row.times.total_ns))
            .if_room()
            .figure("p50", |row| timed(row, row.times.p50_ns))
            .figure("p99", |row| timed(row, row.times.p99_ns))
            .figure(
                "GPU time",
                |row| if row.gpu_ns == 0 { "-".into() } else { duration(row.gpu_ns) },
            )
            .text("Slowest", Style::Plain, slowest(0))
            .text("Next slowest", Style::Plain, slowest(1))
            .if_room();
        self.write_table(table)?;
        let mut footer = Vec::new();
        let more = (other_ranges.len() + other_graphs.len()) as u64;
        if more != 0 {
            footer.push(format!("and {} more; --top N shows more", grouped(more)));
        }
        if summary.unranged_ns != 0 && !ranges.is_empty() {
            footer.push(format!("{} of GPU time is in no range", duration(summary.unranged_ns)));
        }
        if footer.is_empty() {
            return Ok(());
        }
        writeln!(self.out, "{}", self.terminal.paint(Style::Dim, &footer.join(". ")))
    }

    fn write_copies(&mut self) -> io::Result<()> {
        let rows: Vec<_> = self.summary.copies.values().collect();
        if rows.is_empty() {
            return Ok(());
        }
        let table = Table::new(&rows, "Copies", |row| row.direction.replace('_', " "))
            .figure("Calls", |row| grouped(row.calls))
            .figure("By kernels", |row| match row.by_kernels {
                0 => String::new(),
                calls => grouped(calls),
            })
            .figure("Size", |row| if row.bytes == 0 { "unknown".into() } else { size(row.bytes) })
            .figure("Total", |row| {
                if row.total_ns == 0 { "untimed".into() } else { duration(row.total_ns) }
            })
            .figure("Bandwidth", |row| {
                row.bytes_per_second().map_or("-".into(), |it| size(it) + "/s")
            });
        self.write_table(table)
    }

    fn write_unfinished(&mut self) -> io::Result<()> {
        let (summary, terminal) = (self.summary, self.terminal);
        if summary.unfinished.is_empty() {
            return Ok(());
        }
        let title = format!("{} not seen to finish:", counted(summary.unfinished_count, "kernel"));
        writeln!(self.out, "\n{}", terminal.paint(Style::Bold, &title))?;
        let (shown, _) = self.split(&summary.unfinished, UNFINISHED);
        for row in shown {
            let process = label(&summary.overview.processes[row.process].0);
            let place = terminal
                .paint(Style::Plain, &format!(", on queue {} of {process}", row.kernel.queue));
            let columns = terminal.columns.saturating_sub(place.chars().count() + 2).max(24);
            writeln!(
                self.out,
                "  {}{place}",
                terminal.name(&self.kernel_name(&row.symbol), columns)
            )?;
        }
        match summary.unfinished_count - shown.len() as u64 {
            0 => Ok(()),
            more => writeln!(self.out, "  and {} more", grouped(more)),
        }
    }
}

/// With its host, if there are several.
fn gpu_name(summary: &Summary, gpu: &GpuRow) -> String {
    match summary.gpus.iter().all(|other| other.host == gpu.host) {
        true => gpu.name.clone(),
        false => format!("{} {}", gpu.host.split('.').next().unwrap_or_default(), gpu.name),
    }
}

fn ranks_of(summary: &Summary, gpu: &GpuRow) -> String {
    let infos = gpu.processes.iter().map(|&process| &summary.overview.processes[process].0);
    findings::runs_of(&infos.filter_map(|info| info.rank).collect())
}

/// With the calls that it covers, unless those are all the kernel's.
fn counter_mean(sum: &CounterSum, calls: u64) -> String {
    let mut mean = counter_value(sum.mean());
    if sum.doubt.is_some() {
        mean.push('?');
    }
    match calls {
        _ if calls == sum.calls => mean,
        _ if calls > sum.calls => format!("{mean} ({} of {})", grouped(sum.calls), grouped(calls)),
        _ => format!("{mean} ({})", counted(sum.calls, "call")),
    }
}

fn counter_value(mean: f64) -> String {
    match mean {
        _ if (1000.0..1e10).contains(&mean)
            || ((0.0..1000.0).contains(&mean) && mean.fract() == 0.0) =>
        {
            grouped(mean.round() as u64)
        }
        0.01..1000.0 => format!("{mean:.2}"),
        _ => format!("{mean:.2e}"),
    }
}
