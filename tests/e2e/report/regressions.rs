//! What a plain `ringtrace diff` fails, and what it passes.

use super::diff::diff;
use super::ranges::word;
use super::*;
use ringtrace_tests::{Recording, SoftGpu, on_each_runtime};

const US: u64 = 1000;
const GIB: i64 = 1 << 30;

/// The kind and name of each regression, after a check that the exit status agrees.
#[track_caller]
fn regressions(a: impl AsRef<Path>, b: impl AsRef<Path>) -> Vec<String> {
    let finished = diff(a, b, &["--json"]);
    let found: Value =
        serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished}"));
    let name =
        |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["name"].as_str().unwrap());
    let names: Vec<_> = found["regressions"].as_array().unwrap().iter().map(name).collect();
    assert_eq!(finished.status.code(), Some(i32::from(!names.is_empty())), "{finished}");
    names
}

/// Twenty steps with a change planted. `seed` varies each kernel by 4%, each step by up to 30% and
/// one by 60 ms, and the cold first kernel tenfold.
fn training(change: &str, seed: u64) -> TempDir {
    let mut state = seed;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    trace_of(|process| {
        process.allocate(if change == "memory" { 154 * GIB } else { 150 * GIB }, T);
        let cold = Launch { grid: 64, ..process.launch() };
        process.kernel_as(cold, "gemm", T, T + MS * (1 + below(10)));
        let mut at = T + 20 * MS;
        for step in 0..if change == "abort" || change == "exit" { 4 } else { 20 } {
            let mut kernels = vec![("gemm", 64, 1000 * US); 9];
            kernels.push(("gemm", 16, if change == "shape" { 400 * US } else { 200 * US }));
            match change {
                "same grid" => kernels[0].2 *= 2,
                "new" if step == 3 => kernels.push(("extra", 1, 20 * MS)),
                _ => {}
            }
            kernels.extend(match change {
                "calls" => vec![("norm", 1, 50 * US); 4],
                "renamed" => vec![("norm_v2", 1, 150 * US); 2],
                "only renamed" => vec![("norm_v2", 1, 50 * US); 2],
                "fused" => vec![("norm", 1, 50 * US), ("fused", 1, 30 * US)],
                "fewer" => vec![("norm", 1, 50 * US)],
                _ => vec![("norm", 1, 50 * US); 2],
            });
            process.push(&format!("step {step}"), at);
            for (name, grid, ns) in kernels {
                let end = at + ns + below(ns / 25);
                process.kernel_as(Launch { grid, ..process.launch() }, name, at, end);
                at = end;
            }
            if change == "copies" {
                process.call("hipMemcpy", at, at + 10 * US);
            }
            at += below(3 * MS) + if step == seed % 20 { 60 * MS } else { 0 };
            process.pop(at);
        }
        if change == "abort" {
            process.cut_short();
        }
    })
}

#[test]
fn each_planted_regression_fails_against_a_saved_report() {
    let baseline = training("", 1);
    let saved = baseline.path().join("baseline.json");
    std::fs::write(&saved, text(&baseline, &["--json"])).unwrap();
    for (change, expected) in [
        ("shape", "kernel gemm"),
        ("same grid", "kernel gemm"),
        ("new", "kernel extra"),
        ("calls", "kernel norm"),
        ("renamed", "kernel norm_v2"),
        ("copies", "calls blocking copies"),
        ("memory", "memory on a GPU"),
        ("abort", "run B"),
        ("exit", "run B"),
    ] {
        assert_eq!(regressions(&saved, training(change, 7)), [expected], "{change}");
    }
    let said = diff(&saved, training("shape", 7), &[]).stdout;
    assert_says(&said, &["regression: kernel gemm: with the grid 16×1×1, its median", "Failed:"]);
}

#[test]
fn noisy_reruns_and_gains_pass() {
    let baseline = training("", 1);
    let reruns = (2..14).map(|seed| ("", seed));
    for (change, seed) in reruns.chain([("only renamed", 2), ("fused", 3), ("fewer", 4)]) {
        let rerun = training(change, seed);
        assert_eq!(regressions(&baseline, &rerun), [""; 0], "{change} {seed}");
    }
}

