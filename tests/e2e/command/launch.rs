//! What `record` passes to the program and back, and what it refuses.

use super::*;
use ringtrace_tests::{Finished, library, on_each_runtime, ringtrace, run, spawn};
use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

fn shell(recording: &Recording, script: &str) -> Command {
    let mut command = recording.command(&SoftGpu::new(), &[], "sh");
    command.args(["-c", script]);
    command
}

#[track_caller]
fn assert_refused(finished: &Finished, code: i32, parts: &[&str]) {
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(code), ""), "{finished}");
    assert_says(&finished.stderr, parts);
}

#[test]
fn input_output_and_exit_status_pass_through() {
    let recording = Recording::new();
    let mut running = spawn(shell(&recording, "cat; exit 42").stdin(Stdio::piped()));
    running.stdin().unwrap().write_all(b"hello\n").unwrap();
    let finished = running.finish();
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(42), "hello\n"));
    assert_eq!(run(&mut shell(&recording, "kill -SEGV $$")).status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn the_users_libraries_stay_first_in_their_lists() {
    let recording = Recording::new();
    let script = "echo $LD_PRELOAD; echo $HSA_TOOLS_LIB; echo $ROCPROFILER_REGISTER_LIBRARY; \
                  echo $HSA_TOOLS_ROCPROFILER_V1_TOOLS";
    let mut command = shell(&recording, script);
    command.env("LD_PRELOAD", "libm.so.6").env("HSA_TOOLS_LIB", "theirs.so");
    let stdout = run(&mut command).succeeded().stdout;
    let [preload, tools, "", "1"] = stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{stdout}")
    };
    let recorder = preload.rsplit(':').next().unwrap();
    assert!(
        preload.starts_with("libm.so.6:") && recorder.ends_with("libringtrace.so"),
        "{preload}"
    );
    assert_eq!(tools, format!("theirs.so {recorder}"));
    let stdout = run(command.env("ROCPROFILER_REGISTER_LIBRARY", "sdk.so")).succeeded().stdout;
    assert_eq!(stdout.lines().nth(2), Some("sdk.so"));
}

