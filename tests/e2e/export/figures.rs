//! Figures that an export works out, and that would mislead if it took each record at its word.

use super::*;

fn two_windows() -> Recording {
    one_process(|it| {
        // As a flight recorder repeats it from a window that it has deleted.
        it.allocate(1 << 30, 999);
        for (opened, held) in [(1000, 8000), (9000, 4000)] {
            it.open_window(opened, held);
            it.push("open at the close", opened + 10);
            it.allocate(100, opened + 20);
            it.kernel("gemm", opened, opened + 1000);
            it.close_window(opened + 1000);
        }
    })
}

#[test]
fn the_timeline_shows_the_windows_and_the_memory_from_before_them() {
    if !has_readers() {
        return;
    }
    let slices =
        "SELECT name, ts, dur FROM slice WHERE category IN ('window', 'marker') ORDER BY ts";
    let memory = "SELECT ts, value FROM counter ORDER BY ts";
    let recording = two_windows();
    let cases = [
        (
            slices,
            json!([
                ["recorded", 1000, 1000],
                ["open at the close", 1010, 990],
                ["recorded", 9000, 1000],
                ["open at the close", 9010, 990],
            ]),
        ),
        (memory, json!([[1000, 8000.0], [1020, 8100.0], [9000, 4000.0], [9020, 4100.0]])),
    ];
    expect("perfetto", &recording.export("perfetto"), &cases);
    let late = export_filtered(&recording, "perfetto", &["--from", "8.5us"]);
    expect("perfetto", &late, &[(memory, json!([[9499, 4100.0]]))]);
}

#[test]
fn sqlites_busy_share_is_of_the_windows() {
    if has_readers() {
        let cases = [
            (
                "SELECT start_ns, end_ns FROM ringtrace_window",
                json!([[1000, 2000], [9000, 10_000]]),
            ),
            ("SELECT GpuTime, WallTime FROM busy", json!([[2000, 2000]])),
        ];
        expect("sqlite", &two_windows().export("sqlite"), &cases);
    }
}

#[test]
fn a_later_pass_adds_counters_to_sqlite_and_no_calls() {
    let recording = one_process(|it| {
        it.counter(it.launch(), "gemm", 1000, "SQ_WAVES", 4.0);
        it.kernel("gemm", 1000, 3000);
    });
    let later_pass = Identity { pid: 101, ..Identity::default() };
    Synthetic::write(&recording.folder(), later_pass, |it| {
        it.counter(it.launch(), "gemm", 9000, "GRBM_COUNT", 7.0);
    });
    if has_readers() {
        let counters = json!([["gemm", "GRBM_COUNT", 7.0], ["gemm", "SQ_WAVES", 4.0]]);
        let cases = [
            ("SELECT count(*) FROM kernels", json!([[1]])),
            ("SELECT total_calls, total_duration FROM top_kernels", json!([[1, 2.0]])),
            ("SELECT total_calls FROM top", json!([[1]])),
            ("SELECT GpuTime, WallTime FROM busy", json!([[2000, 2000]])),
            (
                "SELECT name, counter_name, counter_value FROM pmc_events ORDER BY 2",
                counters.clone(),
            ),
            (
                "SELECT kernel_name, counter_name, value FROM counters_collection ORDER BY 2",
                counters,
            ),
        ];
        expect("sqlite", &recording.export("sqlite"), &cases);
    }
}

#[test]
fn a_grant_of_scratch_replaces_the_last_and_slices_have_their_external_id() {
    let recording = one_process(|it| {
        it.scratch(512, 1000);
        it.scratch(2048, 2000);
        it.scratch(-2048, 3000);
        it.set_external_id(77);
        it.call("hipMalloc", 4000, 4100);
        it.allocate(10, 4050);
        it.kernel("gemm", 5000, 6000);
        it.copy_in(10, 7000, 8000);
    });
    if has_readers() {
        let scratch = "SELECT value FROM counter JOIN counter_track t ON t.id = track_id
            WHERE t.name = 'GPU 0 scratch in use' ORDER BY ts";
        let ids = "SELECT category FROM slice
            WHERE extract_arg(arg_set_id, 'debug.external_id') = 77 ORDER BY ts";
        let cases = [
            (scratch, json!([[512.0], [2048.0], [0.0]])),
            (ids, json!([["hip"], ["alloc"], ["kernel"], ["copy"]])),
        ];
        expect("perfetto", &recording.export("perfetto"), &cases);
    }
}
