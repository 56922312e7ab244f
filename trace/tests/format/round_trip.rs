//! What is written is what is read.

use crate::*;
use ringtrace_records::catalog::{Agent, Runtime};
use ringtrace_trace::{Category, Status, Unfinished, View};
use std::fs;
use std::os::fd::AsRawFd;
use tempfile::TempDir;

#[test]
fn records_come_back_with_their_names_times_and_drops() {
    let (folder, catalog, info) =
        (TempDir::new().unwrap(), small_catalog(), ProcessInfo::current());
    let mut writer = writer_for(folder.path(), info.clone(), &catalog);
    writer.write(RingRange { dropped: 3, ..range(0, &calls(1..3)) }).unwrap();
    writer.write(RingRange { dropped: 4, ..range(2, &[]) }).unwrap();
    writer.finish().unwrap();

    let process = only_process(folder.path());
    let mut seen = Vec::new();
    let describe = |record: ringtrace_trace::Record<'_>| {
        let times = record.times();
        seen.push(format!("{} {} {}", record.operation_name(), times.start_ns, times.end_ns));
    };
    process.for_each(describe).unwrap();
    assert_eq!(seen, ["hsa_second 1050 1065", "hsa_first 1100 1115"]);
    assert_eq!((process.status(), process.dropped(), process.info()), (Status::Exited, 7, &info));
    assert_eq!((process.time_range_ns(), process.damage()), (Some((1050, 1115)), vec![]));
    let mut blocks = process.blocks();
    let drops: Vec<_> =
        std::iter::from_fn(|| Some(blocks.next_block().unwrap()?.dropped)).collect();
    assert_eq!(drops, [3, 4]);
}

/// There are more blocks than are decoded ahead, so the decoder is left waiting to send one.
#[test]
fn a_visit_of_a_large_process_ends_at_its_first_error() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut writer = writer(folder.path(), &catalog);
    for first in (0..100_000).step_by(1000) {
        writer.write(range(first, &calls(first..first + 1000))).unwrap();
    }
    writer.finish().unwrap();

    let (process, mut visits) = (only_process(folder.path()), 0);
    let visited: Result<(), Box<dyn std::error::Error>> = process.blocks().try_for_each(|_| {
        visits += 1;
        Err("enough".into())
    });
    assert_eq!((visited.unwrap_err().to_string(), visits), ("enough".into(), 1));
    assert!(ids(&process).into_iter().eq(0..100_000));
}

#[test]
fn every_field_of_every_definition_comes_back() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let (mut agent, mut queue) = (Agent::default(), Queue::default());
    agent.topology = "simd_count 16\n".into();
    (agent.node, agent.gpu_index, agent.compute_units, agent.wavefront_size) = (2, Some(0), 4, 64);
    (agent.name, agent.product, agent.simulated) = ("gfx".into(), "é\n\"".into(), true);
    (queue.agent, queue.hsa_id, queue.size) = (1, u64::MAX, 64);
    let (mut kernel, mut runtime) = (Kernel::default(), Runtime::default());
    (kernel.static_lds_bytes, kernel.static_scratch_bytes) = (5, 6);
    (kernel.kernarg_bytes, kernel.vgprs, kernel.accum_vgprs, kernel.sgprs) = (1, 2, 3, 4);
    (runtime.name, runtime.detail) = ("HSA".into(), "1.1".into());
    let (mut kind, mut operation) = (KindInfo::default(), OperationInfo::named("read"));
    operation.recorded_arguments = vec!["bytes".into()];
    (kind.kind, kind.operations, kind.payload_bytes) = (Kind(200), vec![operation], 9);
    let mut counter = catalog::Counter::default();
    (counter.name, counter.description) = ("HITS".into(), "Hits.".into());
    (counter.expression, counter.instances) = ("A+B".into(), vec!["SE=0".into(), "SE=1".into()]);
    let mut object = catalog::CodeObject::of(b"code", "memory://1");
    (object.file, kernel.code_object) = (Some("file:///lib.so".into()), 1);
    let mut unavailable = catalog::Unavailable::default();
    (unavailable.kind, unavailable.reason) = (Kind::PAGE_MIGRATION, "an old driver".into());
    let entries = [
        Definition::CodeObject(object),
        Definition::Unavailable(unavailable),
        Definition::Counter(counter),
        Definition::Agent(agent),
        Definition::Queue(queue),
        Definition::Kernel(kernel),
        Definition::Runtime(runtime),
        Definition::Kind(kind),
        Definition::Warning("mind".into()),
    ];
    let many = (0..5000).map(|number| kernel_named(&format!("{number:0200}")));
    for entry in entries.into_iter().chain(many) {
        catalog::add(&catalog, entry);
    }
    writer(folder.path(), &catalog).finish().unwrap();

    let process = only_process(folder.path());
    assert!(process.catalog().definitions(0).eq(catalog.definitions(0)));
    assert!(process.is_simulated());
    assert_eq!(process.warnings().collect::<Vec<_>>(), ["mind"]);
}

