//! The kernels, ranges and graphs of two runs, side by side.

use crate::schema::{Report, Shape, Times};
use crate::text::{demangled, demangled_briefly};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub enum Figure {
    P50,
    P99,
    Mean,
    Total,
}

impl Figure {
    pub const ALL: [Self; 4] = [Self::P50, Self::P99, Self::Mean, Self::Total];

    pub fn name(self) -> &'static str {
        ["p50", "p99", "mean", "total"][self as usize]
    }

    /// `None` if no call was timed.
    pub fn of(self, times: &Times) -> Option<u64> {
        (times.timed() != 0).then(|| match self {
            Self::P50 => times.p50_ns,
            Self::P99 => times.p99_ns,
            Self::Mean => times.total_ns / times.timed(),
            Self::Total => times.total_ns,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Graph,
    Kernel,
    Range,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["graph", "kernel", "range"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Slower,
    Faster,
    Appeared,
    Vanished,
    Unchanged,
}

impl Verdict {
    pub const ALL: [Self; 5] =
        [Self::Slower, Self::Faster, Self::Appeared, Self::Vanished, Self::Unchanged];

    pub fn name(self) -> &'static str {
        ["slower", "faster", "appeared", "vanished", "unchanged"][self as usize]
    }
}

/// A kernel, range or graph in one of the runs.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    /// For a kernel, its symbol.
    name: &'a str,
    pub times: &'a Times,
    pub(super) shapes: &'a [Shape],
    /// Its length depends on the host's scheduling, or on other ranks.
    pub(super) is_noisy: bool,
}

pub struct Row<'a> {
    pub kind: Kind,
    /// A kernel's symbol, or the group of a range's names.
    key: &'a str,
    pub sides: [Option<Side<'a>>; 2],
    pub verdict: Verdict,
    /// Why it is a regression, if it is one.
    pub(super) reason: Option<String>,
}

impl<'a> Row<'a> {
    /// Those that both runs have are unchanged, until they are judged.
    pub(super) fn pair(runs: [&'a Report; 2]) -> Vec<Self> {
        let mut found = BTreeMap::<_, [Option<Side<'_>>; 2]>::new();
        for (index, run) in runs.into_iter().enumerate() {
            for kernel in &run.kernels {
                let (name, times, shapes) = (&*kernel.symbol, &kernel.times, &*kernel.shapes);
                let side = Side { name, times, shapes, is_noisy: kernel.collective };
                found.entry((Kind::Kernel, name)).or_default()[index] = Some(side);
            }
            for (kind, regions) in [(Kind::Range, &run.ranges), (Kind::Graph, &run.graphs)] {
                for region in regions {
                    let (name, times) = (&*region.name, &region.times);
                    let side = Side { name, times, shapes: &[], is_noisy: true };
                    found.entry((kind, &*region.group)).or_default()[index] = Some(side);
                }
            }
        }
        let row = |((kind, key), sides): (_, [Option<Side<'a>>; 2])| {
            let verdict = match sides {
                [None, _] => Verdict::Appeared,
                [_, None] => Verdict::Vanished,
                _ => Verdict::Unchanged,
            };
            Self { kind, key, sides, verdict, reason: None }
        };
        found.into_iter().map(row).collect()
    }

    pub fn name(&self, whole: bool) -> String {
        match (self.kind, self.sides) {
            (Kind::Kernel, _) if whole => demangled(self.key),
            (Kind::Kernel, _) => demangled_briefly(self.key),
            (_, [Some(a), Some(b)]) if a.name != b.name => self.key.into(),
            (_, [a, b]) => a.or(b).map_or(self.key, |side| side.name).into(),
        }
    }

    pub(super) fn figures(&self, by: Figure) -> Option<[u64; 2]> {
        let [before, after] = self.sides.map(|side| by.of(side?.times));
        Some([before?, after?])
    }

    pub fn change_percent(&self, by: Figure) -> Option<f64> {
        let [before, after] = self.figures(by)?.map(|ns| ns as f64);
        Some(100.0 * (after - before) / before.max(1.0))
    }

    pub fn calls(&self) -> [u64; 2] {
        self.sides.map(|side| side.map_or(0, |it| it.times.calls))
    }

    pub(super) fn totals_ns(&self) -> [u64; 2] {
        self.sides.map(|side| side.map_or(0, |it| it.times.total_ns))
    }

    pub fn total_change_ns(&self) -> i128 {
        let [before, after] = self.totals_ns().map(i128::from);
        after - before
    }
}
