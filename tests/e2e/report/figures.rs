//! Each figure of the report.

use super::*;

#[test]
fn busy_time_counts_overlap_once_even_between_processes() {
    let trace = trace_of(|process| {
        process.kernel("a", T, T + 30);
        process.kernel("b", T + 10, T + 40);
        process.kernel_as(Launch { gpu: 1, ..process.launch() }, "a", T + 90, T + 100);
    });
    let second = Identity { pid: 101, ..Identity::default() };
    Synthetic::write(trace.path(), second, |process| process.kernel("c", T + 35, T + 50));
    assert_eq!(
        rows(&report(&trace, &[])["gpus"], &["name", "busy_ns", "busy_share", "pids", "estimated"]),
        json!([["GPU 0", 50, 0.5, [100, 101], false], ["GPU 1", 10, 0.1, [100], false]])
    );
}

#[test]
fn collectives_are_exposed_where_no_compute_runs() {
    let trace = trace_of(|process| {
        process.kernel("gemm", T, T + 60);
        process.kernel("_Z21ncclDevKernel_GenericP11ncclDevComm", T + 40, T + 100);
        process.kernel("ncclKernel_SendRecv", T + 90, T + 110);
        process.kernel("gemm", T + 70, T + 80);
    });
    let report = report(&trace, &[]);
    assert_eq!(report["collectives"], json!({"total_ns": 70, "exposed_ns": 40}));
    assert_eq!(rows(&report["kernels"], &["collective"]), json!([[false], [true], [true]]));
}

#[test]
fn the_longest_gaps_say_what_the_host_was_doing() {
    let trace = trace_of(|process| {
        process.push("epoch", T);
        process.push("load batch", T);
        process.flush();
        process.kernel("a", T, T + MS);
        process.call("hipMalloc", T + 2 * MS, T + 5 * MS);
        process.call("hipMemcpy", T + 10 * MS, T + 30 * MS);
        process.call("hipMemcpy", T + 40 * MS, T + 52 * MS);
        process.flush();
        process.kernel("a", T + 51 * MS, T + 55 * MS);
        process.pop(T + 54 * MS);
        process.kernel("a", T + 75 * MS, T + 76 * MS);
        process.pop(T + 80 * MS);
    });
    let copies = json!({"name": "hipMemcpy", "calls": 2, "total_ns": 31 * MS, "site": null});
    assert_eq!(
        rows(&report(&trace, &[])["gaps"], &["at_ns", "duration_ns", "range", "call"]),
        json!([[MS, 50 * MS, "load batch", copies], [55 * MS, 20 * MS, "epoch", null]])
    );
    let said =
        ["in \"load batch\", in hipMemcpy ×2 for 31.0 ms", "in \"epoch\", outside traced calls"];
    assert_says(&text(&trace, &[]), &said);
}

#[test]
fn launch_delay_bandwidth_and_peak_memory() {
    let trace = trace_of(|process| {
        for delay_ns in 1..=100 {
            process.kernel_as(Launch { delay_ns, ..process.launch() }, "a", T, T + 10);
        }
        process.copy_in(30_000, T, T + 1000);
        process.copy_in(10_000, T + 2000, T + 3000);
        for (bytes, at) in [(500, 0), (300, 10), (-300, 20), (200, 30)] {
            process.allocate(bytes, T + at);
        }
    });
    // One that overlaps the first, and one that starts when the first has gone.
    for (pid, bytes, at) in [(101, 50, 15), (102, 600, 100 * MS)] {
        let who = Identity { pid, ..Identity::default() };
        Synthetic::write(trace.path(), who, |process| process.allocate(bytes, T + at));
    }
    let report = report(&trace, &[]);
    assert_eq!(report["launch_delay"], json!({"p50_ns": 50, "p99_ns": 99, "max_ns": 100}));
    assert_eq!(
        rows(&report["copies"], &["direction", "calls", "bytes", "bytes_per_second"]),
        json!([["host_to_device", 2, 40_000, 20_000_000_000u64]])
    );
    assert_eq!(report["gpus"][0]["peak_bytes"], 850);
    assert_says(&text(&trace, &[]), &["20.0 GB/s", "850 B on a GPU"]);
}

