//! `ringtrace record`: runs a program with the recorder preloaded.

mod child;
mod earlier_run;
mod folder;
mod rings;
mod signals;
mod spikes;
mod terminal;
mod unavailable;
mod windows;
mod witness;

pub(crate) use child::end_like;

use crate::counters::{MeasureArguments, Pass};
use crate::overview::Overview;
use crate::preload::{self, cannot_prepare, cannot_start};
use crate::text::{counted, size};
use crate::{libraries, say, shell};
use anyhow::Result;
use folder::Launch;
use ringtrace_launch::{parse_kib, parse_switch, variable};
use ringtrace_trace::{Category, Trace, UnknownCategory};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use unavailable::Unavailable;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder. The ranks of one job may share it [default: ringtrace-out, from which
    /// an earlier run moves to ringtrace-out.NUMBER]
    #[arg(id = "output", short, long, value_name = "DIR")]
    pub(crate) named_output: Option<PathBuf>,

    /// The trace's folder, whether it was named or not.
    #[arg(skip)]
    pub(crate) output: PathBuf,

    #[arg(long, value_name = "LIST", value_parser = checked_list, env = variable::TRACE)]
    #[arg(help = trace_help())]
    pub(crate) trace: Vec<String>,

    /// Give launches, copies, waits, allocations and collectives their call stacks, for `report --by
    /// line` and flame graphs
    #[arg(long, env = variable::STACKS, value_parser = switch_in(variable::STACKS))]
    #[arg(default_value = "0", default_missing_value = "1")]
    stacks: bool,

    /// Run on the software GPU, which needs no hardware and simulates kernel times
    #[arg(long)]
    pub(crate) soft_gpu: bool,

    /// What a thread does when its ring buffer is full: wait, or drop records and count them
    #[arg(long, value_name = "POLICY", default_value = "wait", env = variable::ON_FULL)]
    #[arg(value_parser = ["wait", "drop"])]
    on_full: String,

    /// The size of each thread's ring buffer
    #[arg(long, value_name = "KIB", default_value_t = 1024, env = variable::RING_KIB)]
    #[arg(value_parser = clap::value_parser!(u32).range(8..=1 << 20))]
    ring_kib: u32,

    /// Name the run. Launches with the same name may share a folder, whenever they start
    #[arg(long, value_name = "NAME", env = variable::RUN)]
    run: Option<String>,

    #[command(flatten)]
    pub(crate) windows: windows::Arguments,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,

    #[command(flatten)]
    pub(crate) measure: MeasureArguments,

    /// The environment variables that each process stores in the trace.
    #[arg(skip)]
    pub(crate) kept_variables: Vec<String>,

    /// Libraries that go before all others.
    #[arg(skip)]
    pub(crate) preloaded: Vec<OsString>,
}

fn trace_help() -> String {
    let others: Vec<_> = Category::all().iter().copied().filter(|it| !it.is_default).collect();
    let all = Category::list(Category::all());
    let others = Category::list(&others);
    format!("What to record: any of {all}, or all [default: all but {others}]")
}

/// The parser of an option that has no value, and whose variable is 0 or 1.
fn switch_in(name: &'static str) -> impl Fn(&str) -> Result<bool, String> + Clone {
    move |text| parse_switch(text).map_err(|_| format!("set {name} to 0 or 1"))
}

fn checked_list(list: &str) -> Result<String, UnknownCategory> {
    Category::parse_list(list).map(|_| list.into())
}

/// Ends as the program did.
pub(crate) fn run(mut arguments: Arguments) -> ExitCode {
    arguments.output = arguments.named_output.clone().unwrap_or(crate::DEFAULT_FOLDER.into());
    if let Err(code) = check_program(&arguments) {
        return code;
    }
    let passes = match plan(&arguments) {
        Ok(passes) => passes,
        Err(error) => return cannot_prepare(&error),
    };
    match launch(&arguments, &passes) {
        Ok((status, _)) => end_like(status),
        Err(code) => code,
    }
}

/// Here and below, an error that is an exit code has been told to the user.
pub(crate) fn check_program(arguments: &Arguments) -> Result<(), ExitCode> {
    let program = Path::new(&arguments.command[0]);
    child::check_program(program).map_err(|error| cannot_start(program, &error))
}

/// Checks the options, and gives each run of the program that they ask for.
pub(crate) fn plan(arguments: &Arguments) -> Result<Vec<Pass>> {
    // It has no option to check it, and with a bad value the program would run untraced.
    variable::read(variable::SPILL_KIB, parse_kib).map_err(anyhow::Error::msg)?;
    arguments.windows.check(&arguments.trace.join(","))?;
    arguments.measure.passes(&arguments.command[0], arguments.soft_gpu)
}

