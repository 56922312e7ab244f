//! The report for programs: a [`Summary`] in the terms of the [`schema`].

use super::calls::{CallSum, Role};
use super::durations::Statistics;
use super::gaps::{CallTime, Gap};
use super::gpu_row::GpuRow;
use super::holdings::{Failure, Holding};
use super::job::ThreadRow;
use super::kernels::{CounterSum, KernelRow, Shape};
use super::occupancy::Split;
use super::ranks::RankWork;
use super::regions::{Instance, RegionRow};
use super::slowest_rank::{Evidence, SlowestRank, Verdict};
use super::summary::{CopyRow, Summary, UnfinishedRow};
use super::verdict::Conclusion;
use crate::schema;
use crate::text::demangled;
use ringtrace_trace::{ProcessInfo, Status};

const MAX_WINDOWS: usize = 10_000;

impl From<&Summary> for schema::Report {
    fn from(summary: &Summary) -> Self {
        let overview = &summary.overview;
        let regions = |rows: &[RegionRow]| rows.iter().map(|row| region(row, summary)).collect();
        let extent_ns = summary.gpu_extent_ns();
        let (collective_ns, exposed_ns) = summary.collective_ns();
        let host_memory = |(host, bytes): &(String, u64)| schema::HostMemory {
            host: host.clone(),
            peak_bytes: *bytes,
        };
        let window = |&(start, end): &(u64, u64)| schema::Window {
            at_ns: summary.since_start(start),
            duration_ns: end - start,
        };
        let Statistics { p50_ns, p99_ns, max_ns, .. } = summary.launch_delays.statistics();
        let conclusion = Conclusion::of(summary);
        Self {
            verdict: conclusion.bound,
            conclusion: conclusion.sentence,
            split: conclusion.split.map(split),
            findings: conclusion.findings,
            start_up_ns: summary.start_up_ns(),
            start_unix_ns: summary.start_unix_ns,
            calls: summary.calls.rows().into_iter().map(call).collect(),
            held_memory: summary.holdings.iter().map(|row| holding(row, summary)).collect(),
            failed_allocations: summary.failures.iter().map(|row| failure(row, summary)).collect(),
            sites: summary.sites.with_lines(),
            without_site: summary.sites.without_line(),
            complete: overview.is_complete(),
            simulated: overview.simulated,
            dropped: overview.dropped,
            waited_ns: overview.waited_ns,
            untimed: summary.untimed,
            repaired: summary.repaired,
            records: summary.records().map(|(name, count)| (name.into(), count)).collect(),
            kernels: summary.kernels.iter().map(kernel).collect(),
            start_ns: summary.start_ns,
            duration_ns: summary.span_ns.1 - summary.span_ns.0,
            gpus: summary.gpus.iter().map(|row| gpu(row, extent_ns, summary)).collect(),
            gaps: summary.gaps.iter().map(|row| gap(row, summary)).collect(),
            ranges: regions(&summary.ranges),
            graphs: regions(&summary.graphs),
            collectives: schema::Collectives { total_ns: collective_ns, exposed_ns },
            launch_delay: schema::LaunchDelay { p50_ns, p99_ns, max_ns },
            windows: summary.windows.iter().take(MAX_WINDOWS).map(window).collect(),
            window_count: summary.windows.len(),
            partial: summary.is_partial(),
            filters: summary.filters.clone(),
            unranged_gpu_ns: summary.unranged_ns,
            blocking_calls: schema::BlockingCalls {
                copies: summary.calls.count(Role::BlockingCopy),
                synchronizations: summary.calls.count(Role::Wait),
            },
            copies: summary.copies.values().map(copies).collect(),
            tool_records: summary.tool_records.clone(),
            host_memory: summary.host_peak_bytes.iter().map(host_memory).collect(),
            ranks: summary.ranks.iter().map(|(&number, work)| rank(number, work)).collect(),
            slowest_rank: slowest_rank(summary),
            collective_calls: summary.job.collectives.clone(),
            last_rank: summary.job.last_rank.clone(),
            hang: summary.job.hang.clone(),
            faults: summary.job.faults.clone(),
            threads: summary.job.threads.iter().map(|row| thread(row, summary)).collect(),
            unfinished: summary.unfinished.iter().map(|row| unfinished(row, summary)).collect(),
            unfinished_count: summary.unfinished_count,
            processes: overview.processes.iter().map(process).collect(),
            runtimes: overview.runtimes.clone(),
            warnings: overview.warnings.clone(),
            damage: overview.damage.clone(),
            notes: summary.notes(),
        }
    }
}

