//! Guards of the hot paths that need no clock: what the optimised library adds to the program's
//! thread, in instructions and in system calls.

// Its `#[test]` lets a test that needs the software GPU be skipped on a real one.
#[macro_use(test)]
extern crate ringtrace_tests;

use std::fs;
use std::process::Command;

use ringtrace_benches::{Kind, Setup, Subject};
use ringtrace_tests::{Recording, Runtime, SoftGpu, on_each_runtime, skip};
use ringtrace_trace::clock::{TickSource, tick_source};
use tempfile::TempDir;

/// How far a count may be from the one given here, either way, before it must be looked at.
const MARGIN: f64 = 0.15;
/// And at least this many instructions, for the shortest paths.
const MIN_MARGIN: f64 = 3.0;

/// Fewer than a ring holds, so that none waits for room.
const COUNTED: u64 = 1000;

/// The instructions of one job.
struct Count {
    total: f64,
    /// Those of `libringtrace.so` itself.
    ours: f64,
}

impl Count {
    /// From a callgrind file of [`COUNTED`] jobs.
    fn of(dump: &str) -> Self {
        let mut count = Self { total: 0.0, ours: 0.0 };
        let mut is_ours = false;
        let mut lines = dump.lines();
        while let Some(line) = lines.next() {
            let jobs_share =
                || line.split(' ').nth(1).map_or(0.0, |it| it.parse().unwrap()) / COUNTED as f64;
            if let Some(object) = line.strip_prefix("ob=") {
                is_ours = object.ends_with("/libringtrace.so");
            } else if line.starts_with("calls=") {
                // The next line has the cost of the callee, which has lines of its own.
                lines.next();
            } else if line.starts_with("totals: ") {
                count.total = jobs_share();
            } else if is_ours && line.starts_with(|first: char| first.is_ascii_digit()) {
                count.ours += jobs_share();
            }
        }
        count
    }
}

/// The instructions that the subject's thread spends in `function`, for one of the jobs `job`.
fn instructions(command: &Command, job: &str, function: &str) -> f64 {
    instructions_of_each(command, &[], [(job, function)])[0].total
}

/// The same for several jobs in one run, which gets more `options` of callgrind.
fn instructions_of_each<const N: usize>(
    command: &Command,
    options: &[&str],
    jobs: [(&str, &str); N],
) -> [Count; N] {
    const WARM_UP_ROUNDS: usize = 2;
    const ROUNDS: usize = WARM_UP_ROUNDS + 3;
    let folder = TempDir::new().unwrap();
    let counts = folder.path().join("counts");
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--quiet", "--tool=callgrind", "--fair-sched=yes"]).args(options);
    valgrind.args(["--compress-strings=no", "--compress-pos=no"]);
    for (_, function) in jobs {
        valgrind.args([format!("--toggle-collect={function}"), format!("--dump-after={function}")]);
    }
    valgrind.arg(format!("--callgrind-out-file={}", counts.display())).arg(command.get_program());
    valgrind.envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut subject = Subject::start(&mut valgrind);
    for (job, _) in jobs {
        for _ in 0..ROUNDS {
            subject.time(job, COUNTED, 1);
        }
    }
    drop(subject);
    let round = |number: usize| {
        let dump = fs::read_to_string(counts.with_extension(number.to_string())).unwrap();
        Count::of(&dump)
    };
    std::array::from_fn(|job| {
        // A round may also meet a cold path, such as the wake at a watermark.
        let rounds = (WARM_UP_ROUNDS + 1..=ROUNDS).map(|number| round(job * ROUNDS + number));
        rounds.min_by(|a, b| a.total.total_cmp(&b.total)).unwrap()
    })
}

#[track_caller]
fn assert_instructions(paths: &[(&str, f64, f64)]) {
    println!("(path, counted, known): {paths:.1?}");
    let strays = |&(_, counted, known): &(&str, f64, f64)| {
        (counted - known).abs() > (known * MARGIN).max(MIN_MARGIN)
    };
    assert!(
        !paths.iter().any(strays),
        "the instructions of a path have changed. Undo that, or give the new count here and in \
         docs/performance.md. (path, counted, known): {paths:.1?}"
    );
}

/// The counts are those of ROCm 6.3.3, with the TSC as the clock.
fn with_known_counts(test: impl FnOnce(&Setup)) {
    with_known_counts_on(Runtime::rocm6, test);
}

fn with_known_counts_on(runtime: fn() -> Option<Runtime>, test: impl FnOnce(&Setup)) {
    match runtime() {
        Some(runtime) if tick_source() == TickSource::Tsc => test(&Setup::new(runtime)),
        Some(_) => skip("the instruction counts are for a kernel whose clocksource is the TSC"),
        None => {}
    }
}

#[test]
fn a_call_takes_its_known_instructions() {
    with_known_counts(|setup| {
        let untraced = instructions(&setup.untraced_command(), "calls", "calls");
        let added = |mode| {
            instructions(&setup.counting_command(Kind::HsaCalls, mode), "calls", "calls") - untraced
        };
        let range = instructions(&setup.counting_command(Kind::Markers, "on"), "ranges", "ranges");
        assert_instructions(&[
            ("traced call", added("on"), 127.0),
            ("call after a stop", added("stopped"), 11.0),
            ("push and pop", range, 397.0),
        ]);
    });
}

#[test]
fn a_dispatch_takes_its_known_instructions() {
    with_known_counts(|setup| {
        let count = |command| instructions(&command, "enqueue_held", "held_kernels");
        let untraced = count(setup.untraced_command());
        let added = |mode| count(setup.counting_command(Kind::Kernels, mode)) - untraced;
        assert_instructions(&[
            ("traced kernel", added("on"), 583.0),
            ("dormant", added("off"), 35.0),
        ]);
    });
}

