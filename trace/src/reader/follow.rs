//! Following a trace as it is written. Each poll reads only what is new.

use super::rolling::find_in_head;
use super::scan::{Found, Scanner, Source};
use super::{Error, ProcessFiles, list_segments, recover};
use crate::block::{self, Header, block_type};
use crate::dead_rings::Life;
use crate::decoder::Decoder;
use crate::encoder::push_recent;
use crate::varint::Input;
use crate::{ProcessInfo, Wait, definitions};
use ringtrace_buffers::Slot;
use ringtrace_records::Records;
use ringtrace_records::catalog::{self, Catalog};
use ringtrace_records::clock::Timeline;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Names beyond this many bytes for one process stay unknown.
const MAX_NAME_BYTES: usize = 512 << 20;

/// Something new in a process's part of the trace.
pub enum Update<'a> {
    /// A block of records.
    Records(Records<'a>),
    /// ringtrace held a thread up.
    Wait(Wait),
}

/// Follows the processes of a folder, and those that join them.
pub struct Follower {
    folder: PathBuf,
    launch: Option<String>,
    history_ns: u64,
    /// By stem. `None` for one that is not followed.
    processes: BTreeMap<String, Option<Followed>>,
    decoder: Decoder,
    slots: Vec<Slot>,
    bytes: u64,
}

/// One process, as far as it has been read.
pub struct Followed {
    files: ProcessFiles,
    catalog: Catalog,
    /// How many entries the catalog has been given, and their size.
    definitions: u64,
    name_bytes: usize,
    timeline: Timeline,
    /// The segment and the offset at which reading goes on.
    next: (u32, u64),
    /// The lap of that offset, if the segment overwrites itself. It is the process's last.
    lap: u32,
    /// For a flight recorder, that offset in segment 0, which has its names.
    names_offset: Option<u64>,
    since_ns: u64,
    dropped_by_ring: BTreeMap<u32, u64>,
    lost: u64,
    is_dormant: bool,
    is_dead: bool,
    has_ended: bool,
}

impl Follower {
    /// Of what a process has written when it is first seen, only the last `history_ns` are decoded.
    /// With a `launch`, only the processes of that `record` are followed.
    pub fn new(folder: &Path, history_ns: u64, launch: Option<&str>) -> Self {
        Self {
            folder: folder.into(),
            launch: launch.map(String::from),
            history_ns,
            processes: BTreeMap::new(),
            decoder: Decoder::default(),
            slots: Vec::new(),
            bytes: 0,
        }
    }

    /// Its processes, with those that have ended.
    pub fn processes(&self) -> impl Iterator<Item = &Followed> {
        self.processes.values().flatten()
    }

    /// The size of all the blocks of records that it has decoded.
    pub fn decoded_bytes(&self) -> u64 {
        self.bytes
    }

