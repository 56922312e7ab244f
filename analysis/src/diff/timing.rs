//! Whether a kernel, range or graph takes longer, beyond what two runs of one program differ by.

use super::rows::{Kind, Row, Side, Verdict};
use crate::schema::{Report, Shape, Times};
use crate::text::{duration, grouped};

/// With fewer calls, there is no telling their spread.
const MIN_CALLS: u64 = 5;
/// With this many, a twentieth of the calls can be told from one slow call.
const MIN_CALLS_FOR_PARTS: u64 = 20;
/// What is judged by a part of its calls, or by a noisy mean, must pass this many thresholds.
const COARSE: f64 = 5.0;
/// GPU time matters from this much, or from this share of all.
const NOTABLE_GPU_NS: f64 = 1e6;
const NOTABLE_GPU_SHARE: f64 = 0.01;
/// The host may lose this much at any time. A steady loss matters from this share of the work.
const HOST_HICCUP_NS: f64 = 100e6;
const NOTABLE_HOST_SHARE: f64 = 0.05;

pub(super) struct Limits {
    /// As a share.
    pub(super) threshold: f64,
    min_change_ns: f64,
    pub(super) notable_gpu_ns: f64,
    notable_host_ns: f64,
    /// How many times as much of the program B holds as A, where either holds only a part.
    pub(super) scale: f64,
}

