//! What `attach` and the window options refuse, and what they say then.

use std::os::unix::process::CommandExt;

use ringtrace_tests::{Server, SoftGpu, on_each_runtime, run, skip};

use super::*;

#[track_caller]
fn assert_refused(command: &mut Command, message: &str) {
    let finished = run(command);
    assert!(!finished.status.success() && finished.stderr.contains(message), "{finished}");
}

/// As in a script that runs `record --paused -- PROGRAM &` and at once `attach $!`.
#[test]
fn a_launcher_that_has_not_started_its_program_yet_is_waited_for() {
    let mut held = Command::new("sh");
    held.args(["-c", "echo held; read line", "ringtrace", "record", "--paused"]);
    let mut held = spawn(held.stdin(std::process::Stdio::piped()));
    held.wait_for("held");
    assert_refused(attach(held.pid()).args(["--duration", "0"]), "waiting for a process");
}

on_each_runtime! {
    fn a_process_that_was_not_started_paused_is_refused_with_the_remedy(runtime) {
        let untraced = Server::spawn(&mut SoftGpu::new().command(Server::program(runtime)));
        let (_recording, unpaused) = Server::record(runtime, &SoftGpu::new(), &[]);
        for mut server in [untraced, unpaused] {
            assert_refused(&mut attach(server.pid()), "Start it with `ringtrace record --paused");
            server.ask("launch 1 alpha");
            server.finish();
        }
    }

    fn a_second_attacher_is_refused_and_the_first_goes_on(runtime) {
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let first = open_window(server.pid());
        assert_refused(&mut attach(server.pid()), "already attached");
        // One for the launcher is another family's, and shares the window.
        detach(open_window(server.running.pid()));
        server.ask("launch 3 beta");
        detach(first);
        assert_kernels(&recording, &[("beta", 3)]);
    }

    fn another_user_is_refused_by_the_command_and_by_the_recorder(runtime) {
        // SAFETY: the call takes nothing and cannot fail.
        if unsafe { libc::geteuid() } != 0 {
            return skip("only root can become another user");
        }
        let (recording, mut server) = Server::record(runtime, &SoftGpu::new(), &["--paused"]);
        let pid = server.pid().to_string();
        // Where that user can reach it.
        let copy = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        run(Command::new("install").arg(ringtrace().get_program()).arg(&copy)).succeeded();
        let mut as_nobody = Command::new(&copy);
        assert_refused(as_nobody.args(["attach", &pid]).uid(65534), "belongs to another user");
        let stranger = run(Command::new(runtime.program("stranger.c")).arg(&pid)).succeeded();
        assert_eq!(stranger.numbers("answer"), [0]);
        assert!(recording.process().is_dormant());
    }
}

#[test]
fn a_window_in_which_no_process_used_a_gpu_is_a_failure() {
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), &["--paused"], "sh");
    let mut shell = Server::spawn(command.args(["-c", "echo up; cat"]));
    shell.running.wait_for("up");
    assert_refused(
        attach(shell.running.pid()).args(["--duration", "10ms"]),
        "nothing was recorded",
    );
}

#[test]
fn bad_options_are_refused_before_the_launch() {
    assert_refused(&mut attach(u32::MAX), "no process has PID");
    let recording = Recording::new();
    for (options, message) in [
        (&["--max-size", "10K"][..], "at least 1M"),
        (&["--delay", "soon"], "such as 500ms"),
        (&["--paused", "--duration", "2s"], "cannot go with"),
    ] {
        assert_refused(&mut recording.command(&SoftGpu::new(), options, "true"), message);
        assert!(!recording.folder().exists());
    }
}
