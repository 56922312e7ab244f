//! The ways in which the subject is run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ringtrace_tests::{Recording, Runtime, SoftGpu, checkout, optimised_library};

use crate::{Subject, program};

/// What the counting tracer asks for, by the numbers of `ringtrace.h`.
#[derive(Clone, Copy)]
pub enum Kind {
    /// `HSA_API`
    HsaCalls = 1,
    /// `MARKER_API`
    Markers = 3,
    /// `KERNEL_DISPATCH`
    Kernels = 5,
}

/// The subject, built for one runtime.
pub struct Setup {
    /// That runtime.
    pub runtime: Runtime,
    gpu: SoftGpu,
    subject: PathBuf,
    is_pinned: bool,
}

impl Setup {
    /// Builds the subject.
    pub fn new(runtime: Runtime) -> Self {
        // The subject's main thread takes the first CPU.
        let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(0).set("CPU", 1);
        Self { subject: runtime.program(program("subject.c")), gpu, runtime, is_pinned: true }
    }

    /// The same, with every thread of a [recorded](Self::recorded) subject left to the scheduler.
    pub fn unpinned(&self) -> Self {
        Self { is_pinned: false, ..Self::new(self.runtime.clone()) }
    }

    /// With no tool.
    pub fn untraced_command(&self) -> Command {
        self.gpu.command(&self.subject)
    }

    /// Starts [`untraced_command`](Self::untraced_command).
    pub fn untraced(&self) -> Subject {
        Subject::start(&mut self.untraced_command())
    }

    fn tool_command(&self, tool: PathBuf) -> Command {
        let mut command = self.untraced_command();
        command.env("HSA_TOOLS_LIB", tool);
        command
    }

    /// With intercept queues whose handler does nothing.
    pub fn pass_through_command(&self) -> Command {
        self.tool_command(self.runtime.program_with(program("pass_through.cpp"), &["-shared"]))
    }

    /// With a tracer that counts `kind`, and is `on`, `off` or `stopped`.
    pub fn counting_command(&self, kind: Kind, mode: &str) -> Command {
        let ringtrace = optimised_library("ringtrace-capi");
        let include = format!("-I{}", checkout().join("capi/include").display());
        let flags = ["-shared", &include, ringtrace.to_str().unwrap()];
        let tracer = self.runtime.program_with(program("counting.c"), &flags);
        let preload = std::env::join_paths([&SoftGpu::library(), &ringtrace, &tracer]).unwrap();
        let mut command = self.tool_command(ringtrace);
        command.env("LD_PRELOAD", preload);
        command.env("COUNTING", mode).env("COUNTING_KIND", (kind as u8).to_string());
        command
    }

    /// Starts [`counting_command`](Self::counting_command).
    pub fn counting(&self, kind: Kind, mode: &str) -> Subject {
        Subject::start(&mut self.counting_command(kind, mode))
    }

    /// The HIP subject, with no tool.
    pub fn hip_command(&self) -> Command {
        let include = format!("-I{}", program("").display());
        self.gpu.command(self.runtime.program_with(program("hip_subject.hip"), &[&include]))
    }

    /// The HIP subject under the shipped recorder with its defaults, as `record` would start it.
    pub fn recorded_hip_command(&self, recording: &Recording, is_paused: bool) -> Command {
        self.with_recorder(self.hip_command(), recording, is_paused)
    }

    /// Any program on the software GPU, with no tool.
    pub fn command(&self, program: &Path) -> Command {
        self.gpu.command(program)
    }

    /// Puts such a command under that recorder.
    pub fn with_recorder(
        &self,
        mut command: Command,
        recording: &Recording,
        is_paused: bool,
    ) -> Command {
        let ringtrace = optimised_library("ringtrace-capi");
        command.env("LD_PRELOAD", std::env::join_paths([&ringtrace, &SoftGpu::library()]).unwrap());
        command.env("HSA_TOOLS_LIB", ringtrace).env("RINGTRACE_OUTPUT", recording.folder());
        command.env("RINGTRACE_RING_DIR", recording.ring_parent());
        command.env("RINGTRACE_PAUSED", if is_paused { "1" } else { "0" });
        command
    }

    /// The HIP subject with the imitation of RCCL, whose calls do nothing: untraced, and recorded.
    pub fn rccl_commands(&self, recording: &Recording) -> [Command; 2] {
        let library = recording.scratch("librccl.so.1");
        let built = self.runtime.program_with("rccl_imitation.c", &["-shared"]);
        std::fs::copy(built, &library).unwrap();
        [self.hip_command(), self.recorded_hip_command(recording, false)].map(|mut command| {
            command.env("RCCL_LIBRARY", &library);
            command
        })
    }

    /// Starts it under `ringtrace record` with these options.
    pub fn recorded(&self, recording: &Recording, options: &[&str]) -> Subject {
        let mut command = recording.command(&self.gpu, options, &self.subject);
        command.envs((!self.is_pinned).then_some(("UNPINNED", "1")));
        Subject::start(command.stderr(Stdio::null()))
    }

    /// Starts it, in turn, with each tool that `variable` names, as `NAME=PATH,NAME=PATH`.
    pub fn peers(&self, variable: &str) -> impl Iterator<Item = (String, Subject)> {
        let peers = std::env::var(variable).unwrap_or_default();
        let peers: Vec<_> = peers.split_terminator(',').map(String::from).collect();
        peers.into_iter().map(move |peer| {
            let (name, path) = peer
                .split_once('=')
                .unwrap_or_else(|| panic!("{variable} takes NAME=PATH,NAME=PATH"));
            // The runtime would run on without it, and the peer would seem to cost nothing.
            assert!(PathBuf::from(path).is_file(), "{variable} names {path}, which is no file");
            (name.into(), Subject::start(&mut self.tool_command(path.into())))
        })
    }
}
