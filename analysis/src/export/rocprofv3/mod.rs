//! The files that rocprofv3 leaves, under its names. `docs/rocprofv3.md` describes them.

pub(super) mod kinds;
pub(super) mod launches;
pub(super) mod style;
mod summary;

pub use style::Style;
pub use summary::{Summary, Unit};

use super::staging::Staging;
use super::{att, csv, interrupt, json, perfetto, sqlite};
use crate::filter::{Filter, Selection};
use crate::observer::Observer;
use anyhow::{Context, Result};
use ringtrace_trace::{ProcessInfo, Status, Trace};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// What to write for each process.
#[derive(Default)]
pub struct Request {
    /// It applies to all the files.
    pub style: Style,
    /// `kernel_trace.csv` and the like.
    pub csv: bool,
    /// `results.json`
    pub json: bool,
    /// `results.pftrace`
    pub pftrace: bool,
    /// `results.db`
    pub rocpd: bool,
    /// `*.att`, and their code objects.
    pub thread_traces: bool,
    /// Tables of statistics, as text.
    pub summary: Option<Summary>,
}

/// The processes of a trace, by the *prefix* of their files: a path to which `_results.db` and the
/// like are appended.
pub struct Outputs {
    folder: PathBuf,
    trace: Trace,
    /// The ids of the processes that have ended, and have something to show.
    by_prefix: BTreeMap<PathBuf, Vec<u64>>,
    /// Those that have not ended, and so get no files.
    pub running: Vec<ProcessInfo>,
}

/// What was done for one prefix.
pub struct Written {
    /// The new files.
    pub files: Vec<PathBuf>,
    /// The new names of the files that were in their places.
    pub backups: Vec<PathBuf>,
    /// The summary, unless it is one of the files.
    pub summary: String,
}

impl Outputs {
    /// `prefix_of` gives `None` for a process to leave out. It also gets all processes of the trace.
    pub fn find(
        folder: &Path,
        style: &Style,
        prefix_of: impl Fn(&ProcessInfo, &[&ProcessInfo]) -> Option<PathBuf>,
    ) -> Result<Self> {
        let trace = crate::overview::open(folder)?;
        let all: Vec<_> = trace.files().iter().map(|files| files.info()).collect();
        let mut by_prefix = BTreeMap::<_, Vec<_>>::new();
        let mut running = Vec::new();
        for files in trace.files() {
            let Some(prefix) = prefix_of(files.info(), &all) else { continue };
            let process = files.load()?;
            if process.status() == Status::Running {
                running.push(files.info().clone());
            } else if style.shows_any_of(&process)? {
                by_prefix.entry(prefix).or_default().push(files.info().id);
            }
        }
        Ok(Self { folder: folder.into(), trace, by_prefix, running })
    }

    /// Writes the files of each prefix in turn. Those of one appear together, once all are whole.
    pub fn write<'a>(
        &'a self,
        request: &'a Request,
        observer: &'a dyn Observer,
    ) -> impl Iterator<Item = Result<Written>> {
        self.by_prefix.iter().map(move |(prefix, ids)| {
            let filter = Filter { process_ids: ids.clone(), ..Filter::default() };
            let mut selection = filter.select(&self.trace, observer)?;
            selection.style = Some(&request.style);
            self.write_one(&selection, request, prefix)
                .with_context(|| format!("did not write {}_*", prefix.display()))
        })
    }

    fn write_one(
        &self,
        selection: &Selection<'_>,
        asked: &Request,
        prefix: &Path,
    ) -> Result<Written> {
        // Dropped last, when the staging folder is gone.
        let _signals = interrupt::Deferred::new();
        let staging = Staging::prefixed(prefix)?;
        if asked.csv {
            csv::write(selection, &staging)?;
        }
        if asked.json {
            json::write(selection, &staging.reserve("results.json")?)?;
        }
        if asked.pftrace {
            perfetto::write(selection, &staging.reserve("results.pftrace")?)?;
        }
        if asked.rocpd {
            sqlite::write(selection, &staging.reserve("results.db")?)?;
        }
        if asked.thread_traces {
            att::write(selection, &self.folder, &staging)?;
        }
        let mut text = String::new();
        if let Some(summary) = &asked.summary {
            text = summary.text(selection)?;
            if let Some(name) = &summary.file {
                fs::write(staging.reserve(format!("{name}.txt"))?, std::mem::take(&mut text))?;
            }
        }
        interrupt::check()?;
        let (files, backups) = staging.publish_prefixed(prefix)?;
        Ok(Written { files, backups, summary: text })
    }
}
