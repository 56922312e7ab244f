//! Emptying a tmpfs of dead processes' rings.
//!
//! Rings may be the only copy of their records, and a trace that is not where it was written may
//! have been moved, or be in another container. So they are deleted only once a trace has them, or
//! under the limits on those that nobody claims.

use super::ProcessFiles;
use crate::dead_rings::{self, IfBusy, Life};
use crate::os;
use crate::ring_folder::{self, COMPACTED, OWNER, Owner};
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};
use std::{fs, io};

/// How long unclaimed rings are kept.
const EXPIRY: Duration = Duration::from_secs(7 * 24 * 3600);

/// Unclaimed rings take at most this much, and at most a quarter of their tmpfs.
const MAX_UNCLAIMED_BYTES: u64 = 1 << 30;

/// How often a [`Recovery`] looks for deaths.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Unclaimed rings that a sweep has deleted.
#[derive(Debug, PartialEq, Eq)]
pub struct Expired {
    /// Where their trace was written.
    pub trace: PathBuf,
    /// Whether they went for their age, rather than for room.
    pub for_age: bool,
}

/// Recovers the rings of this user's dead processes under `parent` into their traces. Those whose
/// trace is not to be found are compacted, and the oldest of them expire.
pub fn sweep_rings(parent: &Path) -> Vec<Expired> {
    let mut dead = Vec::new();
    for path in dead_rings::folders(parent) {
        match dead_rings::examine(&path, IfBusy::Skip) {
            Some(Life::Dead(Some(rings))) => dead.push((path, rings.owner.clone())),
            None if has_long_had_no_owner(&path) => ring_folder::remove(&path),
            _ => {}
        }
    }
    recover(dead.iter().map(|(_, owner)| owner));
    let unclaimed = dead.into_iter().filter_map(|(path, _)| Unclaimed::compact(path)).collect();
    let max_bytes = os::file_system_bytes(parent).map_or(u64::MAX, |bytes| bytes / 4);
    expire(unclaimed, max_bytes.min(MAX_UNCLAIMED_BYTES))
}

/// A thread that recovers the rings of one trace's processes as they die, until this is dropped.
#[derive(Debug)]
pub struct Recovery {
    _running: mpsc::Sender<()>,
}

impl Recovery {
    /// `trace` is the absolute path that the processes are given. The thread takes no signals.
    pub fn start(parent: PathBuf, trace: PathBuf) -> io::Result<Self> {
        let (running, stopped) = mpsc::channel();
        ringtrace_buffers::os::spawn("recover-rings", move || {
            let mut done = HashSet::new();
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let mut dead = Vec::new();
                let folders: HashSet<_> = dead_rings::folders(&parent).collect();
                done.retain(|path| folders.contains(path));
                for path in &folders - &done {
                    let life = dead_rings::examine(&path, IfBusy::Skip);
                    if let Some(Life::Dead(Some(rings))) = life {
                        dead.push(rings.owner.clone());
                        done.insert(path);
                    }
                }
                recover(dead.iter().filter(|owner| owner.trace == trace));
            }
        })?;
        Ok(Self { _running: running })
    }
}

/// Recovers the rings of those whose trace is where it was written, and can be written. Each trace
/// is listed once, so all of them must be dead already: one that was starting had no segment yet.
fn recover<'a>(dead: impl Iterator<Item = &'a Owner>) {
    let mut listings = HashMap::new();
    for Owner { trace, stem, .. } in dead {
        let list = || super::list_segments(trace).unwrap_or_default();
        if let Some(numbers) = listings.entry(trace).or_insert_with(list).remove(stem) {
            let mut files = ProcessFiles::new(trace, stem.clone(), numbers);
            drop(files.read_info().and_then(|()| files.load()));
        }
    }
}

struct Unclaimed {
    /// When its process was first seen to be dead.
    since: SystemTime,
    bytes: u64,
    path: PathBuf,
}

impl Unclaimed {
    /// `None` if the folder has gone, or somebody is claiming it.
    fn compact(path: PathBuf) -> Option<Self> {
        let Life::Dead(Some(rings)) = dead_rings::examine(&path, IfBusy::Skip)? else {
            return None;
        };
        rings.compact();
        let since = fs::metadata(path.join(COMPACTED)).ok()?.modified().ok()?;
        let files = fs::read_dir(&path).ok()?.flatten().filter_map(|entry| entry.metadata().ok());
        Some(Self { since, bytes: files.map(|file| file.blocks() * 512).sum(), path })
    }
}

/// Keeps the newest that fit in `max_bytes`, and the very newest whatever its size.
fn expire(mut unclaimed: Vec<Unclaimed>, max_bytes: u64) -> Vec<Expired> {
    unclaimed.sort_by_key(|it| std::cmp::Reverse(it.since));
    let mut bytes = 0;
    let mut expired = Vec::new();
    for (index, Unclaimed { since, bytes: own_bytes, path }) in unclaimed.into_iter().enumerate() {
        bytes += own_bytes;
        let for_age = since.elapsed().is_ok_and(|age| age > EXPIRY);
        if (for_age || (index != 0 && bytes > max_bytes))
            && let Some(Life::Dead(Some(rings))) = dead_rings::examine(&path, IfBusy::Skip)
        {
            ring_folder::remove(&path);
            expired.push(Expired { trace: rings.owner.trace.clone(), for_age });
        }
    }
    expired
}

/// Whether a process died, some time ago, while it was making or deleting this folder.
fn has_long_had_no_owner(path: &Path) -> bool {
    let modified = || dead_rings::open_private_folder(path)?.metadata().ok()?.modified().ok();
    let age = modified().and_then(|modified| modified.elapsed().ok());
    let empty = fs::metadata(path.join(OWNER)).map_or(true, |owner| owner.len() == 0);
    empty && age.is_some_and(|age| age > Duration::from_secs(600))
}
