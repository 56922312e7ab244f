//! `explain`, `snapshot` and `record --keep-when`.

use super::verdict::planted;
use super::*;
use ringtrace_tests::{Recording, Runtime, SoftGpu};
use std::path::PathBuf;

const US: u64 = 1000;

fn try_explain(folder: impl AsRef<Path>, arguments: &[&str]) -> Finished {
    run(ringtrace().arg("explain").arg(folder.as_ref()).args(arguments))
}

fn explain(folder: impl AsRef<Path>, name: &str) -> Value {
    serde_json::from_str(&try_explain(folder, &[name, "--json"]).succeeded().stdout).unwrap()
}

fn snapshots(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder.join("snapshots")).into_iter().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Ten steps, a second apart, each of which replays a graph. The first warms up, and the seventh's
/// kernel is larger.
fn server() -> TempDir {
    trace_of(|process| {
        process.push("serve", T);
        process.allocate_at(1, 4096, T);
        for step in 0..10 {
            let at = T + step * T;
            process.push(&format!("step {step}"), at);
            let (workgroups, length) = match step {
                0 => (200, 500 * MS),
                6 => (80_000, 80 * MS),
                _ => (200, 200 * US),
            };
            let launch = Launch {
                graph: 1,
                correlation: 1000 + step,
                grid: 256 * workgroups,
                ..process.launch()
            };
            process.kernel_as(launch, "_Z15paged_attentionPf", at + MS, at + MS + length);
            process.call("hipStreamSynchronize", at + MS, at + 1400 * US + length);
            process.pop(at + 1400 * US + length);
            process.flush();
        }
    })
}

#[test]
fn a_range_a_replay_and_a_kernel_are_each_set_against_the_usual_one() {
    let trace = server();
    let cause = "+79.8 ms in paged_attention, 80,000 workgroups against 200";
    for (name, lengths) in [
        ("step #", "81.4 ms against 1.60 ms"),
        ("graph 1", "80.0 ms against 200 µs"),
        ("paged_attention", "80.0 ms against 200 µs"),
    ] {
        let said = try_explain(&trace, &[name]).succeeded().stdout;
        assert_says(
            &said,
            &[&format!("{name}: {lengths}: {cause}\nSlowest: at 6.00"), "left out as start-up"],
        );
    }
}

#[test]
fn a_kernel_that_the_thread_did_not_wait_for_is_not_blamed() {
    let trace = trace_of(|process| {
        for step in 0..5 {
            let (at, extra) = (T + step * T, if step == 3 { 50 * MS } else { 0 });
            process.push("step", at);
            process.kernel("gemm", at, at + MS + 2 * extra);
            process.push("tokenize", at);
            process.call("hipMalloc", at, at + MS + extra);
            process.pop(at + MS + extra);
            process.pop(at + 2 * MS + extra);
        }
    });
    assert_eq!(
        rows(&explain(&trace, "step")["causes"], &["kind", "extra_ns", "text"]),
        json!([["call", 50 * MS, "in hipMalloc, in \"tokenize\""]])
    );
}

#[test]
fn a_thread_that_sleeps_between_queries_waits_for_its_kernel() {
    let trace = trace_of(|process| {
        for step in 0..5 {
            let at = T + step * T;
            let length_ms = if step == 3 { 51 } else { 1 };
            process.push("step", at);
            process.kernel("gemm", at, at + length_ms * MS);
            for poll in (0..=length_ms).map(|number| at + number * MS) {
                process.call("hipStreamQuery", poll, poll + US);
            }
            process.pop(at + length_ms * MS + US);
        }
    });
    assert_eq!(
        rows(&explain(&trace, "step")["causes"], &["kind", "name", "extra_ns"]),
        json!([["kernel", "gemm", 50 * MS]])
    );
}

#[test]
fn the_instance_that_began_first_is_start_up_wherever_it_is_recorded() {
    let trace = trace_of(|process| {
        for (number, length_ms) in [(3, 50), (0, 90), (1, 1), (2, 1)] {
            process.kernel("gemm", T + number * T, T + number * T + length_ms * MS);
        }
    });
    assert_eq!(explain(&trace, "gemm")["slowest"]["duration_ns"], 50 * MS);
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let finished = try_explain(server(), &["paged_atention"]);
    assert!(!finished.status.success());
    assert_says(&finished.stderr, &["the nearest are \"paged_attention\", "]);
}

