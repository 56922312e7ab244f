//! Every copy is a copy, whether HIP makes it with an engine or with a kernel.

use ringtrace_tests::{Finished, Recording, Runtime, run};
use ringtrace_trace::View;
use ringtrace_trace::operations::copy;
use ringtrace_trace::view::Times;

use super::{Route, gpu, hip_calls, lines, on_each_route, warnings};

#[derive(Debug)]
struct Piece {
    direction: u16,
    bytes: u64,
    by_kernel: bool,
    continued: bool,
    /// Its stream, graph and node.
    place: [u32; 3],
    correlation: u64,
    times: Times,
}

fn record(route: Route<'_>, kinds: &str, scenario: &str) -> (Recording, Finished) {
    let (recording, program) = (Recording::new(), route.runtime.program("hip_copies.hip"));
    let mut command = recording.command(&gpu().kernel_ns(3000), &["--trace", kinds], program);
    let finished = run(route.scenario(&mut command, scenario)).succeeded();
    assert_eq!(warnings(&recording), [""; 0]);
    (recording, finished)
}

/// In the order of their submission.
fn pieces(recording: &Recording) -> Vec<Piece> {
    let mut pieces = recording.collect(|record| {
        let View::Copy(it) = record.view() else { return None };
        let piece = Piece {
            direction: record.operation(),
            bytes: it.bytes,
            by_kernel: it.by_kernel,
            continued: it.continued,
            place: [it.stream, it.graph, it.graph_node],
            correlation: record.correlation(),
            times: it.times.expect("a timed copy"),
        };
        Some((it.submitted_ns, it.graph_node, piece))
    });
    pieces.sort_by_key(|&(submitted_ns, node, _)| (submitted_ns, node));
    pieces.into_iter().map(|(.., piece)| piece).collect()
}

/// The direction and bytes of each whole copy, as the program prints them.
fn copies(recording: &Recording) -> Vec<String> {
    let mut copies = Vec::<(u16, u64)>::new();
    for piece in pieces(recording) {
        match copies.last_mut().filter(|_| piece.continued) {
            Some(copy) => copy.1 += piece.bytes,
            None => copies.push((piece.direction, piece.bytes)),
        }
    }
    copies.iter().map(|(direction, bytes)| format!("{direction} {bytes}")).collect()
}

on_each_route! {
    fn each_call_is_one_copy_with_its_direction_and_bytes(route) {
        // The second says hipMemcpyDefault, and is traced with neither its calls nor its kernels.
        for (kinds, scenario) in [("hip,kernel,copy", "stated"), ("copy", "unstated")] {
            let (recording, finished) = record(route, kinds, scenario);
            let mut expected = lines(&finished, "copy");
            assert_eq!(expected.len(), 25);
            if route.runtime.major() == 5 {
                // HIP 5.2 makes these small ones with the CPU.
                expected.remove(7);
                expected.drain(2..4);
            }
            assert_eq!(copies(&recording), expected);
            let kernels = recording.collect(|it| matches!(it.view(), View::Dispatch(_)).then_some(()));
            assert_eq!(kernels.is_empty(), kinds == "copy");
        }
    }

    fn odd_sizes_and_rectangles_are_exact(route) {
        for scenario in ["unaligned", "rectangles"] {
            let (recording, finished) = record(route, "copy", scenario);
            assert_eq!(copies(&recording), lines(&finished, "copy"));
        }
    }

    fn a_copy_in_a_graph_has_the_place_and_times_of_its_kernel(route) {
        let (recording, finished) = record(route, "hip,kernel,copy", "replays");
        assert_eq!(copies(&recording), lines(&finished, "copy"));
        let mut kernels = recording.collect(|record| match record.view() {
            View::Dispatch(it) if it.name.contains("copy") => {
                Some((it.times?, [it.stream, it.graph, it.graph_node], record.correlation()))
            }
            _ => None,
        });
        kernels.sort_by_key(|kernel| kernel.0.start_ns);
        let pieces = pieces(&recording);
        let by_kernels = pieces.iter().filter(|piece| piece.by_kernel);
        let by_kernels: Vec<_> = by_kernels.map(|it| (it.times, it.place, it.correlation)).collect();
        assert_eq!(by_kernels, kernels);

        let launches = hip_calls(&recording).into_iter().filter(|it| it.name == "hipGraphLaunch");
        let expected = launches.flat_map(|call| [1, 2].map(|node| ([2, 1, node], call.correlation)));
        assert!(pieces.iter().map(|it| (it.place, it.correlation)).eq(expected), "{pieces:?}");
    }
}

#[test]
fn memory_from_a_pool_has_its_direction() {
    for runtime in [Runtime::rocm6(), Runtime::rocm7()].iter().flatten() {
        let (recording, finished) = record(Route { runtime, table: false }, "copy", "pooled");
        assert_eq!(copies(&recording), lines(&finished, "copy"));
    }
}

#[test]
fn what_an_unknown_copy_kernel_moves_is_not_guessed() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (recording, _) = record(Route { runtime, table: false }, "copy", "unknown_kernel");
    assert_eq!(copies(&recording), [format!("{} 0", copy::UNKNOWN)]);
    assert_eq!(recording.report()["copies"][0]["direction"], "unknown");
}
