//! Made-up jobs, whose every figure is known: with several hosts, wrong clocks and missing ranks.

use ringtrace_tests::synthetic::{Identity, Synthetic};
use ringtrace_trace::operations::collective::{ALL_GATHER, ALL_REDUCE, RECV, SEND};
use ringtrace_trace::raw::wire;

use super::*;
use crate::command::assert_says;

const MS: u64 = 1_000_000;
const SECOND: u64 = 1000 * MS;
const STEPS: u64 = 20;
const BYTES: u64 = 1 << 20;

/// When the steps are over.
const END: u64 = SECOND + 10 * MS * STEPS;

fn world(rank: u32, sequence: u64) -> wire::Collective {
    let communicator = wire::Communicator::SHARED;
    let (comm_rank, comm_size, peer) = (rank, 8, -1);
    wire::Collective {
        communicator,
        sequence,
        bytes: BYTES,
        comm_rank,
        comm_size,
        peer,
        ..Default::default()
    }
}

/// Ranks 4 to 7 are on a second host, unless its clock's error is `None`.
fn job_of(
    error_ns: Option<i64>,
    ranks: &[u32],
    script: impl Fn(&mut Synthetic<'_>, u32),
) -> Recording {
    let recording = Recording::new();
    for &rank in ranks {
        let mut who = Identity { pid: 100 + rank, rank: Some(rank), ..Identity::default() };
        if let Some(error_ns) = error_ns.filter(|_| rank >= 4) {
            who.host = "far";
            who.booted_ns = who.booted_ns.wrapping_add_signed(error_ns);
        }
        Synthetic::write(&recording.folder(), who, |process| script(process, rank));
    }
    recording
}

const ALL: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// In each step, the rank that `late` gives comes 4 ms after the others. All then take 1 ms.
fn steps(process: &mut Synthetic<'_>, rank: u32, late: impl Fn(u64) -> u32) {
    for step in 0..STEPS {
        let at_ns = SECOND + 10 * MS * step;
        let start_ns = at_ns + if rank == late(step) { 5 * MS } else { MS };
        process.push("step", at_ns);
        process.push(&format!("load {step}"), at_ns + 1);
        process.pop(start_ns - 200);
        process.collective(ALL_REDUCE, world(rank, step + 1), start_ns, Some(at_ns + 6 * MS));
        process.pop(at_ns + 7 * MS);
    }
}

const CLOCKS: [Option<i64>; 4] =
    [None, Some(0), Some(60 * SECOND as i64), Some(-60 * SECOND as i64)];

#[test]
fn waiting_and_the_last_rank_are_exact_whatever_the_clocks() {
    for error_ns in CLOCKS {
        let recording = job_of(error_ns, &ALL, |process, rank| steps(process, rank, |_| 5));
        let report = recording.report();
        let total_ns = STEPS * (7 * 5 + 1) * MS;
        let expected = json!([{
            "operation": "AllReduce",
            "bytes": BYTES,
            "rank_count": 8,
            "calls": 8 * STEPS,
            "matched": STEPS,
            "total_bytes": 8 * STEPS * BYTES,
            "total_ns": total_ns,
            "waiting_ns": STEPS * 7 * 4 * MS,
            "bus_bytes_per_second": STEPS * 14 * BYTES * SECOND / total_ns,
        }]);
        assert_eq!(report["collective_calls"], expected);
        assert_eq!(
            report["slowest_rank"],
            json!({"rank": 5, "stands_out": true, "by": "last_rank"})
        );
        let screen = text(&recording, &[]);
        let sentence = "Slowest rank: rank 5 came last in 19 of 19 collectives, by 4.00 ms on average; it was in \"load #\"";
        assert_says(&screen, &[sentence, "77.8%", "408 MB/s"]);
        let is_wrong = error_ns.is_some_and(|ns| ns != 0);
        assert_eq!(screen.contains("the wall clock of far is 60.0 s"), is_wrong, "{screen}");
    }
}

#[test]
fn ranks_that_take_turns_or_stumble_once_are_not_named() {
    let by_turns = job_of(None, &ALL, |process, rank| steps(process, rank, |step| step as u32 % 3));
    let once = job_of(None, &ALL, |process, rank| {
        steps(process, rank, |step| if step == 9 { 5 } else { 8 })
    });
    for recording in [by_turns, once] {
        assert_eq!(recording.report()["slowest_rank"]["rank"], Value::Null);
        assert_says(&text(&recording, &[]), &["Slowest rank: none stands out; rank"]);
    }
}

#[test]
fn a_rank_that_computes_longer_is_said_to() {
    let recording = job_of(None, &ALL, |process, rank| {
        steps(process, rank, |_| 3);
        for at_ns in (0..STEPS).map(|step| SECOND + 10 * MS * step) {
            process.kernel("experts", at_ns, at_ns + if rank == 3 { 5 * MS } else { MS });
        }
    });
    let last = fields(&recording.report()["last_rank"], &["rank", "cost_ns", "doing"]);
    assert_eq!(last, json!([3, 19 * 4 * MS, "running kernels, most of all experts"]));
}

#[test]
fn what_the_last_rank_was_doing_is_not_taken_from_a_background_thread() {
    let recording = job_of(None, &ALL, |process, rank| {
        steps(process, rank, |_| 5);
        process.switch_to_thread(7);
        for at_ns in (0..STEPS).map(|step| SECOND + 10 * MS * step) {
            process.push("log", at_ns + MS);
            process.call("hipMemcpy", at_ns + MS, at_ns + 5 * MS);
            process.pop(at_ns + 5 * MS);
        }
    });
    let last = fields(&recording.report()["last_rank"], &["rank", "times_last", "doing"]);
    assert_eq!(last, json!([5, 19, "in \"load #\""]));
}

/// The steps, and one more collective, which `absent` never launches. All are killed 41 s later.
fn hang_without(absent: u32) -> impl Fn(&mut Synthetic<'_>, u32) {
    move |process, rank| {
        steps(process, rank, |_| 5);
        if rank == absent {
            process.push("save_checkpoint", END);
        } else {
            process.collective(ALL_REDUCE, world(rank, STEPS + 1), END + 50, None);
        }
        process.killed_at(END + 41 * SECOND);
    }
}

#[test]
fn a_hang_has_its_length_and_its_culprit_whatever_the_clocks() {
    for error_ns in CLOCKS {
        let screen = text(&job_of(error_ns, &ALL, hang_without(6)), &[]);
        let first = "Hung for 41.0 s: ranks 0-5,7 are in AllReduce 21; rank 6 never launched it, and is in save_checkpoint";
        assert_eq!(screen.lines().next(), Some(first));
    }
}

#[test]
fn where_a_rank_is_missing_or_has_lost_records_nobody_is_blamed() {
    let missing = job_of(None, &ALL[..7], hang_without(7));
    let report = missing.report();
    let hang = fields(&report["hang"], &["cause", "culprit_ranks", "text"]);
    assert_eq!(
        hang,
        json!(["unknown", [], "ranks 0-6 are in AllReduce 21; rank 7 is not in the trace"])
    );
    let figures = rows(&report["collective_calls"], &["calls", "matched", "waiting_ns"]);
    assert_eq!(figures, json!([[7 * (STEPS + 1), 0, null]]));
    assert_eq!(report["slowest_rank"]["rank"], Value::Null);
    assert_says(&text(&missing, &[]), &["nothing was read of rank 7 of a communicator of 8"]);

    let lossy = job_of(None, &ALL, |process, rank| {
        hang_without(7)(process, rank);
        if rank == 7 {
            process.drop_records(1);
        }
    });
    let words =
        "ranks 0-6 are in AllReduce 21; the trace cannot tell about rank 7, which has lost records";
    assert_eq!(fields(&lossy.report()["hang"], &["culprit_ranks", "text"]), json!([[], words]));

    let all_inside = job_of(None, &ALL, hang_without(8)).report();
    let words = "ranks 0-7 are in AllReduce 21; no rank in the trace is seen to hold it up";
    assert_eq!(fields(&all_inside["hang"], &["culprit_ranks", "text"]), json!([[], words]));
}

#[test]
fn a_process_whose_tracing_went_off_is_neither_stuck_nor_absent() {
    let alone = job_of(None, &[0], |process, _| {
        process.unfinished_kernel("gemm", SECOND);
        process.switch_off();
        process.killed_at(50 * SECOND);
    });
    let found = alone.report();
    assert_eq!(json!([found["hang"], found["unfinished"][0]["state"]]), json!([null, "unknown"]));

    let in_a_job = job_of(None, &ALL, |process, rank| {
        if rank == 7 {
            process.switch_off();
        }
        hang_without(7)(process, rank);
    });
    let words = "ranks 0-6 are in AllReduce 21; the trace cannot tell about rank 7, which had its tracing switched off";
    assert_eq!(fields(&in_a_job.report()["hang"], &["culprit_ranks", "text"]), json!([[], words]));
}

#[test]
fn a_kernel_is_not_said_to_run_behind_one_that_a_filter_hides() {
    let recording = job_of(None, &[0], |process, _| {
        process.unfinished_kernel("attention", SECOND);
        process.unfinished_kernel("norm", SECOND + 1);
        process.killed_at(50 * SECOND);
    });
    let found = report(&recording, &["--kernel", "norm"]);
    assert_eq!(found["unfinished_count"], 1);
    assert_eq!(
        rows(&found["unfinished"], &["name", "state", "behind"]),
        json!([["norm", "queued", "attention"]])
    );
}

#[test]
fn a_rank_that_only_waits_for_another_is_not_the_culprit() {
    let recording = job_of(None, &ALL, |process, rank| {
        steps(process, rank, |_| 5);
        let receive = wire::Collective { peer: 6, ..world(rank, 1) };
        match rank {
            2 => process.collective(RECV, receive, END, None),
            6 => {}
            _ => process.collective(ALL_REDUCE, world(rank, STEPS + 1), END, None),
        }
        process.killed_at(END + 41 * SECOND);
    });
    let hang = fields(&recording.report()["hang"], &["culprit_ranks", "text"]);
    let words = "ranks 0,1,3-5,7 are in AllReduce 21; rank 6 never launched it; rank 2 is held up in another collective";
    assert_eq!(hang, json!([[6], words]));
}

#[test]
fn ranks_that_wait_for_one_another_are_a_deadlock() {
    let recording = job_of(None, &[0, 1], |process, rank| {
        let send = wire::Collective { peer: 1 - rank as i32, comm_size: 2, ..world(rank, 1) };
        process.collective(SEND, send, END, None);
        process.collective(RECV, send, END + MS, None);
        process.killed_at(END + 41 * SECOND);
    });
    let hang = &recording.report()["hang"];
    assert_eq!(
        fields(hang, &["cause", "culprit_ranks", "waiting_ranks"]),
        json!(["deadlock", [], [0, 1]])
    );
    let opening = "rank 0 is in Send 1 (0 to 1); rank 1 is in Send 1 (1 to 0); each waits";
    assert!(hang["text"].as_str().unwrap().starts_with(opening), "{hang}");
}

#[test]
fn two_ranks_that_disagree_are_both_shown_and_neither_is_blamed() {
    let recording = job_of(None, &[0, 1], |process, rank| {
        let operation = [ALL_REDUCE, ALL_GATHER][rank as usize];
        process.collective(
            operation,
            wire::Collective { comm_size: 2, ..world(rank, 1) },
            END,
            None,
        );
        process.killed_at(END + 41 * SECOND);
    });
    let hang = fields(&recording.report()["hang"], &["cause", "culprit_ranks", "text"]);
    let words = "rank 0 is in AllReduce 1; rank 1 launched AllGather of 1,048,576 bytes in place of AllReduce of 1,048,576 bytes";
    assert_eq!(hang, json!(["disagreement", [], words]));
}

#[test]
fn a_hang_that_a_watchdog_has_ended_is_still_named() {
    let aborted_ns = END + 30 * SECOND;
    let recording = job_of(None, &ALL, |process, rank| {
        steps(process, rank, |_| 5);
        process.push(if rank == 2 { "evaluate" } else { "step" }, END);
        if rank != 2 {
            process.collective(ALL_REDUCE, world(rank, STEPS + 1), END + 50, Some(aborted_ns + MS));
            process.abort(aborted_ns, aborted_ns + 2 * MS);
        }
        process.pop(aborted_ns + 3 * MS);
    });
    let first = "Hung for 30.0 s, until ncclCommAbort: ranks 0,1,3-7 are in AllReduce 21; rank 2 never launched it, and is in evaluate";
    assert_eq!(text(&recording, &[]).lines().next(), Some(first));
}

#[test]
fn a_stall_counts_from_the_launch_and_from_any_ranks_last_progress() {
    let stalled_ns = |launched_ns: u64, progress_ns: u64| {
        let recording = job_of(None, &[0, 1], |process, rank| {
            match rank {
                0 => process.unfinished_kernel("decode", launched_ns),
                _ => process.kernel("other", progress_ns - 1, progress_ns),
            }
            process.killed_at(50 * SECOND);
        });
        recording.report()["hang"]["stalled_ns"].as_u64()
    };
    assert_eq!(stalled_ns(30 * SECOND, SECOND), Some(20 * SECOND));
    assert_eq!(stalled_ns(SECOND, 40 * SECOND), Some(10 * SECOND));
    assert_eq!([stalled_ns(41 * SECOND, SECOND), stalled_ns(SECOND, 41 * SECOND)], [None; 2]);
    let refused = run(ringtrace().args(["report", "--stall", "1ms"]));
    assert!(
        !refused.status.success() && refused.stderr.contains("give at least 500ms"),
        "{refused}"
    );
}

#[test]
fn a_call_that_returned_after_the_last_heartbeat_is_not_open() {
    let recording = job_of(None, &[0], |process, _| {
        let returned = process.call("hipMalloc", SECOND, 3 * SECOND);
        let calls = [("hipMalloc", returned), ("hipMemcpy", returned + 1)];
        process.killed_after_heartbeat(2 * SECOND, &calls);
    });
    assert_eq!(rows(&recording.report()["threads"][0]["calls"], &["name"]), json!([["hipMemcpy"]]));
}

#[test]
fn ranks_whose_communicators_have_no_id_are_matched_only_if_they_are_the_jobs() {
    for (shift, matched) in [(0, 1), (1, 0)] {
        let recording = job_of(None, &ALL, |process, rank| {
            let fields =
                wire::Collective { communicator: 8 << 32 | 1, ..world((rank + shift) % 8, 1) };
            process.collective(ALL_REDUCE, fields, END, Some(END + MS));
        });
        assert_eq!(recording.report()["collective_calls"][0]["matched"], matched);
        assert_eq!(text(&recording, &[]).contains("are not matched across ranks"), matched == 0);
    }
}
