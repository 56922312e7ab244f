//! What it costs merely to be there: processor time while idle, start-up, memory and size.

use std::process::{Command, Stdio};
use std::time::Instant;

use criterion::Criterion;
use ringtrace_benches::{Kind, Setup, Subject, Table, Target, take_turns};
use ringtrace_tests::{Recording, optimised_library, run};

const IDLE_US: u64 = 2_000_000;
const MB: f64 = 1e6;

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup) {
    let mut commands = [setup.counting_command(Kind::Kernels, "on"), setup.untraced_command()];
    let [traced, bare] =
        &mut commands.each_mut().map(|command| |count| run_to_exit(command, count));
    // The other rows are no benchmarks of criterion's, and follow this one in and out of the run.
    let Some(rounds) = take_turns(criterion, "footprint", "start-up", &mut [traced, bare]) else {
        return;
    };
    let detail = format!("{:.1} ms, untraced {:.1}", rounds.ns(0) / 1e6, rounds.ns(1) / 1e6);
    let added = rounds.median(|round| (round[0] - round[1]) / 1e6);
    table.add("Start-up and exit", added, "ms added", Target::AtMost(5.0), detail);

    let recording = Recording::new();
    let mut recorded = setup.recorded(&recording, &["--trace", "all"]);
    let mut idle = |path, subject: &mut Subject, job, most| {
        let percent = subject.time(job, IDLE_US, 1) as f64 / IDLE_US as f64 / 10.0;
        table.add(
            path,
            percent,
            "% of a core",
            Target::AtMost(most),
            "our threads, over 2 s".into(),
        );
    };
    idle("Idle under record", &mut recorded, "idle", 1.0);
    idle("Waiting on a long kernel", &mut recorded, "idle_behind_a_kernel", 1.0);
    idle("Idle, dormant", &mut setup.counting(Kind::Kernels, "off"), "idle", 0.1);

    let [traced, bare] = [recorded, setup.untraced()].map(|mut subject| {
        subject.time("sustained", 200_000, 1);
        subject.time("resident", 1, 1) as f64 / MB
    });
    let detail = format!("{traced:.1} MB, untraced {bare:.1}, after 200,000 kernels");
    table.add("Memory under record", traced - bare, "MB added", Target::AtMost(16.0), detail);

    let stripped = recording.scratch("stripped.so");
    run(Command::new("strip").arg(optimised_library("ringtrace-capi")).arg("-o").arg(&stripped))
        .succeeded();
    let dynamic = run(Command::new("readelf").arg("-d").arg(&stripped)).succeeded().stdout;
    let needed = dynamic.lines().filter(|line| line.contains("(NEEDED)"));
    let needed: Vec<_> = needed.filter_map(|line| line.split(['[', ']']).nth(1)).collect();
    let size = stripped.metadata().unwrap().len() as f64 / MB;
    table.add("libringtrace.so, stripped", size, "MB", Target::AtMost(4.0), needed.join(", "));
}

fn run_to_exit(command: &mut Command, count: u64) -> u64 {
    let start = Instant::now();
    for _ in 0..count {
        assert!(command.stdin(Stdio::null()).status().unwrap().success());
    }
    start.elapsed().as_nanos() as u64
}