#[test]
fn run_leaves_an_ignored_sigpipe_ignored() {
    let (launcher, mut shell) = (ringtrace(), Command::new("sh"));
    let script = "trap '' PIPE; exec \"$0\" run --as-sdk -- sh -c 'kill -PIPE $$; echo alive'";
    shell.envs(launcher.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let finished = run(shell.args(["-c", script]).arg(launcher.get_program()));
    assert_eq!(finished.succeeded().stdout, "alive\n");
}

#[test]
fn variables_are_read_as_the_recorder_reads_them() {
    let recording = Recording::new();
    let mut command = shell(&recording, "echo $RINGTRACE_ON_FULL $RINGTRACE_PAUSED");
    for name in ["TRACE", "ON_FULL", "RING_KIB", "DELAY", "DURATION", "MAX_SIZE", "COUNTER_DEFS"] {
        command.env(format!("RINGTRACE_{name}"), "");
    }
    for (paused, passed_on) in [("", "wait\n"), ("0", "wait\n"), ("1", "wait 1\n")] {
        assert_eq!(run(command.env("RINGTRACE_PAUSED", paused)).succeeded().stdout, passed_on);
    }
    assert_refused(&run(command.env("RINGTRACE_PAUSED", "never")), 2, &["PAUSED to 0 or 1"]);
    command.env("RINGTRACE_PAUSED", "").env("RINGTRACE_SPILL_KIB", "128M");
    assert_refused(&run(&mut command), 125, &["RINGTRACE_SPILL_KIB is \"128M\""]);
}

#[test]
fn a_cache_that_ld_preload_cannot_name_is_passed_over() {
    let recording = Recording::new();
    let mut command = shell(&recording, "echo $HSA_TOOLS_LIB");
    command.env("XDG_CACHE_HOME", recording.scratch("a b")).env("TMPDIR", recording.scratch("tmp"));
    let stdout = run(&mut command).succeeded().stdout;
    assert!(stdout.starts_with(recording.scratch("tmp").to_str().unwrap()), "{stdout}");
}

#[test]
fn a_program_that_uses_no_gpu_is_said_to_have_hooked_nothing() {
    let recording = Recording::new();
    let finished = run(&mut shell(&recording, "true")).succeeded();
    assert_says(&finished.stderr, &["no GPU runtime was hooked", "--soft-gpu", "LD_PRELOAD"]);
    assert_says(&recording.report_text(), &["no GPU runtime was hooked"]);
    assert_eq!(recording.report()["records"]["kernel"], 0);
}

#[test]
fn mistakes_are_refused_before_the_launch() {
    let (recording, gpu) = (Recording::new(), SoftGpu::new());
    for missing in ["no-such-program", "./no/such/program"] {
        assert_refused(
            &run(&mut recording.command(&gpu, &[], missing)),
            127,
            &[missing, "not found"],
        );
    }
    let plain_file = recording.scratch("plain");
    fs::write(&plain_file, "").unwrap();
    assert_refused(&run(&mut recording.command(&gpu, &[], &plain_file)), 126, &["not executable"]);
    for (options, parts) in [
        (["--trace", "kernel,kernels"], ["\"kernels\"", "kernel,copy"]),
        (["--on-full", "block"], ["block", "wait, drop"]),
        (["--ring-kib", "1"], ["--ring-kib", "8..="]),
    ] {
        assert_refused(&run(&mut recording.command(&gpu, &options, "echo")), 2, &parts);
    }
    assert!(!recording.folder().exists());
    for folder in [plain_file.join("out"), "/proc".into()] {
        let finished = run(ringtrace().args(["record", "-o"]).arg(&folder).args(["--", "echo"]));
        assert_refused(
            &finished,
            125,
            &["cannot write a trace in", folder.to_str().unwrap(), "-o"],
        );
    }
}

#[test]
fn a_folder_that_is_no_trace_is_refused() {
    let recording = Recording::new();
    let report = || run(ringtrace().arg("report").arg(recording.folder()));
    assert_refused(&report(), 1, &["cannot read", "No such file", "give the folder"]);
    fs::create_dir(recording.folder()).unwrap();
    assert_refused(&report(), 1, &["holds no trace"]);
}

on_each_runtime! {
    fn the_default_folder_is_found_again_by_report(runtime) {
        let recording = Recording::new();
        let in_scratch = |arguments: &[&str]| {
            run(ringtrace().current_dir(recording.scratch("")).args(arguments)).succeeded()
        };
        let finished = in_scratch(&["record", "--soft-gpu", job(runtime).to_str().unwrap(), "small"]);
        assert_says(&finished.stderr, &["from 1 process", "ringtrace report ringtrace-out", "simulated"]);
        assert_eq!(finished.stdout.lines().count(), 1);
        assert_says(&in_scratch(&["report"]).stdout, &["11 kernel", "alpha"]);
    }

    fn secrets_in_arguments_reach_the_program_and_not_the_trace(runtime) {
        let script = "echo \"$@\"; exec \"$0\" \"$@\"";
        let secrets = ["--hf-token=hunter2", "--api-key", "hunter2", "--db=pg://me:hunter2@db/x"];
        let recording = Recording::new();
        let mut command = shell(&recording, script);
        let finished = run(command.arg(job(runtime)).arg("small").args(secrets)).succeeded();
        assert_says(&finished.stdout, &secrets);
        let masked = ["small", "--hf-token=***", "--api-key", "***", "--db=pg://me:***@db/x"];
        assert_eq!(recording.process().info().command[1..], masked);
        let database = fs::read(recording.export("sqlite")).unwrap();
        assert_says(&String::from_utf8_lossy(&database), &[&masked.join(" ")]);
    }

    fn the_recorder_works_without_the_launcher(runtime) {
        let (recording, recorder) = (Recording::new(), library("ringtrace-capi"));
        let mut command = SoftGpu::new().command(job(runtime));
        command.arg("small").env("HSA_TOOLS_LIB", recorder).env("RINGTRACE_OUTPUT", recording.folder());
        let finished = run(command.env("RINGTRACE_TRACE", "colour")).succeeded();
        assert_says(&finished.stderr, &["RINGTRACE_TRACE is \"colour\""]);
        assert!(!recording.folder().exists());

        run(command.env("RINGTRACE_TRACE", "kernel")).succeeded();
        let report = recording.report();
        assert_eq!((&report["records"]["kernel"], &report["complete"]), (&11.into(), &true.into()));
        assert!(!recording.process().info().ring_folder.as_ref().unwrap().exists());
    }
}
