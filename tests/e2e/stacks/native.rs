//! Native frames against libc's `backtrace`, and their names when a binary has changed.

use std::fs;
use std::process::Command;

use ringtrace_tests::{count, is_full_or_skipped};
use ringtrace_trace::catalog::{MAX_NATIVE_DEPTH, MAX_STACKS};

use super::*;

fn program(runtime: &Runtime, flags: &[&str]) -> PathBuf {
    runtime.program_with(source("native.c"), &[flags, &["-fomit-frame-pointer"]].concat())
}

fn record(options: &[&str], arguments: &[&str]) -> Option<(Recording, Finished)> {
    let program = program(&Runtime::rocm7()?, &[]);
    Some(Recording::of(&gpu(), &[&["--stacks"], options].concat(), program, arguments))
}

/// Returns how many kernels it compared.
#[track_caller]
fn assert_as_backtrace(recording: &Recording, finished: &Finished) -> usize {
    let (stacks, expected) = (stacks_by_tag(recording, "alpha"), expectations(finished));
    for (tag, callers) in &expected {
        let callers: Vec<u64> = callers.split(' ').map(|it| it.parse().unwrap()).collect();
        let [(frames, is_truncated)] = &stacks[tag][..] else { panic!("{tag} ran more than once") };
        let addresses: Vec<_> = frames.iter().map(|frame| frame.address).collect();
        // The frames within the function that called `backtrace` come first.
        let inner = addresses.iter().position(|&address| address == callers[0]).unwrap();
        assert!((1..=4).contains(&inner), "{tag}: {addresses:?}");
        let kept = callers.len().min(MAX_NATIVE_DEPTH - inner);
        assert_eq!(
            (&addresses[inner..], *is_truncated),
            (&callers[..kept], kept < callers.len()),
            "{tag}"
        );
    }
    expected.len()
}

#[test]
fn frames_without_frame_pointers_are_those_of_backtrace() {
    let Some((recording, finished)) = record(&[], &["every_kind"]) else { return };
    assert_eq!(assert_as_backtrace(&recording, &finished), 4);
    let stacks = stacks_by_tag(&recording, "alpha");
    let (in_handler, is_truncated) = &stacks[&5][0];
    assert!(!in_handler.is_empty() && *is_truncated, "a stack ends at a signal's frame");
    assert_eq!(stacks[&6], [Taken::default()], "nothing outside the thread's own stack is read");
}

#[test]
fn so_are_those_of_many_threads_on_an_intercept_queue() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (recording, threads) = (Recording::new(), count(50, 1000));
    let mut command =
        recording.command(&gpu(), &["--stacks", "--ring-kib", "8"], program(&runtime, &[]));
    command.args(["threads", &threads.to_string()]).env("RINGTRACE_QUEUES", "intercept");
    assert_eq!(assert_as_backtrace(&recording, &run(&mut command).succeeded()), threads);
    let process = recording.process();
    assert!(
        process.catalog().stack(7).is_some() && process.catalog().stack(30).is_none(),
        "threads share stacks"
    );
}

#[test]
fn without_the_flag_nothing_has_a_stack() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (recording, _) = Recording::of(&gpu(), &[], program(&runtime, &[]), &["every_kind"]);
    assert!(recording.process().catalog().frame(1).is_none());
    assert_eq!(recording.report()["sites"], serde_json::json!([]));
    assert!(ask(&recording, "report", &["--by", "line"]).contains("`record` must have --stacks"));
}

#[test]
fn a_library_that_takes_anothers_addresses_gets_its_own_frames() {
    assert_plugins_are_told_apart("-Wl,--build-id=sha1");
    assert_plugins_are_told_apart("-Wl,--build-id=none");
}

fn assert_plugins_are_told_apart(build_id: &str) {
    let Some(runtime) = Runtime::rocm7() else { return };
    let [one, two] = ["one", "two"]
        .map(|name| program(&runtime, &["-shared", build_id, &format!("-DPLUGIN={name}")]));
    let [one, two] = [&one, &two].map(|path| path.to_str().unwrap());
    let Some((recording, finished)) = record(&[], &["plugins", one, "one", two, "two", one, "one"])
    else {
        return;
    };
    let addresses: Vec<_> = finished.stdout.lines().collect();
    assert_eq!(addresses[1], addresses[2], "the test needs one address for both");
    let process = recording.process();
    let plugin = |(frames, _): &Taken| {
        let mut paths =
            frames.iter().map(|frame| &process.catalog().module(frame.module).unwrap().path);
        paths.find(|path| [one, two].contains(&path.as_str())).unwrap().clone()
    };
    assert_eq!(
        stacks_by_tag(&recording, "alpha")[&1].iter().map(plugin).collect::<Vec<_>>(),
        [one, two, one]
    );
}

