//! Guards of the hot paths that need no clock: what the optimised library adds to the program's
//! thread, in instructions and in system calls.

use std::fs;
use std::process::Command;

use ringtrace_benches::{Kind, Setup, Subject};
use ringtrace_tests::{Recording, Runtime, SoftGpu, on_each_runtime, skip};
use ringtrace_trace::clock::{TickSource, tick_source};
use tempfile::TempDir;

/// How far a count may be from the one given here, either way, before it must be looked at.
const MARGIN: f64 = 0.15;
/// And at least this many instructions, for the shortest paths.
const LEAST_MARGIN: f64 = 3.0;

/// Fewer than a ring holds, so that none waits for room.
const COUNTED: u64 = 1000;

/// The instructions that the subject's thread spends in `function`, for one of the jobs `job`.
fn instructions(command: &Command, job: &str, function: &str) -> f64 {
    const WARM_UP_ROUNDS: usize = 2;
    let folder = TempDir::new().unwrap();
    let counts = folder.path().join("counts");
    let options = [
        "--quiet",
        "--tool=callgrind",
        "--fair-sched=yes",
        &format!("--toggle-collect={function}"),
        &format!("--dump-after={function}"),
        &format!("--callgrind-out-file={}", counts.display()),
    ];
    let mut valgrind = Command::new("valgrind");
    valgrind.args(options).arg(command.get_program());
    valgrind.envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut subject = Subject::start(&mut valgrind);
    for _ in 0..WARM_UP_ROUNDS + 3 {
        subject.time(job, COUNTED, 1);
    }
    drop(subject);
    let round = |number: usize| {
        let dump = fs::read_to_string(counts.with_extension(number.to_string())).unwrap();
        dump.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<u64>().ok()).unwrap()
    };
    // A round may also meet a cold path, such as the wake at a watermark.
    (1..=3).map(|number| round(WARM_UP_ROUNDS + number)).min().unwrap() as f64 / COUNTED as f64
}

#[track_caller]
fn assert_instructions(paths: &[(&str, f64, f64)]) {
    let strays = |&(_, counted, known): &(&str, f64, f64)| {
        (counted - known).abs() > (known * MARGIN).max(LEAST_MARGIN)
    };
    assert!(
        !paths.iter().any(strays),
        "the instructions of a path have changed. Undo that, or give the new count here and in \
         docs/performance.md. (path, counted, known): {paths:.1?}"
    );
}

/// The counts are those of ROCm 6.3.3, with the TSC as the clock.
fn with_known_counts(test: impl FnOnce(&Setup)) {
    ringtrace_tests::skippable(|| match Runtime::rocm6() {
        Some(runtime) if tick_source() == TickSource::Tsc => test(&Setup::new(runtime)),
        Some(_) => skip("the instruction counts are for a kernel whose clocksource is the TSC"),
        None => {}
    });
}

#[test]
fn a_call_takes_its_known_instructions() {
    with_known_counts(|setup| {
        let untraced = instructions(&setup.untraced_command(), "calls", "calls");
        let added = |mode| {
            instructions(&setup.counting_command(Kind::HsaCalls, mode), "calls", "calls") - untraced
        };
        let range = instructions(&setup.counting_command(Kind::Markers, "on"), "ranges", "ranges");
        assert_instructions(&[
            ("traced call", added("on"), 123.0),
            ("call after a stop", added("stopped"), 12.0),
            ("push and pop", range, 436.0),
        ]);
    });
}

#[test]
fn a_dispatch_takes_its_known_instructions() {
    with_known_counts(|setup| {
        let count = |command| instructions(&command, "enqueue_held", "held_kernels");
        let pass_through = count(setup.pass_through_command());
        let added = |mode| count(setup.counting_command(Kind::Kernels, mode)) - pass_through;
        assert_instructions(&[
            ("traced kernel", added("on"), 909.0),
            ("dormant", added("off"), 408.0),
        ]);
    });
}

/// The system calls of the subject's thread during the second of two jobs. `launcher` makes a
/// command that starts the program named to it.
fn system_calls(
    launcher: impl FnOnce(&str) -> Command,
    subject: &Command,
    job: &str,
    count: u64,
) -> Vec<String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut strace = launcher("strace");
    for (name, value) in subject.get_envs() {
        strace.arg("-E").arg([name, value.unwrap()].join("=".as_ref()));
    }
    let mut subject = Subject::start(strace.arg("-o").arg(log.path()).arg(subject.get_program()));
    for _ in 0..2 {
        subject.time(job, count, 1);
    }
    drop(subject);
    let log = fs::read_to_string(log).unwrap();
    let request = format!("read(0, \"{job}");
    let mut calls = log.lines();
    calls.by_ref().filter(|call| call.starts_with(&request)).nth(1).expect("the second job");
    calls.take_while(|call| !call.starts_with("write(1,")).map(String::from).collect()
}

#[track_caller]
fn assert_few(calls: &[String], records: u64) {
    let sample = &calls[..calls.len().min(20)];
    let count = calls.len() as u64;
    assert!(count * 1000 < records, "{count} system calls for {records} records: {sample:#?}");
}

on_each_runtime! {
    fn a_thousand_records_take_less_than_one_system_call(runtime) {
        let setup = Setup::new(runtime.clone());
        let calls = |kind, job, count| {
            system_calls(|strace| Command::new(strace), &setup.counting_command(kind, "on"), job, count)
        };
        assert_few(&calls(Kind::HsaCalls, "calls", 2_000_000), 2_000_000);
        assert_few(&calls(Kind::Markers, "ranges", 1_000_000), 2_000_000);
        assert_few(&calls(Kind::Kernels, "enqueue_spinning", 50_000), 50_000);
    }

    fn so_do_those_of_the_recorder(runtime) {
        let (setup, recording) = (Setup::new(runtime.clone()), Recording::new());
        let subject = Command::new(setup.untraced_command().get_program());
        let record = |strace: &str| recording.command(&SoftGpu::new(), &["--trace", "hsa"], strace);
        assert_few(&system_calls(record, &subject, "calls", 1_000_000), 1_000_000);
        assert!(recording.process().record_count() > 2_000_000);
    }
}