impl Limits {
    pub(super) fn new(
        runs: [&Report; 2],
        rows: &[Row<'_>],
        threshold: f64,
        min_change: u64,
    ) -> Self {
        let [before, after] = runs;
        let repeated = before.ranges.iter().filter(|range| range.times.calls > 1);
        let work_ns = repeated.map(|it| it.times.total_ns as f64).fold(before.gpu_ns(), f64::max);
        Self {
            threshold,
            min_change_ns: min_change as f64,
            notable_gpu_ns: NOTABLE_GPU_NS.min(NOTABLE_GPU_SHARE * before.gpu_ns()),
            notable_host_ns: NOTABLE_HOST_SHARE * work_ns,
            scale: if before.partial || after.partial { usual_ratio_of_calls(rows) } else { 1.0 },
        }
    }

    /// Whether an amount has grown by more than the threshold.
    pub(super) fn grew(&self, before: f64, after: f64) -> bool {
        after - before > self.threshold * before
    }

    /// Whether a time has grown by more than this many thresholds, and by `--min-change`.
    pub(super) fn got_longer(&self, before_ns: f64, after_ns: f64, thresholds: f64) -> bool {
        let change_ns = after_ns - before_ns;
        change_ns > thresholds * self.threshold * before_ns && change_ns >= self.min_change_ns
    }

    /// Gives a verdict to a row that both runs have.
    pub(super) fn judge(&self, row: &mut Row<'_>) {
        let [Some(before), Some(after)] = row.sides else { return };
        row.reason = self.slowdown(before, after).or_else(|| self.more_calls(row));
        if row.reason.is_some() {
            row.verdict = Verdict::Slower;
        } else if self.slowdown(after, before).is_some() {
            row.verdict = Verdict::Faster;
        }
    }

    fn slowdown(&self, before: Side<'_>, after: Side<'_>) -> Option<String> {
        if before.is_noisy || after.is_noisy {
            return self.noisy_slowdown(before.times, after.times);
        }
        let of_shape = |new: &Shape| {
            let is_same = |old: &&Shape| (old.grid, old.workgroup) == (new.grid, new.workgroup);
            let reason =
                self.gpu_slowdown(&before.shapes.iter().find(is_same)?.times, &new.times)?;
            let [x, y, z] = new.grid;
            Some(format!("with the grid {x}×{y}×{z}, {reason}"))
        };
        let shapes = if after.shapes.len() > 1 { after.shapes } else { &[] };
        let whole = self.gpu_slowdown(before.times, after.times);
        let shape = shapes.iter().find_map(of_shape);
        if self.median_grew(before.times, after.times) { whole } else { shape.or(whole) }
    }

    fn gpu_slowdown(&self, before: &Times, after: &Times) -> Option<String> {
        if self.median_grew(before, after) {
            return Some(went("its median", before.p50_ns as f64, after.p50_ns as f64));
        }
        let calls = before.timed().min(after.timed());
        if calls >= MIN_CALLS_FOR_PARTS {
            // Each is held against the next one up, so that a few calls more or less are no change.
            let pairs = before.percentiles_ns.iter().skip(1).zip(&after.percentiles_ns);
            let mut pairs = pairs.map(|(&old, &new)| (old as f64, new as f64));
            if let Some((old, new)) = pairs.find(|&(old, new)| self.got_longer(old, new, COARSE)) {
                return Some(went("some of its calls", old, new));
            }
        }
        // The longest call is often a cold first one.
        let mean = |times: &Times| match calls {
            0 => None,
            1..MIN_CALLS => Some(mean_ns(times)),
            _ => Some(
                times.total_ns.saturating_sub(times.max_ns) as f64 / (times.timed() - 1) as f64,
            ),
        };
        let (old, new) = (mean(before)?, mean(after)?);
        let is_notable = (new - old) * calls as f64 >= self.notable_gpu_ns;
        (is_notable && self.got_longer(old, new, 1.0)).then(|| went("its mean", old, new))
    }

    fn noisy_slowdown(&self, before: &Times, after: &Times) -> Option<String> {
        let calls = before.timed().min(after.timed());
        let (old, new) = (before.p50_ns as f64, after.p50_ns as f64);
        if self.median_grew(before, after) && (new - old) * calls as f64 >= self.notable_host_ns {
            return Some(went("its median", old, new));
        }
        // With no median to go by, the mean must be the finer test.
        let thresholds = if calls < MIN_CALLS { COARSE / 2.0 } else { COARSE };
        let (old, new) = (mean_ns(before), mean_ns(after));
        let is_longer =
            calls != 0 && self.got_longer(old, new - HOST_HICCUP_NS / calls as f64, thresholds);
        is_longer.then(|| went("its mean", old, new))
    }

    /// Whether it has, even from the highest that the one might be to the lowest of the other.
    fn median_grew(&self, before: &Times, after: &Times) -> bool {
        // A sample's median is within about 1/√n of the true one, by rank, 19 times in 20.
        let bound = |times: &Times, side: f64| {
            let rank = 0.5 + side / (times.timed() as f64).sqrt();
            let count = times.percentiles_ns.len();
            let index = ((rank * count as f64) as usize).min(count.checked_sub(1)?);
            (times.timed() >= MIN_CALLS).then(|| times.percentiles_ns[index] as f64)
        };
        let bounds = bound(before, 1.0).zip(bound(after, -1.0));
        bounds.is_some_and(|(highest, lowest)| self.got_longer(highest, lowest, 1.0))
    }

    /// A range may be entered more often at no cost, and a graph's work is among the kernels.
    fn more_calls(&self, row: &Row<'_>) -> Option<String> {
        let ([old_calls, new_calls], [old_ns, new_ns]) = (row.calls(), row.totals_ns());
        let (old_ns, new_ns) = (old_ns as f64 * self.scale, new_ns as f64);
        let is_more = row.kind == Kind::Kernel
            && self.grew(old_calls as f64 * self.scale, new_calls as f64)
            && self.got_longer(old_ns, new_ns, 1.0)
            && new_ns - old_ns >= self.notable_gpu_ns;
        is_more.then(|| {
            format!("its calls went from {} to {}", grouped(old_calls), grouped(new_calls))
        })
    }
}

fn mean_ns(times: &Times) -> f64 {
    times.total_ns as f64 / times.timed().max(1) as f64
}

fn went(what: &str, before_ns: f64, after_ns: f64) -> String {
    format!("{what} went from {} to {}", duration(before_ns as u64), duration(after_ns as u64))
}

/// The median, over all that both runs have.
fn usual_ratio_of_calls(rows: &[Row<'_>]) -> f64 {
    let shared = rows.iter().map(Row::calls).filter(|calls| !calls.contains(&0));
    let mut ratios: Vec<_> = shared.map(|[old, new]| new as f64 / old as f64).collect();
    ratios.sort_by(f64::total_cmp);
    ratios.get(ratios.len().saturating_sub(1) / 2).copied().unwrap_or(1.0)
}
