//! What the benchmarks share. Absolute times drift from run to run, so each figure is a ratio of
//! contenders that took turns in the same run.

mod setup;
mod subject;
mod table;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

pub use setup::{Kind, Setup};
pub use subject::{Subject, program};
pub use table::{Table, Target};

const ROUNDS: usize = 30;

/// Does a job this many times, and returns the nanoseconds that it took.
pub type Contender<'a> = &'a mut dyn FnMut(u64) -> u64;

/// Criterion, set up for [`take_turns`] and from the command line.
pub fn criterion() -> Criterion {
    Criterion::default()
        .sample_size(ROUNDS)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args()
}

/// Has criterion sample the first contender. After each sample, the others do as many jobs.
/// Returns `None` if the command line left this benchmark out.
pub fn take_turns(
    criterion: &mut Criterion,
    group: &str,
    name: &str,
    contenders: &mut [Contender<'_>],
) -> Option<Rounds> {
    // Criterion would take a subject's start-up for the cost of a job, and then sample single jobs.
    for contender in contenders.iter_mut() {
        contender(1);
    }
    let mut rounds = Vec::new();
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat).bench_function(name, |bencher| {
        bencher.iter_custom(|jobs| {
            let totals: Vec<u64> = contenders.iter_mut().map(|contender| contender(jobs)).collect();
            rounds.push(totals.iter().map(|&ns| ns as f64 / jobs as f64).collect());
            Duration::from_nanos(totals[0])
        });
    });
    group.finish();
    // The earlier ones were the warm-up.
    rounds.drain(..rounds.len().saturating_sub(ROUNDS));
    (!rounds.is_empty()).then_some(Rounds(rounds))
}

/// For each round, each contender's nanoseconds for one job.
pub struct Rounds(Vec<Vec<f64>>);

impl Rounds {
    /// The median over the rounds of what `figure` makes of one.
    pub fn median(&self, figure: impl Fn(&[f64]) -> f64) -> f64 {
        let mut figures: Vec<_> = self.0.iter().map(|round| figure(round)).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    }

    /// The median time of a contender.
    pub fn ns(&self, contender: usize) -> f64 {
        self.median(|round| round[contender])
    }

    /// The median of one contender's time over another's.
    pub fn ratio(&self, contender: usize, base: usize) -> f64 {
        self.median(|round| round[contender] / round[base])
    }
}

/// What one run of a command took.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Its time by the wall clock.
    pub wall: Duration,
    /// The time that its threads spent on a CPU.
    pub cpu_seconds: f64,
    /// The most memory that it had resident.
    pub peak_mb: f64,
}

/// Runs a command, which must succeed.
pub fn measure(command: &mut Command) -> Usage {
    let start = Instant::now();
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let child = command.stdout(Stdio::null()).spawn().unwrap();
    // SAFETY: both outputs are plain data, valid for the call.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0, "{command:?} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Usage {
        wall: start.elapsed(),
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_mb: usage.ru_maxrss as f64 * 1024e-6,
    }
}

/// Keeps the calling thread, and those that it starts, on one CPU.
pub fn pin(cpu: usize) {
    // SAFETY: the set is plain data, and valid for the call.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}