#[test]
fn a_kind_that_nobody_knows_keeps_its_longest_payload() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let payload: Vec<u8> = (0..wire::MAX_PAYLOAD).map(|at| (at * at / 7) as u8).collect();
    let slots = record(Head::new(Kind(40_000), 9, 0xff00), &payload).repeat(200);
    writer(folder.path(), &catalog).write(range(0, &slots)).unwrap();
    let mut count = 0;
    let check = |record: ringtrace_trace::Record<'_>| {
        assert_eq!((record.kind(), record.payload()), (Kind(40_000), &payload[..]));
        count += 1;
    };
    only_process(folder.path()).for_each(check).unwrap();
    assert_eq!(count, 200);
}

#[test]
fn a_call_takes_at_most_eight_bytes_even_with_noisy_times_and_functions() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut state = 1u64;
    let mut random = |below: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % below
    };
    let mut end = 1 << 50;
    let call = |correlation| {
        let start = end + random(8000);
        end = start + random(8000);
        let head = Head::new(Kind::HSA_API, random(16) as u16, 0);
        record(Head { thread: 70_000, correlation, start, end, ..head }, &[0; 16])
    };
    let slots: Vec<_> = (0..100_000).flat_map(call).collect();
    writer(folder.path(), &catalog).write(range(0, &slots)).unwrap();
    let process = only_process(folder.path());
    assert_eq!(ids(&process).len(), 100_000);
    assert!(process.bytes() <= 800_000, "{} bytes", process.bytes());
}

#[test]
fn each_segment_can_be_read_without_the_earlier_ones() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut writer = writer(folder.path(), &catalog);
    writer.set_segment_bytes(1);
    for id in 0..4 {
        writer.write(range(id, &calls(id..id + 1))).unwrap();
    }
    assert_eq!(ids(&only_process(folder.path())), [0, 1, 2, 3]);

    let files = files_in(folder.path());
    fs::remove_file(&files[2]).unwrap();
    let damage = only_process(folder.path()).damage();
    assert_eq!(damage[0].to_string(), format!("{} is missing", files[2].display()));

    files[..2].iter().for_each(|file| fs::remove_file(file).unwrap());
    let (process, mut seen) = (only_process(folder.path()), Vec::new());
    process.for_each(|r| seen.push((r.operation_name().to_owned(), r.times().start_ns))).unwrap();
    assert_eq!(seen, [("hsa_second".into(), 1150)]);
    assert_eq!(Vec::from_iter(process.damage().into_iter().map(|it| it.path)), files[..1]);
}

#[test]
fn a_trace_that_is_still_being_written_reads_the_same_on_every_pass() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut writer = writer_for(folder.path(), ProcessInfo::current(), &catalog);
    writer.write(range(0, &calls(0..2))).unwrap();
    let early = only_process(folder.path());
    writer.write(range(2, &calls(2..4))).unwrap();
    assert_eq!((early.status(), ids(&early)), (Status::Running, vec![0, 1]));
    assert_eq!(ids(&only_process(folder.path())), [0, 1, 2, 3]);
}

