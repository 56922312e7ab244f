//! A trace of version 2, which every later release must read. Never remake it.
//!
//! The writer made it from invented records, so that it has every type of block, definition and
//! record. A tick is half a nanosecond, and the times below count from [`ORIGIN_NS`].
//!
//! | Part | Holds |
//! |---|---|
//! | Rank 0 | Every definition and kind of record, a recording window, a wait and losses. It exits. |
//! | Rank 1 | A flight recorder that has deleted a segment, and is killed after a heartbeat. |
//! | Rank 2 | A flight recorder on its second lap, which calls `_exit`. |
//! | Rank 3 | A flight recorder whose files have been deleted. |
//! | `snapshot/` | A part of rank 2. |
//! | `ring-folder/` | What rank 1 left in `/dev/shm`, compacted. |

use crate::*;
use ringtrace_trace::field::Value;
use ringtrace_trace::raw::KernelSum;
use ringtrace_trace::view::Dispatch;
use ringtrace_trace::{
    Detail, Followed, Follower, Heartbeat, Record, Status, UnfinishedCall, Update, View, Visitor,
    Wait, Window, code_objects,
};
use std::fs;
use std::os::unix::fs::DirBuilderExt;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2");
const ORIGIN_NS: u64 = 1_000_000_000;

fn rank(rank: usize) -> Process {
    Trace::open(FOLDER).unwrap().files()[rank].load().unwrap()
}

/// The values of these fields, separated by spaces.
macro_rules! show {
    ($of:expr => $($field:ident $(.$inner:ident)?),*) => {
        [$(format!("{:?}", $of.$field $(.unwrap().$inner)?)),*].join(" ")
    };
}

fn describe_kernel(it: &Dispatch<'_>) -> String {
    let ids = show!(it => name, range, index, stream, graph, graph_node, queue.id, agent.id);
    let sizes = show!(it => lds_bytes, scratch_bytes, grid, workgroup, signal_moved);
    format!("{ids} {sizes} at {} timed {}", it.submitted_ns - ORIGIN_NS, it.times.is_some())
}

fn describe_view(record: &Record<'_>) -> String {
    match record.view() {
        View::Call(it) => {
            format!("{} {:?}", show!(it => result, parent), Vec::from_iter(it.arguments()))
        }
        View::Submit(it) | View::Dispatch(it) => describe_kernel(&it),
        View::Counter(it) => {
            let instances = Vec::from_iter(it.instances());
            format!("{} {} {instances:?}", it.dispatch.index, show!(it => name, value))
        }
        View::ThreadTrace(it) => {
            let piece = show!(it => offset, total_bytes, shader_engine, buffer_full, data);
            format!("{} {piece}", it.dispatch.index)
        }
        View::CodeObject(it) => {
            show!(it => load, executable, base, size, delta, code_object.id, agent.id)
        }
        View::Copy(it) => {
            let ends = show!(it => source.id, source_address, destination.id, destination_address);
            let ids = show!(it => range, stream, graph, graph_node, engine);
            let sizes = show!(it => bytes, extent, by_kernel, continued);
            format!("{ends} {ids} {sizes} repaired {}", it.times.unwrap().repaired)
        }
        View::Allocation(it) => show!(it => address, bytes, range, agent.id, stream, is_free),
        View::Scratch(it) => show!(it => bytes, queue.id, agent.id, use_once, alternate),
        View::Migration(it) => {
            let pages = show!(it => address, bytes, dropped, error, agent.id);
            let source = it.source.map(|agent| agent.id);
            format!("{pages} {source:?} {}", show!(it => trigger, write, migrated, incomplete))
        }
        View::Marker(it) => {
            format!("{:?} {}", it.text(), show!(it => range, outer_range, truncated))
        }
        View::Communicator(it) => show!(it => communicator, comm_rank, comm_size),
        View::Collective(it) => {
            let group = show!(it => communicator, comm_rank, comm_size, sequence, peer);
            let data = show!(it => count, type_name, bytes);
            format!("{group} {data} {}", show!(it => range, stream, graph, graph_kernel))
        }
        View::Stream(it) => show!(it => handle, stream),
        View::Fault(it) => {
            let reason = it.reason.escape_ascii();
            format!("{} {reason}", show!(it => address, code, queue.id, agent.id))
        }
        View::ThreadName(it) => it.thread_name.escape_ascii().to_string(),
        _ => describe_fields(record),
    }
}

