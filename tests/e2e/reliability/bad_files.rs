//! What the command makes of a real trace that has been harmed. `trace/tests/` tries every byte.

use super::*;
use ringtrace_tests::{count, on_each_runtime, ringtrace};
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
        let mut before = 0;
        for length in (0..bytes.len()).step_by(count(211, 1)).chain([bytes.len() - 1]) {
            fs::write(&segment, &bytes[..length]).unwrap();
            let calls: u64 = sorted_counts(&recording.process()).iter().sum();
            assert!(calls >= before, "cut at {length}");
            before = calls;
        }
        assert_eq!((before, &recording.report()["complete"]), (CALLS, &false.into()));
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

    fn a_newer_version_is_named(runtime) {
        let (recording, segment, mut bytes) = sample(runtime);
        bytes[8] = 2;
        fs::write(&segment, bytes).unwrap();
        let finished = run(ringtrace().arg("report").arg(recording.folder()));
        assert_eq!(finished.status.code(), Some(1));
        assert_says(&finished.stderr, "format version 2");
    }
}
