//! For each collective that ranks wait in, what keeps the others from it.

use super::Job;
use super::ending::{Ending, Front};
use super::members::{Launched, MAX_RANKS, Member, Progress, Series, Signature};
use super::sentence::{self, operation_name, transfer_name};
use crate::overview::traces;
use crate::report::Summary;
use crate::schema::{HangCause, Line};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Who {
    Rank(u32),
    /// A process that has no rank, by its PID.
    Process(u32),
    /// A rank of a communicator whose ranks are not the job's.
    Peer(u32),
}

impl Who {
    pub(super) fn rank(self) -> Option<u32> {
        if let Self::Rank(rank) = self { Some(rank) } else { None }
    }
}

/// Why a rank is not where the others wait for it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// `how` is such as `exited`, and `place` is as below.
    Died {
        how: &'static str,
        place: Option<String>,
    },
    /// It has launched something else, such as `Broadcast of 4 kB`, in place of `instead_of`.
    Disagrees {
        launched: String,
        instead_of: String,
    },
    /// In this kernel.
    Stuck(String),
    /// With where it is, such as `step > save_checkpoint`.
    NeverLaunched(Option<String>),
    /// It waits in another collective.
    Elsewhere,
    /// The trace cannot tell, because it, for example, `has lost records`.
    Doubtful(&'static str),
    Missing,
}

pub(super) struct Finding {
    pub(super) who: Who,
    pub(super) reason: Reason,
    pub(super) is_to_blame: bool,
}

impl Reason {
    /// Whether the kernel that the rank is in is the trouble.
    pub(super) fn is_in_kernel(&self) -> bool {
        matches!(self, Self::Stuck(_) | Self::Disagrees { .. })
    }

    fn cause(&self) -> Option<HangCause> {
        match self {
            Self::Died { .. } => Some(HangCause::Died),
            Self::Disagrees { .. } => Some(HangCause::Disagreement),
            Self::Stuck(_) => Some(HangCause::StuckKernel),
            Self::NeverLaunched(_) => Some(HangCause::NeverLaunched),
            Self::Elsewhere | Self::Doubtful(_) | Self::Missing => None,
        }
    }
}

/// A collective that some ranks are in.
#[derive(Default)]
pub(super) struct Wait {
    /// Such as `AllReduce 7`, or a kernel's name.
    pub(super) name: String,
    pub(super) operation: Option<String>,
    pub(super) sequence: Option<u64>,
    pub(super) inside: BTreeSet<Who>,
    pub(super) findings: Vec<Finding>,
    /// By rank, the line that launched the kernel which it is in.
    pub(super) sites: BTreeMap<Who, Arc<Line>>,
}

impl Wait {
    pub(super) fn cause(&self) -> Option<HangCause> {
        self.findings.iter().map(|finding| &finding.reason).min()?.cause()
    }

    /// Whether all the ranks that it lacks are waiting themselves.
    pub(super) fn is_for_other_waits(&self) -> bool {
        !self.findings.is_empty() && self.findings.iter().all(|it| it.reason == Reason::Elsewhere)
    }

    /// The line that all these ranks are at, if they are at one.
    pub(super) fn site_of(&self, all: impl IntoIterator<Item = Who>) -> Option<&Line> {
        let mut sites = all.into_iter().map(|who| self.sites.get(&who));
        let first = sites.next()??;
        sites.all(|site| site == Some(first)).then_some(first)
    }

    fn add_site(&mut self, who: Who, front: Option<&Front>) {
        if let Some(Front { site: Some(site), .. }) = front {
            self.sites.insert(who, Arc::clone(site));
        }
    }

    fn add(&mut self, who: Who, reason: Reason) {
        self.findings.push(Finding { who, is_to_blame: reason.cause().is_some(), reason });
    }

    /// Sets apart the ranks that have not launched what most have, and returns that. If there is no
    /// majority, nothing shows which of them are wrong.
    fn compare<T: Ord + Copy>(
        &mut self,
        launches: &[(Who, T)],
        describe: impl Fn(T, T) -> String,
    ) -> Option<T> {
        let mut counts = BTreeMap::<T, usize>::new();
        for &(_, launch) in launches {
            *counts.entry(launch).or_default() += 1;
        }
        let (&usual, &count) = counts.iter().rev().max_by_key(|(_, count)| **count)?;
        for &(who, launch) in launches.iter().filter(|(_, launch)| *launch != usual) {
            self.inside.remove(&who);
            let reason = Reason::Disagrees {
                launched: describe(launch, usual),
                instead_of: describe(usual, launch),
            };
            self.findings.push(Finding { who, reason, is_to_blame: 2 * count > launches.len() });
        }
        Some(usual)
    }
}

