//! Memory faults and queues' errors.

use ringtrace_tests::{Finished, is_full_or_skipped, on_each_runtime};

use super::*;

/// How it ended and what it said, without our lines and the addresses that change.
fn outcome(finished: &Finished) -> (std::process::ExitStatus, String, Vec<String>) {
    let lines = finished.stderr.lines().filter(|line| !line.starts_with("ringtrace: "));
    let without_addresses =
        |line: &str| line.split_whitespace().filter(|word| !word.contains("0x")).collect();
    (finished.status, finished.stdout.clone(), lines.map(without_addresses).collect())
}

on_each_runtime! {
    fn each_is_recorded_and_the_program_ends_as_it_would_untraced(runtime) {
        // It needs the software GPU to cause them.
        let (gpu, program) = (SoftGpu::new().kernel_ns(1000), runtime.program("faults.c"));
        let of_queue = json!([["queue_error", null, []]]);
        let of_memory = json!([["memory_fault", 0xdead000, ["soft_gpu_gate"]]]);
        for (scenario, code, expected) in [
            ("bad_packet", None, &of_queue),
            ("handled_bad_packet", Some(0), &of_queue),
            ("wild_pointer", None, &of_memory),
            ("handled_wild_pointer", Some(7), &of_memory),
        ] {
            let recording = Recording::new();
            let traced = run(recording.command(&gpu, &[], &program).arg(scenario));
            assert_eq!(outcome(&traced), outcome(&run(gpu.command(&program).arg(scenario))));
            assert_eq!(traced.status.code(), code, "{traced}");
            let faults = &recording.report()["faults"];
            assert_eq!(&rows(faults, &["kind", "address", "running"]), expected, "{scenario}");
            let reason = if expected == &of_queue { "INVALID_PACKET_FORMAT" } else { "page not present" };
            assert!(faults[0]["reason"].as_str().unwrap().contains(reason), "{faults}");
        }
    }
}

/// Rank 2 of eight faults, and the others wait for it. Returns the first line of the report.
fn first_line(scenario: &str) -> Option<String> {
    let (recording, mut running) = start(&Runtime::rocm7()?, scenario, By::Rccl);
    let printed = running.wait_for("signal 6");
    let address: u64 = printed.split_whitespace().nth(1).unwrap().parse().unwrap();
    let words = "ranks 0,1,3-7 are in AllReduce 7; rank 2 died of a GPU fault, in step";
    let report = await_report(&recording, |report| report["hang"]["text"] == words);
    let faults = rows(&report["faults"], &["rank", "address", "running"]);
    assert_eq!(faults, json!([[2, address, ["attention_soft_gpu_gate"]]]));

    let screen = text(&recording, &[]);
    let opening =
        format!("Fault: memory fault on GPU 0 of rank 2 at {address:#x} (page not present), ");
    let line = screen.lines().next().and_then(|line| line.strip_prefix(&opening));
    let line =
        line.and_then(|it| it.strip_suffix(". Running: attention_soft_gpu_gate in step > decode"));
    Some(line.unwrap_or_else(|| panic!("{screen}")).into())
}

#[test]
fn an_overrun_is_set_against_its_allocation() {
    if let Some(line) = first_line("overruns") {
        assert_eq!(line, "128 bytes past the 64 MiB allocated in kv_grow");
    }
}

#[test]
fn so_is_a_use_after_a_free() {
    if is_full_or_skipped()
        && let Some(line) = first_line("uses_freed")
    {
        assert!(line.starts_with("32 MiB into the 64 MiB allocated in kv_grow, freed "), "{line}");
        assert!(line.ends_with("s earlier"), "{line}");
    }
}
