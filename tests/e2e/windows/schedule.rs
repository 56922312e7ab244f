//! Windows chosen by `--delay`, `--duration` and ROCTx.

use ringtrace_tests::{Server, SoftGpu, count, on_each_runtime, run};
use ringtrace_trace::{View, clock};

use super::*;

const PAUSE: &str = "roctxProfilerPause";
const RESUME: &str = "roctxProfilerResume";

on_each_runtime! {
    fn a_delay_and_a_duration_bound_the_window(runtime) {
        let (recording, program) = (Recording::new(), Server::program(runtime));
        let mut command =
            recording.command(&SoftGpu::new(), &["--delay", "4s", "--duration", "2s"], program);
        let before_launch = clock::boottime_ns();
        let mut server = Server::spawn(&mut command);
        server.ask("start_threads");
        let has_records = || recording.process().record_count() != 0;
        eventually("a window came and went", || has_records() && recording.process().is_dormant());
        server.ask("launch 1 beta");
        server.ask("stop_threads");
        server.finish();

        let kernels = recording.collect(|record| match record.view() {
            View::Dispatch(it) => Some((it.name == "alpha", it.submitted_ns - before_launch)),
            _ => None,
        });
        assert!(
            !kernels.is_empty() && kernels.iter().all(|&(alpha, at)| alpha && at > 3_900_000_000)
        );
        assert_whole(&recording);
    }

    fn an_attach_ends_at_its_deadline(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        server.ask("start_threads");
        let (mut command, start) = (attach(server.pid()), Instant::now());
        run(command.args(["--duration", "500ms"])).succeeded();
        assert!(start.elapsed() >= Duration::from_millis(500) && recording.process().is_dormant());
        assert_eq!(recording.report()["kernels"][0]["symbol"], "alpha");
        assert_whole(&recording);
    }

    fn roctx_pauses_and_resumes_at_the_very_call(runtime) {
        let steps = [
            "launch 1 alpha",
            PAUSE,
            "launch 2 beta",
            RESUME,
            "launch 4 uses_lds",
            "hold",
            PAUSE,
            "release",
            "launch 8 beta",
        ];
        let record =
            |options| Recording::of(&SoftGpu::new(), options, Server::program(runtime), &steps).0;
        let recording = record(&[]);
        assert_kernels(&recording, &[("alpha", 1), ("uses_lds", 4), ("soft_gpu_gate", 1)]);
        assert_eq!(recording.report()["records"]["marker"], 3);
        assert_whole(&recording);
        assert_kernels(
            &record(&["--paused", "--trace", "kernel"]),
            &[("uses_lds", 4), ("soft_gpu_gate", 1)],
        );
        assert_kernels(&record(&["--delay", "1h"]), &[]);
        assert_kernels(&record(&["--duration", "0"]), &[]);
    }

    fn a_kernel_that_is_launched_as_a_window_closes_is_not_left_unfinished(runtime) {
        let windows = [PAUSE, RESUME].repeat(count(3000, 20_000));
        let steps = [&["start_threads"], &windows[..], &["stop_threads"]].concat();
        let (recording, _) = Recording::of(&SoftGpu::new(), &[], Server::program(runtime), &steps);
        assert_ne!(recording.report()["records"]["kernel"], 0);
        assert_whole(&recording);
    }

    fn an_attacher_outranks_a_pause(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let attacher = open_window(server.pid());
        server.ask(PAUSE);
        server.ask("launch 3 beta");
        detach(attacher);
        assert_kernels(&recording, &[("beta", 3)]);
    }
}
