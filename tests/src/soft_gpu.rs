//! The software GPU and its settings, which `docs/soft-gpu.md` describes.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Ledger;
use crate::real_gpu::{needs_soft_gpu, real_gpu};

/// A choice of the software GPU's settings. On a real GPU the defaults stand for that GPU,
/// and a test that asks for more is skipped.
#[derive(Default)]
pub struct SoftGpu {
    settings: Vec<(String, OsString)>,
    ledger: Option<TempDir>,
}

impl SoftGpu {
    /// The defaults: one GPU, on which a kernel takes 2,000 ns and 20 ns more for each workgroup.
    pub fn new() -> Self {
        Self::default()
    }

    /// The path of `libringtrace_soft_gpu.so`, freshly built.
    pub fn library() -> PathBuf {
        needs_soft_gpu("its library");
        crate::library("ringtrace-soft-gpu")
    }

    /// Sets `RINGTRACE_SOFT_GPU_{name}`.
    pub fn set(mut self, name: &str, value: impl ToString) -> Self {
        let is_instant = matches!(name, "KERNEL_NS" | "WORKGROUP_NS") && value.to_string() == "0";
        if !is_instant && !matches!(name, "CPU" | "SPIN_US") {
            needs_soft_gpu(&format!("its setting {name}"));
        }
        self.settings.push((format!("RINGTRACE_SOFT_GPU_{name}"), value.to_string().into()));
        self
    }

    /// The number of GPUs.
    pub fn gpus(self, count: usize) -> Self {
        self.set("COUNT", count)
    }

    /// The time that every kernel takes.
    pub fn kernel_ns(self, ns: u64) -> Self {
        self.set("KERNEL_NS", ns)
    }

    /// The time that each workgroup adds.
    pub fn workgroup_ns(self, ns: u64) -> Self {
        self.set("WORKGROUP_NS", ns)
    }

    /// Keeps a ledger, in a folder that lasts as long as `self`.
    pub fn with_ledger(mut self) -> Self {
        needs_soft_gpu("its ledger");
        let folder = TempDir::new().unwrap();
        self.settings.push(("RINGTRACE_SOFT_GPU_LEDGER".into(), folder.path().into()));
        Self { ledger: Some(folder), ..self }
    }

    /// Gives a command the settings but not the library, as for `ringtrace record --soft-gpu`.
    pub fn configure<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.settings.iter().map(|(name, value)| (name, value)))
    }

    /// A command that runs `program` with these settings and the software GPU preloaded.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        if real_gpu().is_none() {
            self.configure(&mut command).env("LD_PRELOAD", Self::library());
        }
        command
    }

    /// `--soft-gpu`, unless the tests are on a real GPU.
    pub fn record_flag(&self) -> Option<&'static str> {
        real_gpu().is_none().then_some("--soft-gpu")
    }

    /// What all processes with these settings have run so far.
    pub fn ledger(&self) -> Ledger {
        Ledger::read(self.ledger.as_ref().expect("call `with_ledger` first").path())
    }
}
