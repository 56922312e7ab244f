//! The runtime's CPUs and GPUs, under the ids that records use.

use crate::process::per_process;
use crate::real;
use arc_swap::ArcSwap;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Agent, Handle, Ptr, Status, constant};
use ringtrace_aql::topology::{self, Node};
use ringtrace_core::catalog::{self, Definition};
use ringtrace_core::{define, live_catalog};
use std::sync::Arc;

/// How the software GPU's product name begins.
const SOFT_GPU: &str = "ringtrace soft-gpu";

#[derive(Default)]
pub(crate) struct Agents(ArcSwap<Vec<Known>>);

per_process!(Agents);

struct Known {
    handle: Agent,
    id: u32,
    pools: Vec<Handle>,
}

/// The handles that one of the runtime's `iterate` functions gives a callback.
fn list(iterate: impl FnOnce(Ptr, Ptr) -> Status) -> Vec<Handle> {
    unsafe extern "C" fn collect(handle: Handle, found: Ptr) -> Status {
        // SAFETY: `found` is the vector below.
        unsafe { (*found.cast::<Vec<Handle>>()).push(handle) };
        Status::SUCCESS
    }
    let mut handles = Vec::new();
    iterate(collect as Ptr, (&raw mut handles).cast());
    handles
}

pub(crate) fn pools_of(agent: Agent) -> Vec<Handle> {
    if !real::has(Function::hsa_amd_agent_iterate_memory_pools) {
        return Vec::new();
    }
    // SAFETY: the callback has the signature that the function expects.
    list(|each, data| unsafe { real::hsa_amd_agent_iterate_memory_pools(agent, each, data) })
}

impl Agents {
    pub(crate) fn discover(&self) {
        // SAFETY: the callback has the signature that the function expects.
        let handles = list(|each, data| unsafe { real::hsa_iterate_agents(each, data) });
        let handles = || handles.iter().map(|handle| Agent(handle.0));
        let mut gpu_indices = 0..;
        let nodes = topology::nodes();
        let entry = |agent| Definition::Agent(describe(agent, &nodes, &mut gpu_indices));
        let ids = define(handles().map(entry));
        let known = |(handle, id)| Known { handle, id, pools: pools_of(handle) };
        self.0.store(Arc::new(handles().zip(ids).map(known).collect()));
    }

    pub(crate) fn find(&self, agent: Agent) -> Option<&'static catalog::Agent> {
        live_catalog().agent(self.0.load().iter().find(|known| known.handle == agent)?.id)
    }

    pub(crate) fn all(&self) -> Vec<(Agent, &'static catalog::Agent)> {
        let described = |known: &Known| Some((known.handle, live_catalog().agent(known.id)?));
        self.0.load().iter().filter_map(described).collect()
    }

    /// The first CPU.
    pub(crate) fn host(&self) -> Option<Agent> {
        let is_cpu = |id| live_catalog().agent(id).is_some_and(|agent| agent.gpu_index.is_none());
        Some(self.0.load().iter().find(|known| is_cpu(known.id))?.handle)
    }

    /// The id of the agent whose memory a pool is, or 0.
    pub(crate) fn owner_of(&self, pool: Handle) -> u32 {
        self.0.load().iter().find(|known| known.pools.contains(&pool)).map_or(0, |known| known.id)
    }
}

/// An attribute that is a 32-bit number, or 0.
pub(crate) fn number(agent: Agent, attribute: u32) -> u32 {
    // SAFETY: our callers name only attributes of that size.
    real::read(|value| unsafe { real::hsa_agent_get_info(agent, attribute, value) }).unwrap_or(0)
}

fn text(agent: Agent, attribute: u32) -> String {
    // SAFETY: both of the attributes that we name are 64 characters.
    let bytes = real::read(|value| unsafe { real::hsa_agent_get_info(agent, attribute, value) });
    let bytes: [u8; 64] = bytes.unwrap_or([0; 64]);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

/// The driver's id for a GPU. Older runtimes do not tell it.
pub(crate) fn driver_id(agent: Agent) -> Option<u32> {
    match number(agent, constant::AMD_AGENT_INFO_DRIVER_UID) {
        0 => node_of(agent, &topology::nodes())?.gpu_id(),
        id => Some(id),
    }
}

fn node_of(agent: Agent, nodes: &[Node]) -> Option<&Node> {
    let runtimes_number = number(agent, constant::AMD_AGENT_INFO_DRIVER_NODE_ID);
    topology::node_of_agent(
        nodes,
        runtimes_number,
        number(agent, constant::AMD_AGENT_INFO_DRIVER_UID),
    )
}

fn describe(
    agent: Agent,
    nodes: &[Node],
    gpu_indices: &mut impl Iterator<Item = u32>,
) -> catalog::Agent {
    let mut info = catalog::Agent::default();
    if number(agent, constant::AGENT_INFO_DEVICE) == constant::DEVICE_TYPE_GPU {
        info.gpu_index = gpu_indices.next();
    }
    info.node = number(agent, constant::AMD_AGENT_INFO_DRIVER_NODE_ID);
    info.name = text(agent, constant::AGENT_INFO_NAME);
    info.product = text(agent, constant::AMD_AGENT_INFO_PRODUCT_NAME);
    info.compute_units = number(agent, constant::AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
    info.wavefront_size = number(agent, constant::AGENT_INFO_WAVEFRONT_SIZE);
    info.topology = node_of(agent, nodes).map(Node::description).unwrap_or_default();
    info.simulated = info.product.starts_with(SOFT_GPU);
    info
}
