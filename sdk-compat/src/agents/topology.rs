//! The driver's description of each node, in the SDK's layout.

use super::{id_of_node, visibility};
use crate::abi::{Agent, Cache, IoLink, MemoryBank, address, agent_type, sized};
use crate::boundary::intern;
use ringtrace_aql::topology::{self, Node, Properties};
use std::fs::read_to_string;

/// A property, or 0. Its name may be a Rust keyword, as `r#type` is.
fn number(found: &Properties, name: &str) -> u64 {
    found.get(name.trim_start_matches("r#")).unwrap_or(0)
}

/// A structure whose listed fields are the properties of the same names.
macro_rules! from_properties {
    ($from:expr, $type:ident { $($field:ident)* } $(..$rest:expr)?) => {
        $type { $($field: number($from, stringify!($field)) as _,)* $(..$rest)? }
    };
}

pub(super) fn read() -> Vec<Agent> {
    let mut agents: Vec<Agent> = Vec::new();
    for node in topology::nodes() {
        let mut agent = describe(&node);
        agent.id = id_of_node(node.number);
        agent.node_id = node.number;
        agent.logical_node_id = agents.len() as u32;
        agent.logical_node_type_id =
            agents.iter().filter(|it| it.r#type == agent.r#type).count() as u32;
        agent.runtime_visibility = visibility::of(&agent, |name| std::env::var(name).ok());
        agents.push(agent);
    }
    agents
}

fn text(text: &str) -> u64 {
    address(intern(text))
}

/// The `count` parts in a node's folder `name`, as an array that is never freed.
fn parts<T>(node: &Node, name: &str, count: u32, describe: fn(&Properties) -> T) -> u64 {
    let read = |index| {
        describe(
            &Properties::read(&node.folder.join(format!("{name}/{index}"))).unwrap_or_default(),
        )
    };
    if count == 0 { 0 } else { address((0..count).map(read).collect::<Vec<_>>().leak()) }
}

fn describe(node: &Node) -> Agent {
    let found = &node.properties;
    let line = |name| read_to_string(node.folder.join(name)).unwrap_or_default();
    let mut agent = from_properties!(found, Agent {
        cpu_cores_count simd_count mem_banks_count caches_count io_links_count cpu_core_id_base
        simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size
        array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu
        gfx_target_version vendor_id device_id location_id domain drm_render_minor hive_id
        num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues
        max_engine_clk_ccompute max_engine_clk_fcompute local_mem_size capability
    } ..sized());
    agent.gpu_id = line("gpu_id").trim().parse().unwrap_or(0);
    agent.num_xcc = number(found, "num_xcc").max(1) as u32;
    agent.model_name = text(line("name").trim());
    agent.mem_banks = parts(
        node,
        "mem_banks",
        agent.mem_banks_count,
        |found| from_properties!(found, MemoryBank { heap_type flags width mem_clk_max size_in_bytes }),
    );
    agent.caches = parts(node, "caches", agent.caches_count, |found| {
        from_properties!(found, Cache {
            processor_id_low size level cache_line_size cache_lines_per_tag association latency r#type
        })
    });
    agent.io_links = parts(node, "io_links", agent.io_links_count, |found| {
        from_properties!(found, IoLink {
            r#type version_major version_minor node_from node_to weight min_latency max_latency
            min_bandwidth max_bandwidth recommended_transfer_size flags
        })
    });
    if agent.cpu_cores_count == 0 && agent.simd_count != 0 {
        describe_gpu(&mut agent, node);
    } else {
        describe_cpu(&mut agent);
    }
    agent
}

fn describe_cpu(agent: &mut Agent) {
    let processors = read_to_string("/proc/cpuinfo").unwrap_or_default();
    let first = |name: &str| {
        let mut fields = processors.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(field, _)| field.trim() == name).map_or("", |(_, value)| value.trim())
    };
    // A node may also be memory alone.
    agent.r#type = if agent.cpu_cores_count == 0 { agent_type::NONE } else { agent_type::CPU };
    agent.cu_count = agent.cpu_cores_count;
    agent.family_id = first("cpu family").parse().unwrap_or(0);
    agent.name = text(first("model name"));
    agent.product_name = agent.name;
    agent.vendor_name = text("CPU");
}

fn describe_gpu(agent: &mut Agent, node: &Node) {
    /// The bits of a firmware's version that are its number.
    const MICROCODE: u32 = 0x3ff;
    let found = &node.properties;
    let per = |total: u32, parts| total.checked_div(parts).unwrap_or(0);
    agent.r#type = agent_type::GPU;
    agent.cu_count = per(agent.simd_count, agent.simd_per_cu);
    agent.max_waves_per_cu = agent.simd_per_cu * agent.max_waves_per_simd;
    agent.num_shader_banks = per(agent.array_count, agent.simd_arrays_per_engine);
    agent.cu_per_engine = per(agent.cu_count, agent.num_shader_banks);
    agent.fw_version = number(found, "fw_version") as u32 & MICROCODE;
    agent.sdma_fw_version = number(found, "sdma_fw_version") as u32 & MICROCODE;
    agent.uuid = [number(found, "unique_id"), 0];
    agent.workgroup_max_size = 1024;
    agent.workgroup_max_dim = [1024; 3];
    agent.grid_max_size = u32::MAX;
    agent.grid_max_dim = [i32::MAX as u32, u16::MAX.into(), u16::MAX.into()];
    let name = node.architecture();
    let device = format!("/sys/class/drm/{}/device", node.render_device());
    let product = read_to_string(format!("{device}/product_name")).unwrap_or_default();
    agent.product_name = text(Some(product.trim()).filter(|it| !it.is_empty()).unwrap_or(&name));
    agent.name = text(&name);
    agent.vendor_name = text("AMD");
}
