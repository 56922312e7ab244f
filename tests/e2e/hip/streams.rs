//! The streams of kernels and copies.

use std::collections::{HashMap, HashSet};

use ringtrace_tests::{Recording, count, on_each_runtime, run};

use super::{Route, gpu, hip_calls, lines, on_each_route, probed_kernels, steps, warnings, work};

on_each_route! {
    fn streams_that_share_queues_are_told_apart_without_hip_records(route) {
        let launches = count(100, 2000);
        let (recording, _) = route.record("kernel,copy", &format!("streams 12 {launches}"));
        assert!(hip_calls(&recording).is_empty());
        let kernels = steps(&recording);
        assert_eq!(kernels.len(), 12 * launches);
        assert!(kernels.iter().map(|kernel| kernel.queue).collect::<HashSet<_>>().len() <= 4);

        let streams: HashSet<_> = kernels.iter().map(|it| (it.size, it.stream, it.thread)).collect();
        assert_eq!(streams.len(), 12);
        assert_eq!(streams.iter().map(|it| it.1).collect::<HashSet<_>>(), (2..14).collect());
        let copies = work(&recording, str::is_empty);
        assert_eq!(copies.len(), 12);
        assert_eq!(streams, copies.iter().map(|it| (it.size >> 16, it.stream, it.thread)).collect());
    }

    fn each_kernel_has_the_call_that_launched_it(route) {
        let (recording, _) = route.record("kernel,hip", "streams 8 50");
        let launches = hip_calls(&recording).into_iter().filter(|it| it.name == "hipLaunchKernel");
        let mut launches: HashMap<_, _> = launches.map(|call| (call.correlation, call)).collect();
        assert_eq!(launches.len(), 400);
        let mut streams = HashSet::new();
        for kernel in steps(&recording) {
            let call = launches.remove(&kernel.correlation).expect("a call for each kernel");
            assert_eq!((call.thread, call.argument("numBlocks.x")), (kernel.thread, kernel.size));
            streams.insert((call.argument("stream"), kernel.stream));
        }
        assert_eq!((launches.len(), streams.len()), (0, 8));
    }

    /// HIP 5.2 hangs here in two ways under any tool, unless the tool works around it.
    fn launches_and_host_callbacks_queue_up_behind_a_running_kernel(route) {
        let (recording, finished) = route.record("kernel,hip", "held_stream 300");
        assert_eq!(finished.numbers("copied"), [1, 2, 3]);
        assert_eq!(steps(&recording).len(), 300);
    }

    fn the_default_per_thread_and_configured_streams_have_their_own_numbers(route) {
        let (recording, _) = route.record("kernel", "special_streams");
        let streams: Vec<_> = steps(&recording).iter().map(|it| (it.size, it.stream)).collect();
        assert_eq!(streams, [(1, 1), (2, 2), (3, 3), (4, 2), (5, 4), (6, 4)]);
    }

    /// Whether they are made and destroyed while tracing runs, or while it is dormant.
    fn a_new_stream_or_graph_at_an_old_address_has_a_new_number(route) {
        for dormant in [0, 1] {
            let finished = route.probe(None, &format!("short_lives 20 {dormant}"));
            let kernels = |round: u32| [0, 1].map(|node| [10 * round + node + 1, round + 2, round + 1, node]);
            assert_eq!(probed_kernels(&finished), (0..20).flat_map(kernels).collect::<Vec<_>>());
            let handles = lines(&finished, "handles").into_iter().flat_map(|it| it.split(' '));
            assert!(handles.collect::<HashSet<_>>().len() < 40, "no address was used again");
        }
    }
}

on_each_runtime! {
    fn without_direct_dispatch_streams_are_unknown_and_the_trace_says_why(runtime) {
        let (recording, route) = (Recording::new(), Route { runtime, table: false });
        let mut command = recording.command(&gpu(), &["--trace", "kernel"], route.program());
        run(route.scenario(&mut command, "streams 1 4").env("AMD_DIRECT_DISPATCH", "0")).succeeded();
        let kernels: Vec<_> = steps(&recording).iter().map(|it| (it.stream, it.graph)).collect();
        assert_eq!(kernels, [(0, 0); 4]);
        assert!(matches!(&warnings(&recording)[..], [text] if text.contains("AMD_DIRECT_DISPATCH")));
    }
}
