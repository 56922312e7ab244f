//! `ringtrace doctor`.

use super::*;
use ringtrace_tests::{Finished, on_each_runtime, ringtrace, run};
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

/// The doctor on a machine whose driver is the stand-in, which it takes for a real one.
fn with_a_gpu(runtime: &Runtime) -> Command {
    let mut command = ringtrace();
    SoftGpu::new().gpus(2).configure(&mut command).env("LD_PRELOAD", SoftGpu::library());
    command.arg("doctor").env("ROCM_PATH", runtime.prefix());
    command
}

/// A check's line, and that of its remedy.
#[track_caller]
fn finding(finished: &Finished, topic: &str) -> String {
    let mut lines = finished.stdout.lines().skip_while(|line| !line[8..].starts_with(topic));
    let line = lines.next().unwrap_or_else(|| panic!("no {topic} in {finished}"));
    [line, lines.next().filter(|next| next.starts_with(' ')).unwrap_or("")].concat()
}

on_each_runtime! {
    fn it_finds_the_driver_and_the_runtimes_and_traces_a_job(runtime) {
        let finished = run(&mut with_a_gpu(runtime)).succeeded();
        let folder = runtime.lib_dir().canonicalize().unwrap();
        assert_says(&finding(&finished, "driver"), &["ok ", "2 GPUs (gfx90a)"]);
        for (topic, file) in [("HSA runtime", "libhsa-runtime64.so"), ("HIP runtime", "libamdhip64.so")] {
            assert_says(&finding(&finished, topic), &["ok ", folder.join(file).to_str().unwrap()]);
        }
        assert_says(&finding(&finished, "aqlprofile"), &["ok "]);
        let source = fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        let is_tsc = source.is_ok_and(|name| name == "tsc\n");
        assert_says(&finding(&finished, "clock"), &[if is_tsc { "ok " } else { "clock_gettime" }]);
        assert_says(&finding(&finished, "shared memory"), &["/dev/shm", "free"]);
        assert_says(&finding(&finished, "small job"), &["ok ", "10 kernels", "soft-gpu"]);
    }

    fn a_job_that_fails_is_named_with_a_remedy(runtime) {
        let finished = run(with_a_gpu(runtime).env("HIP_VISIBLE_DEVICES", "-1"));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finding(&finished, "small job"), &["BROKEN", "fix:", "VISIBLE_DEVICES"]);
    }
}

#[test]
fn without_a_gpu_it_says_so_and_the_stand_in_still_works() {
    let Some(_) = Runtime::system() else { return };
    if !Path::new("/dev/kfd").exists() {
        let finished = run(ringtrace().arg("doctor"));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(
            &finding(&finished, "driver"),
            &["BROKEN", "no /dev/kfd", "fix:", "--device /dev/kfd"],
        );
        assert_says(&finding(&finished, "small job"), &["skipped"]);
    }
    let finished = run(ringtrace().arg("doctor").args(SoftGpu::new().record_flag())).succeeded();
    assert_says(&finding(&finished, "small job"), &["ok ", "kernels"]);
}

#[test]
fn each_fault_comes_with_its_remedy() {
    let rocm = TempDir::new().unwrap();
    fs::create_dir(rocm.path().join("lib")).unwrap();
    fs::write(rocm.path().join("lib/libamdhip64.so.6"), "not a library").unwrap();
    let mut doctor = ringtrace();
    doctor.arg("doctor").args(SoftGpu::new().record_flag()).env("ROCM_PATH", rocm.path());
    doctor
        .env("RINGTRACE_RING_DIR", rocm.path().join("none"))
        .env("RINGTRACE_AQLPROFILE", "libm.so.6");
    let finished = run(&mut doctor);
    assert_eq!(finished.status.code(), Some(1));
    assert_says(&finished.stderr, &["fixed: HIP runtime"]);
    assert_says(
        &finding(&finished, "HIP runtime"),
        &["BROKEN", "does not load", "fix:", "ROCM_PATH"],
    );
    assert_says(&finding(&finished, "aqlprofile"), &["limited", "fix: install hsa-amd-aqlprofile"]);
    assert_says(&finding(&finished, "shared memory"), &["limited", "fix: set RINGTRACE_RING_DIR"]);
}
