//! Recovering what a dead process left in its ring folder into its trace.
//!
//! One reader at a time holds a lock on the ring folder. The recovered segment appears by a rename,
//! before the rings are deleted, so a reader that dies at any point loses and repeats nothing.

use super::index::{Index, Ring};
use super::scan::Source;
use super::{Error, ProcessFiles};
use crate::block::{self, HEADER_BYTES, Header, Output, block_type};
use crate::dead_rings::{self, DeadRings, IfBusy, Life};
use crate::ring_folder::{self, EXITED, NAMES, Owner};
use crate::spill::ChunkImage;
use crate::{ProcessInfo, names, os, rolling};
use ringtrace_buffers::{MAX_RECORD_SLOTS, Records, RingFileError, RingImage, Slot};
use ringtrace_records::clock::{self, ClockSample, TickSource, Timeline};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const DYING_PATIENCE: Duration = Duration::from_secs(10);

/// A process that has just been killed is waited for, since its rings are about to be ours.
pub(super) fn life_of(files: &ProcessFiles) -> Life {
    let info = &files.info;
    let start = Instant::now();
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
    let is_here = info.boot_id == os::boot_id();
    let rings = info.ring_folder.as_ref().filter(named).filter(|_| is_here);
    match rings.and_then(|path| dead_rings::examine(path, IfBusy::Wait)) {
        Some(Life::Dead(rings)) => Life::Dead(rings.filter(|rings| rings.owner.stem == files.stem)),
        Some(Life::Alive) => Life::Alive,
        None if is_here && is_listed(info) && !os::is_zombie(info.pid) => Life::Alive,
        None if rolling::is_claimed(&files.folder, &files.stem) => Life::Alive,
        None => Life::Dead(None),
    }
}

fn is_listed(info: &ProcessInfo) -> bool {
    info.pid_namespace == os::namespace("pid") && os::birth(info.pid) == Some(info.birth)
}

/// The recovered segment, as it is put together.
struct RecoveredSegment {
    out: Output,
    /// How far each ring is in the trace or in `out`.
    rings: BTreeMap<u32, Ring>,
    timeline: Timeline,
}

impl RecoveredSegment {
    /// Adds a block of the spill, unless the trace has it. Returns false if it is damaged.
    fn add_spilled(&mut self, header: &Header, block: &[u8]) -> bool {
        let plain = header.open(&block[HEADER_BYTES..], &mut Vec::new());
        match (header.block_type, plain) {
            (block_type::CLOCK, Some(plain)) => {
                block::clock_samples(plain).for_each(|sample| self.timeline.push(sample));
            }
            (block_type::RECORDS, Some(_)) => {
                let ring = self.rings.entry(header.ring).or_default();
                let before = *ring;
                ring.add(header);
                if *ring == before {
                    return true;
                }
            }
            (block_type::CLOCK | block_type::RECORDS, None) => return false,
            // Waits, and the blocks of a later release, which must outlast the rings.
            _ => {}
        }
        self.out.bytes.extend_from_slice(block);
        true
    }
}

impl DeadRings {
    /// Adds what the index lacks to it, and to the trace if that can be written and has no
    /// recovered segment yet. Returns whether it was written.
    pub(super) fn recover(
        &self,
        files: &ProcessFiles,
        index: &mut Index,
        has_recovered_segment: bool,
    ) -> Result<bool, Error> {
        let bytes = self.segment(&files.info, index);
        let mut source = Source::file(files.recovered());
        if !has_recovered_segment && self.is_original(files) {
            // The records are kept even if no space can be made.
            drop(rolling::make_space_for_recovery(&files.folder, &files.stem, bytes.len() as u64));
        }
        let written = !has_recovered_segment && write_whole(&source.path, &bytes).is_ok();
        if !written {
            source.memory = Some(bytes.into());
        }
        index.add(&source)?;
        Ok(written)
    }

    fn segment(&self, info: &ProcessInfo, index: &Index) -> Vec<u8> {
        let mut recovered = RecoveredSegment {
            out: Output::default(),
            rings: index.rings.clone(),
            timeline: index.timeline(),
        };
        recovered.out.preamble();
        recovered.out.process(info);
        recovered.out.bytes.extend(self.whole_name_blocks());
        let spill_is_whole = self.add_spill(&mut recovered, index.lost);
        if let Some(sample) = closing_sample(info, &recovered.timeline) {
            recovered.timeline.push(sample);
            recovered.out.clock([sample].into_iter());
        }
        let mut end = Header::of(block_type::RECOVERED);
        end.count = self.add_rings(&mut recovered).saturating_add((!spill_is_whole).into());
        if end.count == 0 && self.path.join(EXITED).exists() {
            recovered.out.mark(Header::of(block_type::EXITED));
        }
        recovered.out.mark(end);
        recovered.out.bytes
    }

