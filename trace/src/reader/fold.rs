//! What a dead process left in its ring folder: folding it into the trace, and sweeping it away.
//!
//! Readers take turns under a lock on the ring folder. The folded segment appears by a rename,
//! before the rings are deleted, so a reader that dies at any point loses and repeats nothing.

use super::index::Index;
use super::scan::Source;
use super::{Error, ProcessFiles};
use crate::block::{Header, Output, sort};
use crate::ring_folder::{self, EXITED, NAMES, OWNER, Owner, PREFIX};
use crate::{ProcessInfo, names, os};
use memmap2::Mmap;
use ringtrace_buffers::{MAX_RECORD_SLOTS, Records, RingFileError, RingImage, Slot};
use ringtrace_core::clock::{self, ClockSample, TickSource, Timeline};
use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const DYING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Life {
    Alive,
    /// Or out of our sight. With its rings, if they are here.
    Dead(Option<DeadRings>),
}

/// The ring folder of a dead process, which no other reader touches while this lasts.
pub(super) struct DeadRings {
    path: PathBuf,
    owner: Owner,
    _turn: File,
}

/// A process that has just been killed is waited for, since its rings are about to be ours.
pub(super) fn life_of(files: &ProcessFiles) -> Life {
    let (info, start) = (&files.info, Instant::now());
    let mut life = life_now(files);
    if matches!(life, Life::Alive) && is_listed(info) && os::is_dying(info.pid) {
        while matches!(life, Life::Alive) && start.elapsed() < DYING_PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
            life = life_now(files);
        }
    }
    // It may also have gone altogether since the first look.
    if matches!(life, Life::Alive) { life_now(files) } else { life }
}

fn life_now(files: &ProcessFiles) -> Life {
    let info = &files.info;
    // A trace may name any path, so the folder must be this very process's.
    let named = |path: &&PathBuf| path.ends_with(ring_folder::folder_name(info.id));
    if info.boot_id != os::boot_id() {
        return Life::Dead(None);
    }
    match info.ring_folder.as_ref().filter(named).and_then(|path| examine(path)) {
        Some(Life::Dead(rings)) => Life::Dead(rings.filter(|rings| rings.owner.stem == files.stem)),
        Some(Life::Alive) => Life::Alive,
        None if is_listed(info) && !os::is_zombie(info.pid) => Life::Alive,
        None => Life::Dead(None),
    }
}

fn is_listed(info: &ProcessInfo) -> bool {
    info.pid_namespace == os::namespace("pid") && os::birth(info.pid) == Some(info.birth)
}

fn open_private_folder(path: &Path) -> Option<File> {
    let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
    let folder = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    let found = folder.metadata().ok()?;
    (found.uid() == os::user() && found.mode() & 0o077 == 0).then_some(folder)
}

/// `None` unless `path` is a ring folder of this user's.
fn examine(path: &Path) -> Option<Life> {
    let turn = open_private_folder(path)?;
    let owner = os::open_regular(&path.join(OWNER), libc::O_NOFOLLOW).ok()?;
    // Read before the lock is tried: an owner locks the file before it fills it.
    let contents = Owner::read(&owner)?;
    if !os::lock(&owner, libc::LOCK_SH | libc::LOCK_NB).ok()? {
        return Some(Life::Alive);
    }
    os::lock(&turn, libc::LOCK_EX).ok()?;
    let still_there = owner.metadata().ok()?.nlink() != 0;
    let rings = DeadRings { path: path.into(), owner: contents, _turn: turn };
    Some(Life::Dead(still_there.then_some(rings)))
}

impl DeadRings {
    /// Adds what the index lacks to it, and to the trace if that can be written and has no
    /// folded segment yet. Returns whether it was written.
    pub(super) fn fold(
        &self,
        files: &ProcessFiles,
        index: &mut Index,
        has_folded_segment: bool,
    ) -> Result<bool, Error> {
        let bytes = self.segment(&files.info, index);
        let mut source = Source::file(files.folded());
        let written = !has_folded_segment && write_whole(&source.path, &bytes).is_ok();
        source.memory = (!written).then(|| bytes.into());
        index.add(&source)?;
        Ok(written)
    }

    fn segment(&self, info: &ProcessInfo, index: &Index) -> Vec<u8> {
        let mut out = Output::default();
        out.preamble();
        out.process(info);
        let mut timeline = index.timeline();
        if let Some(sample) = closing_sample(info, &timeline) {
            timeline.push(sample);
            out.clock([sample].into_iter());
        }
        out.bytes.extend(self.whole_name_blocks());

        let mut recovered = BTreeSet::new();
        let mut highest = index.rings.keys().next_back().copied().unwrap_or(0);
        // A set, since a stray file may repeat a ring's number.
        let rings = BTreeSet::from_iter(ring_folder::ring_files(&self.path).map(|(ring, _)| ring));
        for ring in rings {
            highest = highest.max(ring);
            let known = index.rings.get(&ring).copied().unwrap_or_default();
            let Ok(bytes) = map(&self.path.join(format!("{ring}.ring"))) else { continue };
            match RingImage::parse(&bytes) {
                Ok(image) => {
                    let slots: Vec<Slot> = image.slots_from(known.end).collect();
                    if !slots.is_empty() || image.dropped > known.dropped {
                        let from = known.end.max(image.read);
                        out.records(ring, from, image.dropped, &slots, &timeline);
                    }
                    if image.write < known.end || !holds_whole_records(&slots) {
                        continue;
                    }
                }
                Err(RingFileError::Unstarted) if known.end == 0 => {}
                Err(_) => continue,
            }
            recovered.insert(ring);
        }
        let mut end = Header::of(sort::FOLDED);
        end.count = highest - recovered.range(1..).count() as u32;
        if end.count == 0 && self.path.join(EXITED).exists() {
            out.mark(Header::of(sort::EXITED));
        }
        out.mark(end);
        out.bytes
    }

