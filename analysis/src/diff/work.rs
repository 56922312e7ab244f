//! Regressions that no row's durations show: new kernels, copies, memory, and a run that broke off.

use super::Regression;
use super::rows::{Kind, Row, Verdict};
use super::timing::Limits;
use crate::schema::{Region, Report, Status};
use crate::text::{counted, duration, grouped, size};

/// Fewer further copies or waits than this, with fewer bytes, are no regression.
const MIN_CALLS: f64 = 5.0;
const MIN_COPIED_BYTES: f64 = (1 << 20) as f64;
/// Memory varies little between runs, so it gets this part of the threshold.
const MEMORY_THRESHOLDS: f64 = 0.1;
const MIN_MEMORY_BYTES: u64 = 64 << 20;

/// New kernels are a regression if they take longer than those that went, which they may replace.
pub(super) fn judge_new_kernels(rows: &mut [Row<'_>], limits: &Limits) {
    let kernels = || rows.iter().filter(|row| row.kind == Kind::Kernel);
    let is_new = |row: &Row<'_>| row.kind == Kind::Kernel && row.verdict == Verdict::Appeared;
    let new_ns: f64 = kernels().filter(|row| is_new(row)).map(|it| it.totals_ns()[1] as f64).sum();
    let gone_ns: f64 = kernels().map(|row| lost_ns(row, limits)).sum();
    if !limits.got_longer(gone_ns, new_ns, 1.0) || new_ns - gone_ns < limits.notable_gpu_ns {
        return;
    }
    let instead = match gone_ns as u64 {
        0 => String::new(),
        ns => format!(", where the kernels that went took {}", duration(ns)),
    };
    let count = kernels().filter(|row| is_new(row)).count();
    for row in rows.iter_mut().filter(|row| is_new(row)) {
        let ns = row.totals_ns()[1];
        // Not the small ones that came along.
        if ns as f64 >= new_ns / (2 * count) as f64 {
            row.reason = Some(format!("it is new, and takes {}{instead}", duration(ns)));
        }
    }
}

/// The time of a row's calls in A that B does not make.
fn lost_ns(row: &Row<'_>, limits: &Limits) -> f64 {
    let [old_calls, new_calls] = row.calls().map(|calls| calls as f64);
    let lost_calls = (old_calls * limits.scale - new_calls).max(0.0);
    row.totals_ns()[0] as f64 * lost_calls / old_calls.max(1.0)
}

pub(super) fn regressions(
    runs: [&Report; 2],
    rows: &[Row<'_>],
    limits: &Limits,
) -> Vec<Regression> {
    let [before, after] = runs;
    let both_trace = |kind| before.traces(kind) && after.traces(kind);
    let mut found = Vec::new();
    let mut add = |kind, name: &str, reason: Option<String>| {
        if let Some(reason) = reason {
            found.push(Regression { kind, name: name.into(), reason });
        }
    };
    add("run", "B", broke_off(runs).or_else(|| did_less(runs, rows, limits)));
    let copies = if both_trace("copy") { &after.copies[..] } else { &[] };
    for new in copies {
        // Directions that the trace does not name share the empty name.
        let [(old_calls, old_bytes), (new_calls, new_bytes)] = [before, after].map(|run| {
            let same = run.copies.iter().filter(|copies| copies.direction == new.direction);
            same.fold((0u64, 0u64), |(calls, bytes), copies| {
                (calls.saturating_add(copies.calls), bytes.saturating_add(copies.bytes))
            })
        });
        let reason = more_bytes(old_bytes, new_bytes, limits);
        let reason = reason.or_else(|| more_calls(old_calls, new_calls, limits));
        add("copies", &new.direction.replace('_', " "), reason);
    }
    if both_trace("hip") {
        let [old, new] = [before, after].map(|run| &run.blocking_calls);
        add("calls", "blocking copies", more_calls(old.copies, new.copies, limits));
        let reason = more_calls(old.synchronizations, new.synchronizations, limits);
        add("calls", "synchronizations", reason);
    }
    if both_trace("alloc") {
        let on_gpus = runs.map(|run| run.gpus.iter().filter_map(|it| it.peak_bytes).collect());
        add("memory", "on a GPU", more_memory(on_gpus, limits));
        let on_hosts = runs.map(|run| run.host_memory.iter().map(|it| it.peak_bytes).collect());
        add("memory", "pinned on a host", more_memory(on_hosts, limits));
    }
    found
}

/// Workers that end with `_exit` are cut short in every run, so it is their number that tells.
fn broke_off(runs: [&Report; 2]) -> Option<String> {
    let [before, after] = runs;
    let [old, new] =
        [before, after].map(|run| run.count_processes(&[Status::Recovered, Status::TailMissing]));
    if new > old && before.count_processes(&[Status::Running]) == 0 {
        return Some(format!("it has {} cut short, where A has {old}", counted(new, "process")));
    }
    let can_tell = after.count_processes(&[Status::Running]) == 0 && after.dropped == 0;
    (can_tell && before.unfinished_count == 0 && after.unfinished_count != 0)
        .then(|| format!("it left {} unfinished", counted(after.unfinished_count, "kernel")))
}

/// A program may also stop early with an ordinary exit. It is then no faster, whatever its times.
fn did_less(runs: [&Report; 2], rows: &[Row<'_>], limits: &Limits) -> Option<String> {
    if runs.iter().any(|run| run.partial) {
        return None;
    }
    let has_fewer = |row: &&Row<'_>| {
        let [old, new] = row.calls();
        limits.grew(new as f64, old as f64)
    };
    let describe = |row: &Row<'_>| {
        let [old, new] = row.calls().map(grouped);
        let (kind, name) = (row.kind.name(), row.name(false));
        format!("it did less of the work: the {kind} {name} ran {new} times, not {old}")
    };
    let repeated = |kind| rows.iter().filter(move |row| row.kind == kind && row.calls()[0] > 1);
    let old_ns = |row: &&Row<'_>| row.totals_ns()[0];

    // The ranges that hold most of the time are the program's steps.
    let steps = || repeated(Kind::Range).filter(|row| row.verdict != Verdict::Vanished);
    let longest_ns = repeated(Kind::Range).map(|row| old_ns(&row)).max().unwrap_or(0);
    let fewer_steps = steps().filter(has_fewer).max_by_key(old_ns);
    if let Some(row) = fewer_steps.filter(|row| old_ns(row) >= longest_ns / 2) {
        return Some(describe(row));
    }
    // With as many steps, fewer kernels are a gain. So they are if others have taken their place.
    let [before, after] = runs;
    let holds_the_work =
        |old: &&Region| old.times.calls > 1 && old.gpu_ns as f64 > before.gpu_ns() / 2.0;
    let has_all_steps = before.ranges.iter().filter(holds_the_work).any(|old| {
        after.ranges.iter().any(|new| new.group == old.group && new.times.calls >= old.times.calls)
    });
    let is_replacement = |row: &Row<'_>| {
        let [old, new] = row.calls();
        row.kind == Kind::Kernel && new > 1 && limits.grew(old as f64, new as f64)
    };
    if has_all_steps || rows.iter().any(is_replacement) {
        return None;
    }
    let fewer: Vec<_> = repeated(Kind::Kernel).filter(has_fewer).collect();
    let fewer_ns: f64 = fewer.iter().map(|row| old_ns(row) as f64).sum();
    let is_most =
        fewer_ns > before.gpu_ns() / 2.0 || fewer.len() > repeated(Kind::Kernel).count() / 2;
    fewer.into_iter().max_by_key(old_ns).filter(|_| is_most).map(describe)
}

