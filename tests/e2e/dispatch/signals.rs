//! Kernels that bring the program's own completion signal.

use ringtrace_tests::{Finished, Ledger, Runtime, SoftGpu, on_each_runtime};

use super::{Kernel, Poller, Queues, assert_same, assert_times, kernels, record};

/// As in the program.
const ROUNDS: usize = 40;

/// Runs a scenario with and without the poller, and on both kinds of queue.
/// Up to `untimed` kernels may have no times, and
/// none may have wrong ones.
fn check(
    runtime: &Runtime,
    scenario: &str,
    untimed: usize,
) -> Vec<(Vec<Kernel>, Ledger, Finished)> {
    let program = runtime.program("dispatch_signals.c");
    let run = |(queues, poller): (Queues, Poller)| {
        let gpu = SoftGpu::new().kernel_ns(20_000).workgroup_ns(1_000).with_ledger();
        let (recording, finished) = record(&gpu, "kernel", &program, |command| {
            queues.set(poller.set(command)).arg(scenario)
        });
        let (traced, ledger) = (kernels(&recording), gpu.ledger());
        assert_eq!(
            (traced.len(), ledger.kernels().count()),
            (ROUNDS, ROUNDS),
            "{queues:?}, {poller:?}"
        );
        for truth in ledger.kernels() {
            assert_same(traced.iter().find(|kernel| kernel.grid == truth.grid).unwrap(), truth);
        }
        let without_times = traced.iter().filter(|kernel| kernel.times.is_none()).count();
        assert!(without_times <= untimed, "{without_times} untimed, {queues:?}, {poller:?}");
        assert_eq!(recording.report()["untimed"], without_times);
        (traced, ledger, finished)
    };
    [
        (Queues::Plain, Poller::Running),
        (Queues::Plain, Poller::Paused),
        (Queues::Intercept, Poller::Paused),
    ]
    .map(run)
    .into()
}

/// The same for a pattern that needs no packet added or changed.
fn check_in_place(runtime: &Runtime, scenario: &str) {
    for (traced, ..) in check(runtime, scenario, 0) {
        assert!(traced.iter().all(|kernel| !kernel.signal_moved));
    }
}

on_each_runtime! {
    fn a_signal_reset_at_once(runtime) {
        check_in_place(runtime, "reset_at_once");
    }

    fn a_signal_reused_by_a_kernel(runtime) {
        check_in_place(runtime, "reused_by_a_kernel");
    }

    fn a_signal_reused_by_a_barrier(runtime) {
        check_in_place(runtime, "reused_by_a_barrier");
    }

    fn a_signal_reused_by_a_copy(runtime) {
        check(runtime, "reused_by_a_copy", 0);
    }

    fn a_signal_destroyed_at_once(runtime) {
        check_in_place(runtime, "destroyed_at_once");
    }

    fn a_signal_preset_and_counted_down(runtime) {
        check(runtime, "preset_and_counted_down", 0);
    }

    fn a_signal_that_starts_at_two(runtime) {
        check(runtime, "initial_value_two", 0);
    }

    fn a_signal_raised_before_each_launch(runtime) {
        check(runtime, "add_on_one_queue", 1);
        check(runtime, "add_on_two_queues", 1);
    }

    fn a_signal_counted_below_zero(runtime) {
        check(runtime, "counted_below_zero", 1);
        check(runtime, "counted_below_zero_behind_a_barrier", 0);
    }

    fn kernels_are_timed_although_the_program_turns_profiling_off(runtime) {
        check_in_place(runtime, "turns_profiling_off");
    }

    fn the_program_gets_its_kernels_times_from_its_own_signal(runtime) {
        for (traced, ledger, finished) in check(runtime, "asks_for_its_times", 0) {
            assert_eq!(traced.iter().filter(|kernel| kernel.signal_moved).count(), ROUNDS / 2);
            for truth in ledger.kernels() {
                let told = finished.numbers(&format!("times {}", truth.grid[0] / 64));
                assert_times((told[0], told[1]), truth);
            }
        }
    }

    fn kernels_with_the_barrier_bit_complete_in_order(runtime) {
        for (traced, ..) in check(runtime, "completes_in_order", 0) {
            assert_eq!(traced.iter().filter(|kernel| kernel.signal_moved).count(), ROUNDS / 2);
        }
    }
}
