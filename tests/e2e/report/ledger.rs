//! The split of each GPU's time, against the software GPU's ledger.

use super::*;
use ringtrace_tests::{Recording, Runtime, SoftGpu};

/// In the order in which they claim a moment.
const PARTS: [&str; 5] = ["kernels_ns", "collectives_ns", "copies_ns", "stream_ns", "host_ns"];
const STREAM: usize = 3;
const HOST: usize = 4;

/// For this long after a launch, the GPU still waits for the host.
const LAUNCH_NS: u64 = 20_000;

/// A kernel or a copy.
struct Work {
    part: usize,
    /// By the program's own clock, before and after the call that launched it.
    launched_ns: [u64; 2],
    start_ns: u64,
    end_ns: u64,
}

/// Goes from moment to moment. `side` chooses which of the two times counts as the launch.
fn split_of(work: &[Work], from_ns: u64, side: usize) -> [u64; 5] {
    let ready_ns = |it: &Work| it.launched_ns[side] + LAUNCH_NS;
    let from_ns = from_ns.max(work.iter().map(|it| it.start_ns).min().unwrap());
    let to_ns = work.iter().map(|it| it.end_ns).max().unwrap();
    let edges = work.iter().flat_map(|it| [ready_ns(it), it.start_ns, it.end_ns]);
    let mut edges: Vec<_> = edges.map(|ns| ns.clamp(from_ns, to_ns)).collect();
    edges.sort_unstable();
    let mut split = [0; 5];
    for two in edges.windows(2) {
        let claim = |it: &Work| match two[0] {
            ns if (it.start_ns..it.end_ns).contains(&ns) => it.part,
            ns if (ready_ns(it)..it.start_ns).contains(&ns) => STREAM,
            _ => HOST,
        };
        split[work.iter().map(claim).min().unwrap()] += two[1] - two[0];
    }
    split
}

#[test]
fn every_part_of_the_split_agrees_with_the_ledger() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let gpu = SoftGpu::new().gpus(2).workgroup_ns(1000).with_ledger();
    let program = runtime.program("report_causes.hip");
    let recording = Recording::new();
    let mut command = recording.command(&gpu, &[], program);
    // A copy engine stamps its times in packets of their own, and the software GPU's thread may
    // be preempted between those and the copy. The runtime's own kernel has exact times.
    command.env("HSA_ENABLE_SDMA", "0");
    let finished = run(command.args(["every_part", "20"])).succeeded();
    let (found, ledger) = (recording.report(), gpu.ledger());
    let from_ns = found["start_ns"].as_u64().unwrap() + found["start_up_ns"].as_u64().unwrap();

    let mut work_by_gpu = [Vec::new(), Vec::new()];
    for packet in &ledger.packets {
        let (name, part) = match &*packet.name {
            _ if packet.bytes != 0 => ("copy", 2),
            "" => continue,
            name => (name, usize::from(name == "ncclKernel")),
        };
        // Each step ends before the next begins, so the latest launch is this packet's.
        let launches = finished.numbers(name);
        let Some(launch) = launches.chunks(2).rfind(|it| it[0] <= packet.start.ns) else {
            continue;
        };
        let (start_ns, end_ns) = (packet.start.ns, packet.end.unwrap().ns);
        let launched_ns = [launch[0], launch[1]];
        work_by_gpu[packet.gpu].push(Work { part, launched_ns, start_ns, end_ns });
    }

    for (index, work) in work_by_gpu.iter().enumerate() {
        // Only the two kinds of waiting depend on when in its call a launch was.
        let [early, late] = [0, 1].map(|side| split_of(work, from_ns, side));
        let ours = PARTS.map(|key| found["gpus"][index]["split"][key].as_u64().unwrap());
        let figures = format!("GPU {index}: {ours:?} against {early:?} to {late:?}");
        println!("{figures}");
        for part in 0..PARTS.len() {
            let (least, most) = (early[part].min(late[part]), early[part].max(late[part]));
            assert!((least - least / 100..=most + most / 100).contains(&ours[part]), "{figures}");
            assert!(index != 0 || least > MS / 2, "{} was not planted: {figures}", PARTS[part]);
        }
    }
}
