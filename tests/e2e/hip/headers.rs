//! Each argument of each function, against HIP's own headers.

use std::fs;
use std::path::{Path, PathBuf};

use ringtrace_tests::{Finished, Runtime, checkout, run};

use super::{lines, probed};

/// Builds `source` with the headers in `include`, and with `text` as the header `generated`.
fn build(
    runtime: &Runtime,
    source: &str,
    include: &Path,
    (generated, text): (&str, String),
    extra: &[&str],
) -> PathBuf {
    let name = format!("{source}-{}", runtime.major());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(generated), text).unwrap();
    // Only `hip/` is wanted: beside it there may be the headers of another C library.
    let _ = fs::remove_file(folder.join("hip"));
    std::os::unix::fs::symlink(include.join("hip"), folder.join("hip")).unwrap();
    let folder = format!("-I{}", folder.display());
    let flags = ["-O0", "-g0", "-w", "-std=c++17", "-D__HIP_PLATFORM_AMD__", &folder];
    runtime.program_with(source, &[&flags, extra].concat())
}

/// The probe saw `calls` calls, each with the values that the program said it would have.
fn assert_seen_as_expected(finished: &Finished, calls: usize) {
    let (expected, seen) = (lines(finished, "Expect"), lines(finished, "Exit"));
    assert_eq!((expected.len(), seen.len(), &finished.stderr[..]), (calls, calls, ""));
    for (expected, seen) in expected.into_iter().zip(seen) {
        let values: Vec<_> = seen.split(' ').map(|word| word.rsplit('=').next().unwrap()).collect();
        let wanted: Vec<_> = expected.split(' ').collect();
        let agree =
            wanted.iter().zip(&values).all(|(wanted, value)| wanted == value || *wanted == "*");
        assert!(agree && wanted.len() == values.len(), "expected {expected}, saw {seen}");
    }
}

fn assert_callbacks_match(runtime: &Runtime, functions: usize) {
    let include = runtime.hip_headers();
    let header = fs::read_to_string(include.join("hip/amd_detail/hip_prof_str.h")).unwrap();
    let mut calls = String::new();
    // Each function has a macro that fills in its arguments.
    for definition in header.split("#define INIT_").skip(1) {
        let Some((name, rest)) = definition.split_once("_CB_ARGS_DATA(cb_data) {") else {
            continue;
        };
        // The others have no id, and so no callback.
        if !header.contains(&format!("case HIP_API_ID_{name}: return")) {
            continue;
        }
        let body = rest.split("};").next().unwrap();
        calls += &format!("begin(HIP_API_ID_{name});");
        // HIP would leak its copy of a string, so ringtrace does not ask for such arguments.
        if !body.contains("strdup") {
            for field in body.split_whitespace().filter_map(|it| it.strip_prefix("cb_data.")) {
                calls += &format!("set(data.api.{field});");
            }
        }
        calls += &format!("end(HIP_API_ID_{name});\n");
    }
    let built =
        build(runtime, "hip_every_callback.cpp", &include, ("callbacks.h", calls), &["-shared"]);
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("libamdhip64.so");
    fs::copy(built, &library).unwrap();
    let mut command = probed(&runtime.program("hip_versions.c"), Some("calls"));
    assert_seen_as_expected(&run(command.arg("opened_late").arg(library)).succeeded(), functions);
}

#[test]
fn every_callback_of_hip_6_4_is_read_as_its_header_lays_it_out() {
    Runtime::hip6_4().inspect(|runtime| assert_callbacks_match(runtime, 406));
}

#[test]
fn every_callback_of_hip_7_is_read_as_its_header_lays_it_out() {
    Runtime::rocm7().inspect(|runtime| assert_callbacks_match(runtime, 436));
}

#[test]
#[ignore = "HIP 7.1's headers are slow to fetch: `make test-full` runs this"]
fn every_slot_passes_on_the_arguments_of_hips_header() {
    let Some(runtime) = &Runtime::system() else { return };
    let include = checkout().join(".rocm/hip-7.1");
    assert!(include.exists(), "HIP 7.1's headers: run `scripts/install hip7_headers`");
    assert_slots_match(runtime, &include, 517);
}

#[test]
#[ignore = "it is slow to compile: `make test-full` runs this"]
fn every_slot_of_hip_7_passes_on_the_arguments_of_its_header() {
    Runtime::rocm7().inspect(|runtime| assert_slots_match(runtime, &runtime.hip_headers(), 506));
}

fn assert_slots_match(runtime: &Runtime, include: &Path, count: usize) {
    let header = fs::read_to_string(include.join("hip/amd_detail/hip_api_trace.hpp")).unwrap();
    let members =
        header.split("struct HipDispatchTable").nth(1).unwrap().split("};").next().unwrap();
    let names = members.split_whitespace().filter_map(|word| word.strip_suffix("_fn;"));
    let mut slots: Vec<_> = names.map(|name| ("runtime", name)).collect();
    assert_eq!(slots.len(), count);
    slots.extend(
        ["__hipPushCallConfiguration", "__hipPopCallConfiguration"].map(|it| ("compiler", it)),
    );
    let list =
        slots.iter().zip(0..).map(|((table, name), n)| format!("SLOT({table}, {name}, {n})\n"));
    let program = build(runtime, "hip_every_slot.cpp", include, ("slots.h", list.collect()), &[]);
    assert_seen_as_expected(&run(&mut probed(&program, None)).succeeded(), slots.len());
}
