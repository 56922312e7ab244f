//! Saving a part of a process's time as a trace of its own.
//!
//! It is laid out as a flight recorder is: the names, then what is carried in from before, then the
//! records. A kernel that finished needs no submission, so only those of the others are saved.

use super::{Balances, Detail, Error, Process, Visitor};
use crate::block::{Header, Output, block_type};
use crate::raw::{self, KernelSum, KernelSums};
use crate::rolling::{InFlight, LiveAllocations};
use crate::windows::WindowLog;
use crate::{ProcessInfo, WindowChange, names};
use ringtrace_buffers::{Records, Slot};
use ringtrace_records::Kind;
use ringtrace_records::clock::{ClockSample, Timeline};
use ringtrace_records::view::View;
use ringtrace_records::wire::{self, flag};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

/// A block's times may be off by this much.
const CLOCK_ERROR_NS: u64 = 1_000_000;
/// Of the ranges that are open as the part begins, the oldest beyond these are left out.
const MAX_OPEN_RANGES: usize = 4096;

/// Why a part was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The process cannot be read.
    #[error(transparent)]
    Read(#[from] Error),
    /// The system refused a write.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// It would take more bytes than are left.
    #[error("it is too large")]
    TooLarge,
}

impl Process {
    /// Writes what overlaps a time into `folder`, and takes the size from `bytes_left`. Work counts
    /// from its launch. Returns the count of records: if that is 0, nothing is written.
    pub fn save_part(
        &self,
        folder: &Path,
        times_ns: (u64, u64),
        bytes_left: &mut u64,
    ) -> Result<u64, SaveError> {
        let mut info = self.info().clone();
        // Or a reader of the copy would recover the rings into it.
        info.ring_folder = None;
        let timeline = self.timeline_around(times_ns);
        let is_cut = self.is_trimmed() || self.time_range_ns().is_some_and(|it| it.0 < times_ns.0);
        let first_segment = 1 + u32::from(is_cut);
        let mut files = Files { folder, info: &info, bytes_left, open: None };
        let mut cutter = Cutter::new(self, &timeline, times_ns);
        let mut balances = Balances::default();
        let mut reader = self.chunk_reader();
        for (index, chunk) in self.chunks().iter().enumerate() {
            let (first_ns, last_ns) = chunk.reach_ns();
            cutter.is_near = first_ns.saturating_sub(CLOCK_ERROR_NS) <= times_ns.1
                && last_ns.saturating_add(CLOCK_ERROR_NS) >= times_ns.0;
            reader.read(
                chunk,
                if cutter.is_near { Detail::Whole } else { Detail::Digest },
                &mut cutter,
            )?;
            balances.add(index, cutter.sums.all());
            cutter.sums.clear();
            if cutter.records != 0 {
                files.append(first_segment + 1, &mut cutter.out)?;
            }
        }
        let mut in_flight = InFlight::default();
        if !self.is_dormant() {
            balances.visit_unbalanced(self, |record| in_flight.add(record))?;
        }
        let mut carried = Vec::new();
        let mut unfinished = 0;
        for slots in Records::new(&in_flight.slots()) {
            let launched_ns = self.timeline().to_ns(raw::fields::<wire::Bounds>(slots).submitted);
            if Kind(raw::head(slots).header.kind) == Kind::KERNEL_SUBMIT
                && launched_ns <= times_ns.1
            {
                carried.extend_from_slice(slots);
                unfinished += 1;
            }
        }
        if cutter.records + unfinished == 0 {
            return Ok(0);
        }
        carried.extend(cutter.open_ranges.values().flatten());
        cutter.allocations.add_slots_to(&mut carried);

        let mut out = Output::default();
        out.clock(timeline.samples());
        out.in_flight(&carried, &timeline);
        out.windows(&self.window_blocks(times_ns, &timeline));
        for wait in self.waits().filter(|it| it.start_ns <= times_ns.1 && it.end_ns >= times_ns.0) {
            out.wait(wait);
        }
        files.append(first_segment, &mut out)?;
        self.add_names(&mut out);
        files.append(0, &mut out)?;
        Ok(cutter.records + unfinished)
    }

