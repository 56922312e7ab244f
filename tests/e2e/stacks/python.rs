//! Python's frames against the interpreter's own account of them, and against py-spy's.
//! `make test` uses the machine's Python, and `make test-full` every release.

use std::process::{Command, Stdio};

use ringtrace_tests::{count, is_full, is_full_or_skipped, spawn};
use ringtrace_trace::catalog::MAX_PYTHON_DEPTH;

use super::*;

const RELEASES: [&str; 5] = ["3.10", "3.11", "3.12", "3.13", "3.14"];

fn installed(release: &str) -> Option<PathBuf> {
    tool("pythons", &format!("python/{release}/bin/python3"))
}

fn interpreters() -> Vec<PathBuf> {
    let releases = RELEASES.into_iter().filter(|_| is_full()).filter_map(installed);
    releases.chain(["python3".into()]).collect()
}

/// A scenario of `frames.py`. ROCm 7 brings a C library that these interpreters do not run on.
fn command(recording: &Recording, python: &PathBuf, scenario: &[&str]) -> Option<Command> {
    let library = Runtime::rocm6()?.program_with(source("launcher.hip"), &["-shared"]);
    let mut command = recording.command(&gpu(), &["--stacks", "--ring-kib", "16"], python);
    command.arg(source("frames.py")).arg(library).args(scenario).env("PYTHONUTF8", "1");
    // Freed memory is overwritten, so that a use of it shows.
    command.env("MALLOC_PERTURB_", "165").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    Some(command)
}

fn python_frames(frames: &[Frame]) -> Vec<String> {
    let python = frames.iter().filter(|frame| frame.module == 0);
    python.map(|it| format!("{}:{}:{}", it.file, it.line, it.function)).collect()
}

/// Runs a scenario on each interpreter, and checks that `kernels` have the stacks that it printed.
fn assert_as_python_says(scenario: &[&str], kernels: usize) {
    for python in interpreters() {
        let recording = Recording::new();
        let Some(mut command) = command(&recording, &python, scenario) else { return };
        let finished = run(&mut command).succeeded();
        let (stacks, expected) = (stacks_by_tag(&recording, "tagged"), expectations(&finished));
        assert_eq!((stacks.len(), expected.len()), (kernels, kernels), "{python:?}");
        for (tag, expected) in expected {
            let expected: Vec<_> = expected.split('|').collect();
            let (frames, is_truncated) = &stacks[&tag][0];
            let kept = expected.len().min(MAX_PYTHON_DEPTH);
            assert_eq!(python_frames(frames), expected[..kept], "{tag} on {python:?}");
            assert_eq!(*is_truncated, kept < expected.len());
            assert_ne!(frames[0].module, 0, "the library's frames come first");
        }
    }
}

#[test]
fn generators_coroutines_recursion_and_generated_code_with_and_without_the_gil() {
    assert_as_python_says(&["every_kind"], 210);
}

#[test]
fn many_threads_each_have_their_own() {
    let threads = count(30, 1000);
    assert_as_python_says(&["threads", &threads.to_string()], threads);
}

#[test]
fn a_forked_child_has_its_own() {
    assert_as_python_says(&["fork"], 2);
}

#[test]
fn an_interpreter_that_shuts_down_gives_true_frames_or_none() {
    for python in interpreters().iter().flat_map(|python| vec![python; count(1, 10)]) {
        let recording = Recording::new();
        let Some(mut command) = command(&recording, python, &["shut_down"]) else { return };
        let finished = run(&mut command).succeeded();
        let (stacks, expected) = (stacks_by_tag(&recording, "tagged"), expectations(&finished));
        for (tag, expected) in &expected {
            let mut seen = stacks[tag].iter().map(|(frames, _)| python_frames(frames).join("|"));
            assert_eq!(seen.next().unwrap(), *expected);
            assert!(seen.all(|frames| frames.is_empty() || frames == *expected), "{python:?}");
        }
        let (late, _) = &stacks[&99][0];
        assert!(expected.len() == 3 && !late.is_empty() && python_frames(late).is_empty());
    }
}

#[test]
fn py_spy_sees_the_same_frames() {
    if !is_full_or_skipped() {
        return;
    }
    let Some(py_spy) = tool("stack_readers", "stack-readers/bin/py-spy") else { return };
    for python in RELEASES.into_iter().filter_map(installed) {
        let recording = Recording::new();
        let Some(mut command) = command(&recording, &python, &["pause_in_generator"]) else {
            return;
        };
        let mut running = spawn(command.stdin(Stdio::piped()));
        let line = running.wait_for("paused ");
        let pid = line.rsplit(' ').next().unwrap().trim();
        let dump =
            run(Command::new(&py_spy).args(["dump", "--json", "--full-filenames", "--pid", pid]))
                .succeeded();
        drop(running.stdin());
        running.finish().succeeded();

        let dump: Value = serde_json::from_str(&dump.stdout).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let theirs = dump[0]["frames"].as_array().unwrap().iter();
        let theirs: Vec<_> = theirs
            .map(|it| (text(&it["filename"]), it["line"].as_u64().unwrap(), text(&it["name"])))
            .collect();
        let stacks = stacks_by_tag(&recording, "tagged");
        let ours = stacks[&1][0].0.iter().filter(|frame| frame.module == 0);
        let ours: Vec<_> =
            ours.map(|it| (it.file.clone(), u64::from(it.line), it.function.clone())).collect();
        assert_eq!((ours.len(), &ours), (4, &theirs), "{python:?}");
    }
}

#[test]
fn an_unknown_interpreter_gets_native_frames_and_one_message() {
    if !is_full_or_skipped() {
        return;
    }
    for python in ["3.9", "3.14t"].into_iter().filter_map(installed) {
        let recording = Recording::new();
        let Some(mut command) = command(&recording, &python, &["threads", "5"]) else { return };
        let finished = run(&mut command).succeeded();
        assert_eq!(
            finished.stderr.matches("does not know this build of Python").count(),
            1,
            "{finished}"
        );
        let stacks = stacks_by_tag(&recording, "tagged");
        assert_eq!(stacks.len(), 5);
        for (frames, _) in stacks.values().flatten() {
            assert!(frames.len() > 5 && python_frames(frames).is_empty());
        }
        assert!(
            !recording.report()["sites"].to_string().contains("/python/"),
            "its code is not the user's"
        );
    }
}
