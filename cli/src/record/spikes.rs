//! `record --keep-when`: a thread of the launcher that saves snapshots around spikes.

use super::signals::SignalSet;
use crate::filter::parse_time;
use crate::{say, shell};
use anyhow::{Context, Result};
use ringtrace_analysis::snapshot::{Outcome, Trigger, Watcher};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Such as `decode_step>50ms`. A kernel's name may itself have a `>`.
pub(super) fn parse_trigger(text: &str) -> Result<Trigger, String> {
    const FORM: &str =
        "give a name, > and a time, in quotes for the shell, such as 'decode_step>50ms'";
    let (name, limit) = text.rsplit_once('>').ok_or(FORM)?;
    if name.trim().is_empty() {
        return Err(FORM.into());
    }
    let limit_ns = parse_time(limit.trim()).map_err(|error| format!("after the >, {error}"))?;
    Ok(Trigger { name: name.trim().into(), limit_ns })
}

/// The thread. It is told to finish by the end of the channel.
pub(super) struct Watch {
    running: mpsc::Sender<()>,
    thread: JoinHandle<Outcome>,
}

impl Watch {
    pub(super) fn start(mut watcher: Watcher) -> Result<Self> {
        let (running, ended) = mpsc::channel();
        let watch = move || {
            while ended.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watcher.poll();
            }
            watcher.finish()
        };
        // The thread inherits this mask. A signal that it took would be lost, or would kill us.
        let before = SignalSet::all().apply(libc::SIG_BLOCK);
        let thread = thread::Builder::new().name("keep-when".into()).spawn(watch);
        before.apply(libc::SIG_SETMASK);
        Ok(Self { running, thread: thread.context("cannot start the thread of --keep-when")? })
    }

    /// Saves the last spikes, and says what was found.
    pub(super) fn finish(self) {
        drop(self.running);
        let Ok(Outcome { worst, notes }) = self.thread.join() else {
            say("--keep-when failed, so spikes may have been missed");
            return;
        };
        notes.into_iter().for_each(say);
        if let Some((path, name)) = worst {
            let path = shell::quoted(path);
            let name = shell::quoted(name);
            say(format_args!("see the worst spike with: ringtrace explain {path} {name}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_sign_ends_the_name() {
        let trigger = Trigger { name: "scale<float>".into(), limit_ns: 1_500_000 };
        assert_eq!(parse_trigger("scale<float> > 1.5ms"), Ok(trigger));
    }
}
