//! The system's calls for signals, behind safe types. The launcher passes on real-time signals and
//! needs each one's sender, which the libraries for signals do not offer together.

use libc::{c_int, pid_t};
use std::ptr;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub(super) fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: a set of zeros is empty, and is valid for each call.
        unsafe {
            let mut set = std::mem::zeroed();
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            Self(set)
        }
    }

    /// Every signal but the two that the C library keeps for itself.
    pub(super) fn all() -> Self {
        Self::of(1..=libc::SIGRTMAX())
    }

    /// Those that are blocked and have arrived.
    pub(super) fn pending() -> Self {
        let mut pending = Self::of([]);
        // SAFETY: the set is valid for the call.
        unsafe { libc::sigpending(&mut pending.0) };
        pending
    }

    pub(super) fn contains(&self, signal: c_int) -> bool {
        // SAFETY: the set is valid for the call.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Changes this thread's mask as `sigprocmask` does, and returns it as it was.
    pub(super) fn apply(&self, how: c_int) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid for the call.
        unsafe { libc::sigprocmask(how, &self.0, &mut before.0) };
        before
    }

    /// Takes one of these signals, which must be blocked. Without a timeout it gives `None` only
    /// if this process was stopped meanwhile.
    pub(super) fn take(&self, timeout: Option<Duration>) -> Option<Received> {
        let timeout = timeout.map(|time| libc::timespec {
            tv_sec: time.as_secs() as libc::time_t,
            tv_nsec: time.subsec_nanos().into(),
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: `siginfo_t` is plain data.
        let mut info = unsafe { std::mem::zeroed() };
        // SAFETY: every pointer is valid for the call, or null.
        let signal = unsafe { libc::sigtimedwait(&self.0, &mut info, timeout) };
        (signal > 0).then_some(Received(info))
    }
}

/// A signal, with who sent it and how.
pub(super) struct Received(libc::siginfo_t);

impl Received {
    pub(super) fn signal(&self) -> c_int {
        self.0.si_signo
    }

    /// `None` if the kernel raised it. A process outside our PID namespace shows as 0.
    pub(super) fn sender(&self) -> Option<pid_t> {
        if !matches!(self.0.si_code, libc::SI_USER | libc::SI_QUEUE) {
            return None;
        }
        // SAFETY: with those codes the union holds a process id.
        Some(unsafe { self.0.si_pid() })
    }

    /// Whether it came from `sigqueue`, which cannot address a group.
    pub(super) fn is_queued(&self) -> bool {
        self.0.si_code == libc::SI_QUEUE
    }

    /// Sends it on. One from `sigqueue` keeps its value and its sender.
    pub(super) fn forward(&self, pid: pid_t) {
        if self.is_queued() {
            // SAFETY: the kernel only reads the information, which it gave us.
            unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, pid, self.signal(), &self.0) };
        } else {
            send(pid, self.signal());
        }
    }
}

/// As `kill`: a negative id names a process group.
pub(super) fn send(pid: pid_t, signal: c_int) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(pid, signal) };
}

pub(super) fn own_pid() -> pid_t {
    std::process::id() as pid_t
}

pub(super) fn leads_group(pid: pid_t) -> bool {
    // SAFETY: the call takes only an integer.
    unsafe { libc::getpgid(pid) == pid }
}

/// Whether a signal has stopped the process.
pub(super) fn is_stopped(pid: pid_t) -> bool {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(|&byte| byte == b')').next().is_some_and(|fields| fields.starts_with(b" T"))
}
