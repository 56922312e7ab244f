//! What RCCL's calls are recorded as.

use std::collections::BTreeMap;

use ringtrace_trace::{Kind, Process, View};

use super::*;

/// Checks the trace of the scenario `tour`, on two ranks.
pub(crate) fn assert_tour(recording: &Recording) {
    let mut ranks = recording.processes();
    ranks.retain(|process| process.info().rank.is_some());
    let ids: Vec<_> = ranks.iter().zip(0..).map(|(it, rank)| assert_rank(it, rank)).collect();
    assert_eq!(ids.len(), 2);
    assert_eq!(ids[0], ids[1], "both ranks give a communicator the same id");
    assert_ne!(ids[0][0], ids[0][1]);

    let report = recording.report();
    let all = report["collective_calls"].as_array().unwrap();
    assert!(all.iter().all(|row| row["bus_bytes_per_second"].as_u64() > Some(0)), "{all:?}");
    let mut counts = rows(&report["collective_calls"], &["operation", "bytes", "calls", "matched"]);
    counts.as_array_mut().unwrap().sort_by_key(|row| (row[0].to_string(), row[1].as_u64()));
    let expected = json!([
        ["AllGather", 64, 4, 2],
        ["AllGather", 128, 2, 1],
        ["AllReduce", 32, 2, 1],
        ["AllReduce", 1024, 4, 2],
        ["AllReduce", 4096, 4, 2],
        ["AllToAll", 100, 2, 1],
        ["Broadcast", 128, 2, 1],
        ["Recv", 40, 1, 1],
        ["Recv", 44, 1, 1],
        ["Send", 40, 1, 1],
        ["Send", 44, 1, 1],
    ]);
    assert_eq!(counts, expected);
}

/// Returns the ids of its communicators.
fn assert_rank(process: &Process, rank: u32) -> Vec<u64> {
    let (mut joined, mut collectives) = (Vec::new(), Vec::new());
    // By correlation id: each call's name and parent, and how many of RCCL's kernels it launched.
    let (mut calls, mut kernels) = (BTreeMap::new(), BTreeMap::<u64, u32>::new());
    let visited = process.for_each(|record| match record.view() {
        View::Communicator(it) => joined.push((it.communicator, it.comm_rank, it.comm_size)),
        View::Collective(it) => {
            assert_eq!((it.comm_size, it.stream > 1), (2, true), "{record:?}");
            let text = format!(
                "{} {} of {} {}, {} bytes, peer {}, as rank {}, kernel {}",
                record.operation_name(),
                it.sequence,
                it.count,
                it.type_name,
                it.bytes,
                it.peer,
                it.comm_rank,
                it.graph_kernel,
            );
            collectives.push((text, record.correlation()));
        }
        View::Call(call) => {
            calls.insert(record.correlation(), (record.kind(), call.name.to_owned(), call.parent));
        }
        View::Dispatch(kernel) if kernel.name.contains("nccl") => {
            *kernels.entry(record.correlation()).or_default() += 1;
        }
        _ => {}
    });
    visited.unwrap();

    let launched_by = |call: u64| -> u32 {
        let inside = kernels.iter().filter(|(id, _)| **id == call || calls[id].2 == call);
        inside.map(|(_, count)| count).sum()
    };
    let described = |(text, call): &(String, u64)| {
        format!("{text}: {} launches {}", calls[call].1, launched_by(*call))
    };
    let (other, sent, received) = (1 - rank, 10 + rank, 11 - rank);
    let replay = |first: u32| {
        [
            format!(
                "AllReduce {first} of 256 float32, 1024 bytes, peer -1, as rank {rank}, kernel 1: hipGraphLaunch launches 2"
            ),
            format!(
                "AllGather {} of 16 float32, 64 bytes, peer -1, as rank {rank}, kernel 2: hipGraphLaunch launches 2",
                first + 1
            ),
        ]
    };
    let mut expected = vec![
        format!(
            "AllReduce 1 of 1024 float32, 4096 bytes, peer -1, as rank {rank}, kernel 0: ncclAllReduce launches 1"
        ),
        // RCCL refuses this one, whose number is then used again.
        format!(
            "AllReduce 2 of 1024 , 0 bytes, peer -1, as rank {rank}, kernel 0: ncclAllReduce launches 0"
        ),
        format!(
            "AllToAll 2 of 100 int8, 100 bytes, peer -1, as rank {rank}, kernel 0: ncclAllToAll launches 1"
        ),
        format!(
            "AllGather 3 of 64 float16, 128 bytes, peer -1, as rank {rank}, kernel 0: ncclGroupEnd launches 1"
        ),
        format!(
            "Broadcast 4 of 32 float32, 128 bytes, peer 1, as rank {rank}, kernel 0: ncclGroupEnd launches 1"
        ),
        format!(
            "Send 1 of {sent} float32, {} bytes, peer {other}, as rank {rank}, kernel 0: ncclGroupEnd launches 1",
            4 * sent
        ),
        format!(
            "Recv 1 of {received} float32, {} bytes, peer {other}, as rank {rank}, kernel 0: ncclGroupEnd launches 1",
            4 * received
        ),
    ];
    expected.extend([5, 7].into_iter().flat_map(replay));
    expected.extend([
        format!("AllReduce 9 of 1024 float32, 4096 bytes, peer -1, as rank {rank}, kernel 0: ncclAllReduce launches 1"),
        format!("AllReduce 1 of 8 float32, 32 bytes, peer -1, as rank {other}, kernel 0: ncclAllReduce launches 1"),
    ]);
    assert_eq!(collectives.iter().map(described).collect::<Vec<_>>(), expected);

    let count = |name| calls.values().filter(|it| it.0 == Kind::RCCL_API && it.1 == name).count();
    assert_eq!(["ncclSend", "ncclGroupEnd"].map(count), [1, 3], "RCCL's own calls are left out");
    assert_eq!(joined.iter().map(|it| (it.1, it.2)).collect::<Vec<_>>(), [(rank, 2), (other, 2)]);
    joined.iter().map(|it| it.0).collect()
}

