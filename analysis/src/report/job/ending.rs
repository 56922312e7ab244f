//! Where a process stands as its trace ends.

use crate::filter::{Selected, window_around};
use crate::overview::{has_lost_records, was_switched_off};
use crate::ranges::Range;
use crate::schema::{KernelState, Line};
use crate::text::shortened;
use ringtrace_trace::{Kind, Status};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A process that lives on writes its next record or heartbeat well within this, after the time
/// that its last heartbeat gave.
const MAX_SILENCE_NS: u64 = 1_000_000_000;

const MAX_THREADS: usize = 256;
/// The innermost ranges that are kept of a thread, and how much of their names.
const MAX_DEPTH: usize = 16;
const NAME_COLUMNS: usize = 256;

/// Times are on the common clock.
#[derive(Default)]
pub(super) struct Ending {
    pub(super) host: u32,
    /// By how much its host's clock is ahead.
    pub(super) clock_error_ns: i64,
    pub(super) began_ns: u64,
    /// Its last sign of life.
    pub(super) alive_ns: u64,
    /// Unless it is running, it had ended by then.
    pub(super) ended_by_ns: Option<u64>,
    pub(super) has_exited: bool,
    /// When its last kernel or copy ended.
    pub(super) progress_ns: u64,
    /// For each GPU, the unfinished kernel that holds up the rest.
    pub(super) fronts: Vec<Front>,
    pub(super) threads: Vec<ThreadRow>,
    pub(super) kernels: u64,
    /// The finished kernels whose names are those of collectives.
    pub(super) collective_kernels: u64,
    /// Since when nothing can be missing, which is 0 for a whole run.
    pub(super) recorded_from_ns: u64,
    /// Why the trace cannot show what it has not launched, such as `has lost records`.
    pub(super) doubt: Option<&'static str>,
    pub(super) has_fault: bool,
    /// It ran on untraced, so its last records do not say where it is.
    pub(super) was_switched_off: bool,
}

pub(super) struct Front {
    /// Its index among its process's unfinished kernels.
    pub(super) kernel: usize,
    pub(super) symbol: Arc<str>,
    pub(super) is_collective: bool,
    pub(super) agent: u16,
    pub(super) grid: [u32; 3],
    pub(super) submitted_ns: u64,
    pub(super) site: Option<Arc<Line>>,
}

/// Where one thread is.
#[derive(Clone, Default)]
pub struct ThreadRow {
    /// An index into the overview's processes.
    pub process: usize,
    pub thread: u32,
    /// Its open ranges, the outermost first.
    pub ranges: Vec<String>,
    /// The calls that it has not left, likewise.
    pub calls: Vec<OpenCall>,
}

#[derive(Clone)]
pub struct OpenCall {
    pub name: String,
    /// It has been seen in the call for this long.
    pub for_ns: u64,
    pub(super) is_rccls: bool,
    pub(super) correlation: u64,
}

