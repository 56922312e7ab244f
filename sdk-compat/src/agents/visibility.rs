//! Which runtimes the environment lets see an agent.

use crate::abi::{Agent, agent_type};

/// The bits of `runtime_visibility`. The libraries above HIP see what it does.
const HSA: u32 = 0b0001;
const HIP_AND_ABOVE: u32 = 0b1110;

/// The first of these that is set chooses among the GPUs that the HSA runtime sees.
const HIP_VARIABLES: [&str; 3] =
    ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];

pub(super) fn of(agent: &Agent, variable: impl Fn(&str) -> Option<String>) -> u32 {
    if agent.r#type != agent_type::GPU {
        return HSA | HIP_AND_ABOVE;
    }
    let list = |name: &str| variable(name).filter(|list| !list.is_empty());
    // The GPU's index in a list, which names it by its index before or by its UUID.
    let index_in = |list: Option<String>, before: usize| {
        let names_it = |item: &str| match item.trim().strip_prefix("GPU-") {
            Some(uuid) => u64::from_str_radix(uuid, 16) == Ok(agent.uuid[0]),
            None => item.trim().parse() == Ok(before),
        };
        list.map_or(Some(before), |list| list.split(',').position(names_it))
    };
    let in_hsa = index_in(list("ROCR_VISIBLE_DEVICES"), agent.logical_node_type_id as usize);
    let in_hip = in_hsa.and_then(|index| index_in(HIP_VARIABLES.into_iter().find_map(list), index));
    in_hsa.map_or(0, |_| HSA) | in_hip.map_or(0, |_| HIP_AND_ABOVE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hip_chooses_among_what_the_hsa_runtime_sees() {
        let seen = |rocr: &str, hip: &str| {
            [0, 1, 2].map(|index| {
                let mut gpu = Agent { r#type: agent_type::GPU, ..crate::abi::sized() };
                gpu.logical_node_type_id = index;
                gpu.uuid = [0xa0 + u64::from(index), 0];
                of(&gpu, |name| Some(if name.starts_with("ROCR") { rocr } else { hip }.into()))
            })
        };
        assert_eq!(seen("", ""), [15, 15, 15]);
        assert_eq!(seen("2,0", "0"), [1, 0, 15]);
        assert_eq!(seen("GPU-a1", ""), [0, 15, 0]);
        assert_eq!(seen("", "-1"), [1, 1, 1]);
    }
}
