//! The verdict, the findings and the table of calls.

use super::*;
use ringtrace_tests::{Recording, Runtime, SoftGpu};

const US: u64 = 1000;

/// A run of `report_causes.hip` on ROCm 7.2.
pub(super) fn planted(cause: &str, steps: u32, options: &[&str]) -> Option<Recording> {
    let program = Runtime::rocm7()?.program("report_causes.hip");
    let gpu = SoftGpu::new().workgroup_ns(1000);
    Some(Recording::of(&gpu, options, program, &[cause, &steps.to_string()]).0)
}

fn split(report: &Value) -> Value {
    let keys = ["kernels_ns", "collectives_ns", "copies_ns", "host_ns", "stream_ns", "total_ns"];
    keys.iter().map(|key| report["split"][key].clone()).collect()
}

#[test]
fn each_moment_counts_once_and_all_add_up() {
    let trace = trace_of(|process| {
        let queued = |delay_ns| Launch { delay_ns, ..Launch::default() };
        process.kernel("gemm", T, T + 10 * MS);
        process.kernel("ncclKernel", T + 8 * MS, T + 14 * MS);
        process.copy_in(1000, T + 13 * MS, T + 17 * MS);
        process.kernel("__amd_rocclr_copyBuffer", T + 17 * MS, T + 18 * MS);
        // Launched at 25 ms, and then it waits for another stream.
        process.kernel_as(queued(5 * MS), "norm", T + 30 * MS, T + 31 * MS);
    });
    let found = report(&trace, &[]);
    let launch_ns = 20 * US;
    assert_eq!(
        split(&found),
        json!([11 * MS, 4 * MS, 4 * MS, 7 * MS + launch_ns, 5 * MS - launch_ns, 31 * MS])
    );
    assert_eq!(
        json!([found["verdict"], found["gpus"][0]["split"]]),
        json!(["kernels", found["split"]])
    );
    assert_says(&text(&trace, &["--verdict"]), &["35.5%        12.9%   12.9%  22.6%   16.1%"]);
}

/// Steps of 1 ms, each of which `step` fills. Start-up ends with the first.
pub(super) fn steps(count: u64, step: impl Fn(&mut Synthetic<'_>, u64, u64)) -> TempDir {
    trace_of(|process| {
        process.kernel("fill", MS, 2 * MS);
        process.call("hipMalloc", 2 * MS, T);
        (0..count).for_each(|number| step(process, number, T + number * MS));
    })
}

#[test]
fn a_wait_has_at_stake_what_it_kept_the_host_from_doing() {
    // So many that the oldest kernels are packed before the last is read.
    const STEPS: u64 = 70_001;
    let trace = steps(STEPS, |process, _, at| {
        process.kernel("gemm", at, at + 200 * US);
        process.call("hipStreamSynchronize", at, at + 210 * US);
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["verdict"], found["start_up_ns"]]), json!(["host", T - MS]));
    assert_eq!(
        rows(&found["findings"], &["kind", "at_stake_ns"]),
        json!([["waits", (STEPS - 1) * 210 * US]])
    );
    let said = "Host-bound: the GPU waits for a launch 80% of the time; 70,000 hipStreamSynchronize \
                calls drained the GPU";
    assert_eq!(found["conclusion"], said);
    let gaps = rows(&found["gaps"], &["start_up", "duration_ns"]);
    assert_eq!(json!([gaps[0], gaps[10]]), json!([[true, T - 2 * MS], [false, 800 * US]]));
    assert_eq!(found["split"]["host_ns"], (STEPS - 1) * 800 * US);
}

#[test]
fn a_wait_costs_nothing_while_other_work_is_queued() {
    let trace = steps(100, |process, _, at| {
        process.kernel_as(Launch { delay_ns: 5 * MS, ..process.launch() }, "gemm", at, at + MS);
        process.call("hipStreamSynchronize", at, at + 900 * US);
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["verdict"], found["findings"]]), json!(["kernels", []]));
}

#[test]
fn findings_come_by_the_time_at_stake_and_leave_start_up_out() {
    let trace = steps(100, |process, number, at| {
        process.kernel("gemm", at, at + 100 * US);
        process.call("hipMalloc", at + 100 * US, at + 600 * US);
        process.call("hipMemcpy", at + 600 * US, at + 800 * US);
        if number == 99 {
            process.load_code_object(at + 5 * MS);
            process.kernel("late", at + 11 * MS, at + 12 * MS);
        }
    });
    assert_eq!(
        rows(&report(&trace, &[])["findings"], &["kind", "at_stake_ns"]),
        json!([["allocations", 50 * MS], ["copies", 20 * MS], ["module_loads", 10_900 * US]])
    );
    assert_says(
        &text(&trace, &[]),
        &["100 hipMalloc calls in the loop", "Allocate once and reuse"],
    );
}

#[test]
fn start_up_ends_with_the_first_kernel_in_whatever_order_they_are_recorded() {
    let trace = trace_of(|process| {
        for at in (0..10).rev().map(|number| T + number * MS) {
            process.kernel("gemm", at, at + 100 * US);
        }
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["verdict"], found["split"]["kernels_ns"]]), json!(["host", MS]));
}

