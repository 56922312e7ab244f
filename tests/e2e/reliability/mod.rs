//! Never lose a trace, never harm the program. `docs/reliability.md` makes the promises.

mod absurd_files;
mod bad_files;
mod bounds;
mod company;
mod death;
mod exit;
mod processes;
mod rings;
mod stalls;
mod trouble;

use ringtrace_tests::{Recording, Runtime, SoftGpu, run, skip};
use ringtrace_trace::{Kind, Process, Status, View};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

/// The function of `numbered_call` in `reliability.h`.
const NUMBERED: &str = "hsa_signal_exchange_relaxed";

const EVERYTHING: &[&str] = &["--trace", "all"];

fn quick_gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(100).workgroup_ns(0)
}

fn trouble(runtime: &Runtime) -> PathBuf {
    runtime.program_with("reliability_trouble.c", &["-rdynamic"])
}

/// Calls `visit` with the thread and the number of each numbered call.
fn visit_numbered(process: &Process, mut visit: impl FnMut(u32, u64, &ringtrace_trace::Record)) {
    let operation = process.catalog().kind(Kind::HSA_API).and_then(|kind| kind.operation(NUMBERED));
    let each = |record: ringtrace_trace::Record| {
        if (record.kind(), Some(record.operation())) == (Kind::HSA_API, operation)
            && let View::Call(call) = record.view()
        {
            visit(record.thread(), call.result.unwrap() as u64, &record);
        }
    };
    process.for_each(each).unwrap();
}

fn numbered_count(process: &Process) -> u64 {
    let mut count = 0;
    visit_numbered(process, |_, _, _| count += 1);
    count
}

/// How many numbered calls each thread made. Fails if one is missing, repeated or out of order.
fn unbroken_counts(process: &Process) -> BTreeMap<u32, u64> {
    let mut counts = BTreeMap::new();
    visit_numbered(process, |thread, number, _| {
        let next = counts.entry(thread).or_insert(0);
        assert_eq!(number, *next, "thread {thread} of process {}", process.info().pid);
        *next += 1;
    });
    assert_eq!((process.dropped(), process.damage()), (0, vec![]));
    counts
}

fn sorted_counts(process: &Process) -> Vec<u64> {
    let mut counts: Vec<_> = unbroken_counts(process).into_values().collect();
    counts.sort_unstable();
    counts
}

/// Runs another `record` that shares the tmpfs, and returns what it said.
fn sweep(recording: &Recording) -> String {
    let other = Recording::new();
    let mut launch = other.command(&quick_gpu(), &[], "true");
    run(launch.env("RINGTRACE_RING_DIR", recording.ring_parent())).succeeded().stderr
}

#[track_caller]
fn assert_no_rings(recording: &Recording) {
    let left: Vec<_> = recording.ring_parent().read_dir().unwrap().collect();
    assert!(left.is_empty(), "{left:?}");
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited for a minute");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `inner` with a tmpfs of its own for the rings, of a size such as `64m`.
fn with_tmpfs_of(size: &str, inner: &Command) -> Option<Command> {
    let script = format!("mount -t tmpfs -o size={size} shm \"$RINGTRACE_RING_DIR\"; exec \"$@\"");
    in_container(&script, inner)
}

/// Runs a shell script as the root of new namespaces, with `inner` as its arguments. If this
/// machine allows none, [`skip`]s.
fn in_container(script: &str, inner: &Command) -> Option<Command> {
    let unshare = |script: &str| {
        let mut command = Command::new("unshare");
        command.args([
            "-Urm",
            "--uts",
            "--pid",
            "--kill-child",
            "--mount-proc",
            "sh",
            "-ec",
            script,
        ]);
        command
    };
    let probe = run(&mut unshare("mount -t tmpfs probe /dev/shm"));
    if !probe.status.success() {
        skip(&format!("user namespaces are not allowed here: {}", probe.stderr.trim()));
        return None;
    }
    let mut command = unshare(script);
    command.arg("sh").arg(inner.get_program()).args(inner.get_args());
    command.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Some(command)
}