    /// The first sample, for what is carried in, and those around the part.
    fn timeline_around(&self, (from_ns, to_ns): (u64, u64)) -> Timeline {
        const MARGIN: usize = 100;
        let samples: Vec<_> = self.timeline().samples().collect();
        let [first, last] =
            [from_ns, to_ns].map(|ns| samples.partition_point(|it| it.boottime_ns < ns));
        let near = &samples[first.saturating_sub(MARGIN)..samples.len().min(last + MARGIN)];
        let mut timeline = Timeline::default();
        samples.first().into_iter().chain(near).for_each(|&sample| timeline.push(sample));
        timeline
    }

    /// The index of the last window that opened by this time, or 0.
    fn window_before(&self, ns: u64) -> usize {
        self.windows().unwrap_or_default().partition_point(|it| it.start_ns <= ns).saturating_sub(1)
    }

    fn window_blocks(&self, (from_ns, to_ns): (u64, u64), timeline: &Timeline) -> Vec<Vec<u8>> {
        let samples: Vec<_> = timeline.samples().collect();
        let windows = &self.windows().unwrap_or_default()[self.window_before(from_ns)..];
        let mut changes = Vec::new();
        for window in windows.iter().take_while(|window| window.start_ns <= to_ns) {
            let [tick, memory_tick] =
                [window.start_ns, window.memory_ns].map(|ns| tick_at(&samples, ns));
            changes.push(WindowChange {
                opens: true,
                tick,
                memory_tick,
                memory: window.memory.clone(),
            });
            if let Some(tick) =
                window.end_ns.filter(|&ns| ns <= to_ns).map(|ns| tick_at(&samples, ns))
            {
                changes.push(WindowChange {
                    opens: false,
                    tick,
                    memory_tick: tick,
                    memory: Vec::new(),
                });
            }
        }
        let mut log = WindowLog::default();
        log.add(changes);
        log.take_bodies()
    }

    fn add_names(&self, out: &mut Output) {
        let mut origin = Header::of(block_type::ROLLING);
        origin.first_ns = self.origin_ns().unwrap_or(0);
        out.mark(origin);
        out.mark(Header::of(block_type::SNAPSHOT));
        // When these were lost is not known, so they may be missing here.
        let mut loss = Header::of(block_type::LOSS);
        loss.position = self.lost();
        out.mark(loss);
        out.definitions(self.catalog(), 0);
    }
}

/// The reverse of [`Timeline::to_ns`], to within a tick. 0 stays 0.
fn tick_at(samples: &[ClockSample], ns: u64) -> u64 {
    if samples.len() < 2 || ns == 0 {
        return ns;
    }
    let next = samples.partition_point(|it| it.boottime_ns <= ns).clamp(1, samples.len() - 1);
    let (from, to) = (samples[next - 1], samples[next]);
    let part = (i128::from(ns) - i128::from(from.boottime_ns)) as f64
        / (to.boottime_ns - from.boottime_ns) as f64;
    from.tick.saturating_add_signed((part * (to.tick - from.tick) as f64) as i64)
}

/// The segments of the copy.
struct Files<'a> {
    folder: &'a Path,
    info: &'a ProcessInfo,
    bytes_left: &'a mut u64,
    open: Option<(u32, File)>,
}

impl Files<'_> {
    /// Moves `out` to a segment, which is either new or the one last written.
    fn append(&mut self, number: u32, out: &mut Output) -> Result<(), SaveError> {
        let mut head = Output::default();
        let file = match &mut self.open {
            Some((open, file)) if *open == number => file,
            other => {
                head.preamble();
                head.process(self.info);
                let path = names::segment(self.folder, &names::stem(self.info), number);
                &mut other.insert((number, File::create_new(path)?)).1
            }
        };
        let bytes = (head.bytes.len() + out.bytes.len()) as u64;
        *self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(SaveError::TooLarge)?;
        crate::os::check_size_limit(file.metadata()?.len() + bytes)?;
        file.write_all(&head.bytes)?;
        file.write_all(&out.bytes)?;
        out.bytes.clear();
        Ok(())
    }
}