/// What the recorder adds to `hipLaunchKernel` and to a node of a graph, and then the same while it
/// is dormant.
fn assert_hip_instructions(setup: &Setup, known: [f64; 4]) {
    let jobs = [("launches_held", "launches_counted"), ("nodes_held", "nodes_counted")];
    let count = |command| instructions_of_each(&command, &["--instr-atstart=no"], jobs);
    let untraced = count(setup.hip_command());
    let [recorded, dormant] = [false, true].map(|is_paused| {
        let recording = Recording::new();
        count(setup.recorded_hip_command(&recording, is_paused))
    });
    assert_instructions(&[
        ("hipLaunchKernel", recorded[0].total - untraced[0].total, known[0]),
        ("a graph's node", recorded[1].total - untraced[1].total, known[1]),
        // HIP's own count moves by as much as these with the layout of its heap.
        ("hipLaunchKernel, dormant", dormant[0].ours, known[2]),
        ("a graph's node, dormant", dormant[1].ours, known[3]),
    ]);
}

#[test]
fn a_hip_launch_takes_its_known_instructions() {
    with_known_counts_on(Runtime::rocm7, |setup| {
        assert_hip_instructions(setup, [1208.0, 410.0, 35.0, 1.0])
    });
}

#[test]
fn so_does_one_through_hips_table() {
    if !ringtrace_tests::is_full_or_skipped() {
        return;
    }
    with_known_counts_on(Runtime::rocm7, |setup| {
        let count = |command| {
            let jobs = [("launches_held", "launches_counted")];
            instructions_of_each(&command, &["--instr-atstart=no"], jobs)[0].total
        };
        let recording = Recording::new();
        let mut command = setup.recorded_hip_command(&recording, false);
        command.env("HIP_TABLE", "early");
        let added = count(command) - count(setup.hip_command());
        assert_instructions(&[("hipLaunchKernel, by the table", added, 1012.0)]);
        // Only this route shows results.
        assert_eq!(recording.report()["calls"][0]["without_result"], 0);
    });
}

#[test]
fn so_does_one_on_rocm_6() {
    if ringtrace_tests::is_full_or_skipped() {
        with_known_counts(|setup| assert_hip_instructions(setup, [1256.0, 824.0, 46.0, 46.0]));
    }
}

#[test]
fn a_collective_takes_at_most_twice_what_a_hip_call_does() {
    if !ringtrace_tests::is_full_or_skipped() {
        return;
    }
    with_known_counts_on(Runtime::rocm7, |setup| {
        let recording = Recording::new();
        let jobs = [("collectives", "collectives_counted"), ("queries", "queries_counted")];
        let count = |command| instructions_of_each(&command, &["--instr-atstart=no"], jobs);
        let [untraced, recorded] = setup.rccl_commands(&recording).map(count);
        let [collective, query] = [0, 1].map(|job| recorded[job].total - untraced[job].total);
        println!("a collective takes {collective} instructions, and a HIP call {query}");
        assert!(collective <= 2.0 * query, "{collective} instructions against {query}");
        assert_eq!(recording.report()["records"]["rccl"], 5 * COUNTED);
    });
}

/// The system calls of the subject's thread during the second of two jobs. `launcher` makes a
/// command that starts the program named to it.
fn system_calls(
    launcher: impl FnOnce(&str) -> Command,
    subject: &Command,
    job: &str,
    count: u64,
) -> Vec<String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut strace = launcher("strace");
    for (name, value) in subject.get_envs() {
        strace.arg("-E").arg([name, value.unwrap()].join("=".as_ref()));
    }
    let mut subject = Subject::start(strace.arg("-o").arg(log.path()).arg(subject.get_program()));
    for _ in 0..2 {
        subject.time(job, count, 1);
    }
    drop(subject);
    let log = fs::read_to_string(log).unwrap();
    let request = format!("read(0, \"{job}");
    let mut calls = log.lines();
    calls.by_ref().filter(|call| call.starts_with(&request)).nth(1).expect("the second job");
    calls.take_while(|call| !call.starts_with("write(1,")).map(String::from).collect()
}

#[track_caller]
fn assert_few(calls: &[String], records: u64) {
    let sample = &calls[..calls.len().min(20)];
    let count = calls.len() as u64;
    assert!(count * 1000 < records, "{count} system calls for {records} records: {sample:#?}");
}

on_each_runtime! {
    fn a_thousand_records_take_less_than_one_system_call(runtime) {
        let setup = Setup::new(runtime.clone());
        let calls = |kind, job, count| {
            system_calls(|strace| Command::new(strace), &setup.counting_command(kind, "on"), job, count)
        };
        assert_few(&calls(Kind::HsaCalls, "calls", 2_000_000), 2_000_000);
        assert_few(&calls(Kind::Markers, "ranges", 1_000_000), 2_000_000);
        assert_few(&calls(Kind::Kernels, "enqueue_spinning", 50_000), 50_000);
    }

    fn so_do_those_of_the_recorder(runtime) {
        let (setup, recording) = (Setup::new(runtime.clone()), Recording::new());
        let subject = Command::new(setup.untraced_command().get_program());
        let record = |strace: &str| recording.command(&SoftGpu::new(), &["--trace", "hsa"], strace);
        assert_few(&system_calls(record, &subject, "calls", 1_000_000), 1_000_000);
        assert!(recording.process().record_count() > 2_000_000);
    }
}
