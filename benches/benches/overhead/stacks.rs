//! What `--stacks` adds to a recorded launch, and what a range of the Python package costs.

use std::path::PathBuf;
use std::process::Command;

use criterion::Criterion;
use ringtrace_benches::{Setup, Subject, Table, Target, program, take_turns};
use ringtrace_launch::variable;
use ringtrace_tests::{Recording, checkout};

/// Python runs on `older`, since the newest ROCm brings a C library of its own.
pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, newest: &Setup, older: &Setup) {
    let build = |setup: &Setup, flags: &[&str]| {
        let include = format!("-I{}", program("").display());
        setup.runtime.program_with(program("stacks_subject.hip"), &[flags, &[&include]].concat())
    };
    let native = build(newest, &[]);
    launch(criterion, table, newest, "20 native frames", 1.5, || newest.command(&native));

    let library = build(older, &["-shared"]);
    // Releases before 3.12 do not number their code objects, which makes a walk slower.
    for release in ["3.11", "3.14"] {
        let interpreter: PathBuf = checkout().join(format!(".tools/python/{release}/bin/python3"));
        assert!(interpreter.exists(), "the benchmarks need `scripts/install pythons`");
        let command = || {
            let mut command = older.command(&interpreter);
            command.arg(program("stacks_subject.py")).arg(&library);
            command
                .env("PYTHONPATH", checkout().join("python"))
                .env("PYTHONDONTWRITEBYTECODE", "1");
            command
        };
        launch(criterion, table, older, &format!("30 frames of Python {release}"), 0.5, command);
        range(criterion, table, older, release, command);
    }
}

fn launch(
    criterion: &mut Criterion,
    table: &mut Table,
    setup: &Setup,
    frames: &str,
    max_us: f64,
    command: impl Fn() -> Command,
) {
    let recordings = [Recording::new(), Recording::new()];
    let mut with = Subject::start(
        setup.with_recorder(command(), &recordings[0], false).env(variable::STACKS, "1"),
    );
    let mut without = Subject::start(&mut setup.with_recorder(command(), &recordings[1], false));
    let path = format!("A stack of {frames}");
    let mut time_with = |count| with.time("launches", count, 1);
    let mut time_without = |count| without.time("launches", count, 1);
    let Some(rounds) =
        take_turns(criterion, "stacks", &path, &mut [&mut time_with, &mut time_without])
    else {
        return;
    };
    let added_us = rounds.median(|round| round[0] - round[1]) / 1000.0;
    let detail = format!("{:.2} × a recorded launch of {:.0} ns", rounds.ratio(0, 1), rounds.ns(1));
    table.add(&path, added_us, "µs more", Target::AtMost(max_us), detail);
}

fn range(
    criterion: &mut Criterion,
    table: &mut Table,
    setup: &Setup,
    release: &str,
    command: impl Fn() -> Command,
) {
    let recording = Recording::new();
    let mut traced = Subject::start(&mut setup.with_recorder(command(), &recording, false));
    let mut untraced = Subject::start(&mut command());
    let path = format!("A recorded ringtrace.range in Python {release}");
    let mut time_traced = |count| traced.time("ranges", count, 1);
    let mut time_untraced = |count| untraced.time("ranges", count, 1);
    if let Some(rounds) =
        take_turns(criterion, "stacks", &path, &mut [&mut time_traced, &mut time_untraced])
    {
        let detail = format!("untraced {:.0} ns", rounds.ns(1));
        table.add(&path, rounds.ns(0) / 1000.0, "µs", Target::AtMost(0.5), detail);
    }
}
