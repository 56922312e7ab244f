//! Watching a trace for spikes as it is written. It reads the files, so the traced program does no
//! work for it.

use super::spikes::{self, AFTER_NS, MAX_SNAPSHOTS, Spike};
use crate::instances::{Instance, InstanceFinder, NAMED, Subject};
use crate::names::KnownNames;
use crate::observer::Observer;
use crate::text::{counted, duration};
use ringtrace_trace::{Followed, Follower, Update};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Problems beyond this many are not told.
const MAX_PROBLEMS: usize = 5;

/// Whatever has this name, and takes longer than this, is a *spike*.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trigger {
    /// That of a range or its group, of a graph, or of a kernel.
    pub name: String,
    /// In nanoseconds.
    pub limit_ns: u64,
}

/// What a [`Watcher`] has to tell at the end.
pub struct Outcome {
    /// The folder and the name of the worst spike that is kept.
    pub worst: Option<(PathBuf, String)>,
    /// A sentence for each trigger, and for each problem.
    pub notes: Vec<String>,
}

/// What one trigger has seen.
#[derive(Default)]
struct Tally {
    instances: u64,
    longest_ns: u64,
    spikes: u64,
    /// A first range was left out.
    has_start_up: bool,
}

/// A spike that waits for the time after it to be written.
struct Pending {
    spike: Spike,
    seen: Instant,
    /// As [`Follower::decoded_bytes`] then.
    bytes: u64,
}

#[derive(Default)]
struct Problems(Mutex<BTreeSet<String>>);

impl Observer for Problems {
    fn start(&self, _: u64) {}

    fn advance(&self, _: u64) {}

    fn warn(&self, message: &str) {
        let mut problems = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if problems.len() < MAX_PROBLEMS {
            problems.insert(message.into());
        }
    }
}

/// The search of one process for one trigger.
struct Search {
    finder: InstanceFinder,
    /// The end of the latest replay that was looked at, and the start of the latest that was counted.
    replays_until_ns: u64,
    counted_ns: u64,
    /// The first range is start-up, as it is for `explain`.
    has_had_range: bool,
}

/// Saves snapshots around the spikes of one `record`'s processes.
pub struct Watcher {
    folder: PathBuf,
    triggers: Vec<(Trigger, Tally)>,
    max_bytes: u64,
    follower: Follower,
    /// By the process's id, and then by trigger.
    searches: FxHashMap<u64, Vec<Search>>,
    known: KnownNames,
    pending: Vec<Pending>,
    problems: Problems,
}

impl Watcher {
    /// The snapshots in `folder` take up to `max_bytes` together.
    pub fn new(folder: &Path, launch: &str, triggers: &[Trigger], max_bytes: u64) -> Self {
        Self {
            folder: folder.into(),
            triggers: triggers.iter().map(|trigger| (trigger.clone(), Tally::default())).collect(),
            max_bytes,
            follower: Follower::new(folder, u64::MAX, Some(launch)),
            searches: FxHashMap::default(),
            known: KnownNames::default(),
            pending: Vec::new(),
            problems: Problems::default(),
        }
    }

    /// Reads what is new, and saves the spikes that are due. Call it several times a second.
    pub fn poll(&mut self) {
        self.read();
        // A busy recorder deletes a spike sooner than the time after it has passed.
        let (bytes, max_new_bytes) = (self.follower.decoded_bytes(), self.max_bytes / 2);
        self.save(|it| {
            it.seen.elapsed() >= Duration::from_nanos(AFTER_NS) || bytes - it.bytes > max_new_bytes
        });
    }

    /// Saves all that is left.
    pub fn finish(mut self) -> Outcome {
        self.read();
        self.save(|_| true);
        let mut notes = Vec::new();
        for (Trigger { name, limit_ns }, tally) in &self.triggers {
            let [limit, longest] = [*limit_ns, tally.longest_ns].map(duration);
            notes.push(match (tally.instances, tally.spikes) {
                (0, _) if tally.has_start_up => {
                    format!("\"{name}\" ran only once, which counts as start-up")
                }
                (0, _) => format!("--keep-when: {}", self.known.not_found(NAMED, name)),
                (_, 0) => format!("\"{name}\" never took over {limit}: the longest took {longest}"),
                (_, spikes) => {
                    format!(
                        "\"{name}\" took over {limit} {}, and up to {longest}",
                        counted(spikes, "time")
                    )
                }
            });
        }
        notes.extend(self.problems.0.into_inner().unwrap_or_else(PoisonError::into_inner));
        let worst = spikes::list(&self.folder).into_iter().next();
        Outcome { worst: worst.map(|kept| (kept.path, kept.spike.name)), notes }
    }