#[test]
fn a_range_has_the_gpu_time_of_those_inside_it_whichever_record_is_first() {
    let trace = trace_of(|process| {
        process.push("never closed", T);
        for step in 1..=100 {
            let at = T + step * MS;
            process.push("step", at);
            process.push("forward", at);
            let inner = process.launch();
            process.pop(at + 10);
            process.kernel("optimiser", at + 5000, at + 5003);
            process.pop(at + 100 + step);
            if step % 2 == 0 {
                process.flush();
            }
            process.kernel_as(inner, "gemm", at + 6000, at + 6000 + step);
        }
    });
    let report = report(&trace, &[]);
    assert_eq!(
        rows(&report["ranges"], &["name", "calls", "unclosed", "p50_ns", "p99_ns", "gpu_ns"]),
        json!([
            ["step", 100, 0, 150, 199, 5350],
            ["forward", 100, 0, 10, 10, 5050],
            ["never closed", 0, 1, 0, 0, 5350],
        ])
    );
    let slowest = rows(&report["ranges"][0]["slowest"], &["at_ns", "duration_ns", "gpu_ns"]);
    assert_eq!(
        slowest,
        (96..=100).rev().map(|n| json!([n * MS, 100 + n, 3 + n])).collect::<Value>()
    );
    assert_says(&text(&trace, &[]), &["never closed: 1 marker range"]);
}

#[test]
fn more_ranges_and_replays_than_are_remembered_still_add_up() {
    const STEPS: u64 = 150_000;
    let trace = trace_of(|process| {
        process.push("all", T);
        for step in 0..STEPS {
            let at = T + 100 * step;
            process.push(&format!("step {step}"), at);
            let launch = Launch { graph: 1, correlation: step + 1, ..process.launch() };
            process.kernel_as(launch, "a", at, at + 7);
            process.kernel_as(launch, "b", at + 10, at + 13);
            process.pop(at + 50);
        }
        process.pop(T + 100 * STEPS);
    });
    let report = report(&trace, &[]);
    let ranges = rows(&report["ranges"], &["name", "calls", "gpu_ns"]);
    assert_eq!(ranges, json!([["all", 1, 10 * STEPS], ["step #", STEPS, 10 * STEPS]]));
    assert_eq!(rows(&report["graphs"], &["calls", "p99_ns"]), json!([[STEPS, 13]]));
    assert_eq!(rows(&report["gpus"], &["busy_ns", "estimated"]), json!([[10 * STEPS, false]]));
}

#[test]
fn a_replay_lasts_from_its_first_kernel_to_its_last() {
    let trace = trace_of(|process| {
        for (graph, correlation, at, pause) in [(1, 7, T, 10), (1, 8, T + MS, 500), (2, 9, T, 0)] {
            let launch = Launch { graph, correlation, ..process.launch() };
            process.kernel_as(launch, "b", at + 20 + pause, at + 50 + pause);
            process.kernel_as(launch, "a", at, at + 20);
        }
    });
    let graphs = &report(&trace, &[])["graphs"];
    assert_eq!(
        rows(graphs, &["name", "calls", "p50_ns", "p99_ns", "gpu_ns"]),
        json!([["graph 1", 2, 60, 550, 100], ["graph 2", 1, 50, 50, 50]])
    );
    assert_eq!(rows(&graphs[0]["slowest"], &["at_ns", "duration_ns"]), json!([[MS, 550], [0, 60]]));
}