impl Ending {
    /// With what needs no record. `cut_ns` is the process's own time. `returned` are the calls that
    /// ended between its last heartbeat and its death.
    pub(super) fn of(
        selected: &Selected<'_>,
        cut_ns: u64,
        ranges: OpenRanges,
        returned: &[u64],
    ) -> Self {
        let process = &selected.process;
        let (first_ns, last_ns) = process.time_range_ns().unwrap_or_default();
        let heartbeat = process.heartbeat();
        let alive_ns = last_ns.max(heartbeat.map_or(0, |it| it.at_ns));
        let due_ns = last_ns.max(heartbeat.map_or(0, |it| it.next_ns));
        // Between windows a process gives no sign of life.
        let is_closed =
            process.windows().is_some_and(|all| all.last().is_none_or(|it| it.end_ns.is_some()));
        let was_switched_off = was_switched_off(process);
        let ended_by_ns = match process.status() {
            Status::Running | Status::Snapshot | Status::Unreadable => None,
            _ if is_closed || was_switched_off => None,
            _ => Some(selected.job_ns(due_ns.saturating_add(MAX_SILENCE_NS))),
        };
        let (opened_ns, _) = window_around(process, u64::MAX);
        let doubt = if was_switched_off {
            Some("had its tracing switched off")
        } else if has_lost_records(process) {
            Some("has lost records")
        } else if is_closed || process.is_dormant() {
            Some("was not being recorded")
        } else {
            None
        };

        let mut threads = ranges.into_threads(opened_ns);
        let listed =
            heartbeat.iter().filter(|it| it.at_ns <= cut_ns && !is_closed).flat_map(|it| &it.calls);
        for call in listed.filter(|call| !returned.contains(&call.correlation)) {
            let info = process.catalog().kind(call.kind);
            let operation = info.and_then(|it| it.operations.get(usize::from(call.operation)));
            threads.entry(call.thread).or_default().calls.push(OpenCall {
                name: operation.map_or("<unknown function>", |it| &it.name).into(),
                for_ns: alive_ns.min(cut_ns).saturating_sub(call.seen_ns),
                is_rccls: call.kind == Kind::RCCL_API,
                correlation: call.correlation,
            });
        }
        if was_switched_off {
            threads.clear();
        }
        let threads = threads.into_iter().take(MAX_THREADS);
        let recorded_from_ns =
            if process.is_trimmed() { first_ns.max(opened_ns) } else { opened_ns };
        Self {
            began_ns: selected.job_ns(first_ns),
            alive_ns: selected.job_ns(alive_ns.min(cut_ns)),
            ended_by_ns,
            has_exited: process.status() == Status::Exited,
            threads: threads.map(|(thread, row)| ThreadRow { thread, ..row }).collect(),
            recorded_from_ns: if recorded_from_ns == 0 {
                0
            } else {
                selected.job_ns(recorded_from_ns)
            },
            doubt,
            was_switched_off,
            ..Self::default()
        }
    }

    /// One of its times, without its host's error.
    pub(super) fn corrected(&self, ns: u64) -> u64 {
        ns.saturating_add_signed(self.clock_error_ns.saturating_neg())
    }

    /// An RCCL call that one of its threads has not left.
    pub(super) fn rccl_call(&self) -> Option<&OpenCall> {
        let calls = self.threads.iter().flat_map(|row| &row.calls).filter(|call| call.is_rccls);
        calls.max_by_key(|call| call.for_ns)
    }

    /// Since when it has had work in flight. After a drop a kernel may only seem to be, so then a
    /// thread must be waiting too.
    pub(super) fn in_flight_since_ns(&self) -> Option<u64> {
        let is_sure = self.doubt.is_none() || self.threads.iter().any(|row| !row.calls.is_empty());
        let kernels = self.fronts.iter().filter(|_| is_sure).map(|front| front.submitted_ns);
        let call = self.rccl_call().map(|call| self.alive_ns.saturating_sub(call.for_ns));
        kernels.chain(call).min()
    }
}

/// The pushed ranges that are open at one moment.
pub(in crate::report) struct OpenRanges {
    at_ns: u64,
    /// By thread: each range's start, id and name.
    by_thread: BTreeMap<u32, Vec<(u64, u64, String)>>,
}

impl OpenRanges {
    pub(super) fn at(at_ns: u64) -> Self {
        Self { at_ns, by_thread: BTreeMap::new() }
    }

    #[inline]
    pub(in crate::report) fn add(&mut self, range: &Range) {
        if range.end_ns.is_none_or(|end_ns| end_ns > self.at_ns)
            && let Some(start_ns) = range.start_ns.filter(|&ns| range.pushed && ns <= self.at_ns)
        {
            let open = self.by_thread.entry(range.thread).or_default();
            open.push((start_ns, range.id, shortened(&range.text, NAME_COLUMNS)));
            open.sort_unstable();
            open.drain(..open.len().saturating_sub(MAX_DEPTH));
        }
    }

    /// One from before the last window may have been closed unseen.
    fn into_threads(self, opened_ns: u64) -> BTreeMap<u32, ThreadRow> {
        let mut threads = BTreeMap::<u32, ThreadRow>::new();
        for (thread, open) in self.by_thread {
            for (_, _, name) in open.into_iter().filter(|(start_ns, ..)| *start_ns >= opened_ns) {
                threads.entry(thread).or_default().ranges.push(name);
            }
        }
        threads
    }
}

/// What an unfinished kernel is doing.
#[derive(Clone, Copy)]
pub(in crate::report) struct Standing {
    pub(in crate::report) state: KernelState,
    /// The index, among its process's unfinished kernels, of the one that it waits behind.
    pub(in crate::report) behind: Option<usize>,
    pub(in crate::report) for_ns: u64,
}
