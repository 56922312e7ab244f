//! What `report --json` prints, and `diff` reads back as a baseline. `docs/report.md` explains
//! each key.
//!
//! This is a stable interface: keys are added and never removed. A key that is added after a
//! release needs `#[serde(default)]`, so that older baselines still load.

#![allow(missing_docs)]

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub verdict: Option<Bound>,
    pub conclusion: String,
    pub split: Option<Split>,
    pub findings: Vec<Finding>,
    pub start_up_ns: Option<u64>,
    pub start_unix_ns: Option<i64>,
    pub calls: Vec<Call>,
    pub held_memory: Vec<Holding>,
    pub failed_allocations: Vec<FailedAllocation>,
    pub sites: Vec<Site>,
    pub without_site: Option<SiteFigures>,
    pub complete: bool,
    pub simulated: bool,
    pub dropped: u64,
    pub waited_ns: u64,
    pub untimed: u64,
    pub repaired: u64,
    pub records: BTreeMap<String, u64>,
    pub kernels: Vec<Kernel>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub gpus: Vec<Gpu>,
    pub gaps: Vec<Gap>,
    pub ranges: Vec<Region>,
    pub graphs: Vec<Region>,
    pub collectives: Collectives,
    pub launch_delay: LaunchDelay,
    pub windows: Vec<Window>,
    pub window_count: usize,
    pub partial: bool,
    pub filters: Vec<String>,
    pub unranged_gpu_ns: u64,
    pub blocking_calls: BlockingCalls,
    pub copies: Vec<Copies>,
    pub tool_records: Vec<ToolRecords>,
    pub host_memory: Vec<HostMemory>,
    pub ranks: Vec<Rank>,
    pub slowest_rank: Option<SlowestRank>,
    pub collective_calls: Vec<CollectiveCalls>,
    pub last_rank: Option<LastRank>,
    pub hang: Option<Hang>,
    pub faults: Vec<Fault>,
    pub threads: Vec<Thread>,
    pub unfinished: Vec<Unfinished>,
    pub unfinished_count: u64,
    pub processes: Vec<Process>,
    pub runtimes: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    pub damage: Vec<String>,
    pub notes: Vec<String>,
}

/// What takes most of the GPUs' time.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Kernels,
    Collectives,
    Copies,
    Host,
}

#[derive(Serialize, Deserialize)]
pub struct Split {
    pub total_ns: u64,
    pub kernels_ns: u64,
    pub collectives_ns: u64,
    pub copies_ns: u64,
    pub host_ns: u64,
    pub stream_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub at_stake_ns: Option<u64>,
    pub text: String,
    pub remedy: String,
    pub site: Option<Line>,
}

/// The user's innermost line in a call stack. Where no line is known, `file` is the binary.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: Option<u32>,
    pub function: String,
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    #[serde(flatten)]
    pub line: Line,
    #[serde(flatten)]
    pub figures: SiteFigures,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SiteFigures {
    /// The kernels, timed or not.
    pub calls: u64,
    pub gpu_ns: u64,
    /// Those that no kernel made.
    pub copies: u64,
    pub copy_ns: u64,
    /// The calls that block until the GPU is done.
    pub waits: u64,
    pub wait_ns: u64,
    /// When the last kernel was launched.
    pub held_bytes: u64,
    pub growth: Option<Growth>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    OutOfMemory,
    /// For a reason that HIP does not show.
    FailedAllocations,
    MemoryGrowth,
    Waits,
    /// Those that block the host.
    Copies,
    ExposedCopies,
    Allocations,
    ShortKernels,
    ModuleLoads,
    Collectives,
    /// One that a later release adds.
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    pub failed: u64,
    pub without_result: u64,
    pub error: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Holding {
    pub range: Option<String>,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub gpu_index: Option<u32>,
    pub bytes: u64,
    pub at_peak_bytes: u64,
    pub growth: Option<Growth>,
}

/// What was allocated after start-up, and was still held when the last kernel was launched.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Growth {
    pub bytes: u64,
    /// The instances of the range that added to it or, outside any range, the allocations.
    pub steps: u64,
}

#[derive(Serialize, Deserialize)]
pub struct FailedAllocation {
    pub name: String,
    pub range: Option<String>,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub calls: u64,
    pub at_ns: u64,
    pub error: Option<i64>,
    pub bytes: Option<u64>,
    pub held_bytes: u64,
    pub held: Vec<Held>,
    pub site: Option<Line>,
}

#[derive(Serialize, Deserialize)]
pub struct Held {
    pub range: Option<String>,
    pub gpu_index: Option<u32>,
    pub bytes: u64,
}

/// The durations of a kernel, a shape of one, a range or a graph.
#[derive(Serialize, Deserialize)]
pub struct Times {
    pub calls: u64,
    /// Those of `calls` that have no duration. Only a kernel has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untimed: Option<u64>,
    pub total_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    pub percentiles_ns: Vec<u64>,
}

