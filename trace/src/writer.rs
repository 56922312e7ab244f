//! Writing one process's segments.

use crate::block::{self, HEADER_BYTES, Header, Output, block_type};
use crate::encoder::{RingRange, push_recent};
use crate::rolling::{DiskQuota, Laps, Rolling, is_refusal};
use crate::segment_file::SegmentFile;
use crate::windows::{WindowChange, WindowLog};
use crate::{Heartbeat, ProcessInfo, names};
use ringtrace_buffers::Slot;
use ringtrace_records::catalog::Catalog;
use ringtrace_records::clock::{ClockSample, Timeline};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The bytes of records after which a new segment begins.
const SEGMENT_BYTES: u64 = 256 << 20;

/// What one write should take from a spill. A flight recorder's must be small beside a segment.
const WRITE_BYTES: usize = 1 << 20;
const ROLLING_WRITE_BYTES: usize = 16 << 10;

/// Appends one process's records to a trace. Each call that writes has handed its bytes to the
/// kernel when it returns, preceded by the names and clock samples that they need.
///
/// After an error it stays usable, and the records that it lost are counted in the trace.
pub struct Writer<'a> {
    folder: PathBuf,
    info: ProcessInfo,
    catalog: &'a Catalog,
    segment: Segment,
    segment_bytes: u64,
    timeline: Timeline,
    /// The tick of the newest sample that was written.
    sampled_until: u64,
    drops_by_ring: BTreeMap<u32, u64>,
    records_in_earlier_segments: u64,
    lost: u64,
    /// The segments before this one were found deleted, and are counted in `lost`.
    first_segment: u32,
    was_deleted: bool,
    output: Output,
    rolling: Option<Rolling<'a>>,
    /// `None` unless this process records in windows.
    dormant: Option<bool>,
    windows: WindowLog,
}

struct Segment {
    file: SegmentFile,
    number: u32,
    /// Where its count of lost records is.
    loss_at: u64,
    /// Where its first records are, once it has some.
    records_at: Option<u64>,
    /// Once a flight recorder can make no further segment.
    laps: Option<Laps>,
    records: u64,
    definitions: usize,
    dormant: Option<bool>,
}

impl Segment {
    fn create(
        folder: &Path,
        info: &ProcessInfo,
        number: u32,
        loss: Header,
        rolling: Option<(&Rolling<'_>, &Timeline)>,
    ) -> io::Result<Self> {
        let mut head = Output::default();
        head.preamble();
        head.process(info);
        let loss_at = head.bytes.len() as u64;
        head.mark(loss);
        let path = names::segment(folder, &names::stem(info), number);
        let file = match rolling {
            Some((rolling, timeline)) => {
                head.mark(Header::of(block_type::LAPS));
                rolling.repeat(timeline, &mut head);
                rolling.quota.create(path, &head.bytes)?
            }
            None => SegmentFile::create(path, &head.bytes)?,
        };
        Ok(Self {
            file,
            number,
            loss_at,
            records_at: None,
            laps: None,
            records: 0,
            definitions: 0,
            dormant: None,
        })
    }
}

impl<'a> Writer<'a> {
    /// Starts a process's first segment in `folder`, which is made if need be.
    pub fn create(folder: &Path, info: ProcessInfo, catalog: &'a Catalog) -> io::Result<Self> {
        Self::create_in(folder, info, catalog, None)
    }

    /// The same; with a `quota` in that folder it is a flight recorder.
    pub fn create_in(
        folder: &Path,
        info: ProcessInfo,
        catalog: &'a Catalog,
        quota: Option<&'a DiskQuota>,
    ) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        fs::create_dir_all(&folder)?;
        let mut rolling = quota.map(Rolling::new);
        let timeline = Timeline::default();
        if let Some(rolling) = &mut rolling {
            rolling.write_names(&folder, &info, catalog)?;
        }
        let number = u32::from(quota.is_some());
        let loss = Header::of(block_type::LOSS);
        Ok(Self {
            segment: Segment::create(
                &folder,
                &info,
                number,
                loss,
                rolling.as_ref().zip(Some(&timeline)),
            )?,
            folder,
            info,
            catalog,
            segment_bytes: SEGMENT_BYTES,
            timeline,
            sampled_until: 0,
            drops_by_ring: BTreeMap::new(),
            records_in_earlier_segments: 0,
            lost: 0,
            first_segment: 0,
            was_deleted: false,
            output: Output::default(),
            rolling,
            dormant: None,
            windows: WindowLog::default(),
        })
    }

    /// Begins a new segment after this many bytes of records, instead of 256 MiB.
    pub fn set_segment_bytes(&mut self, bytes: u64) {
        self.segment_bytes = bytes;
    }

