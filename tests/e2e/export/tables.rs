//! The columns and values of CSV, SQLite and Parquet.

use super::*;
use std::fs;

const API: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
const STATS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";

/// Each file's lines, without quotes.
fn csv_lines(folder: &Path, name: &str) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).from_path(folder.join(format!("{name}.csv"))).unwrap();
    reader.into_records().map(|row| row.unwrap().iter().collect::<Vec<_>>().join(",")).collect()
}

/// The SQL in `docs/export.md` that begins with this comment.
fn documented(comment: &str) -> String {
    let page = fs::read_to_string(checkout().join("docs/export.md")).unwrap();
    page.split("```")
        .find_map(|it| it.strip_prefix(&format!("sql\n-- {comment}\n")))
        .unwrap()
        .into()
}

#[test]
fn csv_files_begin_with_rocprofv3s_columns() {
    let recording = two_hosts();
    let folder = recording.export("csv");
    let files = [
        (
            "kernel_trace",
            "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,\
             Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,\
             Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,\
             Grid_Size_X,Grid_Size_Y,Grid_Size_Z",
            "KERNEL_DISPATCH,Agent 1,2,1,100,2,1,void scale<float>(float*, int),3,10000,12000,\
             0,0,0,0,0,256,1,1,4096,1,1,5500,timed,2,3,0,,100,node,0,0",
        ),
        ("hip_api_trace", API, "HIP_RUNTIME_API,hipLaunchKernel,100,100,3,5000,6000,"),
        ("hsa_api_trace", API, "HSA_CORE_API,hsa_inner,100,100,0,5100,5200,0,3,,{\"size\":77},"),
        (
            "marker_api_trace",
            API,
            "MARKER_CORE_API,forward,100,100,0,4000,7000,roctxRangePushA,2,1",
        ),
        ("marker_api_trace", API, "MARKER_CORE_API,'-bad \u{fffd}\u{fffd}, \"bytes\"\n,100,"),
        ("marker_api_trace", API, "MARKER_CORE_API,never closed,100,100,0,57000,,"),
        ("marker_api_trace", API, "MARKER_CORE_API,loading,100,100,0,5009600,5060000,"),
        (
            "memory_copy_trace",
            "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,\
             Start_Timestamp,End_Timestamp",
            "MEMORY_COPY,MEMORY_COPY_HOST_TO_DEVICE,0,Agent 0,Agent 1,0,20000,21000,4096,",
        ),
        (
            "memory_allocation_trace",
            "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp,\
             End_Timestamp",
            "MEMORY_ALLOCATION,MEMORY_ALLOCATION_FREE,Agent 1,1000,0x0000010000000000,0,27000,",
        ),
        (
            "scratch_memory_trace",
            "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,End_Timestamp,\
             Allocation_Size",
            "SCRATCH_MEMORY,SCRATCH_MEMORY_ALLOCATE,Agent 1,2,100,1,22000,22000,512,",
        ),
        (
            "counter_collection",
            "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,\
             Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,\
             SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp",
            "3,2,Agent 1,2,100,100,4096,1,void scale<float>(float*, int),256,0,0,0,0,0,SQ_WAVES,64.5,",
        ),
        ("agent_info", "Node_Id,Logical_Node_Id,Agent_Type", "1,1,GPU,"),
        (
            "page_migration_trace",
            "Kind",
            "PAGE_MIGRATION,MIGRATE,Agent 1,Agent 0,0x0000000000000000,8192,PREFETCH,",
        ),
        ("other_trace", "Name", "MINE_NOTE,100,0,,26000,26000,0x01ab,"),
        ("dropped_records", "Name", "records dropped,7,27000,57000,"),
        (
            "kernel_stats",
            STATS,
            "void scale<float>(float*, int),4,12000,3000.000000,92.3077,2000,4000,1154.700538,0",
        ),
        ("kernel_stats", STATS, "plain,2,0,0.000000,0.0000,,,"),
        ("hip_api_stats", STATS, "hipLaunchKernel,2,2000,1000.000000,100.0000,1000,1000,0.000000"),
        ("hsa_api_stats", STATS, "hsa_inner,2,200,"),
        ("marker_api_stats", STATS, "step,2,10000,"),
        ("memory_copy_stats", STATS, "MEMORY_COPY_HOST_TO_DEVICE,2,2000,"),
        ("memory_allocation_stats", STATS, "MEMORY_ALLOCATION_ALLOCATE,4,0,"),
        ("scratch_memory_stats", STATS, "SCRATCH_MEMORY_FREE,2,0,"),
        ("domain_stats", STATS, "KERNEL_DISPATCH,8,13000,"),
    ];
    for (name, headings, row) in files {
        let lines = csv_lines(&folder, name);
        assert!(lines[0].starts_with(headings) && lines[0].ends_with(",Simulated"), "{}", lines[0]);
        assert!(lines.iter().any(|line| line.starts_with(row)), "no {row} in {lines:#?}");
    }
    let stats = csv_lines(&folder, "kernel_stats");
    assert!(stats[2].starts_with(&format!("'{ODD_NAME},2,1000,")), "{stats:?}");
}

