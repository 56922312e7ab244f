//! Running a program under `ringtrace record --soft-gpu`, and reading what it wrote.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use ringtrace_launch::variable;
use ringtrace_trace::{Process, Record, Trace};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Finished, SoftGpu, artifact, run};

/// The `ringtrace` command, freshly built, with its cache in the target folder.
pub fn ringtrace() -> Command {
    let mut command = Command::new(artifact::binary("ringtrace-cli", "ringtrace"));
    command.env("XDG_CACHE_HOME", artifact::target_dir().join("test-cache"));
    command
}

/// A trace's folder and a folder for its rings, both deleted with this.
///
/// ```no_run
/// # use ringtrace_tests::{Recording, Runtime, SoftGpu};
/// # let runtime = Runtime::system().unwrap();
/// let program = runtime.program("soft_gpu_queues.c");
/// let (recording, _) = Recording::of(&SoftGpu::new(), &["--trace", "all"], program, &["many", "9"]);
/// assert_eq!(recording.report()["records"]["kernel"], 9);
/// let threads = recording.collect(|record| Some(record.thread()));
/// ```
pub struct Recording {
    scratch: TempDir,
    rings: TempDir,
}

impl Default for Recording {
    fn default() -> Self {
        Self { scratch: TempDir::new().unwrap(), rings: TempDir::new_in("/dev/shm").unwrap() }
    }
}

impl Recording {
    /// One that nothing has been recorded into yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Records a program, which must succeed. `options` are those of `record`.
    #[track_caller]
    pub fn of(
        gpu: &SoftGpu,
        options: &[&str],
        program: impl AsRef<OsStr>,
        arguments: &[&str],
    ) -> (Self, Finished) {
        let recording = Self::new();
        let finished = run(recording.command(gpu, options, program).args(arguments)).succeeded();
        (recording, finished)
    }

    /// `ringtrace record --soft-gpu -o FOLDER OPTIONS -- PROGRAM`, to add arguments to and run.
    pub fn command(&self, gpu: &SoftGpu, options: &[&str], program: impl AsRef<OsStr>) -> Command {
        let mut command = ringtrace();
        gpu.configure(&mut command).env(variable::RING_DIR, self.rings.path());
        command.arg("record").args(gpu.record_flag()).arg("-o").arg(self.folder()).args(options);
        command.arg("--").arg(program);
        command
    }

    /// The trace's folder.
    pub fn folder(&self) -> PathBuf {
        self.scratch("trace")
    }

    /// A path beside it, for the test's own use.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Where its processes keep their ring folders.
    pub fn ring_parent(&self) -> &Path {
        self.rings.path()
    }

    /// Its processes, with the rings of dead ones recovered.
    #[track_caller]
    pub fn processes(&self) -> Vec<Process> {
        Trace::open(self.folder()).unwrap().processes().map(Result::unwrap).collect()
    }

    /// Its one process.
    #[track_caller]
    pub fn process(&self) -> Process {
        let mut processes = self.processes();
        assert_eq!(processes.len(), 1, "the trace should have one process");
        processes.remove(0)
    }

    /// What `pick` makes of each record of each process.
    #[track_caller]
    pub fn collect<T>(&self, mut pick: impl FnMut(Record<'_>) -> Option<T>) -> Vec<T> {
        let mut picked = Vec::new();
        for process in self.processes() {
            process.for_each(|record| picked.extend(pick(record))).unwrap();
        }
        picked
    }

    /// What `ringtrace report --json` says.
    #[track_caller]
    pub fn report(&self) -> Value {
        let finished = run(ringtrace().args(["report", "--json"]).arg(self.folder())).succeeded();
        serde_json::from_str(&finished.stdout).unwrap()
    }

    /// What `ringtrace report` prints.
    #[track_caller]
    pub fn report_text(&self) -> String {
        run(ringtrace().arg("report").arg(self.folder())).succeeded().stdout
    }

    /// Runs `ringtrace export` in a format, and returns the new path that it wrote.
    #[track_caller]
    pub fn export(&self, format: &str) -> PathBuf {
        let mut paths = (0..).map(|number| self.scratch(&format!("export-{number}.{format}")));
        let path = paths.find(|path| !path.exists()).unwrap();
        let mut command = ringtrace();
        command.arg("export").arg(self.folder()).args(["--format", format, "-o"]).arg(&path);
        run(&mut command).succeeded();
        path
    }
}
