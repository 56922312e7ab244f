//! Counters and thread trace. On ROCm 7 they use its own aqlprofile, and elsewhere the software
//! GPU's or the one that `RINGTRACE_AQLPROFILE` names.

mod amds_definitions;
mod api;
mod before_launch;
mod doubts;
mod installs;
mod outputs;
mod packets;
mod record;
mod thread_trace;

use ringtrace_tests::{Finished, Ledger, Recording, Runtime, SoftGpu, run};
use ringtrace_trace::View;
use std::process::Command;

/// The kernels of the scenario `four`, with their waves.
const FOUR: [(&str, u64); 4] = [("alpha", 11), ("beta", 3), ("_Z5gammaPi", 700), ("alpha", 1)];

/// Has a command use the runtime's own aqlprofile, if it brings one.
fn with_runtimes_aqlprofile(runtime: &Runtime, mut command: Command) -> Command {
    if runtime.link_flags().is_none() {
        return command;
    }
    command.env("RINGTRACE_AQLPROFILE", runtime.lib_dir().join("libhsa-amd-aqlprofile64.so.1"));
    command
}

/// The same command on the runtime's own glibc, if it brings one, since `record` loads aqlprofile.
fn on_runtimes_loader(runtime: &Runtime, command: &Command) -> Command {
    let mut again = Command::new(command.get_program());
    if runtime.link_flags().is_some() {
        again = Command::new(runtime.lib_dir().join("ld-linux-x86-64.so.2"));
        again.arg("--library-path").arg(runtime.lib_dir()).arg(command.get_program());
    }
    again.args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => again.env(name, value),
            None => again.env_remove(name),
        };
    }
    again
}

/// `record` over `counters_work.c`.
fn command(runtime: &Runtime, recording: &Recording, gpu: &SoftGpu, options: &[&str]) -> Command {
    let command = recording.command(gpu, options, runtime.program("counters_work.c"));
    on_runtimes_loader(runtime, &with_runtimes_aqlprofile(runtime, command))
}

/// Records a scenario of `counters_work.c`. Turns are waited for without end, unless `patience_ms`.
fn record(
    runtime: &Runtime,
    gpu: &SoftGpu,
    options: &[&str],
    scenario: &[&str],
    patience_ms: Option<u32>,
) -> (Recording, Finished) {
    let recording = Recording::new();
    let mut command = command(runtime, &recording, gpu, options);
    command.env(PATIENCE, patience_ms.unwrap_or(u32::MAX).to_string());
    let finished = run(command.args(scenario)).succeeded();
    (recording, finished)
}

const PATIENCE: &str = "RINGTRACE_PROFILE_PATIENCE_MS";

/// The kernel's name and the value, for each record of a counter.
fn values(recording: &Recording, name: &str) -> Vec<(String, u64)> {
    recording.collect(|record| match record.view() {
        View::Counter(it) if it.name == name => Some((it.dispatch.name.into(), it.value as u64)),
        _ => None,
    })
}

fn named(values: &[(&str, u64)]) -> Vec<(String, u64)> {
    values.iter().map(|&(name, value)| (name.into(), value)).collect()
}

#[track_caller]
fn assert_ran_alone(ledger: &Ledger, name: &str) {
    assert_ne!(ledger.named(name).count(), 0);
    for one in ledger.named(name) {
        for other in ledger.kernels().filter(|&other| !std::ptr::eq(one, other)) {
            let (one_end, other_end) = (one.end.unwrap().tick, other.end.unwrap().tick);
            let apart = one_end <= other.start.tick || other_end <= one.start.tick;
            assert!(apart, "{one:?} ran beside {other:?}");
        }
    }
}
