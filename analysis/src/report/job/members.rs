//! Communicators and their members. A *member* is one rank of one communicator, in one process.

use super::lateness::Lateness;
use crate::overview::Overview;
use crate::text::{counted, ranks_in_words};
use crate::ties::Transfer;
use ringtrace_trace::operations::collective::{ALL_TO_ALL_V, RECV, SEND};
use ringtrace_trace::raw::wire;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// What is kept of a member's last transfers: the latest that are over, and the earliest that are not.
const MAX_OVER: usize = 32;
const MAX_PENDING: usize = 256;

/// A larger communicator is damage, and its missing ranks are not listed.
pub(super) const MAX_RANKS: u32 = 1 << 20;

/// Transfers of one *series* are numbered together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Series {
    Collectives,
    /// From one rank to another, which calls them sends and receives.
    Between(u32, u32),
}

/// What the ranks of a transfer must agree on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Signature {
    /// `SEND` for a receive too.
    pub(super) operation: u16,
    /// 0 where each rank has its own.
    pub(super) bytes: u64,
    /// `None` for a send or a receive, which only moves bytes.
    pub(super) data_type: Option<u32>,
    pub(super) root: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Finished,
    /// The call that launches it has not returned.
    InCall,
    /// With its kernel's index among its process's unfinished ones.
    Unfinished(usize),
    /// It has no kernel in the trace.
    Unknown,
}

/// A transfer, as one member launched it.
#[derive(Clone, Copy)]
pub(super) struct Launched {
    pub(super) series: Series,
    pub(super) sequence: u64,
    pub(super) operation: u16,
    pub(super) bytes: u64,
    pub(super) signature: Signature,
    pub(super) progress: Progress,
    pub(super) thread: u32,
    /// On the common clock.
    pub(super) at_ns: u64,
}

impl Launched {
    pub(super) fn of(transfer: &Transfer, at_ns: u64, progress: Progress) -> Self {
        let Transfer { fields, operation, thread, .. } = *transfer;
        let wire::Collective { sequence, bytes, comm_rank, peer, data_type, .. } = fields;
        let series = match operation {
            SEND => Series::Between(comm_rank, peer as u32),
            RECV => Series::Between(peer as u32, comm_rank),
            _ => Series::Collectives,
        };
        let signature = match series {
            Series::Between(..) => {
                Signature { operation: SEND, bytes, data_type: None, root: None }
            }
            Series::Collectives => Signature {
                operation,
                bytes: if operation == ALL_TO_ALL_V { 0 } else { bytes },
                data_type: Some(data_type),
                root: u32::try_from(peer).ok(),
            },
        };
        Self { series, sequence, operation, bytes, signature, progress, thread, at_ns }
    }
}

pub(super) struct Communicator {
    pub(super) size: u32,
    /// By rank, indices of members.
    pub(super) members: BTreeMap<u32, usize>,
    /// Its ranks cannot be told from those of others like it.
    pub(super) is_unmatched: bool,
}

pub(super) struct Member {
    pub(super) process: usize,
    pub(super) communicator: usize,
    pub(super) comm_rank: u32,
    /// Its rank in the job, once all have been read.
    pub(super) rank: u32,
    /// Its process has other ranks too.
    pub(super) has_siblings: bool,
    /// The id of its GPU, or 0.
    pub(super) agent: u16,
    /// The number and the time of its last launch in each series.
    pub(super) latest: FxHashMap<Series, (u64, u64)>,
    /// The thread of its last launch.
    pub(super) last_thread: Option<u32>,
    pub(super) pending: Vec<Launched>,
    over: VecDeque<Launched>,
    pub(super) lateness: Lateness,
}

impl Member {
    pub(super) fn add(&mut self, launched: Launched) {
        self.last_thread = Some(launched.thread);
        let latest = self.latest.entry(launched.series).or_default();
        *latest = (launched.sequence, launched.at_ns).max(*latest);
        if matches!(launched.progress, Progress::Finished | Progress::Unknown) {
            if self.over.len() == MAX_OVER {
                self.over.pop_front();
            }
            self.over.push_back(launched);
        } else if self.pending.len() < MAX_PENDING {
            self.pending.push(launched);
        }
    }

    /// One of its last transfers.
    pub(super) fn recall(&self, series: Series, sequence: u64) -> Option<&Launched> {
        self.pending
            .iter()
            .chain(&self.over)
            .find(|it| (it.series, it.sequence) == (series, sequence))
    }
}

