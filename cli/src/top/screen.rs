//! One frame of `top`. Every name passes through [`escaped`].

use crate::report::pictures::{bar, level};
use crate::text::{counted, duration, escaped, grouped, percent, shortened};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Cell, Paragraph, Row, Table};
use ringtrace_analysis::live::{Frame, RECENT_SECONDS, Tally};
use ringtrace_analysis::moment::time_of_day;
use std::path::Path;

const MAX_WAITING: usize = 3;
const FIGURE_COLUMNS: u16 = 10;

pub(super) fn draw(screen: &mut ratatui::Frame<'_>, folder: &Path, frame: &Frame) {
    let headlines = headlines(folder, frame);
    let height = screen.area().height;
    // A table has its title and an empty line, and leaves the others their share.
    let rows = |count: usize, part: u16| match count {
        0 => 0,
        _ => u16::try_from(count + 2).unwrap_or(u16::MAX).min(height / part),
    };
    let [top, gpus, kernels, ranges] = Layout::vertical([
        Length(headlines.len() as u16 + 1),
        Length(rows(frame.gpus.len(), 2)),
        Fill(1),
        Length(rows(frame.ranges.len(), 4)),
    ])
    .areas(screen.area());
    screen.render_widget(Paragraph::new(headlines), top);
    screen.render_widget(gpu_table(frame, gpus), gpus);
    let kernels = Rect { height: kernels.height.saturating_sub(1), ..kernels };
    screen.render_widget(tally_table("Kernel", &frame.kernels, kernels), kernels);
    screen.render_widget(tally_table("Range", &frame.ranges, ranges), ranges);
}

fn headlines(folder: &Path, frame: &Frame) -> Vec<Line<'static>> {
    let states = [(frame.running, "running"), (frame.dormant, "dormant"), (frame.ended, "ended")];
    let states = states.iter().filter(|(count, _)| *count != 0);
    let mut states: Vec<_> =
        states.map(|(count, state)| format!("{} {state}", grouped(*count))).collect();
    if states.is_empty() {
        states.push("none has used a GPU yet".into());
    }
    let title = format!(
        "The {RECENT_SECONDS} s to {}; q quits; {}",
        time_of_day(frame.unix_ns as i64),
        escaped(&folder.to_string_lossy())
    );
    let status = format!(
        "Processes: {}. Dropped: {}. Held up by ringtrace: {}.",
        states.join(", "),
        grouped(frame.dropped),
        duration(frame.held_up_ns)
    );
    let is_troubled = frame.dropped != 0 || frame.held_up_ns != 0;
    let mut lines = vec![
        Line::from(title).bold(),
        if is_troubled { Line::from(status).yellow() } else { status.into() },
    ];
    if frame.simulated {
        lines.push(
            Line::from("Kernel times are simulated: this is ringtrace's software GPU.").dim(),
        );
    }
    for waiting in frame.waiting.iter().take(MAX_WAITING) {
        let text = format!(
            "Unfinished: {} of {}, the oldest for {}: {}",
            counted(waiting.count as u64, "kernel"),
            waiting.process,
            duration(waiting.age_ns),
            escaped(&waiting.kernel)
        );
        lines.push(Line::from(text).red());
    }
    lines
}

fn figure(text: String) -> Cell<'static> {
    Line::from(text).right_aligned().into()
}

fn gpu_table(frame: &Frame, area: Rect) -> Table<'static> {
    let name_columns = frame.gpus.iter().map(|gpu| gpu.name.len()).max().unwrap_or(0) as u16;
    let seconds = usize::from(area.width.saturating_sub(name_columns + 19));
    let rows = frame.gpus.iter().map(|gpu| {
        let history = &gpu.history[gpu.history.len().saturating_sub(seconds)..];
        Row::new([
            Cell::from(gpu.name.clone()),
            figure(percent(gpu.busy_share)),
            Cell::from(bar(gpu.busy_share)).cyan(),
            Cell::from(history.iter().map(|&share| level(share as f32)).collect::<String>())
                .green(),
        ])
    });
    let header =
        Row::new(["GPU".into(), figure("Busy".into()), "".into(), "Second by second".into()]);
    Table::new(rows, [Length(name_columns), Length(6), Length(10), Fill(1)]).header(header.bold())
}

fn tally_table(title: &'static str, tallies: &[Tally], area: Rect) -> Table<'static> {
    let name_columns = area.width.saturating_sub(4 * (FIGURE_COLUMNS + 1));
    let rows = tallies.iter().take(area.height.into()).map(|tally| {
        Row::new([
            Cell::from(shortened(&escaped(&tally.name), name_columns.into())),
            figure(grouped(tally.calls)),
            figure(duration(tally.total_ns)),
            figure(duration(tally.total_ns / tally.calls.max(1))),
            figure(duration(tally.max_ns)),
        ])
    });
    let titles = ["Calls", "Total", "Mean", "Longest"].map(|title| figure(title.into()));
    let header = Row::new([Cell::from(title)].into_iter().chain(titles));
    Table::new(rows, [Fill(1)].into_iter().chain([Length(FIGURE_COLUMNS); 4])).header(header.bold())
}