#[test]
fn the_verdict_names_the_largest_kernel_after_start_up() {
    let trace = trace_of(|process| {
        process.kernel("trial", T, T + 900 * MS);
        process.kernel("norm", T + 900 * MS, T + 990 * MS);
        for at in (1000..1400).step_by(4).map(|ms| T + ms * MS) {
            process.kernel("gemm", at, at + 3 * MS);
            process.kernel("norm", at + 3 * MS, at + 4 * MS);
        }
    });
    let found = report(&trace, &[]);
    assert_eq!(found["kernels"][0]["name"], "trial");
    assert_eq!(
        found["conclusion"],
        "Kernel-bound: kernels run 100% of the time; gemm takes 75% of theirs"
    );
}

#[test]
fn there_is_no_verdict_on_a_part_of_the_kernels_or_on_untimed_ones() {
    let trace = steps(10, |process, _, at| process.kernel("gemm", at, at + 1));
    assert_eq!(report(&trace, &["--kernel", "gemm"])["verdict"], Value::Null);
    let trace = steps(10, |process, _, at| process.untimed_kernel("gemm", at));
    assert_eq!(report(&trace, &[])["conclusion"], "Unknown: too many kernels could not be timed");
}

#[test]
fn kernels_that_are_lost_to_damage_are_not_taken_for_a_slow_host() {
    let trace = steps(1000, |process, number, at| {
        process.kernel("gemm", at, at + MS);
        if number % 2 == 0 {
            process.flush();
        }
    });
    assert_eq!(report(&trace, &[])["verdict"], "kernels");
    let files = std::fs::read_dir(trace.path()).unwrap().map(|file| file.unwrap().path());
    let path = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let tenth = bytes.len() / 10;
    bytes[4 * tenth..9 * tenth].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    let found = report(&trace, &[]);
    assert_eq!(found["conclusion"], "Unknown: too much of the trace is damaged or missing");
    assert_eq!(found["findings"], json!([]));
}

#[test]
fn a_little_damage_is_no_idle_gap() {
    let trace = trace_of(|process| {
        for number in 0..4000 {
            let at = T + number * MS + if number < 3000 { 0 } else { 2 * MS };
            process.kernel("gemm", at, at + MS);
            if number % 4 == 3 {
                process.flush();
            }
        }
    });
    let idleness = |found: &Value| {
        let gaps = found["gaps"].as_array().unwrap().iter().map(|gap| gap["duration_ns"].clone());
        (gaps.collect::<Vec<_>>(), found["split"]["host_ns"].clone(), found["verdict"].clone())
    };
    let whole = idleness(&report(&trace, &[]));
    assert_eq!(whole.0, [2 * MS]);
    let files = std::fs::read_dir(trace.path()).unwrap().map(|file| file.unwrap().path());
    let path = files.max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 400].fill(0xff);
    std::fs::write(&path, bytes).unwrap();
    let found = report(&trace, &[]);
    assert!(found["kernels"][0]["calls"].as_u64().unwrap() < 4000);
    assert_eq!(idleness(&found), whole);
}

#[test]
fn calls_are_listed_by_time_with_their_failures() {
    let trace = trace_of(|process| {
        process.call("hipLaunchKernel", T, T + 10);
        process.call("hipMemcpy", T + 10, T + 110);
        process.failed_call("hipMemcpy", 1, T + 200, T + 205);
        process.failed_call("hipStreamSynchronize", 600, T + 300, T + 301);
    });
    assert_eq!(
        rows(&report(&trace, &[])["calls"], &["name", "calls", "total_ns", "failed", "error"]),
        json!([
            ["hipMemcpy", 2, 105, 1, 1],
            ["hipLaunchKernel", 1, 10, 0, null],
            ["hipStreamSynchronize", 1, 1, 0, null],
        ])
    );
    assert_says(&text(&trace, &[]), &["Failed calls: 1 of 2 hipMemcpy"]);
    assert_says(&text(&trace, &["--calls"]), &["1 (such as error 1)", "hipStreamSynchronize"]);
}

#[test]
fn each_planted_cause_comes_first() {
    for (cause, steps, verdict, first) in [
        ("launches", 5000, "host", json!("short_kernels")),
        ("waits", 50, "host", json!("waits")),
        ("copies", 10, "copies", json!("copies")),
        ("healthy", 50, "kernels", Value::Null),
    ] {
        let Some(recording) = planted(cause, steps, &[]) else { return };
        let (found, screen) = (recording.report(), recording.report_text());
        println!("{screen}");
        assert_eq!(
            json!([found["verdict"], found["findings"][0]["kind"]]),
            json!([verdict, first]),
            "{cause}"
        );
    }
}

#[test]
fn a_host_that_is_slow_by_itself_is_told_by_its_pace() {
    let trace = steps(1001, |process, _, at| process.kernel("gemm", at, at + 100 * US));
    let found = report(&trace, &[]);
    assert_says(found["conclusion"].as_str().unwrap(), &["launches 100 µs of work every 999 µs"]);
    assert_eq!(found["findings"], json!([]));
}
