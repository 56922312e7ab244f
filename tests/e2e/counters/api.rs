//! Choosing profiles through the C API, which is a thin layer over the Rust one.

use super::{PATIENCE, assert_ran_alone, with_runtimes_aqlprofile};
use crate::api::{libringtrace, linked};
use ringtrace_tests::{Finished, Runtime, SoftGpu, on_each_runtime, run};

fn scenario(runtime: &Runtime, gpu: &SoftGpu, name: &str) -> Finished {
    scenario_with(runtime, gpu, name, &[])
}

fn scenario_with(
    runtime: &Runtime,
    gpu: &SoftGpu,
    name: &str,
    variables: &[(&str, &str)],
) -> Finished {
    let command = gpu.command(linked(runtime, "counters_api.c", &[]));
    let mut command = with_runtimes_aqlprofile(runtime, command);
    command.env("HSA_TOOLS_LIB", libringtrace()).env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    command.envs(variables.iter().copied());
    run(command.env(PATIENCE, u32::MAX.to_string()).arg(name)).succeeded()
}

on_each_runtime! {
    fn each_kernel_gets_the_set_that_was_chosen_for_it_or_none(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), "choices");
        assert_eq!(finished.stdout, "alpha SQ_WAVES 11 [SE=0]6 [SE=1]5\nbeta TWICE 8 []8\n");
        assert_eq!(finished.stderr, "");
    }

    fn a_flush_brings_the_results_of_a_kernel_that_has_just_ended(runtime) {
        scenario(runtime, &SoftGpu::new(), "flush_after_signal");
    }

    fn a_choice_holds_after_profiling_is_switched_off(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        assert_eq!(
            scenario(runtime, &gpu, "switched_off").stdout,
            "soft_gpu_gate SQ_WAVES 6 [SE=0]3 [SE=1]3\nalpha SQ_WAVES 2 [SE=0]1 [SE=1]1\n"
        );
        assert_ran_alone(&gpu.ledger(), "soft_gpu_gate");
        assert_ran_alone(&gpu.ledger(), "alpha");
    }

    fn the_first_counted_kernel_waits_for_those_that_were_only_traced(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let finished = scenario(runtime, &gpu, "switched_on");
        assert_eq!(finished.stdout, "alpha SQ_WAVES 2 [SE=0]1 [SE=1]1\n");
        assert_ran_alone(&gpu.ledger(), "alpha");
    }

    fn nothing_is_allocated_for_a_dispatch(runtime) {
        // The runtime's pools use the heap too. The clock's samples and the signals need a few.
        let allocations = scenario(runtime, &SoftGpu::new(), "steady").numbers("allocations")[0];
        assert!(allocations < 250, "{allocations} allocations for 500 kernels");
    }

    fn a_bad_profile_is_explained_and_its_kernels_still_run(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let finished = scenario(runtime, &gpu, "errors");
        assert_eq!(finished.stdout, "alpha SQ_WAVES 2 [SE=0]1 [SE=1]1\n");
        assert!(finished.stderr.contains("not measured: gfx90a has no counter \"SQ_WAVS\""));
        assert_eq!(gpu.ledger().named("beta").count(), 1);
    }

    fn a_full_gpu_is_an_error_and_a_release_gives_the_memory_back(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), "out_of_memory");
        assert_eq!(finished.stdout, "beta engine 1 full 0\nalpha SQ_WAVES 2 [SE=0]1 [SE=1]1\n");
    }
}

#[test]
fn kernels_of_a_queue_from_before_the_first_profile_run_and_are_counted() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let old_queue = ("OLD_QUEUE", "1");
    let finished = scenario_with(runtime, &SoftGpu::new(), "asked_too_late", &[old_queue]);
    assert_eq!(finished.stdout, "alpha SQ_WAVES 2 [SE=0]1 [SE=1]1\n");
    for words in ["RINGTRACE_QUEUES=intercept", "not measured, on plain queues: 3"] {
        assert!(finished.stderr.contains(words), "{finished}");
    }
    let remedy = [old_queue, ("RINGTRACE_QUEUES", "intercept")];
    let finished = scenario_with(runtime, &SoftGpu::new(), "asked_too_late", &remedy);
    assert_eq!((finished.stdout.lines().count(), &*finished.stderr), (4, ""));
}

#[test]
fn counters_that_such_a_queue_has_disturbed_are_dropped() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let finished = scenario_with(runtime, &SoftGpu::new(), "disturbed", &[("OLD_QUEUE", "1")]);
    assert!(finished.stdout.is_empty() && finished.stderr.contains("are dropped"), "{finished}");
}
