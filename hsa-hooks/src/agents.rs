//! The runtime's CPUs and GPUs, under the ids that records use.

use crate::real;
use arc_swap::ArcSwap;
use ringtrace_aql::abi::{Agent, Ptr, Status, constant};
use ringtrace_core::catalog::{self, Definition};
use ringtrace_core::{define, live_catalog};
use std::sync::Arc;

/// How the software GPU's product name begins.
const SOFT_GPU: &str = "ringtrace soft-gpu";

#[derive(Default)]
pub(crate) struct Agents(ArcSwap<Vec<(Agent, u32)>>);

impl Agents {
    pub(crate) fn discover(&self) {
        unsafe extern "C" fn collect(agent: Agent, found: Ptr) -> Status {
            // SAFETY: `found` is the vector below.
            unsafe { (*found.cast::<Vec<Agent>>()).push(agent) };
            Status::SUCCESS
        }
        let mut handles: Vec<Agent> = Vec::new();
        // SAFETY: the callback has the signature that the function expects.
        unsafe { real::hsa_iterate_agents(collect as Ptr, (&raw mut handles).cast()) };
        let mut gpu_indices = 0..;
        let ids = define(
            handles.iter().map(|&agent| Definition::Agent(describe(agent, &mut gpu_indices))),
        );
        self.0.store(Arc::new(handles.into_iter().zip(ids).collect()));
    }

    pub(crate) fn find(&self, agent: Agent) -> Option<&'static catalog::Agent> {
        live_catalog().agent(self.0.load().iter().find(|(handle, _)| *handle == agent)?.1)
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

fn describe(agent: Agent, gpu_indices: &mut impl Iterator<Item = u32>) -> catalog::Agent {
    let mut info = catalog::Agent::default();
    if number(agent, constant::AGENT_INFO_DEVICE) == constant::DEVICE_TYPE_GPU {
        info.gpu_index = gpu_indices.next();
    }
    info.node = number(agent, constant::AMD_AGENT_INFO_DRIVER_NODE_ID);
    info.name = text(agent, constant::AGENT_INFO_NAME);
    info.product = text(agent, constant::AMD_AGENT_INFO_PRODUCT_NAME);
    info.compute_units = number(agent, constant::AMD_AGENT_INFO_COMPUTE_UNIT_COUNT);
    info.wavefront_size = number(agent, constant::AGENT_INFO_WAVEFRONT_SIZE);
    info.simulated = info.product.starts_with(SOFT_GPU);
    info
}
