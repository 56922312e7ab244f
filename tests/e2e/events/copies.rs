//! Every copy is recorded once, with the times that the software GPU's ledger has.

use std::path::PathBuf;
use std::process::Command;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, count, on_each_runtime, run};
use ringtrace_trace::View;

use super::place;
use crate::dispatch::{Poller, device_times};

/// The runtime's fit of the two clocks, and the copy engine's steps between its two timestamps.
const SLACK_NS: u64 = 2_000;

#[derive(Debug)]
struct Copy {
    /// Such as `HOST_TO_DEVICE cpu gpu0 1000`.
    what: String,
    bytes: u64,
    addresses: [u64; 2],
    extent: Option<[u32; 3]>,
    engine: u32,
    submitted_ns: u64,
    times: Option<(u64, u64)>,
}

struct Outcome {
    copies: Vec<Copy>,
    gpu: SoftGpu,
    recording: Recording,
    output: Finished,
}

fn record(runtime: &Runtime, arguments: &[&str], environment: &[(&str, &str)]) -> Outcome {
    record_program(runtime.program("events_copies.c"), |command| {
        command.args(arguments).envs(environment.iter().copied())
    })
}

fn record_with(poller: Poller, runtime: &Runtime, arguments: &[&str]) -> Outcome {
    record_program(runtime.program("events_copies.c"), |command| {
        poller.set(command).args(arguments)
    })
}

fn record_program(program: PathBuf, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Outcome {
    let (gpu, recording) = (SoftGpu::new().gpus(2).with_ledger(), Recording::new());
    let mut command = recording.command(&gpu, &["--trace", "copy,kernel"], program);
    let output = run(prepare(&mut command)).succeeded();
    let mut copies = recording.collect(|record| {
        let View::Copy(copy) = record.view() else { return None };
        assert!(record.thread() != 0 && record.correlation() != 0);
        let (from, to) = (place(copy.source), place(copy.destination));
        Some(Copy {
            what: format!("{} {from} {to} {}", record.operation_name(), copy.bytes),
            bytes: copy.bytes,
            addresses: [copy.source_address, copy.destination_address],
            extent: copy.extent,
            engine: copy.engine,
            submitted_ns: copy.submitted_ns,
            times: copy.times.map(|_| device_times(&record)),
        })
    });
    copies.sort_by_key(|copy| copy.submitted_ns);
    Outcome { copies, gpu, recording, output }
}

impl Outcome {
    fn what(&self) -> Vec<&str> {
        self.copies.iter().map(|copy| &*copy.what).collect()
    }

    /// The copies have the sizes from `first` on, and each one's times are its own.
    #[track_caller]
    fn assert_sizes_and_times(&self, first: u64, count: usize) {
        let sizes: Vec<_> = self.copies.iter().map(|copy| copy.bytes).collect();
        assert_eq!(sizes, (first..).take(count).collect::<Vec<_>>(), "{}", self.output);
        self.assert_times(&self.copies);
    }

    /// Each holds the ledger's interval, and no other copy's.
    #[track_caller]
    fn assert_times(&self, copies: &[Copy]) {
        let ledger = self.gpu.ledger();
        let mut starts = Vec::new();
        for copy in copies {
            let (start, end) = copy.times.unwrap_or_else(|| panic!("untimed: {copy:?}"));
            let truth = ledger.copies().find(|packet| packet.bytes == copy.bytes).unwrap();
            let order = [copy.submitted_ns, start, truth.start.ns, truth.end.unwrap().ns, end];
            assert!(order.is_sorted_by(|a, b| *a <= b + SLACK_NS), "{order:?} of {copy:?}");
            starts.push((start, end));
        }
        // All wait for one another, so times that were shared or stale would overlap.
        assert!(starts.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.0 + SLACK_NS), "{starts:?}");
    }
}