fn more_calls(old: u64, new: u64, limits: &Limits) -> Option<String> {
    let expected = old as f64 * limits.scale;
    (limits.grew(expected, new as f64) && new as f64 - expected >= MIN_CALLS)
        .then(|| format!("their number went from {} to {}", grouped(old), grouped(new)))
}

fn more_bytes(old: u64, new: u64, limits: &Limits) -> Option<String> {
    let expected = old as f64 * limits.scale;
    (limits.grew(expected, new as f64) && new as f64 - expected >= MIN_COPIED_BYTES)
        .then(|| format!("their size went from {} to {}", size(old), size(new)))
}

/// Devices are paired from the fullest down, since a rerun may get other ones.
fn more_memory(peaks: [Vec<u64>; 2], limits: &Limits) -> Option<String> {
    let [old, new] = peaks.map(|mut peaks| {
        peaks.sort_unstable_by(|a, b| b.cmp(a));
        peaks
    });
    let pairs = old.into_iter().chain(std::iter::repeat(0)).zip(new);
    let grown = pairs.filter(|&(old, new)| {
        let change = new.saturating_sub(old);
        change >= MIN_MEMORY_BYTES
            && change as f64 > MEMORY_THRESHOLDS * limits.threshold * old as f64
    });
    let (old, new) = grown.max_by_key(|(old, new)| new - old)?;
    Some(format!("its peak went from {} to {}", size(old), size(new)))
}