#[test]
fn a_binary_that_has_changed_or_gone_gives_offsets_and_no_names() {
    let Some(runtime) = Runtime::rocm7() else { return };
    for build_id in ["-Wl,--build-id=sha1", "-Wl,--build-id=none"] {
        let recording = Recording::new();
        let copy = recording.scratch("solver");
        run(Command::new("cp").arg(program(&runtime, &[build_id])).arg(&copy)).succeeded();
        run(recording.command(&gpu(), &["--stacks"], &copy).arg("every_kind")).succeeded();
        assert_eq!(recording.report()["sites"][0]["function"], "submit");

        let assert_nameless = || {
            let report = recording.report();
            for site in report["sites"].as_array().unwrap() {
                assert!(site["function"].as_str().unwrap().starts_with("solver+0x"), "{site}");
                assert_eq!((site["file"].as_str(), &site["line"]), (copy.to_str(), &Value::Null));
            }
            assert!(report["sites"][0]["calls"].as_u64() > Some(0));
            assert!(report["notes"].to_string().contains("solver has changed or gone"));
        };
        fs::copy(program(&runtime, &[build_id, "-O1"]), &copy).unwrap();
        assert_nameless();
        fs::remove_file(&copy).unwrap();
        assert_nameless();
    }
}

#[test]
fn a_stripped_binary_has_the_lines_of_its_debug_file() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let script = r#"objcopy --only-keep-debug --compress-debug-sections=zlib "$0" solver.debug
                    objcopy --strip-all --add-gnu-debuglink=solver.debug "$0" solver"#;
    run(Command::new("sh")
        .args(["-ec", script])
        .arg(planted(&runtime))
        .current_dir(recording.scratch("")))
    .succeeded();
    run(&mut recording.command(&gpu(), &["--stacks"], recording.scratch("solver"))).succeeded();
    assert_site(&recording.report()["sites"][0], "planted.hip", "slow line");

    fs::remove_file(recording.scratch("solver.debug")).unwrap();
    let site = &recording.report()["sites"][0];
    assert!(site["function"].as_str().unwrap().starts_with("solver+0x"), "{site}");
}

#[test]
fn stacks_survive_the_flight_recorders_cut_and_a_kill() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let options = ["--stacks", "--max-size", "1M", "--ring-kib", "128"];
    let finished = run(recording.command(&gpu(), &options, program(&runtime, &[])).arg("long_run"));
    assert!(!finished.status.success() && recording.process().is_trimmed(), "{finished}");
    let report = recording.report();
    // The kill may come before the ends of the last kernels have been recorded.
    let hung = &report["unfinished"][0];
    assert_eq!([&hung["name"], &hung["site"]["function"]], ["soft_gpu_gate", "submit"]);
    let sites = report["sites"].as_array().unwrap();
    let holder = sites.iter().find(|site| site["function"] == "device_memory").unwrap();
    assert_eq!(holder["held_bytes"], 8 << 20);
    assert_eq!(sites[0]["calls"], report["records"]["kernel"]);
}

#[test]
fn a_full_table_leaves_new_stacks_out_and_says_so() {
    if !is_full_or_skipped() {
        return;
    }
    let Some((recording, finished)) = record(&["--trace", "kernel"], &["many_stacks"]) else {
        return;
    };
    assert_eq!(finished.stderr.matches("too many different call stacks").count(), 1, "{finished}");
    let process = recording.process();
    let last = MAX_STACKS as u32;
    assert!(process.catalog().stack(last).is_some() && process.catalog().stack(last + 1).is_none());
    let report = recording.report();
    let [with, without] =
        [&report["sites"][0], &report["without_site"]].map(|it| it["calls"].as_u64().unwrap());
    assert!(with + without == 1 << 17 && with > 60_000, "{with} and {without}");
}

#[test]
fn a_c_tracer_gets_stacks_while_a_context_asks_for_them() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let program = crate::api::linked(&runtime, source("tracer.c"), &["-Wl,--build-id=sha1"]);
    assert_eq!(run(&mut gpu().command(program)).succeeded().stdout, "none\ntracer\nnone\n");
}
