//! Clients under `record`, where the layer and the recorder share one set of hooks.

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, ringtrace, run};
use ringtrace_trace::{Kind, View};

use super::{client, lines, scenario, warnings};

fn recorded(runtime: &Runtime, source: &str, name: &str) -> (Recording, Finished) {
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), &[], ringtrace().get_program());
    command.args(["run", "--as-sdk", "--"]).arg(client(runtime, source, &[])).arg(name);
    let finished = run(&mut command).succeeded();
    (recording, finished)
}

#[test]
fn a_client_and_the_trace_both_get_hips_calls() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (recording, finished) = recorded(runtime, "sdk_hip.hip", "called_back");
    assert_eq!(lines(&finished, "call").len(), 3, "{finished}");
    assert!(warnings(&finished).iter().all(|it| !it.contains("is not traced")), "{finished}");
    let calls = recording
        .collect(|it| (it.kind() == Kind::HIP_API).then(|| it.operation_name().to_owned()));
    for name in ["hipMalloc", "hipMemcpyAsync", "hipLaunchKernel"] {
        assert!(calls.iter().any(|call| call == name), "{calls:?}");
    }
}

#[test]
fn a_client_keeps_its_external_ids_and_the_trace_gets_only_those_that_it_pushes() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let sorted = |finished: &Finished| {
        let mut lines: Vec<_> = finished.stdout.lines().map(str::to_owned).collect();
        lines.sort();
        lines
    };
    let alone = scenario(runtime, &SoftGpu::new(), "sdk_records.c", "external");
    let (recording, finished) = recorded(runtime, "sdk_records.c", "external");
    assert_eq!(sorted(&finished), sorted(&alone));
    let mut ids = recording.collect(|record| {
        matches!(record.view(), View::Dispatch(_) | View::Copy(_))
            .then(|| record.external_correlation())
    });
    ids.sort_unstable();
    assert_eq!(ids, [0, 0, 70, 70, 71, 71]);
}
