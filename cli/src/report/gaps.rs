//! The table of the longest idle gaps.

use super::gpus::gpu_name;
use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{duration, moment};
use ringtrace_analysis::report::Gap;
use std::io;

/// The rows after start-up, unless `--top` says otherwise.
const GAPS: usize = 3;

impl Screen<'_> {
    pub(super) fn write_gaps(&mut self, start_up_rows: usize) -> io::Result<()> {
        let summary = self.summary;
        let (start_up, steady): (Vec<_>, Vec<_>) =
            summary.gaps.iter().partition(|it| it.is_start_up);
        let shown = [self.split(&steady, GAPS).0, self.split(&start_up, start_up_rows).0].concat();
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
}
