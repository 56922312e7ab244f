//! A copy that HIP makes with a kernel is among the copies, and its time is counted once.

use super::*;
use ringtrace_tests::Runtime;

#[test]
fn twenty_five_calls_are_twenty_five_copies_and_no_total_has_a_time_twice() {
    let Some(runtime) = Runtime::rocm7().filter(|_| has_readers()) else { return };
    let gpu = ringtrace_tests::SoftGpu::new().kernel_ns(3000);
    let (recording, _) = Recording::of(&gpu, &[], runtime.program("hip_copies.hip"), &["stated"]);
    let report = recording.report();
    let rows = report["copies"].as_array().unwrap();
    let column = |name: &str| rows.iter().map(|it| it[name].as_u64().unwrap()).collect::<Vec<_>>();
    let five_sizes = 4 + 4096 + 16384 + (1 << 20) + (64 << 20);
    assert_eq!((column("calls"), column("by_kernels")), (vec![10, 10, 5], vec![6, 6, 5]));
    assert_eq!(column("bytes"), [2 * five_sizes, 2 * five_sizes, five_sizes]);
    assert!(recording.report_text().contains("By kernels"));

    let [all_ns, kernels_ns] =
        ["total_ns", "by_kernels_ns"].map(|it| column(it).iter().sum::<u64>());
    let engines_ns = all_ns - kernels_ns;
    assert_eq!(report["kernels"][0]["total_ns"], kernels_ns);

    let counts = "SELECT sum(NOT continued), sum(by_kernel), sum(size) FROM memory_copies";
    let top = "SELECT sum(total_calls) FROM top WHERE name LIKE '%\\_TO\\_%' ESCAPE '\\' OR name LIKE '%rocclr%'";
    let cases = [
        (counts, json!([[25, 17, 5 * five_sizes]])),
        ("SELECT sum(GpuTime) FROM busy", json!([[all_ns]])),
        (top, json!([[27]])),
    ];
    expect("sqlite", &recording.export("sqlite"), &cases);
    let domain = "SELECT TotalDurationNs FROM 'domain_stats.csv' WHERE Name = 'MEMORY_COPY'";
    let counts = "SELECT sum(1 - Continued)::INT, sum(By_Kernel)::INT FROM 'memory_copy_trace.csv'";
    let cases = [(domain, json!([[engines_ns]])), (counts, json!([[25, 17]]))];
    expect("duckdb", &recording.export("csv"), &cases);
    let counts = "SELECT count(*), sum(extract_arg(arg_set_id, 'debug.by_kernel')),
        sum(extract_arg(arg_set_id, 'debug.bytes')) FROM slice WHERE category = 'copy'";
    expect(
        "perfetto",
        &recording.export("perfetto"),
        &[(counts, json!([[27, 17, 5 * five_sizes]]))],
    );
}