fn describe_fields(record: &Record<'_>) -> String {
    let describe = |(name, value): (&str, Value<'_>)| match value {
        Value::Agent(agent) => format!("{name}={}", agent.unwrap().name),
        Value::Text(text) => format!("{name}={}", text.escape_ascii()),
        number => format!("{name}={number:?}"),
    };
    Vec::from_iter(record.fields().map(describe)).join(" ")
}

/// Each line has the kind and operation; the thread and the correlation, external and stack ids;
/// the times; and the view.
const RECORDS: &str = r#"
CODE_OBJECT LOAD | 7 10 0 0 | 100-110 | 3 80 24576 8192 -16 1 2
MARKER_API roctxRangePushA | 7 11 0 0 | 200-200 | "step" 90 89 true
HSA_API hsa_init | 7 13 0 0 | 305-308 | None 12 []
EXTERNAL_CORRELATION PUSH | 7 30 500 0 | 400-400 |
KERNEL_SUBMIT SUBMIT | 7 31 500 1 | 500-500 | "_Z5alphaPi" 90 8 2 3 4 1 2 512 48 [640, 6, 4] [64, 3, 2] false at 500 timed false
KERNEL_DISPATCH COMPLETE | 7 31 500 1 | 600-800 | "_Z5alphaPi" 90 8 2 3 4 1 2 512 48 [640, 6, 4] [64, 3, 2] true at 500 timed true
COUNTER VALUE | 7 31 500 0 | 600-800 | 8 "WAVES" 3.5 [("SE=0", 1.5), ("SE=1", 2.0)]
THREAD_TRACE DATA | 7 31 500 0 | 600-800 | 8 64 67 5 true [1, 2, 3]
KERNEL_SUBMIT SUBMIT | 7 14 0 0 | 1000-1000 | "_Z5alphaPi" 90 9 2 3 4 1 2 512 48 [640, 6, 4] [64, 3, 2] false at 1000 timed false
MEMORY_COPY HOST_TO_DEVICE | 7 15 0 0 | 1100-1300 | 1 12288 2 28672 90 3 4 5 8 2048 Some([256, 4, 2]) true true repaired true
KERNEL_DISPATCH COMPLETE | 7 14 0 0 | 1000-1000 | "_Z5alphaPi" 90 9 2 3 4 1 2 512 48 [640, 6, 4] [64, 3, 2] false at 1000 timed false
MEMORY_ALLOCATION ALLOCATE | 7 12 0 1 | 310-390 | 28672 4096 90 2 3 false
HIP_API hipMalloc | 7 12 0 1 | 300-395 | Some(-2) 0 [("size", 4096)]
SCRATCH_MEMORY ALLOCATE | 7 16 0 0 | 1500-1550 | 16384 1 2 true true
PAGE_MIGRATION MIGRATE | 0 0 0 0 | 1600-1700 | 32768 12288 6 -12 2 Some(1) "PREFETCH" true true false
PAGE_MIGRATION PAGE_FAULT | 0 0 0 0 | 1750-1750 | 32768 0 0 0 2 None "" false false true
COMMUNICATOR JOIN | 7 17 0 0 | 1800-1800 | 4611686018427387909 1 4
COLLECTIVE AllReduce | 7 18 0 0 | 1900-1900 | 4611686018427387909 1 4 6 -1 100 "float32" 400 90 2 3 5
RCCL_API ncclAllReduce | 7 18 0 0 | 1900-1950 | Some(0) 0 []
STREAM DESTROY | 7 19 0 0 | 2000-2000 | 40960 2
FAULT QUEUE_ERROR | 7 20 0 0 | 2100-2100 | 45056 41 1 2 a bad packet
LOADER read | 7 21 0 0 | 2200-2250 | buffer=Address(36864) share=Float(0.25) items=Unsigned(12) step=Signed(-3) gpu=gfx90a tag=ab file=a.bin
MARKER_API roctxRangePop | 7 22 0 0 | 2300-2300 | "" 90 89 false
THREAD_NAME END | 7 0 0 0 | 2400-2400 | worker
"#;

