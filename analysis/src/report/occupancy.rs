//! What occupies a GPU, and the split of its time that follows.
//!
//! Each moment counts once, for the first of these that it has: a kernel that computes, a copy by a
//! kernel, a collective, a copy by an engine, and work that has been launched and waits. In the
//! rest, the GPU waits for the host.

use super::interval_union::IntervalUnion;
use crate::intervals::{self, Interval};

/// For this long after a launch, the GPU still counts as waiting for the host.
pub(super) const LAUNCH_NS: u64 = 20_000;

/// What a kernel is for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Purpose {
    #[default]
    Compute,
    Collective,
    /// It is one of those with which HIP copies.
    Copy,
}

/// The parts of some recorded time, which add up to it.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub(super) kernels_ns: u64,
    /// Those that no other kernel hides.
    pub(super) collectives_ns: u64,
    /// Those that no kernel hides.
    pub(super) copies_ns: u64,
    /// Nothing was launched.
    pub(super) host_ns: u64,
    /// Work was launched and none ran: it waited on another stream, or for the GPU to take it up.
    pub(super) stream_ns: u64,
}

impl Split {
    /// Each part, with its name.
    pub fn parts(&self) -> [(&'static str, u64); 5] {
        [
            ("kernels", self.kernels_ns),
            ("exposed collectives", self.collectives_ns),
            ("copies", self.copies_ns),
            ("waiting for the host", self.host_ns),
            ("waiting on a stream", self.stream_ns),
        ]
    }

    pub fn total_ns(&self) -> u64 {
        self.parts().iter().map(|(_, ns)| *ns).fold(0, u64::saturating_add)
    }

    /// The share of the total that a time is.
    pub fn share(&self, ns: u64) -> f64 {
        ns as f64 / self.total_ns().max(1) as f64
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            kernels_ns: self.kernels_ns.saturating_add(other.kernels_ns),
            collectives_ns: self.collectives_ns.saturating_add(other.collectives_ns),
            copies_ns: self.copies_ns.saturating_add(other.copies_ns),
            host_ns: self.host_ns.saturating_add(other.host_ns),
            stream_ns: self.stream_ns.saturating_add(other.stream_ns),
        }
    }
}

/// Each optional set is `None` for as long as it would equal the one that it names.
#[derive(Default)]
pub(super) struct Occupancy {
    pub(super) kernels: IntervalUnion,
    pub(super) collectives: IntervalUnion,
    /// Those by engines.
    pub(super) copies: IntervalUnion,
    /// `kernels`, without collectives.
    local: Option<IntervalUnion>,
    /// `local`, without copies.
    compute: Option<IntervalUnion>,
    /// `kernels`, with `copies`.
    work: Option<IntervalUnion>,
    /// All work, from [`LAUNCH_NS`] after its launch.
    pub(super) pending: IntervalUnion,
}

impl Occupancy {
    #[inline(always)]
    pub(super) fn add_kernel(&mut self, purpose: Purpose, ready_ns: u64, (start, end): Interval) {
        if purpose != Purpose::Compute {
            self.prepare_for(purpose);
        }
        if purpose == Purpose::Collective {
            self.collectives.add(start, end);
        } else if let Some(local) = &mut self.local {
            local.add(start, end);
        }
        if purpose == Purpose::Compute
            && let Some(compute) = &mut self.compute
        {
            compute.add(start, end);
        }
        if let Some(work) = &mut self.work {
            work.add(start, end);
        }
        self.kernels.add(start, end);
        self.pending.add(ready_ns.min(start), end);
    }

    fn prepare_for(&mut self, purpose: Purpose) {
        if purpose == Purpose::Collective && self.local.is_none() {
            self.local = Some(self.kernels.clone());
        }
        if purpose == Purpose::Copy && self.compute.is_none() {
            self.compute = Some(self.local().clone());
        }
    }

    pub(super) fn add_copy(&mut self, ready_ns: u64, (start, end): Interval) {
        self.work.get_or_insert_with(|| self.kernels.clone()).add(start, end);
        self.copies.add(start, end);
        self.pending.add(ready_ns.min(start), end);
    }

    /// Call it before any of the questions below. Returns whether some set is an estimate.
    pub(super) fn sort_in(&mut self) -> bool {
        let always =
            [&mut self.kernels, &mut self.collectives, &mut self.copies, &mut self.pending];
        let optional = [&mut self.local, &mut self.compute, &mut self.work].into_iter().flatten();
        let mut is_estimate = false;
        for set in always.into_iter().chain(optional) {
            set.sort_in();
            is_estimate |= set.estimated;
        }
        is_estimate
    }

    fn compute(&self) -> &IntervalUnion {
        self.compute.as_ref().unwrap_or(self.local())
    }

    fn local(&self) -> &IntervalUnion {
        self.local.as_ref().unwrap_or(&self.kernels)
    }

    pub(super) fn work(&self) -> &IntervalUnion {
        self.work.as_ref().unwrap_or(&self.kernels)
    }

    /// The time in collectives that no other kernel hides.
    pub(super) fn exposed_ns(&self) -> u64 {
        self.kernels.total().saturating_sub(self.local().total()).min(self.collectives.total())
    }

    /// Whether a kernel computed in this time.
    pub(super) fn computes_within(&self, times: Interval) -> bool {
        self.compute().total_within(times) != 0
    }

    /// For about how much of this time a copy ran that no kernel hides.
    pub(super) fn exposed_copies_within(&self, times: Interval) -> u64 {
        let without_kernels_ns = times.1 - times.0 - self.kernels.total_within(times);
        let by_engines_ns = self.copies.total_within(times).min(without_kernels_ns);
        let [local_ns, compute_ns] =
            [self.local(), self.compute()].map(|it| it.total_within(times));
        by_engines_ns + local_ns.saturating_sub(compute_ns)
    }

    /// Splits the time of `extent` that lies outside the set `holes`.
    pub(super) fn split(&self, extent: Interval, holes: &[Interval]) -> Split {
        let holes = || holes.iter().map(|&hole| intervals::within(hole, extent));
        let mut left_ns = extent.1 - extent.0 - holes().map(|(from, to)| to - from).sum::<u64>();
        let mut taken_ns = 0;
        // Each set holds the one before it, and gives what it adds to that.
        let mut take = |set: &IntervalUnion| {
            let in_holes_ns = holes().map(|hole| set.total_within(hole)).sum();
            let total_ns = set.total_within(extent).saturating_sub(in_holes_ns);
            let part_ns = total_ns.saturating_sub(taken_ns).min(left_ns);
            taken_ns += part_ns;
            left_ns -= part_ns;
            part_ns
        };
        let kernels_ns = take(self.compute());
        let by_kernels_ns = take(self.local());
        let collectives_ns = take(&self.kernels);
        let copies_ns = by_kernels_ns + take(self.work());
        let stream_ns = take(&self.pending);
        Split { kernels_ns, collectives_ns, copies_ns, host_ns: left_ns, stream_ns }
    }
}
