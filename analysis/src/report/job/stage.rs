//! The fourth stage of the pass: one process's transfers, faults and last work.

use super::Job;
use super::ending::{Ending, Front, OpenRanges, Standing};
use super::faults::{self, Report};
use super::meetings::Arrival;
use super::members::{Launched, Progress};
use crate::filter::Selected;
use crate::intervals::{self, Interval};
use crate::overview::has_lost_records;
use crate::report::collectives::is_rccls;
use crate::report::occupancy::Purpose;
use crate::report::pass::{Batch, Kernel};
use crate::schema::KernelState;
use crate::ties::{Candidate, Tie, Ties};
use ringtrace_trace::operations::collective::RECV;
use ringtrace_trace::{Error, Kind, Record, UnfinishedKernel, View};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// How a kernel that may be a transfer's has fared.
#[derive(Clone, Copy)]
enum Outcome {
    Ran {
        agent: u16,
        times: Interval,
    },
    Untimed,
    /// With its index among the process's unfinished kernels.
    Unfinished {
        agent: u16,
        kernel: usize,
    },
}

/// An unfinished kernel's symbol, and whether that is a collective's.
type Name = (Arc<str>, bool);

/// Times are the process's own.
pub(in crate::report) struct JobStage<'a> {
    selected: &'a Selected<'a>,
    job: &'a mut Job,
    cut_ns: u64,
    ties: Ties<Outcome>,
    /// By kernel id.
    rccls_kernels: FxHashMap<u32, bool>,
    /// By queue id, the launch and the end of its last finished kernel.
    queues: Vec<Interval>,
    progress_ns: u64,
    kernels: u64,
    collective_kernels: u64,
    last_collective_launch_ns: u64,
    /// Those that finished only after the cut.
    cut_off: Vec<UnfinishedKernel>,
    /// The calls that had not returned, as of the cut.
    open_calls: Vec<u64>,
    /// Those that the last heartbeat lists, and that have returned since.
    returned: Vec<u64>,
    aborts_ns: Vec<u64>,
    /// From the launch to the end of each transfer that took as long as a stall.
    long_transfers: Vec<Interval>,
    faults: Vec<Report>,
}

