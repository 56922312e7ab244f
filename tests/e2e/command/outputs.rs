//! What `report` and `export` make of a trace.

use super::*;
use ringtrace_tests::{on_each_runtime, ringtrace, run};
use serde_json::json;
use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Stdio;

/// The rows of a CSV file, by column.
fn read_csv(path: &Path) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(path).unwrap().deserialize().map(Result::unwrap).collect()
}

fn number(row: &HashMap<String, String>, column: &str) -> u64 {
    row[column].parse().unwrap()
}

on_each_runtime! {
    fn the_report_gives_each_kernels_calls_and_times(runtime) {
        let recording = small_recording(runtime, &[]);
        let report = recording.report();
        let flags = ["complete", "simulated", "dropped", "untimed", "unfinished"].map(|key| &report[key]);
        assert_eq!(json!(flags), json!([true, true, 0, 0, []]));
        let names: Vec<_> = report["records"].as_object().unwrap().keys().collect();
        assert_eq!(names, ["alloc", "copy", "fault", "hip", "hsa", "kernel", "marker", "migration", "rccl", "scratch", "stream", "thread"]);
        assert_eq!(json!([report["records"]["kernel"], report["records"]["hsa"]]), json!([11, 0]));
        assert_eq!(each(&report["kernels"], "name"), ["alpha", "gamma(int*)"]);
        assert_eq!(each(&report["kernels"], "calls"), [10, 1]);
        for (key, ns) in [("total_ns", 75_000), ("p50_ns", 7000), ("p99_ns", 12_000)] {
            let found = report["kernels"][0][key].as_u64().unwrap();
            assert!(found.abs_diff(ns) < ns / 20, "{key} is {found}");
        }
        assert!(report["runtimes"][0].as_str().unwrap().starts_with("HSA"));
        assert_says(&recording.report_text(), &["command_job", "alpha", "gamma", "█", "simulated"]);
    }

    fn csv_agrees_with_the_report_and_joins_a_kernel_to_its_call(runtime) {
        let recording = small_recording(runtime, &["--trace", "kernel", "--trace", "hsa"]);
        let (report, folder) = (recording.report(), recording.export("csv"));
        assert!(folder.join("kernel_stats.csv").exists() && !folder.join("hip_api_trace.csv").exists());

        let kernels = read_csv(&folder.join("kernel_trace.csv"));
        let alphas = || kernels.iter().filter(|row| row["Kernel_Name"] == "alpha");
        let total: u64 =
            alphas().map(|row| number(row, "End_Timestamp") - number(row, "Start_Timestamp")).sum();
        assert_eq!(report["kernels"][0]["total_ns"], total);
        assert_eq!(alphas().map(|row| number(row, "Grid_Size_X")).sum::<u64>(), 55 * 64);
        assert!(kernels.iter().all(|row| row["Simulated"] == "1" && row["Agent_Id"] == "Agent 1"));

        let calls = read_csv(&folder.join("hsa_api_trace.csv"));
        assert_eq!(report["records"]["hsa"], calls.len());
        let launcher = calls.iter().find(|row| row["Correlation_Id"] == kernels[0]["Correlation_Id"]);
        assert_eq!(launcher.unwrap()["Function"], "hsa_queue_add_write_index_scacq_screl");
    }

    fn an_export_overwrites_nothing_and_leaves_nothing_when_it_fails(runtime) {
        let recording = small_recording(runtime, &["--trace", "all"]);
        let folder = recording.scratch("csv");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("hsa_api_trace.csv"), "mine").unwrap();
        let mut export = ringtrace();
        let finished = run(export.arg("export").arg(recording.folder()).args(["--format=csv", "-o"]).arg(&folder));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finished.stderr, &["hsa_api_trace.csv exists"]);
        assert_eq!(fs::read_to_string(folder.join("hsa_api_trace.csv")).unwrap(), "mine");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    fn a_kernel_that_never_finished_is_listed(runtime) {
        let recording = Recording::new();
        run(recording.command(&SoftGpu::new(), &[], job(runtime)).arg("stuck").stdin(Stdio::null())).succeeded();
        assert_eq!(each(&recording.report()["unfinished"], "name"), ["soft_gpu_gate"]);
        assert_says(&recording.report_text(), &["1 kernel not seen to finish", "soft_gpu_gate"]);
        let rows = read_csv(&recording.export("csv").join("unfinished_kernels.csv"));
        assert_eq!(rows.iter().map(|row| &row["Kernel_Name"]).collect::<Vec<_>>(), ["soft_gpu_gate"]);
    }

    fn an_odd_name_stays_text_everywhere(runtime) {
        let (recording, _) = Recording::of(&SoftGpu::new(), &[], job(runtime), &["odd_name"]);
        let name = "=\"a\",\n\x1b[2J\u{fffd}!";
        assert_eq!(each(&recording.report()["kernels"], "name"), [name]);
        assert_says(&recording.report_text(), &["=\"a\",\\n\\u{1b}[2J\u{fffd}!"]);
        let rows = read_csv(&recording.export("csv").join("kernel_trace.csv"));
        assert_eq!(rows[0]["Kernel_Name"], format!("'{name}"));
    }
}
