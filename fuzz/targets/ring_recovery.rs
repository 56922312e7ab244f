//! Recovers the rings of a process that died.
//!
//! The input is first the process's life, played on real rings, a spill and a writer, and then any
//! harm to the files that it left. Without harm, every record must come back once.

#![cfg_attr(fuzzing, no_main)]

use ringtrace_buffers::ring::{Consumer, Producer, Storage, ring};
use ringtrace_fuzz::{Choices, Scratch, samples, split};
use ringtrace_records::catalog::{self, Catalog};
use ringtrace_records::clock::ClockSample;
use ringtrace_records::wire::Head;
use ringtrace_trace::{
    BlockEncoder, Kind, ProcessInfo, RingFolder, RingRange, Spill, Status, Trace, Writer,
    compact_rings,
};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

ringtrace_fuzz::target!(check, seeds);

const NEXT_HARM: &[u8; 4] = b"<HM>";
const CAPACITY: usize = 128;

/// By ring, each record's id and payload.
type Contents = BTreeMap<u32, Vec<(u64, Vec<u8>)>>;

#[derive(Debug, Default, PartialEq)]
struct Outcome {
    records: Contents,
    dropped: u64,
    kernels: usize,
}

fn check(input: &[u8]) {
    let (parts, scratch) = (split(input, NEXT_HARM), Scratch::create());
    let trace = scratch.path().join("trace");
    let (rings, written) = live_and_die(Choices(parts[0]), scratch.path(), &trace);
    parts[1..].iter().for_each(|choices| harm(Choices(choices), &rings));

    if input.len() % 2 == 1 {
        compact_rings(scratch.path());
    }

    let (status, is_damaged, found) = read(&trace);
    if parts.len() == 1 {
        assert_eq!((status, is_damaged, &found), (Status::Recovered, false, &written));
        assert!(!rings.exists(), "the rings were not deleted");
    }
    assert_eq!(read(&trace), (status, is_damaged, found), "the second reader saw another trace");
}

struct Ring {
    number: u32,
    producer: Producer,
    consumer: Consumer,
    position: u64,
}

impl Ring {
    fn create(number: u32, folder: &Path) -> Self {
        let path = folder.join(format!("{number}.ring"));
        let (producer, consumer) = ring(Storage::in_file(number.into(), CAPACITY, &path).unwrap());
        Self { number, producer, consumer, position: 0 }
    }

    fn push(&mut self, id: u64, choices: &mut Choices<'_>, outcome: &mut Outcome) {
        let head = Head::new(Kind(1 + choices.below(16) as u16), 0, choices.any::<u8>().into());
        let head = Head { correlation: id, start: choices.any(), end: id, ..head };
        let length = choices.below(256) * choices.pick(&[1, 1, 1, 31]);
        let payload = vec![choices.any(); length];
        let slots = samples::record(head, &payload);
        if self.producer.try_push(slots.len(), |place| place.copy_from_slice(&slots)) {
            outcome.records.entry(self.number).or_default().push((id, payload));
        } else {
            self.producer.count_drop();
            outcome.dropped += 1;
        }
    }

    /// Spills about `most` slots. `before_release` runs when the spill and the ring both have them.
    fn drain(&mut self, most: usize, to: &mut Backlog, before_release: impl FnOnce()) {
        if self.consumer.refresh() == 0 {
            return;
        }
        let (ring, dropped) = (self.number.into(), self.consumer.take_dropped());
        self.consumer.consume(most, |slots| {
            let bytes = bytemuck::cast_slice(slots);
            to.encoder.add_records(RingRange { ring, position: self.position, bytes, dropped });
            to.spill.push(to.encoder.blocks()).unwrap();
            to.encoder.clear();
            self.position += slots.len() as u64;
            before_release();
        });
    }
}

struct Backlog {
    encoder: BlockEncoder,
    spill: Spill,
}

impl Backlog {
    /// Writes about `bytes`, and returns them unreleased.
    fn write(&self, bytes: u8, writer: &mut Writer<'_>) -> Vec<u8> {
        let mut blocks = Vec::new();
        self.spill.peek(bytes.into(), &mut blocks);
        writer.write_blocks(&blocks).unwrap();
        blocks
    }
}

