//! The time in which a GPU's work is known. Outside it, the GPU is neither busy nor idle.
//!
//! A window holds the kernels that are launched in it, and those may run much later, behind ones
//! that it lacks. So on a GPU it lasts from the first of its kernels to the last.
//!
//! The steps that `--range` chooses are windows too. Since the kernels around them are known, one
//! lasts from its own start, or from the end of those before it, to at least its own end.

use crate::filter::Selected;
use crate::intervals::{self, Interval};
use rustc_hash::FxHashMap;

/// A process's kernels of one window on one GPU, on the common clock.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    start_ns: u64,
    end_ns: u64,
    /// Until then, a further kernel would have been recorded.
    closed_ns: u64,
}

impl Stretch {
    const ALWAYS: Self = Self { start_ns: 0, end_ns: u64::MAX, closed_ns: u64::MAX };
}

/// Finds the stretches of one process.
pub(super) struct ProcessRecording {
    /// The start and end of each window in turn, on the common clock. `None` if it was always recorded.
    edges: Option<Vec<u64>>,
    /// It has its very first kernels, if its first window was open from its start.
    has_beginning: bool,
    /// By the GPU's node and the number of edges before the launch. A kernel that is launched as
    /// a window closes may come after an even number.
    kernels: FxHashMap<(u32, usize), Interval>,
    /// With steps: by the same key, the last end of the kernels that are not chosen.
    unchosen: Option<FxHashMap<(u32, usize), u64>>,
    /// Where its kernels' records were dropped or lost, with the node if only one GPU's were.
    missing: Vec<(Option<u32>, Interval)>,
}

impl ProcessRecording {
    pub(super) fn of(selected: &Selected<'_>) -> Self {
        let process = &selected.process;
        let edges = process.windows().map(|windows| {
            let edges = windows.iter().flat_map(|it| [it.start_ns, it.end_ns.unwrap_or(u64::MAX)]);
            edges.map(|ns| selected.job_ns(ns)).collect()
        });
        let steps = selected.steps.map(|steps| {
            let edges = steps.iter().flat_map(|&(start, end)| [start, end.saturating_add(1)]);
            edges.map(|ns| selected.job_ns(ns)).collect()
        });
        let first_window = process.windows().and_then(<[_]>::first);
        Self {
            unchosen: steps.is_some().then(FxHashMap::default),
            edges: steps.or(edges).or_else(|| process.is_trimmed().then(|| vec![0, u64::MAX])),
            has_beginning: !process.is_trimmed() && first_window.is_some_and(|it| it.start_ns == 0),
            kernels: FxHashMap::default(),
            missing: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn add_kernel(&mut self, node: u32, submitted_ns: u64, times: Interval) {
        if let Some(edges) = &self.edges {
            let before = edges.partition_point(|&edge| edge <= submitted_ns);
            let extent = self.kernels.entry((node, before)).or_insert(times);
            *extent = (extent.0.min(times.0), extent.1.max(times.1));
        }
    }

    /// A kernel that the filter leaves out.
    pub(super) fn add_unchosen(&mut self, node: u32, submitted_ns: u64, end_ns: u64) {
        if let (Some(edges), Some(unchosen)) = (&self.edges, &mut self.unchosen) {
            let before = edges.partition_point(|&edge| edge <= submitted_ns);
            let latest_ns = unchosen.entry((node, before)).or_default();
            *latest_ns = end_ns.max(*latest_ns);
        }
    }

    pub(super) fn add_missing(&mut self, node: Option<u32>, times: Interval) {
        self.missing.push((node, times));
    }

    /// For a GPU on which it ran kernels.
    pub(super) fn stretches(&self, node: u32) -> Vec<Stretch> {
        let Some(edges) = &self.edges else { return vec![Stretch::ALWAYS] };
        let own = self.kernels.iter().filter(|((own, _), _)| *own == node);
        let stretch = |(&(_, before), &(start_ns, end_ns)): (&(u32, usize), &Interval)| {
            if before % 2 == 0 {
                return Stretch { start_ns, end_ns, closed_ns: end_ns };
            }
            let (opened_ns, closed_ns) = (edges[before - 1], edges[before]);
            let Some(unchosen) = &self.unchosen else {
                let start_ns = if before == 1 && self.has_beginning { 0 } else { start_ns };
                return Stretch { start_ns, end_ns, closed_ns };
            };
            let free_ns =
                unchosen.get(&(node, before - 1)).map_or(opened_ns, |&ns| ns.max(opened_ns));
            Stretch {
                start_ns: start_ns.min(free_ns),
                end_ns: end_ns.max(closed_ns - 1),
                closed_ns,
            }
        };
        own.map(stretch).collect()
    }

    pub(super) fn missing(&self, node: u32) -> impl Iterator<Item = Interval> {
        let own = self.missing.iter().filter(move |(only, _)| only.is_none_or(|it| it == node));
        own.map(|&(_, times)| times)
    }
}

/// The time that the stretches of all of a host's GPUs cover.
pub(super) fn on_any_gpu<'a>(stretches: impl Iterator<Item = &'a Stretch>) -> Vec<Interval> {
    intervals::union(stretches.map(|it| (it.start_ns, it.end_ns)).collect())
}

/// The recorded time of one GPU.
pub(super) struct Recorded {
    /// It may reach to the ends of the clock.
    pub(super) extent_ns: Interval,
    /// The set of times within that which were not recorded.
    pub(super) holes: Vec<Interval>,
}

impl Recorded {
    /// A GPU that is done before its host's others is idle for as long as its window stays open.
    /// Holes are cut to `kernels_ns`, the extent of its kernels.
    pub(super) fn new(
        stretches: &[Stretch],
        mut holes: Vec<Interval>,
        on_any_gpu: &[Interval],
        kernels_ns: Interval,
    ) -> Self {
        let extended = stretches.iter().map(|stretch| {
            let others_ns = intervals::around(on_any_gpu, stretch.end_ns).map_or(0, |it| it.1);
            (stretch.start_ns, stretch.end_ns.max(others_ns.min(stretch.closed_ns)))
        });
        let set = intervals::union(extended.collect());
        holes.extend(intervals::holes(&set));
        for hole in &mut holes {
            *hole = (hole.0.max(kernels_ns.0), hole.1.min(kernels_ns.1));
        }
        holes.retain(|(start, end)| start < end);
        let ends = set.first().zip(set.last());
        Self {
            extent_ns: ends.map_or((0, 0), |(first, last)| (first.0, last.1)),
            holes: intervals::union(holes),
        }
    }

    /// The part of a time between two of its kernels that comes after any hole in it.
    pub(super) fn tail_of(&self, (start_ns, end_ns): Interval) -> Interval {
        let earlier = &self.holes[..self.holes.partition_point(|hole| hole.0 < end_ns)];
        (earlier.last().map_or(start_ns, |hole| hole.1.clamp(start_ns, end_ns)), end_ns)
    }
}