fn split(split: Split) -> schema::Split {
    let Split { kernels_ns, collectives_ns, copies_ns, host_ns, stream_ns } = split;
    let total_ns = split.total_ns();
    schema::Split { total_ns, kernels_ns, collectives_ns, copies_ns, host_ns, stream_ns }
}

fn call((name, sum): (&str, CallSum)) -> schema::Call {
    let CallSum { calls, total_ns, max_ns, failed, without_result, error } = sum;
    schema::Call { name: name.into(), calls, total_ns, max_ns, failed, without_result, error }
}

fn holding(row: &Holding, summary: &Summary) -> schema::Holding {
    let info = summary.process(row.process);
    schema::Holding {
        range: row.range.clone(),
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        gpu_index: row.device,
        bytes: row.bytes,
        at_peak_bytes: row.at_peak_bytes,
        growth: row.growth,
    }
}

fn failure(row: &Failure, summary: &Summary) -> schema::FailedAllocation {
    let info = summary.process(row.process);
    let held = |it: &Holding| schema::Held {
        range: it.range.clone(),
        gpu_index: it.device,
        bytes: it.bytes,
    };
    schema::FailedAllocation {
        name: row.function.clone(),
        range: row.range.clone(),
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        calls: row.count,
        error: row.error,
        at_ns: summary.since_start(row.at_ns),
        bytes: row.asked_bytes,
        held_bytes: row.held_bytes,
        held: row.held.iter().map(held).collect(),
        site: row.site.as_deref().cloned(),
    }
}

fn times(times: &Statistics) -> schema::Times {
    schema::Times {
        calls: times.count,
        untimed: None,
        total_ns: times.total_ns,
        p50_ns: times.p50_ns,
        p99_ns: times.p99_ns,
        max_ns: times.max_ns,
        percentiles_ns: times.percentiles_ns.clone(),
    }
}

fn kernel(row: &KernelRow) -> schema::Kernel {
    let counter = |sum: &CounterSum| schema::Counter {
        calls: sum.calls,
        total: Some(sum.total),
        mean: Some(sum.mean()),
        doubt: sum.doubt.clone(),
    };
    let shape = |(shape, statistics): &(Shape, Statistics)| schema::Shape {
        grid: shape.grid(),
        workgroup: shape.workgroup(),
        times: times(statistics),
    };
    let untimed = Some(row.calls - row.times.count);
    schema::Kernel {
        name: demangled(&row.symbol),
        symbol: row.symbol.to_string(),
        collective: row.is_collective(),
        counters: row.counters.iter().map(|sum| (sum.name.clone(), counter(sum))).collect(),
        shapes: row.shapes.iter().map(shape).collect(),
        times: schema::Times { calls: row.calls, untimed, ..times(&row.times) },
    }
}

fn gpu(row: &GpuRow, extent_ns: (u64, u64), summary: &Summary) -> schema::Gpu {
    let infos = || row.processes.iter().map(|&process| summary.process(process));
    schema::Gpu {
        name: row.name.clone(),
        host: row.host.clone(),
        node: row.agent.node,
        product: row.agent.product.clone(),
        ranks: infos().filter_map(|info| info.rank).collect(),
        pids: infos().map(|info| info.pid).collect(),
        busy_ns: row.busy_ns,
        busy_share: row.busy_share(extent_ns),
        recorded_ns: row.recorded_ns(extent_ns),
        copy_ns: row.copy_ns,
        collective_ns: row.collective_ns,
        exposed_ns: row.exposed_ns,
        peak_bytes: row.peak_bytes,
        estimated: row.estimated,
        split: split(row.split),
    }
}

fn gap(gap: &Gap, summary: &Summary) -> schema::Gap {
    let gpu = &summary.gpus[gap.gpu];
    let call = |CallTime { name, calls, total_ns, site }| schema::GapCall {
        name,
        calls,
        total_ns,
        site: site.as_deref().cloned(),
    };
    schema::Gap {
        gpu: gpu.name.clone(),
        host: gpu.host.clone(),
        at_ns: summary.since_start(gap.start_ns),
        duration_ns: gap.duration_ns,
        copy_ns: gap.copy_ns(),
        waited_ns: gap.waited_ns,
        start_up: gap.is_start_up,
        queued_ns: gap.launch.map(|launch| launch.queued_ns),
        pid: gap.launch.map(|launch| summary.process(launch.process).pid),
        rank: gap.launch.and_then(|launch| summary.process(launch.process).rank),
        thread: gap.launch.map(|launch| launch.thread).filter(|&thread| thread != 0),
        range: gap.range.as_ref().map(|(name, _)| name.clone()),
        call: gap.call.clone().map(call),
        site: gap.site.as_deref().cloned(),
    }
}

