//! Telling where a process's start-up ends, from its kernels alone.
//!
//! A program that has started repeats itself. So start-up lasts until the last kernel that will be
//! repeated has run once, or until an early pause that no later one comes near. Either must lie
//! early among the process's kernels, or a second phase of the work would pass for start-up.

use super::epoch_times::EpochTimes;
use crate::intervals::Interval;

/// A kernel is *repeated* if it runs this often.
const MIN_CALLS: u32 = 3;
/// A new kernel may come after this share of all kernels, and a pause after this one.
const NEW_KERNEL_PART: u64 = 4;
const PAUSE_PART: u64 = 10;
/// Start-up is over once this many kernels, and this share of all, have brought no new one.
const EARLY_KERNELS: u64 = 1000;
const QUIET_PART: u64 = 50;
/// A pause counts from this length, and if it is this many times as long as any later one.
const MIN_PAUSE_NS: u64 = 1_000_000;
const PAUSE_RATIO: u64 = 4;

/// Kernels that are seen to finish together are recorded in any order, so this many of the first
/// are sorted.
const SORTED_KERNELS: usize = 4096;

/// A kernel is *short* if it takes less, which is about what launching it does.
pub(super) const SHORT_KERNEL_NS: u64 = 10_000;

/// A kernel at which start-up may end.
struct Candidate {
    start_ns: u64,
    launched_ns: u64,
    /// Its id, if this is its first call.
    new_kernel: Option<u32>,
    pause_ns: u64,
    /// How many kernels came before it, and how many of those were short.
    kernels: u64,
    short: u64,
}

/// Takes a process's kernels in about the order in which they ran.
#[derive(Default)]
pub(super) struct StartUp {
    /// The first kernels, each with its launch and its id, until they are sorted.
    first: Vec<(Interval, u64, u32)>,
    calls_by_id: Vec<u32>,
    /// In order of time. They divide the run into *epochs*.
    candidates: Vec<Candidate>,
    pub(super) times: EpochTimes,
    kernels: u64,
    short: u64,
    latest_end_ns: u64,
    /// Of the pauses that are no candidates.
    longest_pause_ns: u64,
}

/// A process after its start-up.
pub(super) struct Steady {
    /// `None` if no start-up is set apart.
    pub(super) from_ns: Option<u64>,
    /// The same on the host, which may be far ahead: the launch of the kernel that began then.
    pub(super) launched_ns: Option<u64>,
    /// The first [epoch](StartUp::epoch_of).
    pub(super) epoch: usize,
    pub(super) kernels: u64,
    pub(super) short_kernels: u64,
}

impl StartUp {
    #[inline]
    pub(super) fn add(&mut self, id: u32, launched_ns: u64, times: Interval) {
        if self.kernels != 0 {
            return self.add_in_order(id, launched_ns, times);
        }
        self.first.push((times, launched_ns, id));
        if self.first.len() == SORTED_KERNELS {
            self.sort_in();
        }
    }

    /// Call it before either question below.
    #[inline(never)]
    pub(super) fn sort_in(&mut self) {
        self.first.sort_unstable();
        for (times, launched_ns, id) in std::mem::take(&mut self.first) {
            self.add_in_order(id, launched_ns, times);
        }
    }

    #[inline]
    fn add_in_order(&mut self, id: u32, launched_ns: u64, (start_ns, end_ns): Interval) {
        let pause_ns = start_ns.saturating_sub(self.latest_end_ns);
        match self.calls_by_id.get_mut(id as usize) {
            Some(calls) if *calls != 0 && self.kernels >= EARLY_KERNELS => {
                *calls = calls.saturating_add(1);
                self.longest_pause_ns = self.longest_pause_ns.max(pause_ns);
            }
            _ => self.add_early_or_new(id, launched_ns, start_ns, pause_ns),
        }
        self.times.add(self.candidates.len(), id, end_ns - start_ns);
        self.kernels += 1;
        self.short += u64::from(end_ns - start_ns < SHORT_KERNEL_NS);
        self.latest_end_ns = self.latest_end_ns.max(end_ns);
    }

    #[cold]
    fn add_early_or_new(&mut self, id: u32, launched_ns: u64, start_ns: u64, pause_ns: u64) {
        self.calls_by_id.resize(self.calls_by_id.len().max(id as usize + 1), 0);
        self.calls_by_id[id as usize] += 1;
        let is_new = self.calls_by_id[id as usize] == 1;
        if !is_new && pause_ns < MIN_PAUSE_NS {
            self.longest_pause_ns = self.longest_pause_ns.max(pause_ns);
            return;
        }
        self.candidates.push(Candidate {
            start_ns: self.candidates.last().map_or(start_ns, |last| last.start_ns.max(start_ns)),
            launched_ns,
            new_kernel: is_new.then_some(id),
            pause_ns,
            kernels: self.kernels,
            short: self.short,
        });
    }

    /// How many candidates lie at or before a moment.
    pub(super) fn epoch_of(&self, ns: u64) -> usize {
        self.candidates.partition_point(|candidate| candidate.start_ns <= ns)
    }

    /// `has_start_up` is false if the kernels are not the process's very first.
    pub(super) fn finish(&self, has_start_up: bool) -> Steady {
        let last = self.last_new_kernel().max(self.last_long_pause()).filter(|_| has_start_up);
        let Some(index) = last else {
            return Steady {
                from_ns: None,
                launched_ns: None,
                epoch: 0,
                kernels: self.kernels,
                short_kernels: self.short,
            };
        };
        let Candidate { start_ns, launched_ns, kernels, short, .. } = self.candidates[index];
        Steady {
            from_ns: Some(start_ns),
            launched_ns: Some(launched_ns),
            epoch: index + 1,
            kernels: self.kernels - kernels,
            short_kernels: self.short - short,
        }
    }

    fn last_new_kernel(&self) -> Option<usize> {
        let max_quiet = EARLY_KERNELS.max(self.kernels / QUIET_PART);
        let mut found = None;
        let mut latest_new = 0;
        for (index, candidate) in self.candidates.iter().enumerate() {
            let Some(id) = candidate.new_kernel else { continue };
            if candidate.kernels > self.kernels / NEW_KERNEL_PART
                || candidate.kernels - latest_new > max_quiet
            {
                break;
            }
            latest_new = candidate.kernels;
            if self.calls_by_id[id as usize] >= MIN_CALLS {
                found = Some(index);
            }
        }
        found
    }

    fn last_long_pause(&self) -> Option<usize> {
        let mut later_ns = self.longest_pause_ns;
        // The first kernel has no pause before it.
        for (index, candidate) in self.candidates.iter().enumerate().skip(1).rev() {
            if candidate.kernels <= EARLY_KERNELS.min(self.kernels / PAUSE_PART)
                && candidate.pause_ns >= MIN_PAUSE_NS.max(later_ns.saturating_mul(PAUSE_RATIO))
            {
                return Some(index);
            }
            later_ns = later_ns.max(candidate.pause_ns);
        }
        None
    }
}
