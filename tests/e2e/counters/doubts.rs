//! The driver's profiler lock, and values that may be wrong without it.

use super::{FOUR, named, record, values};
use crate::export::expect;
use ringtrace_tests::{Runtime, SoftGpu, on_each_runtime};
use ringtrace_trace::View;
use serde_json::json;

const WAVES: [&str; 2] = ["--pmc", "SQ_WAVES"];

fn doubts(runtime: &Runtime, gpu: &SoftGpu) -> (Vec<String>, String) {
    let (recording, finished) = record(runtime, gpu, &WAVES, &["four"], None);
    assert_eq!(values(&recording, "SQ_WAVES"), named(&FOUR));
    let doubts = recording.collect(|record| match record.view() {
        View::Counter(it) => it.doubt().map(String::from),
        _ => None,
    });
    (doubts, finished.stderr)
}

on_each_runtime! {
    fn the_gpu_is_locked_by_the_call_that_its_driver_has(runtime) {
        for gpu in [SoftGpu::new(), SoftGpu::new().set("DRIVER_MINOR", 23)] {
            let (doubts, said) = doubts(runtime, &gpu);
            assert!(doubts.is_empty() && !said.contains("may be wrong"), "{said}");
        }
    }
}

#[test]
fn each_refusal_of_the_lock_is_explained_on_every_value() {
    let Some(runtime) = Runtime::system() else { return };
    for (errno, cause) in [
        (libc::EPERM, "CAP_PERFMON"),
        (libc::EBUSY, "another process"),
        (libc::EINVAL, "this driver"),
    ] {
        let (doubts, said) = doubts(&runtime, &SoftGpu::new().set("PROFILER_ERRNO", errno));
        assert_eq!(doubts.iter().filter(|doubt| doubt.contains(cause)).count(), 4);
        assert!(said.contains(&format!("counters may be wrong: {}", doubts[0])), "{said}");
    }
    let held_by_us = SoftGpu::new().set("PROFILER_ERRNO", libc::EALREADY);
    assert_eq!(doubts(&runtime, &held_by_us).0, [""; 0]);
}

#[test]
fn a_value_that_may_be_wrong_is_marked_in_the_report_and_in_every_export() {
    let Some(runtime) = Runtime::system() else { return };
    for is_refused in [true, false] {
        let gpu = if is_refused {
            SoftGpu::new().set("PROFILER_ERRNO", libc::EBUSY)
        } else {
            SoftGpu::new()
        };
        let (recording, _) = record(&runtime, &gpu, &WAVES, &["four"], None);
        let is_doubt = |text: Option<&str>| text.is_some_and(|it| it.contains("another process"));

        let report = recording.report();
        let in_json = &report["kernels"][0]["counters"]["SQ_WAVES"]["doubt"];
        assert_eq!(is_doubt(in_json.as_str()), is_refused);
        assert_eq!(recording.report_text().contains("700?"), is_refused);

        let csv = super::outputs::rows(&recording.export("csv").join("counter_collection.csv"));
        let marks: Vec<_> = csv.iter().map(|row| is_doubt(Some(&row["Doubt"]))).collect();
        assert_eq!(marks, [is_refused; 4]);
        let doubted = json!([[if is_refused { 4 } else { 0 }]]);
        let queries =
            ["SELECT count(doubt) FROM counters_collection", "SELECT count(doubt) FROM pmc_events"];
        expect(
            "sqlite",
            &recording.export("sqlite"),
            &queries.map(|query| (query, doubted.clone())),
        );
        let timeline = recording.export("perfetto");
        assert_eq!(super::outputs::holds(&timeline, "SQ_WAVES (may be wrong)"), is_refused);
    }
}