    /// Visits what has been written since the last poll. Damaged parts are passed over.
    pub fn poll(&mut self, mut visit: impl FnMut(&Followed, Update<'_>)) -> Result<(), Error> {
        for (stem, numbers) in list_segments(&self.folder)? {
            if !self.processes.contains_key(&stem) {
                let mut files = ProcessFiles::new(&self.folder, stem.clone(), numbers.clone());
                files.read_info()?;
                let is_wanted = self.launch.as_ref().is_none_or(|id| files.info.launch == *id);
                if files.info.id == 0 || (numbers.last() == Some(&0) && is_rolling(&files)) {
                    // Its first files are still being made.
                    continue;
                }
                let followed =
                    is_wanted.then(|| Followed::new(files, self.history_ns)).transpose()?;
                self.processes.insert(stem.clone(), followed);
            }
            let Some(Some(process)) = self.processes.get_mut(&stem) else { continue };
            if process.has_ended {
                continue;
            }
            let before = process.next;
            // A segment that had a later one when the folder was listed is whole.
            for &number in numbers.range(before.0..) {
                for offsets in process.unread_offsets(number) {
                    let mut source = Source::file(process.files.segment(number));
                    source.start = offsets.start;
                    source.length = offsets.end;
                    let Some(mut scanner) = Scanner::open(&source)? else { continue };
                    process.read_names()?;
                    process.next = (number, offsets.start);
                    while let Some(header) = next_block(&mut scanner, &mut process.next.1)? {
                        process.add(&header, &mut scanner, &mut visit)?;
                        if header.block_type != block_type::RECORDS
                            || header.last_ns < process.since_ns
                        {
                            continue;
                        }
                        let Some(body) = scanner.body(&header)? else { continue };
                        let slots = &mut self.slots;
                        let decoded =
                            self.decoder.collect(body.unpacked, body.plain, header.count, slots);
                        if decoded.is_some() {
                            self.bytes += u64::from(header.body_bytes);
                            let Followed { catalog, timeline, .. } = &*process;
                            let records = ringtrace_records::records(slots, catalog, timeline);
                            visit(process, Update::Records(records));
                        }
                    }
                }
            }
            if process.next == before {
                process.check_life();
            }
            if process.has_ended {
                process.catalog = catalog::empty();
            }
        }
        Ok(())
    }
}

fn is_rolling(files: &ProcessFiles) -> bool {
    find_in_head(&Source::file(files.segment(0)), block_type::ROLLING).is_some()
}

/// `offset` is left after it, or at a block that is still being written.
fn next_block(scanner: &mut Scanner, offset: &mut u64) -> Result<Option<Header>, Error> {
    loop {
        let found = scanner.next()?;
        if matches!(found, None | Some(Found::Cut(_))) {
            return Ok(None);
        }
        *offset = scanner.found().end;
        if let Some(Found::Block(header)) = found {
            return Ok(Some(header));
        }
    }
}

impl Followed {
    fn new(files: ProcessFiles, history_ns: u64) -> Result<Self, Error> {
        let mut last_ns = 0;
        let mut first_segment = files.numbers.last().copied().unwrap_or(0);
        // Back from the newest, until the history is covered. Each segment can be read alone.
        let is_rolling = is_rolling(&files);
        for &number in files.numbers.range(u32::from(is_rolling)..).rev() {
            first_segment = number;
            let mut first_ns = u64::MAX;
            let Some(mut scanner) = Scanner::open(&Source::file(files.segment(number)))? else {
                break;
            };
            while let Some(header) = next_block(&mut scanner, &mut 0)? {
                if header.block_type == block_type::RECORDS && header.count != 0 {
                    first_ns = first_ns.min(header.last_ns);
                    last_ns = last_ns.max(header.last_ns);
                }
            }
            if first_ns < last_ns.saturating_sub(history_ns) {
                break;
            }
        }
        Ok(Self {
            files,
            catalog: catalog::empty(),
            definitions: 0,
            name_bytes: 0,
            timeline: Timeline::default(),
            next: (first_segment, 0),
            lap: 1,
            names_offset: is_rolling.then_some(0),
            since_ns: last_ns.saturating_sub(history_ns),
            dropped_by_ring: BTreeMap::new(),
            lost: 0,
            is_dormant: false,
            is_dead: false,
            has_ended: false,
        })
    }

    /// Who it is.
    pub fn info(&self) -> &ProcessInfo {
        &self.files.info
    }

    /// Its names so far. They are forgotten once it has ended.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Every record that ended at this time or later is visited, unless it is damaged or deleted.
    pub fn since_ns(&self) -> u64 {
        self.since_ns
    }

    /// One of its times on `CLOCK_REALTIME`, by its newest clock sample.
    pub fn unix_ns(&self, ns: u64) -> u64 {
        let sample = self.timeline.samples().next_back().unwrap_or_default();
        ns.saturating_add(sample.realtime_ns).saturating_sub(sample.boottime_ns)
    }

    /// As [`Process::dropped`](super::Process::dropped).
    pub fn dropped(&self) -> u64 {
        self.dropped_by_ring.values().copied().fold(self.lost, u64::saturating_add)
    }

