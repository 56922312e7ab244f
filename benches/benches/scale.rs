//! How fast `report` and the exports read a large trace, and in how much memory.
//!
//! The trace is a made-up training job of eight ranks. An argument gives its records in millions,
//! instead of 100. The export of that many takes some gigabytes of the target folder's disk.
//!
//! `report` is also set against the first release, on a HIP job that the release records: both read
//! its format. `RINGTRACE_RELEASED` names that command, or else it is built from git's history.

use std::path::{Path, PathBuf};
use std::process::Command;

use ringtrace_benches::{Table, Target, Usage, measure};
use ringtrace_tests::synthetic::{Identity, Launch, Synthetic};
use ringtrace_tests::{Runtime, checkout, ringtrace, run};

const RELEASE: &str = "1cdc92b";
/// Each step of the recorded job makes about 1,450 records.
const RECORDED_STEPS: u64 = 10_000;
const ROUNDS: usize = 5;

const RANKS: u32 = 8;
const LAYERS: u64 = 40;
const KERNELS_IN_A_LAYER: u64 = 12;
/// A kernel makes three records: the call, the submission and the dispatch.
const RECORDS_IN_A_STEP: u64 = LAYERS * (3 * KERNELS_IN_A_LAYER + 2) + 7;

struct Rank {
    gpu: u16,
    names: Vec<String>,
    now_ns: u64,
    random: u64,
}

impl Rank {
    fn noise(&mut self, below: u64) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) % below
    }

    fn launch(&mut self, process: &mut Synthetic<'_>, name: usize, length_ns: u64) {
        let called_ns = self.now_ns;
        let correlation =
            process.call("hipLaunchKernel", called_ns, called_ns + 900 + self.noise(200));
        let launch = Launch {
            gpu: self.gpu,
            delay_ns: 4000 + self.noise(2000),
            correlation,
            ..process.launch()
        };
        let start_ns = called_ns + 500 + launch.delay_ns;
        let end_ns = start_ns + length_ns + self.noise(length_ns / 4);
        process.kernel_as(launch, &self.names[name], start_ns, end_ns);
        self.now_ns += 12_000;
    }

    fn step(&mut self, process: &mut Synthetic<'_>) {
        process.push("step", self.now_ns);
        process.copy_in(1 << 20, self.now_ns, self.now_ns + 40_000);
        for layer in 0..LAYERS {
            process.push("layer", self.now_ns);
            for kernel in 0..KERNELS_IN_A_LAYER {
                let name =
                    1 + (layer * KERNELS_IN_A_LAYER + kernel) as usize % (self.names.len() - 1);
                self.launch(process, name, 2000 + 40 * name as u64);
            }
            process.pop(self.now_ns);
        }
        self.launch(process, 0, 300_000);
        process.call("hipStreamSynchronize", self.now_ns, self.now_ns + 100_000);
        self.now_ns += 100_000 + self.noise(500_000);
        process.pop(self.now_ns);
    }
}

fn write_trace(folder: &Path, records: u64) -> u64 {
    let write_rank = |number: u32| {
        let kernels = (0..200).map(|name| format!("_Z6kernelILi{name}EEvPf"));
        let names = ["ncclDevKernel_Generic".into()].into_iter().chain(kernels).collect();
        let mut rank =
            Rank { gpu: number as u16, names, now_ns: 1_000_000_000, random: number.into() };
        let who = Identity { pid: 100 + number, rank: Some(number), ..Identity::default() };
        let steps = records.div_ceil(u64::from(RANKS) * RECORDS_IN_A_STEP);
        Synthetic::write(folder, who, |process| (0..steps).for_each(|_| rank.step(process)))
    };
    (0..RANKS).map(write_rank).sum()
}

/// The run that took the least time on a CPU, for each of two commands that take turns.
fn best_of_rounds(mut commands: [&mut Command; 2]) -> [Usage; 2] {
    let rounds = (0..ROUNDS).map(|_| commands.each_mut().map(|command| measure(command)));
    let best = |a: Usage, b: Usage| if a.cpu_seconds <= b.cpu_seconds { a } else { b };
    rounds.reduce(|[a, b], [c, d]| [best(a, c), best(b, d)]).unwrap()
}

fn released_command() -> PathBuf {
    if let Some(path) = std::env::var_os("RINGTRACE_RELEASED") {
        return path.into();
    }
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("ringtrace-{RELEASE}"));
    if !kept.exists() {
        // Outside the checkout, whose workspace and settings cargo would otherwise find.
        let tree = tempfile::tempdir().unwrap();
        let script = "git -C \"$0\" archive $1 | tar -x && \
                      cargo build --locked --release --target-dir target -p ringtrace-cli";
        let mut build = Command::new("sh");
        build.args(["-c", script]).arg(checkout()).arg(RELEASE).current_dir(&tree);
        assert!(
            build.status().unwrap().success(),
            "cannot build {RELEASE}: set RINGTRACE_RELEASED"
        );
        std::fs::copy(tree.path().join("target/release/ringtrace"), &kept).unwrap();
    }
    kept
}

