//! A slice for each replay of a graph, from the start of its first work to the end of its last.

use super::packets::{Arrow, Packets, Pool, Slice};
use super::tracks::Tracks;
use crate::intervals::{self, Interval};
use crate::report::older_half;
use rustc_hash::FxHashMap;
use std::io;

/// With this many replays, the older half is taken to be over.
const MAX_REPLAYS: usize = 1 << 16;

/// Those of one process, by the graph and the id of the call that launched it.
#[derive(Default)]
pub(super) struct Replays(FxHashMap<(u32, u64), Interval>);

impl Replays {
    pub(super) fn add(
        &mut self,
        key: (u32, u64),
        times: Interval,
        tracks: &mut Tracks,
        out: &mut Packets,
    ) -> io::Result<()> {
        let replay = self.0.entry(key).or_insert(times);
        *replay = intervals::hull(*replay, times);
        if self.0.len() < MAX_REPLAYS {
            return Ok(());
        }
        write(older_half(&mut self.0, |_, times| times.1), tracks, out)
    }

    pub(super) fn finish(&mut self, tracks: &mut Tracks, out: &mut Packets) -> io::Result<()> {
        write(self.0.drain().collect(), tracks, out)
    }
}

fn write(
    mut replays: Vec<((u32, u64), Interval)>,
    tracks: &mut Tracks,
    out: &mut Packets,
) -> io::Result<()> {
    replays.sort_unstable_by_key(|&(key, times)| (times, key));
    for ((graph, _), times_ns) in replays {
        out.limit_memory()?;
        let slice = Slice {
            track: tracks.of_replay(out, times_ns),
            times_ns,
            category: out.intern_static(Pool::Category, "graph"),
            name: out.intern_name(None, &format!("graph {graph}")),
            arrow: Arrow::None,
        };
        out.slice(&slice);
    }
    Ok(())
}
