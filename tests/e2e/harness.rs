//! The harness neither hangs nor serves a stale program.

use std::fs;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ringtrace_tests::{Runtime, SoftGpu, run, spawn};

#[test]
fn a_timeout_fails_the_test_and_ends_the_whole_group() {
    // The socket closes only when the shell and its child have both ended.
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let script = "exec 3<&0; sleep 600 & echo started; wait";
    let mut running = spawn(Command::new("sh").args(["-c", script]).stdin(OwnedFd::from(theirs)));
    running.wait_for("started");
    assert!(catch_unwind(AssertUnwindSafe(|| running.finish_within(Duration::ZERO))).is_err());
    ours.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert_eq!(ours.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_command_dies_of_a_terminals_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        let script = format!("kill -{signal} $$");
        assert_eq!(run(Command::new("sh").args(["-c", &script])).status.signal(), Some(signal));
    }
}

#[test]
fn a_command_gets_signals_that_the_tests_were_started_ignoring() {
    let mut tests = Command::new("sh");
    tests.args(["-c", r#"trap '' HUP INT QUIT; exec "$0" "$@""#]);
    tests.arg(std::env::current_exe().unwrap());
    let ran = run(tests.args(["--exact", "harness::a_command_dies_of_a_terminals_signals"]));
    assert!(ran.status.success() && ran.stdout.contains("1 passed"), "{ran}");
}

#[test]
fn a_program_is_rebuilt_when_its_source_or_header_changes() {
    let Some(runtime) = Runtime::system() else { return };
    let folder = tempfile::tempdir().unwrap();
    let (source, include) = (folder.path().join("sum.c"), format!("-I{}", folder.path().display()));
    let sum = |in_source: i32, in_header: i32| {
        fs::write(folder.path().join("term.h"), format!("#define TERM {in_header}")).unwrap();
        let text = format!("#include <term.h>\nint main(void) {{ return {in_source} + TERM; }}");
        fs::write(&source, text).unwrap();
        run(&mut Command::new(runtime.program_with(&source, &[&include]))).status.code().unwrap()
    };
    assert_eq!([sum(1, 10), sum(2, 10), sum(2, 20)], [11, 12, 22]);
}

/// It is again the software GPU, but preloaded from outside, where the harness does not see it.
#[test]
fn on_a_real_gpu_only_tests_that_need_the_soft_gpu_are_skipped() {
    let Some(_) = Runtime::system() else { return };
    let test = |name: &str, preload: &Path| {
        let mut tests = Command::new(std::env::current_exe().unwrap());
        tests.env("RINGTRACE_TEST_GPU", "gfx90a").env("LD_PRELOAD", preload);
        spawn(tests.args(["--exact", name])).finish_within(Duration::from_secs(1800))
    };
    let gpu = SoftGpu::library();
    let plain = "command::outputs::an_odd_name_stays_text_everywhere::system";
    let ran = test(plain, &gpu).succeeded();
    assert!(ran.stdout.contains("1 passed") && !ran.stderr.contains("SKIPPED"), "{ran}");
    for (name, need) in [
        ("command::outputs::the_report_gives_each_kernels_calls_and_times::system", "KERNEL_NS"),
        ("counters::before_launch::counters_are_listed_and_searched", "a command that names it"),
    ] {
        let skipped = test(name, &gpu).succeeded();
        assert!(skipped.stderr.contains("SKIPPED") && skipped.stderr.contains(need), "{skipped}");
    }
    if !Path::new("/dev/kfd").exists() {
        assert!(!test(plain, Path::new("")).status.success(), "it used the software GPU");
    }
}
