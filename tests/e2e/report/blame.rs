//! Programs in which the nearest suspect is not the cause.

use super::verdict::steps;
use super::*;

const US: u64 = 1000;
const MIB: u64 = 1 << 20;

fn stakes(report: &Value) -> Value {
    rows(&report["findings"], &["kind", "at_stake_ns"])
}

fn conclusion(trace: &TempDir, options: &[&str]) -> String {
    report(trace, options)["conclusion"].as_str().unwrap().into()
}

#[test]
fn short_kernels_that_are_queued_are_launch_bound() {
    let trace = trace_of(|process| {
        for at in (0..1001).map(|number| T + number * 10 * US) {
            let queued = Launch { delay_ns: MS, ..process.launch() };
            process.kernel_as(queued, "add", at, at + 2 * US);
        }
    });
    let found = report(&trace, &[]);
    assert_eq!(
        json!([found["verdict"], stakes(&found)]),
        json!(["host", [["short_kernels", 8 * MS]]])
    );
    assert_says(&conclusion(&trace, &[]), &["Launch-bound", "80% of the time; 1,001 kernels"]);
}

#[test]
fn nothing_is_named_if_work_mostly_waits_for_what_is_not_traced() {
    let trace = steps(100, |process, _, at| {
        let queued = Launch { delay_ns: 5 * MS, ..process.launch() };
        process.kernel_as(queued, "gemm", at, at + 100 * US);
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["verdict"], found["split"]["kernels_ns"]]), json!([null, 10 * MS]));
    assert_says(&conclusion(&trace, &[]), &["Unknown: launched work waits on a stream 90%"]);
}

#[test]
fn many_short_waits_outweigh_one_long_one() {
    let trace = steps(100, |process, number, at| {
        // The checkpoint takes 5 ms, and all loading 70.
        let at = if number < 50 { at } else { at + 5 * MS };
        process.push("step", at);
        process.push(&format!("load {number}"), at);
        process.pop(at + 700 * US);
        process.kernel("gemm", at + 700 * US, at + 900 * US);
        process.pop(at + MS);
        if number == 49 {
            process.push("checkpoint", at + MS);
            process.pop(at + 6 * MS);
        }
        // This thread launches nothing.
        process.switch_to_thread(7);
        process.push("log", at);
        process.pop(at + 600 * US);
        process.switch_to_thread(100);
    });
    for options in [&[][..], &["--range", "step"]] {
        assert_says(
            &conclusion(&trace, options),
            &["of the time, mostly in \"load #\"; on average"],
        );
    }
}

#[test]
fn one_long_wait_is_not_told_as_a_pace() {
    let with_end = |end: fn(&mut Synthetic<'_>, u64)| {
        let trace = steps(100, |process, number, at| {
            process.kernel("gemm", at, at + MS);
            if number == 99 {
                process.push("save", at + MS);
                process.pop(at + 401 * MS);
                end(process, at + 401 * MS);
            }
        });
        conclusion(&trace, &[])
    };
    let said = with_end(|process, at| process.kernel("gemm", at, at + MS));
    assert_says(&said, &["its longest wait, 400 ms, was in \"save\""]);
    let said = with_end(|process, at| process.copy_in(MIB, at, at + MS));
    assert_says(&said, &["mostly in \"save\"; its longest wait took 400 ms"]);
}

#[test]
fn only_the_waits_of_a_thread_that_launches_drain_a_gpu() {
    let with_waiter = |launch: fn(&mut Synthetic<'_>, u64)| {
        let trace = steps(100, |process, _, at| {
            process.kernel("gemm", at, at + 200 * US);
            process.switch_to_thread(7);
            launch(process, at);
            process.call("hipStreamSynchronize", at, at + 200 * US);
            process.switch_to_thread(100);
        });
        stakes(&report(&trace, &[]))
    };
    assert_eq!(with_waiter(|_, _| {}), json!([]));
    // Without direct dispatch, another thread submits its kernels.
    let found = with_waiter(|process, at| _ = process.call("hipLaunchKernel", at - US, at));
    assert_eq!(found, json!([["waits", 99 * 200 * US]]));
    let found = with_waiter(|process, at| {
        process.kernel_as(Launch { gpu: 1, ..process.launch() }, "gemm", at, at + MS);
    });
    assert_eq!(found, json!([]));
}

#[test]
fn fetching_a_result_is_a_wait_and_no_copy() {
    for name in ["hipMemcpy", "hipMemcpyAsync"] {
        let trace = steps(100, |process, _, at| {
            process.kernel("gemm", at, at + 300 * US);
            process.copy_call(name, 4, at, at + 300 * US);
        });
        assert_eq!(stakes(&report(&trace, &[])), json!([["waits", 99 * 300 * US]]));
    }
}

#[test]
fn a_blocking_copy_has_no_more_at_stake_than_it_took() {
    let trace = steps(100, |process, _, at| {
        process.kernel("gemm", at, at + 100 * US);
        process.copy_call("hipMemcpy", MIB, at + 100 * US, at + 400 * US);
        process.copy_in(MIB, at + 150 * US, at + 400 * US);
    });
    assert_eq!(stakes(&report(&trace, &[])), json!([["copies", 100 * 300 * US]]));
}

#[test]
fn a_few_copies_that_block_do_not_answer_for_many_that_do_not() {
    let trace = steps(100, |process, number, at| {
        process.kernel("gemm", at, at + 100 * US);
        let name = if number % 20 == 0 { "hipMemcpy" } else { "hipMemcpyAsync" };
        let call_ns = if number % 20 == 0 { 900 * US } else { 5 * US };
        process.copy_call(name, MIB, at + 100 * US, at + 100 * US + call_ns);
        process.copy_in(MIB, at + 100 * US, at + MS);
    });
    assert_eq!(
        rows(&report(&trace, &[])["findings"], &["text", "at_stake_ns"]),
        json!([["Copies ran with no kernel beside them", 95 * 900 * US]])
    );
}

#[test]
fn copies_that_block_nobody_are_not_why_the_host_is_slow() {
    let trace = steps(100, |process, _, at| {
        process.kernel("gemm", at, at + 100 * US);
        process.copy_in(MIB, at + 100 * US, at + 300 * US);
    });
    assert_eq!(stakes(&report(&trace, &[])), json!([["exposed_copies", 100 * 200 * US]]));
    assert_says(&conclusion(&trace, &[]), &["Host-bound", "of the time; on average"]);
}

#[test]
fn a_thread_that_polls_gets_the_verdict_and_no_finding_or_failure() {
    let trace = steps(100, |process, _, at| {
        process.kernel("gemm", at, at + 200 * US);
        for poll in (0..10).map(|number| at + number * 20 * US) {
            process.failed_call("hipStreamQuery", 600, poll, poll + US);
        }
        process.call("hipStreamQuery", at + 200 * US, at + 201 * US);
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["verdict"], stakes(&found)]), json!(["host", []]));
    assert_eq!(rows(&found["calls"], &["name", "failed"])[1], json!(["hipStreamQuery", 0]));
}

#[test]
fn only_a_lack_of_memory_is_told_as_one() {
    for (error, findings) in [(1, json!([])), (2, json!([["out_of_memory", null]]))] {
        let trace = trace_of(|process| _ = process.failed_call("hipMalloc", error, T, T + US));
        let found = report(&trace, &[]);
        assert_eq!(json!([found["calls"][0]["failed"], stakes(&found)]), json!([1, findings]));
    }
}
