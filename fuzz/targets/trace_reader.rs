//! Reads any trace.
//!
//! The input is a trace laid open: pieces with no checksums, lengths or compression, which
//! [`assemble`] adds. So a change to any byte reaches the code behind the checksums.

#![cfg_attr(fuzzing, no_main)]

use ringtrace_fuzz::{Choices, Scratch, samples, split};
use ringtrace_records::clock::ClockSample;
use ringtrace_records::wire::Head;
use ringtrace_trace::{Error, Kind, Process, ProcessInfo, RingRange, Trace, Unfinished, Writer};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

ringtrace_fuzz::target!(check, seeds);

const PREAMBLE: &[u8] = b"RTRACE\r\n\x01\0\0\0";
const SEGMENTS: [&str; 5] = ["0000", "0001", "0002", "0004", "rings"];
const NEXT_PIECE: &[u8; 4] = b"<PC>";
const PACKED_PART: &[u8; 4] = b"<LZ>";

/// A piece's first byte: a block with its plain and packed parts, a block with its body as stored,
/// bytes outside any block, or the choice of the segment that the next pieces go to.
const OPEN_BLOCK: u8 = 0;
const STORED_BLOCK: u8 = 1;
const LOOSE_BYTES: u8 = 2;
const SEGMENT: u8 = 3;

/// The fields of a header from its type on.
type Fields = [u32; 13];

fn check(input: &[u8]) {
    let mut input = Choices(input);
    let cut = usize::from(input.any::<u16>());
    let (segments, folder) = (assemble(input.0), Scratch::create());
    let write = |name, bytes: &[u8]| folder.write(&format!("fuzz-1-0.{name}.rtrace"), bytes);
    segments.iter().for_each(|(name, bytes)| drop(write(name, bytes)));
    let Some(process) = load(folder.path()) else { return };

    let mut unfinished = Unfinished::of(&process);
    let whole = ids(&process, |record| {
        samples::examine(record);
        unfinished.add(record);
    });
    assert!(unfinished.into_list().len() <= whole.len());
    let (read, listed) = (whole.len() as u64, process.record_count());
    assert!(read == listed || (read < listed && !process.damage().is_empty()), "a silent loss");
    for damage in process.damage().iter().filter(|damage| damage.bytes != 0) {
        assert!(damage.offset + damage.bytes <= fs::metadata(&damage.path).unwrap().len());
    }

    if let (1, Some((name, bytes))) = (segments.len(), segments.first_key_value())
        && (1..bytes.len()).contains(&cut)
    {
        write(name, &bytes[..cut]);
        let process = load(folder.path()).expect("a cut makes no trace unreadable");
        assert!(whole.starts_with(&ids(&process, |_| {})), "a cut changed what precedes it");
    }
}

fn load(folder: &Path) -> Option<Process> {
    match Trace::open(folder).and_then(|trace| trace.files()[0].load()) {
        Ok(process) => Some(process),
        Err(Error::NewerVersion { .. } | Error::TooLarge { .. }) => None,
        Err(error) => panic!("damage is no error: {error}"),
    }
}

fn ids(process: &Process, mut visit: impl FnMut(&ringtrace_trace::Record<'_>)) -> Vec<u64> {
    let mut ids = Vec::new();
    let note = |record: ringtrace_trace::Record<'_>| {
        visit(&record);
        ids.push(record.correlation());
    };
    process.for_each(note).unwrap();
    ids
}

/// The bytes of each segment, by the number in its name.
fn assemble(input: &[u8]) -> BTreeMap<&'static str, Vec<u8>> {
    let (mut segments, mut name) = (BTreeMap::<_, Vec<u8>>::new(), SEGMENTS[0]);
    for piece in split(input, NEXT_PIECE) {
        let mut piece = Choices(piece);
        let bytes = match piece.any::<u8>() % 4 {
            OPEN_BLOCK => block(piece.any(), &body(piece.0)),
            STORED_BLOCK => block(piece.any(), piece.0),
            LOOSE_BYTES => piece.0.into(),
            _ => {
                name = piece.pick(&SEGMENTS);
                piece.0.into()
            }
        };
        segments.entry(name).or_default().extend(bytes);
    }
    segments
}

fn block(mut fields: Fields, body: &[u8]) -> Vec<u8> {
    fields[1] = body.len() as u32;
    let checked = [&crc32fast::hash(body).to_le_bytes(), bytemuck::bytes_of(&fields)].concat();
    [b"\xf1RT\x8b", &crc32fast::hash(&checked).to_le_bytes()[..], &checked, body].concat()
}

