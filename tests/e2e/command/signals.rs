//! Signals and job control under `record`, whether they are aimed at it, its group or the program.

use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTSTP, c_int};
use ringtrace_tests::{Recording, Running, Runtime, SoftGpu, spawn};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// `record` over `command_signals.c`, as a shell would start it.
struct Job {
    running: Running,
    launcher: i32,
    program: i32,
    /// All that the program should have printed so far.
    expected: String,
    rounds: usize,
    _recording: Recording,
}

impl Job {
    fn start(mode: &str) -> Option<Self> {
        Self::start_with(&[], mode)
    }

    fn start_with(options: &[&str], mode: &str) -> Option<Self> {
        let (recording, program) =
            (Recording::new(), Runtime::system()?.program("command_signals.c"));
        let mut command = recording.command(&SoftGpu::new(), options, program);
        let mut running = spawn(command.arg(mode).stdin(Stdio::piped()));
        let expected = running.wait_for("\n");
        let program = expected.trim().strip_prefix("pid ").unwrap().parse().unwrap();
        let launcher = running.pid() as i32;
        let mut job =
            Self { running, launcher, program, expected, rounds: 0, _recording: recording };
        job.expect(&[]);
        Some(job)
    }

    /// Asserts that the program has got exactly these signals since the last call. The highest
    /// signal is taken last, so its arrival shows that the launcher has dealt with all the others.
    #[track_caller]
    fn expect(&mut self, signals: &[c_int]) {
        self.expected.extend(signals.iter().map(|signal| format!("signal {signal}\n")));
        self.running.wait_for(&self.expected);
        self.rounds += 1;
        let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(self.rounds) };
        // SAFETY: the call takes only integers, and the process is the one that we started.
        assert_eq!(unsafe { libc::sigqueue(self.launcher, libc::SIGRTMAX(), value) }, 0);
        let last = format!("queued {} from {}\n", self.rounds, std::process::id());
        self.expected.push_str(&last);
        assert_eq!(self.running.wait_for(&last), self.expected);
    }

    /// Waits until the launcher stops, as a shell does, and returns the signal that a shell is told.
    #[track_caller]
    fn wait_for_stop(&self) -> c_int {
        let start = Instant::now();
        loop {
            let mut status = 0;
            // SAFETY: `status` is valid for the call.
            if unsafe { libc::waitpid(self.launcher, &mut status, libc::WNOHANG | libc::WUNTRACED) }
                > 0
            {
                assert!(libc::WIFSTOPPED(status));
                return libc::WSTOPSIG(status);
            }
            assert!(start.elapsed() < Duration::from_secs(180), "the launcher never stopped");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    fn finish(mut self) {
        drop(self.running.stdin());
        assert_eq!(self.running.finish().succeeded().stdout, self.expected);
    }
}

/// A negative id names a group.
fn send(pid: i32, signal: c_int) {
    // SAFETY: the call takes only integers, and the id is of a process or group that we started.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

#[test]
fn every_signal_that_can_be_caught_arrives_once_by_the_pid_or_the_group() {
    let Some(mut job) = Job::start("") else { return };
    let signals = (1..32).chain(libc::SIGRTMIN()..libc::SIGRTMAX());
    for signal in signals.filter(|&signal| signal != SIGKILL && signal != SIGSTOP) {
        for target in [job.launcher, -job.launcher] {
            send(target, signal);
            job.expect(&[signal]);
        }
    }
    job.finish();
}

/// The kernel gives a signal to any thread that does not block it, and most would kill the launcher.
#[test]
fn no_other_thread_of_the_launcher_takes_signals() {
    let options = ["--max-size", "10M", "--keep-when", "step>1s"];
    let Some(job) = Job::start_with(&options, "") else { return };
    let mut others = 0;
    for thread in std::fs::read_dir(format!("/proc/{}/task", job.launcher)).unwrap().flatten() {
        if thread.file_name() == *job.launcher.to_string() {
            continue;
        }
        let Ok(status) = std::fs::read_to_string(thread.path().join("status")) else { continue };
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        let mask = u64::from_str_radix(mask.trim(), 16).unwrap();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGCHLD] {
            assert_ne!(mask & (1 << (signal - 1)), 0, "{status}");
        }
        others += 1;
    }
    assert!(others >= 2, "the threads of --keep-when and of recovery were not found");
    job.finish();
}

#[test]
fn the_launcher_stops_and_continues_with_the_program() {
    let Some(mut job) = Job::start("stoppable") else { return };
    let targets = [job.launcher, -job.launcher, job.program];
    for (stopped, signal) in targets.into_iter().zip([SIGTSTP, libc::SIGTTIN, SIGSTOP]) {
        for continued in targets {
            send(stopped, signal);
            assert_eq!(job.wait_for_stop(), signal);
            send(continued, SIGCONT);
            job.expect(&[SIGCONT]);
        }
    }
    job.finish();
}

#[test]
fn a_group_that_was_stopped_is_continued_by_the_pid() {
    let Some(mut job) = Job::start("") else { return };
    send(-job.launcher, SIGSTOP);
    assert_eq!(job.wait_for_stop(), SIGSTOP);
    send(job.launcher, SIGCONT);
    job.expect(&[SIGCONT]);
    job.finish();
}

#[test]
fn a_stopped_program_that_is_killed_takes_the_launcher_with_it() {
    use std::os::unix::process::ExitStatusExt;
    let Some(job) = Job::start("stoppable") else { return };
    send(job.launcher, SIGTSTP);
    job.wait_for_stop();
    send(job.program, SIGKILL);
    assert_eq!(job.running.finish().status.signal(), Some(SIGKILL));
}

#[test]
fn ctrl_c_reaches_a_program_that_has_made_its_own_group() {
    let Some(mut job) = Job::start("own_group") else { return };
    send(-job.launcher, libc::SIGINT);
    job.expect(&[libc::SIGINT]);
    job.finish();
}

#[test]
fn a_program_that_has_made_its_own_group_reads_the_terminal() {
    use std::io::Write;
    let recording = Recording::new();
    let record = recording.command(&SoftGpu::new(), &[], "timeout");
    let words = std::iter::once(record.get_program()).chain(record.get_args());
    let line: Vec<_> = words.map(|word| format!("'{}'", word.display())).collect();
    let line = format!("exec {} 60 sed 's/^/read /;q'", line.join(" "));
    let mut terminal = Command::new("script");
    terminal.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped());
    terminal.envs(record.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut running = spawn(&mut terminal);
    let mut keys = running.stdin().unwrap();
    keys.write_all(b"this\n").unwrap();
    let finished = running.finish().succeeded();
    assert!(finished.stdout.contains("read this"), "{finished}");
}

/// `pkill -f` must reach the witness just when it reaches the program, or a signal would be lost.
#[test]
fn the_witness_has_the_programs_command_line_and_not_the_launchers() {
    let Some(mut job) = Job::start("") else { return };
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let line = |pid: &str| read(format!("/proc/{pid}/cmdline")).trim_end_matches('\0').to_owned();
    let program = job.program.to_string();
    let children = read(format!("/proc/{0}/task/{0}/children", job.launcher));
    let witness = children.split_whitespace().find(|pid| *pid != program).unwrap();
    // The witness answers only once it is set up.
    send(job.launcher, libc::SIGUSR1);
    job.expect(&[libc::SIGUSR1]);
    assert_eq!(line(witness), format!("signal-witness\0{}", line(&program)));
    job.finish();
}
