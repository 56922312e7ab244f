//! The terminal, for a program that makes a process group of its own, as `timeout` does.
//!
//! In our place it would lead the foreground group already. Behind us its new group is in the
//! background, where reading the terminal would stop it. So we hand the terminal on.

use super::signals;
use libc::pid_t;
use std::io::IsTerminal;
use std::os::unix::fs::FileTypeExt;

/// Standard input, which is the terminal of the job that we lead. SIGTTOU must be blocked.
pub(super) struct JobTerminal {
    program: pid_t,
}

impl JobTerminal {
    /// `None` in a pipeline too, whose other commands share our group and may need the terminal.
    pub(super) fn find(program: pid_t) -> Option<Self> {
        let is_piped = std::fs::metadata("/dev/stdout").is_ok_and(|it| it.file_type().is_fifo());
        let is_ours = std::io::stdin().is_terminal() && signals::leads_group(signals::own_pid());
        (is_ours && !is_piped).then(|| Self { program })
    }

    /// Gives it to the program's group, if that has just been made or we have just got it back.
    pub(super) fn hand_on(&self) {
        if signals::leads_group(self.program) && pass(signals::own_pid(), self.program) {
            // One of them may have been stopped for want of it.
            signals::send(-self.program, libc::SIGCONT);
        }
    }
}

impl Drop for JobTerminal {
    fn drop(&mut self) {
        pass(self.program, signals::own_pid());
    }
}

/// Returns whether the group `from` was in the foreground, and `to` is now.
fn pass(from: pid_t, to: pid_t) -> bool {
    // SAFETY: both calls take only integers.
    unsafe {
        libc::tcgetpgrp(libc::STDIN_FILENO) == from && libc::tcsetpgrp(libc::STDIN_FILENO, to) == 0
    }
}
