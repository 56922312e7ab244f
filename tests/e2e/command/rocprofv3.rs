//! Command lines of rocprofv3, with its name changed.

use super::*;
use crate::export::expect;
use ringtrace_tests::{Finished, ringtrace, run};
use serde_json::json;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::process::Command;

/// A folder to run `rocprofv3_job.hip` in.
struct Site {
    recording: Recording,
    job: PathBuf,
}

impl Site {
    fn new() -> Option<Self> {
        let job = Runtime::rocm7()?.program("rocprofv3_job.hip");
        Some(Self { recording: Recording::new(), job })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.recording.scratch(name)
    }

    /// `ringtrace FLAGS --`, to add a program to.
    fn launcher(&self, flags: &str) -> Command {
        let mut command = ringtrace();
        command.args(flags.split(' ')).args(SoftGpu::new().record_flag()).arg("--");
        command.current_dir(self.path("")).env("JOB", &self.job);
        command
    }

    /// Another program, with the folder and the variables of `launcher`.
    fn command_like(&self, launcher: &Command, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.envs(launcher.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.path(""));
        command
    }

    #[track_caller]
    fn run(&self, flags: &str) -> Finished {
        run(self.launcher(flags).arg(&self.job)).succeeded()
    }

    #[track_caller]
    fn script(&self, flags: &str, script: &str) -> Finished {
        run(self.launcher(flags).args(["sh", "-c", script])).succeeded()
    }

    /// What a folder holds, with spaces between the names.
    fn list(&self, folder: &str) -> String {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names.join(" ")
    }

    /// The rows of a CSV file, each as these columns with spaces between them, in order.
    #[track_caller]
    fn rows(&self, file: &str, columns: &[&str]) -> Vec<String> {
        let reader = csv::Reader::from_path(self.path(file)).unwrap();
        let pick = |row: HashMap<String, String>| {
            columns.iter().map(|&column| &*row[column]).collect::<Vec<_>>().join(" ")
        };
        let mut rows: Vec<_> = reader.into_deserialize().map(|row| pick(row.unwrap())).collect();
        rows.sort();
        rows
    }

    fn counted(&self, prefix: &str) -> Vec<String> {
        let file = format!("{prefix}_counter_collection.csv");
        self.rows(&file, &["Dispatch_Id", "Kernel_Name", "Counter_Name"])
    }
}

