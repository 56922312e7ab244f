//! HIP's calls by function, with their failures.

use ringtrace_trace::{Kind, Process};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// `hipErrorOutOfMemory`.
pub(super) const OUT_OF_MEMORY: i64 = 2;
/// `hipErrorNotReady`, which is a query's ordinary answer.
const NOT_READY: i64 = 600;
/// HIP's errors are all below this. A larger result is a pointer.
const ERROR_LIMIT: i64 = 10_000;

/// What a function does, as far as the report cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It waits for the GPU.
    Wait,
    /// It asks whether the GPU is done, as a program that spins does.
    Query,
    BlockingCopy,
    AsyncCopy,
    Launch,
    Allocate,
    /// It frees, pins or unpins memory.
    Release,
    /// Its result is not its own status.
    NoStatus,
    Other,
}

impl Role {
    pub(crate) fn of(name: &str) -> Self {
        let begins = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if begins(&["hipMemcpy", "hipDrvMemcpy"]) {
            if name.contains("Async") { Self::AsyncCopy } else { Self::BlockingCopy }
        } else if name.contains("Synchronize") {
            Self::Wait
        } else if begins(&["hipStreamQuery", "hipEventQuery"]) {
            Self::Query
        } else if name.contains("Launch") {
            Self::Launch
        } else if begins(&["hipMalloc", "hipExtMalloc", "hipHostMalloc", "hipHostAlloc"])
            || begins(&["hipExtHostAlloc", "hipMemAlloc", "hipMemCreate"])
        {
            Self::Allocate
        } else if begins(&["hipFree", "hipHostFree", "hipMemRelease"])
            || begins(&["hipHostRegister", "hipHostUnregister"])
        {
            Self::Release
        } else if name.contains("LastError") || name == "hipGetStreamDeviceId" {
            Self::NoStatus
        } else {
            Self::Other
        }
    }
}

/// One of a process's HIP functions.
pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) role: Role,
    /// Which of its recorded arguments is a size in bytes.
    pub(super) size_argument: Option<usize>,
}

/// By operation.
pub(super) fn functions(process: &Process) -> Vec<Function<'_>> {
    let Some(kind) = process.catalog().kind(Kind::HIP_API) else { return Vec::new() };
    let is_size = |name: &String| matches!(name.as_str(), "size" | "sizeBytes" | "ByteCount");
    let functions = kind.operations.iter().map(|operation| Function {
        name: &operation.name,
        role: Role::of(&operation.name),
        size_argument: operation.recorded_arguments.iter().position(is_size),
    });
    functions.collect()
}

#[inline]
pub(super) fn is_error(result: i64) -> bool {
    (1..ERROR_LIMIT).contains(&result) && result != NOT_READY
}

/// Some calls of one function.
#[derive(Clone, Copy, Default)]
pub struct CallSum {
    pub calls: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    /// Those that are known to have failed.
    pub failed: u64,
    /// Those whose result HIP's route does not show.
    pub without_result: u64,
    /// The lowest of the errors that were returned.
    pub error: Option<i64>,
}

impl CallSum {
    pub(super) fn add_error(&mut self, error: i64) {
        self.merge(&Self { failed: 1, error: Some(error), ..Self::default() });
    }

    fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.failed += other.failed;
        self.without_result += other.without_result;
        self.error = self.error.into_iter().chain(other.error).min();
    }
}

/// The calls of all processes.
#[derive(Default)]
pub struct Calls(BTreeMap<String, CallSum>);

impl Calls {
    pub(super) fn add(&mut self, name: &str, sum: &CallSum) {
        if sum.calls != 0 || sum.failed != 0 {
            self.0.entry(name.into()).or_default().merge(sum);
        }
    }

    /// By total time, the longest first.
    pub fn rows(&self) -> Vec<(&str, CallSum)> {
        let mut rows: Vec<_> = self.0.iter().map(|(name, sum)| (name.as_str(), *sum)).collect();
        rows.sort_by_key(|(_, sum)| Reverse(sum.total_ns));
        rows
    }

    pub(super) fn count(&self, role: Role) -> u64 {
        self.0.iter().filter(|(name, _)| Role::of(name) == role).map(|(_, sum)| sum.calls).sum()
    }
}
