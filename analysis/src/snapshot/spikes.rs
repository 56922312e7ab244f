//! Keeping the snapshots of the worst spikes, within a number and a size.
//!
//! The ranks of a job share the folder, so the files are the only record of what is kept.

use super::{Draft, FOLDER};
use crate::filter::Filter;
use crate::intervals::{self, Interval};
use crate::observer::Observer;
use anyhow::{Context, Result, bail, ensure};
use ringtrace_trace::SaveError;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub(super) const MAX_SNAPSHOTS: usize = 8;
/// One snapshot may take this part of what all may, and as much is kept free to write the next in.
const SNAPSHOT_PART: u64 = 4;
/// What a snapshot holds on each side of its spike, if there is room.
pub(super) const BEFORE_NS: u64 = 2_000_000_000;
pub(super) const AFTER_NS: u64 = 1_000_000_000;
/// Snapshots that were saved by hand have no such file, and are neither counted nor deleted.
const SPIKE_FILE: &str = "spike.json";

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spike {
    pub(super) name: String,
    pub(super) limit_ns: u64,
    pub(super) duration_ns: u64,
    pub(super) start_unix_ns: u64,
    /// The id of its process, and its start on that one's clock.
    #[serde(skip)]
    pub(super) origin: (u64, u64),
}

impl Spike {
    /// Its length, in millionths of its limit.
    pub(super) fn severity(&self) -> u128 {
        u128::from(self.duration_ns) * 1_000_000 / u128::from(self.limit_ns.max(1))
    }

    /// Spikes that overlap, as those of a job's ranks do, are one.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let times = |it: &Self| -> Interval {
            (it.start_unix_ns, it.start_unix_ns.saturating_add(it.duration_ns))
        };
        intervals::overlap(times(self), times(other)) > self.duration_ns.min(other.duration_ns) / 2
    }
}

pub(super) struct Kept {
    pub(super) path: PathBuf,
    pub(super) spike: Spike,
    bytes: u64,
}

/// The worst first.
pub(super) fn list(run: &Path) -> Vec<Kept> {
    let read = |path: PathBuf| {
        let spike = serde_json::from_slice(&fs::read(path.join(SPIKE_FILE)).ok()?).ok()?;
        let sizes = fs::read_dir(&path).ok()?.flatten().filter_map(|file| file.metadata().ok());
        Some(Kept { bytes: sizes.map(|found| found.len()).sum(), path, spike })
    };
    let entries = fs::read_dir(run.join(FOLDER)).into_iter().flatten().flatten();
    let mut kept: Vec<_> = entries.filter_map(|entry| read(entry.path())).collect();
    kept.sort_by_key(|kept| std::cmp::Reverse(kept.spike.severity()));
    kept
}

/// Saves a spike unless worse ones fill the room, and deletes the mildest that no longer fit.
pub(super) fn keep(
    run: &Path,
    spike: &Spike,
    max_bytes: u64,
    observer: &dyn Observer,
) -> Result<()> {
    let parent = run.join(FOLDER);
    let lock = fs::create_dir_all(&parent).and_then(|()| File::open(&parent));
    let lock = lock.with_context(|| format!("cannot write in {}", parent.display()))?;
    // Where there are no locks, two ranks may at worst save one spike twice.
    let _ = flock(&lock, FlockOperation::LockExclusive);
    let kept = keep_locked(run, spike, max_bytes, observer);
    // Closing is not enough: a child that was forked meanwhile has the descriptor too.
    let _ = flock(&lock, FlockOperation::Unlock);
    kept
}

fn keep_locked(run: &Path, spike: &Spike, max_bytes: u64, observer: &dyn Observer) -> Result<()> {
    let own_bytes = max_bytes / SNAPSHOT_PART;
    let room_bytes = max_bytes - own_bytes;
    let (worse, milder): (Vec<_>, Vec<_>) =
        list(run).into_iter().partition(|kept| kept.spike.severity() >= spike.severity());
    let left_bytes = room_bytes.saturating_sub(worse.iter().map(|kept| kept.bytes).sum());
    if worse.len() >= MAX_SNAPSHOTS
        || left_bytes < own_bytes / 2
        || worse.iter().any(|kept| kept.spike.is_same(spike))
    {
        return Ok(());
    }
    save(run, spike, own_bytes.min(left_bytes), observer)?;
    for replaced in milder.iter().filter(|kept| kept.spike.is_same(spike)) {
        fs::remove_dir_all(&replaced.path)?;
    }
    let mut bytes = 0;
    for (index, kept) in list(run).iter().enumerate() {
        bytes += kept.bytes;
        if index >= MAX_SNAPSHOTS || bytes > room_bytes {
            fs::remove_dir_all(&kept.path)?;
        }
    }
    Ok(())
}

/// The time around the spike shrinks until the snapshot fits.
fn save(run: &Path, spike: &Spike, max_bytes: u64, observer: &dyn Observer) -> Result<()> {
    let trace = crate::overview::open(run)?;
    let filter = Filter::default();
    let selection = filter.select(&trace, observer)?;
    let (process, own_ns) = spike.origin;
    let files = trace.files().iter().find(|files| files.info().id == process);
    let start_ns = own_ns.saturating_add(files.map_or(0, |it| selection.clock.shift_ns(it.info())));
    let end_ns = start_ns.saturating_add(spike.duration_ns);
    let json = serde_json::to_vec(spike)?;
    for part in [1, 4, 16, 64, 256, u64::MAX] {
        let draft = Draft::new(run)?;
        let times =
            (start_ns.saturating_sub(BEFORE_NS / part), end_ns.saturating_add(AFTER_NS / part));
        let records =
            match draft.fill(&selection, times, max_bytes.saturating_sub(json.len() as u64)) {
                Err(SaveError::TooLarge) => continue,
                filled => filled?,
            };
        ensure!(
            records != 0 && selection.span_ns.0 <= end_ns,
            "its records had already been deleted; raise --max-size"
        );
        fs::write(draft.folder.path().join(SPIKE_FILE), &json)?;
        draft.publish(spike.start_unix_ns as i64, &spike.name)?;
        return Ok(());
    }
    bail!("it does not fit into a sixteenth of --max-size; raise that")
}