/// A stalled job. Its times are corrected.
pub(super) struct Case<'a> {
    pub(super) job: &'a Job,
    pub(super) summary: &'a Summary,
    /// By rank, its process.
    pub(super) ranks: BTreeMap<u32, usize>,
    pub(super) since_ns: u64,
    pub(super) stalled_ns: u64,
}

impl Case<'_> {
    /// Those that RCCL's records show.
    pub(super) fn recorded_waits(&self) -> Vec<Wait> {
        let members = &self.job.members;
        let mut transfers = BTreeMap::new();
        let mut joins = BTreeSet::new();
        for own in members.all.chunk_by(|a, b| a.process == b.process) {
            let ending = &self.job.endings[own[0].process];
            if self.death(own[0].process, None).is_some() || ending.in_flight_since_ns().is_none() {
                continue;
            }
            for member in
                own.iter().filter(|it| !members.communicators[it.communicator].is_unmatched)
            {
                for launched in member.pending.iter().filter(|it| self.is_inside(member, it)) {
                    transfers.insert(
                        (member.communicator, launched.series, launched.sequence),
                        launched.operation,
                    );
                }
            }
            if ending.rccl_call().is_some_and(|call| call.name.starts_with("ncclCommInitRank")) {
                joins.insert(own[own.len() - 1].communicator);
            }
        }
        let transfers =
            transfers.into_iter().map(|(key, operation)| self.transfer_wait(key, operation));
        transfers
            .chain(joins.into_iter().map(|communicator| self.join_wait(communicator)))
            .collect()
    }

    fn front_of(&self, member: &Member) -> Option<&Front> {
        let fronts = self.job.endings[member.process].fronts.iter();
        fronts
            .filter(|it| !member.has_siblings || it.agent == member.agent)
            .min_by_key(|it| it.submitted_ns)
    }

    /// Whether nothing of the member's own keeps it from this transfer.
    fn is_inside(&self, member: &Member, launched: &Launched) -> bool {
        match (launched.progress, self.front_of(member)) {
            (Progress::Unfinished(kernel), Some(front)) => front.kernel == kernel,
            (Progress::InCall, None) => true,
            _ => false,
        }
    }

    fn transfer_wait(
        &self,
        (index, series, sequence): (usize, Series, u64),
        operation: u16,
    ) -> Wait {
        let communicator = &self.job.members.communicators[index];
        let ranks: Vec<_> = match series {
            Series::Collectives => (0..communicator.size.min(MAX_RANKS)).collect(),
            Series::Between(from, to) => vec![from, to],
        };
        let has_jobs_ranks = self.job.members.has_jobs_ranks(communicator);
        let mut wait = Wait { sequence: Some(sequence), ..Wait::default() };
        let mut launches = Vec::new();
        for rank in ranks {
            let Some(member) = communicator.members.get(&rank).map(|&it| &self.job.members.all[it])
            else {
                self.add_non_member(&mut wait, rank, has_jobs_ranks);
                continue;
            };
            let (who, ending) = (Who::Rank(member.rank), &self.job.endings[member.process]);
            let launched = member.recall(series, sequence);
            launches.extend(launched.map(|it| (who, it.signature)));
            let (latest, latest_ns) = member.latest.get(&series).copied().unwrap_or_default();
            let is_past = match launched {
                Some(launched) => launched.progress == Progress::Finished,
                None => {
                    latest > sequence
                        && member
                            .pending
                            .iter()
                            .all(|it| it.series != series || it.sequence > sequence)
                }
            };
            let thread = member.last_thread;
            wait.add_site(who, self.front_of(member));
            if is_past {
                continue;
            } else if let Some(reason) = self.death(member.process, thread) {
                wait.add(who, reason);
            } else if launched.is_some_and(|it| self.is_inside(member, it)) {
                wait.inside.insert(who);
            } else if let Some(reason) =
                own_obstacle(ending, self.front_of(member), member.has_siblings)
            {
                wait.add(who, reason);
            } else if latest >= sequence {
                wait.add(
                    who,
                    Reason::Doubtful("has launched it, but has no kernel of it in the trace"),
                );
            } else {
                wait.add(
                    who,
                    self.absence(member.process, thread, latest_ns >= ending.recorded_from_ns),
                );
            }
        }
        let usual = wait.compare(&launches, sentence::signature);
        let operation = match usual {
            Some(Signature { operation, .. }) if series == Series::Collectives => operation,
            _ => operation,
        };
        wait.name = transfer_name(operation, series, sequence);
        wait.operation = Some(operation_name(operation).into());
        wait
    }

    fn join_wait(&self, index: usize) -> Wait {
        let communicator = &self.job.members.communicators[index];
        let has_jobs_ranks = self.job.members.has_jobs_ranks(communicator);
        let name = "ncclCommInitRank";
        let mut wait = Wait { name: name.into(), operation: Some(name.into()), ..Wait::default() };
        for rank in 0..communicator.size.min(MAX_RANKS) {
            match communicator.members.get(&rank).map(|&it| &self.job.members.all[it]) {
                Some(member) => match self.death(member.process, None) {
                    Some(reason) => wait.add(Who::Rank(member.rank), reason),
                    None => _ = wait.inside.insert(Who::Rank(member.rank)),
                },
                None => self.add_non_member(&mut wait, rank, has_jobs_ranks),
            }
        }
        wait
    }

    /// A rank that has no record in a communicator. Only the job's own numbers can say who it is.
    fn add_non_member(&self, wait: &mut Wait, rank: u32, has_jobs_ranks: bool) {
        if !has_jobs_ranks {
            return wait.add(Who::Peer(rank), Reason::Missing);
        }
        let Some(&process) = self.ranks.get(&rank) else {
            return wait.add(Who::Rank(rank), Reason::Missing);
        };
        let ending = &self.job.endings[process];
        wait.add_site(Who::Rank(rank), oldest_front(ending));
        let traces_rccl = traces(self.summary.process(process), "rccl");
        let reason =
            self.death(process, None).or_else(|| own_obstacle(ending, oldest_front(ending), false));
        let is_known = traces_rccl && ending.recorded_from_ns == 0;
        wait.add(Who::Rank(rank), reason.unwrap_or_else(|| self.absence(process, None, is_known)));
    }

    /// Without RCCL's records, kernels' names must tell who waits. Nothing says which ranks belong
    /// together, so all are taken to, but for those whose counts of collectives show otherwise.
    pub(super) fn wait_by_kernels(&self) -> Wait {
        let endings = &self.job.endings;
        let unranked = (0..endings.len()).filter(|&it| self.summary.process(it).rank.is_none());
        let at_work = unranked.filter(|&it| {
            endings[it].collective_kernels != 0 || endings[it].in_flight_since_ns().is_some()
        });
        let all: Vec<_> = self.ranks.values().copied().chain(at_work).collect();
        let is_waiting = |&process: &usize| {
            let in_call = endings[process].rccl_call().is_some();
            self.death(process, None).is_none()
                && oldest_front(&endings[process]).map_or(in_call, |it| it.is_collective)
        };
        let (waiting, others): (Vec<_>, Vec<_>) = all.iter().copied().partition(is_waiting);
        let counts: BTreeSet<_> =
            waiting.iter().map(|&it| endings[it].collective_kernels).collect();
        let are_counts_whole =
            all.iter().all(|&it| endings[it].recorded_from_ns == 0 && endings[it].doubt.is_none());

        let mut wait =
            Wait { inside: waiting.iter().map(|&it| self.who(it)).collect(), ..Wait::default() };
        for (process, ending) in endings.iter().enumerate() {
            wait.add_site(self.who(process), oldest_front(ending));
        }
        // With nobody in a collective, any process may be the one whose kernel is stuck.
        for process in if waiting.is_empty() { (0..endings.len()).collect() } else { others } {
            let (who, ending) = (self.who(process), &endings[process]);
            let death = self.death(process, None);
            let obstacle =
                own_obstacle(ending, oldest_front(ending), true).filter(|_| death.is_none());
            let count = ending.collective_kernels;
            let is_apart = counts.last().is_none_or(|&most| {
                are_counts_whole && (count > most || (count == 0 && !counts.contains(&0)))
            });
            if let Some(reason) = obstacle {
                wait.add(who, reason);
            } else if !is_apart {
                let traces_kernels = traces(self.summary.process(process), "kernel");
                let is_known =
                    ending.kernels != 0 || (traces_kernels && ending.recorded_from_ns == 0);
                wait.add(who, death.unwrap_or_else(|| self.absence(process, None, is_known)));
            }
        }

        let shape = |&process: &usize| {
            oldest_front(&endings[process]).map(|it| (self.who(process), (&*it.symbol, it.grid)))
        };
        let shapes: Vec<_> = waiting.iter().filter_map(shape).collect();
        let mut compared = Wait::default();
        let usual = compared.compare(&shapes, sentence::shape);
        let is_in_step = are_counts_whole && counts.len() == 1 && wait.findings.is_empty();
        if is_in_step && compared.findings.iter().all(|finding| finding.is_to_blame) {
            wait.compare(&shapes, sentence::shape);
        }
        let call =
            waiting.iter().find_map(|&it| endings[it].rccl_call()).map(|call| call.name.clone());
        wait.name = match usual {
            Some((symbol, _))
                if shapes.iter().all(|(who, it)| it.0 == symbol || !wait.inside.contains(who)) =>
            {
                sentence::kernel(symbol)
            }
            Some(_) => "collectives".into(),
            None => call.unwrap_or_default(),
        };
        // The others may be waiting for a rank whose files are not here.
        let last_rank = self.ranks.keys().next_back().map_or(0, |&last| last.min(MAX_RANKS));
        for rank in
            (0..last_rank).filter(|rank| !waiting.is_empty() && !self.ranks.contains_key(rank))
        {
            wait.add(Who::Rank(rank), Reason::Missing);
        }
        wait
    }

    fn who(&self, process: usize) -> Who {
        let info = self.summary.process(process);
        info.rank.map_or(Who::Process(info.pid), Who::Rank)
    }

    /// For one that ended as the stall began. One that ends later is being torn down with the job.
    fn death(&self, process: usize, thread: Option<u32>) -> Option<Reason> {
        let ending = &self.job.endings[process];
        let is_gone =
            ending.corrected(ending.ended_by_ns?) < self.since_ns.saturating_add(self.stalled_ns);
        let early_ns = self.since_ns.saturating_add(self.job.stall_ns.min(self.stalled_ns / 2));
        let how = match (ending.has_fault, ending.has_exited) {
            (true, _) => "died of a GPU fault",
            (_, true) => "exited",
            _ => "died",
        };
        if !is_gone || ending.corrected(ending.alive_ns) >= early_ns {
            return None;
        }
        Some(Reason::Died { how, place: self.place(process, thread) })
    }

    /// For a live rank with nothing in flight. `is_known` if its launch would be in the trace.
    fn absence(&self, process: usize, thread: Option<u32>, is_known: bool) -> Reason {
        match self.job.endings[process].doubt {
            Some(doubt) => Reason::Doubtful(doubt),
            None if is_known => Reason::NeverLaunched(self.place(process, thread)),
            None => Reason::Doubtful("may have launched it unrecorded"),
        }
    }

    /// Where the thread is that launches its collectives, or else its main thread, or else any.
    fn place(&self, process: usize, thread: Option<u32>) -> Option<String> {
        let threads = &self.job.endings[process].threads;
        let mut preferred = thread.into_iter().chain([self.summary.process(process).pid]);
        let row = preferred.find_map(|id| threads.iter().find(|row| row.thread == id));
        Some(sentence::place(row.or(threads.first())?))
    }
}

fn oldest_front(ending: &Ending) -> Option<&Front> {
    ending.fronts.iter().min_by_key(|front| front.submitted_ns)
}

/// What a process is busy with in place of a collective. `by_kernels_only` if its calls say nothing
/// of this rank.
fn own_obstacle(ending: &Ending, front: Option<&Front>, by_kernels_only: bool) -> Option<Reason> {
    match front.filter(|_| ending.in_flight_since_ns().is_some()) {
        Some(front) if front.is_collective => Some(Reason::Elsewhere),
        Some(front) => Some(Reason::Stuck(sentence::kernel(&front.symbol))),
        None => ending.rccl_call().filter(|_| !by_kernels_only).map(|_| Reason::Elsewhere),
    }
}
