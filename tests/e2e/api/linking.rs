//! Programs that link or open ringtrace and trace themselves, alone and under `record`.

use std::ffi::OsString;
use std::process::Command;

use ringtrace_tests::{
    Finished, Recording, Runtime, SoftGpu, checkout, example, on_each_runtime, run,
};
use ringtrace_trace::{Kind, View};
use serde_json::json;

use super::{libringtrace, linked};
use crate::export::{expect, has_readers};

fn gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(1000).workgroup_ns(0)
}

/// The words that run a scenario of `tests/examples/self_tracer.rs` on a workload.
fn self_tracer(runtime: &Runtime, scenario: &str, workload: &str) -> Vec<OsString> {
    let mut words = Vec::new();
    // Such a runtime needs the C library that it brings.
    if runtime.link_flags().is_some() {
        let folder = runtime.lib_dir();
        words.extend([
            folder.join("ld-linux-x86-64.so.2").into(),
            "--library-path".into(),
            folder.into(),
        ]);
    }
    let workload = runtime.program_with(workload, &["-shared"]);
    words.extend([
        example("ringtrace-tests", "self_tracer").into(),
        scenario.into(),
        workload.into(),
    ]);
    words
}

fn alone(words: &[OsString]) -> Finished {
    run(gpu().command(&words[0]).args(&words[1..])).succeeded()
}

fn recorded(words: &[OsString]) -> (Recording, Finished) {
    let recording = Recording::new();
    let finished = run(recording.command(&gpu(), &[], &words[0]).args(&words[1..])).succeeded();
    (recording, finished)
}

#[track_caller]
fn assert_lines(finished: &Finished, lines: &[&str]) {
    for line in lines {
        assert!(finished.stdout.lines().any(|it| it == *line), "no {line:?} in {finished}");
    }
}

fn late_program(runtime: &Runtime) -> Command {
    let include = format!("-I{}", checkout().join("capi/include").display());
    let mut command = gpu().command(runtime.program_with("api_linked.c", &["-DLATE", &include]));
    command.arg(libringtrace());
    command
}

on_each_runtime! {
    fn a_rust_program_sees_its_own_kernels_after_one_line(runtime) {
        let finished = alone(&self_tracer(runtime, "hooks_first", "api_workload.hip"));
        let hooked = r#"hooked ["HSA", "HIP"], tools None"#;
        assert_lines(&finished, &["alpha under 0 750", "beta under 0 250", hooked]);
    }

    fn a_c_program_that_links_the_library_sees_its_own_kernels(runtime) {
        let finished = run(&mut gpu().command(linked(runtime, "api_linked.c", &[]))).succeeded();
        assert_eq!((&*finished.stdout, &*finished.stderr), ("kernels 10\n", ""));
    }
}

#[test]
fn a_start_hooks_what_streams_or_markers_alone_need() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    assert_lines(&alone(&self_tracer(runtime, "only_streams", "api_workload.hip")), &["CREATE 1"]);
    let Some(roctx) = crate::events::markers::older_library(runtime) else { return };
    let marking = self_tracer(runtime, "only_markers", "api_marking.c");
    let mut command = gpu().command(&marking[0]);
    let finished = run(command.args(&marking[1..]).env("ROCTX", roctx)).succeeded();
    assert_lines(&finished, &["roctxMarkA 1"]);
}

#[test]
fn a_start_that_comes_too_late_fails_with_the_remedy() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let rust = alone(&self_tracer(runtime, "too_late", "api_workload.c"));
    assert_lines(&rust, &["hooked [], tools None"]);
    for finished in [rust, run(&mut late_program(runtime)).succeeded()] {
        assert!(finished.stdout.contains("before the first HIP or HSA call"), "{finished}");
    }
}

#[test]
fn a_late_start_gets_the_table_from_rocprofiler_register() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let mut command = late_program(runtime);
    command.env("HSA_TOOLS_LIB", runtime.program_with("api_linked.c", &["-DREGISTER", "-shared"]));
    command.env("RINGTRACE_TEST_REGISTER", runtime.lib_dir().join("librocprofiler-register.so.0"));
    let finished = run(&mut command).succeeded();
    assert_eq!(finished.stdout, "kernels 10\n", "{finished}");
    assert!(finished.stderr.contains("hooked after its start"), "{finished}");
}

#[test]
fn a_program_and_the_recorder_share_hooks_ids_and_times() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (recording, finished) = recorded(&self_tracer(runtime, "everything", "api_workload.hip"));
    assert_lines(
        &finished,
        &["alpha under 42 750", "beta under 42 250", "hipLaunchKernel 1000", "elf 1"],
    );
    assert_eq!(finished.stderr.matches("callback panicked").count(), 1, "{finished}");

    let kernels = recording.collect(|record| {
        let ids = (record.correlation(), record.external_correlation());
        matches!(record.view(), View::Dispatch(_)).then(|| (ids, record.times().start_ns / 1000))
    });
    assert!(kernels.len() == 1000 && kernels.iter().all(|((_, external), _)| *external == 42));
    assert_eq!(finished.numbers("correlations"), [kernels.iter().map(|it| it.0.0).sum::<u64>()]);
    // Each converts ticks with its own samples of the clocks, so a repaired start may differ a little.
    let trace_us: u64 = kernels.iter().map(|it| it.1).sum();
    let mean_difference_us = finished.numbers("kernel_starts_us")[0].abs_diff(trace_us) / 1000;
    assert!(mean_difference_us < 100, "{finished}");
    let launches =
        recording.collect(|it| (it.operation_name() == "hipLaunchKernel").then_some(it.kind()));
    assert_eq!(launches, [Kind::HIP_API; 1000]);
}

