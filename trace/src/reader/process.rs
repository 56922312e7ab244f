//! One process of a trace.

use super::index::{DamageList, Index};
use super::scan::Source;
use super::waits::WaitList;
use super::{Blocks, Chunk, ChunkReader, Damage, Deletion, Error, ProcessFiles};
use super::{deleted, recover};
use crate::dead_rings::Life;
use crate::windows::{Window, WindowList};
use crate::{Heartbeat, ProcessInfo, Wait};
use ringtrace_records::catalog::{Catalog, Definition, Runtime};
use ringtrace_records::clock::Timeline;
use ringtrace_records::{Kind, Record, Records, Slot};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How a process's part of the trace ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited normally.
    Exited,
    /// It is still running on this host. Its newest records are not in the trace yet.
    Running,
    /// It was cut short by a signal, `_exit` or `exec`, and every record in its rings was recovered.
    Recovered,
    /// It was cut short, or is running on another host, and not all of its rings are to be had.
    /// Up to its last 100 ms are missing, unless the files themselves were cut.
    TailMissing,
    /// It has ended, and a flight recorder has deleted all its records to make room.
    Deleted(Deletion),
    /// This is a copy of a part of its time, which does not say how it ended.
    Snapshot,
    /// How it ended is not known, since some of its files cannot be read: see [`Process::damage`].
    Unreadable,
}

/// A process's names, clock and records. It holds no file open, or a few if it was a flight recorder.
#[derive(Debug)]
pub struct Process {
    info: ProcessInfo,
    status: Status,
    is_dormant: bool,
    is_trimmed: bool,
    windows: WindowList,
    catalog: Catalog,
    timeline: Timeline,
    records: u64,
    dropped: u64,
    lost: u64,
    waits: WaitList,
    heartbeat: Option<Heartbeat>,
    time_range: Option<(u64, u64)>,
    origin_ns: Option<u64>,
    pub(super) sources: Vec<Source>,
    chunks: Vec<Chunk>,
    catalog_bytes: usize,
    damage: Mutex<DamageList>,
}

impl Process {
    pub(super) fn load(files: &ProcessFiles) -> Result<Self, Error> {
        // Asked first: once a process is known to be dead, its segments are final.
        let life = recover::life_of(files);
        let mut index = match super::rolling::index(files)? {
            Some(index) => index,
            None => index_segments(files)?,
        };
        let recovered = !index.exited && index.add(&Source::file(files.recovered()))?;
        if let Some(deletion) = deleted::find(files) {
            if let Life::Dead(Some(rings)) = &life {
                rings.remove_unless_owed(files);
            }
            return Self::deleted(files, deletion);
        }
        if let Life::Dead(Some(rings)) = &life
            && !index.is_unreadable
        {
            let mut is_in_trace = index.exited || index.recovered.is_some();
            if !is_in_trace {
                is_in_trace = rings.recover(files, &mut index, recovered)?;
            }
            if is_in_trace {
                rings.remove_unless_owed(files);
            }
        }
        let status = match (index.exited, index.recovered, life) {
            _ if index.is_snapshot => Status::Snapshot,
            (true, ..) => Status::Exited,
            (_, Some(0), _) => Status::Recovered,
            (_, None, Life::Alive) => Status::Running,
            _ if index.exited_suddenly => Status::Recovered,
            _ if index.is_unreadable => Status::Unreadable,
            _ => Status::TailMissing,
        };
        Self::new(files, index, status)
    }

    fn deleted(files: &ProcessFiles, deletion: Deletion) -> Result<Self, Error> {
        let mut process = Self::new(files, Index::default(), Status::Deleted(deletion))?;
        process.is_trimmed = true;
        process.origin_ns = Some(deletion.began.boottime_ns).filter(|&ns| ns != 0);
        if process.origin_ns.is_some() {
            process.timeline.push(deletion.began);
        }
        Ok(process)
    }

    /// One with no records, and `error` as its damage.
    pub(super) fn unreadable(files: &ProcessFiles, error: &Error) -> Result<Self, Error> {
        let mut index = Index::default();
        index.add_unreadable(&Source::file(files.segment(0)), error);
        Self::new(files, index, Status::Unreadable)
    }

    fn new(files: &ProcessFiles, mut index: Index, status: Status) -> Result<Self, Error> {
        Ok(Self {
            info: files.info.clone(),
            status,
            is_dormant: status == Status::Running && index.is_dormant,
            is_trimmed: index.is_trimmed,
            windows: std::mem::take(&mut index.windows).convert(&index.timeline()),
            catalog: index.take_catalog(&files.segment(0))?,
            timeline: index.timeline(),
            records: index.records,
            dropped: index.dropped(),
            lost: index.lost,
            waits: std::mem::take(&mut index.waits),
            heartbeat: index.heartbeat.take(),
            time_range: index.time_range(),
            origin_ns: index.origin_ns,
            sources: index.sources,
            chunks: index.chunks,
            catalog_bytes: index.catalog_bytes,
            damage: Mutex::new(index.damage),
        })
    }

    /// Who it was.
    pub fn info(&self) -> &ProcessInfo {
        &self.info
    }

    /// How it ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Whether it is running between windows. Its windows are then whole, and a kernel that was
    /// still in flight when one closed is no sign of a hang.
    pub fn is_dormant(&self) -> bool {
        self.is_dormant
    }

    /// Whether its oldest records have been deleted to keep the trace's size.
    pub fn is_trimmed(&self) -> bool {
        self.is_trimmed
    }

