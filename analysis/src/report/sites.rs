//! The figures by the user's own line. A *site* is such a line, with all that was done from it.

use super::stalls::Cause;
use crate::schema::{Line, Site, SiteFigures};
use crate::stacks::Stacks;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct SiteSum {
    pub(super) figures: SiteFigures,
    /// These only choose the line that a finding names.
    pub(super) short_kernels: u64,
    pub(super) collective_ns: u64,
    pub(super) at_stake_ns: BTreeMap<Cause, u64>,
}

impl SiteSum {
    fn merge(&mut self, other: Self) {
        let sums = [
            (&mut self.figures.calls, other.figures.calls),
            (&mut self.figures.gpu_ns, other.figures.gpu_ns),
            (&mut self.figures.copies, other.figures.copies),
            (&mut self.figures.copy_ns, other.figures.copy_ns),
            (&mut self.figures.waits, other.figures.waits),
            (&mut self.figures.wait_ns, other.figures.wait_ns),
            (&mut self.figures.held_bytes, other.figures.held_bytes),
            (&mut self.short_kernels, other.short_kernels),
            (&mut self.collective_ns, other.collective_ns),
        ];
        for (sum, more) in sums {
            *sum = sum.saturating_add(more);
        }
        if let Some(more) = other.figures.growth {
            let growth = self.figures.growth.get_or_insert_default();
            growth.bytes = growth.bytes.saturating_add(more.bytes);
            growth.steps += more.steps;
        }
        for (cause, more) in other.at_stake_ns {
            let sum = self.at_stake_ns.entry(cause).or_default();
            *sum = sum.saturating_add(more);
        }
    }

    pub(super) fn add_wait(&mut self, ns: u64) {
        self.figures.waits += 1;
        self.figures.wait_ns = self.figures.wait_ns.saturating_add(ns);
    }
}

/// A line, or `None` for all that has no line of the user's.
pub type SiteRow<'a> = (Option<&'a Line>, &'a SiteFigures);

/// Those of all processes that have stacks.
#[derive(Default)]
pub struct Sites {
    by_line: BTreeMap<Option<Arc<Line>>, SiteSum>,
    /// Of the process that is being read.
    by_stack: FxHashMap<u32, SiteSum>,
}

impl Sites {
    pub(super) fn of_stack(&mut self, stack: u32) -> &mut SiteSum {
        self.by_stack.entry(stack).or_default()
    }

    pub(super) fn add(&mut self, line: Option<Arc<Line>>, sum: SiteSum) {
        self.by_line.entry(line).or_default().merge(sum);
    }

    pub(super) fn end_process(&mut self, stacks: &Stacks<'_>) {
        for (stack, sum) in std::mem::take(&mut self.by_stack) {
            self.add(stacks.line(stack), sum);
        }
    }

    /// By GPU time, then by the time in waits, then by memory.
    pub fn rows(&self) -> Vec<SiteRow<'_>> {
        let mut rows: Vec<_> =
            self.by_line.iter().map(|(line, sum)| (line.as_deref(), &sum.figures)).collect();
        rows.retain(|(_, sum)| {
            sum.calls != 0 || sum.copies != 0 || sum.waits != 0 || sum.held_bytes != 0
        });
        rows.sort_by_key(|(_, sum)| Reverse((sum.gpu_ns, sum.wait_ns, sum.held_bytes)));
        rows
    }

    /// The line that has most of some `amount`, with its share. `None` if that has no line.
    pub(super) fn largest(&self, amount: impl Fn(&SiteSum) -> u64) -> Option<(&Line, f64)> {
        let total: f64 = self.by_line.values().map(|sum| amount(sum) as f64).sum();
        let (line, sum) = self.by_line.iter().max_by_key(|(_, sum)| amount(sum))?;
        if total == 0.0 {
            return None;
        }
        Some((line.as_deref()?, amount(sum) as f64 / total))
    }

    pub(super) fn with_lines(&self) -> Vec<Site> {
        let site =
            |(line, figures): SiteRow<'_>| Some(Site { line: line?.clone(), figures: *figures });
        self.rows().into_iter().filter_map(site).collect()
    }

    pub(super) fn without_line(&self) -> Option<SiteFigures> {
        self.by_line.get(&None).map(|sum| sum.figures)
    }
}
