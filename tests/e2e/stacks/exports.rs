//! Stacks in each export, read back by an independent reader.

use std::process::Command;

use ringtrace_tests::is_full_or_skipped;
use serde_json::json;

use super::*;
use crate::export::{expect, has_readers};

#[test]
fn a_flame_graph_is_weighted_by_gpu_time_and_has_kernels_on_top() {
    let Some(recording) = record_planted() else { return };
    // Each box as `x y width title`, from Python's XML parser.
    let script = "import sys, xml.etree.ElementTree as xml
for title, box, *_ in xml.parse(sys.argv[1]).iterfind('{*}g'):
    print(*(box.get(it) for it in ['x', 'y', 'width']), title.text)";
    let parsed = run(Command::new("python3")
        .args(["-Xutf8", "-c", script])
        .arg(recording.export("flamegraph")))
    .succeeded();
    let boxes: Vec<([f64; 3], &str)> = parsed
        .stdout
        .lines()
        .map(|line| {
            let words: Vec<_> = line.splitn(4, ' ').collect();
            ([0, 1, 2].map(|index| words[index].parse().unwrap()), words[3])
        })
        .collect();

    let label = format!("slow_metric (planted.hip:{}): ", line_of("planted.hip", "slow line"));
    let &([x, y, width], _) =
        boxes.iter().find(|(_, title)| title.contains(&label)).expect(&parsed.stdout);
    let report = recording.report();
    let all_ns: f64 = report["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["total_ns"].as_f64().unwrap())
        .sum();
    let share = report["sites"][0]["gpu_ns"].as_f64().unwrap() / all_ns;
    assert!((width / boxes[0].0[2] - share).abs() < 1e-4, "{}", parsed.stdout);
    let above: Vec<_> = boxes.iter().filter(|(at, _)| at[0] == x && at[1] < y).collect();
    assert!(
        matches!(above[..], [(_, title)] if title.starts_with("scale: ") && title.ends_with("in 20 kernels")),
        "{above:?}"
    );
}

#[test]
fn the_real_pprof_agrees_with_the_report() {
    if !is_full_or_skipped() {
        return;
    }
    let Some((pprof, recording)) = tool("stack_readers", "go/pprof").zip(record_planted()) else {
        return;
    };
    let options = ["-top", "-lines", "-unit=ns", "-nodefraction=0"];
    let top = run(Command::new(pprof).args(options).arg(recording.export("pprof"))).succeeded();
    assert_eq!(top.stderr, "");
    let report = recording.report();
    // A row has the flat time, two shares, the cumulative time, its share and the name.
    let row = |ending: &str| -> Vec<&str> {
        top.stdout
            .lines()
            .find(|it| it.trim_end().ends_with(ending))
            .expect(&top.stdout)
            .split_whitespace()
            .collect()
    };
    let slow = row(&format!("planted.hip:{}", line_of("planted.hip", "slow line")));
    assert_eq!([slow[0], slow[3]], ["0", &format!("{}ns", report["sites"][0]["gpu_ns"])]);
    assert_eq!(row(" scale")[0], format!("{}ns", report["kernels"][0]["total_ns"]));
}

#[test]
fn perfetto_parquet_and_sqlite_have_each_records_line_and_stack() {
    let Some(recording) = record_planted().filter(|_| has_readers()) else { return };
    let [slow, wait] = ["slow line", "needless wait"].map(|it| line_of("planted.hip", it));
    let kernels = json!([[20, recording.report()["sites"][0]["gpu_ns"]]]);
    let is_slow = format!(
        "source_line = {slow} AND call_stack LIKE '%slow_metric (%planted.hip:{slow})_main (%'"
    );

    let all = "read_parquet('**/*.parquet', hive_partitioning = true, union_by_name = true)";
    expect(
        "duckdb",
        &recording.export("parquet"),
        &[
            (
                &format!(
                    "SELECT count(*), sum(duration_ns) FROM {all} WHERE kind = 'kernel' AND {is_slow}"
                ),
                kernels.clone(),
            ),
            (
                &format!(
                    "SELECT DISTINCT name FROM {all} WHERE source_line = {wait} AND kind = 'hip'"
                ),
                json!([["hipDeviceSynchronize"]]),
            ),
        ],
    );
    let joined = "(SELECT duration, s.* FROM kernels JOIN call_stacks s USING (event_id))";
    expect(
        "sqlite",
        &recording.export("sqlite"),
        &[
            (
                &format!("SELECT count(*), sum(duration) FROM {joined} WHERE {is_slow}"),
                kernels.clone(),
            ),
            (
                &format!(
                    "SELECT DISTINCT name FROM regions JOIN call_stacks USING (event_id) WHERE source_line = {wait}"
                ),
                json!([["hipDeviceSynchronize"]]),
            ),
        ],
    );
    let slices = "(SELECT dur, extract_arg(arg_set_id, 'debug.source_line') AS source_line,
        extract_arg(arg_set_id, 'debug.call_stack') AS call_stack FROM slice WHERE category = 'kernel')";
    expect(
        "perfetto",
        &recording.export("perfetto"),
        &[(&format!("SELECT count(*), sum(dur) FROM {slices} WHERE {is_slow}"), kernels)],
    );
}
