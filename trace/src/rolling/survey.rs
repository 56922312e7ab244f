//! What a folder holds, and which of it may be deleted.

use super::deleted;
use super::quota::Claim;
use crate::{code_objects, names};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The unit in which files take up a disk.
pub(super) const BLOCK: u64 = 4096;

pub(super) struct Survey<'a> {
    folder: &'a Path,
    limit: u64,
    /// With what other processes may still write.
    pub(super) bytes: u64,
    /// Those of our own segments of records.
    pub(super) own_bytes: u64,
    pub(super) code_object_bytes: u64,
    pub(super) other_writers: u64,
    /// For each flight recorder, what may go, oldest first. Other traces are never touched.
    deletable: Vec<VecDeque<Piece>>,
}

/// Files that go together.
struct Piece {
    paths: Vec<PathBuf>,
    bytes: u64,
    written: SystemTime,
    /// If these are a process's last files, of which the first has its names: how it ended.
    ended_cleanly: Option<bool>,
    /// It goes only when nothing else can.
    is_spared: bool,
}

impl Piece {
    /// `None` if it has just been deleted.
    fn of(entry: &fs::DirEntry) -> Option<Self> {
        let found = entry.metadata().ok()?;
        let bytes = found.len().next_multiple_of(BLOCK);
        let paths = vec![entry.path()];
        let written = found.modified().ok()?;
        Some(Self { paths, bytes, written, ended_cleanly: None, is_spared: false })
    }

    fn join(mut self, other: Self) -> Self {
        self.paths.extend(other.paths);
        Self { bytes: self.bytes + other.bytes, written: self.written.max(other.written), ..self }
    }
}

#[derive(Default)]
struct Files {
    segments: BTreeMap<u32, Piece>,
    recovered: Option<Piece>,
    claim_file: Option<Piece>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(folder: &'a Path, own_stem: &str, limit: u64) -> io::Result<Self> {
        let kept = fs::read_dir(folder.join(code_objects::FOLDER)).into_iter().flatten().flatten();
        let code_object_bytes = kept.filter_map(|entry| Some(Piece::of(&entry)?.bytes)).sum();
        let bytes = code_object_bytes + fs::metadata(folder)?.len();
        let mut survey = Self {
            folder,
            limit,
            bytes,
            own_bytes: 0,
            code_object_bytes,
            other_writers: 0,
            deletable: Vec::new(),
        };

        let mut by_stem = HashMap::<String, Files>::new();
        for entry in fs::read_dir(folder)?.flatten() {
            let (name, Some(piece)) = (entry.file_name(), Piece::of(&entry)) else { continue };
            survey.bytes = survey.bytes.saturating_add(piece.bytes);
            let name = name.to_str().unwrap_or_default();
            if let Some((stem, number)) = names::parse(name) {
                let files = by_stem.entry(stem.into()).or_default();
                match number {
                    Some(number) => drop(files.segments.insert(number, piece)),
                    // Its records are as old as the process's others, however late it was written.
                    None => {
                        files.recovered = Some(Piece { written: SystemTime::UNIX_EPOCH, ..piece })
                    }
                }
            } else if let Some(stem) = names::parse_claim(name) {
                by_stem.entry(stem.into()).or_default().claim_file = Some(piece);
            }
        }
        for (stem, files) in by_stem {
            survey.add(files, stem == own_stem);
        }
        survey.spare_crashes();
        Ok(survey)
    }

    fn add(&mut self, Files { mut segments, recovered, claim_file }: Files, is_own: bool) {
        let Some(claim_file) = claim_file else { return };
        let claim =
            if is_own { Claim::Alive { credit: 0 } } else { Claim::read(&claim_file.paths[0]) };
        let names = segments.remove(&0);
        if is_own {
            self.own_bytes = segments.values().map(|piece| piece.bytes).sum();
        }
        let newest = segments.pop_last().map(|(_, piece)| piece);
        let mut pieces: VecDeque<_> = segments.into_values().collect();
        match claim {
            Claim::Alive { credit } => {
                self.bytes = self.bytes.saturating_add(credit);
                self.other_writers += u64::from(!is_own);
            }
            Claim::Ended { cleanly } => {
                // The names go first, by which a reader knows to look in the list of the deleted.
                let rest = [names, newest, recovered, Some(claim_file)].into_iter().flatten();
                let last = rest.reduce(Piece::join);
                pieces.extend(last.map(|last| Piece { ended_cleanly: Some(cleanly), ..last }));
            }
        }
        self.deletable.push(pieces);
    }

    /// The last records of the latest crashes are what a flight recorder is for. They may take a
    /// quarter of the quota.
    fn spare_crashes(&mut self) {
        let lasts = self.deletable.iter_mut().filter_map(VecDeque::back_mut);
        let mut crashes: Vec<_> = lasts.filter(|it| it.ended_cleanly == Some(false)).collect();
        let mut budget = self.limit / 4;
        while let Some(latest) = (0..crashes.len()).max_by_key(|&index| crashes[index].written) {
            let piece = crashes.swap_remove(latest);
            piece.is_spared = true;
            let Some(left) = budget.checked_sub(piece.bytes) else { return };
            budget = left;
        }
    }

    /// Keeps the last files of ended processes from deletion, as those of live ones always are.
    pub(super) fn keep_newest_segments(&mut self) {
        for pieces in &mut self.deletable {
            pieces.retain(|piece| piece.ended_cleanly.is_none());
        }
    }

    /// What would be left if all were deleted that may be.
    pub(super) fn min_bytes(&self) -> u64 {
        self.deletable.iter().flatten().fold(self.bytes, |left, it| left.saturating_sub(it.bytes))
    }

    /// Deletes the oldest, whoever wrote it, until no more than `bytes` are left.
    pub(super) fn shrink_to(&mut self, bytes: u64) -> io::Result<()> {
        let mut paths = Vec::new();
        let mut processes = Vec::new();
        while self.bytes > bytes {
            let left = self.deletable.iter_mut().filter(|pieces| !pieces.is_empty());
            let oldest = left.min_by_key(|pieces| (pieces[0].is_spared, pieces[0].written));
            let oldest = oldest.and_then(VecDeque::pop_front).ok_or(io::ErrorKind::StorageFull)?;
            if let Some(cleanly) = oldest.ended_cleanly {
                processes.extend(deleted::Entry::of(&oldest.paths[0], cleanly));
            }
            self.bytes = self.bytes.saturating_sub(oldest.bytes);
            paths.extend(oldest.paths);
        }
        let list = || deleted::add(self.folder, &processes, self.limit / 32);
        let is_listed = processes.is_empty() || list().is_ok();
        for path in paths {
            fs::remove_file(path).or_else(|error| match error.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ => Err(error),
            })?;
        }
        // A full disk may have room for it now.
        if is_listed { Ok(()) } else { list() }
    }
}
