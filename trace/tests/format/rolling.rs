//! The flight recorder: what a cut keeps, and what it may delete.

use super::*;
use ringtrace_trace::{
    BlockEncoder, DiskQuota, RingFolder, Spill, Status, Unfinished, code_objects,
};

const LIMIT: u64 = 1_000_000;

/// A flight recorder, of a process that counts as dead once this is dropped.
fn recorder(folder: &Path, catalog: &Catalog, work: impl FnOnce(&mut Writer<'_>)) {
    let mut info = ProcessInfo::current();
    info.boot_id = "another".into();
    // Each segment repeats it, and the harness's arguments can be long.
    info.command.truncate(1);
    let quota = DiskQuota::new(folder, &info, LIMIT);
    let mut writer = Writer::create_in(folder, info, catalog, Some(&quota)).unwrap();
    for (tick, boottime_ns) in [(2, 1001), (2000, 2000)] {
        writer.add_clock_sample(ClockSample { tick, boottime_ns, realtime_ns: 0 });
    }
    work(&mut writer);
}

fn bytes_in(folder: &Path) -> u64 {
    let size = |file: &PathBuf| file.metadata().unwrap().len().next_multiple_of(4096);
    files_in(folder).iter().map(size).sum()
}

/// Writes about twice the limit, checking it after every write.
fn overfill(writer: &mut Writer<'_>, folder: &Path, first: u64) -> u64 {
    for start in (first..).step_by(4000).take(125) {
        writer.write(range(start, &calls(start..start + 4000))).unwrap();
        assert!(bytes_in(folder) <= LIMIT);
    }
    first + 500_000
}

#[test]
fn the_newest_records_are_kept_without_a_gap_and_a_reader_keeps_what_it_opened() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    recorder(folder.path(), &catalog, |writer| {
        let end = overfill(writer, folder.path(), 0);
        let opened = only_process(folder.path());
        overfill(writer, folder.path(), end);
        let kept = ids(&opened);
        assert!(kept[0] > 0 && kept == (kept[0]..end).collect::<Vec<_>>());
        assert!(opened.is_trimmed() && opened.damage().is_empty() && opened.dropped() == 0);
        assert!(opened.bytes() > LIMIT / 2);
    });
}

/// Fills a flight recorder, which dies with `backlog` more calls in its spill. Returns the ids of
/// those.
fn die_with_backlog(folder: &Path, shared_memory: &Path, backlog: u64) -> std::ops::Range<u64> {
    let catalog = small_catalog();
    let mut info = ProcessInfo::current();
    info.command.truncate(1);
    let rings = RingFolder::create(shared_memory, folder, &mut info).unwrap();
    let quota = DiskQuota::new(folder, &info, LIMIT);
    let mut writer = Writer::create_in(folder, info, &catalog, Some(&quota)).unwrap();
    let first = overfill(&mut writer, folder, 0);
    let mut encoder = BlockEncoder::default();
    encoder.add_records(range(first, &calls(first..first + backlog)));
    Spill::in_folder(rings.path(), u64::MAX).unwrap().push(encoder.blocks()).unwrap();

    // A child that another test is starting may hold the lock until its `exec`.
    let owner = std::fs::File::open(rings.path().join("owner")).unwrap();
    drop(rings);
    rustix::fs::flock(owner, rustix::fs::FlockOperation::LockShared).unwrap();
    first..first + backlog
}

#[test]
fn old_segments_make_way_for_a_backlog_but_the_newest_never_does() {
    // A call takes 2 bytes, so these are 40% and 120% of the limit.
    for (backlog, fits) in [(200_000, true), (600_000, false)] {
        let folder = tempfile::tempdir().unwrap();
        let shared_memory = tempfile::tempdir_in("/dev/shm").unwrap();
        let backlog = die_with_backlog(folder.path(), shared_memory.path(), backlog);
        only_process(folder.path());
        assert_eq!(bytes_in(folder.path()) <= LIMIT, fits);

        let process = only_process(folder.path());
        let kept = ids(&process);
        assert!(kept[0] < backlog.start && kept.iter().copied().eq(kept[0]..backlog.end));
        assert!(process.bytes() > LIMIT * 3 / 4 && process.damage().is_empty());
    }
}

#[test]
fn code_objects_take_at_most_half_of_the_quota() {
    let folder = tempfile::tempdir().unwrap();
    let quota = DiskQuota::new(folder.path(), &ProcessInfo::current(), LIMIT);
    let keep = |filling: u8| {
        let elf = [filling; 200_000];
        let object = catalog::CodeObject::of(&elf, "memory://1");
        let write = || code_objects::keep(folder.path(), &object, &elf);
        let refusal = quota.spend_on_code_object(object.bytes, write).err();
        assert_eq!(code_objects::is_kept(folder.path(), &object), refusal.is_none());
        refusal.map(|error| error.to_string())
    };
    let full = "code objects fill half of --max-size; raise it";
    assert_eq!([1, 2, 3].map(keep), [None, None, Some(full.into())]);
}

