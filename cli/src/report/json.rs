//! The report for programs. Keys are added over time, and none is removed.

use super::devices::GpuRow;
use super::gaps::Gap;
use super::kernels::{CounterSum, KernelRow};
use super::ranks::{Evidence, RankWork, SlowestRank};
use super::regions::{Instance, RegionRow};
use super::summary::{CopyRow, Summary, UnfinishedRow};
use crate::text::demangled;
use ringtrace_trace::{ProcessInfo, Status};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

pub(super) fn of(summary: &Summary) -> Value {
    let overview = &summary.overview;
    let records = summary.records().map(|(name, count)| (name.into(), count.into()));
    let unfinished = |row: &UnfinishedRow| unfinished(row, &overview.processes[row.process].0);
    let regions =
        |rows: &[RegionRow]| rows.iter().map(|row| region(row, summary)).collect::<Value>();
    let (extent_ns, (collective_ns, exposed_ns)) =
        (summary.gpu_extent_ns(), summary.collective_ns());
    let host_memory = |(host, bytes): &(String, u64)| json!({"host": host, "peak_bytes": bytes});
    let delays = &summary.launch_delays;
    json!({
        "complete": overview.is_complete(),
        "simulated": overview.simulated,
        "dropped": overview.dropped,
        "waited_ns": overview.waited_ns,
        "untimed": summary.untimed,
        "repaired": summary.repaired,
        "records": records.collect::<Map<_, _>>(),
        "kernels": summary.kernels.iter().map(kernel).collect::<Value>(),
        "start_ns": summary.start_ns,
        "duration_ns": summary.span_ns.1 - summary.span_ns.0,
        "gpus": summary.gpus.iter().map(|row| gpu(row, extent_ns, summary)).collect::<Value>(),
        "gaps": summary.gaps.iter().map(|it| gap(it, summary)).collect::<Value>(),
        "ranges": regions(&summary.ranges),
        "graphs": regions(&summary.graphs),
        "collectives": {"total_ns": collective_ns, "exposed_ns": exposed_ns},
        "launch_delay": {
            "p50_ns": delays.percentile(50),
            "p99_ns": delays.percentile(99),
            "max_ns": delays.longest_ns,
        },
        "copies": summary.copies.values().map(copy).collect::<Value>(),
        "host_memory": summary.host_peak_bytes.iter().map(host_memory).collect::<Value>(),
        "ranks": summary.ranks.iter().map(rank).collect::<Value>(),
        "slowest_rank": SlowestRank::of(&summary.ranks).map(slowest_rank),
        "unfinished": summary.unfinished.iter().map(unfinished).collect::<Value>(),
        "unfinished_count": summary.unfinished_count,
        "processes": overview.processes.iter().map(process).collect::<Value>(),
        "runtimes": overview.runtimes,
        "warnings": overview.warnings,
        "damage": overview.damage,
        "notes": summary.notes(),
    })
}

fn kernel(row: &KernelRow) -> Value {
    let counter = |sum: &CounterSum| {
        (sum.name.clone(), json!({"calls": sum.calls, "total": sum.total, "mean": sum.mean()}))
    };
    json!({
        "name": demangled(&row.symbol),
        "symbol": *row.symbol,
        "calls": row.calls,
        "total_ns": row.durations.total_ns,
        "p50_ns": row.durations.percentile(50),
        "p99_ns": row.durations.percentile(99),
        "collective": row.is_collective,
        "counters": row.counters.iter().map(counter).collect::<Map<_, _>>(),
    })
}

fn gpu(row: &GpuRow, extent_ns: (u64, u64), summary: &Summary) -> Value {
    let infos = || row.processes.iter().map(|&process| &summary.overview.processes[process].0);
    json!({
        "name": row.name,
        "host": row.host,
        "node": row.agent.node,
        "product": row.agent.product,
        "ranks": infos().filter_map(|info| info.rank).collect::<BTreeSet<_>>(),
        "pids": infos().map(|info| info.pid).collect::<Value>(),
        "busy_ns": row.busy_ns,
        "busy_share": row.busy_share(extent_ns),
        "collective_ns": row.collective_ns,
        "exposed_ns": row.exposed_ns,
        "peak_bytes": row.peak_bytes,
        "estimated": row.estimated,
    })
}

fn gap(gap: &Gap, summary: &Summary) -> Value {
    let gpu = &summary.gpus[gap.gpu];
    let call = gap.call.as_ref();
    json!({
        "gpu": gpu.name,
        "host": gpu.host,
        "at_ns": summary.since_start(gap.start_ns),
        "duration_ns": gap.duration_ns(),
        "range": gap.range.as_ref().map(|(name, _)| name),
        "call": call.map(|it| json!({"name": it.name, "calls": it.calls, "total_ns": it.total_ns})),
    })
}

fn region(row: &RegionRow, summary: &Summary) -> Value {
    let instance = |instance: &Instance| {
        let (info, _) = &summary.overview.processes[instance.process];
        json!({
            "host": info.host,
            "pid": info.pid,
            "rank": info.rank,
            "at_ns": summary.since_start(instance.start_ns),
            "duration_ns": instance.duration_ns,
            "gpu_ns": instance.gpu_ns,
        })
    };
    json!({
        "name": *row.name,
        "calls": row.durations.count,
        "unclosed": row.unclosed,
        "total_ns": row.durations.total_ns,
        "p50_ns": row.durations.percentile(50),
        "p99_ns": row.durations.percentile(99),
        "gpu_ns": row.gpu_ns,
        "slowest": row.slowest.sorted().into_iter().map(instance).collect::<Value>(),
    })
}

fn copy(row: &CopyRow) -> Value {
    json!({
        "direction": row.direction,
        "calls": row.calls,
        "bytes": row.bytes,
        "total_ns": row.total_ns,
        "bytes_per_second": row.bytes_per_second(),
    })
}

fn rank((rank, work): (&u32, &RankWork)) -> Value {
    json!({
        "rank": rank,
        "compute_ns": work.compute_ns,
        "collective_ns": work.collective_ns,
        "elapsed_ns": work.elapsed_ns(),
    })
}

fn slowest_rank(slowest: SlowestRank) -> Value {
    json!({
        "rank": slowest.rank,
        "stands_out": slowest.stands_out(),
        "by": match slowest.evidence {
            Evidence::LeastCollectiveTime => "collective_ns",
            Evidence::LongestElapsedTime => "elapsed_ns",
        },
    })
}

fn unfinished(row: &UnfinishedRow, process: &ProcessInfo) -> Value {
    json!({
        "name": demangled(&row.symbol),
        "symbol": *row.symbol,
        "host": process.host,
        "pid": process.pid,
        "thread": row.kernel.thread,
        "queue": row.kernel.queue,
        "submitted_ns": row.submitted_ns,
    })
}

fn process((info, status): &(ProcessInfo, Status)) -> Value {
    json!({
        "host": info.host,
        "pid": info.pid,
        "rank": info.rank,
        "run": info.run,
        "command": info.command,
        "status": match status {
            Status::Exited => "exited",
            Status::Running => "running",
            Status::Recovered => "recovered",
            Status::TailMissing => "tail_missing",
            Status::Deleted(_) => "deleted",
            Status::Unreadable => "unreadable",
        },
    })
}
