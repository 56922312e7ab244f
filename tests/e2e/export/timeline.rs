//! The Perfetto export, in the real trace processor.

use super::*;
use ringtrace_tests::count;

fn no_complaints() -> (&'static str, Value) {
    let sql = "SELECT name FROM stats WHERE value > 0 AND severity != 'info'
        UNION ALL SELECT name FROM slice WHERE dur < 0 OR name IS NULL";
    (sql, json!([]))
}

const COUNTERS: &str =
    "SELECT t.name, ts, value FROM counter JOIN counter_track t ON t.id = track_id
    WHERE ts < 1e6 ORDER BY 1, 2";

#[test]
fn every_kind_has_its_track_and_hosts_share_a_clock() {
    if !has_readers() {
        return;
    }
    let far = format!("rank 1: made-up on {ODD_HOST}, PID 100");
    let scale = "void scale<float>(float*, int)";
    let cases = [
        no_complaints(),
        (
            "SELECT p.name, min(ts), count(*) FROM slice JOIN process_track t ON t.id = track_id
             JOIN process p USING (upid) WHERE category = 'kernel' GROUP BY upid ORDER BY 2",
            json!([["rank 0: made-up on node", 9000, 4], [far, 9000 + BOOTED_LATER_NS, 4]]),
        ),
        (
            "SELECT t.name, s.name, ts, dur FROM slice s JOIN process_track t ON t.id = track_id
             WHERE ts < 1e6 AND category NOT IN ('alloc', 'scratch') ORDER BY ts",
            json!([
                ["GPU 0 stream 1", "plain", 9000, 0],
                ["markers", "loading", 9600, 50_400],
                ["GPU 0 stream 1", scale, 10_000, 2000],
                ["graph replays", "graph 3", 10_000, 7000],
                ["GPU 1 stream 1", ODD_NAME, 11_000, 500],
                ["GPU 0 stream 1", scale, 13_000, 4000],
                ["GPU 0 copies", "MEMORY_COPY_HOST_TO_DEVICE", 20_000, 1000],
                ["GPU 0 driver events", "PAGE_MIGRATION_MIGRATE", 24_000, 1000],
                ["stream records", "STREAM_CREATE", 25_500, 0],
                ["thread_name records", "THREAD_NAME_SEEN", 25_500, 0],
                ["collective records", "COLLECTIVE_AllReduce", 25_700, 0],
                ["fault records", "FAULT_MEMORY_FAULT", 25_700, 0],
                ["other records", "MINE_NOTE", 26_000, 0],
                ["dropped records", "records dropped", 27_000, 30_000],
                ["GPU 0 kernels not seen to finish", "stuck", 58_000, 0],
            ]),
        ),
        (
            "SELECT h.name, s.name, ts, dur, depth FROM slice s JOIN thread_track t ON t.id = track_id
             JOIN thread h USING (utid) WHERE ts < 1e6 AND category != 'launch' ORDER BY ts",
            json!([
                ["trainer", "trainer", 1000, 0, 0],
                ["trainer", "step", 3000, 5000, 0],
                ["trainer", "forward", 4000, 3000, 1],
                ["trainer", "hipLaunchKernel", 5000, 1000, 0],
                ["trainer", "hsa_inner", 5100, 100, 1],
                ["trainer", "-bad \u{fffd}\u{fffd}, \"bytes\"\n", 9500, 0, 0],
                ["trainer", "never closed", 57_000, 3000, 0],
            ]),
        ),
        (
            "SELECT c.name, a.ts, b.category, b.ts FROM flow JOIN slice a ON a.id = slice_out
             JOIN slice b ON b.id = slice_in LEFT JOIN slice c ON c.id = a.parent_id
             WHERE a.ts < 1e6 ORDER BY 2",
            json!([
                ["hipLaunchKernel", 5500, "kernel", 10_000],
                ["hipLaunchKernel", 5600, "kernel", 13_000],
                [null, 9000, "kernel", 9000],
                [null, 11_000, "kernel", 11_000],
                [null, 20_000, "copy", 20_000],
            ]),
        ),
        ("SELECT count(*) FROM flow", json!([[10]])),
        (
            COUNTERS,
            json!([
                ["GPU 0 SQ_WAVES", 10_000, 64.5],
                ["GPU 0 memory in use", 2000, 1000.0],
                ["GPU 0 memory in use", 2500, 1500.0],
                ["GPU 0 memory in use", 27_000, 500.0],
                ["GPU 0 scratch in use", 22_000, 512.0],
                ["GPU 0 scratch in use", 23_000, 0.0],
            ]),
        ),
        (
            "SELECT DISTINCT key, display_value FROM args
             WHERE key IN ('debug.size', 'debug.timing', 'debug.graph', 'debug.missing')
             ORDER BY 1, 2",
            json!([
                ["debug.graph", "0"],
                ["debug.graph", "3"],
                ["debug.missing", "end"],
                ["debug.size", "77"],
                ["debug.timing", "untimed"],
            ]),
        ),
    ];
    expect("perfetto", &two_hosts().export("perfetto"), &cases);
}

