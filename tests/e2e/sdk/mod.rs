//! Clients of rocprofiler-sdk, under `ringtrace run --as-sdk`. The programs check their own records
//! field by field, and print what is compared here.

mod callbacks;
mod clients;
mod control;
mod hip;
mod losses;
mod recorded;
mod records;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use ringtrace_tests::{Finished, Runtime, SoftGpu, library, ringtrace, run};

/// Builds a client. It names `librocprofiler-sdk.so.1`, which only the command puts in its reach.
fn client(runtime: &Runtime, source: &str, flags: &[&str]) -> PathBuf {
    let sdk = library("ringtrace-sdk-compat");
    runtime.program_with(source, &[flags, &[sdk.to_str().unwrap()]].concat())
}

pub(crate) fn as_sdk(gpu: &SoftGpu, program: impl AsRef<OsStr>) -> Command {
    let mut command = ringtrace();
    gpu.configure(&mut command).args(["run", "--as-sdk"]).args(gpu.record_flag());
    command.arg("--").arg(program);
    command
}

/// Runs a scenario, which must succeed.
fn scenario(runtime: &Runtime, gpu: &SoftGpu, source: &str, words: &str) -> Finished {
    run(as_sdk(gpu, client(runtime, source, &[])).args(words.split(' '))).succeeded()
}

/// The rest of each line of output that starts with the word `label`.
pub(crate) fn lines<'a>(finished: &'a Finished, label: &str) -> Vec<&'a str> {
    finished.stdout.lines().filter_map(|line| line.strip_prefix(label)?.strip_prefix(' ')).collect()
}

fn warnings(finished: &Finished) -> Vec<&str> {
    finished.stderr.lines().filter_map(|line| line.strip_prefix("ringtrace: ")).collect()
}
