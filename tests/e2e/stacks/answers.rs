//! The lines that the report and `explain` name, in programs whose faults are planted.

use std::process::Command;
use std::time::Duration;

use ringtrace_tests::spawn;

use super::*;

fn site_at<'a>(report: &'a Value, program: &str, comment: &str) -> &'a Value {
    let mut sites = report["sites"].as_array().unwrap().iter();
    sites
        .find(|site| site["line"] == line_of(program, comment))
        .unwrap_or_else(|| panic!("{report}"))
}

fn finding<'a>(report: &'a Value, kind: &str) -> &'a Value {
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings
        .find(|it| it["kind"] == kind)
        .unwrap_or_else(|| panic!("no {kind} in {}", report["findings"]))
}

/// The slow line, the needless wait and the leak each lead their table.
#[track_caller]
fn assert_planted_come_first(recording: &Recording, program: &str) {
    let text = ask(recording, "report", &["--by", "line"]);
    let tables =
        [("Launched at", "slow line"), ("Waited at", "needless wait"), ("Allocated at", "leak")];
    for (title, comment) in tables {
        let first =
            text.lines().skip_while(|line| !line.starts_with(title)).nth(1).unwrap_or_default();
        assert!(first.starts_with(&format!("{program}:{} ", line_of(program, comment))), "{text}");
    }
    let report = recording.report();
    assert_site(&report["sites"][0], program, "slow line");
    assert_site(&finding(&report, "memory_growth")["site"], program, "leak");
}

/// Kernels so long that the planted wait outlasts any other on a loaded machine.
fn slow_gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(1000).workgroup_ns(10_000)
}

#[test]
fn in_a_cpp_program() {
    const PROGRAM: &str = "planted.hip";
    let Some(runtime) = Runtime::rocm7() else { return };
    let (recording, _) = Recording::of(&slow_gpu(), &["--stacks"], planted(&runtime), &[]);
    assert_planted_come_first(&recording, PROGRAM);

    let report = recording.report();
    let sum = |list: &str, key: &str| -> u64 {
        report[list].as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum()
    };
    assert_eq!(sum("sites", "gpu_ns"), sum("kernels", "total_ns"));
    assert_eq!(sum("sites", "calls"), sum("kernels", "calls"));
    assert!(report["sites"][0]["function"].as_str().unwrap().ends_with("slow_metric"));
    let figure = |comment, key: &str| site_at(&report, PROGRAM, comment)[key].as_u64().unwrap();
    assert_eq!(["slow line", "usual line", "replay"].map(|it| figure(it, "calls")), [20, 60, 20]);
    assert_eq!([figure("needless wait", "waits"), figure("upload", "waits")], [20, 1]);
    assert!(figure("upload", "copies") + figure("upload", "calls") >= 1);
    // The last is allocated after the last launch.
    assert_eq!(figure("leak", "held_bytes"), 19 * (2 << 20));

    let failure = finding(&report, "failed_allocations");
    assert_site(&failure["site"], PROGRAM, "too much");
    let place = format!(" at planted.hip:{}", line_of(PROGRAM, "too much"));
    assert!(failure["text"].as_str().unwrap().contains(&place));
    // The loop sleeps before each step's first launch.
    let gaps = report["gaps"].as_array().unwrap();
    assert!(
        gaps.iter().any(|gap| gap["site"]["line"] == line_of(PROGRAM, "usual line")),
        "{gaps:?}"
    );

    for name in ["step", "scale"] {
        let why: Value =
            serde_json::from_str(&ask(&recording, "explain", &[name, "--json"])).unwrap();
        let causes = why["causes"].as_array().unwrap();
        // On a loaded machine another step may be the slowest.
        if let Some(cause) = causes.iter().find(|it| it["kind"] == "kernel") {
            assert_site(&cause["site"], PROGRAM, "slow line");
            assert!(cause["text"].as_str().unwrap().contains("; from planted.hip:"));
        } else {
            assert_eq!(name, "step", "{why}");
        }
    }
    let chosen: Value = serde_json::from_str(&ask(
        &recording,
        "report",
        &["--json", "--range", "step", "--skip", "15"],
    ))
    .unwrap();
    assert_eq!(chosen["sites"][0]["calls"], 5);
}

#[test]
fn a_wait_that_drains_the_gpu_is_found_with_its_line() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (recording, _) = Recording::of(&slow_gpu(), &["--stacks"], planted(&runtime), &["idle"]);
    assert_site(&finding(&recording.report(), "waits")["site"], "planted.hip", "needless wait");
}

