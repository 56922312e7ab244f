//! Cut, damaged, newer and hostile files.

use crate::*;
use proptest::prelude::*;
use ringtrace_trace::{Error, Status, View};
use std::fs;
use tempfile::TempDir;

/// A finished trace of three blocks of ten calls, and where each of those blocks ends.
struct Sample {
    folder: TempDir,
    path: PathBuf,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Sample {
    fn new() -> Self {
        let (folder, catalog) = (TempDir::new_in("/dev/shm").unwrap(), small_catalog());
        let mut writer = writer(folder.path(), &catalog);
        let path = files_in(folder.path()).remove(0);
        let ends = [0, 10, 20].map(|first| {
            writer.write(range(first, &calls(first..first + 10))).unwrap();
            fs::metadata(&path).unwrap().len() as usize
        });
        writer.finish().unwrap();
        Self { bytes: fs::read(&path).unwrap(), folder, path, ends: ends.into() }
    }

    fn read(&self, bytes: &[u8]) -> Result<Process, Error> {
        fs::write(&self.path, bytes).unwrap();
        Trace::open(self.folder.path())?.files()[0].load()
    }
}

/// A block with sound checksums around any contents, built from the format's description.
pub(crate) fn block(block_type: u32, count: u32, body: &[u8]) -> Vec<u8> {
    let words = [crc32fast::hash(body), block_type, body.len() as u32, count];
    let checked = [bytemuck::bytes_of(&words), &[0; 40]].concat();
    [b"\xf1RT\x8b", &crc32fast::hash(&checked).to_le_bytes()[..], &checked, body].concat()
}

/// A body with no plain part. `unpacked` is under 128 bytes.
fn body(unpacked: &[u8]) -> Vec<u8> {
    [&[0, unpacked.len() as u8], &lz4_flex::block::compress(unpacked)[..]].concat()
}

#[test]
fn a_trace_cut_at_any_byte_gives_every_block_before_the_cut() {
    let sample = Sample::new();
    for length in 0..sample.bytes.len() {
        let process = sample.read(&sample.bytes[..length]).unwrap();
        let whole = sample.ends.iter().filter(|&&end| end <= length).count() as u64;
        assert_eq!(ids(&process), (0..10 * whole).collect::<Vec<_>>(), "cut at {length}");
        assert_eq!((process.status(), process.damage()), (Status::TailMissing, vec![]));
        assert_eq!(process.info().pid, std::process::id());
    }
}

#[test]
fn a_file_that_is_cut_after_it_was_indexed_gives_the_blocks_before_and_damage() {
    let sample = Sample::new();
    for length in 0..sample.ends[2] {
        let process = sample.read(&sample.bytes).unwrap();
        fs::File::options().write(true).open(&sample.path).unwrap().set_len(length as u64).unwrap();
        let whole = sample.ends.iter().filter(|&&end| end <= length).count() as u64;
        assert_eq!(ids(&process), (0..10 * whole).collect::<Vec<_>>(), "cut at {length}");
        assert!(!process.damage().is_empty(), "cut at {length}");
    }
}

#[test]
fn a_change_to_any_byte_is_reported_and_costs_at_most_its_block() {
    let sample = Sample::new();
    let version = 8..12;
    for at in (0..sample.bytes.len()).filter(|at| !version.contains(at)) {
        let mut bytes = sample.bytes.clone();
        bytes[at] ^= 0x10;
        let process = sample.read(&bytes).unwrap();
        let found = ids(&process);
        let hit = sample.ends.iter().position(|&end| at < end).unwrap_or(3) as u64;
        let without_hit: Vec<_> = (0..30).filter(|id| id / 10 != hit).collect();
        assert!(found == without_hit || (hit == 0 && found.len() == 30), "byte {at}: {found:?}");
        let [damage] = &process.damage()[..] else { panic!("byte {at}: {:?}", process.damage()) };
        assert!((damage.offset..damage.offset + damage.bytes).contains(&(at as u64)));
    }
}

#[test]
fn kernels_keep_their_own_names_when_earlier_names_are_damaged() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut writer = writer(folder.path(), &catalog);
    writer.write_definitions().unwrap();
    let path = files_in(folder.path()).remove(0);
    let last_of_first_names = fs::metadata(&path).unwrap().len() as usize - 1;
    catalog::add(&catalog, kernel_named("two"));
    let slots = [1, 2].map(|kernel| kernel_record(Kind::KERNEL_SUBMIT, kernel, 0)).concat();
    writer.write(range(0, &slots)).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[last_of_first_names] ^= 1;
    fs::write(&path, bytes).unwrap();