#[test]
fn a_snapshot_has_the_last_seconds_and_what_was_open_before_them() {
    let trace = server();
    let saved =
        run(ringtrace().arg("snapshot").arg(trace.path()).args(["--last", "3.5s"])).succeeded();
    let [snapshot] = &snapshots(trace.path())[..] else { panic!("{saved}") };
    assert_eq!(saved.stdout.trim(), snapshot.to_str().unwrap());
    let (found, whole) = (report(snapshot, &[]), report(&trace, &["--from", "5.5s"]));
    for key in
        ["kernels", "ranges", "graphs", "calls", "held_memory", "unfinished", "start_ns", "damage"]
    {
        assert_eq!(found[key], whole[key], "{key}");
    }
    assert_eq!(
        json!([found["kernels"][0]["calls"], found["processes"][0]["status"]]),
        json!([4, "snapshot"])
    );
    assert_says(&text(snapshot, &[]), &["a snapshot of a longer run"]);
}

#[test]
fn a_snapshot_keeps_a_hung_kernel_and_its_window() {
    let trace = trace_of(|process| {
        process.open_window(T, 1000);
        process.kernel("early", T, T + MS);
        process.close_window(2 * T);
        process.open_window(3 * T, 500);
        process.unfinished_kernel("stuck", 3 * T);
        process.allocate_at(1, 20, 4 * T);
        process.flush();
        process.kernel("late", 20 * T, 20 * T + MS);
    });
    run(ringtrace().arg("snapshot").arg(trace.path()).args(["--last", "1s"])).succeeded();
    let found = report(&snapshots(trace.path())[0], &[]);
    assert_eq!(
        json!([
            rows(&found["kernels"], &["name"]),
            rows(&found["unfinished"], &["name"]),
            found["gpus"][0]["peak_bytes"]
        ]),
        json!([[["late"]], [["stuck"]], 520])
    );
}

#[test]
fn each_planted_spike_is_kept_and_explained() {
    for (cause, kind, said) in [
        ("kernel_spike", "kernel", "in paged_attention, 300,000 workgroups against 200"),
        ("host_spike", "host", "on the host in \"schedule\""),
        ("lock_spike", "blocked", "left \"evict_cache\""),
    ] {
        let options = ["--max-size", "16M", "--keep-when", "decode_step>280ms"];
        let Some(recording) = planted(cause, 20, &options) else { return };
        let snapshot = snapshots(&recording.folder()).pop().expect(cause);
        let found = explain(&snapshot, "decode_step");
        println!("{}", try_explain(&snapshot, &["decode_step"]).stdout);
        assert_eq!(found["causes"][0]["kind"], kind, "{found:#}");
        assert_says(found["causes"][0]["text"].as_str().unwrap(), &[said]);
    }
}

#[test]
fn only_the_worst_spikes_are_kept_and_within_the_size() {
    // Every step is one.
    let options = ["--max-size", "4M", "--keep-when", "decode_step>1us"];
    let Some(recording) = planted("kernel_spike", 300, &options) else { return };
    let kept = snapshots(&recording.folder());
    let spike = |path: &PathBuf| {
        serde_json::from_slice::<Value>(&std::fs::read(path.join("spike.json")).unwrap())
    };
    let mut lengths: Vec<_> =
        kept.iter().map(|path| spike(path).unwrap()["duration_ns"].as_u64().unwrap()).collect();
    lengths.sort_by(|a, b| b.cmp(a));
    assert_eq!(lengths.len(), 8);
    let slowest = &report(recording.folder(), &["--range", "decode_step", "--skip", "1"])["ranges"]
        [0]["slowest"];
    for (length, exact) in lengths.iter().zip(slowest.as_array().unwrap()) {
        assert!(
            length.abs_diff(exact["duration_ns"].as_u64().unwrap()) < 100 * US,
            "{lengths:?} {slowest:#}"
        );
    }
    let files = kept.iter().flat_map(|path| std::fs::read_dir(path).unwrap());
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= 1_000_000);
}

#[test]
fn a_bad_trigger_is_refused_before_the_launch_and_an_unknown_name_is_told_after_it() {
    let (recording, gpu) = (Recording::new(), SoftGpu::new());
    for (options, remedy) in [
        (&["--max-size", "8M", "--keep-when", "step"][..], "'decode_step>50ms'"),
        (&["--max-size", "8M", "--keep-when", "step>fast"], "such as 500ms"),
        (&["--keep-when", "step>1s"], "--max-size"),
        (&["--max-size", "8M", "--keep-when", "step>1s", "--trace", "hip"], "add marker or kernel"),
    ] {
        let finished = run(recording.command(&gpu, options, "echo").arg("ran"));
        assert!(!finished.status.success() && finished.stdout.is_empty(), "{finished}");
        assert_says(&finished.stderr, &[remedy]);
    }
    let Some(runtime) = Runtime::rocm7() else { return };
    let options = ["--max-size", "8M", "--keep-when", "setp>1s"];
    let (_, finished) =
        Recording::of(&gpu, &options, runtime.program("report_causes.hip"), &["waits", "2"]);
    assert_says(&finished.stderr, &["is called \"setp\": the nearest are \"step\""]);
}