    /// The times in which it was recorded, in order. `None` if that was all the time.
    pub fn windows(&self) -> Option<&[Window]> {
        self.windows.windows.as_deref()
    }

    /// Whether it has over 131,072 windows, so that the last of those spans the rest.
    pub fn has_merged_windows(&self) -> bool {
        self.windows.is_merged
    }

    /// The names behind its records.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Its clock samples, which also relate its times to `CLOCK_REALTIME`.
    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// How many records of all kinds its blocks hold.
    pub fn record_count(&self) -> u64 {
        self.records
    }

    /// Records that are missing because a ring was full, or for the reasons of [`Process::lost`].
    pub fn dropped(&self) -> u64 {
        self.dropped.saturating_add(self.lost)
    }

    /// Of the dropped records, those that could not be written or were deleted during the run.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// The times for which ringtrace held its threads up, by their start. Of more than 65,536, the
    /// longest are given.
    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        self.waits.listed.iter().copied()
    }

    /// The length of all its waits, added up over its threads.
    pub fn waited_ns(&self) -> u64 {
        self.waits.total_ns
    }

    /// Its last heartbeat. A process writes them while it is quiet, or has a thread in a long call.
    pub fn heartbeat(&self) -> Option<&Heartbeat> {
        self.heartbeat.as_ref()
    }

    /// The earliest start and the latest end of its records, to within the clock's error. What is
    /// repeated from before a flight recorder's cut may start earlier.
    pub fn time_range_ns(&self) -> Option<(u64, u64)> {
        self.time_range
    }

    /// The moment from which its times count: the start of its first record, or for a flight
    /// recorder that of its recording, which no deletion changes.
    pub fn origin_ns(&self) -> Option<u64> {
        self.origin_ns.or(self.time_range.map(|(first, _)| first))
    }

    /// The size of its segments.
    pub fn bytes(&self) -> u64 {
        self.sources.iter().map(|source| source.length.saturating_sub(source.start)).sum()
    }

    /// Whether it ran on the software GPU, whose times are made up.
    pub fn is_simulated(&self) -> bool {
        self.catalog.agents().any(|agent| agent.simulated)
    }

    /// The runtimes that were hooked.
    pub fn runtimes(&self) -> impl Iterator<Item = &Runtime> {
        self.catalog.definitions(0).filter_map(|definition| match definition {
            Definition::Runtime(runtime) => Some(runtime),
            _ => None,
        })
    }

    /// What the recorder warned of.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.catalog.definitions(0).filter_map(|definition| match definition {
            Definition::Warning(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The kinds that its runtime or driver could not give, each with the reason.
    pub fn unavailable(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.catalog.definitions(0).filter_map(|definition| match definition {
            Definition::Unavailable(it) => Some((it.kind, it.reason.as_str())),
            _ => None,
        })
    }

    /// The first 100 parts that were skipped. Damage to records is found only as they are read.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage_list().0.iter().cloned().collect()
    }

    /// Its blocks of records, in the order of their writing. Each thread's records are in the
    /// order in which they ended; there is no order between threads.
    pub fn blocks(&self) -> Blocks<'_> {
        Blocks::new(self)
    }

    /// The same blocks in [chunks](Chunk), for [`Process::chunk_reader`].
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// A reader of its chunks. Each thread needs its own.
    pub fn chunk_reader(&self) -> ChunkReader<'_> {
        ChunkReader::new(self)
    }

    /// The records in whole slots that a [`ChunkReader`] has given.
    pub fn records<'a>(&'a self, slots: &'a [Slot]) -> Records<'a> {
        ringtrace_records::records(slots, &self.catalog, &self.timeline)
    }

    /// About the memory that it takes. `None` if it also holds files, or copies of them.
    pub fn footprint(&self) -> Option<usize> {
        let is_held = |source: &Source| source.held.is_some() || source.memory.is_some();
        if self.sources.iter().any(is_held) {
            return None;
        }
        let listed = self.windows().map_or(0, <[_]>::len) + self.waits.listed.len();
        let entries = listed + self.chunks.len() + self.timeline.samples().len();
        Some(self.catalog_bytes + size_of::<Chunk>() * entries)
    }

    /// Calls `visit` with each record of each of its [blocks](Process::blocks).
    pub fn for_each(&self, mut visit: impl FnMut(Record<'_>)) -> Result<(), Error> {
        self.blocks().try_for_each(|block| {
            block.records().for_each(&mut visit);
            Ok(())
        })
    }

    pub(super) fn damage_list(&self) -> MutexGuard<'_, DamageList> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Indexes the numbered segments, with any that have appeared since the folder was listed.
fn index_segments(files: &ProcessFiles) -> Result<Index, Error> {
    let mut index = Index::default();
    let (Some(&first), Some(&last)) = (files.numbers.first(), files.numbers.last()) else {
        index.damage.add(Source::file(files.segment(0)).missing());
        return Ok(index);
    };
    let mut expected = first;
    for number in files.numbers.iter().copied().chain((last..=u32::MAX).skip(1)) {
        let earlier_cut = index.cut.take();
        if index.add(&Source::file(files.segment(number)))? {
            if let Some(cut) = earlier_cut {
                index.damage.add(cut);
            }
            if number != expected {
                index.damage.add(Source::file(files.segment(expected)).missing());
            }
            expected = number.saturating_add(1);
        } else if number > last {
            break;
        }
    }
    if first > index.first_segment {
        index.damage.add(Source::file(files.segment(index.first_segment)).missing());
    }
    Ok(index)
}