#[test]
fn blocks_outside_a_time_range_are_skipped() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let mut writer = writer(folder.path(), &catalog);
    for first in [0, 10, 20] {
        writer.write(range(first, &calls(first..first + 10))).unwrap();
    }
    let process = only_process(folder.path());
    let mut blocks = process.blocks().overlapping(1600..=1700);
    let records = blocks.next_block().unwrap().unwrap().records();
    assert!(records.map(|record| record.correlation()).eq(10..20));
    assert!(blocks.next_block().unwrap().is_none());
}

#[test]
fn a_submission_without_its_dispatch_is_unfinished_whichever_comes_first() {
    let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
    let (submit, done) = (Kind::KERNEL_SUBMIT, Kind::KERNEL_DISPATCH);
    let order = [(submit, 0), (done, 0), (done, 1), (submit, 1), (submit, 2), (done, 3)];
    let slots: Vec<_> = order.iter().flat_map(|&(kind, at)| kernel_record(kind, 1, at)).collect();
    writer(folder.path(), &catalog).write(range(0, &slots)).unwrap();
    let (process, mut unfinished) = (only_process(folder.path()), Unfinished::default());
    process.for_each(|record| unfinished.add(&record)).unwrap();
    let list = unfinished.into_list();
    let list: Vec<_> = list.iter().map(|left| (left.index, left.name(process.catalog()))).collect();
    assert_eq!(list, [(2, "one")]);
}

#[test]
fn a_deleted_folder_is_made_again_with_the_names_and_a_count_of_the_loss() {
    let (parent, catalog) = (TempDir::new().unwrap(), small_catalog());
    let folder = parent.path().join("out");
    let mut writer = writer(&folder, &catalog);
    writer.write(range(0, &calls(0..5))).unwrap();
    fs::remove_dir_all(&folder).unwrap();
    writer.write(range(5, &kernel_record(Kind::KERNEL_SUBMIT, 1, 0))).unwrap();
    let process = only_process(&folder);
    assert_eq!((process.record_count(), process.lost(), process.dropped()), (1, 5, 5));
    process.for_each(|r| assert!(matches!(r.view(), View::Submit(k) if k.name == "one"))).unwrap();
}

#[test]
fn no_write_goes_to_a_file_that_has_taken_the_writers_descriptor() {
    let writes: [fn(&mut Writer<'_>) -> std::io::Result<()>; 4] = [
        |writer| writer.write_clock(),
        |writer| writer.write_definitions(),
        |writer| writer.write(range(0, &calls(0..1))),
        |writer| writer.finish(),
    ];
    for write in writes {
        let (folder, catalog) = (TempDir::new().unwrap(), small_catalog());
        let (mut writer, theirs) = (writer(folder.path(), &catalog), tempfile::tempfile().unwrap());
        let segment = files_in(folder.path())[0].canonicalize().unwrap();
        let mut links = files_in("/proc/self/fd".as_ref()).into_iter();
        let link = links.find(|link| link.read_link().is_ok_and(|to| to == segment)).unwrap();
        let number = link.file_name().unwrap().to_str().unwrap().parse().unwrap();
        // SAFETY: only the writer uses that descriptor, and it must expect this of a program.
        assert_eq!(unsafe { libc::dup3(theirs.as_raw_fd(), number, libc::O_CLOEXEC) }, number);
        write(&mut writer).unwrap();
        assert_eq!(theirs.metadata().unwrap().len(), 0);
        assert_eq!(only_process(folder.path()).timeline().samples().len(), 2);
    }
}

#[test]
fn a_list_of_categories_names_what_it_does_not_know() {
    let parse = |list| Category::parse_list(list).map(|chosen| Category::list(&chosen));
    assert_eq!(parse("hip, kernel,hip").unwrap(), "kernel,hip");
    assert_eq!(
        parse("all").unwrap(),
        "kernel,copy,alloc,scratch,migration,hsa,hip,marker,rccl,fault,stream,thread,tool"
    );
    assert!(parse("kernel,kernels").unwrap_err().to_string().contains("\"kernels\""));
    assert!(parse("").is_err());
}
