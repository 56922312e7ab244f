//! `--max-size`, and reading a trace while it is written.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use ringtrace_tests::{Runtime, Server, SoftGpu, code_object, count, on_each_runtime, run, skip};
use ringtrace_trace::Status;

use super::*;
use crate::code_objects::traces::exported_elf;

const LIMIT: u64 = 1_000_000;
const OPTIONS: &[&str] = &["--max-size", "1M", "--trace", "kernel,hsa", "--ring-kib", "128"];

/// As `du` counts it.
fn disk_use(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|it| disk_use(&it.path()));
    fs::metadata(path).map_or(0, |found| found.blocks() * 512) + inside.sum::<u64>()
}

/// The most disk that the trace was seen to use during `work`.
fn peak_during(recording: &Recording, work: impl FnOnce() + Send) -> u64 {
    std::thread::scope(|scope| {
        let (worker, mut peak) = (scope.spawn(work), 0);
        while !worker.is_finished() {
            peak = disk_use(&recording.folder()).max(peak);
            std::thread::sleep(Duration::from_millis(2));
        }
        disk_use(&recording.folder()).max(peak)
    })
}

fn unfinished(recording: &Recording) -> Vec<Value> {
    recording.report()["unfinished"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone())
        .collect()
}

/// A scenario of `flight_recorder.c`, under a limit.
fn job(
    recording: &Recording,
    runtime: &Runtime,
    limit: &str,
    scenario: &str,
    count: usize,
) -> Command {
    let options = ["--max-size", limit, "--trace", "kernel,hsa,alloc", "--ring-kib", "128"];
    let program = runtime.program_with("flight_recorder.c", &["-rdynamic"]);
    let mut command = recording.command(&SoftGpu::new(), &options, program);
    command.args([scenario, &count.to_string()]);
    command
}

