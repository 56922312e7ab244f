//! `ringtrace doctor`.

use super::*;
use ringtrace_tests::{Finished, on_each_runtime, ringtrace, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use tempfile::TempDir;

/// The doctor loads HIP itself, so for a runtime that brings its own glibc, a copy of it gets that.
fn ringtrace_for(runtime: &Runtime) -> Command {
    static COPY: OnceLock<PathBuf> = OnceLock::new();
    let original = ringtrace();
    if runtime.link_flags().is_none() {
        return original;
    }
    let copy = COPY.get_or_init(|| {
        let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ringtrace-for-rocm7");
        let mut patchelf = Command::new(runtime.prefix().join("bin/patchelf"));
        patchelf.arg("--set-interpreter").arg(runtime.lib_dir().join("ld-linux-x86-64.so.2"));
        patchelf.args(["--force-rpath", "--set-rpath"]).arg(runtime.lib_dir());
        run(patchelf.arg("--output").arg(&copy).arg(original.get_program())).succeeded();
        copy
    });
    let mut command = Command::new(copy);
    command.envs(original.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

/// The doctor on a machine whose driver is the software GPU, which it takes for a real one.
fn with_a_gpu(runtime: &Runtime) -> Command {
    let mut command = ringtrace_for(runtime);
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
        assert_says(&finding(&finished, "small job"), &["ok ", "36,010 kernels", "deep queue", "soft-gpu"]);
        assert_says(&finding(&finished, "other queues"), &["ok ", "RINGTRACE_QUEUES=intercept"]);
    }

    fn a_job_that_fails_is_named_with_a_remedy(runtime) {
        let finished = run(with_a_gpu(runtime).env("HIP_VISIBLE_DEVICES", "-1"));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finding(&finished, "small job"), &["BROKEN", "fix:", "VISIBLE_DEVICES"]);
        assert_says(&finding(&finished, "HIP runtime"), &["BROKEN", "fails even untraced"]);
    }
}

#[test]
fn a_job_that_fails_only_when_traced_is_blamed_on_ringtrace() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let rocm = TempDir::new().unwrap();
    let flags = ["-shared", "-Wl,--no-as-needed", "-lamdhip64"];
    fs::create_dir(rocm.path().join("lib")).unwrap();
    let fragile = runtime.program_with("doctor_fragile_hip.c", &flags);
    fs::copy(fragile, rocm.path().join("lib/libamdhip64.so")).unwrap();
    let finished = run(with_a_gpu(&runtime).env("ROCM_PATH", rocm.path()));
    assert_says(
        &finding(&finished, "small job"),
        &["BROKEN", "runs untraced", "SIGABRT", "--json"],
    );
    assert_says(&finding(&finished, "HIP runtime"), &["BROKEN", "cannot be traced"]);
    assert_says(&finding(&finished, "other queues"), &["limited", "SIGABRT", "counters"]);

    let finished =
        run(with_a_gpu(&runtime).env("ROCM_PATH", rocm.path()).env("FRAGILE_ON", "plain"));
    assert_says(&finding(&finished, "small job"), &["BROKEN", "set RINGTRACE_QUEUES=intercept"]);
}

#[test]
fn json_has_the_findings_and_the_machine_but_no_secret() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let mut doctor = with_a_gpu(&runtime);
    doctor.arg("--json").env("HOME", runtime.prefix()).env("RINGTRACE_SOFT_GPU_ARCH", "gfx942");
    doctor.env("HF_TOKEN", "secret-1").env("AMD_API_KEY", "secret-2").env("HSA_ENABLE_SDMA", "1");
    let finished = run(&mut doctor).succeeded();
    for private in ["secret-", "HF_TOKEN", runtime.prefix().to_str().unwrap()] {
        assert!(!finished.stdout.contains(private), "{private} is in {finished}");
    }
    let report: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
    let shown =
        ["ROCM_PATH", "HSA_ENABLE_SDMA", "AMD_API_KEY"].map(|it| &report["environment"][it]);
    assert_eq!(shown, ["~", "1", "(hidden)"]);
    let gpu = &report["gpus"][1];
    assert!(gpu["architecture"] == "gfx942" && gpu["device_id"] == 0x74a1, "{gpu}");
    assert!(report["system"]["kernel"].is_string() && report["ringtrace"].is_string());
    let [.., hip, job, _] = &report["checks"].as_array().unwrap()[..] else { panic!("{finished}") };
    assert_eq!([&hip["topic"], &hip["verdict"], &job["verdict"]], ["HIP runtime", "ok", "ok"]);
    assert_says(hip["found"].as_str().unwrap(), &["~/lib/x86_64-linux-gnu/libamdhip64.so.7"]);
    assert_says(job["found"].as_str().unwrap(), &["36,010 kernels", "soft-gpu (gfx942)"]);

    let failed = run(doctor.env("HIP_VISIBLE_DEVICES", "-1"));
    assert_eq!(failed.status.code(), Some(1));
    let report: serde_json::Value = serde_json::from_str(&failed.stdout).unwrap();
    assert_says(report["job_stderr"].as_str().unwrap(), &["hipMalloc"]);
}

#[test]
fn without_a_gpu_it_says_so_and_the_soft_gpu_still_works() {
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
