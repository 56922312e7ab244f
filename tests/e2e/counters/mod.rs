//! Counters and thread trace. With `RINGTRACE_AQLPROFILE` set, the same tests use that library in
//! place of the stand-in's.

mod amds_definitions;
mod api;
mod before_launch;
mod outputs;
mod packets;
mod record;
mod thread_trace;

use ringtrace_tests::{Finished, Ledger, Recording, Runtime, SoftGpu, run};
use ringtrace_trace::View;

/// Records a scenario of `counters_work.c`. Turns are waited for without end, unless `patience_ms`.
fn record(
    runtime: &Runtime,
    gpu: &SoftGpu,
    options: &[&str],
    scenario: &[&str],
    patience_ms: Option<u32>,
) -> (Recording, Finished) {
    let recording = Recording::new();
    let mut command = recording.command(gpu, options, runtime.program("counters_work.c"));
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
