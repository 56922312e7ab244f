//! A peer that also writes to disk: one LTTng-UST tracepoint, in a session that loses nothing.

use std::process::Command;
use std::thread;
use std::time::Duration;

use ringtrace_benches::{Setup, Subject, program};
use ringtrace_tests::{Running, run, spawn};
use tempfile::TempDir;

pub(crate) struct Lttng {
    subject: Option<Subject>,
    session: String,
    _daemon: Running,
    home: TempDir,
}

impl Lttng {
    pub(crate) fn start(setup: &Setup) -> Self {
        let home = TempDir::new().unwrap();
        // Root's daemon is the machine's. If that one runs already, ours ends and that one serves.
        let daemon =
            spawn(Command::new("lttng-sessiond").arg("--no-kernel").env("LTTNG_HOME", home.path()));
        let session = format!("ringtrace-bench-{}", std::process::id());
        let mut lttng = Self { subject: None, session, _daemon: daemon, home };

        let output = lttng.home.path().join("trace");
        let mut create = lttng.command(&["create", &lttng.session, "--output"]);
        create.arg(output);
        let created = (0..100).any(|_| {
            thread::sleep(Duration::from_millis(100));
            run(&mut create).status.success()
        });
        assert!(created, "LTTng's daemon did not start: {}", run(&mut create));
        let lossless = ["--subbuf-size=1M", "--num-subbuf=4", "--blocking-timeout=inf"];
        run(lttng.command(&["enable-channel", "--userspace", "calls"]).args(lossless)).succeeded();
        run(&mut lttng.command(&["enable-event", "--userspace", "--channel=calls", "bench:call"]))
            .succeeded();
        run(&mut lttng.command(&["start"])).succeeded();

        let include = format!("-I{}", program("").display());
        let built = setup.runtime.program_with(program("tracepoint.c"), &[&include, "-llttng-ust"]);
        let mut command = Command::new(built);
        command.env("LTTNG_HOME", lttng.home.path()).env("LTTNG_UST_ALLOW_BLOCKING", "1");
        lttng.subject = Some(Subject::start(&mut command));
        lttng
    }

    /// Such as `LTTng-UST 2.13.5`.
    pub(crate) fn name() -> String {
        let version = run(Command::new("pkg-config").args(["--modversion", "lttng-ust"]));
        format!("LTTng-UST {}", version.succeeded().stdout.trim())
    }

    /// The nanoseconds for `count` tracepoints. It makes an eighth of them, to spare the disk.
    pub(crate) fn time(&mut self, count: u64) -> u64 {
        let made = count.div_ceil(8);
        self.subject.as_mut().unwrap().time("calls", made, 1) * count / made
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("lttng");
        command.env("LTTNG_HOME", self.home.path()).arg("--no-sessiond").args(arguments);
        command
    }
}

impl Drop for Lttng {
    fn drop(&mut self) {
        self.subject = None;
        run(&mut self.command(&["destroy", &self.session]));
    }
}
