//! One side of a comparison: the part of `report --json` that it needs, from a trace or a file.

use crate::report::{self, Summary};
use anyhow::{Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Run {
    /// As messages call it.
    #[serde(skip)]
    pub(super) name: String,
    pub(super) kernels: Vec<Kernel>,
    pub(super) ranges: Vec<Region>,
    pub(super) graphs: Vec<Region>,
    pub(super) copies: Vec<Copies>,
    pub(super) blocking_calls: BlockingCalls,
    pub(super) gpus: Vec<Memory>,
    pub(super) host_memory: Vec<Memory>,
    pub(super) processes: Vec<Process>,
    pub(super) unfinished_count: u64,
    pub(super) dropped: u64,
    pub(super) partial: bool,
    pub(super) filters: Vec<String>,
    pub(super) notes: Vec<String>,
}

/// The durations of a kernel, a shape of one, a range or a graph.
#[derive(Deserialize)]
pub struct Times {
    pub calls: u64,
    #[serde(default)]
    untimed: u64,
    pub total_ns: u64,
    pub(super) p50_ns: u64,
    pub(super) p99_ns: u64,
    pub(super) max_ns: u64,
    pub(super) percentiles_ns: Vec<u64>,
}

impl Times {
    pub(super) fn timed(&self) -> u64 {
        self.calls.saturating_sub(self.untimed)
    }
}

#[derive(Deserialize)]
pub(super) struct Kernel {
    pub(super) symbol: String,
    pub(super) collective: bool,
    pub(super) shapes: Vec<Shape>,
    #[serde(flatten)]
    pub(super) times: Times,
}

#[derive(Deserialize)]
pub(super) struct Shape {
    pub(super) grid: [u32; 3],
    pub(super) workgroup: [u32; 3],
    #[serde(flatten)]
    pub(super) times: Times,
}

#[derive(Deserialize)]
pub(super) struct Region {
    pub(super) name: String,
    pub(super) group: String,
    pub(super) gpu_ns: u64,
    #[serde(flatten)]
    pub(super) times: Times,
}

#[derive(Deserialize)]
pub(super) struct Copies {
    pub(super) direction: String,
    pub(super) calls: u64,
    pub(super) bytes: u64,
}

#[derive(Deserialize)]
pub(super) struct BlockingCalls {
    pub(super) copies: u64,
    pub(super) synchronizations: u64,
}

#[derive(Deserialize)]
pub(super) struct Memory {
    pub(super) peak_bytes: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct Process {
    pub(super) status: String,
    pub(super) traced: Vec<String>,
}

impl Run {
    pub fn of(summary: &Summary) -> Result<Self> {
        Ok(serde_json::from_value(report::as_json(summary))?)
    }

    /// An empty one is refused, or a run that traced nothing would pass as no slower.
    pub fn named(self, name: String) -> Result<Self> {
        ensure!(
            !self.kernels.is_empty() || !self.ranges.is_empty(),
            "{name} has no kernel or range to compare: see its report, and check any filters"
        );
        Ok(Self { name, ..self })
    }

    /// Whether no process left out this `--trace` name. A later pass of `--multi-pass` names none.
    pub(super) fn traces(&self, kind: &str) -> bool {
        let has = |process: &Process| process.traced.iter().any(|name| name == kind);
        self.processes.iter().all(|process| process.traced.is_empty() || has(process))
    }

    pub(super) fn gpu_ns(&self) -> f64 {
        self.kernels.iter().map(|kernel| kernel.times.total_ns as f64).sum()
    }
}
