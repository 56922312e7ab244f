//! Idle gaps, and whose they are.

use super::*;

#[test]
fn a_gap_is_explained_by_the_thread_that_launched_the_kernel_after_it() {
    let trace = trace_of(|process| {
        process.kernel("a", T, T + MS);
        process.push("write log", T + MS);
        process.call("hipMalloc", T + MS, T + 100 * MS);
        process.pop(T + 100 * MS);
        process.switch_to_thread(7);
        process.push("load batch", T);
        process.call("hipMemcpy", T + 10 * MS, T + 40 * MS);
        process.kernel("a", T + 101 * MS, T + 102 * MS);
        process.pop(T + 102 * MS);
    });
    let other_process = Identity { pid: 101, ..Identity::default() };
    Synthetic::write(trace.path(), other_process, |process| {
        process.kernel("b", T, T + 10);
        process.call("hipStreamSynchronize", T + 10, T + 101 * MS);
    });
    let call = json!({"name": "hipMemcpy", "calls": 1, "total_ns": 30 * MS, "site": null});
    assert_eq!(
        rows(&report(&trace, &[])["gaps"], &["duration_ns", "pid", "thread", "range", "call"]),
        json!([[100 * MS, 100, 7, "load batch", call]])
    );
}

#[test]
fn waiting_for_a_copy_is_not_idle() {
    let trace = trace_of(|process| {
        process.kernel("a", T, T + MS);
        process.copy_in(1 << 30, T + MS, T + 301 * MS);
        process.kernel("a", T + 301 * MS, T + 302 * MS);
        process.call("hipMemcpy", T + 302 * MS, T + 402 * MS);
        process.copy_in(1 << 30, T + 302 * MS, T + 402 * MS);
        process.call("hipMalloc", T + 402 * MS, T + 420 * MS);
        process.kernel("a", T + 422 * MS, T + 423 * MS);
    });
    let found = report(&trace, &[]);
    let call = json!({"name": "hipMalloc", "calls": 1, "total_ns": 18 * MS, "site": null});
    assert_eq!(
        rows(&found["gaps"], &["duration_ns", "copy_ns", "call"]),
        json!([[20 * MS, 100 * MS, call]])
    );
    assert_eq!(rows(&found["gpus"], &["busy_ns", "copy_ns"]), json!([[3 * MS, 400 * MS]]));
    assert_says(&text(&trace, &[]), &["Copying", "=========="]);
}

#[test]
fn no_thread_is_blamed_for_a_kernel_that_was_queued_or_has_none() {
    let trace = trace_of(|process| {
        process.push("step", T);
        process.kernel("a", T, T + MS);
        let queued = Launch { delay_ns: 50 * MS, ..process.launch() };
        process.kernel_as(queued, "a", T + 51 * MS, T + 52 * MS);
        process.call("hipStreamSynchronize", T + MS, T + 80 * MS);
        process.pop(T + 80 * MS);
        process.switch_to_thread(0);
        process.kernel("a", T + 72 * MS, T + 73 * MS);
    });
    assert_eq!(
        rows(&report(&trace, &[])["gaps"], &["queued_ns", "thread", "range", "call"]),
        json!([[50 * MS, 100, null, null], [0, null, null, null]])
    );
    assert_says(&text(&trace, &[]), &["ahead: the kernel was queued for 50.0 ms", "unknown"]);
}
