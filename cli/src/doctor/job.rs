//! The small job: this very program, run under `record`, and what its trace shows.

use super::Finding;
use super::workload::{FILLS, KERNELS};
use crate::libraries;
use crate::text::{counted, duration, grouped};
use anyhow::Result;
use ringtrace_launch::variable::{DELAY, DURATION, MAX_SIZE, ON_FULL, PAUSED};
use ringtrace_trace::{Kind, Trace, View};
use std::path::Path;
use std::process::{Command, Output, Stdio};

const OTHER_PROFILERS: &str = "unset any other profiler's HSA_TOOLS_LIB, LD_PRELOAD and \
                               ROCP_TOOL_LIBRARIES; failing that, this ROCm needs a newer ringtrace";

/// The two ways in which ringtrace can see a queue's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queues {
    Plain,
    Intercept,
}

impl Queues {
    const VARIABLE: &str = "RINGTRACE_QUEUES";

    /// The kind that this environment asks for.
    pub(super) fn chosen() -> Self {
        let is_intercept = std::env::var_os(Self::VARIABLE).is_some_and(|it| it == "intercept");
        if is_intercept { Self::Intercept } else { Self::Plain }
    }

    pub(super) fn other(self) -> Self {
        match self {
            Self::Plain => Self::Intercept,
            Self::Intercept => Self::Plain,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Intercept => "intercept",
        }
    }
}

pub(super) struct Job {
    pub(super) finding: Finding,
    /// What it showed to be amiss with the HIP that it ran on.
    pub(super) hip_fault: Option<HipFault>,
    pub(super) stderr: String,
}

#[derive(Clone, Copy)]
pub(super) enum HipFault {
    DoesNotRun,
    NotTraced,
    CallsNotTraced,
}

impl HipFault {
    /// The finding for the HIP at `path`, which loads.
    pub(super) fn finding(self, path: &Path) -> Finding {
        let path = path.display();
        let remedy = "see the small job";
        match self {
            Self::DoesNotRun => Finding::broken(format!("{path} fails even untraced"), remedy),
            Self::NotTraced => Finding::broken(format!("{path} cannot be traced"), remedy),
            Self::CallsNotTraced => Finding::limited(
                format!("{path} has its kernels traced, but not its calls"),
                remedy,
            ),
        }
    }
}

impl Job {
    pub(super) fn not_run(finding: Finding) -> Self {
        Self { finding, hip_fault: None, stderr: String::new() }
    }

    pub(super) fn run(hip: &Path, soft_gpu: bool, queues: Queues) -> Self {
        Self::try_to_run(hip, soft_gpu, queues).unwrap_or_else(|error| {
            let remedy = "set TMPDIR and XDG_CACHE_HOME to folders that you can write";
            Self::not_run(Finding::broken(format!("{error:#}"), remedy))
        })
    }

    /// Whether it runs, so that the other kind of queue is worth a try.
    pub(super) fn has_run(&self) -> bool {
        !matches!(self.finding, Finding::NotTried(_))
            && !matches!(self.hip_fault, Some(HipFault::DoesNotRun))
    }

    /// Runs it again on `queues`, the kind that was not chosen. If only that works, it becomes this
    /// job's remedy.
    pub(super) fn try_other(&mut self, hip: &Path, soft_gpu: bool, queues: Queues) -> Finding {
        let setting = format!("{}={}", Queues::VARIABLE, queues.name());
        if let Finding::Broken(found, _) = Self::run(hip, soft_gpu, queues).finding {
            let remedy = match queues {
                Queues::Plain => "keep RINGTRACE_QUEUES=intercept",
                Queues::Intercept => "counters and thread trace need these, so do not rely on them",
            };
            let remedy = format!("{remedy}, and please report it with `ringtrace doctor --json`");
            return Finding::Limited(format!("with {setting}, {found}"), remedy);
        }
        if let Finding::Broken(_, remedy) = &mut self.finding {
            *remedy = format!("set {setting}, with which it works. Also, {remedy}");
        }
        Finding::Works(format!("every kernel of the job is traced with {setting}"))
    }

