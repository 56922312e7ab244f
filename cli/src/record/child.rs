//! Running the program so that nobody can tell that we stand between it and its caller: it gets
//! the signals that it would have got, once, and we stop, continue and end as it does.

use super::signals::{self, Received, SignalSet, leads_group};
use super::terminal::JobTerminal;
use super::witness::Witness;
use crate::preload::set_ignored;
use libc::{c_int, pid_t};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::time::Duration;

/// Those that stop a process and can be caught.
const STOP_SIGNALS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// How often we look whether the program has made a group of its own, since nothing tells us.
const GROUP_INTERVAL: Duration = Duration::from_millis(100);

/// Fails as starting the program would, but before anything has been written.
pub(super) fn check_program(program: &Path) -> io::Result<()> {
    if !program.as_os_str().as_encoded_bytes().contains(&b'/') {
        let search = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
        let found = which::which_in(program, Some(search), ".");
        return found.map(drop).map_err(|_| io::ErrorKind::NotFound.into());
    }
    match program.metadata()? {
        found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        found if found.permissions().mode() & 0o111 == 0 => {
            Err(io::Error::other("it is not executable; try chmod +x"))
        }
        _ => Ok(()),
    }
}

/// Runs the program to its end. Any other thread must have every signal blocked. They stay blocked
/// afterwards, so that none interrupts the recovery of the program's rings.
pub(super) fn run(mut command: Command) -> io::Result<ExitStatus> {
    // Read only once, since a later pass would find what the first has left.
    static INHERITED: OnceLock<(SignalSet, bool)> = OnceLock::new();
    let &(inherited_mask, sigchld_was_ignored) = INHERITED.get_or_init(|| {
        (SignalSet::all().apply(libc::SIG_BLOCK), set_ignored(libc::SIGCHLD, false))
    });
    let launcher = signals::own_pid();
    // SAFETY: the closure makes only plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            set_ignored(libc::SIGCHLD, sigchld_was_ignored);
            inherited_mask.apply(libc::SIG_SETMASK);
            die_with(launcher);
            Ok(())
        });
    }
    let pid = command.spawn()?.id() as pid_t;
    Program { pid, witness: Witness::start(pid, &command) }.supervise()
}

/// The running program. Its id stays its own until [`Program::next_change`] reports its end.
struct Program {
    pid: pid_t,
    witness: Option<Witness>,
}

impl Program {
    fn supervise(mut self) -> io::Result<ExitStatus> {
        let all = SignalSet::all();
        let terminal = JobTerminal::find(self.pid);
        loop {
            if let Some(terminal) = &terminal {
                terminal.hand_on();
            }
            while let Some(status) = self.next_change()? {
                let Some(signal) = status.stopped_signal() else { return Ok(status) };
                // Stopping would discard a SIGCONT that waits here.
                while let Some(received) = all.take(Some(Duration::ZERO)) {
                    self.pass_on(&received);
                }
                if signals::is_stopped(self.pid) {
                    self.stop_too(signal);
                }
            }
            if let Some(received) = all.take(terminal.as_ref().map(|_| GROUP_INTERVAL)) {
                self.pass_on(&received);
            }
        }
    }

    /// How it has ended or been stopped, if it has since the last call.
    fn next_change(&self) -> io::Result<Option<ExitStatus>> {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        let change = process::waitpid(Pid::from_raw(self.pid), options)?;
        Ok(change.map(|(_, status)| ExitStatus::from_raw(status.as_raw())))
    }

    /// Stops this process by the program's signal, which is how a shell learns that its job has.
    fn stop_too(&mut self, signal: c_int) {
        // Without a witness, nobody would wake us if the program alone were continued.
        let Some(witness) = &mut self.witness else { return };
        witness.watch_program_during(|| {
            let was_ignored = set_ignored(signal, false);
            let only_this = SignalSet::of([signal]);
            signals::send(signals::own_pid(), signal);
            only_this.apply(libc::SIG_UNBLOCK);
            only_this.apply(libc::SIG_BLOCK);
            set_ignored(signal, was_ignored);
        });
    }

    /// Sends the program a signal that it would have got in our place, and has not got.
    fn pass_on(&mut self, received: &Received) {
        if self.is_our_own(received) {
            return;
        }
        let signal = received.signal();
        let is_for_group = !received.is_queued() && self.reached_group(signal);
        if received.sender() == Some(self.pid) || is_cancelled(signal) {
            return;
        }
        if !is_for_group {
            received.forward(self.pid);
        } else if leads_group(self.pid) && leads_group(signals::own_pid()) {
            // It has made a group of its own, as `timeout` does. In our place it would lead this one.
            signals::send(-self.pid, signal);
        }
    }

    /// Whether the signal is about the launcher itself: its children, its writes or its limits.
    fn is_our_own(&self, received: &Received) -> bool {
        match received.sender() {
            None => matches!(received.signal(), libc::SIGCHLD | libc::SIGXCPU),
            Some(sender) => {
                let is_witness = self.witness.as_ref().is_some_and(|it| it.pid() == sender);
                is_witness || sender == signals::own_pid()
            }
        }
    }

    fn reached_group(&mut self, signal: c_int) -> bool {
        let Some(witness) = &mut self.witness else { return false };
        let reached = witness.also_got(signal);
        // `timeout` signals its child and at once its group, which a program gets as one signal.
        let is_merged = reached && signal < libc::SIGRTMIN();
        if is_merged && SignalSet::of([signal]).take(Some(Duration::ZERO)).is_some() {
            witness.also_got(signal);
        }
        reached
    }
}

/// SIGCONT and the signals that stop discard one another, in the witness too.
fn is_cancelled(signal: c_int) -> bool {
    let pending = SignalSet::pending();
    if signal == libc::SIGCONT {
        STOP_SIGNALS.iter().any(|&stop| pending.contains(stop))
    } else {
        STOP_SIGNALS.contains(&signal) && pending.contains(libc::SIGCONT)
    }
}

/// Returns the program's exit code, or dies of its signal.
pub(crate) fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core dump of ours could replace the program's.
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    set_ignored(signal, false);
    SignalSet::of([signal]).apply(libc::SIG_UNBLOCK);
    signals::send(signals::own_pid(), signal);
    // The first process of a container cannot kill itself.
    ExitCode::from(128 + signal as u8)
}

/// SIGKILL cannot be passed on, and whoever sends it to us means the program.
pub(super) fn die_with(launcher: pid_t) {
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    if std::os::unix::process::parent_id() as pid_t != launcher {
        signals::send(signals::own_pid(), libc::SIGKILL);
    }
}