impl<'a> JobStage<'a> {
    pub(in crate::report) fn new(selected: &'a Selected<'a>, job: &'a mut Job) -> Self {
        let queues = (1..).take_while(|&id| selected.process.catalog().queue(id).is_some()).count();
        let cut_ns = match job.cut_ns {
            u64::MAX => u64::MAX,
            cut_ns => cut_ns.saturating_sub(selected.job_ns(0)),
        };
        job.members.start_process(job.endings.len(), selected.process.info().rank);
        Self {
            selected,
            job,
            cut_ns,
            ties: Ties::default(),
            rccls_kernels: FxHashMap::default(),
            queues: vec![(0, 0); queues + 1],
            progress_ns: 0,
            kernels: 0,
            collective_kernels: 0,
            last_collective_launch_ns: 0,
            cut_off: Vec::new(),
            open_calls: Vec::new(),
            returned: Vec::new(),
            aborts_ns: Vec::new(),
            long_transfers: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// For the stage of the ranges to fill.
    pub(in crate::report) fn open_ranges(&self) -> OpenRanges {
        OpenRanges::at(self.cut_ns)
    }

    pub(in crate::report) fn add(&mut self, batch: &Batch) {
        for kernel in &batch.kernels {
            if kernel.times.1 <= self.cut_ns {
                self.add_kernel(kernel);
            } else if kernel.submitted_ns <= self.cut_ns {
                self.cut_off.push(kernel.as_unfinished());
            }
        }
        let returned = batch.returned.iter().filter(|(_, end_ns)| *end_ns <= self.cut_ns);
        self.returned.extend(returned.map(|(correlation, _)| correlation));
        for record in self.selected.process.records(&batch.others) {
            self.add_record(&record);
        }
        let mut ties = std::mem::take(&mut self.ties);
        ties.limit_memory(|tie| self.add_tie(&tie));
        self.ties = ties;
    }

    #[inline(always)]
    fn add_kernel(&mut self, kernel: &Kernel) {
        self.kernels += 1;
        self.progress_ns = self.progress_ns.max(kernel.times.1);
        if let Some(last) = self.queues.get_mut(kernel.queue as usize) {
            *last = (last.0.max(kernel.submitted_ns), last.1.max(kernel.times.1));
        }
        if kernel.purpose == Purpose::Collective {
            self.collective_kernels += 1;
            self.last_collective_launch_ns =
                self.last_collective_launch_ns.max(kernel.submitted_ns);
            let ran = Outcome::Ran { agent: kernel.agent, times: kernel.times };
            let outcome = if kernel.is_timed { ran } else { Outcome::Untimed };
            self.add_candidate(&kernel.as_unfinished(), outcome);
        }
    }

    fn add_candidate(&mut self, kernel: &UnfinishedKernel, id: Outcome) {
        let UnfinishedKernel { submitted_ns, thread, stream, graph, graph_node, .. } = *kernel;
        let by_name = || is_rccls(self.selected.symbol(kernel.kernel));
        let is_rccls = *self.rccls_kernels.entry(kernel.kernel).or_insert_with(by_name);
        self.ties.add_kernel(Candidate {
            id,
            submitted_ns,
            thread,
            stream,
            graph,
            graph_node,
            is_rccls,
        });
    }

    fn add_record(&mut self, record: &Record<'_>) {
        let is_wanted = matches!(
            record.kind(),
            Kind::COLLECTIVE
                | Kind::RCCL_API
                | Kind::COMMUNICATOR
                | Kind::FAULT
                | Kind::MEMORY_COPY
        );
        if !is_wanted || record.times().start_ns > self.cut_ns {
            return;
        }
        let (times, correlation) = (record.times(), record.correlation());
        if record.kind() == Kind::RCCL_API && times.end_ns <= self.cut_ns {
            let listed = self.selected.process.heartbeat().into_iter().flat_map(|it| &it.calls);
            self.returned.extend(listed.map(|it| it.correlation).find(|&id| id == correlation));
        }
        match record.view() {
            View::Communicator(it) => {
                _ = self.job.members.find(it.communicator, it.comm_rank, it.comm_size)
            }
            View::Collective(_) if self.selected.keeps(record) => self.ties.add_record(record),
            View::Call(_) if times.end_ns > self.cut_ns => self.open_calls.push(correlation),
            View::Call(call) if call.name == "ncclCommAbort" => self.aborts_ns.push(times.start_ns),
            View::Call(_) => self.ties.add_record(record),
            View::Copy(_) => self.progress_ns = self.progress_ns.max(times.end_ns.min(self.cut_ns)),
            View::Fault(fault)
                if self.selected.keeps(record) && self.faults.len() < faults::MAX_FAULTS =>
            {
                self.faults.push(Report::of(record, &fault));
            }
            _ => {}
        }
    }

    fn add_tie(&mut self, tie: &Tie<'_, Outcome>) {
        let first = &tie.transfers[0];
        let Job { members, meetings, host, stall_ns, .. } = &mut *self.job;
        let member =
            members.find(first.fields.communicator, first.fields.comm_rank, first.fields.comm_size);
        let mut ran = None;
        let mut progress = match tie.kernels {
            [] if self.open_calls.contains(&first.correlation) => Progress::InCall,
            [] => Progress::Unknown,
            _ => Progress::Finished,
        };
        for kernel in tie.kernels.iter().rev() {
            match kernel.id {
                Outcome::Ran { agent, times } => {
                    ran = Some(ran.map_or(times, |others| intervals::hull(others, times)));
                    members.all[member].agent = agent;
                }
                Outcome::Unfinished { agent, kernel } => {
                    progress = Progress::Unfinished(kernel);
                    members.all[member].agent = agent;
                }
                Outcome::Untimed => {}
            }
        }
        let ran = ran.filter(|_| progress == Progress::Finished);
        let end_ns = ran.map_or(0, |(_, end_ns)| end_ns).max(tie.returned_ns.unwrap_or(0));
        if end_ns.saturating_sub(first.at_ns) >= *stall_ns {
            self.long_transfers.push((first.at_ns, end_ns));
        }

        // Sends and receives run at the same time, so each side has the whole of it to share.
        let mut weights = [0.0; 2];
        let side = |operation| usize::from(operation == RECV);
        let weight = |bytes: u64| bytes.max(1) as f64;
        for transfer in tie.transfers {
            weights[side(transfer.operation)] += weight(transfer.fields.bytes);
        }
        for transfer in tie.transfers {
            let launched = Launched::of(transfer, self.selected.job_ns(transfer.at_ns), progress);
            let times = ran.map(|times| self.selected.job_times(times));
            let share = weight(transfer.fields.bytes) / weights[side(transfer.operation)];
            meetings.add(&Arrival { launched, member, host: *host, times, share }, members);
            members.all[member].add(launched);
        }
    }

    /// `unfinished` are in the order of their launch, and include those that a filter hides, which
    /// others may wait behind. Returns how each of them stands, unless there is a cut.
    pub(in crate::report) fn finish(
        mut self,
        unfinished: &[UnfinishedKernel],
        ranges: OpenRanges,
        start_ns: u64,
        mut name_of: impl FnMut(u32) -> Name,
    ) -> Result<Vec<Standing>, Error> {
        let selected = self.selected;
        let mut ending = Ending::of(selected, self.cut_ns, ranges, &self.returned);
        let calls = ending.threads.iter().flat_map(|row| &row.calls);
        self.open_calls.extend(calls.map(|call| call.correlation));

        let mut kernels = std::mem::take(&mut self.cut_off);
        kernels.extend(unfinished.iter().filter(|kernel| kernel.submitted_ns <= self.cut_ns));
        kernels.sort_by_key(|kernel| kernel.submitted_ns);
        let names: Vec<_> = kernels.iter().map(|kernel| name_of(kernel.kernel)).collect();
        for (index, kernel) in kernels.iter().enumerate().filter(|(index, _)| names[*index].1) {
            self.add_candidate(kernel, Outcome::Unfinished { agent: kernel.agent, kernel: index });
        }
        std::mem::take(&mut self.ties).finish(|tie| self.add_tie(&tie));

        let alive_ns = ending.alive_ns.saturating_sub(selected.job_ns(0));
        let standings = self.standings(&kernels, &ending, alive_ns);
        ending.fronts = self.fronts(&kernels, &names, &standings);
        ending.host = self.job.host;
        ending.progress_ns =
            if self.progress_ns == 0 { 0 } else { selected.job_ns(self.progress_ns) };
        ending.kernels = self.kernels;
        ending.collective_kernels = self.collective_kernels;
        ending.has_fault = !self.faults.is_empty();
        self.job.endings.push(ending);
        self.note_abort();
        for report in &self.faults {
            self.job.faults.push(faults::explain(report, selected, unfinished, start_ns)?);
        }
        Ok(standings)
    }

    /// A queue runs its kernels in order, but its first may be waiting for another stream's event.
    /// Only the oldest on a GPU can wait for no other kernel.
    fn standings(
        &self,
        kernels: &[UnfinishedKernel],
        ending: &Ending,
        alive_ns: u64,
    ) -> Vec<Standing> {
        let has_losses = has_lost_records(&self.selected.process);
        let mut first_of_queue = FxHashMap::default();
        let mut first_of_gpu = FxHashMap::default();
        let stand = |(index, kernel): (usize, &UnfinishedKernel)| {
            let (last_launch_ns, last_end_ns) =
                self.queues.get(kernel.queue as usize).copied().unwrap_or_default();
            let age_ns = alive_ns.saturating_sub(kernel.submitted_ns);
            let is_overtaken = last_launch_ns > kernel.submitted_ns;
            let is_older_than_window =
                self.selected.job_ns(kernel.submitted_ns) < ending.recorded_from_ns;
            if ending.was_switched_off
                || (has_losses && is_overtaken)
                || (is_older_than_window && !self.selected.process.is_trimmed())
            {
                return Standing { state: KernelState::Unknown, behind: None, for_ns: age_ns };
            }
            let first = *first_of_queue.entry(kernel.queue).or_insert(index);
            if first != index {
                return Standing {
                    state: KernelState::Queued,
                    behind: Some(first),
                    for_ns: age_ns,
                };
            }
            let is_oldest = *first_of_gpu.entry(kernel.agent).or_insert(index) == index;
            let state = if is_oldest { KernelState::Running } else { KernelState::FirstInQueue };
            let for_ns = if is_overtaken {
                age_ns
            } else {
                age_ns.min(alive_ns.saturating_sub(last_end_ns))
            };
            Standing { state, behind: None, for_ns }
        };
        kernels.iter().enumerate().map(stand).collect()
    }

    /// On each GPU the oldest, but for one that collectives have got past, such as a resident kernel.
    fn fronts(
        &self,
        kernels: &[UnfinishedKernel],
        names: &[Name],
        standings: &[Standing],
    ) -> Vec<Front> {
        let is_first = |&index: &usize| {
            matches!(standings[index].state, KernelState::Running | KernelState::FirstInQueue)
        };
        let mut indices: Vec<_> = (0..kernels.len()).filter(is_first).collect();
        let is_passed = |index: usize| {
            !names[index].1 && kernels[index].submitted_ns < self.last_collective_launch_ns
        };
        indices.sort_by_key(|&index| (kernels[index].agent, is_passed(index)));
        indices.dedup_by_key(|index| kernels[*index].agent);
        let front = |index: usize| {
            let UnfinishedKernel { agent, grid, submitted_ns, stack, .. } = kernels[index];
            let (symbol, is_collective) = names[index].clone();
            let submitted_ns = self.selected.job_ns(submitted_ns);
            let site = self.selected.stacks.line(stack);
            Front { kernel: index, symbol, is_collective, agent, grid, submitted_ns, site }
        };
        indices.into_iter().map(front).collect()
    }

    /// A watchdog's abort lets the kernels finish, and so hides the hang that it ends.
    fn note_abort(&mut self) {
        let stall_ns = self.job.stall_ns;
        let ends_stall = |&&abort_ns: &&u64| {
            let mut long = self.long_transfers.iter();
            long.any(|&(launch_ns, end_ns)| {
                (launch_ns.saturating_add(stall_ns)..=end_ns).contains(&abort_ns)
            })
        };
        let aborts = self.aborts_ns.iter().filter(ends_stall).map(|&ns| self.selected.job_ns(ns));
        self.job.aborted_ns = aborts.chain(self.job.aborted_ns).min();
    }
}
