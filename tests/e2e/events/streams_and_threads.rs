//! A kernel's stream leads to its handle, and its thread to its name.

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_tests::{Recording, Runtime, SoftGpu};
use ringtrace_trace::View;

#[test]
fn each_kernel_leads_to_its_streams_handle_and_its_threads_name() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let program = runtime.program("streams_and_threads.hip");
    let (recording, finished) =
        Recording::of(&SoftGpu::new(), &["--trace", "kernel,stream,thread"], program, &[]);
    let [kept, destroyed] = ["kept", "destroyed"].map(|label| finished.numbers(label)[0]);

    let mut streams = BTreeMap::<u32, BTreeSet<_>>::new();
    let mut threads = BTreeMap::<u32, BTreeSet<_>>::new();
    let mut kernels = BTreeMap::new();
    let visit = |record: ringtrace_trace::Record<'_>| match record.view() {
        View::Stream(it) => {
            streams.entry(it.stream).or_default().insert(format!(
                "{} {}",
                record.operation_name(),
                it.handle
            ));
        }
        View::ThreadName(it) => {
            let name = String::from_utf8_lossy(it.thread_name);
            assert!(!name.starts_with("ringtrace"), "{name}");
            threads
                .entry(record.thread())
                .or_default()
                .insert(format!("{} {name}", record.operation_name()));
        }
        View::Dispatch(it) if it.name == "step" => {
            kernels.insert(it.grid[0], (it.stream, record.thread()));
        }
        _ => {}
    };
    recording.process().for_each(visit).unwrap();

    let describe = |(stream, thread): (u32, u32)| {
        streams[&stream].iter().chain(&threads[&thread]).cloned().collect::<Vec<_>>().join("; ")
    };
    let expected = [
        format!("CREATE {kept}; SEEN {kept}; SEEN trainer"),
        format!("CREATE {destroyed}; DESTROY {destroyed}; END loader,\"1\""),
        "SEEN 2; SEEN trainer".into(),
    ];
    assert_eq!(kernels.into_values().map(describe).collect::<Vec<_>>(), expected);

    let exported = recording.export("csv").join("thread_name_trace.csv");
    let rows = csv::Reader::from_path(exported).unwrap().into_records().map(Result::unwrap);
    assert_eq!(rows.filter(|row| row.iter().any(|cell| cell == "loader,\"1\"")).count(), 1);
}
