//! Writing a run's files, and saying what was written.

use super::plan::Run;
use super::survivors;
use crate::overview::label;
use crate::progress::Progress;
use crate::say;
use crate::text::counted;
use anyhow::Result;
use ringtrace_analysis::export::rocprofv3::{Outputs, Written};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

/// Of the processes that still run, a message names this many.
const MAX_NAMED: usize = 5;

/// With a launch, only for its processes: other ranks that share the folder see to their own.
pub(super) fn write(run: &Run, folder: &Path, launch: Option<&str>) -> Result<()> {
    // First, so that a process which ends meanwhile is either written or named.
    let mut running = launch.map_or_else(BTreeMap::new, survivors::of_launch);
    let outputs = Outputs::find(folder, &run.request.style, |process, all| {
        let is_wanted = launch.is_none_or(|id| process.launch == id) && run.is_for(process);
        is_wanted.then(|| run.paths.prefix(process, all))
    })?;
    running.extend(outputs.running.iter().map(|process| (process.pid, label(process))));

    let mut any = false;
    let progress = Progress::new("exporting");
    for written in outputs.write(&run.request, &progress) {
        progress.clear();
        tell(run, &written?)?;
        any = true;
    }
    if !running.is_empty() {
        let names: Vec<_> = running.values().take(MAX_NAMED).map(String::as_str).collect();
        say(format_args!(
            "the files lack {} still running, such as {}. After the last has ended, redo the \
             export: {}",
            counted(running.len() as u64, "process"),
            names.join(", "),
            run.command_to_redo()
        ));
    } else if !any {
        say("no process has a record of what was asked for, so there are no files");
    }
    Ok(())
}

fn tell(run: &Run, written: &Written) -> io::Result<()> {
    if let Some(first) = written.backups.first() {
        let advice = match run.paths.rank(None) {
            Some(_) => "; if ranks share the name, put %rank% in -o",
            None => "",
        };
        let count = counted(written.backups.len() as u64, "earlier file");
        say(format_args!("kept {count} under such names as {}{advice}", first.display()));
    }
    for file in &written.files {
        say(format_args!("wrote {}", file.display()));
    }
    let summary = written.summary.as_bytes();
    let shown = if run.flags.summary_output_file.eq_ignore_ascii_case("stdout") {
        io::stdout().write_all(summary)
    } else {
        io::stderr().write_all(summary)
    };
    match shown {
        // Whoever reads it has seen enough, and other processes still need their files.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        shown => shown,
    }
}
