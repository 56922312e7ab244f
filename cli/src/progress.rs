//! A progress bar on stderr, for work that turns out to be long.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use ringtrace_analysis::Observer;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

/// Work that is over sooner shows no bar.
const DELAY: Duration = Duration::from_millis(300);

/// Counts records. It is drawn only on a terminal, and is wiped when it is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    show_at: Instant,
}

impl Progress {
    /// `doing` is a word such as `reading`.
    pub(crate) fn new(doing: &'static str) -> Self {
        let template = "{prefix} [{wide_bar}] {percent:>3}% of {human_len} records, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is sound");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style.progress_chars("=> ")).with_prefix(doing);
        Self { bar, show_at: Instant::now() + DELAY }
    }

    /// Wipes the bar, so that something else can be printed.
    pub(crate) fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for Progress {
    fn start(&self, records: u64) {
        self.bar.reset();
        self.bar.set_length(records);
    }

    fn advance(&self, records: u64) {
        if self.bar.is_hidden() && Instant::now() >= self.show_at && stderr().is_terminal() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(records);
    }

    fn warn(&self, message: &str) {
        self.bar.suspend(|| crate::say(message));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
