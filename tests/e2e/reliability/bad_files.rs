//! What the command makes of a real trace that has been harmed. `trace/tests/` tries every byte.

use super::*;
use ringtrace_tests::{on_each_runtime, ringtrace};
use std::fs;

const CALLS: u64 = 5000;

/// A trace of many small blocks, its one segment, and that segment's bytes.
fn sample(runtime: &Runtime) -> (Recording, PathBuf, Vec<u8>) {
    let (options, arguments) = (["--trace=hsa", "--ring-kib=8"], ["calls", &CALLS.to_string()]);
    let (recording, _) = Recording::of(&quick_gpu(), &options, trouble(runtime), &arguments);
    let mut files = recording.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let segment = files.find(|path| path.extension().is_some_and(|end| end == "rtrace")).unwrap();
    let bytes = fs::read(&segment).unwrap();
    (recording, segment, bytes)
}

on_each_runtime! {
    fn a_cut_trace_gives_what_precedes_the_cut(runtime) {
        let (recording, segment, bytes) = sample(runtime);
        let file = fs::File::options().write(true).open(segment).unwrap();
        let calls_before = |cut: usize| {
            file.set_len(cut as u64).unwrap();
            sorted_counts(&recording.process()).iter().sum::<u64>()
        };
        assert_eq!(calls_before(bytes.len() - 1), CALLS);
        assert_eq!(recording.report()["complete"], false);
        let calls: Vec<_> = (0..bytes.len()).rev().step_by(211).map(calls_before).collect();
        // A block holds at most one ring's 128 slots, and a step may pass over three.
        assert!(calls.windows(2).all(|pair| (pair[1]..=pair[1] + 3 * 128).contains(&pair[0])));
        assert_eq!(calls.last(), Some(&0));
    }

    fn a_damaged_block_is_skipped_and_reported(runtime) {
        let (recording, segment, mut bytes) = sample(runtime);
        let in_the_records = bytes.len() - 2000;
        bytes[in_the_records] ^= 1;
        fs::write(&segment, bytes).unwrap();
        // A block holds at most one ring's 128 slots.
        assert!((CALLS - 128..=CALLS).contains(&numbered_count(&recording.process())));
        assert_says(&recording.report_text(), "is damaged: skipped");
        assert_eq!(recording.report()["complete"], false);
        recording.export("csv");
    }

    fn a_file_that_cannot_be_read_leaves_the_other_ranks_readable(runtime) {
        let recording = Recording::new();
        for rank in ["0", "1"] {
            let mut launch = recording.command(&quick_gpu(), &["--trace=kernel"], trouble(runtime));
            run(launch.arg("eleven_kernels").env("RANK", rank)).succeeded();
        }
        let mut files = recording.folder().read_dir().unwrap().map(|entry| entry.unwrap().path());
        let segment = files.find(|path| path.extension().is_some_and(|end| end == "rtrace")).unwrap();
        let mut bytes = fs::read(&segment).unwrap();
        bytes[8] = 99;
        fs::write(&segment, bytes).unwrap();
        let report = recording.report();
        assert!(report["records"]["kernel"] == 11 && report["complete"] == false, "{report:#}");
        assert_eq!(report["processes"][0]["status"], "unreadable");
        assert_says(&recording.report_text(), "format version 99");
        recording.export("csv");
    }

    fn a_newer_version_is_named(runtime) {
        let (recording, segment, mut bytes) = sample(runtime);
        bytes[8] = 3;
        fs::write(&segment, bytes).unwrap();
        let finished = run(ringtrace().arg("report").arg(recording.folder()));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finished.stderr, "format version 3");
    }
}
