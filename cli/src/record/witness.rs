//! An idle process in our group, which knows two things that the launcher cannot.
//!
//! A signal that it got too was sent to the whole group or job, as Ctrl-C is. And it stays awake
//! while the launcher is stopped, so it sees when somebody continues the program alone.

use super::signals::{self, SignalSet};
use libc::{c_int, pid_t};
use rustix::process::{Pid, WaitOptions};
use std::ffi::CStr;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

const NAME: &CStr = c"signal-witness";

/// A sender that walks a list of processes may come to the witness this long after the launcher.
const SENDER_PATIENCE: Duration = Duration::from_millis(20);

/// How often either side looks whether a process is stopped, while it waits for the other.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Requests are one byte: a signal's number, or one of these.
const WATCH_PROGRAM: u8 = 254;
const END_WATCH: u8 = 255;

pub(super) struct Witness {
    pid: pid_t,
    socket: UnixStream,
}

impl Witness {
    /// Every signal must be blocked.
    pub(super) fn start(program: pid_t, command: &Command) -> Option<Self> {
        let (socket, far_end) = UnixStream::pair().ok()?;
        socket.set_read_timeout(Some(POLL_INTERVAL)).ok()?;
        let launcher = signals::own_pid();
        // SAFETY: the child takes no lock but the allocator's, which the C library resets in it.
        let pid = unsafe { libc::fork() };
        if pid != 0 {
            return (pid > 0).then(|| Self { pid, socket });
        }
        // It may have been forked while another thread held a file's lock.
        close_all_but(far_end.as_raw_fd());
        super::child::die_with(launcher);
        // So that a kill by name reaches only the launcher.
        let _ = rustix::thread::set_name(NAME);
        take_command_line_of(command);
        drop(serve(far_end, launcher, program));
        // SAFETY: it ends this copy of the launcher without its clean-up.
        unsafe { libc::_exit(0) }
    }

    pub(super) fn pid(&self) -> pid_t {
        self.pid
    }

    pub(super) fn also_got(&mut self, signal: c_int) -> bool {
        if self.socket.write_all(&[signal as u8]).is_err() {
            return false;
        }
        let mut answer = [0];
        loop {
            match self.socket.read_exact(&mut answer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.continue_if_stopped(),
                read => return read.is_ok() && answer == [1],
            }
        }
    }

    /// Runs `stop`, which stops the launcher. It is continued when the program no longer is stopped.
    pub(super) fn watch_program_during(&mut self, stop: impl FnOnce()) {
        drop(self.socket.write_all(&[WATCH_PROGRAM]));
        stop();
        drop(self.socket.write_all(&[END_WATCH]));
    }

    /// SIGSTOP may have gone to the group, and SIGCONT to the launcher alone.
    fn continue_if_stopped(&self) {
        if signals::is_stopped(self.pid) {
            signals::send(self.pid, libc::SIGCONT);
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        signals::send(self.pid, libc::SIGKILL);
        let _ = rustix::process::waitpid(Pid::from_raw(self.pid), WaitOptions::empty());
    }
}

/// So that `pkill -f` reaches the witness when it reaches the program, and not with the launcher alone.
fn take_command_line_of(command: &Command) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let mut line = NAME.to_bytes_with_nul().to_vec();
    for word in std::iter::once(command.get_program()).chain(command.get_args()) {
        line.extend(word.as_encoded_bytes());
        line.push(0);
    }
    let bytes: usize = std::env::args_os().map(|argument| argument.len() + 1).sum();
    line.resize(bytes.saturating_sub(1), 0);
    // SAFETY: the arguments lie end to end from the first, and the witness reads them no more.
    unsafe { program_invocation_name.copy_from_nonoverlapping(line.as_ptr(), line.len()) };
}

fn close_all_but(kept: RawFd) {
    let listed = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor != kept) {
        // SAFETY: the witness uses no other descriptor, and ends without dropping their owners.
        unsafe { libc::close(descriptor) };
    }
}

/// The witness's whole life.
fn serve(mut socket: UnixStream, launcher: pid_t, program: pid_t) -> std::io::Result<()> {
    let mut request = [0];
    loop {
        match socket.read_exact(&mut request) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                if signals::is_stopped(launcher) && !signals::is_stopped(program) {
                    signals::send(launcher, libc::SIGCONT);
                }
                continue;
            }
            read => read?,
        }
        match request[0] {
            WATCH_PROGRAM => socket.set_read_timeout(Some(POLL_INTERVAL))?,
            END_WATCH => socket.set_read_timeout(None)?,
            signal => {
                let received = SignalSet::of([signal.into()]).take(Some(SENDER_PATIENCE));
                let got = received.is_some_and(|it| it.sender() != Some(launcher));
                socket.write_all(&[got.into()])?;
            }
        }
    }
}