#[test]
fn counters_stand_beside_their_kernel() {
    let trace = trace_of(|process| {
        process.kernel("uncounted", T, T + 5);
        for waves in [1000.0, 3000.0] {
            process.kernel("gemm", T, T + 10);
            process.counter(process.launch(), "gemm", T, "SQ_WAVES", waves);
            process.counter(process.launch(), "gemm", T, "L2CacheHit", 87.5);
        }
    });
    let counters = &report(&trace, &[])["kernels"][0]["counters"];
    assert_eq!(
        counters["SQ_WAVES"],
        json!({"calls": 2, "total": 4000.0, "mean": 2000.0, "doubt": null})
    );
    let text = text(&trace, &[]);
    let line = |start: &str| text.lines().find(|line| line.starts_with(start)).unwrap();
    assert_says(line("Kernel"), &["L2CacheHit  SQ_WAVES"]);
    assert_says(line("gemm"), &["87.50     2,000"]);
}

#[test]
fn the_kernel_table_shows_the_longest_call_and_how_many_a_counter_covers() {
    let trace = trace_of(|process| {
        for call in 0..1000 {
            let at = T + call * 10 * MS;
            process.kernel("gemm", at, at + if call == 500 { 80 * MS } else { 10_000 });
            if call < 2 {
                process.counter(process.launch(), "gemm", at, "SQ_WAVES", 64.0);
            }
        }
    });
    let kernels = &report(&trace, &[])["kernels"];
    assert_eq!(rows(kernels, &["p99_ns", "max_ns"]), json!([[10_000, 80 * MS]]));
    assert_says(&text(&trace, &[]), &["10.0 µs  80.0 ms  64 (2 of 1,000)"]);
}

fn filtered_trace() -> TempDir {
    trace_of(|process| {
        process.allocate(100, T);
        process.push("long", T);
        process.kernel("_Z5scaleIfEvPT_i", T, T + 10 * MS);
        process.kernel("gemm", T + 20 * MS, T + 30 * MS);
        process.kernel("_Z5scaleIfEvPT_i", T + 40 * MS, T + 50 * MS);
        process.push("late", T + 60 * MS);
        process.allocate(900, T + 60 * MS);
        process.unfinished_kernel("stuck", T + 60 * MS);
        process.pop(T + 70 * MS);
        process.pop(T + 70 * MS);
    })
}

#[test]
fn a_time_filter_keeps_what_overlaps_it() {
    let report = report(filtered_trace(), &["--from", "25ms", "--to", "0.045s"]);
    assert_eq!(rows(&report["kernels"], &["calls"]), json!([[1], [1]]));
    assert_eq!(rows(&report["gpus"], &["busy_ns", "peak_bytes"]), json!([[10 * MS, 100]]));
    assert_eq!(rows(&report["ranges"], &["name"]), json!([["long"]]));
    let rest = [&report["records"]["kernel"], &report["unfinished_count"], &report["duration_ns"]];
    assert_eq!(json!(rest), json!([2, 0, 20 * MS]));
}

#[test]
fn a_kernel_filter_matches_either_form_of_the_name() {
    let trace = filtered_trace();
    for pattern in ["scale<float>", "^_Z5"] {
        let report = report(&trace, &["--kernel", pattern]);
        assert_eq!(rows(&report["kernels"], &["calls"]), json!([[2]]));
        assert_eq!(
            json!([report["ranges"][0]["gpu_ns"], report["unfinished"]]),
            json!([20 * MS, []])
        );
    }
    assert_eq!(report(&trace, &["--kernel", "stuck"])["unfinished_count"], 1);
}

#[test]
fn a_bad_filter_names_its_remedy() {
    let trace = filtered_trace();
    for (options, remedy) in [
        (&["--from", "5x"][..], "such as 500ms"),
        (&["--from", "2s", "--to", "1s"], "later than --to"),
        (&["--kernel", "("], "--kernel"),
        (&["--rank", "3"], "no process matches"),
        (&["--rank", "3-1"], "such as 0,4-7"),
    ] {
        let finished = try_report(&trace, options);
        assert!(!finished.status.success() && finished.stdout.is_empty(), "{finished}");
        assert_says(&finished.stderr, &[remedy]);
    }
}