#[test]
fn a_range_that_grows_after_thousands_of_names_fails() {
    let with_checkpoint = |ns| {
        trace_of(|process| {
            for number in 0..5000 {
                for name in [format!("request {number}"), word(number)] {
                    process.push(&name, T + MS * number);
                    process.pop(T + MS * number + 10 * US + number);
                }
            }
            process.push("checkpoint", 7 * T);
            process.pop(7 * T + ns);
        })
    };
    let baseline = with_checkpoint(20 * MS);
    assert_eq!(regressions(&baseline, with_checkpoint(800 * MS)), ["range checkpoint"]);
    assert_eq!(regressions(&baseline, with_checkpoint(45 * MS)), [""; 0]);
    assert_eq!(regressions(with_checkpoint(2000 * MS), with_checkpoint(2400 * MS)), [""; 0]);
}

#[test]
fn windows_of_different_lengths_are_compared_by_their_proportions() {
    let window = |steps: u64, norms: u64| {
        trace_of(|process| {
            process.open_window(T, 0);
            for at in (0..steps).map(|step| T + step * 10 * MS) {
                process.kernel("gemm", at, at + MS);
                process.kernel("attention", at + MS, at + 2 * MS);
                (2..2 + norms).for_each(|n| process.kernel("norm", at + n * MS, at + (n + 1) * MS));
            }
        })
    };
    let baseline = window(20, 1);
    for steps in [10, 50] {
        assert_eq!(regressions(&baseline, window(steps, 1)), [""; 0]);
        assert_eq!(regressions(&baseline, window(steps, 2)), ["kernel norm"]);
    }
}

#[test]
fn a_saved_report_may_be_utf16_and_must_have_the_same_filters() {
    let trace = training("", 1);
    let saved = trace.path().join("saved.json");
    let json =
        format!("\u{feff}{}", text(&trace, &["--json", "--kernel", "gemm"]).replace('\n', "\r\n"));
    std::fs::write(&saved, json.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    diff(&saved, &trace, &["--kernel", "gemm"]).succeeded();
    diff(&saved, &saved, &[]).succeeded();
    let refused = diff(&saved, &trace, &[]);
    assert_eq!(refused.status.code(), Some(2));
    assert_says(&refused.stderr, &["A has --kernel gemm, B has no filter"]);

    for contents in ["", "{}", "not JSON"] {
        std::fs::write(&saved, contents).unwrap();
        let refused = diff(&saved, &trace, &[]);
        assert_eq!(refused.status.code(), Some(2));
        assert_says(&refused.stderr, &["nor what `ringtrace report --json` prints"]);
    }
}

on_each_runtime! {
    fn recorded_regressions_fail_and_a_rerun_passes(runtime) {
        let (gpu, program) = (SoftGpu::new().workgroup_ns(1000), runtime.program("report_steps.hip"));
        let record = |change: &str| {
            let recording = Recording::new();
            let finished = run(recording.command(&gpu, &[], &program).arg(change));
            assert_eq!(finished.status.success(), change != "abort" && change != "exit", "{finished}");
            recording
        };
        let baseline = record("none");
        let saved = baseline.scratch("baseline.json");
        std::fs::write(&saved, text(baseline.folder(), &["--json"])).unwrap();
        assert_eq!(regressions(&saved, record("none").folder()), [""; 0]);
        for (change, expected) in [
            ("shape", "kernel gemm"),
            ("new", "kernel extra"),
            ("calls", "kernel norm"),
            ("renamed", "kernel norm_v2"),
            ("copies", "calls blocking copies"),
            ("memory", "memory on a GPU"),
            ("abort", "run B"),
            ("exit", "run B"),
        ] {
            let found = regressions(&saved, record(change).folder());
            assert!(found.iter().any(|name| name == expected), "{change}: {found:?}");
        }
    }
}
