//! The exports as other tools' analysers read them: rocprofv3's files, and PyTorch's trace JSON.

use super::*;
use ringtrace_records::wire;
use ringtrace_tests::{Runtime, SoftGpu, is_full_or_skipped};
use ringtrace_trace::operations::collective::{ALL_GATHER, ALL_REDUCE};
use std::collections::BTreeMap;
use std::fs;

const SCALE: &str = "void scale<float>(float*, int)";

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// By name, the kernels' count and total time.
type Totals = BTreeMap<String, (u64, u64)>;

fn totals<'a>(kernels: impl Iterator<Item = (&'a Value, u64)>) -> Totals {
    let mut totals = Totals::new();
    for (name, ns) in kernels {
        let total = totals.entry(name.as_str().unwrap().into()).or_default();
        *total = (total.0 + 1, total.1 + ns);
    }
    totals
}

fn reported(recording: &Recording) -> Totals {
    let number = |kernel: &Value, key| kernel[key].as_u64().unwrap();
    let row = |it: &Value| {
        (it["name"].as_str().unwrap().into(), (number(it, "calls"), number(it, "total_ns")))
    };
    items(&recording.report()["kernels"]).iter().map(row).collect()
}

/// The one file of a format that rocprofv3's command line writes for all processes.
fn as_rocprofv3(recording: &Recording, flags: &[&str], name: &str) -> PathBuf {
    let mut command = ringtrace();
    command.arg("--from-trace").arg(recording.folder()).arg("-o").arg(recording.scratch("all"));
    run(command.args(flags)).succeeded();
    recording.scratch(&format!("all_{name}"))
}

#[test]
fn rocpds_joins_hold_for_each_process() {
    let recording = two_hosts();
    let path = recording.export("sqlite");
    let cases = [
        (
            "SELECT count(*) FROM sqlite_master, rocpd_metadata
             WHERE type = 'table' AND name = 'rocpd_kernel_dispatch' || value AND tag = 'uuid'",
            json!([[1]]),
        ),
        ("SELECT rank, count(*) FROM kernels GROUP BY guid ORDER BY 1", json!([[0, 4], [1, 4]])),
        (
            "SELECT count(*) FROM rocpd_kernel_dispatch k
             JOIN rocpd_event e ON (e.id, e.guid) = (k.event_id, k.guid)
             JOIN rocpd_string c ON (c.id, c.guid) = (e.category_id, k.guid)
             JOIN rocpd_string r ON (r.id, r.guid) = (k.region_name_id, k.guid)
             JOIN rocpd_info_node n ON (n.id, n.guid) = (k.nid, k.guid)
             JOIN rocpd_info_agent a ON (a.id, a.guid) = (k.agent_id, k.guid)",
            json!([[8]]),
        ),
        (
            "SELECT DISTINCT typeof(static_lds_size), typeof(static_scratch_size) FROM kernels",
            json!([["integer", "integer"]]),
        ),
    ];
    expect("sqlite", &path, &cases);
}

#[test]
fn a_gpu_has_one_row_however_many_processes_use_it() {
    let recording = one_process(|it| it.kernel("a", 1, 2));
    let rows = || fs::read_to_string(recording.export("csv").join("agent_info.csv")).unwrap();
    let alone = rows();
    let second = Identity { pid: 101, ..Identity::default() };
    Synthetic::write(&recording.folder(), second, |it| it.kernel("a", 1, 2));
    assert_eq!(rows().lines().count(), alone.lines().count());
    assert!(alone.contains("\"GPU\""));
}

#[test]
fn the_timeline_has_rocprofv3s_categories_and_arguments() {
    if !has_readers() {
        return;
    }
    let recording = one_process(every_kind);
    let path = as_rocprofv3(&recording, &["-f", "pftrace"], "results.pftrace");
    let argument = |name| format!("extract_arg(arg_set_id, 'debug.{name}')");
    let columns = ["corr_id", "delta_ns", "agent", "copy_bytes"].map(argument).join(", ");
    let sql = format!(
        "SELECT category, {columns} FROM slice WHERE ts IN (4000, 5000, 10000, 20000)
         AND category NOT IN ('graph', 'launch') ORDER BY ts"
    );
    let rows = json!([
        ["marker_api", 0, 3000, null, null],
        ["hip_api", 3, 1000, null, null],
        ["kernel_dispatch", 3, 2000, "Agent-1", null],
        ["memory_copy", 0, 1000, null, 4096],
    ]);
    expect("perfetto", &path, &[(&sql, rows)]);
}