    let mut names = Vec::new();
    let note = |record: ringtrace_trace::Record<'_>| {
        let View::Submit(kernel) = record.view() else { panic!("{record:?}") };
        names.push(kernel.name.to_owned());
    };
    only_process(folder.path()).for_each(note).unwrap();
    assert_eq!(names, ["<unknown kernel>", "two"]);
}

#[test]
fn a_newer_version_is_named() {
    let sample = Sample::new();
    let mut bytes = sample.bytes.clone();
    bytes[8] = 7;
    let message = sample.read(&bytes).unwrap_err().to_string();
    assert!(message.contains("version 7") && message.contains("newer ringtrace"), "{message}");
}

#[test]
fn any_segment_that_is_missing_or_unreadable_is_reported_and_costs_only_itself() {
    for (harmed, is_deleted) in [(0, true), (1, true), (0, false), (1, false)] {
        let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
        let mut writer = writer(folder.path(), &catalog);
        writer.set_segment_bytes(1);
        for first in [0, 10, 20] {
            writer.write(range(first, &calls(first..first + 10))).unwrap();
        }
        writer.finish().unwrap();
        let path = files_in(folder.path()).remove(harmed);
        if is_deleted { fs::remove_file(&path) } else { fs::write(&path, b"RTRACE\r\n\x63\0\0\0") }
            .unwrap();
        let process = only_process(folder.path());
        assert_eq!(ids(&process), Vec::from_iter((0..30).filter(|id| id / 10 != harmed as u64)));
        assert_eq!(Vec::from_iter(process.damage().into_iter().map(|it| it.path)), [path]);
    }
}

#[test]
fn a_block_of_an_unknown_type_is_skipped() {
    let sample = Sample::new();
    let (before, after) = sample.bytes.split_at(sample.ends[0]);
    let process = sample.read(&[before, &block(99, 5, b"later"), after].concat()).unwrap();
    assert_eq!((ids(&process).len(), process.damage()), (30, vec![]));
}

#[test]
fn an_id_that_would_need_billions_of_placeholders_is_refused() {
    let sample = Sample::new();
    let kernel = [4, 10, 0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0, 0, 0, 0];
    let refused = sample.read(&[&sample.bytes[..12], &block(4, 1, &body(&kernel))].concat());
    assert!(refused.unwrap_err().to_string().contains("512 MiB of names"));
}

#[test]
fn a_body_that_claims_a_huge_size_is_damage() {
    let sample = Sample::new();
    let huge = block(5, 1, &[0, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0]);
    let process = sample.read(&[&sample.bytes[..], &huge].concat()).unwrap();
    assert_eq!((ids(&process).len(), process.damage().len()), (30, 1));
}

#[test]
fn a_file_of_nothing_but_sync_markers_is_one_piece_of_damage() {
    let process = Sample::new().read(&b"\xf1RT\x8b".repeat(1 << 18)).unwrap();
    assert_eq!(process.damage().iter().map(|damage| damage.bytes).collect::<Vec<_>>(), [1 << 20]);
}

#[test]
fn a_pipe_in_a_segments_place_is_refused_without_waiting() {
    let folder = TempDir::new().unwrap();
    let pipe = folder.path().join("host-1-0.0000.rtrace");
    assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
    assert!(Trace::open(folder.path()).unwrap_err().to_string().contains("not a regular file"));
}

proptest! {
    #[test]
    fn any_contents_under_sound_checksums_leave_the_real_records(
        block_type in prop_oneof![1..8u32, 15..24u32, Just(30)],
        count in 0..4u32,
        contents in proptest::collection::vec(prop_oneof![0..8u8, any::<u8>()], 0..100),
        packed: bool,
    ) {
        let sample = Sample::new();
        let added = block(block_type, count, &if packed { body(&contents) } else { contents });
        let process = sample.read(&[&sample.bytes[..], &added].concat()).unwrap();
        prop_assert!(ids(&process).starts_with(&(0..30).collect::<Vec<_>>()));
    }
}
