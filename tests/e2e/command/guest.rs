//! Programs that are built with a sanitizer, or that use up their memory, run as they do untraced.

use super::assert_says;
use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, ringtrace, run, skip};
use std::path::{Path, PathBuf};
use std::process::Command;

const PROGRAM: &str = "command_guest.c";

fn traced(program: &Path, scenario: &str) -> (Recording, Finished) {
    let recording = Recording::new();
    let finished = run(recording.command(&SoftGpu::new(), &[], program).arg(scenario));
    (recording, finished)
}

/// The program with a sanitizer, if that works on this machine at all.
fn sanitized(flags: &[&str]) -> Option<PathBuf> {
    let program = Runtime::system()?.program_with(PROGRAM, flags);
    let untraced = run(Command::new(&program).arg("markers"));
    if !untraced.status.success() {
        skip(&format!("{flags:?} does not work here: {}", untraced.stderr));
        return None;
    }
    Some(program)
}

#[track_caller]
fn assert_passes_and_finds(flags: &[&str], clean: &[&str], fault: &str, report: &[&str]) {
    let Some(program) = sanitized(flags) else { return };
    for scenario in clean {
        let (recording, finished) = traced(&program, scenario);
        assert!(!finished.succeeded().stderr.contains("Sanitizer"));
        assert!(recording.report()["records"]["marker"].as_u64().unwrap() >= 2000);
    }
    let untraced = run(Command::new(&program).arg(fault));
    // With no software GPU, as for the untraced run: ThreadSanitizer may hang as it reports over
    // that.
    let recording = Recording::new();
    let mut command = ringtrace();
    command.env("RINGTRACE_RING_DIR", recording.ring_parent());
    let finished =
        run(command.args(["record", "-o"]).arg(recording.folder()).arg(&program).arg(fault));
    assert!(!untraced.status.success());
    assert_eq!(finished.status, untraced.status, "{finished}");
    assert_says(&finished.stderr, report);
}

#[test]
fn address_sanitizer_finds_only_the_programs_faults() {
    let report = ["heap-buffer-overflow", "in overflow"];
    assert_passes_and_finds(
        &["-fsanitize=address"],
        &["markers", "forks", "gpu"],
        "overflow",
        &report,
    );
}

#[test]
fn address_sanitizer_starts_when_a_script_sets_its_options() {
    let Some(program) = sanitized(&["-fsanitize=address"]) else { return };
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), &[], "env");
    run(command.arg("ASAN_OPTIONS=detect_leaks=0").arg(program).arg("markers")).succeeded();
}

#[test]
fn leak_sanitizer_finds_only_the_programs_leaks() {
    let report = ["lose_a_block", "4936 byte(s) leaked in 4 allocation(s)"];
    assert_passes_and_finds(&["-fsanitize=leak"], &["markers", "forks", "gpu"], "leak", &report);
}

#[test]
fn thread_sanitizer_finds_only_the_programs_races() {
    let report = ["data race", "fill_the_block", "reported 1 warnings"];
    assert_passes_and_finds(&["-fsanitize=thread"], &["markers", "gpu"], "race", &report);
}

fn without_memory(scenario: &str) -> Option<(Recording, Finished)> {
    let (recording, finished) = traced(&Runtime::system()?.program(PROGRAM), scenario);
    Some((recording, finished.succeeded()))
}

#[test]
fn a_program_whose_memory_is_gone_before_its_first_traced_call_runs_on() {
    let Some((_, finished)) = without_memory("first_call_without_memory") else { return };
    assert_says(&finished.stderr, &["could not start"]);
}

#[test]
fn kernels_are_traced_after_the_program_has_used_up_its_memory() {
    let Some((recording, _)) = without_memory("kernels_without_memory") else { return };
    let report = recording.report();
    assert_eq!(
        report["records"]["kernel"].as_u64().unwrap() + report["dropped"].as_u64().unwrap(),
        200
    );
}

#[test]
fn tracing_goes_off_and_says_so_before_the_reserve_is_gone() {
    let Some((recording, finished)) = without_memory("growth_without_memory") else { return };
    assert_eq!(finished.stderr.matches("out of memory").count(), 1, "{finished}");
    assert_says(&recording.report_text(), &["out of memory"]);
    assert_eq!(recording.report()["complete"], false);
}

#[test]
fn a_code_object_that_is_too_large_to_copy_is_only_not_kept() {
    let Some((_, finished)) = without_memory("large_code_object") else { return };
    assert_says(&finished.stderr, &["could not be kept", "out of memory"]);
}
