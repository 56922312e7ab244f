//! The figures of one GPU.

use super::host_waits::HostWaits;
use super::interval_union::shares;
use super::occupancy::Split;
use crate::intervals::{Interval, overlap};
use ringtrace_trace::catalog::Agent;

/// The detail in which a GPU's activity is remembered.
const CELLS: usize = 1024;

pub struct GpuRow {
    /// Such as `GPU 3`.
    pub name: String,
    pub host: String,
    pub(super) agent: Agent,
    /// Those that ran kernels on it, as indices into the overview's processes.
    pub processes: Vec<usize>,
    pub busy_ns: u64,
    pub collective_ns: u64,
    /// The part of that in which no other kernel ran.
    pub exposed_ns: u64,
    /// The time in which a copy to or from it ran.
    pub copy_ns: u64,
    /// Of its recorded time, from the end of start-up to that of its last work.
    pub split: Split,
    pub(super) host_waits: HostWaits,
    /// Where start-up ends, on the common clock, if any is set apart.
    pub(super) steady_from_ns: Option<u64>,
    pub peak_bytes: Option<u64>,
    /// Some records came too far out of order for these figures to be exact.
    pub estimated: bool,
    /// From its first kernel to its last, on the common clock.
    pub extent_ns: Option<Interval>,
    /// From the first moment at which it was recorded to the last.
    pub(super) recorded_extent_ns: Interval,
    /// The time between its kernels that was not recorded.
    pub(super) unrecorded_ns: u64,
    pub(super) kernels: Activity,
    pub(super) copies: Activity,
    pub(super) unrecorded: Activity,
}

/// The shares of one column's time.
pub struct Cell {
    pub kernels: f32,
    pub copies: f32,
    pub recorded: f32,
}

impl GpuRow {
    /// Its recorded time within `extent_ns`, which holds all its kernels.
    pub(super) fn recorded_ns(&self, extent_ns: Interval) -> u64 {
        let recorded_ns = overlap(self.recorded_extent_ns, extent_ns);
        recorded_ns.saturating_sub(self.unrecorded_ns).max(self.busy_ns)
    }

    pub fn busy_share(&self, extent_ns: Interval) -> f64 {
        self.busy_ns as f64 / self.recorded_ns(extent_ns).max(1) as f64
    }

    /// Each of `cells` equal parts of `extent_ns`.
    pub fn picture(&self, extent_ns: Interval, cells: usize) -> Vec<Cell> {
        let [kernels, copies, unrecorded] = [&self.kernels, &self.copies, &self.unrecorded]
            .map(|activity| activity.shares(extent_ns, cells));
        // One that ran no kernel was recorded whenever the others were, for all that is known.
        let (first, last) = self.extent_ns.map_or(extent_ns, |_| self.recorded_extent_ns);
        let within = (first.max(extent_ns.0), last.min(extent_ns.1), 1.0);
        let recorded = shares(std::iter::once(within), extent_ns, cells);
        let cell = |at: usize| Cell {
            kernels: kernels[at],
            copies: copies[at],
            recorded: recorded[at] - unrecorded[at],
        };
        (0..cells).map(cell).collect()
    }
}

/// The share of equal parts of a time that something covers.
pub(super) struct Activity {
    extent_ns: Interval,
    shares: Vec<f32>,
}

impl Activity {
    pub(super) fn new(
        stretches: impl Iterator<Item = (u64, u64, f64)>,
        extent_ns: Interval,
    ) -> Self {
        Self { extent_ns, shares: shares(stretches, extent_ns, CELLS) }
    }

    fn shares(&self, extent_ns: Interval, cells: usize) -> Vec<f32> {
        let (first, last) = self.extent_ns;
        let edge =
            |cell: usize| first + (u128::from(last - first) * cell as u128 / CELLS as u128) as u64;
        let own = self.shares.iter().enumerate();
        let own = own.map(|(cell, &share)| (edge(cell), edge(cell + 1), share.into()));
        shares(own, extent_ns, cells)
    }
}
