//! Trouble that is planted in a job of eight ranks, on the real runtime.

use ringtrace_tests::{count, is_full_or_skipped};

use super::*;
use crate::command::assert_says;

/// The report names rank 2 in these words while the job hangs, and again once it has been killed.
#[track_caller]
fn assert_named(scenario: &str, by: By, cause: &str, words: &str) -> Option<Recording> {
    let (recording, running) = start(&Runtime::rocm7()?, scenario, by);
    let is_named = |report: &Value| {
        report["hang"]["text"] == words
            && report["hang"]["stalled_ns"].as_u64() > Some(1_500_000_000)
    };
    let live = await_report(&recording, is_named);
    drop(running);
    let killed = report(&recording, &["--stall=1s"]);
    for report in [&live, &killed] {
        assert!(is_named(report), "{}", report["hang"]);
        let hang = fields(&report["hang"], &["cause", "culprit_ranks", "waiting_ranks"]);
        assert_eq!(hang, json!([cause, [2], [0, 1, 3, 4, 5, 6, 7]]));
    }
    assert_eq!(report(&recording, &["--stall=1000s"])["hang"], Value::Null);
    Some(recording)
}

const IN_RCCL: &str = "ranks 0,1,3-7 are in AllReduce 7; rank 2";
const IN_KERNEL: &str = "ranks 0,1,3-7 are in cross_device_reduce_soft_gpu_gate; rank 2";
const ASLEEP: &str = "never launched it, and is in step > save_checkpoint";
const STUCK: &str = "is stuck in the kernel attention_soft_gpu_gate";

#[test]
fn a_rank_that_never_arrives() {
    let words = format!("{IN_RCCL} {ASLEEP}");
    let Some(recording) = assert_named("asleep", By::Rccl, "never_launched", &words) else {
        return;
    };
    let screen = text(&recording, &["--stall=1s"]);
    let first = screen.lines().next().unwrap();
    assert!(first.starts_with("Hung for ") && first.ends_with(&words), "{screen}");
    assert_says(&screen, &["hipStreamSynchronize", "7 threads of ranks 0,1,3-7"]);

    let threads = &report(&recording, &[])["threads"];
    let place = |row: &Value| json!([row["rank"], row["ranges"], rows(&row["calls"], &["name"])]);
    let places: Vec<_> = threads.as_array().unwrap().iter().map(place).collect();
    assert_eq!(places[1], json!([1, ["step"], [["hipStreamSynchronize"]]]));
    assert_eq!(places[2], json!([2, ["step", "save_checkpoint"], []]));
}

#[test]
fn a_rank_that_is_stuck_in_its_own_kernel() {
    let words = format!("{IN_RCCL} {STUCK}");
    let Some(recording) = assert_named("stuck", By::Rccl, "stuck_kernel", &words) else { return };
    let screen = text(&recording, &["--stall=1s"]);
    let mut kernels = screen.lines().skip_while(|line| !line.ends_with("not seen to finish:"));
    assert!(
        kernels.nth(1).unwrap().starts_with("  attention_soft_gpu_gate, running for"),
        "{screen}"
    );
    assert_says(&screen, &["ncclDevKernel_soft_gpu_gate, behind attention_soft_gpu_gate for"]);
}

#[test]
fn a_rank_that_disagrees_on_the_size() {
    let words =
        format!("{IN_RCCL} launched AllReduce of 2,048 bytes in place of AllReduce of 4,096 bytes");
    assert_named("other_size", By::Rccl, "disagreement", &words);
}

#[test]
fn a_rank_that_has_died() {
    assert_named("dies", By::Rccl, "died", &format!("{IN_RCCL} died, in step"));
}

#[test]
fn a_rank_that_never_arrives_by_kernels_alone() {
    assert_named("asleep", By::KernelsAlone, "never_launched", &format!("{IN_KERNEL} {ASLEEP}"));
}

#[test]
fn a_rank_that_never_joins() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let library = imitation(&runtime, &recording, &[]);
    let mut command = job(&runtime, &recording, &SoftGpu::new(), ("healthy", 4), &library);
    let _running = spawn(command.env("ABSENT_RANK", "2"));
    let words =
        "ranks 0,1,3 are in ncclCommInitRank; rank 2 never launched it, and is in load_dataset";
    let report = await_report(&recording, |report| report["hang"]["text"] == words);
    let calls = rows(&report["threads"][0]["calls"], &["name"]);
    assert_eq!(calls, json!([["ncclCommInitRank"]]));
}

#[test]
fn the_other_cases() {
    if !is_full_or_skipped() {
        return;
    }
    let words = format!(
        "{IN_RCCL} launched Broadcast of 4,096 bytes with root 0 in place of AllReduce of 4,096 bytes"
    );
    assert_named("other_operation", By::Rccl, "disagreement", &words);
    for (scenario, cause, words) in [
        ("stuck", "stuck_kernel", STUCK),
        ("dies", "died", "died, in step"),
        ("other_size", "disagreement", "launched 2 work-items in place of 4 work-items"),
    ] {
        assert_named(scenario, By::KernelsAlone, cause, &format!("{IN_KERNEL} {words}"));
    }
}

#[test]
fn a_rank_that_is_late_in_every_step() {
    let Some(runtime) = Runtime::rocm7().filter(|_| is_full_or_skipped()) else { return };
    let (recording, running) = start(&runtime, "slow", By::Rccl);
    running.finish().succeeded();
    let last = fields(&recording.report()["last_rank"], &["rank", "stands_out", "doing"]);
    assert_eq!(last, json!([5, true, "in \"load_batch\""]));
}

#[test]
fn a_healthy_job_that_then_idles_raises_no_alarm() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let is_calm = |report: &Value| report["hang"].is_null() && report["faults"] == json!([]);
    for _ in 0..count(1, 100) {
        let (recording, mut running) = start(&runtime, "idle", By::Rccl);
        running.wait_for("idle");
        // It has then been quiet for longer than a stall, by its own heartbeats.
        let is_quiet = |process: &ringtrace_trace::Process| {
            let last_ns = process.time_range_ns().map_or(0, |(_, last_ns)| last_ns);
            process.heartbeat().is_some_and(|it| it.at_ns > last_ns + 1_000_000_000)
        };
        let live = await_report(&recording, |_| recording.processes().iter().all(is_quiet));
        let still_live = report(&recording, &["--stall=500ms"]);
        drop(running);
        for report in [live, still_live, report(&recording, &["--stall=500ms"])] {
            assert!(is_calm(&report), "{}", report["hang"]);
            assert_eq!(rows(&report["collective_calls"], &["calls", "matched"]), json!([[56, 7]]));
        }
    }
    for _ in 0..count(0, 100) {
        let (recording, running) = start(&runtime, "healthy", By::Rccl);
        running.finish().succeeded();
        assert!(is_calm(&recording.report()));
    }
}
