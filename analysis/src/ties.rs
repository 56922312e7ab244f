//! Tying one process's transfers to their kernels. A *transfer* is a collective, send or receive.
//!
//! The transfers of one *launch* have one thread and one correlation id. Their kernels are those
//! that the thread launched during that call.

use crate::intervals::Interval;
use ringtrace_trace::raw::wire;
use ringtrace_trace::{Kind, Record, View};
use rustc_hash::FxHashMap;

/// Records wait until there are this many, since a kernel's comes from another ring than its
/// transfer's. The earlier half is then tied.
const MAX_WAITING: usize = 1 << 18;

/// RCCL's results for a call that it has accepted. With the second, another thread launches it.
const SUCCESS: i64 = 0;
const IN_PROGRESS: i64 = 7;

/// Times are the process's own.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) fields: wire::Collective,
    pub(crate) operation: u16,
    pub(crate) thread: u32,
    pub(crate) correlation: u64,
    pub(crate) at_ns: u64,
}

/// A kernel whose name is that of a collective. `id` is the caller's own name for it.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<Id> {
    pub(crate) id: Id,
    pub(crate) submitted_ns: u64,
    pub(crate) thread: u32,
    pub(crate) stream: u32,
    pub(crate) graph: u32,
    pub(crate) graph_node: u32,
    /// Its name is one of RCCL's own, and not that of another library's collective.
    pub(crate) is_rccls: bool,
}

/// Transfers, all of one rank of one communicator, and the kernels that they share. There are none
/// if the call has not launched them, the trace lacks them, or their order in a graph is unknown.
pub(crate) struct Tie<'a, Id> {
    pub(crate) transfers: &'a [Transfer],
    pub(crate) kernels: &'a [Candidate<Id>],
    /// That of the RCCL call, if the trace has its return.
    pub(crate) returned_ns: Option<u64>,
}

pub(crate) struct Ties<Id> {
    transfers: Vec<Transfer>,
    kernels: Vec<Candidate<Id>>,
    /// By correlation id, the end and the result of each call that launched transfers.
    calls: FxHashMap<u64, Option<(u64, i64)>>,
}

impl<Id> Default for Ties<Id> {
    fn default() -> Self {
        Self { transfers: Vec::new(), kernels: Vec::new(), calls: FxHashMap::default() }
    }
}

impl<Id: Copy> Ties<Id> {
    /// Takes note of a record of any kind but a kernel's.
    pub(crate) fn add_record(&mut self, record: &Record<'_>) {
        if record.kind() == Kind::COLLECTIVE {
            let mut fields = wire::Collective::default();
            let known = record.payload().len().min(size_of_val(&fields));
            bytemuck::bytes_of_mut(&mut fields)[..known]
                .copy_from_slice(&record.payload()[..known]);
            let (thread, correlation) = (record.thread(), record.correlation());
            let (operation, at_ns) = (record.operation(), record.times().start_ns);
            self.transfers.push(Transfer { fields, operation, thread, correlation, at_ns });
            self.calls.entry(correlation).or_default();
        } else if record.kind() == Kind::RCCL_API
            && let Some(outcome) = self.calls.get_mut(&record.correlation())
            && let View::Call(call) = record.view()
        {
            *outcome = Some((record.times().end_ns, call.result.unwrap_or(SUCCESS)));
        }
    }

    pub(crate) fn add_kernel(&mut self, kernel: Candidate<Id>) {
        self.kernels.push(kernel);
    }

