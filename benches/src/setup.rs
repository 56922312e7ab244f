//! The ways in which the subject is run.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use ringtrace_benches::{Subject, program};
use ringtrace_tests::{Recording, Runtime, SoftGpu, checkout, library};

/// The numbers of `ringtrace.h`.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    HsaCalls = 1,
    Markers = 3,
    Kernels = 5,
}

pub(crate) struct Setup {
    pub(crate) runtime: Runtime,
    gpu: SoftGpu,
    subject: PathBuf,
}

impl Setup {
    pub(crate) fn new(runtime: Runtime) -> Self {
        // The subject's main thread takes the first CPU.
        let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(0).set("CPU", 1);
        Self { subject: runtime.program(program("subject.c")), gpu, runtime }
    }

    pub(crate) fn untraced_command(&self) -> Command {
        self.gpu.command(&self.subject)
    }

    pub(crate) fn untraced(&self) -> Subject {
        Subject::start(&mut self.untraced_command())
    }

    fn with_tool(&self, tool: PathBuf) -> Subject {
        Subject::start(self.untraced_command().env("HSA_TOOLS_LIB", tool))
    }

    pub(crate) fn pass_through(&self) -> Subject {
        self.with_tool(self.runtime.program_with(program("pass_through.cpp"), &["-shared"]))
    }

    /// With a tracer that counts `kind`, and is `on`, `off` or `stopped`.
    pub(crate) fn counting_command(&self, kind: Kind, mode: &str) -> Command {
        let ringtrace = library("ringtrace-capi");
        let include = format!("-I{}", checkout().join("capi/include").display());
        let flags = ["-shared", &include, ringtrace.to_str().unwrap()];
        let tracer = self.runtime.program_with(program("counting.c"), &flags);
        let preload = std::env::join_paths([&SoftGpu::library(), &ringtrace, &tracer]).unwrap();
        let mut command = self.untraced_command();
        command.env("LD_PRELOAD", preload).env("HSA_TOOLS_LIB", ringtrace);
        command.env("COUNTING", mode).env("COUNTING_KIND", (kind as u8).to_string());
        command
    }

    pub(crate) fn counting(&self, kind: Kind, mode: &str) -> Subject {
        Subject::start(&mut self.counting_command(kind, mode))
    }

    pub(crate) fn recorded(&self, recording: &Recording, options: &[&str]) -> Subject {
        Subject::start(recording.command(&self.gpu, options, &self.subject).stderr(Stdio::null()))
    }

    /// The tools that `RINGTRACE_BENCH_PEERS` names, as `NAME=PATH,NAME=PATH`.
    pub(crate) fn peers(&self) -> Vec<(String, Subject)> {
        let peers = std::env::var("RINGTRACE_BENCH_PEERS").unwrap_or_default();
        let start = |peer: &str| {
            let (name, path) =
                peer.split_once('=').expect("RINGTRACE_BENCH_PEERS takes NAME=PATH,NAME=PATH");
            (name.into(), self.with_tool(path.into()))
        };
        peers.split(',').filter(|peer| !peer.is_empty()).map(start).collect()
    }
}
