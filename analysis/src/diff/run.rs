//! One side of a comparison.

use crate::schema::{Process, Report, Status};
use anyhow::{Result, ensure};

/// A report, made from a trace or read from a file.
pub struct Run {
    /// As messages call it.
    pub(super) name: String,
    pub(super) report: Report,
}

impl Run {
    /// An empty one is refused, or a run that traced nothing would pass as no slower.
    pub fn new(name: String, report: Report) -> Result<Self> {
        ensure!(
            !report.kernels.is_empty() || !report.ranges.is_empty(),
            "{name} has no kernel or range to compare: see its report, and check any filters"
        );
        Ok(Self { name, report })
    }
}

impl Report {
    /// Whether no process left out this `--trace` name. A later pass of `--multi-pass` names none.
    pub(super) fn traces(&self, kind: &str) -> bool {
        let has = |process: &Process| process.traced.iter().any(|name| name == kind);
        self.processes.iter().all(|process| process.traced.is_empty() || has(process))
    }

    pub(super) fn gpu_ns(&self) -> f64 {
        self.kernels.iter().map(|kernel| kernel.times.total_ns as f64).sum()
    }

    pub(super) fn count_processes(&self, statuses: &[Status]) -> u64 {
        self.processes.iter().filter(|process| statuses.contains(&process.status)).count() as u64
    }
}