/// Runs the program as often as a traced rank of its job does.
pub(crate) fn run_untraced(arguments: &Arguments, times: usize) -> Result<ExitStatus, ExitCode> {
    let soft_gpu = arguments.soft_gpu.then(|| libraries::SOFT_GPU.unpack()).transpose();
    let soft_gpu = soft_gpu.map_err(|error| cannot_prepare(&error))?;
    let mut status = ExitStatus::default();
    for _ in 0..times {
        let ran = child::run(preload::untraced(&arguments.command, soft_gpu.as_ref()));
        status = ran.map_err(|error| cannot_start(arguments.command[0].as_ref(), &error))?;
        if !status.success() {
            break;
        }
    }
    Ok(status)
}

/// Records the passes. The trace stays in its folder for as long as the launch is kept.
pub(crate) fn launch(
    arguments: &Arguments,
    passes: &[Pass],
) -> Result<(ExitStatus, Launch), ExitCode> {
    let program = Path::new(&arguments.command[0]);
    let (commands, launch) = prepare(arguments, passes).map_err(|error| cannot_prepare(&error))?;
    let watcher = arguments.windows.watcher(&launch.folder, &launch.id);
    let watch = match watcher.map(spikes::Watch::start).transpose() {
        Ok(watch) => watch,
        Err(error) => {
            launch.withdraw();
            return Err(cannot_prepare(&error));
        }
    };
    let recovery = rings::recover_meanwhile(&launch.folder);
    let status = match run_passes(arguments, commands) {
        Ok(status) => status,
        Err(error) => {
            launch.withdraw();
            return Err(cannot_start(program, &error));
        }
    };
    drop(recovery);
    if let Err(error) = summarise(&launch, arguments) {
        say(format_args!("{error:#}"));
    }
    if let Some(watch) = watch {
        watch.finish();
    }
    rings::sweep();
    Ok((status, launch))
}

/// Runs each pass, unless an earlier one has failed, and gives the end of the last.
fn run_passes(arguments: &Arguments, commands: Vec<Command>) -> std::io::Result<ExitStatus> {
    let count = commands.len();
    let mut status = ExitStatus::default();
    for (mut command, number) in commands.into_iter().zip(1..) {
        if !status.success() {
            say(format_args!("the program failed, so pass {number} of {count} is not run"));
            break;
        }
        if count > 1 {
            say(format_args!("pass {number} of {count}"));
        }
        arguments.windows.pass_to(&mut command);
        status = child::run(command)?;
    }
    Ok(status)
}

/// The command of each pass.
fn prepare(arguments: &Arguments, passes: &[Pass]) -> Result<(Vec<Command>, Launch)> {
    let recorder = libraries::RECORDER.unpack()?;
    let soft_gpu = arguments.soft_gpu.then(|| libraries::SOFT_GPU.unpack()).transpose()?;
    let may_move = arguments.named_output.is_none();
    let launch = Launch::claim(&arguments.output, arguments.run.as_deref(), may_move)?;
    rings::sweep();
    let of_pass = |pass: &Pass| {
        let mut command = command(arguments, &launch, &recorder, soft_gpu.as_ref());
        pass.pass_to(&mut command);
        command
    };
    Ok((passes.iter().map(of_pass).collect(), launch))
}

fn command(
    arguments: &Arguments,
    launch: &Launch,
    recorder: &PathBuf,
    soft_gpu: Option<&PathBuf>,
) -> Command {
    let mut command = preload::command(&arguments.command, recorder, soft_gpu);
    preload::put_first(&mut command, &arguments.preloaded);
    command.env(variable::KEPT_VARIABLES, arguments.kept_variables.join(","));
    command.env(variable::OUTPUT, &launch.folder);
    command.env(variable::RUN, &launch.run).env(variable::LAUNCH, &launch.id);
    command.env(variable::TRACE, arguments.trace.join(","));
    if arguments.stacks {
        command.env(variable::STACKS, "1");
    }
    command.env(variable::ON_FULL, &arguments.on_full);
    command.env(variable::RING_KIB, arguments.ring_kib.to_string());
    command
}

/// Recovers the rings of this launch's dead processes, and says what was recorded.
fn summarise(launch: &Launch, arguments: &Arguments) -> Result<()> {
    let mut overview = Overview::default();
    let folder = shell::quoted(&arguments.output);
    let mut unavailable = Unavailable::among(&arguments.trace);
    if launch.folder.exists() {
        let trace = Trace::open(&launch.folder)?;
        for files in trace.files().iter().filter(|files| files.info().launch == launch.id) {
            let process = files.load()?;
            overview.add(&process);
            unavailable.add(&process);
        }
    }
    if overview.processes.is_empty() && !launch.is_intact() {
        say(format_args!("the trace is lost: {folder} was deleted or moved during the run"));
        return Ok(());
    }
    if !overview.processes.is_empty() {
        say(format_args!(
            "wrote {} from {} ({}); see them with: ringtrace report {folder}",
            counted(overview.records, "record"),
            counted(overview.processes.len() as u64, "process"),
            size(overview.bytes),
        ));
    }
    for note in overview.notes().into_iter().chain(unavailable.notes()) {
        say(note);
    }
    Ok(())
}
