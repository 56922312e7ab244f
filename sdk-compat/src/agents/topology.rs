//! Reading the driver's description of each node.

use super::{id_of_node, visibility};
use crate::abi::{Agent, Cache, IoLink, MemoryBank, address, agent_type, sized};
use crate::boundary::lasting;
use std::collections::HashMap;
use std::fs::read_to_string;

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The lines `name number` of a folder's `properties`.
#[derive(Default)]
struct Properties(HashMap<String, u64>);

impl Properties {
    fn read(folder: &str) -> std::io::Result<Self> {
        let parse = |line: &str| {
            let (name, value) = line.split_once(' ')?;
            Some((name.to_owned(), value.trim().parse().ok()?))
        };
        Ok(Self(
            read_to_string(format!("{folder}/properties"))?.lines().filter_map(parse).collect(),
        ))
    }

    fn get(&self, name: &str) -> u64 {
        self.0.get(name.trim_start_matches("r#")).copied().unwrap_or(0)
    }
}

/// A structure whose listed fields are the properties of the same names.
macro_rules! from_properties {
    ($from:expr, $type:ident { $($field:ident)* } $(..$rest:expr)?) => {
        $type { $($field: $from.get(stringify!($field)) as _,)* $(..$rest)? }
    };
}

pub(super) fn read() -> Vec<Agent> {
    let mut agents: Vec<Agent> = Vec::new();
    for node in 0.. {
        let folder = format!("{NODES}/{node}");
        let properties = match Properties::read(&folder) {
            Ok(properties) if !properties.0.is_empty() => properties,
            // A container is refused the GPUs that are not its own.
            Err(error) if error.kind() != std::io::ErrorKind::PermissionDenied => break,
            _ => continue,
        };
        let mut agent = describe(&folder, &properties);
        (agent.id, agent.node_id) = (id_of_node(node), node);
        agent.logical_node_id = agents.len() as u32;
        agent.logical_node_type_id =
            agents.iter().filter(|it| it.r#type == agent.r#type).count() as u32;
        agent.runtime_visibility = visibility::of(&agent, |name| std::env::var(name).ok());
        agents.push(agent);
    }
    agents
}

fn text(text: &str) -> u64 {
    address(lasting(text))
}

/// The `count` parts in a node's folder `name`, as an array that is never freed.
fn parts<T>(folder: &str, name: &str, count: u32, describe: fn(&Properties) -> T) -> u64 {
    let read =
        |at| describe(&Properties::read(&format!("{folder}/{name}/{at}")).unwrap_or_default());
    if count == 0 { 0 } else { address((0..count).map(read).collect::<Vec<_>>().leak()) }
}

fn describe(folder: &str, found: &Properties) -> Agent {
    let line = |name| read_to_string(format!("{folder}/{name}")).unwrap_or_default();
    let mut agent = from_properties!(found, Agent {
        cpu_cores_count simd_count mem_banks_count caches_count io_links_count cpu_core_id_base
        simd_id_base max_waves_per_simd lds_size_in_kb gds_size_in_kb num_gws wave_front_size
        array_count simd_arrays_per_engine cu_per_simd_array simd_per_cu max_slots_scratch_cu
        gfx_target_version vendor_id device_id location_id domain drm_render_minor hive_id
        num_sdma_engines num_sdma_xgmi_engines num_sdma_queues_per_engine num_cp_queues
        max_engine_clk_ccompute max_engine_clk_fcompute local_mem_size capability
    } ..sized());
    agent.gpu_id = line("gpu_id").trim().parse().unwrap_or(0);
    agent.num_xcc = found.get("num_xcc").max(1) as u32;
    agent.model_name = text(line("name").trim());
    agent.mem_banks = parts(
        folder,
        "mem_banks",
        agent.mem_banks_count,
        |found| from_properties!(found, MemoryBank { heap_type flags width mem_clk_max size_in_bytes }),
    );
    agent.caches = parts(folder, "caches", agent.caches_count, |found| {
        from_properties!(found, Cache {
            processor_id_low size level cache_line_size cache_lines_per_tag association latency r#type
        })
    });
    agent.io_links = parts(folder, "io_links", agent.io_links_count, |found| {
        from_properties!(found, IoLink {
            r#type version_major version_minor node_from node_to weight min_latency max_latency
            min_bandwidth max_bandwidth recommended_transfer_size flags
        })
    });
    if agent.cpu_cores_count == 0 && agent.simd_count != 0 {
        describe_gpu(&mut agent, found);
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
    (agent.product_name, agent.vendor_name) = (agent.name, text("CPU"));
}

fn describe_gpu(agent: &mut Agent, found: &Properties) {
    /// The bits of a firmware's version that are its number.
    const MICROCODE: u32 = 0x3ff;
    let per = |total: u32, parts| total.checked_div(parts).unwrap_or(0);
    agent.r#type = agent_type::GPU;
    agent.cu_count = per(agent.simd_count, agent.simd_per_cu);
    agent.max_waves_per_cu = agent.simd_per_cu * agent.max_waves_per_simd;
    agent.num_shader_banks = per(agent.array_count, agent.simd_arrays_per_engine);
    agent.cu_per_engine = per(agent.cu_count, agent.num_shader_banks);
    agent.fw_version = found.get("fw_version") as u32 & MICROCODE;
    agent.sdma_fw_version = found.get("sdma_fw_version") as u32 & MICROCODE;
    agent.uuid = [found.get("unique_id"), 0];
    (agent.workgroup_max_size, agent.workgroup_max_dim) = (1024, [1024; 3]);
    agent.grid_max_size = u32::MAX;
    agent.grid_max_dim = [i32::MAX as u32, u16::MAX.into(), u16::MAX.into()];
    let [major, minor, step] = [10_000, 100, 1].map(|unit| agent.gfx_target_version / unit % 100);
    let name = format!("gfx{major}{minor}{step:x}");
    let device = format!("/sys/class/drm/renderD{}/device", agent.drm_render_minor);
    let product = read_to_string(format!("{device}/product_name")).unwrap_or_default();
    agent.product_name = text(Some(product.trim()).filter(|it| !it.is_empty()).unwrap_or(&name));
    (agent.name, agent.vendor_name) = (text(&name), text("AMD"));
}
