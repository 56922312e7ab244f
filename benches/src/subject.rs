//! A running copy of `programs/subject.c`, which does timed jobs on request.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

/// The path of a file in `benches/programs/`.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(name)
}

/// The measured program. Dropping it lets it exit, and waits for that.
pub struct Subject {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Subject {
    /// Starts a command that runs the subject.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Has each of `threads` threads do `job` `count` times. Returns their mean nanoseconds.
    pub fn time(&mut self, job: &str, count: u64, threads: usize) -> u64 {
        writeln!(self.child.stdin.as_ref().unwrap(), "{job} {count} {threads}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap_or_else(|_| panic!("the subject died in the job {job}"))
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let status = self.child.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "the subject ended with {status}");
    }
}
