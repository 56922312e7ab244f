//! Time that was not recorded, and memory that was allocated in it.

use super::*;
use ringtrace_tests::{Recording, Server, SoftGpu, on_each_runtime};

const GIB: u64 = 1 << 30;

/// Two windows of a second, four seconds apart. In each, the GPU works for 97 ms of every 100.
fn two_windows() -> TempDir {
    trace_of(|process| {
        for (opened, held) in [(T, 8 * GIB), (6 * T, 4 * GIB)] {
            process.open_window(opened, held);
            process.allocate(100, opened + 10);
            process.push("open at the close", opened);
            for at in (0..10).map(|step| opened + step * 100 * MS) {
                process.kernel("gemm", at, at + 97 * MS);
            }
            process.kernel("gemm", opened + T, opened + T);
            process.close_window(opened + T + 1);
        }
    })
}

#[test]
fn the_time_between_windows_is_neither_busy_nor_idle() {
    let (trace, second) = (two_windows(), 1000 * MS);
    let found = report(&trace, &[]);
    assert_eq!(
        rows(&found["gpus"], &["busy_ns", "recorded_ns", "busy_share"]),
        json!([[1940 * MS, 2 * second, 0.97]])
    );
    assert_eq!(rows(&found["gaps"], &["duration_ns"]), json!(vec![[3 * MS]; 10]));
    assert_eq!(
        rows(&found["windows"], &["at_ns", "duration_ns"]),
        json!([[0, second + 1], [5 * second, second + 1]])
    );
    let said = ["2, with 2.00 s recorded: 0.000s to 1.000s, 5.000s to 6.000s", "97.0%", "░░░░░░"];
    assert_says(&text(&trace, &[]), &said);
    assert_eq!(report(&trace, &["--from", "3s"])["gpus"][0]["busy_share"], 0.97);
}

#[test]
fn peak_memory_carries_in_what_was_held_as_the_chosen_window_opened() {
    let trace = two_windows();
    let peak = |options: &[&str]| report(&trace, options)["gpus"][0]["peak_bytes"].clone();
    assert_eq!(peak(&[]), 8 * GIB + 100);
    assert_eq!(peak(&["--from", "3s"]), 4 * GIB + 100);
    assert_eq!(peak(&["--from", "5.5s"]), 4 * GIB + 100);
}

#[test]
fn allocations_that_are_repeated_from_deleted_windows_do_not_add_up() {
    let trace = trace_of(|process| {
        (1..=10).for_each(|window| process.allocate(GIB as i64, window * MS));
        process.open_window(T, 2 * GIB);
        process.kernel("gemm", T, T + MS);
    });
    assert_eq!(report(&trace, &[])["gpus"][0]["peak_bytes"], 2 * GIB);
}

#[test]
fn a_gpu_is_not_idle_while_it_works_off_kernels_from_before_the_window() {
    let trace = trace_of(|process| {
        // The host is half a second ahead.
        for (opened, length) in [(T, 10 * MS), (T + 20 * MS, 2 * T)] {
            process.open_window(opened, 0);
            let start = if opened == T { T + 500 * MS } else { 2 * T };
            let launch = Launch { delay_ns: start - opened - 1, ..process.launch() };
            process.kernel_as(launch, "gemm", start, start + 100 * MS);
            process.close_window(opened + length);
        }
    });
    let found = report(&trace, &[]);
    assert_eq!(json!([found["gpus"][0]["busy_share"], found["gaps"]]), json!([1.0, []]));
}

#[test]
fn a_gpu_that_is_done_before_the_others_in_a_window_is_idle() {
    let trace = trace_of(|process| {
        process.open_window(T, 0);
        process.kernel("long", T, T + 100);
        process.kernel_as(Launch { gpu: 1, ..process.launch() }, "short", T, T + 25);
        process.close_window(T + 1000);
    });
    assert_eq!(rows(&report(&trace, &[])["gpus"], &["busy_share"]), json!([[1.0], [0.25]]));
}

#[test]
fn dropped_kernels_leave_no_gap() {
    let trace = trace_of(|process| {
        process.kernel("gemm", T, T + 10 * MS);
        process.drop_kernels(50);
        process.kernel("gemm", 2 * T, 2 * T + 10 * MS);
        process.kernel("gemm", 2 * T + 15 * MS, 2 * T + 20 * MS);
    });
    let found = report(&trace, &[]);
    assert_eq!(rows(&found["gaps"], &["duration_ns"]), json!([[5 * MS]]));
    assert_eq!(found["gpus"][0]["recorded_ns"], 30 * MS);
}

on_each_runtime! {
    fn two_attaches_show_their_windows_and_the_memory_from_before(runtime) {
        let (recording, gpu) = (Recording::new(), SoftGpu::new().workgroup_ns(1000));
        let mut command = recording.command(&gpu, &["--paused"], runtime.program("report_steps.hip"));
        let mut server = Server::spawn(command.arg("serve"));
        for _ in 0..2 {
            server.ask("5");
            let attacher = crate::windows::open_window(server.running.pid());
            server.ask("3");
            crate::windows::detach(attacher);
        }
        server.finish();

        let found = recording.report();
        let span = |row: &Value| {
            let [at, length] = ["at_ns", "duration_ns"].map(|key| row[key].as_u64().unwrap());
            at..at + length
        };
        let windows: Vec<_> = found["windows"].as_array().unwrap().iter().map(span).collect();
        assert_eq!(windows.len(), 2, "{found:#}");
        // Five steps of 3.8 ms ran between them.
        assert!(windows[1].start - windows[0].end > 19 * MS);
        for gap in found["gaps"].as_array().unwrap().iter().map(span) {
            assert!(windows.iter().any(|it| it.start <= gap.start && gap.end <= it.end), "{found:#}");
        }
        let gpu = &found["gpus"][0];
        let open_ns: u64 = windows.iter().map(|window| window.end - window.start).sum();
        assert!(gpu["recorded_ns"].as_u64().unwrap() <= open_ns, "{found:#}");
        assert!((4 * GIB..5 * GIB).contains(&gpu["peak_bytes"].as_u64().unwrap()), "{found:#}");
    }

    fn a_pause_by_roctx_ends_the_window_that_was_open_from_the_start(runtime) {
        let steps = ["launch 1 alpha", "roctxProfilerPause", "launch 2 beta", "roctxProfilerResume", "launch 1 alpha"];
        let record = |steps| Recording::of(&SoftGpu::new(), &["--trace", "kernel"], Server::program(runtime), steps).0.report();
        let found = record(&steps);
        assert_eq!(json!([found["window_count"], found["windows"][0]["at_ns"], found["gaps"]]), json!([2, 0, []]));
        assert_eq!(found["gpus"][0]["peak_bytes"], Value::Null, "allocations are not traced");
        assert_eq!(record(&steps[..1])["windows"], json!([]));
    }
}