#[test]
fn every_kind_of_record_has_its_values() {
    let process = rank(0);
    let mut expected = RECORDS.trim().lines();
    let check = |record: Record<'_>| {
        let kind = &process.catalog().kind(record.kind()).unwrap().name;
        let line = format!(
            "{kind} {} | {} {} {} {} | {}-{} | {}",
            record.operation_name(),
            record.thread(),
            record.correlation(),
            record.external_correlation(),
            record.stack().map_or(0, |stack| stack.id),
            record.times().start_ns - ORIGIN_NS,
            record.times().end_ns - ORIGIN_NS,
            describe_view(&record),
        );
        assert_eq!(Some(line.trim_end()), expected.next());
    };
    process.for_each(check).unwrap();
    assert_eq!((expected.next(), process.damage()), (None, vec![]));
}

#[test]
fn the_numbers_of_kinds_and_operations_have_kept_their_meaning() {
    let process = rank(0);
    for stored in process.catalog().kinds().filter(|info| !info.kind.is_custom()) {
        let mut entries = ringtrace_trace::kind::KINDS.iter();
        let today = entries.find(|entry| entry.kind == stored.kind).unwrap().info();
        assert_eq!(today.name, stored.name);
        // An API's functions are numbered anew in each trace, and the table has none.
        let is_api = today.operations.is_empty();
        assert!(is_api || today.operations.starts_with(&stored.operations), "{}", stored.name);
        assert!(stored.fields.iter().all(|field| today.fields.contains(field)), "{}", stored.name);
    }
    assert_eq!(process.catalog().kind(Kind::COLLECTIVE).unwrap().fields.len(), 12);
}

#[test]
fn every_type_of_definition_has_its_values() {
    let process = rank(0);
    let describe = |definition: &Definition| match definition {
        Definition::Kind(it) if it.kind.is_custom() => Some(show!(it => name, payload_bytes)),
        Definition::Agent(it) => {
            let numbers = show!(it => id, node, gpu_index, compute_units, wavefront_size);
            Some(format!("{numbers} {}", show!(it => name, product, simulated, topology)))
        }
        Definition::Queue(it) => Some(show!(it => id, agent, hsa_id, size)),
        Definition::CodeObject(it) => {
            Some(format!("{:x} {}", it.hash, show!(it => id, bytes, file)))
        }
        Definition::Kernel(it) => {
            let first = show!(it => id, name, kernarg_bytes, vgprs, accum_vgprs, sgprs);
            let later = show!(it => code_object, static_lds_bytes, static_scratch_bytes);
            Some(format!("{first} {later}"))
        }
        Definition::Counter(it) => {
            Some(show!(it => id, name, description, expression, instances, doubt))
        }
        Definition::Runtime(it) => Some(show!(it => name, detail)),
        Definition::Warning(text) => Some(text.clone()),
        Definition::Unavailable(it) => Some(show!(it => kind, reason)),
        Definition::Module(it) => {
            Some(show!(it => id, path, build_id, bytes, modified_ns, is_interpreter))
        }
        Definition::Frame(it) => Some(show!(it => id, module, address, function, file, line)),
        Definition::Stack(it) => Some(show!(it => id, frames, truncated)),
        _ => None,
    };
    let expected = [
        r#"1 0 None 0 0 "cpu" "" false """#,
        r#"2 3 Some(0) 104 64 "gfx90a" "Example GPU" true "simd_count 416\n""#,
        "1 2 5 1024",
        "39cf9a7e8a6b1ef3c4a2508486278472 1 26 None",
        r#"70000000000000009 2 4096 Some("file:///example/a.co")"#,
        r#"1 "_Z5alphaPi" 8 12 4 16 1 256 32"#,
        r#""LOADER" 24"#,
        r#"1 "WAVES" "Waves." "A+B" ["SE=0", "SE=1"] "it was shared""#,
        r#""HSA" "1.18""#,
        "an example of a warning",
        r#"Kind(7) "an old runtime""#,
        r#"1 "/example/python" [171, 205] 0 0 true"#,
        r#"2 "/example/lib.so" [] 8192 77 false"#,
        r#"1 2 4660 "" "" 0"#,
        r#"2 0 0 "step" "train.py" 21"#,
        "1 [1, 2] true",
    ];
    assert_eq!(Vec::from_iter(process.catalog().definitions(0).filter_map(describe)), expected);
    let elf = code_objects::read(FOLDER.as_ref(), process.catalog().code_object(1).unwrap());
    assert_eq!(elf.unwrap(), b"the bytes of a code object");
}

