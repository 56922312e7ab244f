//! A *snapshot* is some seconds of a run, saved as a trace of their own under `snapshots/` in the
//! run's folder. `docs/spikes.md` is the manual.

mod spikes;
mod watcher;

pub use watcher::{Outcome, Trigger, Watcher};

use crate::filter::{Filter, Selection};
use crate::intervals::Interval;
use crate::observer::Observer;
use anyhow::{Context, Result, ensure};
use chrono::{Local, TimeZone};
use ringtrace_trace::SaveError;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The folder of a run's snapshots, within its own.
const FOLDER: &str = "snapshots";

/// Saves the last `last_ns` of the trace in `folder`. Returns the new trace's folder.
pub fn save_last(folder: &Path, last_ns: u64, observer: &dyn Observer) -> Result<PathBuf> {
    let trace = crate::overview::open(folder)?;
    let filter = Filter::default();
    let selection = filter.select(&trace, observer)?;
    let end_ns = selection.span_ns.1;
    let draft = Draft::new(folder)?;
    // A live trace may have grown since it was indexed, and nothing newer is left out.
    let records = draft.fill(&selection, (end_ns.saturating_sub(last_ns), u64::MAX), u64::MAX);
    ensure!(
        records.context("did not save a snapshot")? != 0,
        "{} has no records yet",
        folder.display()
    );
    draft.publish(selection.clock.unix_ns(end_ns).unwrap_or(0), "manual")
}

/// A snapshot in the making. It is deleted unless it is published.
struct Draft {
    parent: PathBuf,
    folder: TempDir,
}

impl Draft {
    fn new(run: &Path) -> Result<Self> {
        let parent = run.join(FOLDER);
        let folder = fs::create_dir_all(&parent)
            .and_then(|()| {
                // As open to others as the run itself.
                let permissions = parent.metadata()?.permissions();
                tempfile::Builder::new()
                    .prefix(".partial")
                    .permissions(permissions)
                    .tempdir_in(&parent)
            })
            .with_context(|| format!("cannot write in {}", parent.display()))?;
        Ok(Self { parent, folder })
    }

    /// Saves a time on the common clock, and returns its count of records.
    fn fill(
        &self,
        selection: &Selection<'_>,
        times: Interval,
        max_bytes: u64,
    ) -> Result<u64, SaveError> {
        let mut bytes_left = max_bytes;
        let mut records = 0;
        for selected in selection.processes() {
            let selected = selected?;
            let own = |ns: u64| ns.saturating_sub(selected.job_ns(0));
            let times = (own(times.0), own(times.1));
            records += selected.process.save_part(self.folder.path(), times, &mut bytes_left)?;
            selection.observer.advance(selected.process.record_count());
            for damage in selected.process.damage() {
                selection.observer.warn(&format!("the snapshot may lack records: {damage}"));
            }
        }
        Ok(records)
    }

    /// Gives it a name such as `20260301-140307.250-decode_step`, in local time.
    fn publish(mut self, unix_ns: i64, label: &str) -> Result<PathBuf> {
        const MAX_LABEL: usize = 40;
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let label: String = label.chars().take(MAX_LABEL).map(safe).collect();
        let name =
            format!("{}-{label}", Local.timestamp_nanos(unix_ns).format("%Y%m%d-%H%M%S%.3f"));
        let mut path = self.parent.join(&name);
        let mut number = 1;
        while path.exists() {
            number += 1;
            path = self.parent.join(format!("{name}.{number}"));
        }
        fs::rename(self.folder.path(), &path)
            .with_context(|| format!("cannot make {}", path.display()))?;
        self.folder.disable_cleanup(true);
        Ok(path)
    }
}
