//! Versions of HIP and ROCr other than those that are installed.

use std::fs;
use std::path::Path;

use ringtrace_tests::{Finished, Runtime, checkout, on_each_runtime, run};

use super::{lines, probe_library, probed, probed_kernels};

fn scenario(runtime: &Runtime, arguments: &[&str]) -> Finished {
    run(probed(&runtime.program("hip_versions.c"), Some("calls")).args(arguments)).succeeded()
}

fn on_newer_rocr(runtime: &Runtime, scenario: &str) -> Finished {
    let newer = runtime.program_with("newer_rocr.c", &["-shared"]);
    let mut command = probed(&runtime.program("hip_versions.c"), Some("kernels"));
    command.env("HSA_TOOLS_LIB", format!("{} {}", newer.display(), probe_library().display()));
    run(command.arg(scenario).arg(newer)).succeeded()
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
        let expected = (0..20).flat_map(|node| [[node + 1, 2, 1, node]; 50]);
        assert_eq!(probed_kernels(&on_newer_rocr(runtime, "batches")), expected.collect::<Vec<_>>());
    }
}

#[test]
fn queues_made_from_descriptions_are_followed_or_else_warned_of() {
    let Some(runtime) = &Runtime::rocm6() else { return };
    let finished = on_newer_rocr(runtime, "described_queues");
    assert_eq!(probed_kernels(&finished), [[1, 0, 0, 0], [2, 0, 0, 0], [3, 0, 0, 0]]);
    assert!(finished.stderr.contains("its kernels are not seen"), "{finished}");
}

#[test]
#[ignore = "HIP 7.1's headers are slow to fetch: `make test-full` runs this"]
fn every_slot_passes_on_the_arguments_of_hips_header() {
    let Some(runtime) = &Runtime::system() else { return };
    let headers = checkout().join(".rocm/hip-7.1");
    let header = fs::read_to_string(headers.join("hip/amd_detail/hip_api_trace.hpp"));
    let header = header.expect("HIP 7.1's headers: run `scripts/install hip7_headers`");
    let members =
        header.split("struct HipDispatchTable").nth(1).unwrap().split("};").next().unwrap();
    let names = members.split_whitespace().filter_map(|word| word.strip_suffix("_fn;"));
    let mut slots: Vec<_> = names.map(|name| ("runtime", name)).collect();
    assert_eq!(slots.len(), 517);
    slots.extend(
        ["__hipPushCallConfiguration", "__hipPopCallConfiguration"].map(|it| ("compiler", it)),
    );

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hip-slots");
    fs::create_dir_all(&folder).unwrap();
    let list =
        slots.iter().zip(0..).map(|((table, name), n)| format!("SLOT({table}, {name}, {n})\n"));
    fs::write(folder.join("slots.h"), list.collect::<String>()).unwrap();
    let includes = [&headers, &folder].map(|folder| format!("-I{}", folder.display()));
    let flags =
        ["-O0", "-g0", "-w", "-std=c++17", "-D__HIP_PLATFORM_AMD__", &includes[0], &includes[1]];
    let program = runtime.program_with("hip_every_slot.cpp", &flags);

    let finished = run(&mut probed(&program, None)).succeeded();
    let (expected, seen) = (lines(&finished, "Expect"), lines(&finished, "Exit"));
    assert_eq!((expected.len(), seen.len(), &finished.stderr[..]), (519, 519, ""));
    for (expected, seen) in expected.into_iter().zip(seen) {
        let values: Vec<_> = seen.split(' ').map(|word| word.rsplit('=').next().unwrap()).collect();
        let wanted: Vec<_> = expected.split(' ').collect();
        let agree =
            wanted.iter().zip(&values).all(|(wanted, value)| wanted == value || *wanted == "*");
        assert!(agree && wanted.len() == values.len(), "expected {expected}, saw {seen}");
    }
}
