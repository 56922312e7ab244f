//! What every command says of a trace: its size, and whatever qualifies its contents.

use crate::text::{counted, duration};
use anyhow::{Result, bail, ensure};
use ringtrace_trace::{Process, ProcessInfo, SWITCHED_OFF_WARNINGS, Status, Trace};
use std::collections::BTreeSet;
use std::path::Path;

/// The extension of the file that each `record` leaves in the trace's folder.
pub const LAUNCH_EXTENSION: &str = "launch";

/// Of the processes, warnings and damaged places, a note names this many.
const MAX_NAMED: usize = 5;

/// Waits that add up to less than this get no note.
const MIN_NOTED_WAIT_NS: u64 = 10_000_000;

/// A process is *badly damaged* if more than this part of its bytes were skipped, or a whole file.
const MAX_DAMAGED_PART: u64 = 100;

/// Opens a trace for `report` or `export`. One in which no runtime was hooked has no processes.
pub(crate) fn open(folder: &Path) -> Result<Trace> {
    const REMEDY: &str = "give the folder that `ringtrace record` wrote";
    let trace = match Trace::open(folder) {
        Err(error) if !folder.is_dir() => bail!("{error}; {REMEDY}"),
        opened => opened?,
    };
    let is_launch = |path: &Path| path.extension().is_some_and(|end| end == LAUNCH_EXTENSION);
    ensure!(
        !trace.files().is_empty() || folder.read_dir()?.flatten().any(|e| is_launch(&e.path())),
        "{} holds no trace: {REMEDY}",
        folder.display()
    );
    Ok(trace)
}

/// The processes that were read, taken together.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Overview {
    pub processes: Vec<(ProcessInfo, Status)>,
    /// Of all kinds.
    pub records: u64,
    pub bytes: u64,
    pub dropped: u64,
    /// For how long ringtrace held threads up, added over all of them.
    pub(crate) waited_ns: u64,
    pub(crate) simulated: bool,
    pub(crate) runtimes: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    pub(crate) damage: Vec<String>,
    /// Some process is badly damaged, so a GPU may seem idle where its kernels are lost.
    pub(crate) is_badly_damaged: bool,
    /// Those of `dropped` that could not be written.
    lost: u64,
    has_counters: bool,
    /// How many of the running processes are between windows.
    dormant: usize,
    pub(crate) is_trimmed: bool,
}

impl Overview {
    /// Call this after reading the process's records, which is when their damage is found.
    pub fn add(&mut self, process: &Process) {
        self.processes.push((process.info().clone(), process.status()));
        self.records += process.record_count();
        self.bytes += process.bytes();
        self.dropped = self.dropped.saturating_add(process.dropped());
        self.lost = self.lost.saturating_add(process.lost());
        self.waited_ns = self.waited_ns.saturating_add(process.waited_ns());
        self.dormant += usize::from(process.is_dormant());
        self.is_trimmed |= process.is_trimmed();
        self.simulated |= process.is_simulated();
        self.has_counters |= process.catalog().counter(1).is_some();
        self.runtimes.extend(process.runtimes().map(|it| format!("{} ({})", it.name, it.detail)));
        self.warnings.extend(process.warnings().map(String::from));
        self.is_badly_damaged |= is_badly_damaged(process);
        self.damage.extend(process.damage().iter().map(ToString::to_string));
    }

    /// Whether every process was traced to a normal exit or is between windows, and every byte could
    /// be read.
    pub(crate) fn is_complete(&self) -> bool {
        let unended = self
            .processes
            .iter()
            .filter(|(_, status)| !matches!(status, Status::Exited | Status::Snapshot));
        let went_off = SWITCHED_OFF_WARNINGS.iter().any(|&text| self.warnings.contains(text));
        self.damage.is_empty() && !went_off && unended.count() == self.dormant
    }

