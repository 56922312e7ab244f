//! The tables of GPUs.

use super::pictures::glyph;
use super::screen::Screen;
use crate::terminal::{Style, Table};
use crate::text::{counted, duration, moment, percent, runs_of, size};
use ringtrace_analysis::report::{GpuRow, Summary};
use std::io;

/// The rows, unless `--top` says otherwise.
const GPUS: usize = 8;

/// The least and the greatest width of a GPU's picture.
const PICTURE_COLUMNS: (usize, usize) = (20, 72);

impl Screen<'_> {
    pub(super) fn write_splits(&mut self) -> io::Result<()> {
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

    pub(super) fn write_gpus(&mut self) -> io::Result<()> {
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
        shown.sort_by_key(|(index, _)| *index);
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
}

/// With its host, if there are several.
pub(super) fn gpu_name(summary: &Summary, gpu: &GpuRow) -> String {
    match summary.gpus.iter().all(|other| other.host == gpu.host) {
        true => gpu.name.clone(),
        false => format!("{} {}", gpu.host.split('.').next().unwrap_or_default(), gpu.name),
    }
}

fn ranks_of(summary: &Summary, gpu: &GpuRow) -> String {
    let infos = gpu.processes.iter().map(|&process| &summary.overview.processes[process].0);
    runs_of(&infos.filter_map(|info| info.rank).collect())
}
