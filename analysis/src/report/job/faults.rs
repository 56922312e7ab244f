//! What was running at a GPU's fault, and which allocation lies nearest to its address.

use crate::filter::Selected;
use crate::overview::short_label;
use crate::ranges::Ranges;
use crate::schema::{Fault, FaultAllocation, FaultKernel};
use crate::text::{counted, demangled, demangled_briefly, duration, shortened};
use ringtrace_trace::operations::allocation::{ALLOCATE, FREE};
use ringtrace_trace::operations::fault::{HARDWARE_EXCEPTION, MEMORY_FAULT, QUEUE_ERROR};
use ringtrace_trace::{Error, Kind, Record, UnfinishedKernel, View, view};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Each takes two more readings of its process. The first is nearly always the last.
pub(super) const MAX_FAULTS: usize = 4;

/// An allocation that is further away than its own size, and than this, has no bearing.
const NEAR_BYTES: u64 = 2 << 20;
const MAX_DEPTH: usize = 16;
const MAX_LISTED: usize = 3;
const NAME_COLUMNS: usize = 60;

/// A fault's record. Its time is the process's own.
pub(super) struct Report {
    operation: u16,
    name: String,
    at_ns: u64,
    address: Option<u64>,
    reason: String,
    agent: Option<(u32, Option<u32>)>,
    queue: Option<u32>,
}

impl Report {
    pub(super) fn of(record: &Record<'_>, fault: &view::Fault<'_>) -> Self {
        let has_address = !matches!(record.operation(), QUEUE_ERROR | HARDWARE_EXCEPTION);
        Self {
            operation: record.operation(),
            name: record.operation_name().to_lowercase(),
            at_ns: record.times().start_ns,
            address: has_address.then_some(fault.address),
            reason: String::from_utf8_lossy(fault.reason).into(),
            agent: fault.agent.map(|agent| (agent.id, agent.gpu_index)),
            queue: fault.queue.map(|queue| queue.id),
        }
    }
}

/// The latest allocation at one address, and the latest free there.
#[derive(Clone, Copy, Default)]
struct Block {
    bytes: u64,
    range: u64,
    stack: u32,
    allocated_ns: u64,
    freed_ns: u64,
}

/// A queue's oldest kernel that had not finished.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Running {
    submitted_ns: u64,
    index: u64,
    kernel: u32,
    range: u64,
    stack: u32,
}

/// `start_ns` is the trace's start.
pub(super) fn explain(
    report: &Report,
    selected: &Selected<'_>,
    unfinished: &[UnfinishedKernel],
    start_ns: u64,
) -> Result<Fault, Error> {
    let mut queues = BTreeMap::<u32, Running>::new();
    let mut offer = |agent: u32, queue: u32, kernel: Running| {
        if kernel.submitted_ns <= report.at_ns
            && report.agent.is_none_or(|(id, _)| id == agent)
            && report.queue.is_none_or(|id| id == queue)
        {
            queues.entry(queue).and_modify(|first| *first = kernel.min(*first)).or_insert(kernel);
        }
    };
    for &it in unfinished {
        let UnfinishedKernel { submitted_ns, index, kernel, range, stack, .. } = it;
        offer(it.agent.into(), it.queue, Running { submitted_ns, index, kernel, range, stack });
    }
    let mut blocks = FxHashMap::<u64, Block>::default();
    selected.process.for_each(|record| match record.view() {
        View::Dispatch(it) if it.times.is_some_and(|times| times.end_ns > report.at_ns) => {
            let view::Dispatch { submitted_ns, index, range, .. } = it;
            let (kernel, stack) = (it.kernel.map_or(0, |it| it.id), record.stack_id());
            let running = Running { submitted_ns, index, kernel, range, stack };
            offer(it.agent.map_or(0, |it| it.id), it.queue.map_or(0, |it| it.id), running);
        }
        View::Allocation(it) if record.times().start_ns <= report.at_ns => {
            let (block, times) = (blocks.entry(it.address).or_default(), record.times());
            if record.operation() == FREE {
                block.freed_ns = block.freed_ns.max(times.start_ns);
            } else if record.operation() == ALLOCATE && times.end_ns >= block.allocated_ns {
                *block = Block {
                    bytes: it.bytes,
                    range: it.range,
                    stack: record.stack_id(),
                    allocated_ns: times.end_ns,
                    ..*block
                };
            }
        }
        _ => {}
    })?;
    let mut running: Vec<_> = queues.into_values().collect();
    running.sort_unstable();
    let nearest = report.address.and_then(|address| nearest(&blocks, address));
    let wanted = running.iter().map(|it| it.range).chain(nearest.map(|(_, block)| block.range));
    let paths = paths_of(selected, wanted)?;

    let info = selected.process.info();
    let site = |stack| selected.stacks.line(stack).as_deref().cloned();
    let allocation = nearest.zip(report.address).map(|((base, block), address)| FaultAllocation {
        address: base,
        bytes: block.bytes,
        offset: address.wrapping_sub(base) as i64,
        range: paths[&block.range].last().cloned(),
        site: site(block.stack),
        since_free_ns: block.is_freed().then(|| report.at_ns - block.freed_ns),
    });
    let kernel = |it: &Running| {
        let symbol = selected.symbol(it.kernel);
        FaultKernel {
            name: demangled(symbol),
            symbol: symbol.into(),
            ranges: paths[&it.range].clone(),
            site: site(it.stack),
        }
    };
    let mut fault = Fault {
        kind: report.name.clone(),
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        gpu_index: report.agent.and_then(|(_, index)| index),
        at_ns: selected.job_ns(report.at_ns).saturating_sub(start_ns),
        address: report.address,
        reason: report.reason.clone(),
        running: running.iter().map(|it| demangled(selected.symbol(it.kernel))).collect(),
        kernels: running.iter().map(kernel).collect(),
        allocation,
        text: String::new(),
    };
    fault.text = sentence(&fault, report.operation, &short_label(info));
    Ok(fault)
}