#[test]
fn json_has_the_reports_totals_and_names_every_operation() {
    let recording = two_hosts();
    let file = read_json(&as_rocprofv3(&recording, &["-f", "json", "--stats"], "results.json"));
    let processes = items(&file["rocprofiler-sdk-tool"]);
    let index = |number: &Value| number.as_u64().unwrap() as usize;
    let kernels = processes.iter().flat_map(|process| {
        items(&process["buffer_records"]["kernel_dispatch"]).iter().map(|it| {
            let symbol = &process["kernel_symbols"][index(&it["dispatch_info"]["kernel_id"])];
            let ns = index(&it["end_timestamp"]) - index(&it["start_timestamp"]);
            (&symbol["formatted_kernel_name"], ns as u64)
        })
    });
    assert_eq!(totals(kernels), reported(&recording));

    let process = &processes[0];
    for (array, name) in [
        ("hip_api", "hipLaunchKernel"),
        ("hsa_api", "hsa_inner"),
        ("marker_api", "roctxNameOsThread"),
        ("memory_copy", "MEMORY_COPY_HOST_TO_DEVICE"),
        ("memory_allocation", "MEMORY_ALLOCATION_ALLOCATE"),
        ("scratch_memory", "SCRATCH_MEMORY_ALLOC"),
    ] {
        let named = items(&process["buffer_records"][array]).iter().any(|record| {
            let kind = &process["strings"]["buffer_records"][index(&record["kind"])];
            kind["operations"][index(&record["operation"])] == name
        });
        assert!(named, "{name} in {}", process["buffer_records"][array]);
    }
    let counted = &process["callback_records"]["counter_collection"][0];
    assert_eq!(
        counted["records"],
        json!([{ "counter_id": process["counters"][0]["id"], "value": 64.5 }])
    );
    let stats = &process["summary"][0]["stats"];
    assert_eq!([&stats["sum"], &stats["operations"][2]["value"]["sum"]], [6500, 6000]);
    let plain = read_json(&recording.export("json"));
    assert_eq!(items(&plain["rocprofiler-sdk-tool"]).len(), 2);
}

fn kineto_events(folder: &Path, rank: u32) -> Vec<Value> {
    let file = read_json(&folder.join(format!("rank{rank}.pt.trace.json")));
    assert_eq!(file["distributedInfo"]["rank"], rank);
    items(&file["traceEvents"]).into()
}

#[test]
fn kineto_has_a_file_for_each_rank_with_the_reports_totals() {
    let recording = two_hosts();
    for (pid, rank) in [(7, None), (8, Some(1))] {
        let who = Identity { pid, rank, ..Identity::default() };
        Synthetic::write(&recording.folder(), who, |it| it.kernel("further", 1000, 2001));
    }
    let folder = recording.export("kineto");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    let events: Vec<_> = (0..3).flat_map(|rank| kineto_events(&folder, rank)).collect();
    let ns = |event: &Value| (event["dur"].as_f64().unwrap() * 1e3).round() as u64;
    let kernels = events.iter().filter(|event| event["cat"] == "kernel");
    assert_eq!(totals(kernels.map(|it| (&it["name"], ns(it)))), reported(&recording));

    let find = |name: &str| events.iter().find(|event| event["name"] == name).unwrap();
    let (call, kernel) = (find("hipLaunchKernel"), find(SCALE));
    assert_eq!([&call["cat"], &find("step")["cat"]], ["cuda_runtime", "user_annotation"]);
    assert_eq!([&call["args"]["correlation"], &kernel["args"]["correlation"]], [3, 3]);
    assert_eq!(kernel["args"]["grid"], json!([16, 1, 1]));
    assert_eq!(find("Memcpy HtoD (Host -> Device)")["args"]["bytes"], 4096);
}

#[test]
fn times_that_are_made_up_are_marked_in_json_and_kineto() {
    let recording = one_process(|it| {
        it.push("never closed", 500);
        it.kernel("timed", 1000, 2000);
        it.untimed_kernel("untimed", 3000);
    });
    let file = read_json(&recording.export("json"));
    let records = &file["rocprofiler-sdk-tool"][0]["buffer_records"];
    let timings: Value =
        items(&records["kernel_dispatch"]).iter().map(|it| it["timing"].clone()).collect();
    assert_eq!(timings, json!([null, "untimed"]));
    assert_eq!(records["marker_api"][0]["missing"], "end");
    let events = kineto_events(&recording.export("kineto"), 0);
    let kernels = events.iter().filter(|event| event["cat"] == "kernel");
    assert_eq!(kernels.map(|it| it["args"]["timing"].clone()).collect::<Value>(), timings);
}

