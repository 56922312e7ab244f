//! `ringtrace export`, read back by Perfetto's trace processor, SQLite and DuckDB.

mod agreement;
mod analysers;
mod failures;
mod figures;
mod kernel_copies;
mod tables;
mod timeline;

use ringtrace_tests::synthetic::{Identity, Launch, Synthetic};
use ringtrace_tests::{Recording, checkout, ringtrace, run, skip, spawn};
use ringtrace_trace::operations::marker::{MARK, NAME_THREAD, RANGE_START, RANGE_STOP};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const FORMATS: [&str; 4] = ["perfetto", "csv", "sqlite", "parquet"];

const ODD_NAME: &str = "=\"a\",\n'b';\x1b[2J\r\n一";
const ODD_HOST: &str = "far/a=b %";

/// The second host booted this much later than the first.
const BOOTED_LATER_NS: u64 = 5_000_000;

/// Every kind of record, between 1 and 60 µs.
fn every_kind(it: &mut Synthetic<'_>) {
    it.marker(NAME_THREAD, 100, b"trainer", 1000);
    it.allocate(1000, 2000);
    it.push("step", 3000);
    it.push("forward", 4000);
    it.inner_call(77, 5100, 5200);
    let correlation = it.call("hipLaunchKernel", 5000, 6000);
    let launch = Launch { correlation, delay_ns: 4500, graph: 3, ..it.launch() };
    it.counter(launch, "_Z5scaleIfEvPT_i", 10_000, "SQ_WAVES", 64.5);
    it.kernel_as(launch, "_Z5scaleIfEvPT_i", 10_000, 12_000);
    it.kernel_as(Launch { delay_ns: 7400, ..launch }, "_Z5scaleIfEvPT_i", 13_000, 17_000);
    it.pop(7000);
    it.pop(8000);
    it.kernel_as(Launch { gpu: 1, ..it.launch() }, ODD_NAME, 11_000, 11_500);
    it.untimed_kernel("plain", 9000);
    it.marker(MARK, 0, b"-bad \xff\xfe, \"bytes\"\n", 9500);
    it.marker(RANGE_START, 1 << 40, b"loading", 9600);
    it.copy_in(4096, 20_000, 21_000);
    it.scratch(512, 22_000);
    it.scratch(-512, 23_000);
    it.migration(8192, 24_000, 25_000);
    it.stream_and_thread(25_500);
    it.collective_and_fault(25_700);
    it.own_record(&[1, 0xab], 26_000);
    it.allocate(-1000, 27_000);
    it.drop_records(7);
    it.push("never closed", 57_000);
    it.unfinished_kernel("stuck", 58_000);
    it.switch_to_thread(101);
    it.allocate(500, 2500);
    it.marker(RANGE_STOP, 1 << 40, b"", 60_000);
}

/// Ranks 0 and 1, with one PID on two hosts.
fn two_hosts() -> Recording {
    let (recording, near) = (Recording::new(), Identity { rank: Some(0), ..Identity::default() });
    let booted_ns = near.booted_ns + BOOTED_LATER_NS;
    for who in [near, Identity { host: ODD_HOST, booted_ns, rank: Some(1), ..near }] {
        Synthetic::write(&recording.folder(), who, every_kind);
    }
    recording
}

fn one_process(script: impl FnOnce(&mut Synthetic<'_>)) -> Recording {
    let recording = Recording::new();
    Synthetic::write(&recording.folder(), Identity::default(), script);
    recording
}

fn export_command(recording: &Recording, format: &str, output: &Path) -> Command {
    let mut command = ringtrace();
    command.arg("export").arg(recording.folder()).args(["--format", format, "-o"]).arg(output);
    command
}

fn export_filtered(recording: &Recording, format: &str, filter: &[&str]) -> PathBuf {
    let path = recording.scratch(&format!("{format}{}", filter.concat()));
    run(export_command(recording, format, &path).args(filter)).succeeded();
    path
}

/// Whether the tests that [`ask`] can run. If not, it says so.
pub(crate) fn has_readers() -> bool {
    let found = checkout().join(".tools/readers/installed").exists();
    if !found {
        skip("it needs DuckDB and Perfetto: run scripts/install readers");
    }
    found
}

/// The rows of each query, from `perfetto`, `sqlite` or `duckdb`.
#[track_caller]
fn ask(reader: &str, path: &Path, queries: &[&str]) -> Vec<Value> {
    let mut python = Command::new("python3");
    python.arg(checkout().join("tests/tools/query.py")).arg(reader).arg(path).args(queries);
    let finished = spawn(&mut python).finish_within(Duration::from_secs(600)).succeeded();
    let answers: Vec<Value> = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(answers.len(), queries.len(), "{}", finished.stderr);
    answers
}

#[track_caller]
pub(crate) fn expect(reader: &str, path: &Path, cases: &[(&str, Value)]) {
    let answers = ask(reader, path, &cases.iter().map(|(sql, _)| *sql).collect::<Vec<_>>());
    let wrong = cases.iter().zip(answers).filter(|((_, wanted), found)| wanted != found);
    let wrong: Vec<_> = wrong
        .map(|((sql, wanted), found)| format!("{sql}\n gave {found}\n  not {wanted}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