#[test]
fn a_program_under_the_recorder_chooses_kernels_to_count() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (recording, finished) = recorded(&self_tracer(runtime, "counters", "api_workload.c"));
    assert_lines(&finished, &["SQ_WAVES of beta 250"]);
    assert!(!finished.stdout.contains("of alpha"), "{finished}");
    assert_eq!(recording.report()["records"]["kernel"], 1000);
}

#[test]
fn a_rust_tool_needs_no_linker_flag_to_keep_off_the_loaders_lock() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let mut command = gpu().command(runtime.program_with("reliability_trouble.c", &["-rdynamic"]));
    command.args(["all_in_a_constructor", "10"]);
    command.arg(runtime.program_with("reliability_plugin.c", &["-shared"]));
    let finished =
        run(command.env("HSA_TOOLS_LIB", example("ringtrace", "kernel_histogram"))).succeeded();
    assert!(finished.stderr.contains("alpha: 10 launches"), "{finished}");
}

fn own_kinds(options: &[&str]) -> (Recording, Finished) {
    Recording::of(&gpu(), options, example("ringtrace-tests", "self_tracer"), &["own_kinds"])
}

#[test]
fn a_programs_own_kinds_reach_the_report() {
    let (recording, _) = own_kinds(&[]);
    let rows = &recording.report()["tool_records"];
    let figures = |row: &serde_json::Value| {
        json!(["kind", "operation", "records", "total_ns", "max_ns"].map(|key| &row[key]))
    };
    assert_eq!(figures(&rows[0]), json!(["REQUEST", "served", 2, 4000, 3000]));
    assert_eq!(figures(&rows[1]), json!(["REQUEST", "queued", 1, 0, 0]));
    assert_eq!(rows[0]["fields"]["tokens"], json!({ "min": 256.0, "mean": 384.0, "max": 512.0 }));
    let text = recording.report_text();
    assert!(text.contains("3 tool") && text.contains("REQUEST served"), "{text}");
}

#[test]
fn a_programs_own_kinds_are_left_out_on_request() {
    let (recording, _) = own_kinds(&["--trace", "kernel"]);
    assert_eq!(recording.collect(|record| Some(record.kind())), []);
}

#[test]
fn a_programs_own_kinds_reach_every_export_with_their_fields_and_times() {
    if !has_readers() {
        return;
    }
    let (recording, finished) = own_kinds(&[]);
    let (start_ns, model) = (finished.numbers("start")[0], "=l\"la,ma\n");
    let rows = json!([
        [start_ns, 3000, 512, 0.5, -3, "pro", model],
        [start_ns + 4000, 1000, 256, 0.5, -3, "pro", model]
    ]);
    let fields = "(fields->>'tokens')::INT, (fields->>'temperature')::DOUBLE, (fields->>'thread')::INT, \
        fields->>'tier', fields->>'model'";
    let served = "WHERE name = 'REQUEST_served' ORDER BY 1";

    let sql = format!(
        "SELECT start_ns, duration_ns, {fields} FROM read_parquet('kind=other/*/*/*.parquet') {served}"
    );
    expect("duckdb", &recording.export("parquet"), &[(&sql, rows.clone())]);
    let times = "Start_Timestamp, End_Timestamp - Start_Timestamp";
    let sql = format!("SELECT {times}, {fields} FROM read_csv('other_trace.csv') {served}");
    expect("duckdb", &recording.export("csv"), &[(&sql, rows.clone())]);
    let names = ["tokens", "temperature", "thread", "tier", "model"];
    let fields = names.map(|name| format!("json_extract(fields, '$.{name}')")).join(", ");
    let sql = format!("SELECT start_ns, duration_ns, {fields} FROM ringtrace_other {served}");
    let child = "SELECT count(DISTINCT pid), sum(name = 'REQUEST_queued') FROM ringtrace_other";
    expect(
        "sqlite",
        &recording.export("sqlite"),
        &[(&sql, rows.clone()), (child, json!([[2, 1]]))],
    );
    // A slice has a `thread` already.
    let names = ["tokens", "temperature", "field_thread", "tier", "model"];
    let fields =
        names.map(|name| format!("extract_arg(arg_set_id, 'debug.{name}') AS {name}")).join(", ");
    let sql = format!("SELECT ts, dur, {fields} FROM slice {served}");
    expect("perfetto", &recording.export("perfetto"), &[(&sql, rows)]);
}
