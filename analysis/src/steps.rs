//! A process's *steps*: the instances of the range that `--range` names.

use crate::intervals::{self, Interval};
use crate::names::KnownNames;
use crate::range_names::group_of;
use crate::ranges::{Range, Ranges};
use anyhow::{Result, ensure};
use ringtrace_trace::{Kind, Process, View};

/// In all processes together.
const MAX_STEPS: usize = 1 << 21;

/// Finds the steps of one process after another.
pub(crate) struct StepFinder<'a> {
    name: &'a str,
    skip: usize,
    known: KnownNames,
    found: usize,
    /// The most that one process has.
    max_steps: usize,
}

impl<'a> StepFinder<'a> {
    pub(crate) fn new(name: &'a str, skip: usize) -> Self {
        Self { name, skip, known: KnownNames::default(), found: 0, max_steps: 0 }
    }

    /// The set of times in which a step that is not skipped was open, on the process's own clock.
    pub(crate) fn find(&mut self, process: &Process) -> Result<Vec<Interval>> {
        let mut ranges = Ranges::default();
        let mut steps = Vec::new();
        process.blocks().try_for_each(|block| {
            for record in block.records().filter(|record| record.kind() == Kind::MARKER_API) {
                if let View::Marker(marker) = record.view() {
                    steps.extend(
                        ranges.add(&record, &marker).filter_map(|it| self.step(&it, process)),
                    );
                }
            }
            ensure!(
                self.found <= MAX_STEPS,
                "--range takes up to 2,097,152 instances, and \"{}\" has more: name a range around \
                 it, or choose fewer processes",
                self.name
            );
            Ok(())
        })?;
        steps.extend(ranges.into_unpaired().filter_map(|range| self.step(&range, process)));
        self.max_steps = self.max_steps.max(steps.len());
        steps.sort_unstable();
        Ok(intervals::union(steps.split_off(self.skip.min(steps.len()))))
    }

    /// A step ends with its recording window, at the latest.
    fn step(&mut self, range: &Range, process: &Process) -> Option<Interval> {
        let start_ns = range.start_ns?;
        let group = group_of(&range.text);
        if range.text != self.name && group != self.name {
            self.known.add(&group);
            return None;
        }
        self.found += 1;
        let last_ns = process.time_range_ns().map_or(start_ns, |(_, last)| last);
        let (_, closed_ns) = crate::filter::window_around(process, start_ns);
        Some((start_ns, range.end_ns.unwrap_or(last_ns).min(closed_ns).max(start_ns)))
    }

    /// Fails if no process had a step left.
    pub(crate) fn finish(self) -> Result<()> {
        let Self { name, skip, max_steps, .. } = self;
        ensure!(max_steps != 0, self.known.not_found("range", name));
        ensure!(
            max_steps > skip,
            "--skip {skip} leaves nothing: no process has over {max_steps} of \"{name}\""
        );
        Ok(())
    }
}