#[test]
fn a_hang_in_a_killed_process_has_its_line() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    assert!(
        !run(recording.command(&gpu(), &["--stacks"], planted(&runtime)).arg("hang"))
            .status
            .success()
    );
    let report = recording.report();
    let mut unfinished = report["unfinished"].as_array().unwrap().iter();
    assert_site(
        &unfinished.find(|it| it["name"] == "soft_gpu_gate").unwrap()["site"],
        "planted.hip",
        "hang",
    );
    let place = format!("planted.hip:{}", line_of("planted.hip", "hang"));
    assert!(recording.report_text().contains(&place));
}

#[test]
fn hsas_own_waits_have_lines_when_they_are_traced() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let options = ["--stacks", "--trace", "kernel,hsa"];
    let (recording, _) = Recording::of(&gpu(), &options, runtime.program("api_workload.c"), &[]);
    let report = recording.report();
    let mut sites = report["sites"].as_array().unwrap().iter();
    assert!(
        sites.find(|site| site["function"] == "wait_for").unwrap()["waits"].as_u64() >= Some(2)
    );
    let calls =
        recording.collect(|record| (record.kind() == ringtrace_trace::Kind::HSA_API).then_some(()));
    assert_eq!(report["records"]["hsa"], calls.len());
}

#[test]
fn in_a_rust_program() {
    let Some(runtime) = Runtime::rocm6() else { return };
    let (recording, launcher) =
        (Recording::new(), runtime.program_with(source("launcher.hip"), &["-shared"]));
    let mut rustc = Command::new("rustc");
    rustc
        .args(["--edition=2024", "-O", "-g", "-Cforce-frame-pointers=no"])
        .arg(source("caller.rs"));
    rustc
        .arg(format!("-Clink-arg={}", launcher.display()))
        .arg("-o")
        .arg(recording.scratch("caller"));
    run(&mut rustc).succeeded();
    run(&mut recording.command(&gpu(), &["--stacks"], recording.scratch("caller"))).succeeded();
    let site = &recording.report()["sites"][0];
    assert_site(site, "caller.rs", "launch");
    assert!(site["function"].as_str().unwrap().starts_with("caller::train::{"), "{site}");
    assert_eq!(site["calls"], 3);
}

#[test]
fn in_tinygrad() {
    const PROGRAM: &str = "planted_tinygrad.py";
    let Some(runtime) = Runtime::rocm6() else { return };
    let tinygrad = checkout().join(".rocm/tinygrad");
    if !tinygrad.exists() {
        return skip("tinygrad is not installed: run `make test`");
    }
    let recording = Recording::new();
    let mut command = recording.command(&gpu(), &["--stacks"], "python3");
    command.arg(source(PROGRAM)).env("CACHEDB", recording.scratch("cache.db"));
    run(command.env("PYTHONPATH", tinygrad).env("DEV", "HIP").env("ROCM_PATH", runtime.prefix()))
        .succeeded();
    assert_planted_come_first(&recording, PROGRAM);

    let inside = ask(&recording, "report", &["--by", "line", "--own", "/tinygrad/"]);
    assert!(inside.contains("\nc.py:") && !inside.contains("planted_tinygrad.py:"), "{inside}");
}

fn record_framework(
    program: &str,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> Option<Recording> {
    let (python, recording) =
        (crate::frameworks::installed("frameworks")?.join("python3"), Recording::new());
    let mut command = recording.command(&slow_gpu(), &["--stacks"], python);
    spawn(prepare(command.arg(source(program))))
        .finish_within(Duration::from_secs(900))
        .succeeded();
    Some(recording)
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn in_cupy_with_a_backward_thread() {
    let recording = record_framework("planted_cupy.py", |command| {
        command.env("CUPY_CACHE_IN_MEMORY", "1").env("CUPY_ACCELERATORS", "")
    });
    let Some(recording) = recording else { return };
    assert_planted_come_first(&recording, "planted_cupy.py");
    assert_eq!(recording.report()["sites"][0]["function"], "backward");
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn jaxs_kernels_have_their_own_line_or_none() {
    let recording =
        record_framework("planted_jax.py", |it| it.env("XLA_FLAGS", "--xla_gpu_autotune_level=0"));
    let Some(recording) = recording else { return };
    for name in ["add", "multiply"] {
        let report: Value =
            serde_json::from_str(&ask(&recording, "report", &["--json", "--kernel", name]))
                .unwrap();
        assert_eq!(report["records"]["kernel"], 10);
        let launchers =
            report["sites"].as_array().unwrap().iter().filter(|site| site["calls"] != 0);
        launchers.for_each(|site| assert_site(site, "planted_jax.py", name));
        println!("{name}: {} have no line", report["without_site"]["calls"]);
    }
}
