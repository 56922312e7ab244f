//! Where ROCm keeps counter definitions and aqlprofile: its packages, ROCm 10's folders and wheels.

use super::{FOUR, PATIENCE, named, on_runtimes_loader, values};
use ringtrace_tests::{Recording, Runtime, SoftGpu, ringtrace, run};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

const LINK: &str = "libhsa-amd-aqlprofile64.so";
const VERSIONED: &str = "libhsa-amd-aqlprofile64.so.1";

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Gives an install a `config.yaml` that defines one counter, beside what we cannot read.
fn define(install: &Path, name: &str) {
    let text = format!(
        "rocprofiler-sdk:
  counters-schema-version: 1
  counters:
    - name: {name}
      properties: []
      definitions:
        - {{architectures: [gfx90a], block: SQ, event: 4}}
        - {{architectures: [gfx1400], expression: 'median(A)'}}
  fw-restriction-schema-version: 1
  firmware_restrictions:
    - {{firmware_type: CP, min_version: 199, affected_architectures: [gfx908]}}
"
    );
    write(&install.join("share/rocprofiler-sdk/config.yaml"), &text);
}

/// Makes a Python environment whose `python3` runs `script`, and returns its ROCm wheel.
fn environment(prefix: &Path, script: &str) -> PathBuf {
    let python = prefix.join("bin/python3");
    write(&python, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(python, fs::Permissions::from_mode(0o755)).unwrap();
    let wheel = prefix.join("lib/python3.12/site-packages/_rocm_sdk_core");
    define(&wheel, "OF_WHEEL");
    wheel
}

/// Gives a wheel a runtime's libraries, with aqlprofile only under its versioned name.
fn add_libraries(wheel: &Path, runtime: &Runtime) {
    fs::create_dir(wheel.join("lib")).unwrap();
    for entry in fs::read_dir(runtime.lib_dir()).unwrap().map(Result::unwrap) {
        if entry.file_name() != LINK {
            symlink(entry.path(), wheel.join("lib").join(entry.file_name())).unwrap();
        }
    }
}

fn listed(command: &mut Command) -> String {
    run(command.args(["counters", "--soft-gpu", "--as-definitions", "OF_"])).succeeded().stdout
}

#[test]
fn definitions_are_those_of_the_newest_release_and_of_the_newer_file() {
    let rocm = tempfile::tempdir().unwrap();
    for (release, name) in [("core-7.14", "OF_7"), ("core-10.0", "OF_10")] {
        define(&rocm.path().join(release), name);
    }
    write(&rocm.path().join("core-10.0/share/rocprofiler-sdk/counter_defs.yaml"), "OF_OLD = 1");
    assert!(listed(ringtrace().env("ROCM_PATH", rocm.path())).contains("\nOF_10 = SQ:4"));
}

#[test]
fn a_definition_of_rocms_that_cannot_be_read_costs_only_its_counter() {
    let rocm = tempfile::tempdir().unwrap();
    define(rocm.path(), "OF_ROCM");
    let finished =
        run(ringtrace().env("ROCM_PATH", rocm.path()).args(["counters", "--gpu", "gfx1400"]));
    assert!(finished.stderr.contains("left out the definition of OF_ROCM"), "{finished}");
}

#[test]
fn the_wheels_of_the_programs_python_outrank_rocm_path_and_others_do_not() {
    let recording = Recording::new();
    let (prefix, rocm) = (recording.scratch("venv"), recording.scratch("rocm"));
    environment(&prefix, "");
    define(&rocm, "OF_ROCM");
    let mut activated = ringtrace();
    assert!(
        listed(activated.env_remove("ROCM_PATH").env("PATH", prefix.join("bin")))
            .contains("OF_WHEEL")
    );
    assert!(
        listed(ringtrace().env("ROCM_PATH", &rocm).env("PATH", prefix.join("bin")))
            .contains("OF_ROCM")
    );
    let mut command =
        recording.command(&SoftGpu::new(), &["--pmc", "OF_WHEEL"], prefix.join("bin/python3"));
    run(command.env("ROCM_PATH", &rocm)).succeeded();
}

#[test]
fn a_wheels_aqlprofile_is_found_and_linked_under_the_name_that_the_runtime_asks_for() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let prefix = recording.scratch("venv");
    let wheel = environment(&prefix, &format!("readlink \"${{LD_LIBRARY_PATH#/mine:}}/{LINK}\""));
    add_libraries(&wheel, &runtime);
    let mut command = ringtrace();
    command.args(["record", "--att", "-o"]).arg(recording.folder()).arg(prefix.join("bin/python3"));
    command.env("LD_LIBRARY_PATH", "/mine").env_remove("RINGTRACE_AQLPROFILE");
    let target = run(&mut on_runtimes_loader(&runtime, &command)).succeeded().stdout;
    assert_eq!(Path::new(target.trim()), wheel.join("lib").join(VERSIONED));
}

#[test]
fn kernels_are_counted_on_a_runtime_that_has_only_the_versioned_aqlprofile() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let prefix = recording.scratch("venv");
    // The program's own search path leads to a whole ROCm, so it is set aside.
    let script = "lib=$1; shift; exec \"$lib/ld-linux-x86-64.so.2\" --inhibit-rpath '' \
                  --library-path \"$lib:$LD_LIBRARY_PATH\" \"$@\"";
    let wheel = environment(&prefix, script);
    add_libraries(&wheel, &runtime);
    let mut command =
        recording.command(&SoftGpu::new(), &["--pmc", "OF_WHEEL"], prefix.join("bin/python3"));
    command.arg(wheel.join("lib")).arg(runtime.program("counters_work.c")).arg("four");
    command
        .env("RINGTRACE_AQLPROFILE", wheel.join("lib").join(VERSIONED))
        .env(PATIENCE, u32::MAX.to_string());
    let finished = run(&mut on_runtimes_loader(&runtime, &command)).succeeded();
    assert_eq!(values(&recording, "OF_WHEEL"), named(&FOUR), "{finished}");
}
