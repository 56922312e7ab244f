//! What a dormant process costs. The `stop` benchmark has its share of a core.

use std::fs;

use ringtrace_tests::{Server, SoftGpu, on_each_runtime, run};

use super::*;

/// How often our threads have gone to sleep.
fn sleeps(pid: u32) -> u64 {
    let ours = threads_named(pid, |name| name.starts_with("ringtrace-"));
    ours.iter().map(|thread| status_field(thread, "voluntary_ctxt_switches")).sum()
}

on_each_runtime! {
    fn our_threads_sleep_between_windows_while_the_program_launches(runtime) {
        let (_recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let pid = server.pid();
        let attacher = open_window(pid);
        server.ask("launch 10 beta");
        detach(attacher);
        server.ask("start_threads");
        eventually("they wake at most 5 times in a second", || {
            let before = sleeps(pid);
            std::thread::sleep(Duration::from_secs(1));
            before != 0 && sleeps(pid) - before <= 5
        });
    }
}

#[test]
fn a_process_that_never_touches_the_gpu_gets_no_thread_and_no_file() {
    for options in [&["--paused", "--max-size", "1M"][..], &["--delay", "1ms", "--duration", "1h"]]
    {
        let recording = Recording::new();
        let mut command = recording.command(&SoftGpu::new(), options, "sh");
        let script =
            "grep -c libringtrace.so /proc/$$/maps >&2 && echo threads $(ls /proc/$$/task | wc -l)";
        assert_eq!(run(command.args(["-c", script])).succeeded().numbers("threads"), [1]);
        assert_eq!(fs::read_dir(recording.ring_parent()).unwrap().count(), 0);
        for entry in fs::read_dir(recording.folder()).unwrap() {
            assert_eq!(entry.unwrap().path().extension().unwrap(), "launch");
        }
    }
}