    fn try_to_run(hip: &Path, soft_gpu: bool, queues: Queues) -> Result<Self> {
        let program = std::env::current_exe()?;
        let folder = tempfile::tempdir()?;
        let as_job = |command: &mut Command| {
            command.args(["doctor", "--job"]).arg(hip).stdin(Stdio::null()).output()
        };
        let mut record = Command::new(&program);
        record.env(Queues::VARIABLE, queues.name());
        for name in [PAUSED, DELAY, DURATION, MAX_SIZE, ON_FULL] {
            record.env_remove(name);
        }
        record
            .args(["record", "--trace", "kernel,copy,hip"])
            .args(soft_gpu.then_some("--soft-gpu"));
        let traced = as_job(record.arg("-o").arg(folder.path()).arg("--").arg(&program))?;
        let (finding, hip_fault) = if traced.status.success() {
            Tally::of(folder.path())?.judge()
        } else {
            let mut untraced = Command::new(&program);
            if soft_gpu {
                untraced.env("LD_PRELOAD", libraries::SOFT_GPU.unpack()?);
            }
            judge_failure(&traced, &as_job(&mut untraced)?)
        };
        Ok(Self { finding, hip_fault, stderr: String::from_utf8_lossy(&traced.stderr).into() })
    }
}

fn judge_failure(traced: &Output, untraced: &Output) -> (Finding, Option<HipFault>) {
    let cause = |output: &Output| {
        let said = String::from_utf8_lossy(&output.stderr);
        let first = said.lines().next().unwrap_or("it said nothing");
        format!("({}): {}", output.status, first.trim_start_matches("ringtrace: "))
    };
    if untraced.status.success() {
        let found = format!("it runs untraced, but failed under `record` {}", cause(traced));
        let remedy = "fix what that names, if anything. Otherwise the fault is ringtrace's: \
                      please report it, with the output of `ringtrace doctor --json`";
        (Finding::broken(found, remedy), Some(HipFault::NotTraced))
    } else {
        let found = format!("it fails even untraced {}", cause(untraced));
        let remedy = "check `rocminfo` and any *_VISIBLE_DEVICES variable";
        (Finding::broken(found, remedy), Some(HipFault::DoesNotRun))
    }
}

/// What the job's trace holds.
#[derive(Default)]
struct Tally {
    calls: u64,
    copies: u64,
    /// Those that have times.
    kernels: u64,
    kernel_ns: u64,
    repaired: u64,
    gpu: String,
    warnings: Vec<String>,
}

impl Tally {
    fn of(trace: &Path) -> Result<Self> {
        let mut tally = Self::default();
        for process in Trace::open(trace)?.processes() {
            let process = process?;
            tally.warnings.extend(process.warnings().map(String::from));
            process.for_each(|record| {
                tally.calls += u64::from(record.kind() == Kind::HIP_API);
                tally.copies += u64::from(record.kind() == Kind::MEMORY_COPY);
                if let View::Dispatch(kernel) = record.view()
                    && let Some((times, agent)) = kernel.times.zip(kernel.agent)
                {
                    tally.kernels += 1;
                    tally.kernel_ns += times.duration_ns();
                    tally.repaired += u64::from(times.repaired);
                    tally.gpu.clone_from(&agent.product);
                }
            })?;
        }
        Ok(tally)
    }

    fn judge(&self) -> (Finding, Option<HipFault>) {
        let Self { calls, copies, kernels, kernel_ns, repaired, .. } = *self;
        let [calls_text, kernels_text] = [counted(calls, "HIP call"), counted(kernels, "kernel")];
        let mut found = format!("traced {calls_text}, {copies} of its copies and {kernels_text}");
        if kernels < KERNELS {
            found += &format!(" of the {} that it ran", grouped(KERNELS));
        } else {
            found += &format!(" ({}), with a deep queue, on {}", duration(kernel_ns), self.gpu);
        }
        if repaired > 0 {
            found += &format!("; {} moved to fit the host's clock", grouped(repaired));
        }
        for warning in &self.warnings {
            found += &format!("; {warning}");
        }
        if kernels < KERNELS {
            (Finding::broken(found, OTHER_PROFILERS), Some(HipFault::NotTraced))
        } else if calls < FILLS {
            (Finding::limited(found, OTHER_PROFILERS), Some(HipFault::CallsNotTraced))
        } else if !self.warnings.is_empty() {
            (Finding::limited(found, "see each warning"), None)
        } else {
            (Finding::Works(found), None)
        }
    }
}
