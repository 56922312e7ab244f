//! `import ringtrace`, from the checkout. `install.rs` runs the same from the wheel.

use std::process::Command;

use ringtrace_tests::is_full_or_skipped;
use ringtrace_trace::operations::marker::{PAUSE, RESUME};

use super::*;

const PRINTED: &str = "raised\na name is a str, not function: write range(\"name\")\n";

fn with_package(command: &mut Command) -> &mut Command {
    command.env("PYTHONPATH", checkout().join("python")).env("PYTHONDONTWRITEBYTECODE", "1")
}

/// Each marker of `package.py` under `record` with these options.
fn markers(python: &PathBuf, options: &[&str]) -> Vec<String> {
    let recording = Recording::new();
    let mut command = recording.command(&gpu(), options, python);
    assert_eq!(run(with_package(command.arg(source("package.py")))).succeeded().stdout, PRINTED);
    recording.collect(|record| match record.view() {
        View::Marker(marker) if !matches!(record.operation(), PAUSE | RESUME) => {
            let operation = record.operation_name().trim_start_matches("roctx");
            Some(format!("{operation} {}", marker.text()).trim_end().into())
        }
        _ => None,
    })
}

#[test]
fn markers_do_nothing_in_a_program_that_is_not_traced() {
    let finished = run(with_package(Command::new("python3").arg(source("package.py")))).succeeded();
    assert_eq!((&*finished.stdout, &*finished.stderr), (PRINTED, ""));
}

#[test]
fn markers_are_recorded_and_a_window_keeps_only_its_own() {
    let inside = [
        "RangePushA outer",
        "RangePushA decorated",
        "RangePop",
        "MarkA größe \\x00 \\udc80",
        "RangePop",
        "RangePushA failing",
        "RangePop",
        "RangeStartA generator",
        "RangeStop",
        "RangeStartA coroutine",
        "RangeStop",
    ];
    let releases = ["3.10", "3.14", "3.14t"].into_iter().filter(|_| ringtrace_tests::is_full());
    let others =
        releases.filter_map(|release| tool("pythons", &format!("python/{release}/bin/python3")));
    for python in others.chain(["python3".into()]) {
        assert_eq!(markers(&python, &["--paused"]), inside);
        assert_eq!(
            markers(&python, &[]),
            [&["MarkA before"][..], &inside, &["MarkA after"]].concat()
        );
    }
}

#[test]
fn a_trace_is_read_as_arrow_tables_and_as_a_report() {
    if !is_full_or_skipped() {
        return;
    }
    let Some((arrow, recording)) = tool("stack_readers", "stack-readers").zip(record_planted())
    else {
        return;
    };
    let command = PathBuf::from(ringtrace().get_program());
    let inherited = std::env::var_os("PATH").unwrap();
    let path =
        [command.parent().unwrap().into()].into_iter().chain(std::env::split_paths(&inherited));
    let mut python = Command::new("python3");
    with_package(python.arg(source("package_reader.py")).arg(recording.folder()));
    python.env("PYTHONPATH", std::env::join_paths([checkout().join("python"), arrow]).unwrap());
    let finished = run(python.env("PATH", std::env::join_paths(path).unwrap())).succeeded();
    assert_eq!(
        finished.numbers("read"),
        [recording.report()["records"]["kernel"].as_u64().unwrap()]
    );
    assert!(finished.stderr.contains("software GPU"), "the trace's notes are warnings: {finished}");
}

/// `installed` gives a command for a program of the wheel's environment, outside the checkout.
pub(crate) fn assert_installed_package_works(installed: impl Fn(&str) -> Command) {
    let Some(runtime) = Runtime::rocm7() else { return };
    let python = installed("python");
    let home = python.get_current_dir().unwrap();
    for name in ["package.py", "package_reader.py"] {
        std::fs::copy(source(name), home.join(name)).unwrap();
    }
    let record = |folder: &str| {
        let mut command = installed("ringtrace");
        gpu()
            .configure(&mut command)
            .args(["record", "--stacks", "-o", folder])
            .args(gpu().record_flag());
        command
    };
    assert_eq!(
        run(record("marked").arg(python.get_program()).arg("package.py")).succeeded().stdout,
        PRINTED
    );
    let script = "import importlib.resources, ringtrace
assert importlib.resources.files(ringtrace).joinpath('py.typed').is_file()
print(*sorted(it['name'] for it in ringtrace.report('marked')['ranges']))";
    let ranges = run(installed("python").args(["-c", script])).succeeded().stdout;
    assert_eq!(ranges, "coroutine decorated failing generator outer\n");

    run(record("planted").arg(planted(&runtime))).succeeded();
    run(installed("python").args(["package_reader.py", "planted"])).succeeded();
    let lines =
        run(installed("ringtrace").args(["report", "planted", "--by", "line"])).succeeded().stdout;
    assert!(
        lines.contains(&format!("planted.hip:{} ", line_of("planted.hip", "slow line"))),
        "{lines}"
    );
}
