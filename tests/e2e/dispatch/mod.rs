//! Kernel records against the software GPU's ledger.

mod deep;
mod load;
mod plain;
mod queues;
mod signals;

use std::path::PathBuf;
use std::process::Command;

use ringtrace_tests::{
    Finished, Ledger, Packet, Recording, Runtime, Server, SoftGpu, on_each_runtime, run,
};
use ringtrace_trace::View;

use crate::windows::{eventually, threads_named};

/// How far the runtime's fit of the GPU's clock to the host's may be from the truth.
const CLOCK_ERROR_NS: u64 = 5_000;

/// A finished kernel, as the trace has it.
#[derive(Clone, Debug)]
struct Kernel {
    name: String,
    queue: u32,
    hsa_queue_id: u64,
    index: u64,
    thread: u32,
    correlation: u64,
    grid: [u32; 3],
    submitted_ns: u64,
    /// Before any repair.
    times: Option<(u64, u64)>,
    signal_moved: bool,
}

/// The start and end of a timed kernel or copy as the device gave them, before any repair.
pub(crate) fn device_times(record: &ringtrace_trace::Record<'_>) -> (u64, u64) {
    let (head, _) = ringtrace_records::parts_of(record);
    (head.start, head.end)
}

/// The finished kernels, queue by queue in the order of their launch.
fn kernels(recording: &Recording) -> Vec<Kernel> {
    let mut kernels = recording.collect(|record| {
        let View::Dispatch(kernel) = record.view() else { return None };
        let queue = kernel.queue.unwrap();
        assert!(kernel.times.is_none_or(|times| kernel.submitted_ns <= times.start_ns));
        Some(Kernel {
            name: kernel.name.into(),
            queue: queue.id,
            hsa_queue_id: queue.hsa_id,
            index: kernel.index,
            thread: record.thread(),
            correlation: record.correlation(),
            grid: kernel.grid,
            submitted_ns: kernel.submitted_ns,
            times: kernel.times.map(|_| device_times(&record)),
            signal_moved: kernel.signal_moved,
        })
    });
    kernels.sort_by_key(|kernel| (kernel.queue, kernel.index));
    kernels
}

/// Asserts that `times` are those at which `truth` ran.
#[track_caller]
fn assert_times((start, end): (u64, u64), truth: &Packet) {
    let true_end = truth.end.unwrap().ns;
    let true_length = true_end - truth.start.ns;
    // The software GPU's tick is 10 ns, and the runtime's estimate of it is rough at first.
    let agrees = start.abs_diff(truth.start.ns) <= CLOCK_ERROR_NS
        && (end - start).abs_diff(true_length) <= 20 + true_length / 500;
    assert!(agrees, "{start}..{end} for {truth:?}");
}

/// Asserts that `kernel` is `truth`, with its times if it has any.
#[track_caller]
fn assert_same(kernel: &Kernel, truth: &Packet) {
    assert_eq!((kernel.name.as_str(), kernel.grid), (&*truth.name, truth.grid), "{kernel:?}");
    assert!(kernel.submitted_ns <= truth.start.ns + CLOCK_ERROR_NS, "{kernel:?} for {truth:?}");
    kernel.times.into_iter().for_each(|times| assert_times(times, truth));
}

/// Asserts that each kernel in the trace is one that ran at its time. Returns how many there are.
#[track_caller]
pub(crate) fn assert_each_kernel_ran(recording: &Recording, ledger: &Ledger) -> usize {
    let mut ran: Vec<_> = ledger.kernels().collect();
    ran.sort_by_key(|truth| truth.start.ns);
    let traced = kernels(recording);
    for kernel in &traced {
        let (start, _) = kernel.times.expect("every kernel is timed");
        let near = &ran[ran.partition_point(|truth| truth.start.ns + CLOCK_ERROR_NS < start)..];
        let near = near.iter().take_while(|truth| truth.start.ns <= start + CLOCK_ERROR_NS);
        let truth = near.filter(|truth| *truth.name == kernel.name && truth.grid == kernel.grid);
        let truth = truth.min_by_key(|truth| truth.start.ns.abs_diff(start));
        assert_same(kernel, truth.unwrap_or_else(|| panic!("{kernel:?} did not run then")));
    }
    traced.len()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Poller {
    Running,
    Paused,
}

/// The two ways in which ringtrace sees a queue's packets.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Queues {
    Plain,
    Intercept,
}

impl Queues {
    pub(crate) fn set(self, command: &mut Command) -> &mut Command {
        match self {
            Self::Plain => command.env_remove("RINGTRACE_QUEUES"),
            Self::Intercept => command.env("RINGTRACE_QUEUES", "intercept"),
        }
    }
}

/// Records `program`, which must succeed, lose nothing and leave nothing unfinished.
#[track_caller]
fn record(
    gpu: &SoftGpu,
    kinds: &str,
    program: &std::path::Path,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> (Recording, Finished) {
    let recording = Recording::new();
    let finished =
        run(prepare(&mut recording.command(gpu, &["--trace", kinds], program))).succeeded();
    let report = recording.report();
    let losses = (&report["complete"], &report["dropped"], &report["unfinished_count"]);
    assert_eq!(losses, (&true.into(), &0.into(), &0.into()), "{finished}");
    (recording, finished)
}

impl Poller {
    pub(crate) fn set(self, command: &mut Command) -> &mut Command {
        let Self::Paused = self else { return command };
        let flags = ["-shared", "-Wl,--as-needed"];
        let shim = Runtime::system().unwrap().program_with("paused_poller.c", &flags);
        let earlier = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        let earlier = earlier.and_then(|(_, value)| value).map(PathBuf::from);
        command.env("LD_PRELOAD", std::env::join_paths(earlier.into_iter().chain([shim])).unwrap())
    }
}

on_each_runtime! {
    /// Under another name the poller would run on, and the tests that pause it would show nothing.
    fn the_poller_has_the_name_by_which_it_is_paused(runtime) {
        let (_recording, mut server) = Server::record(runtime, &SoftGpu::new(), &[]);
        server.ask("launch 1 alpha");
        let pid = server.pid();
        eventually("a thread has that name", || {
            !threads_named(pid, |name| name == "ringtrace-poll").is_empty()
        });
    }
}
