//! The C API with no ROCm, from strict C99 and from C++.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use ringtrace_tests::{checkout, run};

use super::{c_flags, libringtrace};

static PROGRAMS: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    [("cc", "-xc", "-std=c99"), ("c++", "-xc++", "-std=c++11")].map(|(name, language, standard)| {
        let program = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("api_plain_{name}"));
        let mut compiler = Command::new(name);
        compiler.args([language, standard, "-pedantic", "-Wall", "-Wextra", "-Werror"]);
        compiler.arg("-D_GNU_SOURCE").arg(checkout().join("tests/programs/api_plain.c"));
        run(compiler.args(c_flags()).arg("-o").arg(&program)).succeeded();
        program
    })
});

#[track_caller]
fn prints(scenario: &str, expected: &str) {
    for program in &*PROGRAMS {
        let finished = run(Command::new(program).arg(scenario)).succeeded();
        assert_eq!((&*finished.stdout, &*finished.stderr), (expected, ""));
    }
}

#[test]
fn each_error_has_its_status_and_its_string() {
    prints("statuses", "");
}

#[test]
fn null_pointers_are_refused_and_change_nothing() {
    prints("nulls", "");
}

#[test]
fn structs_of_older_and_newer_headers_work() {
    prints("sizes", "");
}

#[test]
fn kinds_and_operations_are_listed_until_the_caller_stops() {
    prints("names", "");
}

#[test]
fn own_records_and_spans_arrive() {
    prints("own_records", "got read 1 under 0 instant\ngot decode 2 under 42 long\n");
}

#[test]
fn own_records_have_fields_text_and_given_times() {
    prints("fields", "change=-2 volt 1.5 '' given\nchange=-2 volt 1.5 'after' read\n");
}

#[test]
fn rings_are_kept_in_files_and_lent_as_they_lie() {
    prints("stored_rings", "ring 1 at 0 has 64 bytes\n");
}

#[test]
fn a_tracers_thread_leaves_a_warning_in_the_catalog() {
    prints("own_thread", "from the thread\n");
}

#[test]
fn drops_are_counted() {
    prints("drops", "");
}

#[test]
fn handlers_run_in_a_forked_child_and_at_exit() {
    prints(
        "fork_and_exit",
        "child read 1 under 0 instant\nparent read 2 under 0 instant\nfinished\n",
    );
}

#[test]
fn the_library_exports_every_function_of_the_header() {
    let header = std::fs::read_to_string(checkout().join("capi/include/ringtrace.h")).unwrap();
    let declared = header.lines().filter(|line| !line.starts_with(['/', ' '])).filter_map(|line| {
        line.split_once('(')?.0.rsplit([' ', '*']).next().filter(|name| !name.is_empty())
    });
    let symbols = run(Command::new("nm").arg("-Dj").arg(libringtrace())).succeeded().stdout;
    let exported = symbols.lines().filter(|name| name.starts_with("ringtrace_"));
    let declared = BTreeSet::from_iter(declared);
    assert!(declared.contains("ringtrace_context_create"));
    assert_eq!(declared, BTreeSet::from_iter(exported));
}