    fn read(&mut self) {
        let Self { follower, searches, triggers, known, pending, .. } = self;
        let bytes = follower.decoded_bytes();
        let polled = follower.poll(|process, update| {
            let Update::Records(records) = update else { return };
            let searches = searches.entry(process.info().id).or_insert_with(|| {
                let search = |(trigger, _): &(Trigger, _)| Search {
                    finder: InstanceFinder::new(&trigger.name),
                    replays_until_ns: 0,
                    counted_ns: 0,
                    has_had_range: false,
                };
                triggers.iter().map(search).collect()
            });
            for (search, trigger) in searches.iter_mut().zip(&mut *triggers) {
                let Search { finder, counted_ns, has_had_range, .. } = search;
                for record in records.clone() {
                    finder.add(&record, known, |it| {
                        let is_range = matches!(it.subject, Subject::Range { .. });
                        if is_range && !std::mem::replace(has_had_range, true) {
                            trigger.1.has_start_up = true;
                        } else {
                            judge(it, process, trigger, counted_ns, pending, bytes);
                        }
                    });
                }
            }
        });
        if let Err(error) = polled {
            self.problems.warn(&format!("--keep-when may have missed spikes: {error}"));
        }
        for process in follower.processes() {
            let own = searches.get_mut(&process.info().id).into_iter().flatten();
            for (search, trigger) in own.zip(&mut *triggers) {
                let until_ns = search.replays_until_ns;
                for replay in
                    search.finder.open_replays().into_iter().filter(|it| it.times.1 > until_ns)
                {
                    search.replays_until_ns = search.replays_until_ns.max(replay.times.1);
                    judge(replay, process, trigger, &mut search.counted_ns, pending, bytes);
                }
            }
            if process.has_ended() {
                searches.remove(&process.info().id);
            }
        }
    }

    fn save(&mut self, is_due: impl Fn(&Pending) -> bool) {
        for Pending { spike, .. } in self.pending.extract_if(.., |it| is_due(it)) {
            if let Err(error) = spikes::keep(&self.folder, &spike, self.max_bytes, &self.problems) {
                self.problems
                    .warn(&format!("a spike of \"{}\" was not saved: {error:#}", spike.name));
            }
        }
    }
}

/// A replay comes again as it grows. `counted_ns` is the start of the latest spike that was counted.
fn judge(
    instance: Instance,
    process: &Followed,
    (trigger, tally): &mut (Trigger, Tally),
    counted_ns: &mut u64,
    pending: &mut Vec<Pending>,
    bytes: u64,
) {
    let duration_ns = instance.duration_ns();
    tally.instances += 1;
    tally.longest_ns = tally.longest_ns.max(duration_ns);
    if duration_ns <= trigger.limit_ns {
        return;
    }
    let is_again =
        matches!(instance.subject, Subject::Replay { .. }) && instance.times.0 <= *counted_ns;
    if !is_again {
        tally.spikes += 1;
        *counted_ns = instance.times.0;
    }
    let spike = Spike {
        name: trigger.name.clone(),
        limit_ns: trigger.limit_ns,
        duration_ns,
        start_unix_ns: process.unix_ns(instance.times.0),
        origin: (process.info().id, instance.times.0),
    };
    pending.retain(|it| !it.spike.is_same(&spike) || it.spike.severity() > spike.severity());
    if pending.iter().all(|it| !it.spike.is_same(&spike)) {
        pending.push(Pending { spike, seen: Instant::now(), bytes });
        pending.sort_by_key(|it| std::cmp::Reverse(it.spike.severity()));
        pending.truncate(MAX_SNAPSHOTS);
    }
}
