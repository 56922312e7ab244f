//! Untidy exits neither crash nor hang.

use super::*;
use ringtrace_tests::{count, on_each_runtime};
use ringtrace_trace::{Unfinished, random_id};

/// Exits at a random moment, by a scenario of `reliability_exit.cpp`.
fn exit_by(runtime: &Runtime, scenario: &str) -> Recording {
    let arguments = [scenario, &(random_id() % 5000).to_string()];
    let program = runtime.program("reliability_exit.cpp");
    let (recording, finished) = Recording::of(&quick_gpu(), EVERYTHING, program, &arguments);
    assert_no_rings(&recording);
    let process = recording.process();
    assert_eq!(process.status(), Status::Exited, "{finished}");
    assert_eq!(process.warnings().collect::<Vec<_>>(), [""; 0], "{finished}");
    recording
}

on_each_runtime! {
    fn live_threads_held_kernels_and_destructors_do_not_upset_the_exit(runtime) {
        for _ in 0..count(20, 1000) {
            let recording = exit_by(runtime, "untidy");
            let process = recording.process();
            assert_eq!(sorted_counts(&process), [10, 30]);
            let mut unfinished = Unfinished::default();
            process.for_each(|record| unfinished.add(&record)).unwrap();
            assert_eq!(unfinished.into_list()[0].name(process.catalog()), "soft_gpu_gate");
        }
    }

    fn an_exit_from_a_signal_handler_that_interrupted_a_hook_is_clean(runtime) {
        for _ in 0..count(20, 200) {
            assert_eq!(sorted_counts(&exit_by(runtime, "exits_in_a_handler").process()).len(), 1);
        }
    }
}