    /// The `names` file, less a last block that the kill interrupted.
    fn whole_name_blocks(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let file = os::open_regular(&self.path.join(NAMES), libc::O_NOFOLLOW);
        drop(file.and_then(|file| file.take(512 << 20).read_to_end(&mut bytes)));
        let mut whole = 0;
        while let Some(header) = Header::parse(&bytes[whole..]) {
            let end = whole + size_of::<Header>() + header.body_bytes as usize;
            if end > bytes.len() {
                break;
            }
            whole = end;
        }
        bytes.truncate(whole);
        bytes
    }

    /// Deletes the rings, unless we have read a copy of a trace that still needs them.
    pub(super) fn remove_unless_owed(&self, files: &ProcessFiles) {
        let identity = |path: &Path| fs::metadata(path).ok().map(|at| (at.dev(), at.ino()));
        if identity(&self.owner.trace) == identity(&files.folder) || !self.is_owed() {
            ring_folder::remove(&self.path);
        }
    }

    /// Whether the trace is still where it was written, and has not been folded.
    fn is_owed(&self) -> bool {
        let Owner { trace, stem, .. } = &self.owner;
        let is_ours = |entry: fs::DirEntry| {
            entry.file_name().to_str().and_then(names::parse).is_some_and(|(name, _)| name == stem)
        };
        match fs::read_dir(trace) {
            Ok(entries) => !names::folded(trace, stem).exists() && entries.flatten().any(is_ours),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}

/// False if a damaged length hides the records behind it.
fn holds_whole_records(slots: &[Slot]) -> bool {
    let mut records = Records::new(slots);
    records.all(|record| record.len() <= MAX_RECORD_SLOTS) && records.rest().is_empty()
}

fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: the file is in this user's private folder, its writer is dead, and other readers
    // wait for their turn.
    unsafe { Mmap::map(&os::open_regular(path, libc::O_NOFOLLOW)?) }
}

/// A sample of now, so that the last ticks lie between two samples. It is refused if the clocks
/// have since parted by more than drift explains, as they do in a suspend.
fn closing_sample(info: &ProcessInfo, timeline: &Timeline) -> Option<ClockSample> {
    let (first, last) = (timeline.samples().next()?, timeline.samples().next_back()?);
    let now = clock::sample();
    let measured_ns = (last.boottime_ns - first.boottime_ns).max(1) as f64;
    let allowed =
        (5e-4 + 2000.0 / measured_ns) * now.boottime_ns.checked_sub(last.boottime_ns)? as f64;
    let same_ticks = info.ticks_are_tsc == (clock::tick_source() == TickSource::Tsc);
    (same_ticks && timeline.to_ns(now.tick).abs_diff(now.boottime_ns) as f64 <= allowed)
        .then_some(now)
}

fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    os::check_size_limit(bytes.len() as u64)?;
    let partial = path.with_extension("partial");
    drop(fs::remove_file(&partial));
    let mut file = File::create_new(&partial)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_data());
    written
        .and_then(|()| fs::rename(&partial, path))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// Deletes this user's ring folders under `parent` whose process is dead and whose trace has been
/// folded or is gone.
pub fn sweep_rings(parent: &Path) {
    let is_ring_folder = |name: &str| {
        let id = name.strip_prefix(PREFIX).and_then(|id| u64::from_str_radix(id, 16).ok());
        id.is_some_and(|id| name == ring_folder::folder_name(id))
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        if !entry.file_name().to_str().is_some_and(is_ring_folder) {
            continue;
        }
        let unwanted = match examine(&path) {
            // Another container's trace may only be out of our sight.
            Some(Life::Dead(Some(rings))) => {
                rings.owner.mount_namespace == os::namespace("mnt") && !rings.is_owed()
            }
            Some(_) => false,
            None => was_never_claimed(&path),
        };
        if unwanted {
            ring_folder::remove(&path);
        }
    }
}

/// Whether a process died, some time ago, while it was making or deleting this folder.
fn was_never_claimed(path: &Path) -> bool {
    let age = || open_private_folder(path)?.metadata().ok()?.modified().ok()?.elapsed().ok();
    let empty = fs::metadata(path.join(OWNER)).map_or(true, |owner| owner.len() == 0);
    empty && age().is_some_and(|age| age > Duration::from_secs(600))
}
