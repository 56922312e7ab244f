//! Command lines of rocprofv3, with its name changed.

use super::*;
use ringtrace_tests::{Finished, on_each_runtime, ringtrace, run};
use serde_json::json;
use std::collections::BTreeSet;
use std::process::Command;

/// `ringtrace FLAGS -- JOB`, run beside the recording's folder, which is `trace`.
fn as_rocprofv3(runtime: &Runtime, recording: &Recording, flags: &str) -> Command {
    let mut command = ringtrace();
    command.args(flags.split(' ')).args(SoftGpu::new().record_flag());
    command.arg("--").arg(job(runtime)).arg("small").current_dir(recording.scratch(""));
    command
}

fn record(runtime: &Runtime, flags: &str) -> (Recording, Finished) {
    let recording = Recording::new();
    let finished = run(&mut as_rocprofv3(runtime, &recording, flags));
    (recording, finished)
}

on_each_runtime! {
    fn each_trace_flag_chooses_its_kinds(runtime) {
        for (flags, kinds) in [
            ("--kernel-trace", "kernel"),
            ("--hip-trace --marker-trace", "hip,marker"),
            ("--hsa-trace --memory-copy-trace --trace kernel", "kernel,copy,hsa"),
            ("--runtime-trace", "kernel,copy,alloc,scratch,hip,marker"),
            ("--sys-trace", "kernel,copy,alloc,scratch,hsa,hip,marker"),
        ] {
            let (recording, finished) = record(runtime, &format!("{flags} -d trace"));
            finished.succeeded();
            assert_eq!(recording.process().info().traced, kinds);
            let counts = &recording.report()["records"];
            assert_eq!([counts["kernel"] == 11, counts["hsa"] != 0], ["kernel", "hsa"].map(|it| kinds.contains(it)));
        }
    }

    fn stats_and_formats_follow_the_run(runtime) {
        let (recording, finished) = record(runtime, "--kernel-trace --stats -d . -o trace --output-format csv pftrace rocpd");
        let finished = finished.succeeded();
        assert_says(&finished.stderr, &["Calls", "alpha"]);
        assert_eq!(finished.stdout.lines().count(), 1, "stdout is the program's");
        for name in ["results_csv/kernel_trace.csv", "results_csv/kernel_stats.csv", "results.pftrace", "results.db"] {
            assert!(recording.folder().join(name).metadata().is_ok_and(|it| it.len() != 0), "{name}: {finished}");
        }
    }

    fn each_rank_exports_its_own_records(runtime) {
        let recording = Recording::new();
        for (variable, rank) in [("RANK", "0"), ("OMPI_COMM_WORLD_RANK", "1"), ("PMI_RANK", "2"), ("SLURM_PROCID", "3")] {
            run(as_rocprofv3(runtime, &recording, "--kernel-trace -d trace --output-format csv").env(variable, rank)).succeeded();
            let mut file = csv::Reader::from_path(recording.folder().join(format!("rank{rank}_csv/kernel_trace.csv"))).unwrap();
            let rows = file.deserialize::<std::collections::HashMap<String, String>>();
            assert_eq!(rows.map(|row| row.unwrap()["Rank"].clone()).collect::<BTreeSet<_>>(), [rank.into()].into());
        }
        assert_eq!(each(&recording.report()["ranks"], "rank"), [0, 1, 2, 3]);
    }

    fn the_include_regex_chooses_what_is_counted(runtime) {
        let (recording, finished) = record(runtime, "--pmc SQ_WAVES --kernel-include-regex gam+a -d trace");
        finished.succeeded();
        let report = recording.report();
        let counted = report["kernels"].as_array().unwrap().iter().filter(|it| it["counters"] != json!({}));
        assert_eq!(counted.map(|kernel| &kernel["name"]).collect::<Vec<_>>(), ["gamma(int*)"]);
        assert_says(&recording.report_text(), &["SQ_WAVES"]);

        let (recording, finished) = record(runtime, "--kernel-trace --kernel-include-regex gam+a -d trace");
        assert_says(&finished.succeeded().stderr, &["report --kernel"]);
        assert_eq!(recording.report()["records"]["kernel"], 11);
    }

    fn a_format_that_we_lack_is_refused_before_the_launch(runtime) {
        let (recording, finished) = record(runtime, "--kernel-trace -d trace --output-format otf2");
        assert_eq!((finished.status.code(), recording.folder().exists()), (Some(2), false));
        assert_says(&finished.stderr, &["otf2", "csv, pftrace, rocpd"]);
    }
}
