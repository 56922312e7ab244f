//! Signal handlers, other tools, a second copy of us, and the dynamic loader.

use super::*;
use ringtrace_tests::{Finished, count, library, on_each_runtime};

fn with_plugin(
    runtime: &Runtime,
    options: &[&str],
    scenario: &str,
    count: usize,
) -> (Recording, Finished) {
    let plugin = runtime.program_with("reliability_plugin.c", &["-shared"]);
    let arguments = [scenario, &count.to_string(), plugin.to_str().unwrap()];
    Recording::of(&quick_gpu(), options, trouble(runtime), &arguments)
}

#[track_caller]
fn assert_eleven_alphas(recording: &Recording) {
    let report = recording.report();
    assert_eq!(report["records"]["kernel"], 11);
    assert_eq!((&report["kernels"][0]["name"], &report["untimed"]), (&"alpha".into(), &0.into()));
}

on_each_runtime! {
    fn a_call_from_a_signal_handler_is_recorded_or_counted(runtime) {
        let arguments = ["signal_handler", &count(2000, 50_000).to_string()];
        let (recording, finished) = Recording::of(&quick_gpu(), &["--trace=hsa"], trouble(runtime), &arguments);
        let [calls, handlers] = finished.numbers("calls")[..] else { panic!("{finished}") };
        let (process, mut from_handlers) = (recording.process(), 0);
        let each = |record: ringtrace_trace::Record| {
            from_handlers += u64::from(record.operation_name() == "hsa_signal_exchange_scacquire");
        };
        process.for_each(each).unwrap();
        assert_eq!((numbered_count(&process), from_handlers + process.dropped()), (calls, handlers));
        assert_says(&finished.stderr, "a call interrupted a hook");
    }

    fn another_tool_works_before_or_after_us(runtime) {
        let tool = runtime.program_with("reliability_tool.cpp", &["-shared"]);
        for order in ["$TOOL $HSA_TOOLS_LIB", "$HSA_TOOLS_LIB $TOOL"] {
            let recording = Recording::new();
            let mut launch = recording.command(&quick_gpu(), EVERYTHING, "sh");
            let script = format!("HSA_TOOLS_LIB=\"{order}\" exec \"$0\" eleven_kernels");
            let finished = run(launch.args(["-c", &script]).arg(trouble(runtime)).env("TOOL", &tool)).succeeded();
            assert_eq!(finished.numbers("tool"), [11, 1], "{order}: {finished}");
            assert_eleven_alphas(&recording);
        }
    }

    fn a_second_copy_of_the_recorder_stands_down(runtime) {
        let recording = Recording::new();
        let copy = recording.scratch("libringtrace-copy.so");
        std::fs::copy(library("ringtrace-capi"), &copy).unwrap();
        let mut launch = recording.command(&quick_gpu(), EVERYTHING, trouble(runtime));
        let finished = run(launch.arg("eleven_kernels").env("HSA_TOOLS_LIB", copy)).succeeded();
        assert_eleven_alphas(&recording);
        assert_says(&finished.stderr, "another copy of libringtrace.so");
    }

    fn module_loads_may_race_dlopen(runtime) {
        let loads = count(100, 5000);
        let (recording, finished) = with_plugin(runtime, EVERYTHING, "loads_race_dlopen", loads);
        let report = recording.report();
        assert_eq!(report["records"]["kernel"], loads as u64 + finished.numbers("opened")[0]);
        assert_eq!(report["kernels"].as_array().unwrap().len(), loads + 1);
    }

    fn no_hook_or_thread_of_ours_needs_the_loaders_lock(runtime) {
        let (recording, _) = with_plugin(runtime, EVERYTHING, "all_in_a_constructor", 100_000);
        assert_eq!(sorted_counts(&recording.process()), [100_000]);
        assert_eq!(recording.report()["records"]["kernel"], 10);
    }

    fn nor_does_a_filter_of_kernels(runtime) {
        let options = ["--pmc", "SQ_WAVES", "--kernel-regex", r"^gamma\(int"];
        let (recording, _) = with_plugin(runtime, &options, "filter_in_a_constructor", 1);
        let measured = recording.collect(|record| match record.view() {
            View::Counter(it) => Some(it.dispatch.name.to_owned()),
            _ => None,
        });
        assert_eq!(measured, ["_Z5gammaPi"]);
    }
}
