//! Graph replays. Each lasts from the start of its first work to the end of its last.

use super::regions::{Instance, RegionTable, older_half};
use crate::intervals::Interval;
use rustc_hash::FxHashMap;

/// With this many replays, the older half is taken to be over.
pub(crate) const MAX_REPLAYS: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Replay {
    start_ns: u64,
    end_ns: u64,
    gpu_ns: u64,
}

/// Those of one process.
pub(super) struct Replays {
    process: usize,
    /// By the graph, and the id of the call that launched it.
    open: FxHashMap<(u32, u64), Replay>,
}

impl Replays {
    pub(super) fn new(process: usize) -> Self {
        Self { process, open: FxHashMap::default() }
    }

    /// `times` are on the common clock.
    pub(super) fn add(
        &mut self,
        key: (u32, u64),
        times: Interval,
        gpu_ns: u64,
        to: &mut RegionTable,
    ) {
        let (start_ns, end_ns) = times;
        let replay = self.open.entry(key).or_insert(Replay { start_ns, end_ns, gpu_ns: 0 });
        replay.start_ns = replay.start_ns.min(start_ns);
        replay.end_ns = replay.end_ns.max(end_ns);
        replay.gpu_ns = replay.gpu_ns.saturating_add(gpu_ns);
        if self.open.len() == MAX_REPLAYS {
            let over = older_half(&mut self.open, |_, replay| replay.end_ns);
            self.add_to_table(over, to);
        }
    }

    pub(super) fn finish(mut self, table: &mut RegionTable) {
        let all = self.open.drain().collect();
        self.add_to_table(all, table);
    }

    fn add_to_table(&self, mut replays: Vec<((u32, u64), Replay)>, table: &mut RegionTable) {
        replays.sort_unstable_by_key(|((graph, _), replay)| (*graph, replay.start_ns));
        for of_one_graph in replays.chunk_by(|a, b| a.0.0 == b.0.0) {
            let name = format!("graph {}", of_one_graph[0].0.0);
            for &(_, Replay { start_ns, end_ns, gpu_ns }) in of_one_graph {
                let duration_ns = Some(end_ns - start_ns);
                let (name, process) = (name.clone(), self.process);
                table.add(None, Instance { name, process, start_ns, duration_ns, gpu_ns });
            }
        }
    }
}
