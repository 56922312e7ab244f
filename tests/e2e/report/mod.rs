//! `ringtrace report` and `diff`. Most of these read made-up traces, whose figures are known.

mod blame;
mod diff;
mod figures;
mod gaps;
mod hosts;
mod ledger;
mod looking;
mod memory;
mod ranges;
mod regressions;
mod screen;
mod slowest_rank;
mod spikes;
mod steady_state;
mod training;
mod verdict;
mod windows;

use crate::command::assert_says;
use ringtrace_tests::synthetic::{Identity, Launch, Synthetic};
use ringtrace_tests::{Finished, ringtrace, run};
use serde_json::{Value, json};
use std::path::Path;
use tempfile::TempDir;

const MS: u64 = 1_000_000;

/// When the made-up processes begin.
const T: u64 = 1000 * MS;

fn trace_of(script: impl FnOnce(&mut Synthetic<'_>)) -> TempDir {
    let folder = TempDir::new().unwrap();
    Synthetic::write(folder.path(), Identity::default(), script);
    folder
}

fn try_report(folder: impl AsRef<Path>, options: &[&str]) -> Finished {
    run(ringtrace().env_remove("COLUMNS").arg("report").arg(folder.as_ref()).args(options))
}

#[track_caller]
fn text(folder: impl AsRef<Path>, options: &[&str]) -> String {
    try_report(folder, options).succeeded().stdout
}

#[track_caller]
fn report(folder: impl AsRef<Path>, options: &[&str]) -> Value {
    serde_json::from_str(&text(folder, &[options, &["--json"]].concat())).unwrap()
}

/// Some columns of a JSON array of objects.
fn rows(array: &Value, keys: &[&str]) -> Value {
    let row = |row: &Value| keys.iter().map(|key| row[key].clone()).collect::<Value>();
    array.as_array().unwrap().iter().map(row).collect()
}