impl Block {
    fn is_freed(&self) -> bool {
        self.freed_ns >= self.allocated_ns
    }
}

/// The live allocation that holds the address, or else the last freed one that did, or else the
/// nearest live one. An overrun is likelier than an underrun, so of two equally near the lower wins.
fn nearest(blocks: &FxHashMap<u64, Block>, address: u64) -> Option<(u64, Block)> {
    let distance = |base: u64, block: &Block| match address.checked_sub(base) {
        Some(offset) => offset.saturating_sub(block.bytes - 1),
        None => base - address,
    };
    let candidates = blocks.iter().filter(|&(&base, block)| {
        let reach = if block.is_freed() { 0 } else { block.bytes.max(NEAR_BYTES) };
        block.bytes != 0 && distance(base, block) <= reach
    });
    let best = candidates.min_by_key(|&(&base, block)| {
        (
            distance(base, block),
            block.is_freed(),
            Reverse(if block.is_freed() { block.freed_ns } else { 0 }),
            base,
        )
    });
    best.map(|(&base, &block)| (base, block))
}

/// By id, the names of these ranges and of those around them, the outermost first.
fn paths_of(
    selected: &Selected<'_>,
    ids: impl Iterator<Item = u64>,
) -> Result<BTreeMap<u64, Vec<String>>, Error> {
    let mut paths: BTreeMap<_, _> = ids.map(|id| (id, Vec::new())).collect();
    let mut open = Ranges::default();
    selected.process.for_each(|record| {
        if record.kind() == Kind::MARKER_API
            && let View::Marker(marker) = record.view()
        {
            open.add(&record, &marker).for_each(drop);
            if let Some(path) = paths.get_mut(&marker.range).filter(|path| path.is_empty()) {
                let outwards =
                    std::iter::successors(open.opened(marker.range), |it| open.opened(it.outer));
                path.extend(outwards.take(MAX_DEPTH).map(|range| range.text.clone()));
                path.reverse();
            }
        }
    })?;
    Ok(paths)
}

fn sentence(fault: &Fault, operation: u16, who: &str) -> String {
    let gpu = fault.gpu_index.map_or("a GPU".into(), |index| format!("GPU {index}"));
    let mut text = format!("{} on {gpu} of {who}", fault.kind.replace('_', " "));
    if let Some(address) = fault.address {
        text += &format!(" at {address:#x}");
    }
    if !fault.reason.is_empty() {
        text += &format!(" ({})", fault.reason);
    }
    match &fault.allocation {
        Some(allocation) => text += &format!(", {}", relation(allocation)),
        None if operation == MEMORY_FAULT => text += ", near no allocation in the trace",
        None => {}
    }
    let describe = |kernel: &FaultKernel| {
        let name = shortened(&demangled_briefly(&kernel.symbol), NAME_COLUMNS);
        let name = name + &kernel.site.as_ref().map(|it| format!(" from {it}")).unwrap_or_default();
        let path: Vec<_> = kernel.ranges.iter().map(|it| shortened(it, NAME_COLUMNS)).collect();
        if path.is_empty() { name } else { format!("{name} in {}", path.join(" > ")) }
    };
    let mut listed: Vec<_> = fault.kernels.iter().take(MAX_LISTED).map(describe).collect();
    if fault.kernels.len() > MAX_LISTED {
        listed.push(format!("and {} more", fault.kernels.len() - MAX_LISTED));
    }
    if listed.is_empty() {
        return text + ". No traced kernel was running";
    }
    format!("{text}. Running: {}", listed.join(", "))
}

/// Such as `128 bytes past the 64 MiB allocated in kv_grow`.
fn relation(allocation: &FaultAllocation) -> String {
    let FaultAllocation { bytes, offset, range, site, since_free_ns, .. } = allocation;
    let place = match u64::try_from(*offset) {
        Err(_) => format!("{} before", exact_size(offset.unsigned_abs())),
        Ok(offset) if offset >= *bytes => format!("{} past", exact_size(offset - bytes)),
        Ok(offset) => format!("{} into", exact_size(offset)),
    };
    let origin = match (site, range.as_ref().map(|it| shortened(it, NAME_COLUMNS))) {
        (Some(site), Some(range)) => format!("at {site} in {range}"),
        (Some(site), None) => format!("at {site}"),
        (None, Some(range)) => format!("in {range}"),
        (None, None) => "outside any range".into(),
    };
    let freed =
        since_free_ns.map(|ns| format!(", freed {} earlier", duration(ns))).unwrap_or_default();
    format!("{place} the {} allocated {origin}{freed}", exact_size(*bytes))
}

/// In the largest binary unit that divides it, since an address is a matter of single bytes.
fn exact_size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(bits, _)| bytes != 0 && bytes.trailing_zeros() >= *bits) {
        Some((bits, unit)) => format!("{} {unit}", bytes >> bits),
        None => counted(bytes, "byte"),
    }
}
