//! Running the program so that nobody can tell that we stand between it and its caller: it gets
//! the signals that it would have got, once, and we end as it does.

use crate::preload::set_ignored;
use libc::{c_int, pid_t, sigset_t};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::ptr;
use std::sync::OnceLock;

/// What others send to a job to end it or to ask something of it.
const PASSED_ON: [c_int; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
];

/// Fails as starting the program would, but before anything has been written.
pub(super) fn check_program(program: &Path) -> io::Result<()> {
    let check = |path: &Path| match path.metadata()? {
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        found if found.permissions().mode() & 0o111 == 0 => {
            Err(io::Error::other("it is not executable; try chmod +x"))
        }
        _ => Ok(()),
    };
    if program.as_os_str().as_encoded_bytes().contains(&b'/') {
        return check(program);
    }
    let search = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    let found = std::env::split_paths(&search).any(|folder| check(&folder.join(program)).is_ok());
    if found { Ok(()) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// Runs the program to its end. The signals that it passes on stay blocked afterwards, so that
/// they do not interrupt the folding of its rings.
pub(super) fn run(mut command: Command) -> io::Result<ExitStatus> {
    let awaited = signal_set(PASSED_ON.into_iter().chain([libc::SIGCHLD]));
    // Read only once, since a later pass would find what the first has left.
    static INHERITED: OnceLock<(sigset_t, bool)> = OnceLock::new();
    let &(inherited_mask, sigchld_was_ignored) = INHERITED
        .get_or_init(|| (set_mask(libc::SIG_BLOCK, &awaited), set_ignored(libc::SIGCHLD, false)));
    let launcher = std::process::id();
    // SAFETY: the closure makes only plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            set_ignored(libc::SIGCHLD, sigchld_was_ignored);
            set_mask(libc::SIG_SETMASK, &inherited_mask);
            die_with(launcher);
            Ok(())
        });
    }
    let mut program = command.spawn()?;
    let mut witness = Witness::start();
    loop {
        if let Some(status) = program.try_wait()? {
            return Ok(status);
        }
        let Some((signal, sender)) = take_signal(&awaited, None) else { continue };
        let pid = program.id() as pid_t;
        if signal != libc::SIGCHLD
            && !witness.as_mut().is_some_and(|it| it.also_got(signal))
            && sender != pid
        {
            // SAFETY: the call takes only integers, and the id is ours until the child is reaped.
            unsafe { libc::kill(pid, signal) };
        }
    }
}

/// Returns the program's exit code, or dies of its signal.
pub(super) fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    set_ignored(signal, false);
    set_mask(libc::SIG_UNBLOCK, &signal_set([signal]));
    // SAFETY: both calls take only integers. A core dump of ours could replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::raise(signal);
    }
    // The first process of a container cannot kill itself.
    ExitCode::from(128 + signal as u8)
}

/// An idle process in our group. A signal that it got too was sent to the whole group or job, as
/// Ctrl-C is, so the program already has it.
struct Witness {
    pid: pid_t,
    line: UnixStream,
}

impl Witness {
    fn start() -> Option<Self> {
        let (line, mut far_end) = UnixStream::pair().ok()?;
        // SAFETY: the launcher has one thread.
        let pid = unsafe { libc::fork() };
        if pid != 0 {
            return (pid > 0).then_some(Self { pid, line });
        }
        drop(line);
        // SAFETY: the name is a C string. It differs so that a kill by name reaches only us.
        unsafe { libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr()) };
        let mut signal = [0];
        while far_end.read_exact(&mut signal).is_ok() {
            // A sender that walks a list of processes may not have come to this one yet.
            let patience = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };
            let got = take_signal(&signal_set([signal[0].into()]), Some(&patience));
            drop(far_end.write_all(&[got.is_some().into()]));
        }
        // SAFETY: it ends this copy of the launcher without its clean-up.
        unsafe { libc::_exit(0) }
    }

    fn also_got(&mut self, signal: c_int) -> bool {
        let mut answer = [0];
        let asked = self.line.write_all(&[signal as u8]);
        asked.and_then(|()| self.line.read_exact(&mut answer)).is_ok() && answer == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the id is ours until the child is reaped, and no status is asked for.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, ptr::null_mut(), 0);
        }
    }
}

/// SIGKILL cannot be passed on, and whoever sends it to us means the program.
fn die_with(launcher: u32) {
    // SAFETY: both calls take only integers.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
        if std::os::unix::process::parent_id() != launcher {
            libc::raise(libc::SIGKILL);
        }
    }
}

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: a set of zeros is empty, and is valid for each call.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Returns the mask as it was.
fn set_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut before = signal_set([]);
    // SAFETY: both sets are valid for the call.
    unsafe { libc::sigprocmask(how, set, &mut before) };
    before
}

/// Waits for one of some blocked signals, and returns it with its sender.
fn take_signal(set: &sigset_t, timeout: Option<&libc::timespec>) -> Option<(c_int, pid_t)> {
    // SAFETY: `info` is plain data, and every pointer is valid for the call or null.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = libc::sigtimedwait(set, &mut info, timeout.map_or(ptr::null(), ptr::from_ref));
        (signal > 0).then(|| (signal, info.si_pid()))
    }
}