    /// Returns whether all of the spill was there. `lost` is the trace's count so far.
    fn add_spill(&self, recovered: &mut RecoveredSegment, lost: u64) -> bool {
        let chunks = BTreeMap::from_iter(ring_folder::spill_files(&self.path));
        let mut is_whole = true;
        for path in chunks.into_values() {
            let bytes = self.map(&path);
            let Some(image) = bytes.as_deref().ok().and_then(ChunkImage::parse) else {
                is_whole = false;
                continue;
            };
            let mut left = image.blocks.len();
            for (header, block) in block::split(image.blocks) {
                is_whole &= recovered.add_spilled(&header, block);
                left -= block.len();
            }
            if image.unkept_records != 0 {
                let mut loss = Header::of(block_type::LOSS);
                loss.position = lost.saturating_add(image.unkept_records);
                recovered.out.mark(loss);
            }
            is_whole &= left == 0 && image.unkept_records == 0;
        }
        is_whole
    }

    /// Returns how many rings are missing or damaged.
    fn add_rings(&self, recovered: &mut RecoveredSegment) -> u32 {
        let mut found = BTreeSet::new();
        let mut highest = recovered.rings.keys().next_back().copied().unwrap_or(0);
        // A set, since a stray file may repeat a ring's number.
        let rings = BTreeSet::from_iter(ring_folder::ring_files(&self.path).map(|(ring, _)| ring));
        for ring in rings {
            highest = highest.max(ring);
            let known = recovered.rings.get(&ring).copied().unwrap_or_default();
            let Ok(bytes) = self.map(&self.path.join(format!("{ring}.ring"))) else { continue };
            match RingImage::parse(&bytes) {
                Ok(image) => {
                    let slots: Vec<Slot> = image.slots_from(known.end).collect();
                    if !slots.is_empty() || image.dropped > known.dropped {
                        let from = known.end.max(image.read);
                        recovered.out.records(
                            ring,
                            from,
                            image.dropped,
                            &slots,
                            &recovered.timeline,
                        );
                    }
                    if image.write < known.end || !holds_whole_records(&slots) {
                        continue;
                    }
                }
                Err(RingFileError::Unstarted) if known.end == 0 => {}
                Err(_) => continue,
            }
            found.insert(ring);
        }
        highest - found.range(1..).count() as u32
    }

    /// The `names` file, less a last block that the kill interrupted.
    fn whole_name_blocks(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let file = os::open_regular(&self.path.join(NAMES), libc::O_NOFOLLOW);
        drop(file.and_then(|file| file.take(512 << 20).read_to_end(&mut bytes)));
        let whole = block::split(&bytes).map(|(_, block)| block.len()).sum();
        bytes.truncate(whole);
        bytes
    }

    /// Deletes the rings, unless we have read a copy of a trace that still needs them.
    pub(super) fn remove_unless_owed(&self, files: &ProcessFiles) {
        if self.is_original(files) || !self.is_owed() {
            ring_folder::remove(&self.path);
        }
    }

    /// Whether `files` are in the folder that the process wrote to, and not in a copy.
    fn is_original(&self, files: &ProcessFiles) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|at| (at.dev(), at.ino()));
        identity(&self.owner.trace) == identity(&files.folder)
    }

    /// Whether the trace is still where it was written, and has not been recovered.
    fn is_owed(&self) -> bool {
        let Owner { trace, stem, .. } = &self.owner;
        let is_ours = |entry: fs::DirEntry| {
            entry.file_name().to_str().and_then(names::parse).is_some_and(|(name, _)| name == stem)
        };
        match fs::read_dir(trace) {
            Ok(entries) => {
                !names::recovered(trace, stem).exists() && entries.flatten().any(is_ours)
            }
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}

/// False if a damaged length hides the records behind it.
fn holds_whole_records(slots: &[Slot]) -> bool {
    let mut records = Records::new(slots);
    records.all(|record| record.len() <= MAX_RECORD_SLOTS) && records.rest().is_empty()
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