#[test]
fn queries_written_for_rocpd_carry_over() {
    let (recording, scale) = (two_hosts(), "void scale<float>(float*, int)");
    let path = recording.export("sqlite");
    let cases = [
        ("PRAGMA integrity_check", json!([["ok"]])),
        ("PRAGMA foreign_key_check", json!([])),
        ("SELECT value FROM rocpd_metadata WHERE tag = 'schema_version'", json!([["3"]])),
        (
            "SELECT name, total_calls, total_duration, average, round(percentage) FROM top_kernels",
            json!([[scale, 4, 12.0, 3.0, 92.0], [ODD_NAME, 2, 1.0, 0.5, 8.0], ["plain", 2, 0.0, null, 0.0]]),
        ),
        ("SELECT name, total_calls FROM top LIMIT 2", json!([["loading", 2], [scale, 4]])),
        ("SELECT name FROM top WHERE average IS NULL", json!([["plain"]])),
        ("SELECT type, GpuTime FROM busy WHERE rank = 0", json!([["GPU", 7000], ["GPU", 500]])),
        (
            "SELECT s.kernel_name, d.start FROM rocpd_kernel_dispatch d
             JOIN rocpd_info_kernel_symbol s ON s.id = d.kernel_id AND s.guid = d.guid
             WHERE d.end - d.start = 2000 ORDER BY 2",
            json!([["_Z5scaleIfEvPT_i", 10_000], ["_Z5scaleIfEvPT_i", 10_000 + BOOTED_LATER_NS]]),
        ),
        (
            "SELECT agent_abs_index, agent_type_index, stream, grid_x, workgroup_x, tid, pid, hostname
             FROM kernels WHERE duration = 4000 AND rank = 1",
            json!([[1, 0, "Stream 1", 4096, 256, 100, 100, ODD_HOST]]),
        ),
        (
            "SELECT name, size, src_agent_type, dst_agent_type FROM memory_copies WHERE rank = 0",
            json!([["MEMORY_COPY_HOST_TO_DEVICE", 4096, "CPU", "GPU"]]),
        ),
        (
            "SELECT operation, size, alloc_flags FROM scratch_memory WHERE rank = 0",
            json!([["ALLOC", 512, 1], ["FREE", 512, 1]]),
        ),
        (
            "SELECT kernel_name, counter_name, value, grid_size FROM counters_collection WHERE rank = 1",
            json!([[scale, "SQ_WAVES", 64.5, 4096]]),
        ),
        ("SELECT DISTINCT name, value FROM region_args", json!([["size", "77"]])),
        (
            "SELECT json_extract(extdata, '$.message') FROM samples WHERE timestamp = 9500",
            json!([["-bad \u{fffd}\u{fffd}, \"bytes\"\n"]]),
        ),
        ("SELECT tid, name FROM threads WHERE rank = 0", json!([[100, "trainer"], [101, null]])),
        (&documented("SQLite"), json!([["hipLaunchKernel", scale, 4, 6500.0]])),
    ];
    expect("sqlite", &path, &cases);

    // SQLite checks a view only when it is used.
    let views = ask("sqlite", &path, &["SELECT name FROM sqlite_master WHERE type = 'view'"]);
    let names = views[0].as_array().unwrap().iter().map(|row| row[0].as_str().unwrap());
    let queries: Vec<_> = names.map(|name| format!("SELECT * FROM {name}")).collect();
    assert_eq!(ask("sqlite", &path, &queries.iter().map(|it| &**it).collect::<Vec<_>>()).len(), 43);
}

#[test]
fn traces_share_one_partitioned_data_set() {
    let (recording, another) = (two_hosts(), one_process(|it| it.kernel("plain", 10, 30)));
    let (root, folder) = (recording.scratch(""), recording.scratch("traces"));
    for trace in [&recording, &another] {
        run(&mut export_command(trace, "parquet", &folder)).succeeded();
    }
    assert_eq!(fs::read_dir(folder.join("kind=kernel/host=node/pid=100")).unwrap().count(), 2);
    if !has_readers() {
        return;
    }
    let scale = "void scale<float>(float*, int)";
    let cases = [
        (
            &*documented("DuckDB"),
            json!([[scale, 4, 12_000], [ODD_NAME, 2, 1000], ["plain", 3, 20]]),
        ),
        (
            "SELECT host, pid, rank, min(start_ns) FROM 'traces/**/*.parquet' WHERE kind = 'copy'
             GROUP BY ALL ORDER BY rank",
            json!([["node", 100, 0, 20_000], [ODD_HOST, 100, 1, 20_000 + BOOTED_LATER_NS]]),
        ),
        (
            "SELECT k.symbol, k.duration_ns, c.counter, c.value FROM 'traces/kind=kernel/**/*.parquet' k
             JOIN 'traces/kind=counter/**/*.parquet' c USING (host, pid, dispatch_id, rank) WHERE rank = 0",
            json!([["_Z5scaleIfEvPT_i", 2000, "SQ_WAVES", 64.5]]),
        ),
        (
            "SELECT name FROM 'traces/kind=marker/host=node/**/*.parquet' WHERE start_ns = 9500",
            json!([["-bad \u{fffd}\u{fffd}, \"bytes\"\n"]]),
        ),
    ];
    expect("duckdb", &root, &cases);
}

#[test]
fn parquet_keeps_every_row_across_row_groups() {
    let rows = ringtrace_tests::count(4000, 200_000) as u64;
    let recording = one_process(|it| {
        (1..=rows).for_each(|at| it.marker(MARK, 0, format!("{at:4000}").as_bytes(), at));
    });
    if has_readers() {
        let cases = [
            (
                "SELECT count(*) FROM '**/*.parquet' WHERE trim(name) = start_ns::TEXT",
                json!([[rows]]),
            ),
            ("SELECT max(row_group_id) > 1 FROM parquet_metadata('**/*.parquet')", json!([[true]])),
        ];
        expect("duckdb", &recording.export("parquet"), &cases);
    }
}