/// The packed part is one run of LZ4 literals, which is quicker than compressing it.
fn body(parts: &[u8]) -> Vec<u8> {
    let parts = split(parts, PACKED_PART);
    let (plain, packed) = (parts[0], parts.get(1).copied().unwrap_or_default());
    let mut literals = vec![(packed.len().min(15) as u8) << 4];
    if let Some(more) = packed.len().checked_sub(15) {
        literals.resize(1 + more / 255, 255);
        literals.push((more % 255) as u8);
    }
    [&number(plain.len()), plain, &number(packed.len()), &literals, packed].concat()
}

fn number(value: usize) -> Vec<u8> {
    match value {
        0..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], number(value >> 7)].concat(),
    }
}

fn take_number(bytes: &mut Choices<'_>) -> usize {
    match bytes.any::<u8>() {
        last @ 0..0x80 => last.into(),
        low => usize::from(low & 0x7f) | take_number(bytes) << 7,
    }
}

/// The input that assembles to these sound segments, each with its place in [`SEGMENTS`].
fn lay_open(segments: &[(u8, &[u8])], form: u8) -> Vec<u8> {
    let mut pieces = Vec::new();
    for &(place, bytes) in segments {
        pieces.push([&[SEGMENT, place], PREAMBLE].concat());
        let mut rest = Choices(&bytes[PREAMBLE.len()..]);
        while !rest.0.is_empty() {
            let (_checksums, fields) = (rest.bytes(12), rest.any::<Fields>());
            let mut body = Choices(rest.bytes(fields[1] as usize));
            let mut piece = [&[form], bytemuck::bytes_of(&fields)].concat();
            if form == OPEN_BLOCK && !body.0.is_empty() {
                // The digest's length shares a field with the type, and the seed has none.
                body.bytes(fields[0] as usize >> 16);
                piece[3..5].fill(0);
                let plain_bytes = take_number(&mut body);
                let (plain, length) = (body.bytes(plain_bytes), take_number(&mut body));
                let packed = lz4_flex::block::decompress(body.0, length).unwrap();
                piece.extend([plain, PACKED_PART, &packed].concat());
            } else {
                piece.extend(body.0);
            }
            pieces.push(piece);
        }
    }
    [&600u16.to_le_bytes()[..], &pieces.join(&NEXT_PIECE[..])].concat()
}

/// A segment with a record of each of these kinds.
fn small_segment(kinds: std::ops::Range<u16>) -> Vec<u8> {
    let (folder, catalog) = (Scratch::create(), samples::catalog());
    let mut writer = Writer::create(folder.path(), ProcessInfo::default(), &catalog).unwrap();
    for (tick, boottime_ns) in [(2, 1001), (2000, 2000)] {
        writer.add_clock_sample(ClockSample { tick, boottime_ns, realtime_ns: 0 });
    }
    let record = |kind: u16| {
        let head = Head { start: 100, end: 130, ..Head::new(Kind(kind), 0, kind % 2) };
        samples::record(head, bytemuck::bytes_of(&[1u32; 32]))
    };
    let slots: Vec<_> = kinds.flat_map(record).collect();
    let bytes = bytemuck::cast_slice(&slots);
    writer.write(RingRange { ring: 1, position: 0, bytes, dropped: 1 }).unwrap();
    writer.finish().unwrap();
    fs::read(fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path()).unwrap()
}

fn seeds() -> Vec<Vec<u8>> {
    let version_1 = Path::new(env!("CARGO_MANIFEST_DIR")).join("../trace/tests/version-1");
    let [killed, rings] = ["0000", "rings"].map(|name| {
        fs::read(version_1.join(format!("example-6202-285b9b488edce2ca.{name}.rtrace"))).unwrap()
    });
    let real = lay_open(&[(0, &killed), (4, &rings)], OPEN_BLOCK);
    assert_eq!(records_in(&real), 107, "the input's form does not get past the checksums");

    let (first, second) = (small_segment(1..7), small_segment(7..14));
    let mut seeds = vec![real, lay_open(&[(0, &killed)], STORED_BLOCK)];
    seeds.push(lay_open(&[(0, &first), (1, &second), (3, &rings)], OPEN_BLOCK));
    for form in [OPEN_BLOCK, STORED_BLOCK] {
        seeds.extend([&first, &second, &rings].map(|segment| lay_open(&[(0, segment)], form)));
    }
    seeds
}

fn records_in(input: &[u8]) -> usize {
    let folder = Scratch::create();
    for (name, bytes) in assemble(&input[2..]) {
        folder.write(&format!("fuzz-1-0.{name}.rtrace"), &bytes);
    }
    ids(&load(folder.path()).unwrap(), |_| {}).len()
}
