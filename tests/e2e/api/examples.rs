//! The examples, alone and beside the recorder.

use std::path::PathBuf;
use std::process::Command;

use ringtrace_tests::{
    Finished, Recording, Runtime, SoftGpu, checkout, example, on_each_runtime, run,
};

use super::{libringtrace, linked};

/// Its kernels are well inside one of the histogram's bars.
fn gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(12_000).workgroup_ns(0)
}

fn histogram() -> PathBuf {
    example("ringtrace", "kernel_histogram")
}

fn api_tracer(runtime: &Runtime) -> PathBuf {
    let strict = ["-shared", "-std=c99", "-pedantic", "-Wextra", "-Werror", "-U_GNU_SOURCE"];
    linked(runtime, checkout().join("capi/examples/api_tracer.c"), &strict)
}

#[track_caller]
fn histogram_has_every_kernel(finished: &Finished) {
    for (name, count) in [("alpha", 750), ("beta", 250)] {
        let lines = format!("{name}: {count} launches\n  under      16384 ns {count:>8} ####");
        assert!(finished.stderr.contains(&lines), "{finished}");
    }
}

#[track_caller]
fn api_tracer_has_every_kernel(finished: &Finished) {
    let count = |name| finished.stderr.matches(&format!("kernel {name} ran for ")).count();
    assert_eq!([count("alpha"), count("beta")], [750, 250], "{finished}");
}

#[track_caller]
fn trace_has_every_kernel(recording: &Recording) {
    let report = recording.report();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let calls: Vec<_> = kernels.map(|it| format!("{} {}", it["name"], it["calls"])).collect();
    assert_eq!(calls, ["\"alpha\" 750", "\"beta\" 250"]);
    assert_eq!(report["kernels"][0]["p99_ns"].as_u64().unwrap().ilog2(), 13, "{report}");
    assert_eq!((&report["complete"], &report["dropped"]), (&true.into(), &0.into()));
}

/// Runs a workload with the histogram and the recorder, which must both see every kernel.
fn stacked(program: PathBuf, recorder_is_first: bool) -> (Recording, Finished) {
    // The runtime loads tools in the order of the list, which the shell sets after `record`.
    let list = if recorder_is_first { "$HSA_TOOLS_LIB $1" } else { "$1 $HSA_TOOLS_LIB" };
    let recording = Recording::new();
    let mut command = recording.command(&gpu(), &["--trace", "all"], "sh");
    command.arg("-c").arg(format!("HSA_TOOLS_LIB=\"{list}\" exec \"$0\""));
    let finished = run(command.arg(program).arg(histogram())).succeeded();
    histogram_has_every_kernel(&finished);
    trace_has_every_kernel(&recording);
    (recording, finished)
}

#[test]
fn the_program_with_its_own_kind_needs_no_rocm() {
    let mut command = Command::new(example("ringtrace", "own_kind"));
    let finished = run(command.env("LD_DEBUG", "files")).succeeded();
    let lines: Vec<_> = finished.stdout.lines().filter_map(|line| line.split(',').next()).collect();
    let expected = [
        "job 1: 25 primes below 100",
        "job 2: 168 primes below 1000",
        "job 3: 1229 primes below 10000",
    ];
    assert_eq!(lines, expected);
    let loaded = |name| finished.stderr.contains(name);
    assert!(loaded("libc.so") && !loaded("libhsa") && !loaded("libamdhip"), "{finished}");
}

on_each_runtime! {
    fn the_histogram_sees_every_kernel(runtime) {
        let mut command = gpu().command(runtime.program("api_workload.c"));
        histogram_has_every_kernel(&run(command.env("HSA_TOOLS_LIB", histogram())).succeeded());
    }

    fn the_histogram_and_the_recorder_both_see_every_kernel_in_either_order(runtime) {
        for recorder_is_first in [false, true] {
            let (recording, _) = stacked(runtime.program("api_workload.c"), recorder_is_first);
            // There is one set of hooks, so neither sees calls that the other makes.
            let calls = recording.collect(|record| Some(record.operation_name().to_owned()));
            assert!(!calls.contains(&"hsa_amd_queue_intercept_create".into()));
        }
    }

    fn on_hip_both_see_every_kernel_and_the_trace_has_every_call(runtime) {
        for recorder_is_first in [false, true] {
            let program = runtime.program("api_workload.hip");
            let (recording, finished) = stacked(program, recorder_is_first);
            assert!(!finished.stderr.contains("is not traced"), "{finished}");
            let launches = recording.collect(|it| (it.operation_name() == "hipLaunchKernel").then_some(()));
            assert_eq!(launches.len(), 1000);
        }
    }

    fn the_histogram_may_also_be_preloaded_under_the_recorder(runtime) {
        let (recording, program) = (Recording::new(), runtime.program("api_workload.c"));
        let mut command = recording.command(&gpu(), &[], program);
        command.env("LD_PRELOAD", histogram()).env("HSA_TOOLS_LIB", histogram());
        histogram_has_every_kernel(&run(&mut command).succeeded());
        trace_has_every_kernel(&recording);
    }

    fn the_c_tracer_prints_calls_and_kernels(runtime) {
        let mut command = gpu().command(runtime.program("api_workload.c"));
        let preload = std::env::join_paths([SoftGpu::library(), api_tracer(runtime)]).unwrap();
        command.env("LD_PRELOAD", preload).env("HSA_TOOLS_LIB", libringtrace());
        let finished = run(&mut command).succeeded();
        api_tracer_has_every_kernel(&finished);
        let call = "\nhsa_signal_create(initial_value=0x64, num_consumers=0, consumers=0, signal=";
        let (_, rest) = finished.stderr.split_once(call).unwrap_or_else(|| panic!("{finished}"));
        assert!(rest.lines().next().unwrap().contains(") = 0 in "), "{finished}");
    }

    fn the_tool_on_the_c_apis_page_works_beside_the_c_tracer(runtime) {
        let page = std::fs::read_to_string(checkout().join("docs/c-api.md")).unwrap();
        let code = page.split("```").find_map(|block| block.strip_prefix("c\n")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("tool.c");
        std::fs::write(&source, code).unwrap();
        let tool = linked(runtime, source, &["-shared", "-Werror"]);

        let mut command = gpu().command(runtime.program("api_workload.c"));
        let preload = std::env::join_paths([SoftGpu::library(), tool, api_tracer(runtime)]).unwrap();
        command.env("LD_PRELOAD", preload).env("HSA_TOOLS_LIB", libringtrace());
        let finished = run(&mut command).succeeded();
        api_tracer_has_every_kernel(&finished);
        assert_eq!(finished.stderr.matches(" took ").count(), 1000);
    }

    fn the_c_tracer_shares_the_recorders_library(runtime) {
        let (recording, program) = (Recording::new(), runtime.program("api_workload.c"));
        let mut command = recording.command(&gpu(), &[], "sh");
        command.args(["-c", "LD_PRELOAD=\"$LD_PRELOAD:$1\" exec \"$0\""]);
        api_tracer_has_every_kernel(&run(command.arg(program).arg(api_tracer(runtime))).succeeded());
        trace_has_every_kernel(&recording);
    }
}
