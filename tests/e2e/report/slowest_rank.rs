//! Who is named as the slowest rank, and when nobody is.

use super::*;

const VLLM: &str = "_ZN4vllm26cross_device_reduce_1stageIfLi4EEEvPv";

/// Four ranks run steps of 10 ms, and then a collective of 1 ms once the last has come. `late_ns`
/// says how long a rank's host holds it up in a step. `ending` is given each rank and the time.
fn job(
    collective: &str,
    steps: u64,
    late_ns: impl Fn(u32, u64) -> u64,
    ending: impl Fn(&mut Synthetic<'_>, u32, u64),
) -> TempDir {
    let folder = TempDir::new().unwrap();
    for rank in 0..4 {
        let who = Identity { pid: 100 + rank, rank: Some(rank), ..Identity::default() };
        Synthetic::write(folder.path(), who, |process| {
            let launch = Launch { gpu: rank as u16, ..process.launch() };
            let mut at = T;
            for step in 0..steps {
                let start = at + late_ns(rank, step);
                at += (0..4).map(|rank| late_ns(rank, step)).max().unwrap() + 11 * MS;
                process.kernel_as(launch, "gemm", start, start + 10 * MS);
                process.kernel_as(launch, collective, start + 10 * MS, at - 5000 * u64::from(rank));
            }
            ending(process, rank, at);
        });
    }
    folder
}

/// Up to 2 ms, by chance.
fn jitter(rank: u32, step: u64) -> u64 {
    let mixed = (4 * step + u64::from(rank) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) % (2 * MS)
}

fn slow_loader(rank: u32, step: u64) -> u64 {
    jitter(rank, step) + if rank == 2 { 4 * MS } else { 0 }
}

fn named(trace: &TempDir, options: &[&str]) -> Value {
    let slowest = &report(trace, options)["slowest_rank"];
    assert_eq!(slowest["stands_out"], !slowest["rank"].is_null());
    slowest["rank"].clone()
}

#[test]
fn a_rank_that_is_late_step_after_step_is_named_with_vllms_collectives() {
    for steps in [10, 1000] {
        assert_eq!(named(&job(VLLM, steps, slow_loader, |_, _, _| {}), &[]), 2);
    }
}

#[test]
fn with_an_unknown_collective_nobody_is_named_until_it_is_given() {
    let trace = job("my_exchange", 50, slow_loader, |_, _, _| {});
    assert_eq!(named(&trace, &[]), Value::Null);
    assert_says(&text(&trace, &[]), &["none stands out", "--collective"]);
    assert_eq!(named(&trace, &["--collective", "^my_ex"]), 2);
}

#[test]
fn nobody_is_named_in_a_healthy_job() {
    let late_start = |rank, step| jitter(rank, step) + u64::from((rank, step) == (3, 0)) * 2 * T;
    let one_hiccup = |rank, step| jitter(rank, step) + u64::from((rank, step) == (1, 2)) * T;
    let slightly_late = |rank, _| u64::from(rank == 1) * MS / 5;
    for late_ns in [jitter as fn(u32, u64) -> u64, late_start, one_hiccup, slightly_late] {
        for (collective, steps) in [("ncclKernel", 3), ("ncclKernel", 10), (VLLM, 400), ("x", 10)] {
            let trace = job(collective, steps, late_ns, |_, _, _| {});
            assert_eq!(named(&trace, &[]), Value::Null, "{}", text(&trace, &[]));
        }
    }
}

#[test]
fn in_a_hang_nobody_is_slowest_and_the_rank_that_has_not_come_shows() {
    let hang = |process: &mut Synthetic<'_>, rank, at| {
        process.unfinished_kernel(if rank == 3 { "stuck" } else { "ncclKernel" }, at);
        process.unfinished_kernel("ncclKernel", at + 1);
    };
    let trace = job("ncclKernel", 10, jitter, hang);
    assert_eq!(named(&trace, &[]), Value::Null);
    assert_eq!(
        rows(&report(&trace, &[])["ranks"], &["in_collective"]),
        json!([[true], [true], [true], [false]])
    );
    assert_says(&text(&trace, &[]), &["ranks 0-2 are in a collective, and rank 3 is not"]);

    // It hangs in the very first, which rank 1 was the last to reach.
    let first = job("ncclKernel", 0, jitter, |process, rank, at| {
        process.kernel("gemm", at, at + if rank == 1 { 50 * MS } else { MS });
        hang(process, rank, at + 50 * MS);
    });
    assert_eq!(named(&first, &[]), Value::Null);
}
