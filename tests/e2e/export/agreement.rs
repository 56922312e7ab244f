//! Every format has the counts and totals of `report --json`.

use super::*;
use ringtrace_tests::{SoftGpu, on_each_runtime};

/// Each reader's SQL for a table `e` with a row for each event: its kind, name and duration,
/// whether it is simulated, and how many records it stands for. A closed range stands for two.
const PERFETTO: &str = "SELECT category AS kind, slice.name, dur AS ns,
    (SELECT max(name GLOB '*(simulated GPU)') FROM process) AS simulated,
    coalesce(extract_arg(arg_set_id, 'debug.records'), 1 + (category = 'marker' AND dur > 0
        AND extract_arg(arg_set_id, 'debug.missing') IS NULL)) AS records
    FROM slice";

const SQLITE: &str = "SELECT 'kernel' AS kind, name, duration AS ns, simulated, 1 AS records
    FROM kernels
    UNION ALL SELECT 'copy', name, duration, simulated, 1 FROM memory_copies
    UNION ALL SELECT iif(level = 'SCRATCH', 'scratch', 'alloc'), type, duration, simulated, 1
        FROM memory_allocations
    UNION ALL SELECT lower(substr(category, 1, instr(category, '_') - 1)), name, duration, simulated,
        1 + (extdata ->> 'range_id' NOTNULL AND extdata ->> 'missing' ISNULL)
        FROM regions_and_samples
    UNION ALL SELECT 'migration', name, duration_ns, simulated, 1 FROM ringtrace_migration
    UNION ALL SELECT 'stream', name, duration_ns, simulated, 1 FROM ringtrace_stream
    UNION ALL SELECT 'thread_name', name, duration_ns, simulated, 1 FROM ringtrace_thread_name
    UNION ALL SELECT 'collective', name, duration_ns, simulated, 1 FROM ringtrace_collective
    UNION ALL SELECT 'fault', name, duration_ns, simulated, 1 FROM ringtrace_fault
    UNION ALL SELECT 'unfinished', name, 0, simulated, 1 FROM ringtrace_unfinished
    UNION ALL SELECT 'dropped', name, 0, simulated, records FROM ringtrace_dropped";

const PARQUET: &str = "SELECT kind, name, duration_ns AS ns, simulated,
    coalesce(records, 1 + (kind = 'marker' AND range_id NOTNULL AND ns NOTNULL)::INT) AS records
    FROM (FROM read_parquet('**/*.parquet', hive_partitioning = true, union_by_name = true)
        UNION ALL BY NAME SELECT NULL::INT AS records)";

const CSV: &str = "SELECT
    CASE WHEN filename ^@ 'memory_copy' THEN 'copy' WHEN filename ^@ 'memory_alloc' THEN 'alloc'
        WHEN filename ^@ 'thread' THEN 'thread_name'
        WHEN filename ^@ 'page' THEN 'migration' ELSE split_part(filename, '_', 1) END AS kind,
    regexp_replace(Kernel_Name, '^''=', '=') AS name,
    End_Timestamp::BIGINT - Start_Timestamp::BIGINT AS ns, Simulated::INT AS simulated,
    coalesce(Records::INT, 1 + (filename ^@ 'marker' AND Range_Id NOTNULL AND ns NOTNULL)::INT)
        AS records
    FROM (SELECT * REPLACE (parse_filename(filename) AS filename)
        FROM read_csv('*.csv', union_by_name = true, filename = true, all_varchar = true,
            header = true, delim = ',', quote = '\"', escape = '\"', new_line = '\\n')
        WHERE filename NOT LIKE '%stats.csv'
        UNION ALL BY NAME SELECT NULL AS Records)";

#[track_caller]
fn assert_all_agree(recording: &Recording, filter: &[&str]) -> Value {
    let mut command = ringtrace();
    command.args(["report", "--json"]).arg(recording.folder()).args(filter);
    let report: Value = serde_json::from_str(&run(&mut command).succeeded().stdout).unwrap();

    let mut counts = report["records"].as_object().unwrap().clone();
    let threads = counts.remove("thread").unwrap();
    counts.insert("thread_name".into(), threads);
    let collectives = counts.remove("rccl").unwrap();
    counts.insert("collective".into(), collectives);
    counts.insert("unfinished".into(), report["unfinished_count"].clone());
    counts.insert("dropped".into(), report["dropped"].clone());
    let kinds = format!("'{}'", counts.keys().cloned().collect::<Vec<_>>().join("', '"));
    let mut counts: Vec<_> = counts.into_iter().filter(|(_, count)| *count != 0).collect();
    counts.sort_by(|a, b| a.0.cmp(&b.0));
    let mut kernels = report["kernels"].as_array().unwrap().clone();
    kernels.sort_by_key(|kernel| kernel["name"].as_str().map(String::from));
    let kernels = kernels.iter().map(|it| json!([it["name"], it["calls"], it["total_ns"]]));

    let questions = [
        (&*format!("kind, sum(records) FROM e WHERE kind IN ({kinds}) GROUP BY 1"), json!(counts)),
        ("name, count(*), sum(ns) FROM e WHERE kind = 'kernel' GROUP BY 1", kernels.collect()),
        (
            "DISTINCT simulated FROM e WHERE kind = 'kernel'",
            json!([[u8::from(report["simulated"] == true)]]),
        ),
    ];
    let readers =
        [("perfetto", PERFETTO), ("duckdb", CSV), ("sqlite", SQLITE), ("duckdb", PARQUET)];
    for (format, (reader, events)) in FORMATS.into_iter().zip(readers) {
        let sql = |question| format!("WITH e AS ({events}) SELECT {question} ORDER BY 1");
        let sql: Vec<_> = questions.iter().map(|(question, _)| sql(question)).collect();
        let cases = sql.iter().zip(&questions).map(|(sql, (_, rows))| (sql.as_str(), rows.clone()));
        expect(reader, &export_filtered(recording, format, filter), &cases.collect::<Vec<_>>());
    }
    report
}

#[test]
fn on_every_kind_of_record_and_odd_names() {
    if has_readers() {
        let report = assert_all_agree(&two_hosts(), &[]);
        assert!(report["records"].as_object().unwrap().values().all(|count| *count != 0));
        assert_eq!(report["kernels"][1]["name"], ODD_NAME);
    }
}

#[test]
fn under_the_filters() {
    let recording = one_process(|it| (1..=9).for_each(|at| it.kernel("other", at, at + 1)));
    Synthetic::write(&recording.folder(), Identity { pid: 7, ..Identity::default() }, |it| {
        for at in (1..=100).map(|number| number * 1000) {
            it.call("hipLaunchKernel", at, at + 10);
            it.push("range", at + 20);
            it.kernel("wanted", at + 100, at + 200);
            it.kernel("other", at + 300, at + 400);
            it.pop(at + 30);
        }
    });
    if has_readers() {
        let filter = ["--pid", "7", "--kernel", "^want", "--from", "10.5us", "--to", "20.5us"];
        let report = assert_all_agree(&recording, &filter);
        assert_eq!([&report["records"]["kernel"], &report["records"]["hip"]], [10, 10]);
    }
}

on_each_runtime! {
    fn on_a_hip_program(runtime) {
        if has_readers() {
            let program = runtime.program("export_job.hip");
            let (recording, _) = Recording::of(&SoftGpu::new(), &["--trace", "all"], program, &[]);
            let report = assert_all_agree(&recording, &[]);
            assert_eq!([&report["simulated"], &report["kernels"][0]["calls"]], [&json!(true), &json!(20)]);
        }
    }
}
