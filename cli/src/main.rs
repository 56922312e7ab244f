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
mod rocprofv3;
mod run;
mod shell;
mod snapshot;
mod terminal;
mod top;
mod view;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ringtrace_analysis::{overview, text};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Where `record` writes a trace, and where the others look for one.
const DEFAULT_FOLDER: &str = "ringtrace-out";

/// Traces programs on AMD GPUs.
#[derive(Parser)]
#[command(name = "ringtrace", version)]
#[command(after_help = "To begin: ringtrace record -- ./program, and then ringtrace report.\n\
                  With flags and no command, it takes the place of rocprofv3: see ringtrace -s --help.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and trace it and its children
    Record(Box<record::Arguments>),
    /// Record a part of a running program that was started with `record --paused`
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
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(flags) = rocprofv3::claim(&words) {
        return rocprofv3::run(flags);
    }
    let arguments = match parse_arguments(&words) {
        Ok(arguments) => arguments,
        Err(error) if is_rocprofv3s(&words, &error) => return rocprofv3::run(&words[2..]),
        Err(error) => error.exit(),
    };
    let done = match arguments.command {
        Command::Record(arguments) => return record::run(*arguments),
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
    end(done)
}

fn end(done: anyhow::Result<()>) -> ExitCode {
    match done {
        Err(error) if !is_closed_pipe(&error) => {
            say(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn parse_arguments(words: &[OsString]) -> Result<Arguments, clap::Error> {
    let adjust = |option: clap::Arg| match option.get_id().as_str() {
        "folder" | "before" | "after" => {
            option.value_parser(PathBufValueParser::new().map(trace_folder))
        }
        _ => without_empty_variable(option),
    };
    let parser = Arguments::command().mut_subcommands(|command| command.mut_args(adjust));
    Arguments::from_arg_matches(&parser.try_get_matches_from(words)?)
}

/// An empty variable counts as unset, as it does for the recorder.
fn without_empty_variable(option: clap::Arg) -> clap::Arg {
    match option.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => option.env(None),
        _ => option,
    }
}

/// Whether `record` was given one of rocprofv3's flags, which makes the whole line rocprofv3's.
fn is_rocprofv3s(words: &[OsString], error: &clap::Error) -> bool {
    let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    error.kind() == ErrorKind::UnknownArgument
        && words.get(1).is_some_and(|word| word == "record")
        && unknown.is_some_and(|flag| rocprofv3::has_flag(&flag))
}

/// A folder of rocprofv3's files stands for the trace in it.
fn trace_folder(given: PathBuf) -> PathBuf {
    let inner = given.join(DEFAULT_FOLDER);
    let holds_trace =
        || ringtrace_trace::Trace::open(&given).is_ok_and(|it| !it.files().is_empty());
    if inner.is_dir() && !holds_trace() { inner } else { given }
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