#[test]
fn each_transfer_is_numbered_and_tied_to_its_kernel_by_either_route() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let as_amds = ["-DHANDS_OVER", "-Wl,--no-as-needed", "-lrocprofiler-register"];
    for (flags, route) in [(&[][..], "its own table"), (&as_amds, "rocprofiler-register")] {
        let recording = Recording::new();
        let library = imitation(&runtime, &recording, flags);
        run(&mut job(&runtime, &recording, &SoftGpu::new(), ("tour", 2), &library)).succeeded();
        assert_tour(&recording);
        let report = recording.report();
        let runtimes = report["runtimes"].as_array().unwrap();
        assert!(runtimes.contains(&format!("RCCL (37 of 37 functions, through {route})").into()));
    }
}

/// The records of a scenario on one rank: the communicators that it joined, and each collective's
/// communicator, number and count.
fn joins_and_collectives(runtime: &Runtime, scenario: &str) -> (Vec<u64>, Vec<[u64; 3]>) {
    let recording = Recording::new();
    let library = imitation(runtime, &recording, &[]);
    run(&mut job(runtime, &recording, &SoftGpu::new(), (scenario, 1), &library)).succeeded();
    let (mut joined, mut collectives) = (Vec::new(), Vec::new());
    for process in recording.processes() {
        let visited = process.for_each(|record| match record.view() {
            View::Communicator(it) => joined.push(it.communicator),
            View::Collective(it) => collectives.push([it.communicator, it.sequence, it.count]),
            _ => {}
        });
        visited.unwrap();
    }
    (joined, collectives)
}

#[test]
fn communicators_that_one_group_makes_through_one_variable_keep_their_ids() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (joined, collectives) = joins_and_collectives(&runtime, "grouped_joins");
    let [_world, first, second] = joined[..] else { panic!("{joined:?}") };
    assert_eq!(collectives, [[first, 1, 1024], [second, 1, 1024]]);
}

#[test]
fn a_graph_does_not_inherit_the_collectives_of_a_failed_capture() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (joined, collectives) = joins_and_collectives(&runtime, "failed_captures");
    assert_eq!(collectives, [[joined[0], 1, 1024]]);
}