fn region(row: &RegionRow, summary: &Summary) -> schema::Region {
    let instance = |instance: &Instance| {
        let info = summary.process(instance.process);
        schema::Instance {
            name: instance.name.clone(),
            host: info.host.clone(),
            pid: info.pid,
            rank: info.rank,
            at_ns: summary.since_start(instance.start_ns),
            duration_ns: instance.duration_ns,
            gpu_ns: instance.gpu_ns,
        }
    };
    schema::Region {
        name: row.name.clone(),
        group: row.group.to_string(),
        unclosed: row.unclosed,
        gpu_ns: row.gpu_ns,
        slowest: row.slowest.iter().map(instance).collect(),
        times: times(&row.times),
    }
}

fn copies(row: &CopyRow) -> schema::Copies {
    schema::Copies {
        direction: row.direction.clone(),
        calls: row.calls,
        bytes: row.bytes,
        total_ns: row.total_ns,
        bytes_per_second: row.bytes_per_second(),
        by_kernels: row.by_kernels,
        by_kernels_ns: row.by_kernels_ns,
    }
}

fn rank(rank: u32, work: &RankWork) -> schema::Rank {
    schema::Rank {
        rank,
        compute_ns: work.compute_ns,
        collective_ns: work.collectives.total_ns,
        elapsed_ns: work.elapsed_ns(),
        in_collective: work.is_in_collective,
    }
}

fn slowest_rank(summary: &Summary) -> Option<schema::SlowestRank> {
    if summary.job.has_meetings {
        let rank = summary.job.last_rank.as_ref().filter(|it| it.stands_out).map(|it| it.rank);
        return Some(schema::SlowestRank {
            rank,
            stands_out: rank.is_some(),
            by: schema::RankKey::LastRank,
        });
    }
    let slowest = SlowestRank::of(summary)?;
    let rank = match slowest.verdict {
        Verdict::Named(straggler) => Some(straggler.rank),
        Verdict::NoneStandsOut | Verdict::NotComparable => None,
    };
    let by = match slowest.evidence {
        Evidence::LeastCollectiveTime => schema::RankKey::CollectiveNs,
        Evidence::LongestElapsedTime => schema::RankKey::ElapsedNs,
    };
    Some(schema::SlowestRank { rank, stands_out: rank.is_some(), by })
}

fn thread(row: &ThreadRow, summary: &Summary) -> schema::Thread {
    let info = summary.process(row.process);
    let calls =
        row.calls.iter().map(|it| schema::OpenCall { name: it.name.clone(), for_ns: it.for_ns });
    schema::Thread {
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        thread: row.thread,
        ranges: row.ranges.clone(),
        calls: calls.collect(),
    }
}

fn unfinished(row: &UnfinishedRow, summary: &Summary) -> schema::Unfinished {
    let info = summary.process(row.process);
    schema::Unfinished {
        name: demangled(&row.symbol),
        symbol: row.symbol.to_string(),
        host: info.host.clone(),
        pid: info.pid,
        thread: row.kernel.thread,
        queue: row.kernel.queue,
        submitted_ns: row.submitted_ns,
        site: row.site.as_deref().cloned(),
        rank: info.rank,
        state: row.state,
        behind: row.behind.as_deref().map(demangled),
        for_ns: row.for_ns,
    }
}

fn process((info, status): &(ProcessInfo, Status)) -> schema::Process {
    schema::Process {
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        run: info.run.clone(),
        command: info.command.clone(),
        traced: info.traced.split_terminator(',').map(String::from).collect(),
        status: match status {
            Status::Exited => schema::Status::Exited,
            Status::Running => schema::Status::Running,
            Status::Recovered => schema::Status::Recovered,
            Status::TailMissing => schema::Status::TailMissing,
            Status::Deleted(_) => schema::Status::Deleted,
            Status::Snapshot => schema::Status::Snapshot,
            Status::Unreadable => schema::Status::Unreadable,
        },
    }
}
