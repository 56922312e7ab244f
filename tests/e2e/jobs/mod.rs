//! Jobs of several ranks: their collectives, and why they hang or die.

mod faults;
mod hangs;
mod lines;
mod made_up;
mod records;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use ringtrace_tests::{Recording, Running, Runtime, SoftGpu, ringtrace, run, spawn};
use serde_json::{Value, json};

pub(crate) use records::assert_tour;

/// Builds `rccl_imitation.c` under RCCL's file name.
pub(crate) fn imitation(runtime: &Runtime, recording: &Recording, flags: &[&str]) -> PathBuf {
    let built = runtime.program_with("rccl_imitation.c", &[&["-shared"], flags].concat());
    let path = recording.scratch("librccl.so.1");
    std::fs::copy(built, &path).unwrap();
    path
}

/// Records a scenario of `rccl_job.hip`.
pub(crate) fn job(
    runtime: &Runtime,
    recording: &Recording,
    gpu: &SoftGpu,
    (scenario, ranks): (&str, u32),
    library: &Path,
) -> Command {
    let mut command = recording.command(gpu, &[], runtime.program("rccl_job.hip"));
    command.arg(scenario).arg(ranks.to_string()).arg(library);
    command
}

/// How the ranks of a job meet.
#[derive(Clone, Copy, PartialEq)]
enum By {
    Rccl,
    KernelsAlone,
}

/// Starts eight ranks.
fn start(runtime: &Runtime, scenario: &str, by: By) -> (Recording, Running) {
    let recording = Recording::new();
    let library = if by == By::Rccl { imitation(runtime, &recording, &[]) } else { "none".into() };
    let gpu = SoftGpu::new().set("SPIN_US", 0);
    let running = spawn(&mut job(runtime, &recording, &gpu, (scenario, 8), &library));
    (recording, running)
}

#[track_caller]
fn text(recording: &Recording, options: &[&str]) -> String {
    run(ringtrace().arg("report").arg(recording.folder()).args(options)).succeeded().stdout
}

#[track_caller]
fn report(recording: &Recording, options: &[&str]) -> Value {
    serde_json::from_str(&text(recording, &[options, &["--json"]].concat())).unwrap()
}

/// Reads the live trace, with a stall of one second, until `is_reached`.
#[track_caller]
fn await_report(recording: &Recording, is_reached: impl Fn(&Value) -> bool) -> Value {
    let since = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(500));
        let mut command = ringtrace();
        let finished =
            run(command.args(["report", "--json", "--stall=1s"]).arg(recording.folder()));
        let report = serde_json::from_str(&finished.stdout).unwrap_or(Value::Null);
        if is_reached(&report) {
            return report;
        }
        assert!(
            since.elapsed() < Duration::from_secs(120),
            "{} {}",
            report["hang"],
            finished.stderr
        );
    }
}

/// Some columns of a JSON array of objects.
fn rows(array: &Value, keys: &[&str]) -> Value {
    array.as_array().unwrap().iter().map(|row| fields(row, keys)).collect()
}

fn fields(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| object[key].clone()).collect()
}
