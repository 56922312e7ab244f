//! The table of kernels.

use super::pictures::bar;
use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{counted, duration, grouped, percent};
use ringtrace_analysis::report::{CounterSum, KernelRow, Shape, Statistics};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

const ROWS: usize = 10;

/// A narrower terminal has room only for the median and the longest call.
const COLUMNS_FOR_P99: usize = 72;

/// A kernel, or its calls of one shape.
struct Row<'a> {
    symbol: &'a str,
    shape: String,
    calls: u64,
    total_ns: u64,
    /// `None` for the calls that are left when shapes are told apart.
    times: Option<&'a Statistics>,
    counters: &'a [CounterSum],
}

impl<'a> Row<'a> {
    fn of(kernel: &'a KernelRow) -> Self {
        let KernelRow { symbol, calls, times, counters, .. } = kernel;
        let total_ns = times.total_ns;
        Self { symbol, shape: String::new(), calls: *calls, total_ns, times: Some(times), counters }
    }

    fn by_shape(kernel: &'a KernelRow) -> Vec<Self> {
        let mut rest =
            Self { shape: "others".into(), times: None, counters: &[], ..Self::of(kernel) };
        let mut rows = Vec::new();
        for (shape, times) in &kernel.shapes {
            let (calls, total_ns) = (times.count, times.total_ns);
            rows.push(Self {
                shape: shape_name(shape),
                calls,
                total_ns,
                times: Some(times),
                ..rest
            });
            rest.calls -= calls;
            rest.total_ns = rest.total_ns.saturating_sub(total_ns);
        }
        if rest.calls != 0 {
            rows.push(rest);
        }
        rows
    }

    fn time(&self, figure: fn(&Statistics) -> u64) -> String {
        self.times.map_or("-".into(), |times| duration(figure(times)))
    }
}

/// Such as `400×2 of 256`, as a launch gives them.
fn shape_name(shape: &Shape) -> String {
    let (grid, workgroup) = (shape.grid(), shape.workgroup());
    let workgroups = [0, 1, 2].map(|axis| grid[axis].div_ceil(workgroup[axis].max(1)));
    let [workgroups, workgroup] = [workgroups, workgroup].map(|sizes| {
        let axes = sizes.iter().rposition(|&size| size != 1).unwrap_or(0) + 1;
        sizes.map(|size| size.to_string())[..axes].join("×")
    });
    format!("{workgroups} of {workgroup}")
}

impl Screen<'_> {
    pub(super) fn write_kernels(&mut self) -> io::Result<()> {
        let kernels = &self.summary.kernels;
        if kernels.is_empty() {
            return writeln!(self.out, "\nNo finished kernel was recorded.");
        }
        let mut rows: Vec<_> = match self.layout.by_grid {
            true => kernels.iter().flat_map(Row::by_shape).collect(),
            false => kernels.iter().map(Row::of).collect(),
        };
        rows.sort_by_key(|row| Reverse(row.total_ns));
        let all_ns: f64 = rows.iter().map(|row| row.total_ns as f64).sum();
        let share = |row: &Row<'_>| row.total_ns as f64 / all_ns.max(1.0);
        let (shown, rest) = self.split(&rows, ROWS);
        let is_narrow = self.terminal.columns < COLUMNS_FOR_P99;
        let mut table = Table::new(shown, "Kernel", |row| self.kernel_name(row.symbol))
            .figure("Workgroups", |row| row.shape.clone())
            .figure("Calls", |row| grouped(row.calls))
            .figure("Total", |row| duration(row.total_ns))
            .figure("Share", |row| percent(share(row)))
            .text("", Style::Cyan, |row| bar(share(row)))
            .if_room()
            .figure("p50", |row| row.time(|it| it.p50_ns))
            .figure("p99", |row| if is_narrow { String::new() } else { row.time(|it| it.p99_ns) })
            .figure("Longest", |row| row.time(|it| it.max_ns));

        // Each counter's mean for a call. Those that do not fit go on in further tables.
        let counters = shown.iter().flat_map(|row| row.counters);
        for name in counters.map(|sum| &sum.name).collect::<BTreeSet<_>>() {
            let cell = |row: &Row<'_>| {
                let sum = row.counters.iter().find(|sum| sum.name == *name);
                sum.map_or("-".into(), |sum| counter_mean(sum, row.calls))
            };
            let width = shown.iter().map(|row| cell(row).len()).fold(name.len(), usize::max);
            if table.spare_columns(self.terminal) < width {
                self.write_table(table)?;
                table = Table::new(shown, "Kernel", |row| self.kernel_name(row.symbol));
            }
            table = table.figure(name, cell);
        }
        self.write_table(table)?;
        if !rest.is_empty() {
            let rest_ns = rest.iter().map(|row| row.total_ns).fold(0, u64::saturating_add);
            self.write_rest(&format!("{} more, with {}", rest.len(), duration(rest_ns)))?;
        }
        Ok(())
    }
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

pub(super) fn counter_value(mean: f64) -> String {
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
