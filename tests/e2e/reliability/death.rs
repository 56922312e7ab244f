//! Any death: what a hook had finished is in the trace, once, with its names and right times.

use super::*;
use bytemuck::{Pod, Zeroable};
use ringtrace_tests::{Running, count, on_each_runtime, spawn};
use ringtrace_trace::clock::boottime_ns;
use ringtrace_trace::{Unfinished, random_id};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::process::ExitStatusExt;

/// How far a call's time may be from the program's own reading of the clock.
const CALL_ERROR_NS: u64 = 20_000;

/// The runtime's own fit of the GPU's clock is rough while it is young.
const KERNEL_ERROR_NS: u64 = 2_000_000;

/// As in `reliability_death.c`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Progress {
    pid: u64,
    workers: [Worker; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Worker {
    thread: u64,
    calls: u64,
    launches: u64,
    moments: [u64; 64],
}

struct Victim {
    recording: Recording,
    gpu: SoftGpu,
}

impl Victim {
    fn start(runtime: &Runtime, how: &str, ring_kib: &str) -> (Self, Running) {
        let (recording, gpu) = (Recording::new(), quick_gpu().with_ledger());
        fs::write(recording.scratch("progress"), [0; size_of::<Progress>()]).unwrap();
        let options = ["--trace", "all", "--ring-kib", ring_kib];
        let mut command = recording.command(&gpu, &options, runtime.program("reliability_death.c"));
        command.args([how, &(random_id() % 80_000).to_string()]).arg(recording.scratch("progress"));
        (Self { recording, gpu }, spawn(&mut command))
    }

    fn progress(&self) -> Progress {
        bytemuck::pod_read_unaligned(&fs::read(self.recording.scratch("progress")).unwrap())
    }

    /// Kills the program and leaves its launcher.
    fn kill_program(&self) {
        wait_until(|| self.progress().pid != 0);
        send(self.progress().pid as i32, libc::SIGKILL);
    }

    /// Checks the trace against the program's own count and the software GPU's ledger. Returns the
    /// names of the unfinished kernels.
    fn check(&self) -> Vec<String> {
        let process = self.recording.folder().exists().then(|| self.recording.processes().pop());
        let (process, progress) = (process.flatten(), self.progress());
        let Some(process) = process.filter(|process| process.record_count() != 0) else {
            assert!(
                progress.workers.iter().all(|worker| worker.thread == 0),
                "nothing was recorded"
            );
            return Vec::new();
        };
        assert_eq!(process.status(), Status::Recovered);
        assert_no_rings(&self.recording);
        check_calls(&process, &progress);
        self.check_kernels(&process, &progress)
    }

    fn check_kernels(&self, process: &Process, progress: &Progress) -> Vec<String> {
        let ledger = self.gpu.ledger();
        let truth: HashMap<_, _> =
            ledger.kernels().map(|kernel| (kernel.grid[0], kernel)).collect();
        let (mut submitted, mut finished) = (HashSet::new(), HashSet::new());
        let mut unfinished = Unfinished::default();
        let each = |record: ringtrace_trace::Record| {
            unfinished.add(&record);
            let (View::Submit(kernel) | View::Dispatch(kernel)) = record.view() else { return };
            let (tag, done) = (kernel.grid[0], record.kind() == Kind::KERNEL_DISPATCH);
            assert!(if done { &mut finished } else { &mut submitted }.insert(tag), "{record:?}");
            assert!(kernel.kernel.is_some() && kernel.queue.is_some(), "{record:?}");
            assert!(truth.get(&tag).is_none_or(|ran| *ran.name == *kernel.name), "{record:?}");
            if done {
                let error = kernel.times.unwrap().end_ns.abs_diff(truth[&tag].end.unwrap().ns);
                assert!(error < KERNEL_ERROR_NS, "{record:?} against {:?}", truth[&tag]);
            }
        };
        process.for_each(each).unwrap();
        assert!(truth.keys().chain(&finished).all(|tag| submitted.contains(tag)));
        for (number, worker) in (0..).zip(&progress.workers) {
            let tag = |launch: u64| 64 * (2 + 2 * launch + number) as u32;
            assert!((0..worker.launches).all(|launch| submitted.contains(&tag(launch))));
        }
        let unfinished = unfinished.into_list();
        assert_eq!(submitted.len(), finished.len() + unfinished.len());
        unfinished.iter().map(|kernel| kernel.name(process.catalog()).into()).collect()
    }

    /// The same through the command, for a victim that was known to be busy.
    fn check_outputs(&self) {
        let report = self.recording.report();
        assert_no_rings(&self.recording);
        assert!(self.check().contains(&"soft_gpu_gate".into()));
        assert_eq!(report["complete"], false);
        assert_eq!(report["unfinished"][0]["name"], "soft_gpu_gate");
        assert_says(&self.recording.report_text(), "cut short, with every record recovered");
        let calls =
            fs::read_to_string(self.recording.export("csv").join("hsa_api_trace.csv")).unwrap();
        assert_eq!(report["records"]["hsa"], calls.lines().count() - 1);
        assert_eq!(
            calls.matches(NUMBERED).count() as u64,
            numbered_count(&self.recording.process())
        );
    }
}

fn check_calls(process: &Process, progress: &Progress) {
    let counts = unbroken_counts(process);
    for worker in &progress.workers {
        // It may have died between a call's return and counting it.
        let recorded = counts.get(&(worker.thread as u32)).copied().unwrap_or(0);
        assert!(
            (worker.calls..=worker.calls + 1).contains(&recorded),
            "{recorded} of {}",
            worker.calls
        );
    }
    visit_numbered(process, |thread, number, record| {
        let worker = progress.workers.iter().find(|it| it.thread == u64::from(thread)).unwrap();
        if (2..60).contains(&worker.calls.saturating_sub(number)) {
            let [before, after] = [number, number + 1].map(|at| worker.moments[at as usize % 64]);
            let times = record.times();
            let inside =
                before < times.start_ns + CALL_ERROR_NS && times.end_ns < after + CALL_ERROR_NS;
            assert!(inside, "{times:?} is not between {before} and {after}");
        }
    });
}

/// A negative id means a group.
fn send(id: i32, signal: libc::c_int) {
    // SAFETY: the call takes only integers, and each id is of a process that this test started.
    assert_eq!(unsafe { libc::kill(id, signal) }, 0);
}

fn group(running: &Running) -> i32 {
    -(running.pid() as i32)
}

fn sleep_up_to(microseconds: u64) {
    std::thread::sleep(Duration::from_micros(random_id() % microseconds));
}

on_each_runtime! {
    fn a_kill_at_a_random_moment_loses_nothing(runtime) {
        for round in 0..count(40, 2000) {
            // Small rings keep the flusher in the middle of a write.
            let (victim, running) = Victim::start(runtime, "killed", ["8", "64", "1024"][round % 3]);
            // One in five falls in the start-up, and the rest in the work.
            if round % 5 != 0 {
                wait_until(|| victim.progress().workers[0].calls != 0);
            }
            sleep_up_to(if round % 7 == 0 { 120_000 } else { 25_000 });
            if round % 2 == 0 { send(group(&running), libc::SIGKILL) } else { victim.kill_program() }
            assert_eq!(running.finish().status.signal(), Some(libc::SIGKILL));
            victim.check();
        }
    }

    fn a_program_that_ends_itself_loses_nothing_and_keeps_its_status(runtime) {
        let ends = [
            ("segfault", None, Some(libc::SIGSEGV)),
            ("aborted", None, Some(libc::SIGABRT)),
            ("sudden_exit", Some(7), None),
            ("replaced", Some(9), None),
        ];
        for (how, code, signal) in ends {
            let (victim, running) = Victim::start(runtime, how, "1024");
            let finished = running.finish();
            assert_eq!((finished.status.code(), finished.status.signal()), (code, signal), "{finished}");
            assert_says(&finished.stderr, "cut short");
            assert_no_rings(&victim.recording);
            victim.check_outputs();
        }
    }

    fn a_signal_to_the_launcher_or_its_group_loses_nothing(runtime) {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
            for to_group in [true, false] {
                let (victim, mut running) = Victim::start(runtime, "killed", "1024");
                running.wait_for("busy");
                sleep_up_to(80_000);
                if to_group { send(group(&running), signal) } else { running.signal(signal) }
                assert_eq!(running.finish().status.signal(), Some(signal));
                victim.check_outputs();
            }
        }
    }

    fn the_first_export_recovers_the_rings_too(runtime) {
        let (victim, mut running) = Victim::start(runtime, "killed", "1024");
        running.wait_for("busy");
        send(group(&running), libc::SIGKILL);
        running.finish();
        assert_eq!(victim.recording.ring_parent().read_dir().unwrap().count(), 1);
        victim.recording.export("csv");
        assert_no_rings(&victim.recording);
        victim.check_outputs();
    }

    fn without_its_rings_a_trace_lacks_at_most_100_ms_and_says_so(runtime) {
        // A loaded machine can hold the flusher back, so one good try is enough.
        let missing_ns = || {
            let (victim, mut running) = Victim::start(runtime, "killed", "65536");
            running.wait_for("busy");
            std::thread::sleep(Duration::from_millis(300));
            let killed_ns = boottime_ns();
            send(group(&running), libc::SIGKILL);
            running.finish();
            wait_until(|| fs::remove_dir_all(victim.recording.ring_parent()).is_ok());
            wait_until(|| victim.recording.process().status() == Status::TailMissing);
            assert_says(&victim.recording.report_text(), "the last 100 ms may be missing");
            let process = victim.recording.process();
            unbroken_counts(&process);
            killed_ns.saturating_sub(process.time_range_ns().map_or(0, |(_, last)| last))
        };
        assert!((0..10).any(|_| missing_ns() <= 100_000_000));
    }

    fn rings_are_private_and_a_sweep_recovers_them_once_their_owner_is_dead(runtime) {
        use std::os::unix::fs::MetadataExt;
        let (victim, mut running) = Victim::start(runtime, "killed", "1024");
        running.wait_for("busy");
        let rings = victim.recording.process().info().ring_folder.clone().unwrap();
        let mode = |path: PathBuf| path.metadata().unwrap().mode() & 0o777;
        assert_eq!(mode(rings.clone()), 0o700);
        assert_eq!(["1.ring", "0.spill", "owner"].map(|name| mode(rings.join(name))), [0o600; 3]);

        sweep(&victim.recording);
        assert!(rings.join("1.ring").exists(), "its owner is alive");
        send(group(&running), libc::SIGKILL);
        running.finish();
        wait_until(|| {
            sweep(&victim.recording);
            !rings.exists()
        });
        victim.check_outputs();
    }
}