#[test]
fn memory_from_before_the_chosen_time_is_still_in_use() {
    if has_readers() {
        let recording = one_process(every_kind);
        let path = export_filtered(&recording, "perfetto", &["--from", "25us"]);
        let points = json!([
            ["GPU 0 memory in use", 26_000, 1500.0],
            ["GPU 0 memory in use", 27_000, 500.0],
            ["GPU 0 scratch in use", 26_000, 0.0],
        ]);
        expect("perfetto", &path, &[no_complaints(), (COUNTERS, points)]);
    }
}

/// On a coarse grid, so that slices cross, nest, touch and coincide in every way.
#[test]
fn slices_keep_their_names_and_times_however_they_overlap() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    let mut wanted = Vec::new();
    let recording = one_process(|it| {
        for number in 0..count(2000, 100_000) as u64 {
            let end = 100 + number + below(4);
            let start = end - below(9);
            let names = [format!("kernel {number}"), format!("range {number}")];
            it.kernel(&names[0], start, end);
            it.push(&names[1], start);
            it.pop(end);
            let call = ["hipMalloc", "hipMemcpy"][below(2) as usize];
            if below(2) == 0 {
                it.inner_call(0, start, end - (end - start) / 2);
                wanted.push(("hsa_inner".into(), start, end - start - (end - start) / 2));
            }
            it.call(call, start, end);
            wanted
                .extend(names.into_iter().chain([call.into()]).map(|it| (it, start, end - start)));
        }
    });
    wanted.sort();
    if has_readers() {
        let slices = "SELECT name, ts, dur FROM slice WHERE category != 'launch' ORDER BY 1, 2, 3";
        let hidden =
            "SELECT count(*) FROM slice WHERE category = 'kernel' AND depth > 0 AND dur > 0";
        let arrows = ("SELECT count(*) FROM flow", json!([[count(2000, 100_000)]]));
        let cases = [no_complaints(), (slices, json!(wanted)), (hidden, json!([[0]])), arrows];
        expect("perfetto", &recording.export("perfetto"), &cases);
    }
}

#[test]
fn a_name_is_written_once_and_endless_names_stay_right() {
    let long = "n".repeat(4000);
    let repeated = one_process(|it| (1..=1000).for_each(|at| it.kernel(&long, at * 9, at * 9 + 5)));
    assert!(repeated.export("perfetto").metadata().unwrap().len() < 200_000);

    // More than the exporter keeps in memory.
    let endless = one_process(|it| {
        for at in 1..=5000 {
            it.marker(MARK, 0, format!("{at} {long}").as_bytes(), at);
            it.call("hipMalloc", at, at + 1);
        }
    });
    if has_readers() {
        let sql = "SELECT sum(name GLOB ts || ' n*'), sum(name = 'hipMalloc') FROM slice";
        expect("perfetto", &endless.export("perfetto"), &[(sql, json!([[5000, 5000]]))]);
    }
}
