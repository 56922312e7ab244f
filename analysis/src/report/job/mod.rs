//! What the ranks of a job do to one another: who waits for whom, and why it hangs or dies.
//! `docs/jobs.md` explains the rules.
//!
//! The [`stage`] of the pass gathers each process's transfers and its [`ending`]. Transfers go to
//! their [`members`] and are joined in [`meetings`]. [`lateness`], [`hang`] and [`faults`] conclude.

mod culprits;
mod ending;
mod faults;
mod hang;
mod lateness;
mod meetings;
mod members;
mod sentence;
mod stage;

pub(super) use ending::OpenRanges;
pub use ending::ThreadRow;
pub(super) use stage::JobStage;

use super::summary::Summary;
use crate::filter::Selected;
use crate::schema::{CollectiveCalls, Fault, Hang, LastRank};
use ending::Ending;
use meetings::Meetings;
use members::Members;
use ringtrace_trace::Error;

/// What is gathered from all processes. Times are on the common clock.
pub(super) struct Job {
    /// Without progress for this long, work in flight is stalled.
    stall_ns: u64,
    /// The job is taken as it was at this moment.
    cut_ns: u64,
    /// The index of the host that is being read.
    host: u32,
    members: Members,
    meetings: Meetings,
    /// By process, as in the overview.
    endings: Vec<Ending>,
    faults: Vec<Fault>,
    /// When a communicator was first aborted that had been stalled until then.
    aborted_ns: Option<u64>,
}

/// What is concluded.
#[derive(Default)]
pub struct JobSummary {
    /// By total time, the longest first.
    pub collectives: Vec<CollectiveCalls>,
    /// Whether records show that ranks met, so that kernels' names need not.
    pub has_meetings: bool,
    pub last_rank: Option<LastRank>,
    pub hang: Option<Hang>,
    pub faults: Vec<Fault>,
    pub threads: Vec<ThreadRow>,
    pub(super) notes: Vec<String>,
    /// If there is no hang at the end, there may have been one just before this.
    pub(super) aborted_ns: Option<u64>,
}

impl Job {
    pub(super) fn new(stall_ns: u64, cut_ns: u64) -> Self {
        Self {
            stall_ns,
            cut_ns,
            host: 0,
            members: Members::default(),
            meetings: Meetings::default(),
            endings: Vec::new(),
            faults: Vec::new(),
            aborted_ns: None,
        }
    }

    pub(super) fn next_host(&mut self) {
        self.host += 1;
    }

    /// `load` gives a process again, by its index in the overview. `is_whole` unless a filter has
    /// left out a part of the processes' work.
    pub(super) fn finish<'s>(
        mut self,
        summary: &Summary,
        is_whole: bool,
        load: impl Fn(usize) -> Result<Selected<'s>, Error>,
    ) -> Result<JobSummary, Error> {
        self.members.name_ranks(&summary.overview);
        let mut notes = self.members.notes();
        notes.extend(self.meetings.notes());
        for (host, error_ns) in self.meetings.clock_errors() {
            let mut those =
                self.endings.iter_mut().enumerate().filter(|it| it.1.host == host).peekable();
            if let Some((process, _)) = those.peek() {
                notes.push(sentence::clock_note(&summary.process(*process).host, error_ns));
            }
            those.for_each(|(_, ending)| ending.clock_error_ns = error_ns);
        }
        let last_rank =
            lateness::last_rank(&self.members, self.meetings.elapsed_ns(), summary, load)?;
        let hang = if is_whole { hang::find(&self, summary) } else { None };
        let mut threads = Vec::new();
        for (process, ending) in self.endings.iter().enumerate() {
            if is_whole && (hang.is_some() || !ending.has_exited) {
                threads
                    .extend(ending.threads.iter().map(|row| ThreadRow { process, ..row.clone() }));
            }
        }
        self.faults.sort_by_key(|fault| fault.at_ns);
        Ok(JobSummary {
            has_meetings: self.meetings.any(),
            collectives: self.meetings.into_rows(),
            last_rank,
            aborted_ns: self.aborted_ns.filter(|_| is_whole && hang.is_none()),
            hang,
            faults: self.faults,
            threads,
            notes,
        })
    }
}
