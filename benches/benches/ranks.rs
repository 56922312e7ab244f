//! How fast `report` matches the collectives of a large job, and in how much memory.
//!
//! The job is made up: 1,024 ranks on hosts of eight, each with 10,000 collectives. Every other one
//! is of all ranks, and the rest are of a host's own. An argument gives another count of ranks.

use ringtrace_benches::{Table, Target, Usage, measure};
use ringtrace_tests::synthetic::{Identity, Synthetic};
use ringtrace_tests::{ringtrace, run};
use ringtrace_trace::operations::collective::{ALL_GATHER, ALL_REDUCE};
use ringtrace_trace::raw::wire;

const COLLECTIVES: u64 = 10_000;
const ON_A_HOST: u32 = 8;
const LATE_RANK: u32 = 5;

fn script(process: &mut Synthetic<'_>, rank: u32, ranks: u32) {
    for number in 0..COLLECTIVES {
        let (operation, id, comm_rank, comm_size) = match number % 2 {
            0 => (ALL_REDUCE, 0, rank, ranks),
            _ => (ALL_GATHER, 1 + rank / ON_A_HOST, rank % ON_A_HOST, ON_A_HOST),
        };
        let fields = wire::Collective {
            communicator: wire::Communicator::SHARED + u64::from(id),
            sequence: 1 + number / 2,
            bytes: 4096 << (number % 10),
            comm_rank,
            comm_size,
            peer: -1,
            ..Default::default()
        };
        let at_ns = 1_000_000_000 + number * 1_000_000;
        let noise_ns = (number * 7919 + u64::from(rank) * 104_729) % 20_000;
        let start_ns = at_ns + if rank == LATE_RANK { 500_000 } else { noise_ns };
        process.collective(operation, fields, start_ns, Some(at_ns + 800_000));
    }
}

fn main() {
    let ranks = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1024u32);
    let trace = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for rank in 0..ranks {
        let host = format!("node{}", rank / ON_A_HOST).leak();
        let who = Identity { host, pid: 100 + rank, rank: Some(rank), ..Identity::default() };
        Synthetic::write(trace.path(), who, |process| script(process, rank, ranks));
    }
    let mut command = ringtrace();
    let json = run(command.args(["report", "--json"]).arg(trace.path())).succeeded().stdout;
    let Usage { wall, cpu_seconds, peak_mb } = measure(ringtrace().arg("report").arg(trace.path()));
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    let rows = report["collective_calls"].as_array().unwrap();
    let matched: u64 = rows.iter().filter_map(|row| row["matched"].as_u64()).sum();
    assert_eq!(matched, COLLECTIVES / 2 * u64::from(1 + ranks / ON_A_HOST));
    assert_eq!(report["slowest_rank"]["rank"], LATE_RANK);

    let mut table = Table::default();
    let name = format!("report, {ranks} ranks");
    table.add(
        &name,
        wall.as_secs_f64(),
        "s",
        Target::AtMost(30.0),
        format!("{cpu_seconds:.1} s on a CPU"),
    );
    table.add(
        &name,
        peak_mb,
        "MB at the peak",
        Target::AtMost(1000.0),
        format!("{matched} collectives matched"),
    );
    print!("{table}");
}
