//! Running commands so that a hang fails the test and no process outlives it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

/// Generous, because it is only there to end a hang.
const TIMEOUT: Duration = Duration::from_secs(180);

/// Runs a command to its end. See [`spawn`] and [`Running::finish`].
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    spawn(command).finish()
}

/// Starts a command in a process group of its own, with its output captured and no core dumps.
#[track_caller]
pub fn spawn(command: &mut Command) -> Running {
    crate::real_gpu::check(command);
    stop_passing_on_ignored_signals();
    let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
    // SAFETY: both calls are plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            // Ctrl-C reaches only the tests' own group, so the child must die with its parent.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    let description = format!("{command:?}");
    let child =
        command.spawn().unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
    Running { child, description, stdout, stderr, reaped: false }
}

/// `nohup` and a script's `&` start us with these ignored, and a command would inherit that. A
/// handler that does nothing spares us as well, and ends at `exec`.
fn stop_passing_on_ignored_signals() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: `action` is plain data, valid for writing, and the handler touches nothing.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            if action.sa_sigaction == libc::SIG_IGN {
                libc::signal(signal, do_nothing as *const () as libc::sighandler_t);
            }
        }
    }
}

/// A started command. It is killed when this is dropped, or when the thread that started it ends.
pub struct Running {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    reaped: bool,
}

impl Running {
    /// The process's id, which is also its group's.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The pipe to its standard input, if the command asked for one.
    pub fn stdin(&mut self) -> Option<std::process::ChildStdin> {
        self.child.stdin.take()
    }

    /// Sends a signal to the process alone.
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: the call takes only integers, and the id is ours until the child is reaped.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    /// Waits until `text` appears on its standard output, and returns the output so far.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        poll(TIMEOUT, || read(&self.stdout).contains(text) || self.has_ended());
        let stdout = read(&self.stdout);
        assert!(stdout.contains(text), "{text:?} was never printed by {}", self.end());
        stdout
    }

    /// Waits until `text` appears on its standard error, and returns that so far.
    #[track_caller]
    pub fn wait_for_warning(&mut self, text: &str) -> String {
        poll(TIMEOUT, || read(&self.stderr).contains(text) || self.has_ended());
        assert!(read(&self.stderr).contains(text), "{text:?} was never said by {}", self.end());
        read(&self.stderr)
    }

    /// Waits for the process, then kills what is left of its group. Fails after three minutes.
    #[track_caller]
    pub fn finish(self) -> Finished {
        self.finish_within(TIMEOUT)
    }

    /// As [`finish`](Self::finish), with another limit.
    #[track_caller]
    pub fn finish_within(mut self, timeout: Duration) -> Finished {
        let in_time = poll(timeout, || self.has_ended());
        let finished = self.end();
        assert!(in_time, "killed after {timeout:?}: {finished}");
        finished
    }

    /// Does not reap the child, so that its group's id cannot pass to a stranger.
    fn has_ended(&self) -> bool {
        // SAFETY: `info` is plain data, valid for writing, and its PID stays 0 if nothing ended.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.pid(), &mut info, flags) == 0 && info.si_pid() != 0
        }
    }

    fn end(&mut self) -> Finished {
        if !std::mem::replace(&mut self.reaped, true) {
            // SAFETY: as in `signal`.
            unsafe { libc::killpg(self.pid() as i32, libc::SIGKILL) };
        }
        Finished {
            status: self.child.wait().unwrap(),
            pid: self.pid(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            description: self.description.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.reaped {
            self.end();
        }
    }
}

/// How a command ended. `Display` shows all of it, for the message of an assertion.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code or signal.
    pub status: ExitStatus,
    /// The id that it had.
    pub pid: u32,
    /// Its standard output, with bytes that are not UTF-8 replaced.
    pub stdout: String,
    /// Its standard error, likewise.
    pub stderr: String,
    description: String,
}

impl Finished {
    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// The decimal numbers after `label`, on the first line of output that starts with that word.
    #[track_caller]
    pub fn numbers(&self, label: &str) -> Vec<u64> {
        let line = self.stdout.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(' '));
        let numbers =
            line.and_then(|line| line.split_whitespace().map(|n| n.parse().ok()).collect());
        numbers.unwrap_or_else(|| panic!("no line of numbers labelled {label:?} from {self}"))
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { description, status, stdout, stderr, .. } = self;
        write!(
            out,
            "{description}\n{status}\n--- stdout\n{stdout:.8000}\n--- stderr\n{stderr:.8000}"
        )
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn poll(timeout: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() > timeout {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}
