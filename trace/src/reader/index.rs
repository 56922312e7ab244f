//! The first pass over a process's segments: everything but the records themselves.

use super::chunks::Chunk;
use super::scan::{Found, Scanner, Source};
use super::waits::WaitList;
use super::{Damage, Error};
use crate::block::{self, Header, block_type};
use crate::varint::Input;
use crate::windows::WindowList;
use crate::{Heartbeat, Wait, definitions};
use ringtrace_records::catalog::{self, Catalog, Definition};
use ringtrace_records::clock::{ClockSample, Timeline};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

const MAX_CATALOG_BYTES: usize = 512 << 20;
const MAX_RINGS: usize = 1 << 20;
/// With this many clock samples, every second one is left out.
const MAX_SAMPLES: usize = 1 << 19;
/// Damage beyond this many places is skipped without being listed.
const MAX_DAMAGE: usize = 100;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Ring {
    /// The position after its last whole block.
    pub(super) end: u64,
    pub(super) dropped: u64,
}

impl Ring {
    pub(super) fn add(&mut self, records: &Header) {
        self.end = self.end.max(records.position.saturating_add(records.slots.into()));
        self.dropped = self.dropped.max(records.dropped);
    }
}

#[derive(Debug, Default)]
pub(super) struct DamageList(pub(super) BTreeSet<Damage>);

impl DamageList {
    pub(super) fn add(&mut self, damage: Damage) {
        if self.0.len() < MAX_DAMAGE {
            self.0.insert(damage);
        }
    }
}

#[derive(Default)]
pub(super) struct Index {
    pub(super) sources: Vec<Source>,
    pub(super) chunks: Vec<Chunk>,
    pub(super) rings: BTreeMap<u32, Ring>,
    pub(super) records: u64,
    /// Of its own records, and of those that are repeated from before a flight recorder's cut.
    own_range: Option<(u64, u64)>,
    repeated_range: Option<(u64, u64)>,
    /// When a flight recorder began.
    pub(super) origin_ns: Option<u64>,
    /// The writer has accounted for the segments before this one.
    pub(super) first_segment: u32,
    /// Some segment could not be read at all.
    pub(super) is_unreadable: bool,
    pub(super) lost: u64,
    pub(super) waits: WaitList,
    pub(super) heartbeat: Option<Heartbeat>,
    pub(super) exited: bool,
    pub(super) exited_suddenly: bool,
    pub(super) is_snapshot: bool,
    pub(super) is_dormant: bool,
    pub(super) is_trimmed: bool,
    pub(super) windows: WindowList,
    /// Once its rings have been recovered, how many were missing.
    pub(super) recovered: Option<u32>,
    pub(super) damage: DamageList,
    /// The unfinished block at the end of the last segment, which a kill explains.
    pub(super) cut: Option<Damage>,
    /// By their index in the catalog; `None` for a type that we do not know.
    definitions: BTreeMap<u64, Option<Definition>>,
    pub(super) catalog_bytes: usize,
    samples: Vec<ClockSample>,
    /// The least time between kept samples.
    sample_gap_ns: u64,
    /// The drops that the writer knew of when it last failed.
    min_dropped: u64,
}

impl Index {
    /// Adds a segment. Returns false if there is no such file.
    pub(super) fn add(&mut self, source: &Source) -> Result<bool, Error> {
        match self.add_blocks(source) {
            Err(error @ (Error::Io { .. } | Error::NewerVersion { .. })) => {
                self.add_unreadable(source, &error);
                Ok(true)
            }
            added => added,
        }
    }

    pub(super) fn add_unreadable(&mut self, source: &Source, error: &Error) {
        self.damage.add(Damage { cause: Some(error.to_string()), ..source.missing() });
        self.is_unreadable = true;
    }

    fn add_blocks(&mut self, source: &Source) -> Result<bool, Error> {
        let Some(mut scanner) = Scanner::open(source)? else { return Ok(false) };
        self.sources.push(scanner.source().clone());
        while let Some(found) = scanner.next()? {
            match found {
                Found::Block(header) => self.add_block(&header, &mut scanner)?,
                Found::Damaged(damage) => self.damage.add(damage),
                Found::Cut(damage) => self.cut = Some(damage),
            }
        }
        Ok(true)
    }

