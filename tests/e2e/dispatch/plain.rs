//! What is particular to timing kernels on the program's own queue.

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, count, on_each_runtime, run};

use super::{Kernel, Poller, Queues, assert_same, kernels};
use crate::api::{libringtrace, linked};

struct Outcome {
    traced: Vec<Kernel>,
    /// How many kernels the GPU ran.
    ran: usize,
    warnings: Vec<String>,
    finished: Finished,
}

impl Outcome {
    /// Runs a scenario, and checks that each kernel in the trace is one that the GPU ran.
    fn of(
        runtime: &Runtime,
        scenario: &str,
        queues: Queues,
        poller: Poller,
        options: &[&str],
    ) -> Self {
        let gpu = SoftGpu::new().workgroup_ns(1_000).with_ledger();
        let recording = Recording::new();
        let mut command = recording.command(&gpu, options, runtime.program("dispatch_plain.c"));
        let finished = run(queues.set(poller.set(&mut command)).arg(scenario)).succeeded();
        assert_eq!(recording.report()["unfinished_count"], 0, "{finished}");
        let (traced, ledger) = (kernels(&recording), gpu.ledger());
        for kernel in &traced {
            let distance = |start: u64| start.abs_diff(kernel.times.map_or(0, |times| times.0));
            let alike = ledger.kernels().filter(|truth| truth.grid == kernel.grid);
            assert_same(kernel, alike.min_by_key(|truth| distance(truth.start.ns)).unwrap());
        }
        let warnings = recording.process().warnings().map(String::from).collect();
        Self { traced, ran: ledger.kernels().count(), warnings, finished }
    }

    fn plain(runtime: &Runtime, scenario: &str) -> Self {
        Self::of(runtime, scenario, Queues::Plain, Poller::Running, &[])
    }

    /// How many kernels ran, how many are in the trace, and how many of those have times.
    fn counts(&self) -> [usize; 3] {
        [self.ran, self.traced.len(), self.traced.iter().filter(|it| it.times.is_some()).count()]
    }

    #[track_caller]
    fn assert_whole(&self, total: usize) {
        assert_eq!((self.counts(), &self.warnings[..]), ([total; 3], &[][..]), "{}", self.finished);
    }

    #[track_caller]
    fn assert_warns(&self, words: &str) {
        assert!(self.warnings.iter().any(|text| text.contains(words)), "{}", self.finished);
    }
}

const REMEDY: &str = "RINGTRACE_QUEUES=intercept";

on_each_runtime! {
    fn a_program_may_ring_before_it_writes_the_header(runtime) {
        Outcome::plain(runtime, "rings_before_the_header").assert_whole(10);
    }

    fn a_cooperative_queue_is_traced_until_its_last_user_leaves(runtime) {
        Outcome::plain(runtime, "two_users_of_a_cooperative_queue").assert_whole(10);
    }

    fn a_counting_signal_is_never_seen_to_lag(runtime) {
        let scenario = "relies_on_a_later_signal";
        Outcome::of(runtime, scenario, Queues::Plain, Poller::Paused, &[]).assert_whole(100);
    }
}

#[test]
fn a_doorbell_may_have_the_wrong_value() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    Outcome::plain(runtime, "rings_one_too_high").assert_whole(10);
    Outcome::plain(runtime, "rings_too_low").assert_whole(10);
}

#[test]
fn a_producer_that_moves_the_index_itself_runs_and_is_counted() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let outcome = Outcome::plain(runtime, "moves_the_index_itself");
    assert_eq!(outcome.counts(), [10, 4, 4]);
    outcome.assert_warns(REMEDY);
    outcome.assert_warns("that a producer uses directly: 6");
    let scenario = "moves_the_index_itself";
    Outcome::of(runtime, scenario, Queues::Intercept, Poller::Running, &[]).assert_whole(10);
}

#[test]
fn a_producer_that_rings_the_hardware_itself_runs_and_is_counted() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let outcome = Outcome::plain(runtime, "rings_the_hardware");
    assert_eq!(outcome.ran, 10);
    outcome.assert_warns(&format!("that a producer uses directly: {}", 10 - outcome.traced.len()));
}

#[test]
fn no_signal_of_ours_stays_in_a_ring_that_is_filled_once() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    assert_eq!(Outcome::plain(runtime, "fills_its_ring_once").counts(), [256, 192, 192]);
}

#[test]
fn a_counting_signal_falls_although_the_program_does_not_look() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let scenario = "another_queue_waits_for_a_counter";
    Outcome::of(runtime, scenario, Queues::Plain, Poller::Paused, &[]).assert_whole(10);
}

#[test]
fn a_counting_signal_that_is_read_from_memory_is_left_alone() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let scenario = "reads_a_counter_from_memory";
    let outcome = Outcome::plain(runtime, scenario);
    assert_eq!(outcome.counts(), [10, 10, 0]);
    outcome.assert_warns(REMEDY);
    Outcome::of(runtime, scenario, Queues::Intercept, Poller::Running, &[]).assert_whole(10);
}

#[test]
fn a_kernel_from_before_the_start_lends_no_other_its_times() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let scenario = "shares_a_signal_across_a_start";
    let outcome = Outcome::of(runtime, scenario, Queues::Plain, Poller::Running, &["--paused"]);
    assert_eq!(outcome.counts(), [2, 1, 1]);
}

#[test]
fn an_unknown_kind_of_queue_is_named_and_the_default_is_used() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), &[], runtime.program("dispatch_plain.c"));
    let finished =
        run(command.env("RINGTRACE_QUEUES", "both").arg("rings_before_the_header")).succeeded();
    assert!(finished.stderr.contains("must be plain or intercept"), "{finished}");
    assert_eq!(kernels(&recording).len(), 10);
}

#[test]
fn hips_cooperative_launch_is_traced() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let program = runtime.program("soft_gpu_hip.hip");
    let (recording, _) = Recording::of(&SoftGpu::new(), &[], program, &["cooperative"]);
    let steps =
        kernels(&recording).into_iter().filter(|it| it.name == "step" && it.times.is_some());
    assert_eq!(steps.count(), 3);
    assert_eq!(recording.process().warnings().count(), 0);
}

#[test]
fn tracing_may_be_switched_while_eight_threads_launch() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(100);
    let mut command = gpu.command(linked(runtime, "dispatch_switches.c", &[]));
    command.env("HSA_TOOLS_LIB", libringtrace()).arg(count(200, 10_000).to_string());
    let finished = run(&mut command).succeeded();
    let [ran, timed, untimed] = finished.numbers("kernels")[..] else { panic!("{finished}") };
    println!("{timed} of {ran} kernels were timed");
    assert!(0 < timed && timed < ran && untimed == 0, "{finished}");
    assert_eq!(finished.stderr, "");
}
