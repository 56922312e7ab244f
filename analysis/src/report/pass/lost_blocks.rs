//! Where a ring's blocks are missing from the trace. A GPU only seems idle there.

use super::batch::{BlockEnd, Kernel};
use crate::intervals::Interval;
use std::collections::BTreeMap;

/// More than a host has. It bounds the search in a file that names thousands.
const MAX_AGENTS: usize = 128;

#[derive(Default)]
pub(super) struct LostBlocks {
    rings: BTreeMap<u32, Ring>,
}

#[derive(Default)]
struct Ring {
    /// Where its next block should begin.
    position: u64,
    agents: Vec<Agent>,
}

/// One on which the ring has had kernels.
struct Agent {
    id: u16,
    last_end_ns: u64,
    /// A block was lost since its last kernel.
    is_after_loss: bool,
}

impl LostBlocks {
    /// Calls `found` with an agent, and the time between its kernels on either side of a loss.
    pub(super) fn add(
        &mut self,
        block: &BlockEnd,
        kernels: &[Kernel],
        mut found: impl FnMut(u16, Interval),
    ) {
        let Ring { position, agents } = self.rings.entry(block.ring).or_default();
        if block.positions.start > *position {
            agents.iter_mut().for_each(|agent| agent.is_after_loss = true);
        }
        *position = block.positions.end.max(*position);
        for &Kernel { agent: id, times: (start_ns, end_ns), .. } in kernels {
            let Some(agent) = agents.iter_mut().find(|agent| agent.id == id) else {
                if agents.len() < MAX_AGENTS {
                    agents.push(Agent { id, last_end_ns: end_ns, is_after_loss: false });
                }
                continue;
            };
            if std::mem::take(&mut agent.is_after_loss) && start_ns > agent.last_end_ns {
                found(id, (agent.last_end_ns, start_ns));
            }
            agent.last_end_ns = agent.last_end_ns.max(end_ns);
        }
    }
}
