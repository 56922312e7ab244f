//! The runtime's tables: how we get them, and that every function in them is traced.

use std::fs;
use std::path::PathBuf;

use ringtrace_launch::variable;
use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, library, on_each_runtime, run};
use ringtrace_trace::View;

/// `FUNCTION(table, name)` for each slot in the runtime's own header.
fn functions_in_header(runtime: &Runtime) -> Vec<String> {
    let header = fs::read_to_string(runtime.prefix().join("include/hsa/hsa_api_trace.h")).unwrap();
    let tables = [
        ("CoreApiTable", "core_"),
        ("AmdExtTable", "amd_ext_"),
        ("FinalizerExtTable", "finalizer_ext_"),
        ("ImageExtTable", "image_ext_"),
    ];
    let slots = |(table, field): (&str, &'static str)| {
        let body =
            header.split(&format!("struct {table} {{")).nth(1).unwrap().split("};").next().unwrap();
        let names = body.split("decltype(").skip(1).map(|slot| slot.split(')').next().unwrap());
        names.map(move |name| format!("FUNCTION({field}, {name})"))
    };
    tables.into_iter().flat_map(slots).collect()
}

fn handing_tool(runtime: &Runtime) -> PathBuf {
    let list =
        PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("hsa-{}.h", runtime.major()));
    let partial = tempfile::NamedTempFile::new_in(list.parent().unwrap()).unwrap();
    fs::write(&partial, functions_in_header(runtime).join("\n") + "\n").unwrap();
    partial.persist(&list).unwrap();
    let flags = [
        "-shared",
        "-std=c++17",
        "-O0",
        "-Wno-deprecated-declarations",
        &format!("-DFUNCTIONS={list:?}"),
    ];
    runtime.program_with("hsa_tables.cpp", &flags)
}

/// Runs a scenario with the tables handed to the recorder by another tool, not by the runtime.
fn handed_over(runtime: &Runtime, how: &str, scenario: &str) -> (Recording, Finished) {
    let recording = Recording::new();
    let mut command = SoftGpu::new().command(runtime.program("dispatch_queues.c"));
    command.arg(scenario).env("HSA_TOOLS_LIB", handing_tool(runtime)).env("HAND_OVER", how);
    command.env("TRACER", library("ringtrace-capi")).env(variable::TRACE, "kernel,hsa");
    command
        .env(variable::OUTPUT, recording.folder())
        .env(variable::RING_DIR, recording.ring_parent());
    let finished = run(&mut command).succeeded();
    (recording, finished)
}

fn calls(recording: &Recording) -> Vec<String> {
    recording.collect(|record| match record.view() {
        View::Call(call) => Some(call.name.to_owned()),
        _ => None,
    })
}

fn count_of(recording: &Recording, function: &str) -> usize {
    calls(recording).iter().filter(|name| *name == function).count()
}

on_each_runtime! {
    fn every_slot_passes_its_arguments_on_and_is_recorded_by_its_name(runtime) {
        let (recording, finished) = handed_over(runtime, "probed", "other_ways_to_reserve");
        let called: Vec<_> = finished.stdout.lines().filter_map(|line| line.strip_prefix("called ")).collect();
        assert_eq!(called.len(), functions_in_header(runtime).len());
        assert!(called.len() >= 125 + 48 + 6 + 13);
        assert_eq!(calls(&recording)[..called.len()], called);
    }

    fn a_table_from_rocprofiler_register_is_traced_across_restarts(runtime) {
        let (recording, _) = handed_over(runtime, "register", "restarts");
        assert_eq!(recording.report()["records"]["kernel"], 30);
        assert_eq!(count_of(&recording, "hsa_queue_create"), 3);
    }

    fn a_table_that_arrives_by_both_routes_is_hooked_once(runtime) {
        let (recording, _) = handed_over(runtime, "twice", "restarts");
        assert_eq!(recording.report()["records"]["kernel"], 30);
        assert_eq!(count_of(&recording, "hsa_queue_create"), 3);
    }

    fn a_newer_function_gets_a_warning_only_if_it_is_called(runtime) {
        let (recording, finished) = handed_over(runtime, "longer", "other_ways_to_reserve");
        assert_eq!(recording.process().warnings().count(), 0, "{finished}");
        assert_eq!(recording.report()["records"]["kernel"], 6);

        let (recording, finished) = handed_over(runtime, "longer and called", "other_ways_to_reserve");
        let warning = "newer than ringtrace: the program called function 127 of its Core table";
        assert_eq!(finished.stderr.matches(warning).count(), 1, "{finished}");
        assert!(recording.report_text().contains(warning));
        assert_eq!(recording.report()["records"]["kernel"], 6);
    }

    fn errno_exceptions_and_results_pass_through_a_traced_call(runtime) {
        let program = runtime.program("hsa_pass_through.cpp");
        run(&mut SoftGpu::new().command(&program)).succeeded();
        let (recording, _) = Recording::of(&SoftGpu::new(), &["--trace", "all", "--ring-kib", "8"], program, &[]);
        assert_eq!(count_of(&recording, "hsa_signal_load_relaxed"), 20_000);
        let named = |name: &'static str| {
            recording.collect(move |record| match record.view() {
                View::Call(call) if call.name == name => Some((record.correlation(), call.parent, call.result)),
                _ => None,
            })
        };
        // The exception left no call open: the one after it has no parent.
        assert!(matches!(named("hsa_status_string")[..], [(_, 0, Some(0x1001))]));
        assert_eq!(named("hsa_agent_get_info")[0].1, named("hsa_iterate_agents")[0].0);
        assert_eq!(named("hsa_signal_store_screlease")[0].2, None);
    }
}