    /// Ties the earliest, if too many are waiting.
    pub(crate) fn limit_memory(&mut self, visit: impl FnMut(Tie<'_, Id>)) {
        if self.transfers.len().max(self.kernels.len()) < MAX_WAITING {
            return;
        }
        let mut times: Vec<_> = match self.transfers.len() {
            MAX_WAITING.. => self.transfers.iter().map(|it| it.at_ns).collect(),
            _ => self.kernels.iter().map(|it| it.submitted_ns).collect(),
        };
        let middle = times.len() / 2;
        self.tie_until(*times.select_nth_unstable(middle).1, visit);
    }

    /// Ties the rest. Transfers that RCCL refused are left out.
    pub(crate) fn finish(mut self, visit: impl FnMut(Tie<'_, Id>)) {
        self.tie_until(u64::MAX, visit);
    }

    fn tie_until(&mut self, until_ns: u64, mut visit: impl FnMut(Tie<'_, Id>)) {
        self.transfers.sort_by_key(|it| (it.thread, it.at_ns, it.correlation));
        self.kernels.sort_by_key(|it| (it.thread, it.submitted_ns, it.graph_node));
        let mut by_stream = None;
        let mut own = Vec::new();
        let is_one_launch =
            |a: &Transfer, b: &Transfer| (a.thread, a.correlation) == (b.thread, b.correlation);
        let mut launches = self.transfers.chunk_by_mut(is_one_launch).peekable();
        while let Some(launch) = launches.next() {
            let Transfer { thread, correlation, at_ns, fields, .. } = launch[0];
            if at_ns > until_ns {
                continue;
            }
            let next = launches.peek().map(|next| &next[0]).filter(|next| next.thread == thread);
            let next_ns = next.map_or(u64::MAX, |next| next.at_ns.saturating_sub(1));
            let outcome = self.calls.remove(&correlation).flatten();
            own.clear();
            match outcome {
                Some((_, IN_PROGRESS)) => {
                    let kernels = by_stream.get_or_insert_with(|| {
                        let mut kernels = self.kernels.clone();
                        kernels.sort_by_key(|it| (it.stream, it.submitted_ns));
                        kernels
                    });
                    own.extend(between(kernels, |it| it.stream, fields.stream, (at_ns, next_ns)));
                }
                Some((_, SUCCESS)) | None => {
                    let end_ns = outcome.map_or(next_ns, |(end_ns, _)| end_ns);
                    own.extend(between(&self.kernels, |it| it.thread, thread, (at_ns, end_ns)));
                }
                Some(_) => continue,
            }
            own.retain(|kernel: &Candidate<Id>| kernel.graph == fields.graph);
            let returned_ns = outcome.map(|(end_ns, _)| end_ns);
            if fields.graph == 0 {
                tie_call(launch, &own, returned_ns, &mut visit);
            } else {
                own.retain(|kernel| kernel.is_rccls);
                own.sort_by_key(|kernel| kernel.graph_node);
                tie_replay(launch, &own, &mut visit);
            }
        }
        self.transfers.retain(|it| it.at_ns > until_ns);
        self.kernels.retain(|it| it.submitted_ns > until_ns);
    }
}

/// Of kernels that are sorted by `key` and then by their launch.
fn between<Id>(
    kernels: &[Candidate<Id>],
    key: impl Fn(&Candidate<Id>) -> u32,
    wanted: u32,
    (from_ns, to_ns): Interval,
) -> &[Candidate<Id>] {
    let rest =
        &kernels[kernels.partition_point(|it| (key(it), it.submitted_ns) < (wanted, from_ns))..];
    let count = rest.iter().take_while(|it| key(it) == wanted && it.submitted_ns <= to_ns).count();
    &rest[..count]
}

fn member_of(transfer: &Transfer) -> (u64, u32) {
    (transfer.fields.communicator, transfer.fields.comm_rank)
}

/// A group over several communicators has kernels for each, on one of that one's streams.
fn tie_call<Id: Copy>(
    launch: &mut [Transfer],
    kernels: &[Candidate<Id>],
    returned_ns: Option<u64>,
    visit: &mut impl FnMut(Tie<'_, Id>),
) {
    launch.sort_by_key(member_of);
    for transfers in launch.chunk_by(|a, b| member_of(a) == member_of(b)) {
        if transfers.len() == launch.len() {
            return visit(Tie { transfers, kernels, returned_ns });
        }
        let is_own =
            |it: &&Candidate<Id>| transfers.iter().any(|own| own.fields.stream == it.stream);
        let kernels: Vec<_> = kernels.iter().filter(is_own).copied().collect();
        visit(Tie { transfers, kernels: &kernels, returned_ns });
    }
}

fn tie_replay<Id>(
    launch: &[Transfer],
    kernels: &[Candidate<Id>],
    visit: &mut impl FnMut(Tie<'_, Id>),
) {
    let number = |transfer: &Transfer| transfer.fields.graph_kernel as usize;
    let is_as_captured = launch.iter().map(number).max() == Some(kernels.len());
    for transfers in launch.chunk_by(|a, b| (number(a), member_of(a)) == (number(b), member_of(b)))
    {
        let kernels = match number(&transfers[0]) {
            own @ 1.. if is_as_captured => &kernels[own - 1..own],
            _ => &[],
        };
        visit(Tie { transfers, kernels, returned_ns: None });
    }
}
