//! `--max-size`, and reading a trace while it is written.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ringtrace_tests::{Server, SoftGpu, code_object, on_each_runtime};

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

on_each_runtime! {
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
        let peak = peak_during(&recording, || _ = ringtrace_tests::run(&mut command).succeeded());
        assert!((LIMIT / 2..LIMIT).contains(&peak), "{peak}");
        assert!(recording.processes().iter().any(|process| process.is_trimmed()));
        assert_kernels(&recording, &[("beta", 20)]);
        assert_whole(&recording);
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
            recording.process().status() == ringtrace_trace::Status::Recovered
        });
        assert!(disk_use(&recording.folder()) < LIMIT);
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