#[test]
fn a_process_has_its_description_clock_window_wait_and_losses() {
    let process = rank(0);
    let info = process.info();
    assert_eq!(
        show!(info => id, pid, parent_pid, rank, host, boot_id, run, launch, command),
        r#"160 100 99 Some(0) "example" "boot" "job 12" "launch-0" ["./job", "--steps=2"]"#
    );
    assert!(info.traced.starts_with("kernel,copy,"));
    assert_eq!(info.variable("JOB"), Some("twelve"));
    assert_eq!((process.status(), process.dropped(), process.lost()), (Status::Exited, 9, 4));
    let first = process.timeline().samples().next().unwrap();
    assert_eq!(
        show!(first => tick, boottime_ns, realtime_ns),
        "100 1000000050 1700000000000000050"
    );

    let window = Window {
        start_ns: ORIGIN_NS + 80,
        end_ns: Some(ORIGIN_NS + 3000),
        memory_ns: ORIGIN_NS + 90,
        memory: vec![(2, 65536)],
    };
    assert_eq!(process.windows(), Some(&[window][..]));
    let wait = Wait { start_ns: ORIGIN_NS + 2500, end_ns: ORIGIN_NS + 2600, thread: 7 };
    assert_eq!(Vec::from_iter(process.waits()), [wait]);

    let mut follower = Follower::new(FOLDER.as_ref(), u64::MAX, Some("launch-0"));
    follower.poll(|_, _| {}).unwrap();
    assert_eq!(Vec::from_iter(follower.processes().map(|it| it.is_dormant())), [true]);
}

#[test]
fn a_digest_stands_in_for_a_block_that_has_no_allocation() {
    #[derive(Default)]
    struct Seen {
        ids: Vec<u64>,
        sums: Vec<KernelSum>,
    }

    impl Visitor for Seen {
        fn record(&mut self, slots: &[Slot]) {
            self.ids.push(ringtrace_trace::raw::head(slots).correlation);
        }

        fn kernel_sum(&mut self, sum: KernelSum) {
            self.sums.push(sum);
        }
    }

    let process = rank(0);
    let mut seen = Seen::default();
    let chunk = &process.chunks()[0];
    process.chunk_reader().read(chunk, Detail::Digest, &mut seen).unwrap();
    assert_eq!(chunk.reach_ns(), (ORIGIN_NS + 100, ORIGIN_NS + 2400));
    // Of the first block, only the marker that opens a range. Then all of the second.
    assert_eq!((&seen.ids[..3], seen.ids.len()), (&[11, 14, 12][..], 15));

    // The kernel with index 9 ends in the second block, and its dispatch cancels this sum.
    let mut sums = ringtrace_trace::raw::KernelSums::default();
    sums.add(&kernel_record(Kind::KERNEL_SUBMIT, 1, 9));
    assert_eq!(seen.sums, sums.all());
}