on_each_runtime! {
    fn each_direction_has_its_agents_bytes_and_times(runtime) {
        for (scenario, sdma) in [("directions", "1"), ("directions", "0"), ("after_a_load", "0")] {
            let outcome = record(runtime, &[scenario], &[("HSA_ENABLE_SDMA", sdma)]);
            let expected = [
                "HOST_TO_DEVICE cpu gpu0 100004",
                "DEVICE_TO_DEVICE gpu0 gpu0 100003",
                "DEVICE_TO_HOST gpu0 cpu 100002",
                "HOST_TO_DEVICE cpu gpu1 100001",
                "HOST_TO_HOST cpu cpu 100000",
            ];
            assert_eq!(outcome.what(), expected);
            assert_eq!(outcome.copies[0].addresses[..], outcome.output.numbers("addresses"));
            assert!(outcome.copies.iter().all(|copy| copy.extent.is_none() && copy.engine == 0));
            outcome.assert_times(&outcome.copies[..4]);
            // The older runtime never times the host's own copies.
            assert_eq!(outcome.copies[4].times.is_some(), runtime.major() >= 6);
            assert_eq!(outcome.recording.report()["records"]["copy"], 5);
        }
    }

    fn a_rectangle_has_its_extent(runtime) {
        let outcome = record(runtime, &["rectangles"], &[]);
        let expected = [
            "HOST_TO_DEVICE cpu gpu0 960",
            "DEVICE_TO_DEVICE gpu0 gpu0 960",
            "DEVICE_TO_HOST gpu0 cpu 960",
        ];
        assert_eq!(outcome.what(), expected);
        assert!(outcome.copies.iter().all(|it| it.extent == Some([64, 5, 3]) && it.times.is_some()));
    }

    fn empty_and_refused_copies_leave_their_signals_alone(runtime) {
        record(runtime, &["empty_and_refused"], &[]).assert_sizes_and_times(1001, 2);
    }

    fn a_signal_may_be_reused_or_destroyed_at_once(runtime) {
        let copies = count(100, 5000);
        for name in ["reused", "destroyed", "mixed"] {
            let outcome = record_with(Poller::Paused, runtime, &[name, &copies.to_string()]);
            outcome.assert_sizes_and_times(1000, copies);
            let timed_in_place = outcome.recording.collect(|record| match record.view() {
                View::Dispatch(kernel) => Some(kernel.times.is_some() && !kernel.signal_moved),
                _ => None,
            });
            assert_eq!(timed_in_place, vec![true; if name == "mixed" { copies / 2 } else { 0 }]);
        }
    }

    fn every_copy_on_a_counting_signal_is_timed(runtime) {
        let copies = count(50, 2000);
        for name in ["preset", "added", "below_zero"] {
            for poller in [Poller::Paused, Poller::Running] {
                record_with(poller, runtime, &[name, &copies.to_string()])
                    .assert_sizes_and_times(1000, copies);
            }
        }
    }

    fn a_handler_of_the_programs_may_wait_for_counted_copies(runtime) {
        record(runtime, &["in_a_handler", "5"], &[]).assert_sizes_and_times(1000, 5);
    }

    fn the_program_gets_its_own_times_and_cannot_turn_ours_off(runtime) {
        let outcome = record(runtime, &["own_timing"], &[]);
        outcome.assert_sizes_and_times(1000, 4);
        for (label, place) in [("alone", 0), ("counting", 2)] {
            let (theirs, ours) = (outcome.output.numbers(label), outcome.copies[place].times.unwrap());
            let near = theirs[0].abs_diff(ours.0).max(theirs[1].abs_diff(ours.1)) < SLACK_NS;
            assert!(near, "{label}: {theirs:?} and {ours:?}");
        }
    }

    fn hips_copies_and_allocations_are_recorded(runtime) {
        let program = runtime.program("events_hip.hip");
        let (recording, output) = Recording::of(&SoftGpu::new(), &[], program, &[]);
        let device = output.numbers("device")[0];
        let mut events = recording.collect(|record| {
            let (bytes, ns) = match record.view() {
                View::Copy(it) => (it.bytes, it.times.map(|_| it.submitted_ns).expect("times")),
                View::Allocation(it) if it.address == device => (it.bytes, record.times().start_ns),
                _ => return None,
            };
            Some((ns, format!("{} {bytes}", record.operation_name())))
        });
        events.sort();
        let rounds = ["HOST_TO_DEVICE", "DEVICE_TO_HOST"].repeat(100);
        let expected = [&["ALLOCATE"][..], &rounds, &["FREE"]].concat();
        let expected: Vec<_> = expected.iter().map(|it| format!("{it} 3145728")).collect();
        assert_eq!(events.into_iter().map(|it| it.1).collect::<Vec<_>>(), expected);
    }

    fn copies_are_timed_again_after_a_restart(runtime) {
        record(runtime, &["restarted", "3"], &[]).assert_sizes_and_times(1000, 3);
    }
}

#[test]
fn a_copy_on_a_chosen_engine_names_it() {
    let Some(runtime) = Runtime::rocm6() else { return };
    let outcome = record(&runtime, &["on_engine"], &[]);
    assert_eq!(outcome.what(), ["HOST_TO_DEVICE cpu gpu0 5000", "DEVICE_TO_HOST gpu0 cpu 4000"]);
    assert_eq!([outcome.copies[0].engine, outcome.copies[1].engine], [1, 2]);
    outcome.assert_times(&outcome.copies);
}

/// No runtime at hand has the function, so a tool builds it from the real runtime's copies.
#[test]
fn each_operation_of_a_batch_is_a_copy() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let tool = runtime.program_with("newer_rocr.c", &["-shared"]);
    let tool = tool.to_str().unwrap();
    let record = |scenario| {
        let program = runtime.program("events_batch_copies.c");
        record_program(program, |command| command.args([scenario, tool]).env("HSA_TOOLS_LIB", tool))
    };
    for scenario in ["own_signals", "shared_signal"] {
        let outcome = record(scenario);
        outcome.assert_sizes_and_times(1000, 2);
        assert_eq!(outcome.recording.process().warnings().count(), 0, "{}", outcome.output);
    }

    let lists = record("lists");
    let expected = [
        "HOST_TO_DEVICE cpu gpu0 700",
        "HOST_TO_DEVICE cpu none 1000",
        "DEVICE_TO_HOST gpu0 cpu 700",
    ];
    assert_eq!(lists.what(), expected);
    assert!(lists.copies.iter().all(|copy| copy.times.is_some()));

    let unknown = record("unknown_form");
    unknown.assert_sizes_and_times(1000, 1);
    assert!(unknown.output.stderr.contains("batch_copy are not recorded"), "{}", unknown.output);
}
