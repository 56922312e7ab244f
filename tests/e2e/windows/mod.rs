//! Recording only a part of a run: by attaching, by the clock, by ROCTx, or by size.

mod attach;
mod dormant;
mod flight_recorder;
mod refusals;
mod schedule;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use ringtrace_tests::{Recording, Running, ringtrace, spawn};
use serde_json::Value;

fn attach(pid: u32) -> Command {
    let mut command = ringtrace();
    command.args(["attach", &pid.to_string()]);
    command
}

/// Starts `attach`, and waits until it has said `text`.
#[track_caller]
fn attach_until(pid: u32, text: &str) -> Running {
    let mut command = Command::new("sh");
    command.args(["-c", "exec \"$0\" attach $1 2>&1"]).arg(ringtrace().get_program());
    let mut attacher = spawn(command.arg(pid.to_string()));
    attacher.wait_for(text);
    attacher
}

#[track_caller]
pub(crate) fn open_window(pid: u32) -> Running {
    attach_until(pid, "recording 1 process")
}

/// As Ctrl-C does.
#[track_caller]
pub(crate) fn detach(attacher: Running) {
    attacher.signal(libc::SIGINT);
    attacher.finish().succeeded();
}

#[track_caller]
fn assert_kernels(recording: &Recording, expected: &[(&str, u64)]) {
    let report = recording.report();
    let row =
        |row: &Value| (row["symbol"].as_str().unwrap().to_owned(), row["calls"].as_u64().unwrap());
    let found: BTreeMap<_, _> = report["kernels"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(found, expected.iter().map(|&(name, calls)| (name.into(), calls)).collect());
}

#[track_caller]
fn assert_whole(recording: &Recording) {
    let report = recording.report();
    assert!(
        report["complete"] == true && report["unfinished_count"] == 0 && report["dropped"] == 0,
        "{report:#}"
    );
}

#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The folders in `/proc` of a process's threads whose names match.
pub(crate) fn threads_named(pid: u32, matches: impl Fn(&str) -> bool) -> Vec<std::path::PathBuf> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let has_name = |thread: &std::path::PathBuf| {
        std::fs::read_to_string(thread.join("comm")).is_ok_and(|name| matches(name.trim_end()))
    };
    threads.map(|thread| thread.unwrap().path()).filter(has_name).collect()
}

/// A number from a `status` file of `/proc`.
fn status_field(process: impl AsRef<std::path::Path>, name: &str) -> u64 {
    let status = std::fs::read_to_string(process.as_ref().join("status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}
