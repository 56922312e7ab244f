//! A trace of version 2, which every later release must read. Never remake it.
//!
//! It is a flight recorder of a HIP 7.2 program on the software GPU. The program launches `alpha`
//! with one to three workgroups, and copies 4,096 bytes within the GPU.

use ringtrace_trace::{Process, Status, Trace, View};

fn process() -> Process {
    let trace = Trace::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2")).unwrap();
    let mut processes: Vec<_> = trace.processes().map(Result::unwrap).collect();
    assert_eq!(processes.len(), 1);
    processes.remove(0)
}

#[test]
fn its_process_is_described() {
    let process = process();
    let info = process.info();
    assert_eq!((info.host.as_str(), info.rank, info.pid), ("example", Some(0), 19815));
    assert_eq!((process.status(), process.record_count()), (Status::Exited, 44));
    assert!(process.origin_ns().is_some() && process.dropped() == 0);
}

#[test]
fn its_kernels_and_its_copy_have_their_sizes_and_times() {
    let (process, mut alphas, mut copies) = (process(), Vec::new(), Vec::new());
    let each = |record: ringtrace_trace::Record<'_>| {
        // Rounded to the software GPU's tick.
        let ticks = (record.times().duration_ns() + 5) / 10;
        match record.view() {
            View::Dispatch(it) if it.name == "alpha" => alphas.push((it.grid[0], ticks)),
            View::Copy(it) => copies.push((it.bytes, it.by_kernel, ticks)),
            _ => {}
        }
    };
    process.for_each(each).unwrap();
    assert_eq!(process.damage(), []);
    assert_eq!(alphas, [(64, 202), (128, 204), (192, 206)]);
    assert_eq!(copies, [(4096, true, 202)]);
}