#[test]
fn the_files_have_rocprofv3s_names_and_columns() {
    let Some(site) = Site::new() else { return };
    let finished =
        site.run("--kernel-trace --stats TRUE -S -u usec -d out -o run -f csv JSON pftrace rocpd");
    assert_eq!(finished.stdout, "ran\n", "stdout is the program's");
    assert_says(&finished.stderr, &["ROCPROFV3 SUMMARY:", "DURATION (usec)", "| KERNEL_DISPATCH "]);
    assert_eq!(
        site.list("out"),
        "ringtrace-out run_agent_info.csv run_domain_stats.csv run_kernel_stats.csv \
         run_kernel_trace.csv run_results.db run_results.json run_results.pftrace"
    );
    let text = fs::read_to_string(site.path("out/run_kernel_trace.csv")).unwrap();
    assert!(text.lines().next().unwrap().ends_with(r#""Grid_Size_Y","Grid_Size_Z""#), "{text}");
    let (gemm, scale) = ("gemm(float*)", "void lib::scale<2ul>(float*)");
    let launches = [gemm, gemm, gemm, scale, scale].into_iter().zip(1..);
    assert_eq!(
        site.rows("out/run_kernel_trace.csv", &["Dispatch_Id", "Kernel_Name"]),
        launches.map(|(name, id)| format!("{id} {name}")).collect::<Vec<_>>()
    );
    let agents =
        site.rows("out/run_agent_info.csv", &["Agent_Type", "Simd_Per_Cu", "Gfx_Target_Version"]);
    assert_eq!(agents, ["CPU 0 0", "GPU 4 90010"]);
    let sql = "SELECT DISTINCT name, static_lds_size, static_scratch_size FROM kernels ORDER BY 1";
    expect(
        "sqlite",
        &site.path("out/run_results.db"),
        &[(sql, json!([[gemm, 256, 0], [scale, 0, 0]]))],
    );
    let report = run(ringtrace().args(["report", "--json"]).arg(site.path("out"))).succeeded();
    assert_eq!(serde_json::from_str::<Value>(&report.stdout).unwrap()["records"]["kernel"], 5);
}

#[test]
fn a_link_called_rocprofv3_leaves_a_database_for_each_process() {
    let Some(site) = Site::new() else { return };
    let own = ringtrace();
    std::os::unix::fs::symlink(own.get_program(), site.path("rocprofv3")).unwrap();
    let mut link = site.command_like(&own, site.path("rocprofv3"));
    link.arg("-r").args(SoftGpu::new().record_flag());
    run(link.args(["--", "sh", "-c", "$0; $0"]).arg(&site.job)).succeeded();
    let trace = ringtrace_trace::Trace::open(site.path("ringtrace-out")).unwrap();
    assert_eq!(trace.files().len(), 2);
    for info in trace.files().iter().map(|files| files.info()) {
        let path = site.path(&format!("{}/{}_results.db", info.host, info.pid));
        let sql = "SELECT pid, count(*) FROM rocpd_kernel_dispatch";
        expect("sqlite", &path, &[(sql, json!([[info.pid, 5]]))]);
    }
}

#[test]
fn each_flag_shows_only_its_domain() {
    let Some(site) = Site::new() else { return };
    site.run(
        "record -s --hsa-core-trace=no --kernel-trace off --hip-trace 0 --kfd-trace 0 -f csv -o a",
    );
    assert_eq!(
        site.list(""),
        "a_agent_info.csv a_hsa_api_trace.csv a_marker_api_trace.csv a_memory_allocation_trace.csv \
         a_memory_copy_trace.csv ringtrace-out"
    );
    let mut domains = site.rows("a_hsa_api_trace.csv", &["Domain"]);
    domains.dedup();
    assert_eq!(domains, ["HSA_AMD_EXT_API"]);
}

#[test]
fn kernels_and_gpus_are_named_as_asked() {
    let Some(site) = Site::new() else { return };
    site.run("--kernel-trace --kernel-rename -T -A type-relative -f csv -d out -o a");
    let rows = site.rows("out/a_kernel_trace.csv", &["Dispatch_Id", "Kernel_Name", "Agent_Id"]);
    assert_eq!(
        rows,
        ["1 gemm", "2 step", "3 step", "4 scale", "5 scale"].map(|it| format!("{it} GPU 0"))
    );
    assert_eq!(site.list("out"), "a_agent_info.csv a_kernel_trace.csv ringtrace-out");
    let mut again = ringtrace();
    run(again.args(["--from-trace", "out", "-M", "-fcsv", "-ob"]).current_dir(site.path("")))
        .succeeded();
    assert_eq!(site.rows("b_kernel_trace.csv", &["Kernel_Name"])[0], "_Z4gemmPf");
}

#[test]
fn each_job_is_a_pass_with_its_own_filters() {
    let Some(site) = Site::new() else { return };
    let jobs = "jobs:\n- pmc: [SQ_WAVES]\n  kernel_include_regex: ^gemm$\n  kernel_iteration_range: '[2-9]'\n\
                - pmc: [GRBM_COUNT]\n  kernel_exclude_regex: gemm\n  advanced_thread_trace: false\n";
    fs::write(site.path("jobs.yaml"), jobs).unwrap();
    let finished = site.run("-i jobs.yaml --pmc SQ_WAVES GRBM_COUNT -T -f csv -d out -o a");
    assert_eq!(finished.stdout, "ran\n".repeat(3));
    assert_eq!(site.list("out"), "pass_1 pass_2 pass_3");
    assert_eq!(site.list("out/pass_2"), "a_agent_info.csv a_counter_collection.csv ringtrace-out");
    assert_eq!(site.counted("out/pass_1/a").len(), 4);
    assert_eq!(site.counted("out/pass_2/a"), ["2 gemm SQ_WAVES", "3 gemm SQ_WAVES"]);
    assert_eq!(site.counted("out/pass_3/a"), ["4 scale GRBM_COUNT", "5 scale GRBM_COUNT"]);
}

#[test]
fn each_line_of_a_text_file_is_a_pass() {
    let Some(site) = Site::new() else { return };
    fs::write(
        site.path("list.txt"),
        "pmc: SQ_WAVES\r\npmc:\r\nrange: 2:4\r\nkernel: scale<2ul>\r\n",
    )
    .unwrap();
    site.run("-i list.txt -f csv -o a");
    assert_eq!(site.counted("pmc_1/a"), ["4 void lib::scale<2ul>(float*) SQ_WAVES"]);
    assert_eq!(site.rows("pmc_2/a_kernel_trace.csv", &["Kind"]).len(), 5);
}

#[test]
fn what_is_wrong_is_refused_before_any_pass_runs() {
    let Some(site) = Site::new() else { return };
    fs::write(site.path("jobs.json"), r#"{"jobs": [{}, {"output_format": ["otf2"]}]}"#).unwrap();
    let split = "--multi-pass --kernel-include-regex gemm --pmc SQ_WAVES SQ_INSTS_VALU SQ_INSTS_SALU \
                 SQ_INSTS_SMEM SQ_INSTS_LDS SQ_INSTS_MFMA SQ_WAIT_ANY SQ_WAVE_CYCLES SQ_BUSY_CYCLES";
    for (flags, code, cause) in [
        (split, 125, "would not agree on Dispatch_Id"),
        ("--kernel-trace -f otf2", 2, "use pftrace"),
        ("--pc-sampling-method host_trap", 2, "--pc-sampling-method"),
        ("-i jobs.json", 125, "in job 2"),
        ("--pmc SQ_WAVES --pmc NO_SUCH", 125, "NO_SUCH"),
        ("--pmc SQ_WAVES --kernel-exclude-regex (", 125, "--kernel-exclude-regex"),
    ] {
        let finished = run(site.launcher(flags).arg(&site.job));
        assert_eq!(
            (finished.status.code(), &*site.list("")),
            (Some(code), "jobs.json"),
            "{finished}"
        );
        assert_says(&finished.stderr, &[cause]);
    }
}

#[test]
fn a_second_run_keeps_the_first() {
    let Some(site) = Site::new() else { return };
    fs::write(site.path("a_results.db"), "AMD's").unwrap();
    site.run("--kernel-trace -o a");
    site.run("--kernel-trace -o a");
    assert_eq!(
        site.list(""),
        "a_results.db a_results.db.~1~ a_results.db.~2~ ringtrace-out ringtrace-out.1"
    );
    assert_eq!(fs::read_to_string(site.path("a_results.db.~1~")).unwrap(), "AMD's");
}

#[test]
fn files_are_named_after_each_processs_own_variables_and_rank() {
    let Some(site) = Site::new() else { return };
    let flags = "--kernel-trace --profile-mpi-ranks 1-2 -d out -o %env{SLOT}%.%rank%";
    site.script(flags, "RANK=0 $JOB; RANK=1 SLOT=x $JOB");
    for rank in ["2", "3"] {
        let mut launcher = site.launcher(flags);
        let finished = run(launcher.arg(&site.job).env("RANK", rank).env("SLOT", "y")).succeeded();
        assert_eq!(finished.stdout, "ran\n");
    }
    assert_eq!(site.list("out"), "ringtrace-out ringtrace-out.1 x.1_results.db y.2_results.db");
}

#[test]
fn a_server_that_outlives_its_script_gets_its_files_later() {
    let Some(site) = Site::new() else { return };
    run(Command::new("mkfifo").args(["go", "done"].map(|name| site.path(name)))).succeeded();
    let script = "(read line <go; $JOB; echo >done) >/dev/null 2>&1 &";
    let launcher = site.launcher("--kernel-trace -f csv -d out -o a");
    // The harness ends all that a command leaves behind, so a shell around it lets the server work.
    let mut shell = site.command_like(&launcher, "sh");
    shell.args(["-c", r#""$@"; ls out; echo >go; read line <done"#, "sh"]);
    shell.arg(launcher.get_program()).args(launcher.get_args());
    let finished = run(shell.args(["sh", "-c", script])).succeeded();
    assert_eq!(finished.stdout, "ringtrace-out\n");

    let (_, words) = finished.stderr.split_once("redo the export: ringtrace ").unwrap();
    let words = words.lines().next().unwrap().split(' ');
    run(ringtrace().args(words).current_dir(site.path(""))).succeeded();
    assert_eq!(site.rows("out/a_kernel_trace.csv", &["Kind"]).len(), 5);
}

#[test]
fn only_the_selected_regions_and_periods_are_recorded() {
    let Some(site) = Site::new() else { return };
    for (name, flags, kernels) in [
        ("a", "--selected-regions", 1),
        ("b", "--selected-regions --selected-regions-ref-count", 2),
        ("c", "-P 0:1:1 1:1:0 --collection-period-unit hour", 1),
    ] {
        site.script(&format!("--kernel-trace {flags} -f csv -o {name}"), "$JOB regions");
        assert_eq!(
            site.rows(&format!("{name}_kernel_trace.csv"), &["Kind"]).len(),
            kernels,
            "{flags}"
        );
    }
    assert_says(&site.run("--kernel-trace -P 3600:1:1").stderr, &["there are no files"]);
}

#[test]
fn a_thread_trace_takes_each_kernels_first_launch() {
    let Some(site) = Site::new() else { return };
    site.run("--att=true --att-buffer-size 0x100000 -d out -o a");
    let rows = site.rows("out/a_thread_traces.csv", &["Dispatch_Id", "File"]);
    assert_eq!(rows, ["1 1_shader_engine_0_1.att", "4 1_shader_engine_0_4.att"]);
    assert!(site.path("out/a_1_shader_engine_0_4.att").is_file());
}

#[test]
fn the_counters_are_listed() {
    let finished = run(ringtrace().args(["-L", "--soft-gpu"])).succeeded();
    assert_says(&finished.stdout, &["Name    :\tgfx90a\n", "Counter_Name        :\tSQ_WAVES\n"]);
}