#[test]
fn rocprofv3s_csv_numbers_every_launch_and_has_no_empty_figure() {
    let recording = one_process(|it| {
        it.unfinished_kernel("stuck", 1000);
        it.untimed_kernel("untimed", 2000);
    });
    let kernels = as_rocprofv3(&recording, &["-f", "csv", "--stats"], "kernel_trace.csv");
    let cell = |path: &Path, heading: &str| {
        let text = fs::read_to_string(path).unwrap();
        let rows: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
        let column = rows[0].iter().position(|it| it.trim_matches('"') == heading).unwrap();
        rows[1][column].to_owned()
    };
    assert_eq!(cell(&kernels, "Dispatch_Id"), "2");
    assert_eq!(cell(&recording.scratch("all_kernel_stats.csv"), "MinNs"), "0");
}

#[test]
fn a_flame_graph_adds_up_processes_and_keeps_names_as_text() {
    let recording = Recording::new();
    for pid in [100, 101] {
        Synthetic::write(&recording.folder(), Identity { pid, ..Identity::default() }, |it| {
            it.kernel("b", 1000, 4000);
            it.kernel("</title><script>&\x1b", 5000, 6000);
        });
    }
    let svg = fs::read_to_string(recording.export("flamegraph")).unwrap();
    let titles: Vec<_> =
        svg.split("<title>").skip(1).map(|rest| rest.split_once("</title>").unwrap().0).collect();
    let expected = [
        "all: 8.00 µs, 100.0%, in 4 kernels",
        r"&lt;/title&gt;&lt;script&gt;&amp;\u{1b}: 2.00 µs, 25.0%, in 2 kernels",
        "b: 6.00 µs, 75.0%, in 2 kernels",
    ];
    assert_eq!(titles, expected);
    assert!(!svg.contains("<script"));
}

#[test]
fn kineto_gives_a_collectives_kernel_its_arguments() {
    let recording = one_process(|it| {
        let fields =
            wire::Collective { count: 64, comm_size: 4, data_type: 7, ..Default::default() };
        it.collective(ALL_REDUCE, fields, 1000, Some(2000));
        it.collective(ALL_GATHER, fields, 3000, Some(4000));
    });
    let events = kineto_events(&recording.export("kineto"), 0);
    let keys = ["Collective name", "dtype", "In msg nelems", "Out msg nelems", "Group size"];
    let kernels = events.iter().filter(|event| event["cat"] == "kernel");
    let found: Value = kernels.map(|it| json!(keys.map(|key| &it["args"][key]))).collect();
    assert_eq!(
        found,
        json!([["allreduce", "Float", 64, 64, 4], ["all_gather", "Float", 64, 256, 4]])
    );
}

#[test]
fn holistic_trace_analysis_finds_the_reports_totals() {
    if !is_full_or_skipped() {
        return;
    }
    if !checkout().join(".tools/analysers/installed").exists() {
        return skip("it needs Holistic Trace Analysis: run scripts/install analysers");
    }
    let Some(runtime) = Runtime::rocm7() else { return };
    let job = runtime.program("export_job.hip");
    let script = ["-c", "RANK=0 $0; RANK=1 $0", job.to_str().unwrap()];
    let (recording, _) = Recording::of(&SoftGpu::new().kernel_ns(50_000), &[], "sh", &script);
    let mut python = Command::new("python3");
    python.arg(checkout().join("tests/tools/hta_totals.py")).arg(recording.export("kineto"));
    let finished = spawn(&mut python).finish_within(Duration::from_secs(600)).succeeded();
    let found: Value = serde_json::from_str(finished.stdout.lines().last().unwrap()).unwrap();
    assert_eq!(found["kernels"], json!(reported(&recording)));
    assert_eq!([&found["ranks"], &found["launches"]], [&json!([0, 1]), &json!(40)]);
    let report = recording.report();
    let compute_ns: Vec<_> = items(&report["ranks"]).iter().map(|it| &it["compute_ns"]).collect();
    assert_eq!(found["compute_ns"], json!(compute_ns));
}