/// Returns the ring folder, and all that the process recorded.
fn live_and_die(mut choices: Choices<'_>, parent: &Path, trace: &Path) -> (PathBuf, Outcome) {
    let (catalog, mut info) = (samples::catalog(), dead_process());
    let mut folder = RingFolder::create(parent, trace, &mut info).unwrap();
    let mut writer = Writer::create(trace, info, &catalog).unwrap();
    let mut rings = [1, 2].map(|number| Ring::create(number, folder.path()));
    let spill = Spill::in_folder(folder.path(), u64::MAX).unwrap();
    let mut backlog = Backlog { encoder: BlockEncoder::default(), spill };
    let mut outcome = Outcome { kernels: 1, ..Outcome::default() };
    folder.keep_definitions(&catalog).unwrap();

    for step in 1..=300 {
        let ring = &mut rings[choices.below(2)];
        match choices.below(12) {
            _ if choices.0.is_empty() => break,
            0 => ring.drain(1 + choices.below(CAPACITY), &mut backlog, || {}),
            1 => folder.release_definitions(writer.definitions_written()),
            2 => writer.set_segment_bytes(choices.any::<u8>().into()),
            3 => backlog.encoder.add_clock_sample(ClockSample {
                tick: choices.any(),
                boottime_ns: choices.any(),
                realtime_ns: 0,
            }),
            4 => {
                catalog::add(&catalog, samples::kernel("later"));
                folder.keep_definitions(&catalog).unwrap();
                outcome.kernels += 1;
            }
            5 => {
                die_while_spilling(ring, &mut backlog, folder.path());
                die_while_writing(&backlog, &mut writer, choices.any(), trace);
                break;
            }
            7 => backlog.spill.release(&backlog.write(choices.any(), &mut writer)),
            _ => ring.push(step, &mut choices, &mut outcome),
        }
    }
    (folder.path().into(), outcome)
}

/// The last slots that the spill gets are never released.
fn die_while_spilling(ring: &mut Ring, backlog: &mut Backlog, rings: &Path) {
    let (ring_file, mut unreleased) = (rings.join(format!("{}.ring", ring.number)), None);
    ring.drain(CAPACITY, backlog, || unreleased = fs::read(&ring_file).ok());
    if let Some(unreleased) = unreleased {
        open(&ring_file).write_all_at(&unreleased, 0).unwrap();
    }
}

/// The last write lacks its last `torn` bytes, and its blocks are never released.
fn die_while_writing(backlog: &Backlog, writer: &mut Writer<'_>, torn: u8, trace: &Path) {
    let newest = || fs::read_dir(trace).unwrap().map(|entry| entry.unwrap().path()).max().unwrap();
    let segment = newest();
    let length_before = fs::metadata(&segment).unwrap().len();
    backlog.write(u8::MAX, writer);
    let (file, least) = (open(&newest()), if newest() == segment { length_before } else { 0 });
    file.set_len(file.metadata().unwrap().len().saturating_sub(torn.into()).max(least)).unwrap();
}

fn dead_process() -> ProcessInfo {
    thread_local!(static OURS: ProcessInfo = ProcessInfo::current());
    let mut info = OURS.with(Clone::clone);
    // No live process has this PID.
    (info.pid, info.command) = (u32::MAX, Vec::new());
    info
}

fn open(path: &Path) -> File {
    File::options().write(true).create(true).truncate(false).open(path).unwrap()
}

fn harm(mut choices: Choices<'_>, rings: &Path) {
    let names = ["1.ring", "2.ring", "names", "owner", "exited", "0.ring", "01.ring", "3.unkept"];
    let path = rings
        .join(choices.pick(&[&names[..], &["4294967295.ring", "0.spill", "1.spill"]].concat()));
    // A ring's identity, its write and read positions, and its slots.
    let place = choices.pick(&[0, 128, 256, 4096]) + u64::from(choices.any::<u16>());
    match choices.below(8) {
        0 => drop(fs::remove_file(path)),
        1 => open(&path).set_len(place).unwrap(),
        2 => drop(fs::read(rings.join("1.ring")).and_then(|ring| fs::write(path, ring))),
        _ => open(&path).write_all_at(choices.0, place).unwrap(),
    }
}

fn read(trace: &Path) -> (Status, bool, Outcome) {
    let process = Trace::open(trace).unwrap().files()[0].load().unwrap();
    let (mut records, mut blocks) = (Contents::new(), process.blocks());
    while let Some(block) = blocks.next_block().unwrap() {
        for record in block.records() {
            samples::examine(&record);
            let contents = (record.correlation(), record.payload().into());
            records.entry(block.ring).or_default().push(contents);
        }
    }
    let outcome =
        Outcome { records, dropped: process.dropped(), kernels: kernels(process.catalog()) };
    (process.status(), !process.damage().is_empty(), outcome)
}

fn kernels(catalog: &Catalog) -> usize {
    (1..).map_while(|id| catalog.kernel(id)).filter(|it| it.name != "<unknown kernel>").count()
}

fn seeds() -> Vec<Vec<u8>> {
    let push = |ring, length, scale| [&[ring, 6, 4, 1][..], &[7; 8], &[length, scale, 9]].concat();
    let (short, long) = (push(0, 16, 0), push(1, 100, 3));
    let (drain, name, release, tear) = ([1, 0, 127], [0, 4], [0, 1], [0, 5, 9]);
    let lap = [&short[..], &long, &long, &name, &drain, &[0, 7, 99], &release].concat();
    let life = [&lap.repeat(3)[..], &long, &name, &tear].concat();
    let harmed = |harm: &[u8]| [&life, &NEXT_HARM[..], harm].concat();
    let mut seeds = vec![short, life.clone(), [&[0, 2, 1], &life[..]].concat()];
    for file in [0, 1, 2, 3, 9] {
        seeds.extend((0..4).map(|place| harmed(&[file, place, 0, 0, 3, 1])));
    }
    seeds
}
