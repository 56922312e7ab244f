//! The CPUs and GPUs. Clients ask for them before any runtime is up, so they come from the driver.

mod topology;
mod visibility;

use crate::abi::{Agent, Data, Status, agent_version, status};
use crate::boundary::{entry, required};
use std::sync::LazyLock;

type Visitor = unsafe extern "C-unwind" fn(u32, *mut *const Agent, usize, Data) -> Status;

static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(topology::read);

/// An agent's handle. 0 is none.
fn id_of_node(node: u32) -> u64 {
    u64::from(node) + 1
}

pub(crate) fn id(agent: Option<&ringtrace::Agent>) -> u64 {
    agent.map_or(0, |agent| id_of_node(agent.node))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_available_agents(
    version: u32,
    visit: Option<Visitor>,
    agent_bytes: usize,
    data: Data,
) -> Status {
    entry(|| {
        let visit = required(visit.filter(|_| version == agent_version::VERSION_0))?;
        if agent_bytes > size_of::<Agent>() {
            return Err(status::ERROR_INCOMPATIBLE_ABI);
        }
        let mut agents: Vec<_> = AGENTS.iter().map(std::ptr::from_ref).collect();
        // SAFETY: it is the client's function, with its own data, and the agents are never freed.
        match unsafe { visit(version, agents.as_mut_ptr(), agents.len(), data) } {
            status::SUCCESS => Ok(()),
            failure => Err(failure),
        }
    })
}
