//! What a folder holds, and which of it may be deleted.

use crate::{code_objects, names, os};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The unit in which files take up a disk.
pub(super) const BLOCK: u64 = 4096;

#[derive(Default)]
pub(super) struct Survey {
    /// With what other processes may still write.
    bytes: u64,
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
}

impl Piece {
    /// `None` if it has just been deleted.
    fn of(entry: &fs::DirEntry) -> Option<Self> {
        let found = entry.metadata().ok()?;
        let bytes = found.len().next_multiple_of(BLOCK);
        Some(Self { paths: vec![entry.path()], bytes, written: found.modified().ok()? })
    }

    fn join(mut self, other: Self) -> Self {
        self.paths.extend(other.paths);
        Self { bytes: self.bytes + other.bytes, ..self }
    }
}

#[derive(Default)]
struct Files {
    segments: BTreeMap<u32, Piece>,
    folded: Option<Piece>,
    room: Option<Piece>,
}

impl Survey {
    pub(super) fn of(folder: &Path, own_stem: &str) -> io::Result<Self> {
        let kept = fs::read_dir(folder.join(code_objects::FOLDER)).into_iter().flatten().flatten();
        let code_object_bytes = kept.filter_map(|entry| Some(Piece::of(&entry)?.bytes)).sum();
        let bytes = code_object_bytes + fs::metadata(folder)?.len();
        let mut survey = Self { bytes, code_object_bytes, ..Self::default() };

        let mut by_stem = HashMap::<String, Files>::new();
        for entry in fs::read_dir(folder)?.flatten() {
            let (name, Some(piece)) = (entry.file_name(), Piece::of(&entry)) else { continue };
            survey.bytes = survey.bytes.saturating_add(piece.bytes);
            let name = name.to_str().unwrap_or_default();
            if let Some((stem, number)) = names::parse(name) {
                let files = by_stem.entry(stem.into()).or_default();
                match number {
                    Some(number) => drop(files.segments.insert(number, piece)),
                    None => files.folded = Some(piece),
                }
            } else if let Some(stem) = names::parse_room(name) {
                by_stem.entry(stem.into()).or_default().room = Some(piece);
            }
        }
        by_stem.into_iter().for_each(|(stem, files)| survey.add(files, stem == own_stem));
        Ok(survey)
    }

    fn add(&mut self, Files { mut segments, folded, room }: Files, is_own: bool) {
        let Some(room) = room else { return };
        let credit = if is_own { Some(0) } else { credit_if_alive(&room.paths[0]) };
        let names = segments.remove(&0);
        let newest = segments.pop_last().map(|(_, piece)| piece);
        let mut pieces: VecDeque<_> = segments.into_values().collect();
        match credit {
            Some(credit) => {
                self.bytes = self.bytes.saturating_add(credit);
                self.other_writers += u64::from(!is_own);
            }
            None => {
                let rest = [newest, folded, names, Some(room)];
                pieces.extend(rest.into_iter().flatten().reduce(Piece::join));
            }
        }
        self.deletable.push(pieces);
    }

    /// What would be left if all were deleted that may be.
    pub(super) fn least_bytes(&self) -> u64 {
        self.deletable.iter().flatten().fold(self.bytes, |left, it| left.saturating_sub(it.bytes))
    }

    /// Deletes the oldest, whoever wrote it, until no more than `bytes` are left.
    pub(super) fn shrink_to(&mut self, bytes: u64) -> io::Result<()> {
        while self.bytes > bytes {
            let left = self.deletable.iter_mut().filter(|pieces| !pieces.is_empty());
            let oldest = left.min_by_key(|pieces| pieces[0].written).and_then(VecDeque::pop_front);
            let oldest = oldest.ok_or(io::ErrorKind::StorageFull)?;
            for path in &oldest.paths {
                fs::remove_file(path).or_else(|error| match error.kind() {
                    io::ErrorKind::NotFound => Ok(()),
                    _ => Err(error),
                })?;
            }
            self.bytes = self.bytes.saturating_sub(oldest.bytes);
        }
        Ok(())
    }
}

fn credit_if_alive(room: &Path) -> Option<u64> {
    let mut credit = [0; 8];
    if let Ok(mut file) = os::open_regular(room, libc::O_NOFOLLOW) {
        if matches!(os::lock(&file, libc::LOCK_SH | libc::LOCK_NB), Ok(true)) {
            return None;
        }
        drop(file.read_exact(&mut credit));
    }
    Some(u64::from_le_bytes(credit))
}