#[test]
fn a_cut_hides_no_unfinished_kernel_and_invents_none() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    let unfinished = || {
        let (process, mut unfinished) = (only_process(folder.path()), Unfinished::default());
        process.for_each(|record| unfinished.add(&record)).unwrap();
        let named =
            |it: ringtrace_trace::UnfinishedKernel| (it.index, it.name(process.catalog()).into());
        unfinished.into_list().into_iter().map(named).collect::<Vec<(u64, String)>>()
    };
    let (submit, finish) = (Kind::KERNEL_SUBMIT, Kind::KERNEL_DISPATCH);
    let write = |writer: &mut Writer<'_>, records: &[(Kind, u64)]| {
        let slots = records.iter().flat_map(|&(kind, index)| kernel_record(kind, 1, index));
        writer.write(range(0, &slots.collect::<Vec<_>>())).unwrap();
    };
    recorder(folder.path(), &catalog, |writer| {
        write(writer, &[(submit, 1), (submit, 2), (finish, 3), (submit, 4), (finish, 4)]);
        overfill(writer, folder.path(), 0);
        write(writer, &[(finish, 2), (submit, 3)]);
        assert_eq!(unfinished(), [(1, "one".into())]);
    });
}

#[test]
fn an_ended_flight_recorder_makes_way_but_no_other_file_does() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    let mut plain = writer(folder.path(), &catalog);
    plain.write(range(0, &calls(0..10))).and_then(|()| plain.finish()).unwrap();
    std::fs::write(folder.path().join("notes.txt"), [0; 100_000]).unwrap();
    let strangers = files_in(folder.path());
    for _ in 0..2 {
        recorder(folder.path(), &catalog, |writer| {
            overfill(writer, folder.path(), 0);
            writer.finish().unwrap();
        });
    }
    assert!(strangers.iter().all(|file| file.exists()));
    let trace = Trace::open(folder.path()).unwrap();
    let statuses: Vec<_> = trace.processes().map(|process| process.unwrap().status()).collect();
    let deleted = statuses.iter().filter(|status| matches!(status, Status::Deleted(_)));
    assert_eq!((statuses.len(), deleted.count()), (3, 1));
}

#[test]
fn every_deleted_process_is_listed_or_counted_and_the_first_keeps_the_origin() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    let processes =
        || Trace::open(folder.path()).unwrap().processes().map(Result::unwrap).collect::<Vec<_>>();
    let origin_ns = || processes().iter().filter_map(Process::origin_ns).min().unwrap();
    recorder(folder.path(), &catalog, |writer| writer.finish().unwrap());
    let (opened_before, first_ns) = (Trace::open(folder.path()).unwrap(), origin_ns());
    for _ in 1..200 {
        recorder(folder.path(), &catalog, |writer| writer.finish().unwrap());
    }
    let count = |process: &Process| match process.status() {
        Status::Deleted(deletion) => 1 + deletion.unlisted,
        _ => 1,
    };
    assert_eq!((processes().iter().map(count).sum::<u64>(), origin_ns()), (200, first_ns));
    assert!(processes().len() < 200 && bytes_in(folder.path()) <= LIMIT);
    assert!(matches!(opened_before.files()[0].load().unwrap().status(), Status::Deleted(_)));
}

#[test]
fn a_flight_recorder_without_its_names_is_damaged() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    recorder(folder.path(), &catalog, |writer| writer.finish().unwrap());
    let names = files_in(folder.path()).remove(0);
    std::fs::remove_file(&names).unwrap();
    assert_eq!(only_process(folder.path()).damage()[0].path, names);
}

#[test]
fn a_reader_holds_few_of_many_segments_open_and_still_keeps_them_all() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    recorder(folder.path(), &catalog, |writer| {
        writer.set_segment_bytes(1);
        (0..100).for_each(|id| writer.write(range(id, &calls(id..id + 1))).unwrap());
    });
    let process = only_process(folder.path());
    let open =
        files_in(Path::new("/proc/self/fd")).into_iter().filter_map(|fd| fd.read_link().ok());
    assert!(open.filter(|path| path.starts_with(folder.path())).count() < 40);
    std::fs::remove_dir_all(folder.path()).unwrap();
    assert_eq!(ids(&process), Vec::from_iter(0..100));
}

#[test]
fn what_cannot_fit_is_refused_and_counted() {
    let (folder, catalog) = (tempfile::tempdir().unwrap(), small_catalog());
    recorder(folder.path(), &catalog, |writer| {
        std::fs::write(folder.path().join("notes.txt"), [0; 900_000]).unwrap();
        let refusal = writer.write(range(0, &calls(0..50_000))).unwrap_err();
        assert!(refusal.to_string().contains("--max-size is too small"), "{refusal}");
        assert_eq!(only_process(folder.path()).lost(), 50_000);
    });
}
