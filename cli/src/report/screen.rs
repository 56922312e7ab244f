//! The report for people: its layout, and the tables of GPUs, gaps, ranges and copies.

use super::headlines;
use super::kernels::counter_value;
use super::pictures::glyph;
use crate::overview::short_label;
use crate::terminal::{Style, Table, Terminal};
use crate::text::{
    counted, demangled, demangled_briefly, duration, grouped, moment, percent, runs_of, size,
};
use ringtrace_analysis::report::{Conclusion, Gap, GpuRow, RegionRow, Summary};
use std::io::{self, Write};

/// The lines of one screen.
const LINES: usize = 50;

/// The rows of each table, unless `--top` says otherwise.
const GPUS: usize = 8;
const GRAPHS: usize = 3;
const GAPS: usize = 3;

/// The rows that give way until the report fits one screen.
#[derive(Clone, Copy)]
struct Rows {
    findings: usize,
    ranges: usize,
    calls: usize,
    start_up_gaps: usize,
}

/// From the roomiest to the tightest.
const CHOICES: [Rows; 4] = [
    Rows { findings: 4, ranges: 6, calls: 5, start_up_gaps: 1 },
    Rows { findings: 3, ranges: 6, calls: 3, start_up_gaps: 1 },
    Rows { findings: 3, ranges: 6, calls: 0, start_up_gaps: 0 },
    Rows { findings: 2, ranges: 4, calls: 0, start_up_gaps: 0 },
];

/// The width of a GPU's picture.
const PICTURE_COLUMNS: (usize, usize) = (20, 72);

/// A part of the report that a flag shows alone, and in full.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Verdict,
    Calls,
    Memory,
    Lines,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub(super) part: Option<Part>,
    pub(super) top: Option<usize>,
    pub(super) by_grid: bool,
}

pub(super) fn draw(summary: &Summary, terminal: &Terminal, layout: Layout) -> io::Result<Vec<u8>> {
    let conclusion = &Conclusion::of(summary);
    let mut text = Vec::new();
    for rows in CHOICES {
        text = Screen { summary, conclusion, terminal, layout, rows, out: Vec::new() }.write()?;
        let lines = text.iter().filter(|&&byte| byte == b'\n').count();
        if lines <= LINES || layout.part.is_some() || layout.top.is_some() {
            break;
        }
    }
    Ok(text)
}

pub(super) struct Screen<'a> {
    pub(super) summary: &'a Summary,
    conclusion: &'a Conclusion,
    pub(super) terminal: &'a Terminal,
    pub(super) layout: Layout,
    rows: Rows,
    pub(super) out: Vec<u8>,
}

