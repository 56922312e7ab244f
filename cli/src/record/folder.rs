//! Deciding whether a launch may use a folder: the ranks of one job share one, and a later run
//! must not be mixed in with an earlier.
//!
//! Each launch leaves a file that holds its rank, and keeps it locked while it lasts.

use super::earlier_run::{self, Move};
use crate::overview::LAUNCH_EXTENSION;
use crate::say;
use anyhow::{Context, Result, bail, ensure};
use ringtrace_trace::{ProcessInfo, Trace, job_from_environment, random_id, rank_from_environment};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub(crate) struct Launch {
    /// Absolute, since the program may change its directory.
    pub(crate) folder: PathBuf,
    pub(crate) id: String,
    pub(super) run: String,
    _lock: File,
}

impl Launch {
    /// A finished run in the folder is moved aside if `may_move`, and is otherwise an error.
    pub(super) fn claim(folder: &Path, named_run: Option<&str>, may_move: bool) -> Result<Self> {
        let unwritable = || {
            format!("cannot write a trace in {} (choose another with --output)", folder.display())
        };
        let absolute = std::path::absolute(folder).with_context(unwritable)?;
        let id = format!("{:016x}", random_id());
        let named_run = named_run.filter(|name| !name.is_empty());
        let run = named_run.map(String::from).or_else(job_from_environment);
        let run = run.unwrap_or_else(|| format!("launch {id}"));
        loop {
            let planned = if may_move { Move::plan(folder) } else { None };
            let entered = fs::create_dir_all(&absolute)
                .with_context(unwritable)
                .and_then(|()| make_room(folder, &run, named_run.is_some(), planned.as_ref()));
            match entered {
                // Another rank has moved the folder under us, so look again.
                Err(_) if planned.is_some_and(|planned| planned.is_made()) => {}
                entered => break entered?,
            }
        }
        let lock = create_locked(&launch_file(&absolute, &id)).with_context(unwritable)?;
        Ok(Self { folder: absolute, id, run, _lock: lock })
    }

    /// Whether the folder still has what we put in it.
    pub(super) fn is_intact(&self) -> bool {
        launch_file(&self.folder, &self.id).exists()
    }

    /// Takes back a launch that never began.
    pub(super) fn withdraw(self) {
        drop(fs::remove_file(launch_file(&self.folder, &self.id)));
    }
}

/// Deals with the other runs in the folder.
fn make_room(folder: &Path, run: &str, is_named: bool, planned: Option<&Move>) -> Result<()> {
    let trace = Trace::open(folder)?;
    let others = other_runs(folder, &trace, run, is_named);
    if others == OtherRuns::None {
        return Ok(());
    }
    if others == OtherRuns::Ended {
        let Some(planned) = planned else {
            bail!(
                "{} already holds an earlier run: delete it, or choose another folder with --output \
                 (launches that should share one can all be given the same --run NAME)",
                folder.display()
            );
        };
        if earlier_run::recover(&trace) && !has_live_launch(folder) {
            return planned.make();
        }
    }
    ensure!(!planned.is_some_and(Move::is_made), "{} has been moved", folder.display());
    say(format_args!("another run is recording into {}, which will hold both", folder.display()));
    Ok(())
}

/// The state of the runs in a folder that ours does not belong with.
#[derive(PartialEq)]
enum OtherRuns {
    None,
    /// All their launches still last.
    Live,
    Ended,
}

fn other_runs(folder: &Path, trace: &Trace, run: &str, is_named: bool) -> OtherRuns {
    let mut found = OtherRuns::None;
    for files in trace.files() {
        let info = files.info();
        // A process that is only just starting has no header yet.
        if info.run.is_empty() || (is_named && info.run == run) {
            continue;
        }
        let (other_rank, is_live) = launch_of(folder, info).unwrap_or((info.rank, false));
        let ranks = rank_from_environment().zip(other_rank);
        if info.run == run && ranks.is_some_and(|(ours, theirs)| ours != theirs) {
            continue;
        }
        if !is_live {
            return OtherRuns::Ended;
        }
        found = OtherRuns::Live;
    }
    found
}

/// Its program may not have come to the GPU yet.
fn has_live_launch(folder: &Path) -> bool {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut launches = paths.filter(|path| path.extension() == Some(LAUNCH_EXTENSION.as_ref()));
    launches.any(|path| read_launch(&path).is_some_and(|(_, is_live)| is_live))
}

/// The rank of the launch that a process ran under, and whether that launch still lasts.
fn launch_of(folder: &Path, info: &ProcessInfo) -> Option<(Option<u32>, bool)> {
    let id = u64::from_str_radix(&info.launch, 16).ok()?;
    read_launch(&launch_file(folder, &format!("{id:016x}")))
}

fn read_launch(path: &Path) -> Option<(Option<u32>, bool)> {
    if !path.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    let rank = io::read_to_string((&file).take(16)).ok()?.trim().parse().ok();
    let held = flock(&file, FlockOperation::NonBlockingLockShared) == Err(Errno::WOULDBLOCK);
    Some((rank, held))
}

fn launch_file(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.{LAUNCH_EXTENSION}"))
}

fn create_locked(path: &Path) -> io::Result<File> {
    let mut file = File::create_new(path)?;
    // A file system without locks only makes others take this launch to have ended.
    let _ = flock(&file, FlockOperation::NonBlockingLockExclusive);
    let rank = rank_from_environment().map(|rank| rank.to_string()).unwrap_or_default();
    writeln!(file, "{rank}").inspect_err(|_| drop(fs::remove_file(path)))?;
    Ok(file)
}
