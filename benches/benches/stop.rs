//! How long closing a window takes, on a small trace and a large one, while four threads launch
//! kernels; and what a dormant process then costs.
//!
//!     cargo bench -p ringtrace-benches --bench stop

use std::fs;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use ringtrace_launch::attach::{Session, Stage, wait_for_input};
use ringtrace_tests::{Runtime, Server, SoftGpu};

/// The calls that make the trace large.
const CALLS: u64 = 50_000_000;

fn reach(session: &mut Session, stage: Stage) {
    while session.receive() != stage {
        assert!(matches!(session.stage(), Stage::Asked | Stage::Open), "{:?}", session.stage());
        wait_for_input([session.as_raw_fd()].into_iter(), Duration::from_secs(1));
    }
}

/// Records `work`. Returns the time from asking for the stop until the window can be read.
fn window(pid: u32, work: impl FnOnce()) -> Duration {
    let mut session = Session::connect(pid).expect("the server is dormant");
    reach(&mut session, Stage::Open);
    work();
    let start = Instant::now();
    session.close();
    reach(&mut session, Stage::Written);
    start.elapsed()
}

/// Every stop that criterion asked for, shortest first.
fn stops(criterion: &mut Criterion, name: &str, pid: u32) -> Vec<Duration> {
    let mut times = Vec::new();
    let mut group = criterion.benchmark_group("stop");
    group.sampling_mode(SamplingMode::Flat).sample_size(50);
    group.warm_up_time(Duration::from_millis(10)).measurement_time(Duration::from_millis(200));
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|count| {
            let stop = |_| window(pid, || std::thread::sleep(Duration::from_millis(20)));
            (0..count).map(stop).inspect(|time| times.push(*time)).sum()
        });
    });
    times.sort();
    times
}

/// The time that our threads in a process have spent on a CPU.
fn own_cpu_ns(pid: u32) -> u64 {
    let of_thread = |thread: fs::DirEntry| -> Option<u64> {
        let read = |name| fs::read_to_string(thread.path().join(name)).ok();
        read("comm").filter(|name| name.starts_with("ringtrace-"))?;
        read("schedstat")?.split(' ').next()?.parse().ok()
    };
    fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().filter_map(of_thread).sum()
}

fn main() {
    let Some(runtime) = Runtime::rocm7().or_else(Runtime::system) else { return };
    let mut criterion = Criterion::default().configure_from_args();
    let options = ["--paused", "--trace", "kernel,hsa"];
    let (recording, mut server) = Server::record(&runtime, &SoftGpu::new(), &options);
    let pid = server.pid();
    server.ask("start_threads");

    let mut rows = Vec::new();
    for (name, millions) in [("small trace", 0), ("large trace", CALLS / 1_000_000)] {
        window(pid, || (0..millions).for_each(|_| _ = server.ask("call 1000000")));
        let megabytes = recording.process().bytes() as f64 / 1e6;
        let times = stops(&mut criterion, name, pid);
        if let Some(longest) = times.last() {
            let (count, median, high) =
                (times.len(), times[times.len() / 2], times[times.len() * 9 / 10]);
            rows.push(format!(
                "stop at {megabytes:.1} MB, {count} times: median {median:.2?}, p90 {high:.2?}, longest {longest:.2?}"
            ));
        }
    }

    std::thread::sleep(Duration::from_secs(1));
    let (before, start) = (own_cpu_ns(pid), Instant::now());
    assert_ne!(before, 0, "this kernel keeps no /proc/PID/schedstat");
    std::thread::sleep(Duration::from_secs(10));
    let share = (own_cpu_ns(pid) - before) as f64 / start.elapsed().as_nanos() as f64;
    server.ask("stop_threads");
    server.finish();

    println!("{}", rows.join("\n"));
    println!("dormant: our threads use {:.4}% of a core", 100.0 * share);
    print!("load: {}", fs::read_to_string("/proc/loadavg").unwrap());
}
