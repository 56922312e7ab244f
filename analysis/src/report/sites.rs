//! The figures by the user's own line. A *site* is such a line, with all that was done from it.

use super::holdings::Growth;
use super::stalls::Cause;
use crate::schema::{self, Line};
use crate::stacks::Stacks;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct SiteSum {
    /// The kernels, timed or not.
    pub calls: u64,
    pub gpu_ns: u64,
    /// Those that no kernel made.
    pub copies: u64,
    pub copy_ns: u64,
    /// The calls that block until the GPU is done.
    pub waits: u64,
    pub wait_ns: u64,
    /// When the last kernel was launched.
    pub held_bytes: u64,
    pub growth: Option<Growth>,
    pub(super) short_kernels: u64,
    pub(super) collective_ns: u64,
    pub(super) at_stake_ns: BTreeMap<Cause, u64>,
}

impl SiteSum {
    fn merge(&mut self, other: Self) {
        let sums = [
            (&mut self.calls, other.calls),
            (&mut self.gpu_ns, other.gpu_ns),
            (&mut self.copies, other.copies),
            (&mut self.copy_ns, other.copy_ns),
            (&mut self.waits, other.waits),
            (&mut self.wait_ns, other.wait_ns),
            (&mut self.held_bytes, other.held_bytes),
            (&mut self.short_kernels, other.short_kernels),
            (&mut self.collective_ns, other.collective_ns),
        ];
        for (sum, more) in sums {
            *sum = sum.saturating_add(more);
        }
        if let Some(more) = other.growth {
            let growth = self.growth.get_or_insert_default();
            growth.bytes = growth.bytes.saturating_add(more.bytes);
            growth.steps += more.steps;
        }
        for (cause, more) in other.at_stake_ns {
            let sum = self.at_stake_ns.entry(cause).or_default();
            *sum = sum.saturating_add(more);
        }
    }

    pub(super) fn add_wait(&mut self, ns: u64) {
        self.waits += 1;
        self.wait_ns = self.wait_ns.saturating_add(ns);
    }

    fn figures(&self) -> schema::SiteFigures {
        let Self { calls, gpu_ns, copies, copy_ns, waits, wait_ns, held_bytes, .. } = *self;
        let growth = self.growth.map(|it| schema::Growth { bytes: it.bytes, steps: it.steps });
        schema::SiteFigures { calls, gpu_ns, copies, copy_ns, waits, wait_ns, held_bytes, growth }
    }
}

/// A line, or `None` for all that has no line of the user's.
pub type SiteRow<'a> = (Option<&'a Line>, &'a SiteSum);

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
            self.by_line.iter().map(|(line, sum)| (line.as_deref(), sum)).collect();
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
        (total != 0.0).then_some((line.as_deref()?, amount(sum) as f64 / total))
    }

    pub(super) fn with_lines(&self) -> Vec<schema::Site> {
        let site = |(line, sum): SiteRow<'_>| {
            Some(schema::Site { line: line?.clone(), figures: sum.figures() })
        };
        self.rows().into_iter().filter_map(site).collect()
    }

    pub(super) fn without_line(&self) -> Option<schema::SiteFigures> {
        self.by_line.get(&None).map(SiteSum::figures)
    }
}