#[derive(Default)]
struct Ring {
    position: u64,
    /// What it had dropped before the part, and what the copy says so far.
    dropped_before: u64,
    dropped: u64,
}

/// Sorts records into those of the part, those that are carried into it, and the rest.
struct Cutter<'a> {
    process: &'a Process,
    timeline: &'a Timeline,
    times_ns: (u64, u64),
    /// Earlier allocations are in the total of a recording window.
    memory_from_ns: u64,
    /// Whether the current chunk may hold records of the part.
    is_near: bool,
    block: Vec<Slot>,
    rings: BTreeMap<u32, Ring>,
    out: Output,
    records: u64,
    sums: KernelSums,
    /// By id, the ends of ranges from before the part whose other end has not come.
    open_ranges: BTreeMap<u64, Vec<Slot>>,
    allocations: LiveAllocations,
}

impl<'a> Cutter<'a> {
    fn new(process: &'a Process, timeline: &'a Timeline, times_ns: (u64, u64)) -> Self {
        let window = process.windows().unwrap_or_default().get(process.window_before(times_ns.0));
        Self {
            process,
            timeline,
            times_ns,
            memory_from_ns: window.map_or(0, |window| window.memory_ns),
            is_near: false,
            block: Vec::new(),
            rings: BTreeMap::new(),
            out: Output::default(),
            records: 0,
            sums: KernelSums::default(),
            open_ranges: BTreeMap::new(),
            allocations: LiveAllocations::default(),
        }
    }

    fn add_earlier_marker(&mut self, range: u64, slots: &[Slot]) {
        if self.open_ranges.remove(&range).is_none() {
            self.open_ranges.insert(range, slots.to_vec());
        }
        if self.open_ranges.len() > MAX_OPEN_RANGES {
            self.open_ranges.pop_first();
        }
    }
}

impl Visitor for Cutter<'_> {
    fn record(&mut self, slots: &[Slot]) {
        let Some(record) = self.process.records(slots).next() else { return };
        if matches!(record.kind(), Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH) {
            self.sums.add(slots);
        }
        let times = record.times();
        if times.end_ns < self.times_ns.0 {
            match record.view() {
                View::Marker(marker) if marker.range != 0 => {
                    self.add_earlier_marker(marker.range, slots)
                }
                View::Allocation(_) if times.end_ns >= self.memory_from_ns => {
                    self.allocations.add(slots)
                }
                _ => {}
            }
            return;
        }
        let begun_ns = match raw::head(slots).header.flags & flag::DEVICE_TIMED {
            0 => times.start_ns,
            _ => self.process.timeline().to_ns(raw::fields::<wire::Bounds>(slots).submitted),
        };
        if begun_ns <= self.times_ns.1 && record.kind() != Kind::KERNEL_SUBMIT {
            self.block.extend_from_slice(slots);
        }
    }

    fn kernel_sum(&mut self, sum: KernelSum) {
        self.sums.merge(sum);
    }

    fn end_block(&mut self, number: u32, _: Range<u64>, dropped: u64) {
        let ring = self.rings.entry(number).or_default();
        if self.block.is_empty() && ring.position == 0 {
            ring.dropped_before = dropped;
            return;
        }
        let dropped = dropped.saturating_sub(ring.dropped_before);
        if !self.block.is_empty() || (self.is_near && dropped != ring.dropped) {
            self.records +=
                self.out.records(number, ring.position, dropped, &self.block, self.timeline);
            ring.position += self.block.len() as u64;
            ring.dropped = dropped;
            self.block.clear();
        }
    }
}
