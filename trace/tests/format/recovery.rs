//! The rings of a process that died.

use crate::*;
use ringtrace_buffers::ring::{Storage, ring};
use ringtrace_trace::{BlockEncoder, Expired, RingFolder, Spill, Status, sweep_rings};
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// A process in the middle of its work: calls 0 to 9 are in the trace, though not yet released
/// from the spill or the ring. Calls 10 to 12 are in both of those. Calls 13 to 19 and one drop are
/// only in the ring, and the name of a second kernel is not in the trace either.
struct Victim {
    trace: TempDir,
    shared_memory: TempDir,
    rings: PathBuf,
    life: Option<RingFolder>,
}

impl Victim {
    fn new() -> Self {
        let (trace, shared_memory) =
            (TempDir::new().unwrap(), TempDir::new_in("/dev/shm").unwrap());
        let (catalog, mut info) = (small_catalog(), ProcessInfo::current());
        // No live process has this PID.
        info.pid = u32::MAX;
        let mut life = RingFolder::create(shared_memory.path(), trace.path(), &mut info).unwrap();
        let (mut producer, _) =
            ring(Storage::in_file(1, 128, &life.path().join("1.ring")).unwrap());
        for slot in calls(0..20) {
            assert!(producer.try_push(1, |place| place[0] = slot));
        }
        producer.count_drop();
        let mut writer = writer_for(trace.path(), info, &catalog);
        let spill = Spill::in_folder(life.path(), 1 << 20).unwrap();
        let mut encoder = BlockEncoder::default();
        encoder.add_records(range(0, &calls(0..10)));
        writer.write_blocks(encoder.blocks()).unwrap();
        encoder.add_records(range(10, &calls(10..13)));
        spill.push(encoder.blocks()).unwrap();
        life.release_definitions(writer.definitions_written());
        catalog::add(&catalog, kernel_named("two"));
        life.keep_definitions(&catalog).unwrap();
        Self { rings: life.path().into(), life: Some(life), trace, shared_memory }
    }

    fn dead() -> Self {
        let victim = Self { life: None, ..Self::new() };
        // A child that another test is starting may hold the lock until its `exec`.
        let owner = fs::File::open(victim.rings.join("owner")).unwrap();
        // SAFETY: the descriptor is open.
        let locked = unsafe { libc::flock(owner.as_raw_fd(), libc::LOCK_SH) };
        assert_eq!(locked, 0);
        victim
    }
}

#[track_caller]
fn assert_recovered(folder: &Path) {
    let process = only_process(folder);
    assert_eq!(ids(&process), (0..20).collect::<Vec<_>>());
    assert_eq!((process.status(), process.dropped()), (Status::Recovered, 1));
    assert_eq!(process.catalog().kernel(2).unwrap().name, "two");
    assert_eq!(process.damage(), []);
}

#[test]
fn a_live_processs_rings_are_left_alone() {
    let victim = Victim::new();
    let process = only_process(victim.trace.path());
    assert_eq!((process.status(), ids(&process).len()), (Status::Running, 10));
    fs::remove_dir_all(victim.trace.path()).unwrap();
    sweep_rings(victim.shared_memory.path());
    assert!(victim.life.unwrap().has_ring(1));
}

#[test]
fn readers_that_race_each_see_every_record_once() {
    for _ in 0..20 {
        let victim = Victim::dead();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_recovered(victim.trace.path()));
            }
        });
        assert!(!victim.rings.exists());
        assert_eq!(files_in(victim.trace.path()).len(), 2);
        assert_recovered(victim.trace.path());
    }
}

#[test]
fn a_block_that_the_kill_tore_is_taken_from_the_spill() {
    let victim = Victim::dead();
    let file = fs::File::options().write(true).open(&files_in(victim.trace.path())[0]).unwrap();
    file.set_len(file.metadata().unwrap().len() - 5).unwrap();
    assert_recovered(victim.trace.path());
}

#[test]
fn where_the_trace_cannot_be_written_the_rings_are_read_and_kept() {
    let victim = Victim::dead();
    // Permissions would not stop root.
    let segment = files_in(victim.trace.path()).remove(0);
    fs::create_dir(segment.to_str().unwrap().replace("0000.rtrace", "rings.partial")).unwrap();
    let before = files_in(victim.trace.path());
    assert_recovered(victim.trace.path());
    assert_recovered(victim.trace.path());
    assert_eq!(files_in(victim.trace.path()), before);
}

#[test]
fn reading_a_copy_leaves_the_rings_for_the_original() {
    let (victim, copy) = (Victim::dead(), TempDir::new().unwrap());
    let segment = files_in(victim.trace.path()).remove(0);
    fs::copy(&segment, copy.path().join(segment.file_name().unwrap())).unwrap();
    assert_recovered(copy.path());
    assert_recovered(victim.trace.path());
    assert!(!victim.rings.exists());
}