#[derive(Default)]
pub(super) struct Members {
    pub(super) all: Vec<Member>,
    pub(super) communicators: Vec<Communicator>,
    /// By id and size. A job that is started again may use an id again.
    by_id: FxHashMap<(u64, u32), Vec<usize>>,
    /// The process that is being read, its rank, and its members by id and rank.
    process: usize,
    process_rank: Option<u32>,
    own: FxHashMap<(u64, u32), usize>,
}

impl Members {
    pub(super) fn start_process(&mut self, process: usize, rank: Option<u32>) {
        self.process = process;
        self.process_rank = rank;
        self.own.clear();
    }

    /// The index of one of the current process's members.
    pub(super) fn find(&mut self, id: u64, comm_rank: u32, size: u32) -> usize {
        if let Some(&member) = self.own.get(&(id, comm_rank)) {
            return member;
        }
        // Without an id in common, ranks belong together only if they are the job's first `size`.
        let is_unmatched = id < wire::Communicator::SHARED && self.process_rank != Some(comm_rank);
        let mut none = Vec::new();
        let alike =
            if is_unmatched { &mut none } else { self.by_id.entry((id, size)).or_default() };
        let lacks_rank =
            |&&index: &&usize| !self.communicators[index].members.contains_key(&comm_rank);
        let communicator =
            alike.iter().find(lacks_rank).copied().unwrap_or(self.communicators.len());
        if communicator == self.communicators.len() {
            alike.push(communicator);
            self.communicators.push(Communicator { size, members: BTreeMap::new(), is_unmatched });
        }
        let member = self.all.len();
        self.communicators[communicator].members.insert(comm_rank, member);
        self.own.insert((id, comm_rank), member);
        self.all.push(Member {
            process: self.process,
            communicator,
            comm_rank,
            rank: comm_rank,
            has_siblings: false,
            agent: 0,
            latest: FxHashMap::default(),
            last_thread: None,
            pending: Vec::new(),
            over: VecDeque::new(),
            lateness: Lateness::default(),
        });
        member
    }

    /// A rank is its launcher's number for the process. Without one, or where a process drives
    /// several ranks, it is that of the same GPU in the largest communicator.
    pub(super) fn name_ranks(&mut self, overview: &Overview) {
        for own in self.all.chunk_by_mut(|a, b| a.process == b.process) {
            let distinct: BTreeSet<_> = own.iter().map(|it| it.communicator).collect();
            let has_siblings = distinct.len() < own.len();
            let gpu = |member: &Member| if has_siblings { member.agent } else { 0 };
            let mut largest = BTreeMap::new();
            for member in own.iter() {
                let candidate = (self.communicators[member.communicator].size, member.comm_rank);
                let best = largest.entry(gpu(member)).or_insert(candidate);
                if candidate.0 > best.0 {
                    *best = candidate;
                }
            }
            let given = overview.processes[own[0].process].0.rank.filter(|_| !has_siblings);
            for member in own {
                member.has_siblings = has_siblings;
                if !has_siblings || member.agent != 0 {
                    member.rank = given.unwrap_or(largest[&gpu(member)].1);
                }
            }
        }
    }

    /// Whether a communicator's ranks are those of the job, as far as the trace shows.
    pub(super) fn has_jobs_ranks(&self, communicator: &Communicator) -> bool {
        !communicator.is_unmatched
            && communicator.members.iter().all(|(&rank, &member)| self.all[member].rank == rank)
    }

    /// What keeps transfers from being matched.
    pub(super) fn notes(&self) -> Vec<String> {
        let is_used = |it: &&Communicator| {
            it.size > 1 && it.members.values().any(|&member| !self.all[member].latest.is_empty())
        };
        let used = || self.communicators.iter().filter(is_used);
        let mut notes = Vec::new();
        let lacking = used().filter(|it| !it.is_unmatched && it.members.len() < it.size as usize);
        if let Some(largest) = lacking.max_by_key(|it| it.size) {
            let missing =
                (0..largest.size.min(MAX_RANKS)).filter(|it| !largest.members.contains_key(it));
            notes.push(format!(
                "nothing was read of {} of a communicator of {}, so who came last in its collectives is not known",
                ranks_in_words(&missing.collect()),
                largest.size
            ));
        }
        let unmatched = used().filter(|it| it.is_unmatched).count() as u64;
        if unmatched != 0 {
            notes.push(format!(
                "the creation of {} was not seen, so those collectives are not matched across ranks",
                counted(unmatched, "rank's communicator")
            ));
        }
        notes
    }
}
