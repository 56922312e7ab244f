//! `record --paused` and `attach`.

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_tests::{Recording, Server, SoftGpu, count, on_each_runtime, run};
use ringtrace_trace::{View, clock};

use super::*;
use crate::api::libringtrace;

fn is_dormant(recording: &Recording) -> bool {
    recording.process().is_dormant()
}

on_each_runtime! {
    fn only_windows_are_recorded_and_each_can_be_read_on_detaching(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        server.ask("launch 5 alpha");
        assert_kernels(&recording, &[]);

        // By the program's PID, and then by the launcher's.
        for (pid, so_far) in [(server.pid(), 7), (server.running.pid(), 14)] {
            let attacher = open_window(pid);
            assert!(!is_dormant(&recording));
            server.ask("launch 7 beta");
            detach(attacher);
            assert_eq!(
                recording.collect(|it| matches!(it.view(), View::Dispatch(_)).then_some(())).len(),
                so_far
            );
            assert_whole(&recording);
            server.ask("launch 5 alpha");
        }
        server.finish();
        assert_kernels(&recording, &[("beta", 14)]);
        assert_whole(&recording);
    }

    fn a_kernel_that_outlasts_its_window_is_not_hung_and_gets_its_times(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let pid = server.pid();
        let attacher = open_window(pid);
        server.ask("hold");
        detach(attacher);
        assert_whole(&recording);
        assert!(!recording.export("csv").join("unfinished_kernels.csv").exists());
        // More windows than a context remembers apart.
        (0..20).for_each(|_| _ = run(attach(pid).args(["--duration", "0"])).succeeded());
        server.ask("release");
        server.finish();
        assert_kernels(&recording, &[("soft_gpu_gate", 1)]);
        assert_whole(&recording);
    }

    fn the_window_closes_when_the_attacher_dies(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let attacher = open_window(server.pid());
        server.ask("launch 3 beta");
        attacher.signal(libc::SIGKILL);
        attacher.finish();
        eventually("the window closed", || is_dormant(&recording));
        server.ask("launch 5 alpha");
        server.finish();
        assert_kernels(&recording, &[("beta", 3)]);
    }

    fn the_attacher_ends_when_the_program_dies_even_if_a_forked_child_lives_on(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let pid = server.pid();
        let attacher = open_window(pid);
        server.ask("launch 3 beta");
        server.ask("fork_idler");
        server.say("a line that ends it");
        attacher.finish().succeeded();
        assert_kernels(&recording, &[("beta", 3)]);
    }

    fn children_join_the_window_also_those_that_start_inside_it(runtime) {
        let recording = Recording::new();
        let script = r#"echo up; read x; "$0" "launch 2 beta"; "$0"; "$0" "launch 9 uses_lds""#;
        let mut command = recording.command(&SoftGpu::new(), &["--paused"], "sh");
        let mut shell = Server::spawn(command.args(["-c", script]).arg(Server::program(runtime)));
        shell.running.wait_for("up");
        let attacher = attach_until(shell.running.pid(), "waiting for a process");
        shell.say("go");
        shell.ask("launch 3 alpha");
        detach(attacher);

        let attacher = open_window(shell.running.pid());
        shell.ask("launch 4 alpha");
        detach(attacher);
        shell.finish();
        assert_kernels(&recording, &[("alpha", 7), ("beta", 2)]);
        assert_whole(&recording);
    }

    fn variables_and_preloading_do_the_same_without_the_launcher(runtime) {
        let recording = Recording::new();
        let preload = std::env::join_paths([SoftGpu::library(), libringtrace()]).unwrap();
        let mut command = Command::new(Server::program(runtime));
        command.env("LD_PRELOAD", preload).env("HSA_TOOLS_LIB", libringtrace());
        command.env("RINGTRACE_OUTPUT", recording.folder()).env("RINGTRACE_PAUSED", "1");
        let mut server = Server::spawn(command.env("RINGTRACE_RING_DIR", recording.ring_parent()));
        server.ask("launch 5 alpha");
        let attacher = open_window(server.running.pid());
        server.ask("launch 7 beta");
        // The attacher ends with it, although nobody has reaped it.
        server.running.signal(libc::SIGKILL);
        attacher.finish().succeeded();
        assert_kernels(&recording, &[("beta", 7)]);
    }

    fn a_program_that_takes_our_descriptors_keeps_them_and_can_be_attached_to(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let pid = server.pid();
        server.ask("replace_descriptors");
        eventually("it listens again", || {
            run(attach(pid).args(["--duration", "0"])).status.success()
        });
        let attacher = open_window(pid);
        server.ask("launch 3 beta");
        detach(attacher);
        assert_eq!(server.ask("count_descriptors"), 800);
        assert_kernels(&recording, &[("beta", 3)]);
    }

    fn many_windows_on_four_launching_threads_change_nothing_and_leak_nothing(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        // Small rings, so that they are all in use after the first rounds.
        let (recording, mut server) =
            Server::record(runtime, &gpu, &["--paused", "--ring-kib", "16"]);
        let pid = server.pid();
        let process = format!("/proc/{pid}");
        let descriptors = || std::fs::read_dir(format!("{process}/fd")).unwrap().count();
        server.ask("start_threads");
        let (mut windows, mut early) = (Vec::new(), None);
        for round in 0..count(20, 100) {
            let start = clock::boottime_ns();
            let attacher = open_window(pid);
            server.ask("launch 1 beta");
            std::thread::sleep(Duration::from_millis(20));
            detach(attacher);
            windows.push(start..clock::boottime_ns());
            if round == 9 {
                early = Some((status_field(&process, "RssAnon"), descriptors()));
            }
        }
        let ((early_kib, early_descriptors), late_kib) =
            (early.unwrap(), status_field(&process, "RssAnon"));
        println!("anonymous memory: {early_kib} KiB after 10 windows, {late_kib} KiB after all");
        assert!(late_kib < early_kib + 512, "{early_kib} KiB grew to {late_kib}");
        eventually("no descriptor has leaked", || descriptors() <= early_descriptors);
        let launched = server.ask("stop_threads");
        server.finish();

        let mut ran = BTreeMap::<u32, u32>::new();
        for kernel in gpu.ledger().named("alpha") {
            let before = ran.entry(kernel.queue).or_default();
            assert!(
                kernel.grid[0] == 64 * (1 + *before % 100) && kernel.end.is_some(),
                "{kernel:?}"
            );
            *before += 1;
        }
        assert_eq!((ran.len(), u64::from(ran.values().sum::<u32>())), (4, launched));

        let kernels = recording.collect(|record| match record.view() {
            View::Dispatch(it) => Some((it.name.to_owned(), it.submitted_ns, record.thread())),
            _ => None,
        });
        for window in &windows {
            let inside = kernels.iter().filter(|kernel| window.contains(&kernel.1));
            let names: BTreeSet<_> = inside.map(|kernel| kernel.0.as_str()).collect();
            assert_eq!(names, ["alpha", "beta"].into(), "in {window:?}");
        }
        let threads: BTreeSet<_> =
            kernels.iter().map(|kernel| kernel.2).filter(|&id| id != 0).collect();
        assert_eq!(threads.len(), 5);
        assert_whole(&recording);
    }

    fn a_hip_program_is_attached_to_long_after_its_start(runtime) {
        let recording = Recording::new();
        let program = runtime.program("server_hip.hip");
        let mut server =
            Server::spawn(&mut recording.command(&SoftGpu::new(), &["--paused"], program));
        server.ask("5");
        let attacher = open_window(server.running.pid());
        server.ask("7");
        detach(attacher);
        server.ask("5");
        server.finish();
        assert_kernels(&recording, &[("step", 7)]);
    }
}