#[test]
fn a_killed_flight_recorder_has_what_was_in_flight_its_heartbeat_and_its_rings() {
    let process = rank(1);
    assert_eq!(ids(&process), [1, 2, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!((process.status(), process.dropped()), (Status::Recovered, 1));
    assert_eq!((process.is_trimmed(), process.origin_ns()), (true, Some(ORIGIN_NS + 10)));
    let call = UnfinishedCall {
        thread: 8,
        kind: Kind::HIP_API,
        operation: 1,
        correlation: 3,
        seen_ns: ORIGIN_NS + 450,
    };
    let heartbeat =
        Heartbeat { at_ns: ORIGIN_NS + 550, next_ns: ORIGIN_NS + 2000, calls: vec![call] };
    assert_eq!((process.heartbeat(), process.damage()), (Some(&heartbeat), vec![]));
}

#[test]
fn a_segment_that_overwrites_itself_gives_both_laps_in_order_and_its_losses() {
    let process = rank(2);
    assert_eq!(ids(&process), [1, 2, 7, 8, 9]);
    assert_eq!((process.status(), process.damage()), (Status::Recovered, vec![]));
    assert_eq!((process.dropped(), process.lost()), (11, 6));
}

#[test]
fn a_follower_goes_on_into_the_second_lap() {
    let folder = tempfile::tempdir().unwrap();
    let [names, records] =
        ["0000", "0001"].map(|it| format!("example-102-00000000000000a2.{it}.rtrace"));
    fs::copy(Path::new(FOLDER).join(&names), folder.path().join(names)).unwrap();
    let whole = fs::read(Path::new(FOLDER).join(&records)).unwrap();
    let mut follower = Follower::new(folder.path(), u64::MAX, None);
    let mut poll = |bytes: &[u8]| {
        fs::write(folder.path().join(&records), bytes).unwrap();
        let mut ids = Vec::new();
        let visit = |_: &Followed, update: Update<'_>| {
            if let Update::Records(records) = update {
                ids.extend(records.map(|record| record.correlation()));
            }
        };
        follower.poll(visit).unwrap();
        ids
    };
    // The segment up to its loss block, as when it was new.
    assert_eq!(poll(&whole[..298]), [0; 0]);
    assert_eq!(poll(&whole), [7, 8, 9]);
}

#[test]
fn a_deleted_process_is_listed() {
    let process = rank(3);
    let Status::Deleted(deletion) = process.status() else { panic!("{:?}", process.status()) };
    assert_eq!((deletion.was_cut_short, deletion.unlisted), (true, 2));
    assert_eq!((process.info().pid, process.origin_ns()), (103, Some(ORIGIN_NS + 10)));
}

#[test]
fn a_snapshot_has_its_part_and_what_is_carried_into_it() {
    let process = only_process(&Path::new(FOLDER).join("snapshot"));
    assert_eq!((process.status(), ids(&process)), (Status::Snapshot, vec![1, 2, 9]));
}

/// Version 1 left the same files, but for the spill.
#[test]
fn the_files_that_a_killed_process_left_are_recovered() {
    let versions: [(u8, &[&str], u64); 2] =
        [(1, &["owner", "names", "1.ring"], 8), (2, &["owner", "names", "1.ring", "0.spill"], 6)];
    for (version, files, first_id) in versions {
        let folder = tempfile::tempdir().unwrap();
        let rings = folder.path().join("ringtrace-00000000000000a1");
        fs::DirBuilder::new().mode(0o700).create(&rings).unwrap();
        for name in files {
            fs::copy(Path::new(FOLDER).join("ring-folder").join(name), rings.join(name)).unwrap();
        }
        // Rings are recovered only on the host and in the boot that their trace names.
        let mut info = rank(1).info().clone();
        info.boot_id = ProcessInfo::current().boot_id;
        info.ring_folder = Some(rings.clone());
        let trace = folder.path().join("trace");
        Writer::create(&trace, info, &catalog::empty()).unwrap();
        let segment = files_in(&trace).remove(0);
        let mut bytes = fs::read(&segment).unwrap();
        bytes[8] = version;
        fs::write(segment, bytes).unwrap();

        let process = only_process(&trace);
        assert_eq!(ids(&process), Vec::from_iter(first_id..=10));
        assert_eq!((process.status(), process.dropped()), (Status::Recovered, 1));
        assert_eq!(Vec::from_iter(process.warnings()), ["the last name"]);
        assert!(!rings.exists());
    }
}
