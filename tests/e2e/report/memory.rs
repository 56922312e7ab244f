//! Who holds memory.

use super::verdict::planted;
use super::*;

const MIB: u64 = 1 << 20;

#[test]
fn holders_are_the_innermost_ranges_at_the_peak_and_at_the_end() {
    let trace = trace_of(|process| {
        process.push("model", T);
        process.allocate_at(0x10, 100, T + 1);
        for layer in 0..2 {
            process.push(&format!("layer {layer}"), T + 2);
            process.allocate_at(0x20 + layer, 30, T + 3);
            process.pop(T + 4);
        }
        process.pop(T + 5);
        process.allocate_at(0x30, 7, T + 10 * MS);
        // This free is read last, and comes before that allocation.
        process.switch_to_thread(7);
        process.allocate_at(0x20, -30, T + 5 * MS);
    });
    let held = |options| {
        rows(&report(&trace, options)["held_memory"], &["range", "bytes", "at_peak_bytes"])
    };
    assert_eq!(held(&[]), json!([["model", 100, 100], ["layer #", 30, 60], [null, 7, 0]]));
    assert_eq!(held(&["--to", "1ms"]), json!([["model", 100, 100], ["layer #", 60, 60]]));
    assert_eq!(
        held(&["--from", "8ms"]),
        json!([["model", 100, 100], ["layer #", 30, 30], [null, 7, 7]])
    );
}

#[test]
fn growth_is_found_though_all_is_freed_at_the_exit_and_weights_are_no_growth() {
    let trace = trace_of(|process| {
        for (name, first) in [("layer", 0), ("step", 100)] {
            for number in first..first + 20 {
                process.push(name, T + number * MS);
                process.allocate_at(1 + number, MIB as i64, T + number * MS);
                if name == "step" {
                    process.kernel("gemm", T + number * MS, T + (number + 1) * MS);
                }
                process.pop(T + number * MS + 1);
            }
        }
        (100..120).for_each(|number| process.allocate_at(1 + number, -(MIB as i64), 2 * T));
    });
    let found = report(&trace, &[]);
    assert_eq!(
        rows(&found["held_memory"], &["range", "bytes", "growth"]),
        json!([["layer", 20 * MIB, null], ["step", 0, {"bytes": 20 * MIB, "steps": 20}]])
    );
    assert_eq!(rows(&found["findings"], &["kind"]), json!([["memory_growth"]]));
}

#[test]
fn growth_is_found_while_the_host_is_far_ahead_and_is_a_finding_from_1_mib() {
    for (bytes, findings) in [(MIB, json!([["memory_growth"]])), (4096, json!([]))] {
        // Every step is launched before the first kernel starts, and the first launch is slow.
        let trace = trace_of(|process| {
            for number in 0..20 {
                let at = if number == 0 { T } else { T + (500 + number) * MS };
                let start = 2 * T + number * 10 * MS;
                process.push("step", at);
                process.allocate_at(1 + number, bytes as i64, at);
                let launch = Launch { delay_ns: start - at, ..process.launch() };
                process.kernel_as(launch, "gemm", start, start + 10 * MS);
                process.pop(at + 1);
            }
        });
        let found = report(&trace, &[]);
        assert_eq!(found["held_memory"][0]["growth"], json!({"bytes": 20 * bytes, "steps": 20}));
        assert_eq!(rows(&found["findings"], &["kind"]), findings);
    }
}

#[test]
fn a_leak_comes_first_and_names_its_range() {
    let Some(recording) = planted("leak", 30, &[]) else { return };
    let found = recording.report();
    println!("{}", text(recording.folder(), &["--memory"]));
    assert_eq!(found["findings"][0]["kind"], "memory_growth", "{}", recording.report_text());
    assert_says(&recording.report_text(), &["grows in \"append_cache\": 4.19 MB each time"]);
    let held = rows(&found["held_memory"], &["range", "bytes"]);
    assert_eq!(
        json!([held[0], held[1]]),
        json!([["load_weights", 256 * MIB], ["append_cache", 120 * MIB]])
    );
}

#[test]
fn a_failed_allocation_comes_first_with_what_was_held() {
    let Some(recording) = planted("out_of_memory", 10, &[]) else { return };
    let (found, screen) = (recording.report(), text(recording.folder(), &["--memory"]));
    println!("{}{screen}", recording.report_text());
    // This build of HIP shows no results, and an invalid call would look the same.
    assert_eq!(found["findings"][0]["kind"], "failed_allocations");
    assert_says(&recording.report_text(), &["does not show why. If it ran out of memory"]);
    let calls = rows(&found["calls"], &["name", "calls", "failed"]);
    assert!(calls.as_array().unwrap().contains(&json!(["hipMalloc", 12, 10])), "{calls}");
    let failed = &found["failed_allocations"];
    assert_eq!(
        rows(failed, &["range", "calls", "bytes", "error"]),
        json!([["prefill", 10, 8192 * MIB, null]])
    );
    assert_says(
        &screen,
        &["hipMalloc of 8.59 GB in \"prefill\"", "10.7 GB on GPU 0 in \"kv_cache\""],
    );
}
