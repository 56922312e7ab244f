//! The files that a killed process leaves, whole and damaged. The offsets here are the format's.

use crate::support::*;
use ringtrace_buffers::RingFileError::{Damaged, Unstarted, Version};
use ringtrace_buffers::ring::{Storage, ring};
use ringtrace_buffers::{Config, Policy, Records, RingFileError, RingImage, ThreadRings};
use std::fs;
use std::os::unix::process::ExitStatusExt;
use tempfile::tempdir;

fn recovered(image: &RingImage<'_>, position: u64) -> Vec<u64> {
    values(&Vec::from_iter(image.slots_from(position)))
}

#[test]
fn a_killed_process_leaves_every_whole_record_that_was_not_released() {
    if let Some(folder) = child_argument() {
        let rig = Rig::new(Config { folder: Some(folder), ..config(16, Policy::Discard) });
        let mut rings = ThreadRings::default();
        rig.write(&mut rings, 0..12);
        rings.write(&rig.buffer, 17, |_| unreachable!());
        rig.flushed();
        // Killed with one record in the consumer's hands, one past padding and one half written.
        rig.hold();
        rings.write(&rig.buffer, 2, |slots| fill(slots, 12));
        rig.buffer.flush(after(std::time::Duration::ZERO));
        eventually("the consumer has it", || rig.seen().values.len() == 13);
        rings.write(&rig.buffer, 3, |slots| fill(slots, 13));
        rings.write(&rig.buffer, 2, |slots| {
            fill(slots, 14);
            raise(libc::SIGKILL);
        });
    }
    let folder = tempdir().unwrap();
    let child = this_test_in_a_child(folder.path()).output().unwrap();
    assert_eq!(child.status.signal(), Some(libc::SIGKILL), "{child:?}");
    let bytes = fs::read(folder.path().join("1.ring")).unwrap();
    let image = RingImage::parse(&bytes).unwrap();
    assert_eq!((image.ring, image.read, image.write, image.dropped), (1, 12, 19, 1));
    assert_eq!(recovered(&image, 0), [12, 13]);
    assert_eq!(recovered(&image, 14), [13]);
    assert_eq!(recovered(&image, u64::MAX), []);
}

/// The file of a ring of 4 slots that holds this many records.
fn file_with(records: u64) -> Vec<u8> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("ring");
    let (mut producer, _) = ring(Storage::in_file(7, 4, &path).unwrap());
    (0..records).for_each(|value| assert!(producer.try_push(1, |slots| fill(slots, value))));
    fs::read(path).unwrap()
}

fn error(bytes: &[u8]) -> Option<RingFileError> {
    RingImage::parse(bytes).err()
}

#[test]
fn a_ring_that_never_held_a_record_is_unstarted() {
    let mut half_made = file_with(0);
    half_made[8..].fill(0);
    for bytes in [vec![], vec![0; 100], vec![0; 4096 + 256], half_made, file_with(0)] {
        assert_eq!(error(&bytes), Some(Unstarted));
    }
}

#[test]
fn a_file_of_the_wrong_length_is_damaged() {
    let mut bytes = file_with(3);
    for length in 1..bytes.len() {
        assert_eq!(error(&bytes[..length]), Some(Damaged), "cut to {length} bytes");
    }
    bytes.push(0);
    assert_eq!(error(&bytes), Some(Damaged));
}

#[test]
fn a_header_that_contradicts_itself_is_refused() {
    let cases: [(&str, usize, &[u8], RingFileError); 9] = [
        ("magic", 0, b"X", Damaged),
        ("version", 8, &2u32.to_ne_bytes(), Version(2)),
        ("no version", 8, &0u32.to_ne_bytes(), Damaged),
        ("no capacity", 12, &0u32.to_ne_bytes(), Damaged),
        ("odd capacity", 12, &3u32.to_ne_bytes(), Damaged),
        ("huge capacity", 12, &(1u32 << 31).to_ne_bytes(), Damaged),
        ("more than it holds", 128, &5u64.to_ne_bytes(), Damaged),
        ("huge write position", 128, &u64::MAX.to_ne_bytes(), Damaged),
        ("read past write", 256, &4u64.to_ne_bytes(), Damaged),
    ];
    for (what, at, patch, expected) in cases {
        let mut bytes = file_with(3);
        bytes[at..at + patch.len()].copy_from_slice(patch);
        assert_eq!(error(&bytes), Some(expected), "{what}");
    }
}

#[test]
fn another_version_is_named_even_if_its_positions_are_elsewhere() {
    let mut bytes = file_with(0);
    bytes[8..12].copy_from_slice(&2u32.to_ne_bytes());
    assert_eq!(error(&bytes), Some(Version(2)));
}

#[test]
fn no_flipped_bit_makes_reading_panic_or_run_on() {
    let mut bytes = file_with(3);
    for bit in 0..bytes.len() * 8 {
        bytes[bit / 8] ^= 1 << (bit % 8);
        if let Ok(image) = RingImage::parse(&bytes) {
            let slots = Vec::from_iter(image.slots_from(0).take(5));
            assert!(slots.len() <= 4 && Records::new(&slots).count() <= slots.len());
        }
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
}

#[test]
fn the_bytes_need_no_alignment() {
    let bytes = [vec![0], file_with(3)].concat();
    let image = RingImage::parse(&bytes[1..]).unwrap();
    assert_eq!((image.ring, recovered(&image, 0)), (7, vec![0, 1, 2]));
}