    fn add_block(&mut self, header: &Header, scanner: &mut Scanner) -> Result<(), Error> {
        let mut sound = true;
        match header.block_type {
            block_type::RECORDS => {
                self.add_records(header);
                self.add_to_chunk(header, scanner)?;
            }
            block_type::EXITED => self.exited = true,
            block_type::SUDDEN_EXIT => self.exited_suddenly = true,
            block_type::SNAPSHOT => self.is_snapshot = true,
            block_type::DORMANT => self.is_dormant = header.count != 0,
            block_type::RECOVERED => self.recovered = Some(header.count),
            block_type::WAIT => {
                let Header { ring: thread, first_ns: start_ns, last_ns: end_ns, .. } = *header;
                self.waits.add(Wait { start_ns, end_ns, thread });
            }
            block_type::ROLLING => self.origin_ns = Some(header.first_ns).filter(|&ns| ns != 0),
            block_type::LOSS => self.add_loss(header),
            block_type::PROCESS => sound = scanner.body(header)?.is_some(),
            block_type::CLOCK => match scanner.body(header)? {
                Some(body) => block::clock_samples(body.plain).for_each(|at| self.add_sample(at)),
                None => sound = false,
            },
            block_type::HEARTBEAT => {
                match scanner.body(header)?.and_then(|body| Heartbeat::decode(header, body.plain)) {
                    Some(heartbeat) => self.heartbeat = Some(heartbeat),
                    None => sound = false,
                }
            }
            block_type::WINDOWS => {
                let body = scanner.body(header)?;
                sound = body.and_then(|body| self.windows.add_block(body.unpacked)).is_some();
            }
            block_type::DEFINITIONS => {
                let body = scanner.body(header)?;
                sound = body.and_then(|body| self.add_definitions(header, body.unpacked)).is_some();
            }
            _ => {}
        }
        if !sound {
            self.damage.add(scanner.damage(Some(header)));
        }
        self.check_limits(&scanner.source().path)
    }

    pub(super) fn add_loss(&mut self, header: &Header) {
        self.first_segment = self.first_segment.max(header.count);
        self.lost = self.lost.max(header.position);
        self.min_dropped = self.min_dropped.max(header.dropped);
    }

    fn add_records(&mut self, header: &Header) {
        self.rings.entry(header.ring).or_default().add(header);
        if header.count != 0 {
            self.records += u64::from(header.count);
            let range =
                if header.ring == 0 { &mut self.repeated_range } else { &mut self.own_range };
            let (first, last) = range.unwrap_or((u64::MAX, 0));
            *range = Some((first.min(header.first_ns), last.max(header.last_ns)));
        }
    }

    fn add_to_chunk(&mut self, header: &Header, scanner: &mut Scanner) -> Result<(), Error> {
        let source = self.sources.len() - 1;
        let offsets = scanner.found();
        if self.chunks.last().is_none_or(|last| !last.takes(source, offsets.start)) {
            self.chunks.push(Chunk::new(source, offsets.start, scanner.takes_repeats()));
        }
        let last = self.chunks.len() - 1;
        self.chunks[last].add(header, scanner.digest(header)?, offsets.end);
        Ok(())
    }

    fn add_sample(&mut self, sample: ClockSample) {
        let due = |last: &ClockSample| last.boottime_ns.saturating_add(self.sample_gap_ns);
        if self.samples.last().is_none_or(|last| sample.boottime_ns > due(last)) {
            self.samples.push(sample);
        }
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            let span = sample.boottime_ns - self.samples[0].boottime_ns;
            self.sample_gap_ns = span / MAX_SAMPLES as u64;
        }
    }

    fn add_definitions(&mut self, header: &Header, bytes: &[u8]) -> Option<()> {
        let mut input = Input(bytes);
        for position in header.position..header.position.checked_add(header.count.into())? {
            let before = input.0.len();
            let definition = definitions::decode(&mut input)?;
            if self.catalog_bytes > MAX_CATALOG_BYTES {
                break;
            }
            self.definitions.entry(position).or_insert_with(|| {
                self.catalog_bytes +=
                    before - input.0.len() + definitions::overhead(definition.as_ref());
                definition
            });
        }
        Some(())
    }

    fn check_limits(&self, path: &Path) -> Result<(), Error> {
        let limit = if self.catalog_bytes > MAX_CATALOG_BYTES {
            "512 MiB of names for one process"
        } else if self.rings.len() > MAX_RINGS {
            "1,048,576 rings for one process"
        } else {
            return Ok(());
        };
        Err(Error::TooLarge { path: path.into(), limit })
    }

    pub(super) fn time_range(&self) -> Option<(u64, u64)> {
        let (first, last) = self.own_range.or(self.repeated_range)?;
        Some((first, self.repeated_range.map_or(last, |repeated| repeated.1.max(last))))
    }

    pub(super) fn dropped(&self) -> u64 {
        let by_ring = self.rings.values().map(|ring| ring.dropped);
        by_ring.fold(0, u64::saturating_add).max(self.min_dropped)
    }

    pub(super) fn timeline(&self) -> Timeline {
        let mut timeline = Timeline::default();
        self.samples.iter().for_each(|&sample| timeline.push(sample));
        timeline
    }

    /// Builds the catalog. Entries lost to damage get placeholders, so that the rest keep their
    /// ids.
    pub(super) fn take_catalog(&mut self, path: &Path) -> Result<Catalog, Error> {
        let catalog = catalog::empty();
        let mut counts = HashMap::new();
        for definition in std::mem::take(&mut self.definitions).into_values().flatten() {
            if let Some((id, placeholder)) = definitions::numbered(&definition) {
                let count: &mut u32 =
                    counts.entry(std::mem::discriminant(&definition)).or_default();
                if id <= *count {
                    continue;
                }
                let missing = id - std::mem::replace(count, id) - 1;
                self.catalog_bytes += missing as usize * definitions::overhead(None);
                self.check_limits(path)?;
                for _ in 0..missing {
                    catalog::add(&catalog, placeholder());
                }
            }
            catalog::add(&catalog, definition);
        }
        Ok(catalog)
    }
}