    /// Adds the times of windows, which go out with the next write.
    pub fn add_window_changes(&mut self, changes: Vec<WindowChange>) {
        let opening = changes.iter().rfind(|change| change.opens);
        if let (Some(rolling), Some(opening)) = (&mut self.rolling, opening) {
            rolling.allocations.restart_at(opening.memory_tick);
        }
        self.windows.add(changes);
    }

    /// Says whether the process is between windows, which goes out with the next write.
    pub fn set_dormant(&mut self, dormant: bool) {
        if dormant || self.dormant.is_some() {
            self.dormant = Some(dormant);
        }
    }

    /// Adds a sample, which goes out with the next write. Ticks need two.
    pub fn add_clock_sample(&mut self, sample: ClockSample) {
        push_recent(&mut self.timeline, sample);
    }

    /// How many entries of the catalog are in the current segment.
    pub fn definitions_written(&self) -> usize {
        self.segment.definitions
    }

    /// Records that could not be written, or whose segment was deleted.
    pub fn lost(&self) -> u64 {
        self.lost
    }

    /// Whether a write has found its segment deleted, and begun anew, since this was last asked.
    pub fn take_deletion(&mut self) -> bool {
        std::mem::take(&mut self.was_deleted)
    }

    /// Writes only the samples that are new, which may fit where the definitions would not.
    pub fn write_clock(&mut self) -> io::Result<()> {
        self.choose_segment()?;
        self.output.bytes.clear();
        self.output.clock(self.timeline.samples().filter(|at| at.tick > self.sampled_until));
        self.write_output()
    }

    /// Writes the definitions and samples that are new.
    pub fn write_definitions(&mut self) -> io::Result<()> {
        self.append(|_| 0)
    }

    /// About how many bytes [`write_blocks`](Self::write_blocks) should be given at a time.
    pub fn preferred_bytes(&self) -> usize {
        if self.rolling.is_some() { ROLLING_WRITE_BYTES } else { WRITE_BYTES }
    }

    /// Encodes and writes records, in one step. Panics if they are not aligned.
    pub fn write(&mut self, range: RingRange<'_>) -> io::Result<()> {
        let slots: &[Slot] =
            if range.bytes.is_empty() { &[] } else { bytemuck::cast_slice(range.bytes) };
        let ring = range.ring as u32;
        let dropped = self.drops_by_ring.get(&ring).unwrap_or(&0) + range.dropped;
        let mut blocks = Output::default();
        blocks.records(ring, range.position, dropped, slots, &self.timeline);
        self.write_blocks(&blocks.bytes)
    }

    /// Writes what a [`BlockEncoder`](crate::BlockEncoder) has made.
    pub fn write_blocks(&mut self, blocks: &[u8]) -> io::Result<()> {
        let records = block::count_records(blocks);
        let written = self.append(|out| {
            out.bytes.extend_from_slice(blocks);
            records
        });
        for (header, block) in block::split(blocks) {
            self.take_note_of(&header, &block[HEADER_BYTES..]);
        }
        match written {
            Ok(()) => self.mark_samples_written(),
            Err(_) => self.count_loss(records),
        }
        written
    }

    /// Remembers what later segments must repeat.
    fn take_note_of(&mut self, header: &Header, body: &[u8]) {
        match header.block_type {
            block_type::CLOCK => {
                let plain = header.open(body, &mut Vec::new()).unwrap_or_default();
                for sample in block::clock_samples(plain) {
                    self.add_clock_sample(sample);
                }
            }
            block_type::RECORDS => {
                self.drops_by_ring.insert(header.ring, header.dropped);
                if let Some(rolling) = &mut self.rolling {
                    rolling.add_records(header, body);
                }
            }
            _ => {}
        }
    }

    fn mark_samples_written(&mut self) {
        self.sampled_until = self.timeline.samples().next_back().map_or(0, |sample| sample.tick);
    }

    /// Says that the process is alive. All its records until then should have been written.
    pub fn write_heartbeat(&mut self, heartbeat: &Heartbeat) -> io::Result<()> {
        self.append(|out| {
            out.heartbeat(heartbeat);
            0
        })
    }

    /// Marks the process as having exited normally.
    pub fn finish(&mut self) -> io::Result<()> {
        self.mark(block_type::EXITED)?;
        self.mark_clean_end();
        Ok(())
    }

    /// Marks it as being in `_exit`, with all that it had recorded until then written.
    pub fn mark_sudden_exit(&mut self) -> io::Result<()> {
        self.mark(block_type::SUDDEN_EXIT)
    }

    /// Lets a flight recorder's last records go as readily as any others, since it has not crashed.
    pub fn mark_clean_end(&self) {
        if let Some(rolling) = &self.rolling {
            rolling.quota.mark_clean_end();
        }
    }

    fn mark(&mut self, block_type: u16) -> io::Result<()> {
        self.append(|out| {
            out.mark(Header::of(block_type));
            0
        })
    }

