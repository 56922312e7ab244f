//! Who wrote a segment.

use crate::varint::{Input, Put};
use crate::{os, secrets};
use ringtrace_records::clock::{self, TickSource};
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A command line is cut to this many arguments, and to this many bytes.
const MAX_ARGUMENTS: usize = 1024;
const MAX_COMMAND_BYTES: usize = 64 << 10;

/// A file's name holds neither more variables nor a longer one.
const MAX_VARIABLES: usize = 64;
const MAX_VARIABLE_BYTES: usize = 1024;

/// What every segment says of its process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessInfo {
    /// Tells apart processes with one PID: before and after an `exec`, or in two containers.
    pub id: u64,
    /// Its PID, in its own namespace.
    pub pid: u32,
    /// Its parent's.
    pub parent_pid: u32,
    /// Its rank, if MPI, Slurm or torchrun gave it one.
    pub rank: Option<u32>,
    /// The host's name.
    pub host: String,
    /// The kernel's boot id. Processes that share it share `CLOCK_BOOTTIME`.
    pub boot_id: String,
    /// The command line, with its secrets masked.
    pub command: Vec<String>,
    /// What the processes of one run have in common.
    pub run: String,
    /// The id of the `ringtrace record` that it ran under, or nothing.
    pub launch: String,
    /// The [categories](crate::Category) that it recorded, with commas.
    pub traced: String,
    /// Those of its environment that the user named output files after, each as `NAME=VALUE`.
    pub(crate) variables: Vec<String>,
    /// Where its rings were, if they had files.
    pub ring_folder: Option<PathBuf>,
    /// The release of ringtrace that recorded it.
    pub(crate) release: String,
    pub(crate) ticks_are_tsc: bool,
    pub(crate) pid_namespace: u64,
    /// When it started, as `/proc` gives it. With the PID, it names one process of a boot.
    pub(crate) birth: u64,
}

impl ProcessInfo {
    /// Describes the calling process, under a new id.
    pub fn current() -> Self {
        let pid = std::process::id();
        let host = os::host_name();
        let run = job_from_environment();
        Self {
            id: random_id(),
            pid,
            parent_pid: std::os::unix::process::parent_id(),
            rank: rank_from_environment(),
            boot_id: os::boot_id(),
            command: command_line(),
            run: run.unwrap_or_else(|| format!("process group {} on {host}", os::process_group())),
            launch: String::new(),
            host,
            traced: String::new(),
            variables: Vec::new(),
            release: env!("CARGO_PKG_VERSION").into(),
            ring_folder: None,
            ticks_are_tsc: clock::tick_source() == TickSource::Tsc,
            pid_namespace: os::namespace("pid"),
            birth: os::birth(pid).unwrap_or(0),
        }
    }

    /// Stores variables of the environment, each given as `NAME=VALUE`, with their secrets masked.
    #[doc(hidden)]
    pub fn keep_variables(&mut self, variables: &[String]) {
        let fitting = variables.iter().filter(|it| it.len() <= MAX_VARIABLE_BYTES);
        self.variables = secrets::mask(fitting.take(MAX_VARIABLES).map(String::as_str));
    }

    /// The value of one of those.
    #[doc(hidden)]
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let Self { id, pid, parent_pid, pid_namespace, birth, ticks_are_tsc, .. } = *self;
        for number in [id, pid.into(), parent_pid.into(), pid_namespace, birth] {
            out.number(number);
        }
        out.number(ticks_are_tsc.into());
        out.optional(self.rank);
        let Self { host, boot_id, run, launch, traced, release, .. } = self;
        for text in [host, boot_id, run, launch, traced, release].iter() {
            out.text(text);
        }
        out.bytes(self.ring_folder.as_ref().map_or(&[], |path| path.as_os_str().as_bytes()));
        out.texts(&self.command);
        out.texts(&self.variables);
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut input = Input(bytes);
        let path = |bytes: &[u8]| (!bytes.is_empty()).then(|| OsStr::from_bytes(bytes).into());
        Some(Self {
            id: input.number()?,
            pid: input.small()?,
            parent_pid: input.small()?,
            pid_namespace: input.number()?,
            birth: input.number()?,
            ticks_are_tsc: input.number()? != 0,
            rank: input.optional()?,
            host: input.text()?,
            boot_id: input.text()?,
            run: input.text()?,
            launch: input.text()?,
            traced: input.text()?,
            release: input.text()?,
            ring_folder: path(input.bytes()?),
            command: input.list(MAX_ARGUMENTS, Input::text)?,
            variables: input.list(MAX_VARIABLES, Input::text).unwrap_or_default(),
        })
    }
}

fn command_line() -> Vec<String> {
    let mut line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    line.pop();
    let line = String::from_utf8_lossy(&line);
    // Masked before it is cut, since half a URL does not show where its password is.
    let masked = secrets::mask(line.split('\0').take(MAX_ARGUMENTS));
    let mut line = masked.join("\0").into_bytes();
    line.truncate(MAX_COMMAND_BYTES);
    String::from_utf8_lossy(&line).split('\0').map(String::from).collect()
}

/// A number that no other process will draw.
pub fn random_id() -> u64 {
    // A forked child inherits the hasher's keys.
    RandomState::new().hash_one((std::process::id(), clock::boottime_ns()))
}

/// This process's rank. The innermost launcher wins: torchrun, then MPI, then Slurm.
pub fn rank_from_environment() -> Option<u32> {
    [
        "RANK",
        "OMPI_COMM_WORLD_RANK",
        "PMIX_RANK",
        "PMI_RANK",
        "PALS_RANKID",
        "MV2_COMM_WORLD_RANK",
        "SLURM_PROCID",
    ]
    .iter()
    .find_map(|name| text_variable(name)?.parse().ok())
}

/// What all ranks of this process's job have in common, if it is a rank of one.
pub fn job_from_environment() -> Option<String> {
    rank_from_environment()?;
    let names =
        ["SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "PALS_APID", "TORCHELASTIC_RUN_ID"];
    let ids = names.iter().filter_map(|name| text_variable(name));
    Some(ids.fold("job".into(), |job, id| format!("{job} {id}")))
}

fn text_variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
