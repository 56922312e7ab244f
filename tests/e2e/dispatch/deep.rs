//! A host that runs far ahead of the GPU, so that its queue is full and wraps around.

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, count, on_each_runtime, run};

use super::{Queues, kernels};

/// More than HIP's ring of 16,384 holds, twice over.
const HIP_KERNELS: usize = 36_000;
const BATCHED_KERNELS: usize = 9_000;

#[derive(Clone, Copy)]
enum Mode {
    Traced,
    Dormant,
    Intercepted,
    InterceptedAndDormant,
    Counters,
}

impl Mode {
    fn queues(self) -> Queues {
        match self {
            Self::Intercepted | Self::InterceptedAndDormant => Queues::Intercept,
            // Counters choose intercept queues by themselves.
            Self::Traced | Self::Dormant | Self::Counters => Queues::Plain,
        }
    }

    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Traced | Self::Intercepted => &[],
            Self::Dormant | Self::InterceptedAndDormant => &["--paused"],
            Self::Counters => &["--pmc", "SQ_WAVES"],
        }
    }
}

/// Runs a pattern to its end, and checks that the GPU ran every kernel and the trace has them all.
fn run_once(
    runtime: &Runtime,
    source: &str,
    pattern: &str,
    total: usize,
    mode: Mode,
) -> (Recording, Finished) {
    // Counters slow the GPU down by themselves.
    let kernel_ns = if matches!(mode, Mode::Counters) { 0 } else { 10_000 };
    let gpu = SoftGpu::new().kernel_ns(kernel_ns).with_ledger();
    let arguments = [pattern, &total.to_string()];
    let recording = Recording::new();
    let mut command = recording.command(&gpu, mode.options(), runtime.program(source));
    let finished = run(mode.queues().set(&mut command).args(arguments)).succeeded();
    assert_eq!(gpu.ledger().named("alpha").count(), total);
    let traced = kernels(&recording);
    if matches!(mode, Mode::Dormant | Mode::InterceptedAndDormant) {
        assert_eq!(traced.len(), 0, "{finished}");
    } else {
        let whole =
            traced.iter().filter(|it| it.name == "alpha" && it.times.is_some() && it.thread != 0);
        assert_eq!(whole.count(), total, "{finished}");
    }
    (recording, finished)
}

/// A full intercept queue can crash ROCr 7.2, but does so only in some runs.
fn runs(runtime: &Runtime) -> usize {
    if runtime.major() >= 7 { count(1, 100) } else { 1 }
}

fn hip_runs_ahead(runtime: &Runtime, pattern: &str, mode: Mode) {
    // Each kernel takes eight of the hardware's slots with counters, so fewer fill and wrap its ring.
    let total = if matches!(mode, Mode::Counters) { HIP_KERNELS / 2 } else { HIP_KERNELS };
    for _ in 0..runs(runtime) {
        run_once(runtime, "dispatch_deep.hip", pattern, total, mode);
    }
}

fn threads_write_batches(runtime: &Runtime, mode: Mode) {
    for _ in 0..runs(runtime) {
        let (recording, finished) =
            run_once(runtime, "dispatch_deep.c", "batches", BATCHED_KERNELS, mode);
        let threads = [1, 2, 3, 4].map(|number| finished.numbers(&format!("thread {number}"))[0]);
        for kernel in kernels(&recording) {
            assert_eq!(u64::from(kernel.thread), threads[kernel.grid[1] as usize - 1]);
        }
    }
}

on_each_runtime! {
    fn launches_traced(runtime) { hip_runs_ahead(runtime, "launches", Mode::Traced) }
    fn launches_dormant(runtime) { hip_runs_ahead(runtime, "launches", Mode::Dormant) }
    fn launches_with_counters(runtime) { hip_runs_ahead(runtime, "launches", Mode::Counters) }

    fn replays_traced(runtime) { hip_runs_ahead(runtime, "replays", Mode::Traced) }
    fn replays_dormant(runtime) { hip_runs_ahead(runtime, "replays", Mode::Dormant) }
    fn replays_intercepted_and_dormant(runtime) { hip_runs_ahead(runtime, "replays", Mode::InterceptedAndDormant) }
    fn replays_with_counters(runtime) { hip_runs_ahead(runtime, "replays", Mode::Counters) }

    fn batches_traced(runtime) { threads_write_batches(runtime, Mode::Traced) }
    fn batches_dormant(runtime) { threads_write_batches(runtime, Mode::Dormant) }
    fn batches_intercepted(runtime) { threads_write_batches(runtime, Mode::Intercepted) }
    fn batches_with_counters(runtime) { threads_write_batches(runtime, Mode::Counters) }

    /// HIP picks a stream's queue by this depth.
    fn the_indices_show_the_true_depth_of_a_queue(runtime) {
        for mode in [Mode::Traced, Mode::Intercepted, Mode::InterceptedAndDormant] {
            let (_, finished) = run_once(runtime, "dispatch_deep.c", "depth", 500, mode);
            // The GPU may or may not have taken the barrier before them.
            assert!([500, 501].contains(&finished.numbers("waiting")[0]), "{finished}");
        }
    }
}