impl Screen<'_> {
    fn write(mut self) -> io::Result<Vec<u8>> {
        let summary = self.summary;
        let notes = summary.notes().into_iter().chain(summary.overview.warnings.iter().cloned());
        let notes: Vec<_> = notes.collect();
        if !summary.overview.processes.is_empty() {
            self.write_alarms()?;
            self.write_heading()?;
            match self.layout.part {
                None => self.write_all_parts()?,
                Some(Part::Verdict) => {
                    self.write_headlines(usize::MAX)?;
                    if self.conclusion.split.is_some() {
                        self.write_splits()?;
                    }
                }
                Some(Part::Calls) if summary.calls.rows().is_empty() => {
                    writeln!(self.out, "\nNo HIP call was recorded.")?;
                }
                Some(Part::Calls) => self.write_calls(usize::MAX)?,
                Some(Part::Lines) => self.write_lines()?,
                Some(Part::Memory) => self.write_memory()?,
            }
            if !notes.is_empty() {
                writeln!(self.out)?;
            }
        }
        for note in &notes {
            self.terminal.write_sentence(&mut self.out, (Style::Yellow, "note:"), note)?;
        }
        Ok(self.out)
    }

    fn write_all_parts(&mut self) -> io::Result<()> {
        self.write_headlines(self.rows.findings)?;
        if self.summary.job.hang.is_some() {
            self.write_unfinished()?;
        }
        self.write_kernels()?;
        self.write_collectives()?;
        self.write_gpus()?;
        self.write_gaps()?;
        self.write_regions()?;
        self.write_calls(self.rows.calls)?;
        self.write_copies()?;
        self.write_tool_records()?;
        if self.summary.job.hang.is_none() {
            self.write_unfinished()?;
        }
        Ok(())
    }

    fn write_heading(&mut self) -> io::Result<()> {
        let heading = headlines::heading(self.summary);
        let began =
            headlines::began(self.summary).map(|time| format!("at {time}")).unwrap_or_default();
        let fits = heading.chars().count() + began.len() + 2 <= self.terminal.columns;
        let heading = self.terminal.paint(Style::Bold, &heading);
        match began.as_str() {
            "" => writeln!(self.out, "{heading}"),
            _ if fits => writeln!(self.out, "{heading}, {began}"),
            _ => writeln!(self.out, "{heading}\n{began}"),
        }
    }

    fn write_headlines(&mut self, max_findings: usize) -> io::Result<()> {
        for (label, text) in headlines::of(self.summary, self.conclusion, max_findings) {
            self.terminal.write_sentence(&mut self.out, (Style::Bold, label), &text)?;
        }
        Ok(())
    }

    /// The first rows, and the rest.
    pub(super) fn split<'r, R>(&self, rows: &'r [R], usual: usize) -> (&'r [R], &'r [R]) {
        rows.split_at(rows.len().min(self.layout.top.unwrap_or(usual)))
    }

    pub(super) fn write_table<R>(&mut self, table: Table<'_, R>) -> io::Result<()> {
        writeln!(self.out)?;
        table.write(self.terminal, &mut self.out)
    }

    pub(super) fn write_rest(&mut self, rest: &str) -> io::Result<()> {
        let text = format!("and {rest}; --top N shows more");
        writeln!(self.out, "{}", self.terminal.paint(Style::Dim, &text))
    }

    pub(super) fn kernel_name(&self, symbol: &str) -> String {
        if self.terminal.full_names { demangled(symbol) } else { demangled_briefly(symbol) }
    }

    fn write_splits(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let rows: Vec<_> = summary.gpus.iter().filter(|gpu| gpu.split.total_ns() != 0).collect();
        let mut table = Table::new(&rows, "GPU", |gpu| gpu_name(summary, gpu))
            .text("Rank", Style::Plain, |gpu| ranks_of(summary, gpu))
            .figure("Time", |gpu| duration(gpu.split.total_ns()));
        for (part, title) in
            ["Kernels", "Collectives", "Copies", "Host", "Stream"].iter().enumerate()
        {
            table = table.figure(title, |gpu| percent(gpu.split.share(gpu.split.parts()[part].1)));
        }
        self.write_table(table)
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
        let summary = self.summary;
        let (start_up, steady): (Vec<_>, Vec<_>) =
            summary.gaps.iter().partition(|it| it.is_start_up);
        let shown = [self.split(&steady, GAPS).0, self.split(&start_up, self.rows.start_up_gaps).0]
            .concat();
        if shown.is_empty() {
            return Ok(());
        }
        let name = |gap: &&Gap| {
            gpu_name(summary, &summary.gpus[gap.gpu])
                + if gap.is_start_up { ", start-up" } else { "" }
        };
        let table = Table::new(&shown, "Longest idle", name)
            .figure("For", |gap| duration(gap.duration_ns))
            .figure("At", |gap| moment(summary.since_start(gap.start_ns)));
        let columns = table.spare_columns(self.terminal).max(20);
        let doing = |gap: &&Gap| self.terminal.name(&self.host_work(gap, columns / 2), columns);
        let table = table.text("The host was", Style::Plain, doing);
        self.write_table(table)
    }

    fn host_work(&self, gap: &Gap, name_columns: usize) -> String {
        match gap.launch {
            Some(launch) if gap.was_queued() => {
                let of = gap.site.as_ref().map(|line| format!(" of {line}")).unwrap_or_default();
                return format!(
                    "ahead: the kernel{of} was queued for {}",
                    duration(launch.queued_ns)
                );
            }
            Some(launch) if launch.thread != 0 => {}
            _ => return "unknown: the kernel's thread was not recorded".into(),
        }
        if gap.is_our_fault() {
            return format!("held up by ringtrace for {}", duration(gap.waited_ns));
        }
        // Calls that take under a tenth of the gap do not explain it.
        let call = gap.call.as_ref().filter(|call| call.total_ns >= gap.duration_ns / 10);
        let outside = match &gap.site {
            Some(line) => format!("outside traced calls, before {line}"),
            None => "outside traced calls".into(),
        };
        let call = call.map_or(outside, |call| {
            let times = if call.calls == 1 { String::new() } else { format!(" ×{}", call.calls) };
            let at = call.site.as_ref().map(|line| format!(" at {line}")).unwrap_or_default();
            format!("in {}{times}{at} for {}", call.name, duration(call.total_ns))
        });
        match &gap.range {
            Some((name, _)) => format!("in \"{}\", {call}", self.terminal.name(name, name_columns)),
            None => call,
        }
    }

    fn write_regions(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let (ranges, other_ranges) = self.split(&summary.ranges, self.rows.ranges);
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

    fn write_tool_records(&mut self) -> io::Result<()> {
        const ROWS: usize = 5;
        let (shown, rest) = self.split(&self.summary.tool_records, ROWS);
        if shown.is_empty() {
            return Ok(());
        }
        let table =
            Table::new(shown, "Tool's record", |row| format!("{} {}", row.kind, row.operation))
                .figure("Records", |row| grouped(row.records))
                .figure("Total", |row| duration(row.total_ns))
                .figure("Longest", |row| duration(row.max_ns))
                .text("Means", Style::Plain, |row| {
                    let means = row.fields.iter().filter_map(|(name, it)| {
                        Some(format!("{name} {}", counter_value(it.mean?)))
                    });
                    means.collect::<Vec<_>>().join(", ")
                })
                .if_room();
        self.write_table(table)?;
        if rest.is_empty() {
            return Ok(());
        }
        self.write_rest(&format!("{} more", rest.len()))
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
    runs_of(&infos.filter_map(|info| info.rank).collect())
}
