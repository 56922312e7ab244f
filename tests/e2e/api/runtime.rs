//! The service on the real runtimes. The checks are in `api_runtime.c`.

use ringtrace_tests::{Finished, Runtime, SoftGpu, on_each_runtime, run};

use super::{libringtrace, linked};
use crate::dispatch::Poller;

/// Runs a scenario with the poller at work, and then with it paused.
#[track_caller]
fn passes(runtime: &Runtime, scenario: &str) -> [Finished; 2] {
    [Poller::Running, Poller::Paused].map(|poller| {
        let gpu = SoftGpu::new().kernel_ns(50_000).workgroup_ns(0);
        let mut command = gpu.command(linked(runtime, "api_runtime.c", &[]));
        poller.set(&mut command).env("HSA_TOOLS_LIB", libringtrace());
        run(command.arg(scenario)).succeeded()
    })
}

on_each_runtime! {
    fn callbacks_get_arguments_results_and_their_user_data(runtime) {
        passes(runtime, "callbacks");
    }

    fn each_tool_gets_only_its_operations(runtime) {
        passes(runtime, "filters");
    }

    fn external_ids_reach_kernels_that_finish_later(runtime) {
        passes(runtime, "external_ids");
    }

    fn external_ids_reach_copies_that_finish_later(runtime) {
        passes(runtime, "external_ids_of_copies");
    }

    fn flush_and_stop_take_in_finished_kernels_and_later_ones_are_counted(runtime) {
        passes(runtime, "flush_and_stop");
    }

    fn a_tool_that_joins_late_gets_a_kernel_with_its_name_and_times(runtime) {
        for finished in passes(runtime, "join_late") {
            assert!(finished.numbers("duration")[0].abs_diff(50_000) < 5_000, "{finished}");
        }
    }

    fn hsa_calls_in_a_synchronous_callback_neither_deadlock_nor_recurse(runtime) {
        passes(runtime, "inside_sync_callback");
    }

    fn hsa_calls_in_a_buffers_callback_neither_deadlock_nor_recurse(runtime) {
        passes(runtime, "inside_buffer_callback");
    }

    fn a_wait_in_a_buffers_callback_costs_a_lossless_buffer_no_kernel(runtime) {
        passes(runtime, "wait_in_buffer_callback");
    }
}
