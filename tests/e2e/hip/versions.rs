//! Versions of HIP and ROCr other than those that are installed.

use std::fs;

use ringtrace_tests::{Finished, Runtime, on_each_runtime, run};

use super::{lines, probe_library, probed, probed_kernels};
use crate::dispatch::Queues;

fn scenario(runtime: &Runtime, arguments: &[&str]) -> Finished {
    run(probed(&runtime.program("hip_versions.c"), Some("calls")).args(arguments)).succeeded()
}

fn on_newer_rocr(runtime: &Runtime, scenario: &str, queues: Queues) -> Finished {
    let newer = runtime.program_with("newer_rocr.c", &["-shared"]);
    let mut command = probed(&runtime.program("hip_versions.c"), Some("kernels"));
    command.env("HSA_TOOLS_LIB", format!("{} {}", newer.display(), probe_library().display()));
    run(queues.set(&mut command).arg(scenario).arg(newer)).succeeded()
}

#[test]
fn a_table_is_hooked_once_in_the_part_that_both_sides_know() {
    let Some(runtime) = &Runtime::system() else { return };
    // Its first slot is null, and stays so.
    for (version, slots, hooked, warning) in [
        ("60200", "452", 451, ""),
        ("70100", "517", 516, ""),
        ("70900", "520", 516, "3 of its 520 functions are not traced"),
    ] {
        let finished = scenario(runtime, &["table_of", version, slots]);
        assert_eq!(finished.numbers("hooked"), [hooked, hooked]);
        assert_eq!(
            lines(&finished, "Exit"),
            [format!("hipSetDevice deviceId={} -> 97", -3i64 as u64)]
        );
        assert!(finished.stderr.contains(warning), "{finished}");
        assert_eq!(finished.stderr.is_empty(), warning.is_empty(), "{finished}");
    }
}

#[test]
fn the_table_of_an_unknown_version_is_refused() {
    let Some(runtime) = &Runtime::system() else { return };
    let finished = scenario(runtime, &["table_of", "80200", "517"]);
    assert_eq!(finished.stdout, "hooked 0 0\n");
    assert!(finished.stderr.contains("does not know this version of HIP (8.2)"), "{finished}");
}

on_each_runtime! {
    fn the_callback_of_an_unknown_version_is_refused(runtime) {
        let folder = tempfile::tempdir().unwrap();
        let renamed = folder.path().join("libamdhip64-1f2e3d.so");
        fs::copy(runtime.program_with("unknown_hip.c", &["-shared"]), &renamed).unwrap();
        let finished = scenario(runtime, &["opened_late", renamed.to_str().unwrap()]);
        assert!(finished.stderr.contains("names 2 functions, with ids up to 9"), "{finished}");
        assert_eq!(finished.stderr.lines().count(), 1);
    }

    fn a_hip_that_is_opened_after_hsa_has_started_is_traced(runtime) {
        let hip = runtime.lib_dir().join("libamdhip64.so");
        let finished = scenario(runtime, &["opened_late", hip.to_str().unwrap()]);
        assert_eq!(lines(&finished, "Exit"), ["hipSetDevice deviceId=0"]);
    }

    fn batches_of_a_graphs_packets_are_followed_across_the_rings_end(runtime) {
        let expected: Vec<_> = (0..20).flat_map(|node| [[node + 1, 2, 1, node]; 50]).collect();
        for queues in [Queues::Plain, Queues::Intercept] {
            assert_eq!(probed_kernels(&on_newer_rocr(runtime, "batches", queues)), expected);
        }
    }
}

#[test]
fn queues_made_from_descriptions_are_followed_or_else_warned_of() {
    let Some(runtime) = &Runtime::rocm6() else { return };
    for queues in [Queues::Plain, Queues::Intercept] {
        let finished = on_newer_rocr(runtime, "described_queues", queues);
        assert_eq!(probed_kernels(&finished), [[1, 0, 0, 0], [2, 0, 0, 0], [3, 0, 0, 0]]);
        assert!(finished.stderr.contains("its kernels are not seen"), "{finished}");
    }
}
