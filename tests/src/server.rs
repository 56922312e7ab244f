//! Driving `tests/programs/server.c`, a program that runs for as long as it is told to.

use std::io::Write;
use std::path::PathBuf;
use std::process::{ChildStdin, Command, Stdio};

use crate::{Finished, Recording, Running, Runtime, SoftGpu, spawn};

/// A running server.
pub struct Server {
    /// What was started: the server itself, or something that runs it.
    pub running: Running,
    input: ChildStdin,
    asked: usize,
}

impl Server {
    /// The program.
    pub fn program(runtime: &Runtime) -> PathBuf {
        runtime.program("server.c")
    }

    /// Starts a command that runs it, without waiting for it.
    pub fn spawn(command: &mut Command) -> Self {
        let mut running = spawn(command.stdin(Stdio::piped()));
        Self { input: running.stdin().unwrap(), running, asked: 0 }
    }

    /// Starts it under `record`, and waits until it has loaded its kernels.
    #[track_caller]
    pub fn record(runtime: &Runtime, gpu: &SoftGpu, options: &[&str]) -> (Recording, Self) {
        let recording = Recording::new();
        let mut server = Self::spawn(&mut recording.command(gpu, options, Self::program(runtime)));
        server.pid();
        (recording, server)
    }

    /// Sends a line, and does not wait.
    pub fn say(&mut self, line: &str) {
        self.input.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Has it obey a line, and returns its answer.
    #[track_caller]
    pub fn ask(&mut self, line: &str) -> u64 {
        self.say(line);
        self.asked += 1;
        let label = format!("done {} ", self.asked);
        let output = self.running.wait_for(&label);
        output.lines().find_map(|line| line.strip_prefix(&label)?.parse().ok()).unwrap()
    }

    /// The server's own PID.
    #[track_caller]
    pub fn pid(&mut self) -> u32 {
        self.ask("pid") as u32
    }

    /// Ends its input, and asserts that it then exits with 0.
    #[track_caller]
    pub fn finish(self) -> Finished {
        drop(self.input);
        self.running.finish().succeeded()
    }
}
