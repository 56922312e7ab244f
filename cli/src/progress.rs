//! A progress bar on stderr, for work that turns out to be long.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Work that is over sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// Counts records. It is drawn only on a terminal, and is wiped when it is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    show_at: Cell<Option<Instant>>,
}

impl Progress {
    /// `doing` is a word such as `reading`.
    pub(crate) fn new(doing: &'static str, records: u64) -> Self {
        let template = "{prefix} [{wide_bar}] {percent:>3}% of {human_len} records, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is sound");
        let bar = ProgressBar::with_draw_target(Some(records), ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.progress_chars("=> ")).with_prefix(doing);
        Self { bar, show_at: Cell::new(Some(Instant::now() + PATIENCE)) }
    }

    /// Call this for each block rather than for each record.
    pub(crate) fn advance(&self, records: u64) {
        if self.show_at.get().is_some_and(|due| Instant::now() >= due) {
            self.show_at.set(None);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(records);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
