//! Why the slowest instance of a range, graph or kernel took longer than the usual one.
//! `docs/spikes.md` explains the rules.

#![allow(missing_docs)]

mod anatomy;
mod causes;

use crate::filter::{Filter, Selection};
use crate::instances::{Instance, InstanceFinder, NAMED, Subject};
use crate::names::KnownNames;
use crate::observer::Observer;
use crate::overview::Overview;
use crate::schema::Line;
use crate::text::duration;
use anatomy::Anatomy;
use anyhow::{Result, bail};
use serde::Serialize;
use std::cmp::Reverse;
use std::path::Path;

/// With this many instances, every second one is left out of the search for the median.
const MAX_SAMPLES: usize = 1 << 16;
/// The causes that are listed: each has this part of the extra time, or more.
const MAX_CAUSES: usize = 4;
const MIN_CAUSE_PART: u64 = 20;

/// What `explain --json` prints.
#[derive(Serialize)]
pub struct Explanation {
    pub name: String,
    /// The instances that were compared.
    pub calls: u64,
    pub slowest: Occurrence,
    /// The one of median length.
    pub usual: Occurrence,
    /// The largest first.
    pub causes: Vec<Cause>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Occurrence {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Since the trace's start.
    pub at_ns: u64,
    pub unix_ns: Option<i64>,
    pub duration_ns: u64,
}

#[derive(Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    /// Of the kernel, call or range. It may be empty.
    pub name: String,
    pub extra_ns: u64,
    pub text: String,
    /// The line that most of the extra time is from.
    pub site: Option<Line>,
}

impl Cause {
    fn new(kind: CauseKind, name: String, extra_ns: u64, text: String) -> Self {
        Self { kind, name, extra_ns, text, site: None }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseKind {
    Kernel,
    Copy,
    Call,
    Host,
    /// By another thread.
    Blocked,
    Waiting,
    Ringtrace,
}

/// An instance, with its process as [`Selection::load`] takes it.
type Found = (usize, Instance);

/// The slowest of many, and an even sample of all.
#[derive(Default)]
struct Sample {
    count: u64,
    slowest: Option<Found>,
    kept: Vec<Found>,
    halvings: u32,
}

impl Sample {
    fn add(&mut self, found: Found) {
        if self.slowest.is_none_or(|(_, slowest)| slowest.duration_ns() < found.1.duration_ns()) {
            self.slowest = Some(found);
        }
        if self.count.trailing_zeros() >= self.halvings {
            self.kept.push(found);
        }
        self.count += 1;
        if self.kept.len() == MAX_SAMPLES {
            self.kept = self.kept.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    fn median(&mut self) -> Option<Found> {
        self.kept.sort_by_key(|(_, instance)| instance.duration_ns());
        self.kept.get(self.kept.len().checked_sub(1)? / 2).copied()
    }
}

impl Explanation {
    pub fn of(folder: &Path, name: &str, filter: &Filter, observer: &dyn Observer) -> Result<Self> {
        let trace = crate::overview::open(folder)?;
        let selection = filter.select(&trace, observer)?;
        let mut overview = Overview::default();
        let mut known = KnownNames::default();
        // Ranges, replays and kernels. The first of these that has the name is meant.
        let mut samples: [(Sample, Vec<Found>); 3] = Default::default();
        let mut is_filtered_out = false;
        for (process, selected) in selection.processes().enumerate() {
            let selected = selected?;
            let mut finder = InstanceFinder::new(name);
            let mut add = |mut instance: Instance| {
                let (sample, firsts) = &mut samples[match instance.subject {
                    Subject::Range { .. } => 0,
                    Subject::Replay { .. } => 1,
                    Subject::Kernel { .. } => 2,
                }];
                if !selected.keeps_times(instance.begun_ns, instance.times) {
                    is_filtered_out = true;
                } else if !selected.has_start_up() {
                    sample.add((process, instance));
                } else if let Some((_, first)) = firsts.last_mut().filter(|it| it.0 == process) {
                    // Instances are not recorded in the order in which they began.
                    if instance.times.0 < first.times.0 {
                        std::mem::swap(first, &mut instance);
                    }
                    sample.add((process, instance));
                } else {
                    firsts.push((process, instance));
                }
            };
            selected.try_for_each(|record| {
                finder.add(&record, &mut known, &mut add);
                anyhow::Ok(())
            })?;
            finder.open_replays().into_iter().for_each(add);
            overview.add(&selected.process);
        }
        let has_any =
            |(sample, firsts): &(Sample, Vec<Found>)| sample.count != 0 || !firsts.is_empty();
        let Some((mut sample, mut firsts)) = samples.into_iter().find(has_any) else {
            if is_filtered_out {
                bail!("the filters leave no instance of \"{name}\"");
            }
            bail!(known.not_found(NAMED, name));
        };
        if sample.count < 2 {
            firsts.drain(..).for_each(|first| sample.add(first));
        }
        let (2.., Some(slowest), Some(usual)) = (sample.count, sample.slowest, sample.median())
        else {
            bail!("\"{name}\" ran only once, so there is no usual one: see `ringtrace report`");
        };

        let mut notes = overview.notes();
        let first_ns = firsts.iter().map(|(_, first)| first.duration_ns()).max().unwrap_or(0);
        if first_ns > slowest.1.duration_ns() {
            notes.push(format!(
                "the very first took {}, and is left out as start-up",
                duration(first_ns)
            ));
        }
        Ok(Self {
            name: name.into(),
            calls: sample.count,
            slowest: occurrence(slowest, &selection, &overview),
            usual: occurrence(usual, &selection, &overview),
            causes: compare(name, slowest, usual, &selection)?,
            notes,
        })
    }
}

fn occurrence(
    (process, instance): Found,
    selection: &Selection<'_>,
    overview: &Overview,
) -> Occurrence {
    let (info, _) = &overview.processes[process];
    let ns = instance.times.0.saturating_add(selection.clock.shift_ns(info));
    Occurrence {
        host: info.host.clone(),
        pid: info.pid,
        rank: info.rank,
        at_ns: ns.saturating_sub(selection.start_ns),
        unix_ns: selection.clock.unix_ns(ns),
        duration_ns: instance.duration_ns(),
    }
}

fn compare(
    name: &str,
    slowest: Found,
    usual: Found,
    selection: &Selection<'_>,
) -> Result<Vec<Cause>> {
    let extra_ns = slowest.1.duration_ns() - usual.1.duration_ns();
    let dissect = |(process, instance): Found| Anatomy::of(&instance, &selection.load(process)?);
    let mut causes = match (slowest.1.subject, usual.1.subject) {
        (Subject::Kernel { workgroups, stack }, Subject::Kernel { workgroups: usual, .. }) => {
            let site = selection.load(slowest.0)?.stacks.line(stack).as_deref().cloned();
            vec![Cause { site, ..causes::of_kernel(name, extra_ns, [workgroups, usual]) }]
        }
        (Subject::Replay { .. }, _) => {
            causes::of_replay(&dissect(slowest)?, &dissect(usual)?, extra_ns)
        }
        _ => causes::of_range(&dissect(slowest)?, &dissect(usual)?),
    };
    causes.retain(|cause| extra_ns != 0 && cause.extra_ns > extra_ns / MIN_CAUSE_PART);
    causes.sort_by_key(|cause| Reverse(cause.extra_ns));
    causes.truncate(MAX_CAUSES);
    for Cause { text, site, .. } in &mut causes {
        if let Some(line) = site {
            *text += &format!("; from {line}");
        }
    }
    Ok(causes)
}
