//! A disk that stands still, and the spill that takes the records meanwhile.

use super::*;
use ringtrace_tests::{count, on_each_runtime};

fn launch(recording: &Recording, runtime: &Runtime, scenario: &str, calls: u64) -> Command {
    let mut launch = recording.command(&quick_gpu(), &["--trace=hsa,kernel"], trouble(runtime));
    launch.args([scenario, &calls.to_string()]);
    launch
}

on_each_runtime! {
    fn a_stall_at_100_000_records_a_second_costs_none(runtime) {
        let (recording, calls) = (Recording::new(), count(1, 30) as u64 * 100_000);
        run(&mut launch(&recording, runtime, "stall", calls)).succeeded();
        // A thread that had waited for the disk would have gone on to drop records.
        let process = recording.process();
        assert_eq!((sorted_counts(&process), process.status()), (vec![calls], Status::Exited));
        assert_no_rings(&recording);
    }

    fn the_spill_survives_a_kill_within_a_containers_tmpfs(runtime) {
        let (recording, calls) = (Recording::new(), count(1, 30) as u64 * 100_000);
        let launch = launch(&recording, runtime, "killed_in_a_stall", calls);
        let Some(mut container) = with_tmpfs_of("64m", &launch) else { return };
        assert_says(&run(&mut container).stderr, "with every record recovered");
        assert_eq!(sorted_counts(&recording.process()), [calls]);
    }

    fn beyond_the_spill_the_report_names_ringtrace_as_the_cause_of_the_gap(runtime) {
        let record = |_| {
            let recording = Recording::new();
            let mut launch = launch(&recording, runtime, "stall_between_kernels", 15_000);
            run(launch.env("RINGTRACE_SPILL_KIB", "8").env("RINGTRACE_RING_KIB", "64")).succeeded();
            recording
        };
        // A loaded machine can draw the stall out until records are dropped.
        let recording = (0..10).map(record).find(|it| it.process().dropped() == 0).unwrap();
        let (report, text) = (recording.report(), recording.report_text());
        for waited in [&report["waited_ns"], &report["gaps"][0]["waited_ns"]] {
            assert!(waited.as_u64() >= Some(200_000_000), "{report:#}");
        }
        assert_says(&text, "ringtrace itself held threads up");
        assert_says(&text, "held up by ringtrace for");
    }

    fn a_spill_that_outgrows_the_tmpfs_loses_nothing_or_counts_what_a_kill_took(runtime) {
        const CALLS: u64 = 100_000;
        for scenario in ["stall", "killed_in_a_stall"] {
            let recording = Recording::new();
            let mut launch = launch(&recording, runtime, scenario, CALLS);
            let Some(mut container) = with_tmpfs_of("2m", launch.env("RINGTRACE_RING_KIB", "128")) else { return };
            run(&mut container);
            let process = recording.process();
            if scenario == "stall" {
                assert_eq!(sorted_counts(&process), [CALLS]);
            } else {
                // The kill may fall after a batch was counted, and before its ring was released.
                let accounted = numbered_count(&process) + process.lost();
                assert!(process.lost() != 0 && (CALLS..=CALLS + 2048).contains(&accounted), "{accounted}");
                assert_eq!(process.status(), Status::TailMissing);
            }
        }
    }
}