fn statuses(report: &Value) -> Vec<&str> {
    report["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["status"].as_str().unwrap())
        .collect()
}

/// What the numbered calls of `reliability.h` returned.
fn call_numbers(recording: &Recording) -> Vec<i64> {
    recording.collect(|record| match record.view() {
        ringtrace_trace::View::Call(call) if call.name == "hsa_signal_exchange_relaxed" => {
            call.result
        }
        _ => None,
    })
}

on_each_runtime! {
    fn deleted_processes_are_told_of_and_a_crashed_one_is_spared(runtime) {
        let (recording, workers) = (Recording::new(), count(8, 40));
        let finished = run(&mut job(&recording, runtime, "1M", "workers_and_a_crash", workers)).succeeded();
        let report = recording.report();
        let mut expected = vec!["deleted"; workers + 1];
        expected[0] = "exited";
        expected[2] = "recovered";
        assert_eq!(statuses(&report), expected);
        assert_eq!(report["processes"][2]["pid"], finished.numbers("crashed")[0]);
        // It may have crashed before its kernels' ends were collected.
        let [finished_kernels, unfinished] =
            [&report["records"]["kernel"], &report["unfinished_count"]].map(|it| it.as_u64().unwrap());
        assert_eq!(finished_kernels + unfinished, 7);
        assert_eq!(report["complete"], false);
        let note = format!("no records are left of {} processes", workers - 1);
        assert!(finished.stderr.contains(&note) && recording.report_text().contains(&note), "{finished}");
        assert!(disk_use(&recording.folder()) < LIMIT);
        // The first worker began the trace.
        let crashed = recording.processes()[2].origin_ns().unwrap();
        assert!(report["start_ns"].as_u64().unwrap() < crashed);
        recording.export("perfetto");
    }

    fn many_live_workers_are_read_with_few_descriptors_and_from_a_container(runtime) {
        let (recording, workers) = (Recording::new(), count(16, 256));
        let mut command = job(&recording, runtime, &format!("{}K", workers * 80), "idle_workers", workers);
        // At the default, the polling of hundreds of software GPUs fills two CPUs.
        command.env("RINGTRACE_SOFT_GPU_NAP_US", "100000");
        let mut running = spawn(command.stdin(Stdio::piped()));
        running.wait_for("busy");
        let report_in = |prefix: &str, script: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("{prefix} sh -ec '{script}; exec \"$0\" report --json \"$1\"' \"$0\" \"$1\"")]);
            run(command.arg(ringtrace().get_program()).arg(recording.folder()))
        };
        let mut reports = vec![report_in("", "ulimit -n 64").succeeded()];
        if run(Command::new("unshare").args(["-Urmpf", "--mount-proc", "true"])).status.success() {
            reports.push(report_in("unshare -Urmpf --mount-proc", "mount -t tmpfs shm /dev/shm").succeeded());
        } else {
            skip("user namespaces are not allowed here");
        }
        for finished in reports {
            let report: Value = serde_json::from_str(&finished.stdout).unwrap();
            assert_eq!(statuses(&report), vec!["running"; workers + 1]);
            assert!(report["dropped"] == 0 && report["damage"] == serde_json::json!([]), "{}", report["notes"]);
        }
        drop(running.stdin());
        running.finish().succeeded();
    }

    fn a_load_does_not_list_all_the_earlier_ones(runtime) {
        let (recording, loads) = (Recording::new(), count(100, 4000));
        let finished = run(&mut job(&recording, runtime, "2G", "loads", loads)).succeeded();
        assert!((1..20).contains(&finished.numbers("listings")[0]), "{finished}");
        assert_eq!(recording.folder().join("code-objects").read_dir().unwrap().count(), loads + 1);
    }

    fn it_rolls_on_after_the_program_drops_its_privileges(runtime) {
        // SAFETY: the call takes nothing and cannot fail.
        if unsafe { libc::geteuid() } != 0 {
            return skip("only root has privileges to drop");
        }
        // The new user can list the folder, or cannot even reach it.
        for mode in [0o755, 0o700] {
            let recording = Recording::new();
            fs::set_permissions(recording.scratch(""), fs::Permissions::from_mode(mode)).unwrap();
            let mut running = spawn(job(&recording, runtime, "1M", "drops_privileges", 200_000).stdin(Stdio::piped()));
            running.wait_for("half way");
            drop(running.stdin());
            for _ in 0..5 {
                let numbers = call_numbers(&recording);
                assert!(numbers.windows(2).all(|pair| pair[1] == pair[0] + 1));
            }
            running.finish().succeeded();
            let numbers = call_numbers(&recording);
            assert!((1..360_000).contains(&numbers[0]) && numbers == Vec::from_iter(numbers[0]..400_000));
            assert!(disk_use(&recording.folder()) < LIMIT);
            let report = recording.report();
            assert!(report["complete"] == true && report["dropped"] == 0, "{report:#}");
            assert_kernels(&recording, &[("alpha", 10)]);
            assert_eq!(unfinished(&recording), ["soft_gpu_gate"]);
            assert_eq!(report["gpus"][0]["peak_bytes"], 64 << 20);
            assert_eq!(recording.ring_parent().read_dir().unwrap().count(), 0);
        }
    }

    fn peak_memory_counts_what_was_allocated_before_the_cut(runtime) {
        for pages in [0, 1200] {
            let recording = Recording::new();
            run(&mut job(&recording, runtime, "1M", "holds_memory", pages)).succeeded();
            assert!(recording.process().is_trimmed());
            assert_eq!(recording.report()["gpus"][0]["peak_bytes"], (264 << 20) + 4096 * pages);
        }
    }

    fn memory_that_a_window_inherited_and_freed_before_the_cut_is_not_held_after_it(runtime) {
        let recording = Recording::new();
        run(&mut job(&recording, runtime, "1M", "frees_in_a_later_window", 0)).succeeded();
        assert!(recording.process().is_trimmed());
        assert_eq!(recording.report()["gpus"][0]["peak_bytes"], 64 << 20, "the two were never held at once");
    }

    fn the_time_origin_stays_while_it_rolls(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), OPTIONS);
        let before = recording.report();
        server.ask("call 400000");
        server.finish();
        let (after, process) = (recording.report(), recording.process());
        assert!(process.is_trimmed());
        assert_eq!(after["start_ns"], before["start_ns"]);
        let (first, last) = process.time_range_ns().unwrap();
        assert_eq!(after["duration_ns"], last - first);
    }

    fn the_newest_is_kept_and_a_kernel_that_hung_before_the_cut_is_still_named(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), OPTIONS);
        server.ask("launch 10 alpha");
        server.ask("hold");
        let peak = peak_during(&recording, || _ = server.ask("call 1000000"));
        assert!((LIMIT / 2..LIMIT).contains(&peak), "{peak}");
        server.ask("launch 20 beta");

        eventually("the last kernels are written", || {
            recording.report()["records"]["kernel"] == 20
        });
        eventually("only the held kernel is in flight", || {
            unfinished(&recording) == ["soft_gpu_gate"]
        });
        assert_kernels(&recording, &[("beta", 20)]);
        let stuck = fs::read_to_string(recording.export("csv").join("unfinished_kernels.csv"));
        assert!(stuck.unwrap().contains("soft_gpu_gate"));
        let elf = exported_elf(&recording.export("code-objects"), "soft_gpu_gate");
        assert!(elf == fs::read(code_object("kernels.hip")).unwrap());

        server.ask("release");
        server.finish();
        assert_whole(&recording);
        assert!(recording.report_text().contains("the oldest records were deleted"));
    }

    fn several_processes_share_the_limit(runtime) {
        let recording = Recording::new();
        let mut command = recording.command(&SoftGpu::new(), OPTIONS, "sh");
        let script = r#"for _ in 1 2 3; do "$0" "call 400000" & done; wait; "$0" "launch 20 beta""#;
        command.args(["-c", script]).arg(Server::program(runtime));
        let peak = peak_during(&recording, || _ = run(&mut command).succeeded());
        assert!((LIMIT / 2..LIMIT).contains(&peak), "{peak}");
        assert!(recording.processes().iter().any(|process| process.is_trimmed()));
        assert_kernels(&recording, &[("beta", 20)]);
        let report = recording.report();
        assert!(report["dropped"] == 0 && report["damage"] == serde_json::json!([]), "{report:#}");
    }

    fn it_can_be_read_while_it_rolls_and_after_a_kill(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), OPTIONS);
        server.ask("hold");
        server.ask("start_threads");
        server.say("call 1000000000000");
        eventually("it has been cut", || recording.process().is_trimmed());
        for _ in 0..5 {
            let report = recording.report();
            assert!(
                report["damage"] == serde_json::json!([]) && report["dropped"] == 0,
                "{report:#}"
            );
            assert!(!report.to_string().contains("<unknown kernel>"), "{report:#}");
        }
        drop(server);
        eventually("it is dead", || {
            recording.process().status() == Status::Recovered
        });
        // A backlog at the kill is recovered whole, so on a busy machine it may exceed its reserve.
        let files = fs::read_dir(recording.folder()).unwrap().flatten().map(|it| it.path());
        let recovered = files.filter(|path| path.to_string_lossy().ends_with(".rings.rtrace"));
        let recovered_bytes: u64 = recovered.map(|path| disk_use(&path)).sum();
        assert!(disk_use(&recording.folder()) - recovered_bytes < LIMIT);
        // Each of the four threads has at most three in flight.
        let unfinished = unfinished(&recording);
        assert!(unfinished[0] == "soft_gpu_gate" && unfinished.len() <= 13, "{unfinished:?}");
    }

    fn a_hung_job_can_be_asked_without_a_limit_too(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &[]);
        server.ask("launch 3 beta");
        server.ask("hold");
        eventually("the held kernel is named", || unfinished(&recording) == ["soft_gpu_gate"]);
        assert_eq!(recording.report()["complete"], false);
    }
}
