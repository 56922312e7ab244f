//! Choosing steps, shapes and times.

use super::*;

/// Five steps of 100 ms, each with 20 ms of loading and a kernel, and an evaluation after the third.
/// The first step's kernel is slower, by `first_ms`.
fn training(first_ms: u64) -> TempDir {
    trace_of(|process| {
        process.push("epoch", T);
        for (number, at) in [0, 100, 200, 400, 500].map(|ms| T + ms * MS).into_iter().enumerate() {
            process.push(&format!("step {number}"), at);
            process.push("load", at);
            process.call("hipMemcpy", at, at + MS);
            process.pop(at + 20 * MS);
            let length_ms = if number == 0 { 10 + first_ms } else { 10 };
            let launch = Launch { grid: if number == 4 { 512 } else { 256 }, ..process.launch() };
            process.kernel_as(launch, "gemm", at + 20 * MS, at + (20 + length_ms) * MS);
            process.pop(at + 99 * MS);
            if number == 2 {
                process.kernel("evaluate", at + 100 * MS, at + 190 * MS);
            }
        }
        process.pop(T + 600 * MS);
    })
}

const STEADY: [&str; 4] = ["--range", "step #", "--skip", "1"];

#[test]
fn a_range_restricts_the_report_to_its_steps() {
    let found = report(training(50), &STEADY);
    assert_eq!(
        rows(&found["kernels"], &["name", "calls", "total_ns"]),
        json!([["gemm", 4, 40 * MS]])
    );
    assert_eq!(rows(&found["ranges"], &["name", "calls"]), json!([["step #", 4], ["load", 4]]));
    assert_eq!(rows(&found["calls"], &["calls"]), json!([[4]]));
    let split = &found["split"];
    assert_eq!(json!([split["total_ns"], split["host_ns"]]), json!([4 * 99 * MS, 4 * 89 * MS]));
    assert_eq!(
        rows(&found["gaps"], &["duration_ns", "range"]),
        json!(vec![json!([20 * MS, "load"]); 3])
    );
    assert_eq!(report(training(50), &["--range", "step 0"])["kernels"][0]["total_ns"], 60 * MS);
}

#[test]
fn diff_and_export_take_the_same_steps() {
    let (before, after) = (training(0), training(60));
    let diff = |options: &[&str]| {
        run(ringtrace().arg("diff").args([before.path(), after.path()]).args(options))
    };
    assert_eq!([diff(&[]), diff(&STEADY)].map(|it| it.status.code()), [Some(1), Some(0)]);
    let tables = before.path().join("tables");
    run(ringtrace()
        .arg("export")
        .arg(after.path())
        .args(["--format", "csv", "-o"])
        .arg(&tables)
        .args(STEADY))
    .succeeded();
    let kernels = std::fs::read_to_string(tables.join("kernel_trace.csv")).unwrap();
    assert_eq!((kernels.lines().count(), kernels.matches("gemm").count()), (5, 4));
}

#[test]
fn a_bad_choice_of_steps_names_its_remedy() {
    let trace = training(0);
    for (options, remedy) in [
        (&["--range", "stpe"][..], "no range is called \"stpe\": the nearest are \"step #\""),
        (&["--range", "load", "--skip", "5"], "no process has over 5"),
        (&["--skip", "1"], "--range"),
        (&["--from", "2001-01-01T00:00:00Z", "--to", "2001-01-02T00:00:00Z"], "outside the trace"),
    ] {
        let finished = try_report(&trace, options);
        assert!(!finished.status.success() && finished.stdout.is_empty(), "{finished}");
        assert_says(&finished.stderr, &[remedy]);
    }
}

#[test]
fn by_grid_gives_each_shape_a_row() {
    let shown = text(training(0), &["--by", "grid"]);
    let gemms = shown.lines().filter(|line| line.starts_with("gemm"));
    let cells: Vec<_> =
        gemms.map(|line| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(cells, ["gemm 1 of 256 4", "gemm 2 of 256 1"]);
}

#[test]
fn times_may_be_by_the_wall_clock_in_the_local_zone() {
    // Its host booted at 2006-07-14 23:58:24.606846976 UTC, and it began a second later.
    let trace = training(0);
    let in_zone = |options: &[&str]| {
        run(ringtrace().env("TZ", "UTC-2").arg("report").arg(trace.path()).args(options))
            .succeeded()
            .stdout
    };
    assert_says(&in_zone(&[]), &["at 2006-07-15 01:58:25.606 +02:00"]);
    for from in ["01:58:26", "2006-07-15 01:58:26,000", "2006-07-14T23:58:26Z"] {
        let found: Value = serde_json::from_str(&in_zone(&["--json", "--from", from])).unwrap();
        assert_eq!(
            json!([found["records"]["kernel"], found["duration_ns"]]),
            json!([2, 206_846_976])
        );
    }
}

/// A long run whose ranges, memory and hung kernel all begin far from its middle.
fn long_run(drops: u64) -> TempDir {
    trace_of(|process| {
        process.push("epoch", T);
        process.allocate_at(1, 500, T);
        process.unfinished_kernel("stuck", T);
        for step in 0..600 {
            let at = T + step * MS;
            process.push("step", at);
            for number in 0..100 {
                process.push("layer", at + 10_000 * number);
                // The host is far ahead.
                let launch = Launch { delay_ns: 100 * MS, ..process.launch() };
                let start = at + 100 * MS + 10_000 * number;
                process.kernel_as(launch, "gemm", start, start + 9000);
                process.pop(at + 10_000 * number + 5000);
            }
            process.pop(at + MS - 1);
        }
        process.pop(T + 700 * MS);
        if drops != 0 {
            process.drop_records(drops);
        }
    })
}

#[test]
fn a_short_time_reads_few_blocks_and_gives_what_all_would() {
    let options = ["--from", "400ms", "--to", "410ms"];
    // With a drop, every block is decoded.
    let (trace, whole) = (long_run(0), report(long_run(1), &options));
    let found = report(&trace, &options);
    for key in ["kernels", "ranges", "gpus", "gaps", "held_memory", "records", "unranged_gpu_ns"] {
        assert_eq!(found[key], whole[key], "{key}");
    }
    assert_eq!(rows(&found["ranges"], &["name", "gpu_ns"])[0], json!(["epoch", 1001 * 9000]));
    assert_eq!(found["unfinished_count"], 1);
    for (report, state) in [(&found, "running"), (&whole, "unknown")] {
        let kernels = rows(&report["unfinished"], &["name", "submitted_ns", "state", "for_ns"]);
        assert_eq!(json!(kernels), json!([["stuck", T, state, 700 * MS]]));
    }

    // Damage in a block that is passed over goes unseen.
    let path = std::fs::read_dir(trace.path()).unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&path).unwrap();
    let headers = bytes.windows(4).enumerate().filter(|(_, bytes)| bytes == b"\xf1RT\x8b");
    let late_header = headers.map(|(offset, _)| offset).rev().nth(6).unwrap();
    bytes[late_header - 1] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let damage = |options| report(&trace, options)["damage"].as_array().unwrap().len();
    assert_eq!([damage(&options), damage(&[])], [0, 1]);
}