    /// Whether it is between recording windows.
    pub fn is_dormant(&self) -> bool {
        self.is_dormant
    }

    /// Whether it is known to have exited or died.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The parts of a segment that are yet to be read, oldest first.
    #[allow(clippy::single_range_in_vec_init, reason = "it is a list of ranges")]
    fn unread_offsets(&mut self, number: u32) -> Vec<Range<u64>> {
        let offset = if number == self.next.0 { self.next.1 } else { 0 };
        if self.names_offset.is_none() {
            return vec![offset..u64::MAX];
        }
        let laps = find_in_head(&Source::file(self.files.segment(number)), block_type::LAPS);
        let laps = match laps {
            Some(laps) if laps.count != 0 => laps,
            // The block has been caught half rewritten, and the next poll will find it.
            None if self.lap != 1 => return Vec::new(),
            _ => return vec![offset..u64::MAX],
        };
        let mut older = laps.position..laps.dropped;
        let newer = laps.first_ns..laps.last_ns;
        let laps_ahead = laps.count.saturating_sub(self.lap);
        self.lap = laps.count;
        match laps_ahead {
            0 => return vec![offset..newer.end],
            1 => older.start = older.start.max(offset),
            _ => {}
        }
        vec![older, newer]
    }

    /// Call it after a segment of records is opened, since names are written before their records.
    fn read_names(&mut self) -> Result<(), Error> {
        let Some(mut offset) = self.names_offset else { return Ok(()) };
        let source = Source { start: offset, ..Source::file(self.files.segment(0)) };
        if let Some(mut scanner) = Scanner::open(&source)? {
            while let Some(header) = next_block(&mut scanner, &mut offset)? {
                self.add(&header, &mut scanner, &mut |_, _| {})?;
            }
        }
        self.names_offset = Some(offset);
        Ok(())
    }

    fn add(
        &mut self,
        header: &Header,
        scanner: &mut Scanner,
        visit: &mut impl FnMut(&Followed, Update<'_>),
    ) -> Result<(), Error> {
        match header.block_type {
            block_type::RECORDS => {
                *self.dropped_by_ring.entry(header.ring).or_default() = header.dropped
            }
            block_type::LOSS => self.lost = self.lost.max(header.position),
            block_type::DORMANT => self.is_dormant = header.count != 0,
            block_type::EXITED | block_type::SUDDEN_EXIT | block_type::SNAPSHOT => {
                self.has_ended = true
            }
            block_type::WAIT => {
                let Header { ring: thread, first_ns: start_ns, last_ns: end_ns, .. } = *header;
                visit(self, Update::Wait(Wait { start_ns, end_ns, thread }));
            }
            block_type::CLOCK => {
                let plain = scanner.body(header)?.map_or(&[][..], |body| body.plain);
                block::clock_samples(plain)
                    .for_each(|sample| push_recent(&mut self.timeline, sample));
            }
            block_type::DEFINITIONS => {
                if let Some(body) = scanner.body(header)? {
                    self.add_definitions(header, body.unpacked);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Ids follow from the order, so no entry is taken after one that is missing.
    fn add_definitions(&mut self, header: &Header, bytes: &[u8]) {
        let mut input = Input(bytes);
        for position in header.position..header.position.saturating_add(header.count.into()) {
            let before = input.0.len();
            let Some(definition) = definitions::decode(&mut input) else { return };
            if position == self.definitions && self.name_bytes <= MAX_NAME_BYTES {
                self.definitions += 1;
                self.name_bytes +=
                    before - input.0.len() + definitions::overhead(definition.as_ref());
                if let Some(definition) = definition {
                    catalog::add(&self.catalog, definition);
                }
            }
        }
    }

    /// A death is told by the ring folder's lock, and only on the process's own host.
    fn check_life(&mut self) {
        if self.files.info.boot_id != crate::os::boot_id() {
            return;
        }
        // One more poll reads what it wrote since this one began.
        self.has_ended = self.is_dead;
        self.is_dead = !matches!(recover::life_of(&self.files), Life::Alive);
    }
}
