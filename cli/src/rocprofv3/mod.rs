//! rocprofv3's command line, over `record` and `export`. `docs/rocprofv3.md` is its manual.

mod domains;
mod files;
mod flags;
mod jobs;
mod lacking;
mod listing;
mod paths;
mod plan;
mod survivors;

use crate::preload::cannot_prepare;
use crate::{record, report, say};
use anyhow::Result;
use flags::Parsed;
use plan::Run;
use ringtrace_analysis::Filter;
use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

/// The words after the command's name, if they are rocprofv3's: we were called by that name, or they
/// begin with a flag.
pub(crate) fn claim(words: &[OsString]) -> Option<&[OsString]> {
    let (name, rest) = words.split_first()?;
    let first = rest.first().and_then(|first| first.to_str()).unwrap_or("");
    let is_flag = first.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&first);
    (is_flag || Path::new(name).ends_with("rocprofv3")).then_some(rest)
}

/// Whether a word that `record` does not know is one of rocprofv3's flags.
pub(crate) fn has_flag(word: &str) -> bool {
    let command = flags::command();
    match word.strip_prefix("--") {
        Some(long) => flags::find(&command, long).is_some(),
        None => command.get_arguments().any(|it| word.chars().nth(1) == it.get_short()),
    }
}

/// Ends as the program's last run did.
pub(crate) fn run(words: &[OsString]) -> ExitCode {
    let given = Parsed::from_words(words).unwrap_or_else(|error| error.exit());
    if given.flags.list_avail {
        if let Err(error) = listing::write(&given) {
            return crate::end(Err(error));
        }
        if given.record.command.is_empty() {
            return ExitCode::SUCCESS;
        }
    }
    if let Some(folder) = given.flags.from_trace.clone() {
        return crate::end(write_again(given, &folder));
    }
    if given.record.command.is_empty() {
        flags::usage_error("there is no program to run: give it last, after `--`").exit();
    }
    if let Err(code) = record::check_program(&given.record) {
        return code;
    }
    match plan::runs(given) {
        Ok(runs) => run_all(&runs).unwrap_or_else(|code| code),
        Err(error) => cannot_prepare(&error),
    }
}

fn write_again(given: Parsed, folder: &Path) -> Result<()> {
    let counters = given.counter_groups.concat();
    let run = Run::new(given, counters, Default::default(), None)?;
    let folder = crate::trace_folder(folder.into());
    files::write(&run, &folder, None)?;
    if run.flags.stats {
        report::show_on_stderr(&folder, &Filter::default())?;
    }
    Ok(())
}

fn run_all(runs: &[Run]) -> Result<ExitCode, ExitCode> {
    // Every run is checked before the first has any effect.
    let passes: Result<Vec<_>> = runs.iter().map(Run::passes).collect();
    let passes = passes.map_err(|error| cannot_prepare(&error))?;
    let mut status = ExitStatus::default();
    let mut lacks_files = false;
    for ((run, passes), number) in runs.iter().zip(passes).zip(1..) {
        if !status.success() {
            say(format_args!("the program failed, so pass {number} of {} is not run", runs.len()));
            break;
        }
        if runs.len() > 1 {
            say(format_args!("pass {number} of {}", runs.len()));
        }
        if !run.is_for_this_rank() {
            status = record::run_untraced(&run.record, passes.len())?;
            continue;
        }
        let (ended, launch) = record::launch(&run.record, &passes)?;
        status = ended;
        if let Err(error) = files::write(run, &launch.folder, Some(&launch.id)) {
            say(format_args!(
                "{error:#}; to write the files from the trace later: {}",
                run.command_to_redo()
            ));
            lacks_files = true;
        }
        if run.flags.stats
            && let Err(error) =
                report::show_on_stderr(&launch.folder, &Filter::of_launch(&launch.id))
        {
            say(format_args!("{error:#}"));
        }
    }
    Ok(if status.success() && lacks_files { ExitCode::FAILURE } else { record::end_like(status) })
}
