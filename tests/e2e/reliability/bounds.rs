//! Memory stays flat, whatever the length of the run.

use super::*;
use ringtrace_tests::{count, on_each_runtime, spawn};

/// Small rings fill in the first tenth of even a short run.
fn long_run(runtime: &Runtime, scenario: &str, count: usize) -> Recording {
    let (program, options) =
        (runtime.program("reliability_bounds.c"), ["--trace=all", "--ring-kib=128"]);
    let recording = Recording::new();
    let running = spawn(
        recording.command(&quick_gpu(), &options, program).args([scenario, &count.to_string()]),
    );
    let finished = running.finish_within(Duration::from_secs(1800)).succeeded();
    let [early, late] = finished.numbers("kib")[..] else { panic!("{finished}") };
    assert!(late < early + 1024, "memory grew from {early} to {late} KiB");
    recording
}

on_each_runtime! {
    fn memory_is_flat_over_many_events(runtime) {
        let calls = count(2_000_000, 100_000_000);
        let recording = long_run(runtime, "events", calls);
        let process = recording.process();
        assert_eq!(sorted_counts(&process), [calls as u64]);
        assert!(process.bytes() <= 8 * calls as u64, "{} bytes", process.bytes());
    }

    fn memory_is_flat_over_many_short_lived_threads(runtime) {
        let threads = count(3000, 100_000);
        let recording = long_run(runtime, "threads", threads);
        let mut numbers = Vec::new();
        visit_numbered(&recording.process(), |_, number, _| numbers.push(number as usize));
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..threads));
        assert_eq!(recording.report()["records"]["kernel"], threads);
    }

    fn many_live_threads_lose_nothing(runtime) {
        let threads = count(100, 1000);
        let arguments = ["live_threads", &threads.to_string()];
        let (recording, _) = Recording::of(&quick_gpu(), EVERYTHING, trouble(runtime), &arguments);
        assert_eq!(sorted_counts(&recording.process()), vec![200; threads]);
    }
}
