//! Allocations, scratch memory, the driver's events, and kinds that cannot be had.

use std::collections::BTreeMap;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, on_each_runtime, run};
use ringtrace_trace::View;

use super::place;

fn record(runtime: &Runtime, kinds: &str, scenario: &str) -> (Recording, Finished) {
    let program = runtime.program("events_memory.c");
    Recording::of(&SoftGpu::new().gpus(2), &["--trace", kinds], program, &[scenario])
}

fn allocations(recording: &Recording) -> Vec<String> {
    recording.collect(|record| {
        let View::Allocation(it) = record.view() else { return None };
        assert_eq!(it.is_free, record.operation_name().ends_with("FREE"));
        assert!(record.times().duration_ns() > 0);
        Some(format!("{} {} {} {}", record.operation_name(), place(it.agent), it.bytes, it.address))
    })
}

fn lines_with(output: &Finished, text: &str) -> Vec<String> {
    output.stderr.lines().filter(|line| line.contains(text)).map(String::from).collect()
}

on_each_runtime! {
    fn a_free_has_the_size_and_agent_of_its_allocation(runtime) {
        let (recording, output) = record(runtime, "alloc", "allocations");
        let blocks = ["cpu 1001", "gpu0 3145728", "gpu1 1003", "cpu 1004"];
        let addresses = output.numbers("addresses");
        let line = |operation, n: usize| format!("{operation} {} {}", blocks[n], addresses[n]);
        let expected = [[0, 1, 2, 3].map(|n| line("ALLOCATE", n)), [2, 3, 1, 0].map(|n| line("FREE", n))];
        assert_eq!(allocations(&recording), expected.concat());
        assert_eq!(recording.report()["records"]["alloc"], 8);
    }

    fn threads_that_reuse_addresses_keep_their_own_sizes(runtime) {
        let mut by_thread = BTreeMap::<_, Vec<_>>::new();
        record(runtime, "alloc", "racing").0.collect(|record| {
            let View::Allocation(it) = record.view() else { return None };
            by_thread.entry(record.thread()).or_default().push((it.is_free, it.bytes));
            None::<()>
        });
        let mut sequences: Vec<_> = by_thread.into_values().collect();
        sequences.sort();
        assert_eq!(sequences, [100, 101, 102, 103].map(|n| [(false, n), (true, n)].repeat(200)));
    }

    fn the_drivers_lines_are_joined_and_paired(runtime) {
        let (recording, output) = record(runtime, "migration", "driver_events");
        assert_eq!(output.numbers("taken"), [14]);
        let between = output.numbers("between");
        let mut events = recording.collect(|record| {
            let (View::Migration(it), times) = (record.view(), record.times()) else { return None };
            assert!(between[0] <= times.start_ns && times.end_ns <= between[1]);
            let facts = [(it.write, " write"), (it.migrated, " migrated"), (it.incomplete, " incomplete")];
            let facts: String = facts.iter().filter(|fact| fact.0).map(|fact| fact.1).collect();
            let text = format!(
                "{} {}>{} {:x}+{:x} {:?} error {} dropped {}{facts}",
                record.operation_name(), place(it.source), place(it.agent), it.address, it.bytes,
                it.trigger, it.error, it.dropped
            );
            Some((times.start_ns, text, times.duration_ns()))
        });
        events.sort();
        let expected = [
            (r#"MIGRATE cpu>gpu0 7f000000+200000 "GPU_FAULT" error 0 dropped 0"#, 2_000_000..u64::MAX),
            (r#"PAGE_FAULT none>gpu0 7f100000+0 "" error 0 dropped 0 write migrated"#, 2_000_000..u64::MAX),
            (r#"MIGRATE gpu0>gpu1 a000+1000 "PREFETCH" error -12 dropped 0"#, 1..u64::MAX),
            (r#"QUEUE_EVICTION none>gpu1 0+0 "TTM" error 0 dropped 0"#, 2_000_000..u64::MAX),
            (r#"UNMAP none>gpu1 b000+2000 "UNMAP_FROM_CPU" error 0 dropped 0"#, 0..1),
            (r#"DROPPED none>gpu1 0+0 "" error 0 dropped 17"#, 0..1),
            (r#"PAGE_FAULT none>gpu1 c000+0 "" error 0 dropped 0 incomplete"#, 0..1),
            (r#"QUEUE_EVICTION none>gpu1 0+0 "SUSPEND" error 0 dropped 0 incomplete"#, 0..1),
        ];
        assert_eq!(events.len(), expected.len(), "{events:#?}");
        for ((_, text, length), (wanted, lengths)) in events.iter().zip(expected) {
            assert_eq!((&**text, lengths.contains(length)), (wanted, true), "{length} ns");
        }
        assert_eq!(recording.report()["records"]["migration"], 8);
    }

    fn starts_that_never_end_are_all_recorded(runtime) {
        let mut pages = record(runtime, "migration", "endless_faults").0.collect(|record| {
            let View::Migration(it) = record.view() else { return None };
            it.incomplete.then_some(it.address / 4096)
        });
        pages.sort();
        assert_eq!(pages, (0..5000).collect::<Vec<_>>());
    }

    fn a_descriptor_that_the_program_has_taken_is_not_read(runtime) {
        record(runtime, "migration", "replaced");
    }

    fn the_driver_is_left_alone_unless_its_events_are_wanted(runtime) {
        assert_eq!(record(runtime, "kernel", "driver_events").1.numbers("taken"), [0]);
    }

    fn a_driver_without_the_events_is_named_if_they_were_asked_for(runtime) {
        let gpu = SoftGpu::new().gpus(2).set("DRIVER_MINOR", 9);
        let note = "ringtrace: migration could not be traced: the driver reports it only from KFD \
                    1.10 (Linux 6.0), and this is 1.9";
        for (options, notes) in [(&["--trace", "alloc,migration"][..], &[note][..]), (&[], &[])] {
            let program = runtime.program("events_memory.c");
            let (_, output) = Recording::of(&gpu, options, program, &["allocations"]);
            assert_eq!(lines_with(&output, "migration"), notes);
        }
    }

    fn scratch_is_named_once_where_it_is_missing_and_was_asked_for(runtime) {
        let note = "ringtrace: scratch could not be traced: the HSA runtime reports it only from \
                    ROCm 6.1";
        for (kinds, by_name) in [("kernel,scratch", true), ("all,scratch", true), ("all", false)] {
            let recording = Recording::new();
            let mut command = recording.command(&SoftGpu::new().gpus(2), &["--trace", kinds], "sh");
            command.args(["-c", r#""$0" scratch && "$0" scratch"#]);
            let output = run(command.arg(runtime.program("events_memory.c"))).succeeded();
            let is_missing = runtime.major() < 6;
            assert_eq!(lines_with(&output, "scratch"), vec![note; usize::from(by_name && is_missing)]);
            // ROCr 7 also reports the return of the first grant, as the second replaces it.
            let changes = if is_missing { 0 } else if runtime.major() == 6 { 10 } else { 12 };
            assert_eq!(recording.report()["records"]["scratch"], changes);
        }
    }
}

#[test]
fn scratch_is_granted_and_taken_back() {
    let Some(runtime) = Runtime::rocm6() else { return };
    let (recording, output) = record(&runtime, "scratch", "scratch");
    let changes = recording.collect(|record| {
        let View::Scratch(it) = record.view() else { return None };
        assert_eq!((place(it.agent), it.alternate), ("gpu1".into(), false));
        assert_eq!([it.queue.unwrap().hsa_id], output.numbers("queue")[..]);
        assert!(record.times().duration_ns() > 0);
        Some((record.operation_name().to_owned(), it.bytes, it.use_once))
    });
    // A grant is for every wave that the GPU can hold, which is 32 for each compute unit.
    let gpu = recording.process().catalog().agents().last().unwrap().clone();
    let lanes = u64::from(32 * gpu.compute_units * gpu.wavefront_size);
    let once = 16384 * lanes;
    let expected = [
        ("ALLOCATE", 2048 * lanes, false),
        ("ALLOCATE", once, true),
        ("FREE", once, true),
        ("ALLOCATE", once, true),
        ("FREE", once, true),
    ];
    assert_eq!(changes, expected.map(|(name, bytes, once)| (name.to_owned(), bytes, once)));
}

#[test]
fn a_virtual_memory_handle_has_its_size_when_released() {
    let Some(runtime) = Runtime::rocm6() else { return };
    let gpu = SoftGpu::new().gpus(2).set("DRIVER_MINOR", 15);
    let program = runtime.program("events_memory.c");
    let (recording, output) = Recording::of(&gpu, &["--trace", "alloc"], program, &["handles"]);
    let handle = output.numbers("handle")[0];
    let expected = ["VMEM_ALLOCATE", "VMEM_FREE"].map(|it| format!("{it} gpu1 4194304 {handle}"));
    assert_eq!(allocations(&recording), expected);
}