impl Times {
    pub fn timed(&self) -> u64 {
        self.calls.saturating_sub(self.untimed.unwrap_or(0))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub symbol: String,
    pub collective: bool,
    pub counters: BTreeMap<String, Counter>,
    pub shapes: Vec<Shape>,
    #[serde(flatten)]
    pub times: Times,
}

/// A total or mean that is not finite is null.
#[derive(Serialize, Deserialize)]
pub struct Counter {
    pub calls: u64,
    pub total: Option<f64>,
    pub mean: Option<f64>,
    pub doubt: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    pub host: String,
    pub node: u32,
    pub product: String,
    pub ranks: BTreeSet<u32>,
    pub pids: Vec<u32>,
    pub busy_ns: u64,
    pub busy_share: f64,
    pub recorded_ns: u64,
    pub copy_ns: u64,
    pub collective_ns: u64,
    pub exposed_ns: u64,
    pub peak_bytes: Option<u64>,
    pub estimated: bool,
    pub split: Split,
}

#[derive(Serialize, Deserialize)]
pub struct Gap {
    pub gpu: String,
    pub host: String,
    pub at_ns: u64,
    pub duration_ns: u64,
    pub copy_ns: u64,
    pub waited_ns: u64,
    pub start_up: bool,
    pub queued_ns: Option<u64>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub thread: Option<u32>,
    pub range: Option<String>,
    pub call: Option<GapCall>,
    pub site: Option<Line>,
}

#[derive(Serialize, Deserialize)]
pub struct GapCall {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub site: Option<Line>,
}

/// A group of ranges, or a graph.
#[derive(Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub group: String,
    pub unclosed: u64,
    pub gpu_ns: u64,
    pub slowest: Vec<Instance>,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub at_ns: u64,
    pub duration_ns: Option<u64>,
    pub gpu_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Collectives {
    pub total_ns: u64,
    pub exposed_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct LaunchDelay {
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Window {
    pub at_ns: u64,
    pub duration_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct BlockingCalls {
    pub copies: u64,
    pub synchronizations: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Copies {
    pub direction: String,
    pub calls: u64,
    pub bytes: u64,
    pub total_ns: u64,
    pub bytes_per_second: Option<u64>,
    pub by_kernels: u64,
    pub by_kernels_ns: u64,
}

#[derive(Serialize, Deserialize)]
pub struct HostMemory {
    pub host: String,
    pub peak_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub rank: u32,
    pub compute_ns: u64,
    pub collective_ns: u64,
    pub elapsed_ns: u64,
    pub in_collective: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SlowestRank {
    pub rank: Option<u32>,
    pub stands_out: bool,
    pub by: RankKey,
}

/// A key of [`Rank`], or the report's own `last_rank`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RankKey {
    CollectiveNs,
    ElapsedNs,
    LastRank,
}

#[derive(Serialize, Deserialize)]
pub struct Unfinished {
    pub name: String,
    pub symbol: String,
    pub host: String,
    pub pid: u32,
    pub thread: u32,
    pub queue: u32,
    pub submitted_ns: u64,
    pub site: Option<Line>,
    pub rank: Option<u32>,
    pub state: KernelState,
    pub behind: Option<String>,
    pub for_ns: u64,
}

/// What an unfinished kernel is doing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelState {
    Running,
    /// It runs, or waits for an event of another stream.
    FirstInQueue,
    Queued,
    /// The record of its end may be missing. Also any state that a later release adds.
    #[serde(other)]
    Unknown,
}

/// RCCL's transfers of one operation and size, on communicators of one size.
#[derive(Clone, Serialize, Deserialize)]
pub struct CollectiveCalls {
    pub operation: String,
    pub bytes: u64,
    pub rank_count: u32,
    pub calls: u64,
    pub matched: u64,
    pub total_bytes: u64,
    pub total_ns: u64,
    pub waiting_ns: Option<u64>,
    pub bus_bytes_per_second: Option<u64>,
}

/// The rank that the others waited for most.
#[derive(Clone, Serialize, Deserialize)]
pub struct LastRank {
    pub rank: u32,
    pub host: String,
    pub pid: u32,
    pub stands_out: bool,
    pub times_last: u64,
    pub collectives: u64,
    pub late_ns: u64,
    pub cost_ns: u64,
    pub doing: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hang {
    pub stalled_ns: u64,
    pub at_ns: u64,
    pub aborted: bool,
    pub cause: HangCause,
    pub culprit_ranks: BTreeSet<u32>,
    pub waiting_ranks: BTreeSet<u32>,
    pub operation: Option<String>,
    pub sequence: Option<u64>,
    pub site: Option<Line>,
    pub culprit_site: Option<Line>,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HangCause {
    NeverLaunched,
    StuckKernel,
    Disagreement,
    Died,
    Deadlock,
    /// Also any cause that a later release adds.
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub thread: u32,
    pub ranges: Vec<String>,
    pub calls: Vec<OpenCall>,
}

#[derive(Serialize, Deserialize)]
pub struct OpenCall {
    pub name: String,
    pub for_ns: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    pub kind: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub gpu_index: Option<u32>,
    pub at_ns: u64,
    pub address: Option<u64>,
    pub reason: String,
    pub running: Vec<String>,
    pub kernels: Vec<FaultKernel>,
    pub allocation: Option<FaultAllocation>,
    pub text: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FaultKernel {
    pub name: String,
    pub symbol: String,
    pub ranges: Vec<String>,
    pub site: Option<Line>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FaultAllocation {
    pub address: u64,
    pub bytes: u64,
    pub offset: i64,
    pub range: Option<String>,
    pub site: Option<Line>,
    pub since_free_ns: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub run: String,
    pub command: Vec<String>,
    pub traced: Vec<String>,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exited,
    Running,
    Recovered,
    TailMissing,
    Deleted,
    Snapshot,
    /// Also any status that a later release adds.
    #[serde(other)]
    Unreadable,
}

/// The records of one operation of a kind that a tracer registered.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolRecords {
    pub kind: String,
    pub operation: String,
    pub records: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    pub fields: BTreeMap<String, FieldSummary>,
}

/// Of the finite values of a field that is a number.
#[derive(Clone, Serialize, Deserialize)]
pub struct FieldSummary {
    pub min: f64,
    pub mean: Option<f64>,
    pub max: f64,
}
