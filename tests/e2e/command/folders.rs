//! Who may share a folder.

use super::*;
use ringtrace_tests::{on_each_runtime, ringtrace, run, spawn};
use std::fs;
use std::process::{Command, Stdio};

fn launch(recording: &Recording, runtime: &Runtime, options: &[&str], scenario: &str) -> Command {
    let mut command = recording.command(&SoftGpu::new(), options, job(runtime));
    command.arg(scenario);
    command
}

/// `record` with no `-o`, run in the recording's scratch folder.
fn plain(recording: &Recording, runtime: &Runtime, options: &[&str], scenario: &str) -> Command {
    let mut command = ringtrace();
    command.current_dir(recording.scratch("")).env("RINGTRACE_RING_DIR", recording.ring_parent());
    command.arg("record").args(SoftGpu::new().record_flag()).args(options);
    command.arg("--").arg(job(runtime)).arg(scenario);
    command
}

fn report(recording: &Recording, folder: &str) -> Value {
    let finished = run(ringtrace().args(["report", "--json"]).arg(recording.scratch(folder)));
    serde_json::from_str(&finished.succeeded().stdout).unwrap()
}

fn pids(recording: &Recording, folder: &str) -> Vec<Value> {
    each(&report(recording, folder)["processes"], "pid")
}

on_each_runtime! {
    fn without_an_output_each_finished_run_moves_aside_under_a_number(runtime) {
        let recording = Recording::new();
        let again = || run(&mut plain(&recording, runtime, &[], "small")).succeeded();
        let runs = [again(), again(), again()];
        assert_says(&runs[2].stderr, &["moved the earlier run to ringtrace-out.2"]);
        for (folder, run) in ["ringtrace-out.1", "ringtrace-out.2", "ringtrace-out"].iter().zip(&runs) {
            assert_eq!(pids(&recording, folder), run.numbers("pid"));
        }
        fs::remove_dir_all(recording.scratch("ringtrace-out.1")).unwrap();
        assert_says(&again().stderr, &["ringtrace-out.3"]);
        let named = run(&mut plain(&recording, runtime, &["-o", "ringtrace-out"], "small"));
        assert_eq!(named.status.code(), Some(125));
    }

    fn a_killed_run_is_recovered_before_it_moves(runtime) {
        let recording = Recording::new();
        let mut killed = spawn(plain(&recording, runtime, &[], "stuck").stdin(Stdio::piped()));
        let printed = killed.wait_for("stuck");
        let program = printed.split_whitespace().nth(1).unwrap();
        drop(killed);
        let is_alive = |stat: String| !stat.contains(") Z ");
        while fs::read_to_string(format!("/proc/{program}/stat")).is_ok_and(is_alive) {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        run(&mut plain(&recording, runtime, &[], "small")).succeeded();
        fs::remove_dir_all(recording.ring_parent()).unwrap();
        let moved = run(ringtrace().arg("report").arg(recording.scratch("ringtrace-out.1")));
        assert_says(&moved.stdout, &["every record recovered", "soft_gpu_gate"]);
    }

    fn a_folder_in_which_a_run_goes_on_stays(runtime) {
        let recording = Recording::new();
        let mut live = spawn(plain(&recording, runtime, &[], "stuck").stdin(Stdio::piped()));
        live.wait_for("stuck");
        for _ in 0..2 {
            let beside = run(&mut plain(&recording, runtime, &[], "small")).succeeded();
            assert_says(&beside.stderr, &["another run is recording"]);
        }
        assert_eq!(pids(&recording, "ringtrace-out").len(), 3);
    }

    fn ranks_that_start_together_move_the_earlier_run_once(runtime) {
        let recording = Recording::new();
        for job in ["7", "8"] {
            let start = |rank: u32| {
                let mut command = plain(&recording, runtime, &[], "small");
                spawn(command.env("SLURM_JOB_ID", job).env("SLURM_PROCID", rank.to_string()))
            };
            for rank in [0, 1, 2, 3].map(start) {
                rank.finish().succeeded();
            }
        }
        for (folder, job) in [("ringtrace-out.1", "job 7"), ("ringtrace-out", "job 8")] {
            assert_eq!(each(&report(&recording, folder)["processes"], "run"), [job; 4]);
        }
    }

    fn an_earlier_run_is_neither_overwritten_nor_joined(runtime) {
        let recording = small_recording(runtime, &[]);
        let before = recording.report();
        let second = run(&mut launch(&recording, runtime, &[], "small"));
        assert_eq!((second.status.code(), second.stdout.as_str()), (Some(125), ""));
        assert_says(&second.stderr, &["already holds an earlier run", "-o"]);
        assert_eq!(recording.report(), before);
    }

    fn the_ranks_of_one_job_share_a_folder_with_no_other_job(runtime) {
        let recording = Recording::new();
        let rank = |job: &str, rank: &str| {
            let mut command = launch(&recording, runtime, &[], "small");
            run(command.env("SLURM_JOB_ID", job).env("SLURM_PROCID", rank)).status.code().unwrap()
        };
        assert_eq!([rank("7", "1"), rank("7", "0"), rank("7", "1"), rank("8", "2")], [0, 0, 125, 125]);
        let report = recording.report();
        assert_eq!(each(&report["processes"], "rank"), [0, 1]);
        assert_eq!(report["records"]["kernel"], 22);
    }

    fn launches_with_one_name_share_a_folder(runtime) {
        let recording = small_recording(runtime, &["--run", "sweep"]);
        run(&mut launch(&recording, runtime, &["--run", "sweep"], "small")).succeeded();
        assert_eq!(each(&recording.report()["processes"], "run"), ["sweep", "sweep"]);
    }

    fn a_launch_that_joins_a_live_one_says_so(runtime) {
        let recording = Recording::new();
        let mut first = spawn(launch(&recording, runtime, &[], "stuck").stdin(Stdio::piped()));
        first.wait_for("stuck");
        let second = run(&mut launch(&recording, runtime, &[], "small")).succeeded();
        assert_says(&second.stderr, &["another run is recording", "from 1 process"]);
        assert_says(&recording.report_text(), &["holds 2 runs", "still running"]);
        drop(first.stdin());
        first.finish().succeeded();
    }
}
