//! Many processes and hosts.

use super::*;

/// Four ranks, dealt to two hosts in turn, one of which booted ten seconds after the other. Rank
/// `n` starts a step `n` ms after rank 0, and ends it by a collective with the others, if they meet.
fn four_ranks(compute_ms: [u64; 4], meet: bool) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (rank, compute_ms) in (0..4).zip(compute_ms) {
        let (host, uptime_ns) = if rank % 2 == 0 { ("young", T) } else { ("old", 11 * T) };
        let who =
            Identity { host, booted_ns: (1 << 60) - uptime_ns, pid: 100 + rank, rank: Some(rank) };
        Synthetic::write(folder.path(), who, |process| {
            let at = uptime_ns + u64::from(rank) * MS;
            process.push("step", at);
            let launch = Launch { gpu: rank as u16 / 2, ..process.launch() };
            process.kernel_as(launch, "gemm", at, at + compute_ms * MS);
            if meet {
                process.kernel_as(
                    launch,
                    "ncclKernel",
                    at + compute_ms * MS,
                    uptime_ns + 1000 * MS,
                );
            }
            process.unfinished_kernel("stuck", at);
            process.pop(uptime_ns + 1000 * MS);
        });
    }
    folder
}

#[test]
fn hosts_that_booted_apart_merge_on_one_clock() {
    let trace = four_ranks([100; 4], true);
    let report = report(&trace, &[]);
    assert_eq!(json!([report["start_ns"], report["duration_ns"]]), json!([11 * T, 1000 * MS]));
    assert_eq!(
        rows(&report["ranges"][0]["slowest"], &["rank", "host", "at_ns"]),
        json!([[0, "young", 0], [1, "old", MS], [2, "young", 2 * MS], [3, "old", 3 * MS]])
    );
    assert_eq!(
        rows(&report["gpus"], &["host", "name", "ranks"]),
        json!([
            ["young", "GPU 0", [0]],
            ["young", "GPU 1", [2]],
            ["old", "GPU 0", [1]],
            ["old", "GPU 1", [3]]
        ])
    );
    assert_eq!(
        rows(&report["unfinished"], &["pid", "submitted_ns"]),
        json!([0, 2, 1, 3].map(|rank| [100 + rank, 11 * T + rank * MS]))
    );
    assert_says(&text(&trace, &[]), &["4 processes (ranks 0-3) on 2 hosts", "old GPU 1", "rank 0"]);
}

#[test]
fn filters_choose_processes_and_keep_the_clock() {
    let trace = four_ranks([100; 4], true);
    let ranks = |options: &[&str]| rows(&report(&trace, options)["ranks"], &["rank"]);
    assert_eq!(ranks(&["--rank", "0,3"]), json!([[0], [3]]));
    assert_eq!(ranks(&["--rank", "0, 2-9"]), json!([[0], [2], [3]]));
    assert_eq!(ranks(&["--host", "old"]), json!([[1], [3]]));
    assert_eq!(ranks(&["--pid", "102"]), json!([[2]]));
    assert_eq!(ranks(&["--to", "1.5ms"]), json!([[0], [1]]));
    assert_eq!(report(&trace, &["--rank", "2"])["ranges"][0]["slowest"][0]["at_ns"], 2 * MS);
}

#[test]
fn the_slowest_rank_is_the_one_that_the_others_wait_for() {
    let slowest =
        |compute_ms, meet| report(four_ranks(compute_ms, meet), &[])["slowest_rank"].clone();
    let slow = [100, 100, 900, 100];
    assert_eq!(slowest(slow, true), json!({"rank": 2, "by": "collective_ns", "stands_out": true}));
    assert_eq!(slowest(slow, false), json!({"rank": 2, "by": "elapsed_ns", "stands_out": true}));
    assert_eq!(slowest([100; 4], true)["stands_out"], false);
    assert_says(
        &text(four_ranks(slow, true), &[]),
        &["rank 2 waits least in collectives, 98.0 ms"],
    );
}
