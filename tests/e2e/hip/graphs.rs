//! The graphs and nodes of kernels and copies.

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_tests::count;

use super::{hip_calls, on_each_route, steps, work};

on_each_route! {
    fn each_replay_gives_each_node_its_own_index(route) {
        let (nodes, replays) = (1000, count(10, 100));
        let (recording, _) = route.record("kernel,hip", &format!("replays {nodes} {replays}"));
        let mut kernels = steps(&recording);
        let after = kernels.pop().unwrap();
        assert_eq!((after.size, after.stream, after.graph, after.node), (1001, 2, 0, 0));
        assert_eq!(kernels.len(), nodes * replays);

        let mut launches = hip_calls(&recording);
        launches.retain(|call| call.name == "hipGraphLaunch");
        assert_eq!(launches.len(), replays);
        for (replay, launch) in kernels.chunks(nodes).zip(launches) {
            for (kernel, node) in replay.iter().zip(0..) {
                assert_eq!((kernel.size, kernel.node), (u64::from(node) + 1, node));
                assert_eq!((kernel.graph, kernel.stream), (1, 2));
                assert_eq!(kernel.correlation, launch.correlation);
            }
        }
    }

    fn graphs_that_share_a_queue_keep_their_nodes_apart(route) {
        let replays = count(20, 500);
        let (recording, _) = route.record("kernel", &format!("rival_replays 8 {replays}"));
        let mut graphs = BTreeMap::<_, usize>::new();
        for kernel in steps(&recording) {
            assert_eq!(u64::from(kernel.node), kernel.size % 100 - 1, "{kernel:?}");
            *graphs.entry((kernel.graph, kernel.stream, kernel.size / 100)).or_default() += 1;
        }
        assert!(graphs.keys().map(|graph| graph.0).eq(1..=8), "{graphs:?}");
        assert!(graphs.values().all(|&kernels| kernels == 20 * replays));
    }

    /// As `torch.cuda.graph` makes it: captured from a stream, and a second that forks from it.
    fn a_captured_graph_with_a_side_stream_replays_alike(route) {
        let (nodes, replays) = (300, count(5, 100));
        let (recording, _) = route.record("kernel", &format!("captured {nodes} {replays}"));
        let kernels = steps(&recording);
        assert_eq!(kernels.len(), nodes * replays);
        assert!(kernels.iter().all(|it| (it.graph, it.stream) == (1, 2)), "{kernels:?}");
        let indices: BTreeSet<_> = kernels.iter().map(|it| (it.node, it.size)).collect();
        assert!(indices.iter().map(|it| it.0).eq(0..nodes as u32), "{indices:?}");
    }

    fn branches_copies_and_host_nodes_leave_the_indices_the_same(route) {
        let indices = |kinds, pieces: usize| {
            let (recording, _) = route.record(kinds, "branches 10");
            let all = work(&recording, |name| ["step", ""].contains(&name));
            assert_eq!(all.len(), 10 * pieces);
            assert!(all.iter().all(|work| (work.graph, work.stream) == (1, 2)), "{all:?}");
            let nodes: BTreeSet<_> = all.iter().map(|work| (work.node, work.size)).collect();
            assert_eq!(nodes.len(), pieces, "{nodes:?}");
            nodes
        };
        let both = indices("kernel,copy", 7);
        assert!(both.iter().map(|node| node.0).eq(0..7), "{both:?}");
        assert_eq!(&indices("kernel", 6) | &indices("copy", 1), both);
    }
}
