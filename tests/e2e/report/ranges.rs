//! The names of ranges, and the kernels that helper threads launch in them.

use super::*;
use ringtrace_tests::{Recording, SoftGpu, on_each_runtime};

/// A name without a digit for each number.
pub(super) fn word(number: u64) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
}

#[test]
fn names_that_differ_in_a_number_or_an_id_share_a_row() {
    let trace = trace_of(|process| {
        for number in 0..5000 {
            let (at, id) = (T + 100 * number, 0x9e37_79b9_7f4a_7c15u64.wrapping_mul(number + 1));
            process.push(&format!("request {id:016x}"), at);
            process.push(&format!("step {number}"), at);
            process.pop(at + 10 + 30 * u64::from(number == 4500));
            process.pop(at + 50);
        }
        process.push("resnet50", 2 * T);
        process.pop(2 * T + 5);
    });
    let ranges = &report(&trace, &[])["ranges"];
    assert_eq!(
        rows(ranges, &["name", "calls", "max_ns"]),
        json!([["request #", 5000, 50], ["step #", 5000, 40], ["resnet50", 1, 5]])
    );
    assert_eq!(ranges[1]["slowest"][0]["name"], "step 4500");
}

#[test]
fn of_too_many_names_the_smallest_are_folded() {
    let trace = trace_of(|process| {
        for number in 0..6000 {
            process.push(&word(number), T + 100 * number);
            process.pop(T + 100 * number + 10);
        }
        process.push("checkpoint", 2 * T);
        process.pop(2 * T + 20 * MS);
        process.push("launch", 3 * T);
        process.kernel("gemm", 3 * T, 3 * T + MS);
        process.pop(3 * T + 1);
    });
    let found = report(&trace, &[]);
    let ranges = rows(&found["ranges"], &["name", "calls", "gpu_ns"]);
    assert_eq!(
        json!([ranges[0], ranges[1], ranges[4096]]),
        json!([["checkpoint", 1, 0], ["<other names>", 6002 - 4096, 0], ["launch", 1, MS]])
    );
    assert_says(&found["notes"].to_string(), &["the smallest are taken together"]);
}

/// The main thread launches 50 of each step's time, and a helper 100 during `backward`.
fn steps_with_a_helper(process: &mut Synthetic<'_>, steps: std::ops::Range<u64>) {
    process.switch_to_thread(7);
    for at in steps.clone().map(|step| T + 1000 * step) {
        // It runs after the ranges have closed.
        process.kernel_as(Launch { delay_ns: 500, ..Launch::default() }, "b", at + 800, at + 900);
    }
    process.switch_to_thread(100);
    for at in steps.map(|step| T + 1000 * step) {
        process.push("step", at);
        process.kernel("f", at, at + 50);
        process.push("backward", at + 200);
        process.pop(at + 400);
        process.pop(at + 500);
    }
}

#[test]
fn a_helper_threads_kernels_count_for_the_range_that_they_were_launched_during() {
    let trace = trace_of(|process| {
        steps_with_a_helper(process, 0..10);
        process.switch_to_thread(8);
        process.push("loader", T);
        process.pop(2 * T);
    });
    let found = report(&trace, &[]);
    assert_eq!(
        rows(&found["ranges"], &["name", "gpu_ns"]),
        json!([["loader", 0], ["step", 1500], ["backward", 1000]])
    );
    assert_eq!(found["unranged_gpu_ns"], 0);
}

#[test]
fn they_do_with_more_kernels_and_ranges_than_are_remembered() {
    const STEPS: u64 = 90_000;
    let trace = trace_of(|process| {
        process.push("epoch", T);
        for first in (0..STEPS).step_by(1000) {
            steps_with_a_helper(process, first..first + 1000);
        }
        process.pop(2 * T);
    });
    assert_eq!(
        rows(&report(&trace, &[])["ranges"], &["name", "gpu_ns"]),
        json!([["epoch", 150 * STEPS], ["step", 150 * STEPS], ["backward", 100 * STEPS]])
    );
}

#[test]
fn where_two_threads_could_own_a_kernel_it_belongs_to_no_range() {
    let trace = trace_of(|process| {
        for (thread, name) in [(100, "prefill"), (8, "decode")] {
            process.switch_to_thread(thread);
            process.push(name, T + u64::from(thread));
            process.kernel("own", T + 200, T + 300);
            process.pop(T + 1000 + u64::from(thread));
        }
        // A thread with ranges of its own is nobody's helper between them.
        process.kernel("between", T + 1050, T + 1057);
        process.switch_to_thread(7);
        process.kernel("either", T + 500, T + 520);
    });
    let found = report(&trace, &[]);
    assert_eq!(rows(&found["ranges"], &["gpu_ns"]), json!([[100], [100]]));
    assert_eq!(found["unranged_gpu_ns"], 27);
    assert_says(&text(&trace, &[]), &["27 ns of GPU time is in no range"]);
}

#[test]
fn a_range_that_is_open_as_its_window_closes_gets_no_kernel_of_the_next() {
    let trace = trace_of(|process| {
        process.open_window(T, 0);
        process.push("step", T);
        process.close_window(T + 100);
        process.open_window(2 * T, 0);
        process.switch_to_thread(7);
        process.kernel_as(Launch::default(), "gemm", T + 50, T + 60);
        process.kernel_as(Launch::default(), "gemm", 2 * T, 2 * T + 500);
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["ranges"][0]["gpu_ns"], found["unranged_gpu_ns"]]), json!([10, 500]));
}

on_each_runtime! {
    fn backward_has_the_kernels_of_the_thread_that_runs_it(runtime) {
        let (gpu, program) = (SoftGpu::new().workgroup_ns(1000), runtime.program("report_steps.hip"));
        let found = Recording::of(&gpu, &[], program, &["backward"]).0.report();
        let figure = |table: &str, name: &str, key: &str| {
            let row = found[table].as_array().unwrap().iter().find(|row| row["name"] == name);
            row.unwrap_or_else(|| panic!("no {name} in {found:#}"))[key].as_u64().unwrap()
        };
        let [norm, gemm, extra] = ["norm", "gemm", "extra"].map(|it| figure("kernels", it, "total_ns"));
        let ranges = ["step #", "backward", "write_log"].map(|it| figure("ranges", it, "gpu_ns"));
        assert_eq!((ranges, &found["unranged_gpu_ns"]), ([norm + gemm, gemm, 0], &json!(extra)));
        assert!(found["gaps"].as_array().unwrap().iter().all(|gap| gap["range"] != "write_log"));
    }
}
