//! The report for programs. Keys are added over time, and none is removed.

use super::durations::Statistics;
use super::gaps::Gap;
use super::gpu_row::GpuRow;
use super::kernels::{CounterSum, KernelRow, Shape};
use super::ranks::RankWork;
use super::regions::{Instance, RegionRow};
use super::slowest_rank::{Evidence, SlowestRank, Verdict};
use super::summary::{CopyRow, Summary, UnfinishedRow};
use crate::text::demangled;
use ringtrace_trace::{ProcessInfo, Status};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

const MAX_WINDOWS: usize = 10_000;

pub fn of(summary: &Summary) -> Value {
    let overview = &summary.overview;
    let records = summary.records().map(|(name, count)| (name.into(), count.into()));
    let unfinished = |row: &UnfinishedRow| unfinished(row, &overview.processes[row.process].0);
    let regions =
        |rows: &[RegionRow]| rows.iter().map(|row| region(row, summary)).collect::<Value>();
    let (extent_ns, (collective_ns, exposed_ns)) =
        (summary.gpu_extent_ns(), summary.collective_ns());
    let host_memory = |(host, bytes): &(String, u64)| json!({"host": host, "peak_bytes": bytes});
    let delays = summary.launch_delays.statistics();
    let window = |&(start, end): &(u64, u64)| json!({"at_ns": summary.since_start(start), "duration_ns": end - start});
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
        "launch_delay": {"p50_ns": delays.p50_ns, "p99_ns": delays.p99_ns, "max_ns": delays.max_ns},
        "windows": summary.windows.iter().take(MAX_WINDOWS).map(window).collect::<Value>(),
        "window_count": summary.windows.len(),
        "partial": summary.is_partial(),
        "filters": summary.filters,
        "unranged_gpu_ns": summary.unranged_ns,
        "blocking_calls": {
            "copies": summary.blocking_copies,
            "synchronizations": summary.synchronizations,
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

/// An object with the figures of some durations added.
fn with_times(mut object: Value, times: &Statistics) -> Value {
    object["total_ns"] = times.total_ns.into();
    object["p50_ns"] = times.p50_ns.into();
    object["p99_ns"] = times.p99_ns.into();
    object["max_ns"] = times.max_ns.into();
    object["percentiles_ns"] = times.percentiles_ns.clone().into();
    object
}

fn kernel(row: &KernelRow) -> Value {
    let counter = |sum: &CounterSum| {
        let CounterSum { calls, total, doubt, .. } = sum;
        (
            sum.name.clone(),
            json!({"calls": calls, "total": total, "mean": sum.mean(), "doubt": doubt}),
        )
    };
    let shape = |(Shape { grid, workgroup }, times): &(Shape, Statistics)| {
        with_times(json!({"grid": grid, "workgroup": workgroup, "calls": times.count}), times)
    };
    let kernel = json!({
        "name": demangled(&row.symbol),
        "symbol": *row.symbol,
        "calls": row.calls,
        "untimed": row.calls - row.times.count,
        "collective": row.is_collective,
        "counters": row.counters.iter().map(counter).collect::<Map<_, _>>(),
        "shapes": row.shapes.iter().map(shape).collect::<Value>(),
    });
    with_times(kernel, &row.times)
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
        "recorded_ns": row.recorded_ns(extent_ns),
        "copy_ns": row.copy_ns,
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
        "duration_ns": gap.duration_ns,
        "copy_ns": gap.copy_ns(),
        "waited_ns": gap.waited_ns,
        "queued_ns": gap.launch.map(|launch| launch.queued_ns),
        "pid": gap.launch.map(|launch| summary.overview.processes[launch.process].0.pid),
        "thread": gap.launch.map(|launch| launch.thread).filter(|&thread| thread != 0),
        "range": gap.range.as_ref().map(|(name, _)| name),
        "call": call.map(|it| json!({"name": it.name, "calls": it.calls, "total_ns": it.total_ns})),
    })
}

fn region(row: &RegionRow, summary: &Summary) -> Value {
    let instance = |instance: &Instance| {
        let (info, _) = &summary.overview.processes[instance.process];
        json!({
            "name": instance.name,
            "host": info.host,
            "pid": info.pid,
            "rank": info.rank,
            "at_ns": summary.since_start(instance.start_ns),
            "duration_ns": instance.duration_ns,
            "gpu_ns": instance.gpu_ns,
        })
    };
    let region = json!({
        "name": row.name,
        "group": *row.group,
        "calls": row.times.count,
        "unclosed": row.unclosed,
        "gpu_ns": row.gpu_ns,
        "slowest": row.slowest.iter().map(instance).collect::<Value>(),
    });
    with_times(region, &row.times)
}

fn copy(row: &CopyRow) -> Value {
    json!({
        "direction": row.direction,
        "calls": row.calls,
        "bytes": row.bytes,
        "total_ns": row.total_ns,
        "bytes_per_second": row.bytes_per_second(),
        "by_kernels": row.by_kernels,
        "by_kernels_ns": row.by_kernels_ns,
    })
}

fn rank((rank, work): (&u32, &RankWork)) -> Value {
    json!({
        "rank": rank,
        "compute_ns": work.compute_ns,
        "collective_ns": work.collectives.total_ns,
        "elapsed_ns": work.elapsed_ns(),
        "in_collective": work.is_in_collective,
    })
}

fn slowest_rank(slowest: SlowestRank) -> Value {
    let rank = match slowest.verdict {
        Verdict::Named(straggler) => Some(straggler.rank),
        Verdict::NoneStandsOut | Verdict::NotComparable => None,
    };
    json!({
        "rank": rank,
        "stands_out": rank.is_some(),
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
        "traced": info.traced.split_terminator(',').collect::<Value>(),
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