#[test]
fn a_missing_or_damaged_ring_is_not_called_recovered() {
    type Harm = fn(&Path) -> std::io::Result<()>;
    let harms: [(Harm, usize); 4] = [
        (|rings| fs::remove_dir_all(rings), 10),
        (|rings| fs::remove_file(rings.join("1.ring")), 13),
        (|rings| fs::write(rings.join("1.ring"), [1; 5000]), 13),
        (|rings| fs::write(rings.join("0.spill"), [1; 5000]), 20),
    ];
    for (harm, records) in harms {
        let victim = Victim::dead();
        harm(&victim.rings).unwrap();
        let process = only_process(victim.trace.path());
        assert_eq!((process.status(), ids(&process).len()), (Status::TailMissing, records));
    }
}

#[test]
fn a_ring_with_an_impossible_length_or_position_is_not_called_recovered() {
    let (length_of_call_15, write_position) = (4096 + 15 * 64 + 4, 128);
    let harms = [(length_of_call_15, 0, 15), (length_of_call_15, 100, 15), (write_position, 5, 13)];
    for (at, value, records) in harms {
        let victim = Victim::dead();
        let ring = fs::File::options().write(true).open(victim.rings.join("1.ring")).unwrap();
        ring.write_all_at(&[value], at).unwrap();
        let process = only_process(victim.trace.path());
        assert_eq!(
            (process.status(), ids(&process)),
            (Status::TailMissing, (0..records).collect())
        );
    }
}

#[test]
fn a_later_releases_block_in_the_spill_is_kept() {
    let victim = Victim::dead();
    let later = damage::block(99, 5, b"later");
    let chunk = fs::File::create(victim.rings.join("1.spill")).unwrap();
    chunk.write_all_at(bytemuck::bytes_of(&[16, 16 + later.len() as u32]), 0).unwrap();
    chunk.write_all_at(&later, 16).unwrap();
    assert_recovered(victim.trace.path());
    let recovered = fs::read(&files_in(victim.trace.path())[1]).unwrap();
    assert!(recovered.windows(later.len()).any(|bytes| bytes == later));
}

#[test]
fn a_stray_file_has_no_ring_read_twice() {
    let victim = Victim::dead();
    for name in ["01.ring", "+1.ring", "1.unkept"] {
        fs::write(victim.rings.join(name), "").unwrap();
    }
    assert_recovered(victim.trace.path());
}

#[test]
fn a_sweep_recovers_rings_into_their_trace() {
    let victim = Victim::dead();
    assert_eq!(sweep_rings(victim.shared_memory.path()), []);
    assert!(!victim.rings.exists());
    assert_recovered(victim.trace.path());
}

#[test]
fn a_moved_trace_claims_its_rings_after_they_were_compacted() {
    let (victim, elsewhere) = (Victim::dead(), TempDir::new().unwrap());
    let bytes = || files_in(&victim.rings).iter().map(|it| it.metadata().unwrap().len()).sum();
    let before: u64 = bytes();
    fs::rename(victim.trace.path(), elsewhere.path()).unwrap();
    assert_eq!(sweep_rings(victim.shared_memory.path()), []);
    assert!(bytes() < before / 10, "{} of {before}", bytes());
    assert_recovered(elsewhere.path());
    assert!(!victim.rings.exists());
}

#[test]
fn unclaimed_rings_expire_after_a_week() {
    let victim = Victim::dead();
    fs::remove_dir_all(victim.trace.path()).unwrap();
    let sweep_after = |days: u64| {
        sweep_rings(victim.shared_memory.path());
        let marker = fs::File::open(victim.rings.join("compacted")).unwrap();
        marker.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400 + 60)).unwrap();
        sweep_rings(victim.shared_memory.path())
    };
    assert_eq!(sweep_after(6), []);
    assert_eq!(sweep_after(7), [Expired { trace: victim.trace.path().into(), for_age: true }]);
    assert!(!victim.rings.exists());
}

#[test]
fn a_link_in_the_ring_folders_place_is_followed_by_nobody() {
    let victim = Victim::dead();
    let elsewhere = victim.shared_memory.path().join("elsewhere");
    fs::rename(&victim.rings, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &victim.rings).unwrap();
    let before = files_in(&elsewhere);

    let process = only_process(victim.trace.path());
    assert_eq!(process.status(), Status::TailMissing);
    let (parent, mut info) = (victim.shared_memory.path(), process.info().clone());
    assert!(RingFolder::create(parent, victim.trace.path(), &mut info).is_err());
    fs::remove_dir_all(victim.trace.path()).unwrap();
    sweep_rings(parent);
    assert_eq!(files_in(&elsewhere), before);
}