    /// A sentence for each thing that the reader should know. They may hold control characters.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.processes.is_empty() {
            notes.push(
                "no GPU runtime was hooked, so nothing was traced. Either the program never used \
                 HSA or HIP, or the runtime found no GPU (is /dev/kfd there? --soft-gpu needs \
                 none), or LD_PRELOAD and HSA_TOOLS_LIB did not reach it (sudo, setuid, a \
                 container or a cleared environment)"
                    .into(),
            );
        }
        if self.simulated {
            let what = if self.has_counters { "kernel times and counters" } else { "kernel times" };
            notes.push(format!("{what} are simulated: this ran on ringtrace's software GPU"));
        }
        let runs: BTreeSet<_> = self.processes.iter().map(|(info, _)| &info.run).collect();
        let runs: Vec<_> = runs.into_iter().filter(|run| !run.is_empty()).cloned().collect();
        if runs.len() > 1 {
            let (count, names) = (runs.len(), listed(&runs));
            notes.push(format!("this folder holds {count} runs, taken together here: {names}"));
        }
        notes.extend(self.endings());
        if self.processes.iter().any(|(_, status)| *status == Status::Snapshot) {
            notes.push("this is a snapshot of a longer run".into());
        } else if self.is_trimmed {
            notes.push("the oldest records were deleted to stay under --max-size".into());
        }
        notes.extend(self.deletions());
        if self.waited_ns >= MIN_NOTED_WAIT_NS {
            // A wait's record does not say which of the two it was.
            notes.push(format!(
                "ringtrace itself held threads up for {} in all, while it saved loaded code or a \
                 ring was full; write to a faster disk, leave it a free core, or trace fewer kinds",
                duration(self.waited_ns)
            ));
        }
        if self.dropped > self.lost {
            notes.push(format!(
                "dropped {}: a ring was full, or a call interrupted a hook; trace fewer kinds, \
                 raise --ring-kib or write to a faster disk",
                counted(self.dropped - self.lost, "record")
            ));
        }
        if self.lost != 0 {
            let lost = counted(self.lost, "record");
            notes.push(format!("lost {lost}: the trace could not be written, or was deleted"));
        }
        notes.extend(self.damage.iter().take(MAX_NAMED).cloned());
        if self.damage.len() > MAX_NAMED {
            notes.push("more parts are damaged; `ringtrace report --json` lists them".into());
        }
        notes
    }

    /// Of the processes that a flight recorder has deleted whole.
    fn deletions(&self) -> Option<String> {
        let mut count = 0u64;
        let mut cut_short = Vec::new();
        for (info, status) in &self.processes {
            if let Status::Deleted(deletion) = status {
                count = count.saturating_add(deletion.unlisted).saturating_add(1);
                if deletion.was_cut_short {
                    cut_short.push(label(info));
                }
            }
        }
        let mut note =
            format!("no records are left of {} that had ended", counted(count, "process"));
        if !cut_short.is_empty() {
            note += &format!("; of those, cut short: {}", listed(&cut_short));
        }
        (count != 0).then_some(note)
    }

    /// Whether some records may be missing that `dropped` does not count.
    pub fn may_lack_more(&self) -> bool {
        let lacks_tail = |(_, status): &(_, Status)| *status == Status::TailMissing;
        !self.damage.is_empty() || self.processes.iter().any(lacks_tail)
    }

    fn endings(&self) -> impl Iterator<Item = String> {
        let endings = [
            (Status::Running, "still running, so more will follow"),
            (Status::Recovered, "cut short, with every record recovered"),
            (
                Status::TailMissing,
                "cut short (or running elsewhere) and its rings are not here, so up to the last \
                 100 ms may be missing, or more if the disk had stalled",
            ),
        ];
        endings.into_iter().filter_map(|(ending, meaning)| {
            let those = self.processes.iter().filter(|(_, status)| *status == ending);
            let names: Vec<_> = those.map(|(info, _)| label(info)).collect();
            (!names.is_empty()).then(|| format!("{meaning}: {}", listed(&names)))
        })
    }
}

/// One of which nothing can be read is left out whole, and so makes no GPU seem idle.
fn is_badly_damaged(process: &Process) -> bool {
    let damage = process.damage();
    let lacks_file = damage.iter().any(|part| part.bytes == 0);
    let skipped_bytes = damage.iter().map(|part| part.bytes).fold(0, u64::saturating_add);
    process.record_count() != 0
        && (lacks_file || skipped_bytes > process.bytes() / MAX_DAMAGED_PART)
}

/// Whether a process was recorded with this `--trace` name.
pub(crate) fn traces(info: &ProcessInfo, category: &str) -> bool {
    info.traced.split(',').any(|traced| traced == category)
}

/// Whether some of a process's records were dropped or damaged.
pub(crate) fn has_lost_records(process: &Process) -> bool {
    process.dropped() != 0 || !process.damage().is_empty()
}

/// Whether ringtrace stopped tracing a process that then ran on.
pub(crate) fn was_switched_off(process: &Process) -> bool {
    process.warnings().any(|warning| SWITCHED_OFF_WARNINGS.contains(&warning))
}

/// Such as `python (rank 3, PID 4711 on node7)`.
pub fn label(info: &ProcessInfo) -> String {
    let rank = info.rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    format!("{} ({rank}PID {} on {})", program(info), info.pid, info.host)
}

/// `rank 3`, or `PID 4711` for a process without one.
pub fn short_label(info: &ProcessInfo) -> String {
    info.rank.map_or_else(|| format!("PID {}", info.pid), |rank| format!("rank {rank}"))
}

/// Such as `python`.
pub(crate) fn program(info: &ProcessInfo) -> &str {
    info.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("a process")
}

fn listed(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(MAX_NAMED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    named.join(", ") + &more
}