    /// One write: what is new, then the blocks that `add` makes. It returns their records' count.
    fn append(&mut self, add: impl FnOnce(&mut Output) -> u64) -> io::Result<()> {
        self.choose_segment()?;
        let Self { segment, output, timeline, rolling, .. } = self;
        if let Some(rolling) = rolling {
            segment.definitions = rolling.write_names(&self.folder, &self.info, self.catalog)?;
        }
        output.bytes.clear();
        output.clock(timeline.samples().filter(|sample| sample.tick > self.sampled_until));
        let definitions = output.definitions(self.catalog, segment.definitions);
        output.windows(&self.windows.take_bodies());
        if let Some(dormant) = self.dormant.filter(|_| self.dormant != segment.dormant) {
            let mut mark = Header::of(block_type::DORMANT);
            mark.count = dormant.into();
            output.mark(mark);
        }
        let records_at = segment.file.length() + output.bytes.len() as u64;
        let records = add(output);
        self.write_output()?;
        let segment = &mut self.segment;
        segment.dormant = self.dormant;
        segment.definitions = definitions;
        self.windows.mark_written();
        segment.records += records;
        if records != 0 {
            segment.records_at.get_or_insert(records_at);
        }
        Ok(())
    }

    /// Appends `output`, which has all the new samples, to the segment that has just been chosen.
    fn write_output(&mut self) -> io::Result<()> {
        let Self { segment, output, rolling, .. } = self;
        match (&mut segment.laps, rolling) {
            (Some(laps), _) => laps.write(&mut segment.file, &output.bytes)?,
            (None, Some(rolling)) => rolling.quota.append(&mut segment.file, &output.bytes)?,
            (None, None) => segment.file.append(&output.bytes)?,
        }
        output.bytes.clear();
        output.bytes.shrink_to(1 << 20);
        self.mark_samples_written();
        Ok(())
    }

    fn choose_segment(&mut self) -> io::Result<()> {
        if !self.segment.file.check()? {
            self.lost += std::mem::take(&mut self.segment.records);
            if !names::segment(&self.folder, &names::stem(&self.info), 0).exists() {
                self.lost += std::mem::take(&mut self.records_in_earlier_segments);
                if self.rolling.is_none() {
                    self.first_segment = self.segment.number + 1;
                }
            }
            // Only the folder itself: if its parent has gone too, nobody wants this trace.
            drop(fs::create_dir(&self.folder));
            self.next_segment()?;
            self.was_deleted = true;
            return Ok(());
        }
        let quota = self.rolling.as_ref().map(|rolling| rolling.quota);
        let mut is_shut_out = quota.is_some_and(DiskQuota::is_shut_out);
        let max_bytes = quota.map_or(u64::MAX, DiskQuota::segment_bytes).min(self.segment_bytes);
        let length = self.segment.file.length();
        if !is_shut_out && self.segment.records_at.is_some_and(|at| length - at >= max_bytes) {
            // Failing that, the current one grows.
            is_shut_out = self.next_segment().is_err_and(|error| is_refusal(&error));
        }
        if is_shut_out { self.choose_part() } else { Ok(()) }
    }

    /// For a flight recorder that can make no further segment, and so rolls within this one.
    fn choose_part(&mut self) -> io::Result<()> {
        let Self { segment, output, timeline, rolling: Some(rolling), .. } = self else {
            return Ok(());
        };
        let laps = segment.laps.get_or_insert_with(|| {
            let capacity = rolling.quota.last_capacity(segment.file.length());
            Laps::new(&segment.file, segment.loss_at + HEADER_BYTES as u64, capacity)
        });
        if laps.is_part_due() {
            output.bytes.clear();
            rolling.repeat(timeline, output);
            laps.begin_part(&mut segment.file, &output.bytes)?;
            rolling.quota.set_last_credit(laps.capacity().saturating_sub(segment.file.length()));
            segment.dormant = None;
            self.windows.begin_segment();
            self.count_loss(0);
        }
        Ok(())
    }

    fn next_segment(&mut self) -> io::Result<()> {
        let next = Segment::create(
            &self.folder,
            &self.info,
            self.segment.number + 1,
            self.loss(),
            self.rolling.as_ref().zip(Some(&self.timeline)),
        )?;
        self.records_in_earlier_segments += std::mem::replace(&mut self.segment, next).records;
        self.sampled_until = 0;
        self.windows.begin_segment();
        Ok(())
    }

    fn loss(&self) -> Header {
        let mut header = Header::of(block_type::LOSS);
        header.position = self.lost;
        header.dropped = self.drops_by_ring.values().sum();
        header.count = self.first_segment;
        header
    }

    /// Counts records that will never be written.
    pub fn count_loss(&mut self, records: u64) {
        self.lost += records;
        self.output.bytes.clear();
        self.output.mark(self.loss());
        // If this fails as well, a later loss or segment brings the count.
        drop(self.segment.file.overwrite(self.segment.loss_at, &self.output.bytes));
    }
}
