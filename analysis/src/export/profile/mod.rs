//! The kernels' time by call stack, which a flame graph and a pprof profile both show.

pub(super) mod flamegraph;
pub(super) mod pprof;

use super::interrupt;
use crate::filter::Selection;
use crate::overview::Overview;
use crate::stacks::{Location, TRUNCATED};
use crate::text::demangled_briefly;
use anyhow::Result;
use ringtrace_trace::{Kind, View};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The launches of one kernel from one stack of one process.
struct Sample<'a> {
    kernel: &'a str,
    /// From the innermost.
    locations: Vec<Arc<Location>>,
    rank: Option<u32>,
    calls: u64,
    total_ns: u64,
}

fn read(
    selection: &Selection<'_>,
    mut add: impl FnMut(Sample<'_>) -> Result<()>,
) -> Result<Overview> {
    let mut overview = Overview::default();
    let mut has_stacks = false;
    for selected in selection.processes() {
        let selected = selected?;
        // The calls and the time, by stack and kernel.
        let mut sums = FxHashMap::<(u32, u32), (u64, u64)>::default();
        selected.try_for_each(|record| {
            if record.kind() == Kind::KERNEL_DISPATCH
                && selected.keeps(&record)
                && let View::Dispatch(kernel) = record.view()
            {
                let key = (record.stack_id(), kernel.kernel.map_or(0, |kernel| kernel.id));
                let (calls, total_ns) = sums.entry(key).or_default();
                *calls += 1;
                *total_ns = total_ns.saturating_add(kernel.times.map_or(0, |it| it.duration_ns()));
            }
            interrupt::check()
        })?;
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_unstable();
        for ((stack, kernel), (calls, total_ns)) in sums {
            interrupt::check()?;
            let mut locations = selected.stacks.locations(stack);
            if selected.stacks.is_truncated(stack) {
                locations
                    .push(Arc::new(Location { function: TRUNCATED.into(), ..Location::default() }));
            }
            let kernel = &demangled_briefly(selected.symbol(kernel));
            add(Sample { kernel, locations, rank: selected.process.info().rank, calls, total_ns })?;
        }
        has_stacks |= !selected.stacks.is_empty();
        overview.add(&selected.process);
    }
    if !has_stacks {
        selection
            .observer
            .warn("the trace has no call stacks, so only kernels are shown: use `record --stacks`");
    }
    Ok(overview)
}
