//! `report --by line`: GPU time, waits and memory by the user's own lines.

use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{counted, duration, grouped, percent, size};
use ringtrace_analysis::report::SiteRow;
use ringtrace_analysis::schema::SiteFigures;
use std::cmp::Reverse;
use std::io::{self, Write};

const LAUNCHERS: usize = 15;
const OTHERS: usize = 8;
const FUNCTION_COLUMNS: usize = 36;

impl<'a> Screen<'a> {
    pub(super) fn write_lines(&mut self) -> io::Result<()> {
        let summary = self.summary;
        let all = summary.sites.rows();
        if all.is_empty() {
            return writeln!(
                self.out,
                "\nNo call stack was recorded. `record` must have --stacks."
            );
        }
        let total_ns: f64 = summary.kernels.iter().map(|row| row.times.total_ns as f64).sum();
        let rows = ranked(&all, |sum| {
            (sum.calls != 0 || sum.copies != 0).then_some((sum.gpu_ns, sum.copy_ns))
        });
        self.write_sites(&rows, "Launched at", LAUNCHERS, |table| {
            let if_copies =
                |sum: &SiteFigures, text| if sum.copies == 0 { String::new() } else { text };
            table
                .figure("GPU time", |(_, sum)| duration(sum.gpu_ns))
                .figure("", |(_, sum)| percent(sum.gpu_ns as f64 / total_ns.max(1.0)))
                .figure("Kernels", |(_, sum)| grouped(sum.calls))
                .figure("Copies", |(_, sum)| if_copies(sum, grouped(sum.copies)))
                .if_room()
                .figure("Copying", |(_, sum)| if_copies(sum, duration(sum.copy_ns)))
                .if_room()
        })?;

        let rows = ranked(&all, |sum| (sum.waits != 0).then_some((sum.wait_ns, 0)));
        self.write_sites(&rows, "Waited at", OTHERS, |table| {
            table
                .figure("Blocked", |(_, sum)| duration(sum.wait_ns))
                .figure("Calls", |(_, sum)| grouped(sum.waits))
        })?;

        let grown = |sum: &SiteFigures| sum.growth.map_or(0, |growth| growth.bytes);
        let rows =
            ranked(&all, |sum| (sum.held_bytes != 0).then_some((grown(sum), sum.held_bytes)));
        self.write_sites(&rows, "Allocated at", OTHERS, |table| {
            let growth = |(_, sum): &SiteRow<'_>| match sum.growth {
                Some(it) => {
                    format!("{} each time, {} times", size(it.bytes / it.steps), grouped(it.steps))
                }
                None => String::new(),
            };
            table.figure("Held", |(_, sum)| size(sum.held_bytes)).text(
                "Grows by",
                Style::Red,
                growth,
            )
        })
    }

    fn write_sites<'r>(
        &mut self,
        rows: &'r [SiteRow<'a>],
        title: &str,
        usual: usize,
        add_figures: impl FnOnce(Table<'r, SiteRow<'a>>) -> Table<'r, SiteRow<'a>>,
    ) -> io::Result<()> {
        let (shown, rest) = self.split(rows, usual);
        if shown.is_empty() {
            return Ok(());
        }
        // Files of one name, such as `__init__.py`, are told apart by their paths.
        let is_ambiguous = |path: &str| {
            let mut others = shown.iter().filter_map(|(line, _)| Some(&(*line)?.file));
            others.any(|other| other != path && other.rsplit('/').next() == path.rsplit('/').next())
        };
        let place = |(line, _): &SiteRow<'_>| {
            let Some(line) = line else { return "(no line of yours)".into() };
            let mut place = match self.terminal.full_names || is_ambiguous(&line.file) {
                true => line.file.clone(),
                false => line.file.rsplit('/').next().unwrap_or_default().into(),
            };
            if let Some(number) = line.line {
                place += &format!(":{number}");
            }
            place
        };
        let function = |(line, _): &SiteRow<'_>| {
            line.map(|it| self.terminal.name(&it.function, FUNCTION_COLUMNS)).unwrap_or_default()
        };
        let table = Table::new(shown, title, place).text("Function", Style::Plain, function);
        self.write_table(add_figures(table))?;
        if rest.is_empty() {
            return Ok(());
        }
        self.write_rest(&counted(rest.len() as u64, "other line"))
    }
}

/// Those that have a `key`, the largest first.
fn ranked<'a>(
    all: &[SiteRow<'a>],
    key: impl Fn(&SiteFigures) -> Option<(u64, u64)>,
) -> Vec<SiteRow<'a>> {
    let mut rows: Vec<_> = all.iter().copied().filter(|(_, sum)| key(sum).is_some()).collect();
    rows.sort_by_key(|(_, sum)| Reverse(key(sum)));
    rows
}
