//! Who may share a folder.

use super::*;
use ringtrace_tests::{on_each_runtime, run, spawn};
use std::process::{Command, Stdio};

fn launch(recording: &Recording, runtime: &Runtime, options: &[&str], scenario: &str) -> Command {
    let mut command = recording.command(&SoftGpu::new(), options, job(runtime));
    command.arg(scenario);
    command
}

on_each_runtime! {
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
