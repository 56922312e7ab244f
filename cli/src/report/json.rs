//! The report for programs. Keys are added over time, and none is removed.

use super::summary::{KernelRow, Summary, UnfinishedRow};
use crate::text::demangled;
use ringtrace_trace::{ProcessInfo, Status};
use serde_json::{Map, Value, json};

pub(super) fn of(summary: &Summary) -> Value {
    let overview = &summary.overview;
    let records = summary.records().map(|(name, count)| (name.into(), count.into()));
    let unfinished = |row: &UnfinishedRow| unfinished(row, &overview.processes[row.process].0);
    json!({
        "complete": overview.is_complete(),
        "simulated": overview.simulated,
        "dropped": overview.dropped,
        "untimed": summary.untimed,
        "repaired": summary.repaired,
        "records": records.collect::<Map<_, _>>(),
        "kernels": summary.kernels.iter().map(kernel).collect::<Value>(),
        "unfinished": summary.unfinished.iter().map(unfinished).collect::<Value>(),
        "unfinished_count": summary.unfinished_count,
        "processes": overview.processes.iter().map(process).collect::<Value>(),
        "runtimes": overview.runtimes,
        "warnings": overview.warnings,
        "damage": overview.damage,
        "notes": overview.notes(),
    })
}

fn kernel(row: &KernelRow) -> Value {
    json!({
        "name": demangled(&row.symbol),
        "symbol": *row.symbol,
        "calls": row.calls,
        "total_ns": row.durations.total_ns,
        "p50_ns": row.durations.percentile(50),
        "p99_ns": row.durations.percentile(99),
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
        "submitted_ns": row.kernel.submitted_ns,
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
        },
    })
}