fn against_the_release(table: &mut Table, scratch: &Path) {
    // The release does not know ROCm 7.
    let Some(runtime) = Runtime::rocm6() else { return };
    let (trace, released) = (scratch.join("recorded"), released_command());
    let mut record = Command::new(&released);
    record.env("XDG_CACHE_HOME", scratch).env("RINGTRACE_SOFT_GPU_KERNEL_NS", "500");
    record.args(["record", "--soft-gpu", "-o"]).arg(&trace).arg("--");
    measure(
        record
            .arg(runtime.program("report_causes.hip"))
            .arg("train")
            .arg(RECORDED_STEPS.to_string()),
    );

    let mut commands = [Command::new(&released), ringtrace()];
    let [old_records, records] = commands.each_mut().map(|command| {
        let json = run(command.args(["report", "--json"]).arg(&trace)).succeeded().stdout;
        let report: serde_json::Value = serde_json::from_str(&json).unwrap();
        ["kernel", "hip", "marker"].map(|name| report["records"][name].as_u64().unwrap())
    });
    assert_eq!(records, old_records);
    // A kernel's submission is a record too.
    let millions = (records[0] + records.iter().sum::<u64>()) as f64 / 1e6;
    let [old, new] = best_of_rounds(commands.each_mut());
    let old_seconds = old.cpu_seconds;
    let seconds = new.cpu_seconds;
    let detail = format!(
        "{:.1} M records for each second on a CPU, against {:.1} M",
        millions / seconds,
        millions / old_seconds
    );
    let name = "report, a recorded HIP job";
    table.add(name, old_seconds / seconds, "times the release", Target::AtLeast(4.0), detail);
    let cores = std::thread::available_parallelism().unwrap();
    table.add(
        name,
        seconds / new.wall.as_secs_f64(),
        "cores busy",
        Target::None,
        format!("of {cores}"),
    );
}

fn a_hundredth(table: &mut Table, trace: &Path, whole: &mut Command) {
    let json = run(ringtrace().args(["report", "--json"]).arg(trace)).succeeded().stdout;
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    let [from, to] =
        [50, 51].map(|part| format!("{}ns", report["duration_ns"].as_u64().unwrap() * part / 100));
    let mut part = ringtrace();
    part.arg("report").arg(trace).args(["--from", &from, "--to", &to]);
    let [whole_seconds, seconds] = best_of_rounds([whole, &mut part]).map(|run| run.cpu_seconds);
    let detail = format!("{seconds:.2} s on a CPU, against {whole_seconds:.2} s");
    let name = "report --from --to, a hundredth";
    table.add(name, seconds / whole_seconds, "of the whole", Target::AtMost(0.1), detail);
}

/// These formats take hundreds of bytes for a record, so they get a shorter trace.
fn wordy_exports(table: &mut Table, scratch: &Path, records: u64) {
    let (trace, output) = (scratch.join("shorter"), scratch.join("wordy"));
    let millions = write_trace(&trace, records) as f64 / 1e6;
    for (name, before, after) in [
        ("JSON export", "export", "--format json"),
        ("Kineto export", "export", "--format kineto"),
        (
            "rocprofv3's four formats",
            "--from-trace",
            "--stats --kernel-rename -f csv json pftrace rocpd",
        ),
    ] {
        let mut command = ringtrace();
        command.arg(before).arg(&trace).args(after.split(' ')).arg("-o").arg(output.join("out"));
        let Usage { cpu_seconds, peak_mb, .. } = measure(&mut command);
        let detail = format!("{millions:.1} M records in {cpu_seconds:.1} s on a CPU");
        table.add(name, peak_mb, "MB at the peak", Target::AtMost(256.0), detail);
        std::fs::remove_dir_all(&output).unwrap();
    }
}

fn main() {
    let millions = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(100u64);
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (mut report, mut export, trace) = (ringtrace(), ringtrace(), scratch.path().join("trace"));
    report.arg("report").arg(&trace);
    export
        .arg("export")
        .arg(&trace)
        .args(["--format", "perfetto", "-o"])
        .arg(scratch.path().join("out"));
    let millions = write_trace(&trace, millions * 1_000_000) as f64 / 1e6;

    let mut table = Table::default();
    against_the_release(&mut table, scratch.path());
    wordy_exports(&mut table, scratch.path(), (millions * 1e6) as u64 / 20);
    a_hundredth(&mut table, &trace, &mut report);
    for (name, command, least) in
        [("report", &mut report, 10.0), ("Perfetto export", &mut export, 2.0)]
    {
        let Usage { wall, cpu_seconds, peak_mb } = measure(command);
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        let detail = format!(
            "{wall:.1?} at a load of {}; {:.2} M for each second on a CPU",
            load.split(' ').next().unwrap(),
            millions / cpu_seconds
        );
        table.add(
            name,
            millions / wall.as_secs_f64(),
            "M records/s",
            Target::AtLeast(least),
            detail,
        );
        table.add(
            name,
            peak_mb,
            "MB at the peak",
            Target::AtMost(256.0),
            format!("{millions:.0} M records"),
        );
    }
    print!("{table}");
}
