//! The `ringtrace` command. `docs/command.md` is its manual.

mod attach;
mod counters;
mod diff;
mod doctor;
mod explain;
mod export;
mod filter;
mod libraries;
mod link_flags;
mod preload;
mod progress;
mod record;
mod report;
mod run;
mod snapshot;
mod terminal;
mod top;
mod view;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ringtrace_analysis::{overview, text};
use std::io::{self, Write};
use std::process::ExitCode;

/// Where `record` writes a trace, and where the others look for one.
const DEFAULT_FOLDER: &str = "ringtrace-out";

/// Traces programs on AMD GPUs.
#[derive(Parser)]
#[command(name = "ringtrace", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and trace it and its children
    Record(Box<record::Arguments>),
    /// Record a window of a program that was started with `record --paused`
    Attach(attach::Arguments),
    /// Run a program whose own tracer uses rocprofiler-sdk, with ringtrace in the SDK's place
    Run(run::Arguments),
    /// Show where a trace's time went, and anything that was lost or left unfinished
    Report(report::Arguments),
    /// Say why the slowest instance of a range, graph or kernel took longer than the usual one
    Explain(explain::Arguments),
    /// Save the last seconds of a trace as a trace of their own
    Snapshot(snapshot::Arguments),
    /// Watch a job while it is recorded
    Top(top::Arguments),
    /// Open a trace's timeline in Perfetto's UI
    View(view::Arguments),
    /// Compare two runs, and fail if the second is slower, does more or broke off
    Diff(diff::Arguments),
    /// Check the driver, the runtimes and this machine, and say how to fix what does not work
    Doctor(doctor::Arguments),
    /// Convert a trace for other tools
    Export(export::Arguments),
    /// List and search the hardware counters that `record --pmc` takes
    Counters(counters::Arguments),
    /// Write ringtrace.h and libringtrace.so, and print the flags that build a tracer with them
    LinkFlags(link_flags::Arguments),
    /// Print a shell's completions for this command
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let done = match parse_arguments().command {
        Command::Record(arguments) => return record::run(&arguments.with_aliases_applied()),
        Command::Attach(arguments) => attach::run(&arguments),
        Command::Run(arguments) => return run::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Snapshot(arguments) => snapshot::run(&arguments),
        Command::Top(arguments) => top::run(&arguments),
        Command::View(arguments) => view::run(&arguments),
        Command::Diff(arguments) => return diff::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Counters(arguments) => counters::run(&arguments),
        Command::LinkFlags(arguments) => link_flags::run(&arguments),
        Command::Completions { shell } => print_completions(shell),
    };
    match done {
        Err(error) if !is_closed_pipe(&error) => {
            say(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// An empty variable counts as unset, as it does for the recorder.
fn parse_arguments() -> Arguments {
    let without_empty = |option: clap::Arg| match option.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => option.env(None),
        _ => option,
    };
    let parser = Arguments::command().mut_subcommands(|command| command.mut_args(without_empty));
    let found = parser.get_matches_from(record::with_implied_record(std::env::args_os().collect()));
    Arguments::from_arg_matches(&found).unwrap_or_else(|error| error.exit())
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "ringtrace", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Whoever reads our output, such as `head`, has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A line on stderr, in one write so that other ranks' output cannot tear it.
fn say(message: impl std::fmt::Display) {
    let line = format!("ringtrace: {}\n", text::escaped(&message.to_string()));
    drop(io::stderr().write_all(line.as_bytes()));
}
