//! A CPU or a GPU as rocprofv3 describes it, from what the trace has of the driver's topology.

use ringtrace_trace::catalog::Agent;
use serde_json::{Map, Value, json};

/// The numbers that rocprofv3 takes from the driver as they are.
#[rustfmt::skip]
const COPIED: [&str; 28] = [
    "cpu_cores_count", "simd_count", "cpu_core_id_base", "simd_id_base", "max_waves_per_simd",
    "lds_size_in_kb", "gds_size_in_kb", "num_gws", "array_count", "simd_arrays_per_engine",
    "cu_per_simd_array", "simd_per_cu", "max_slots_scratch_cu", "gfx_target_version", "vendor_id",
    "device_id", "location_id", "domain", "drm_render_minor", "num_sdma_engines",
    "num_sdma_xgmi_engines", "num_sdma_queues_per_engine", "num_cp_queues",
    "max_engine_clk_ccompute", "max_engine_clk_fcompute", "local_mem_size", "hive_id", "gpu_id",
];

/// The bits of a firmware's version that are its number.
const MICROCODE: u64 = 0x3ff;

/// A number of the driver's. As in rocprofv3, one that is not there is 0.
pub(super) fn property(agent: &Agent, name: &str) -> u64 {
    let mut lines = agent.topology.lines().filter_map(|line| line.split_once(' '));
    lines.find(|line| line.0 == name).and_then(|line| line.1.trim().parse().ok()).unwrap_or(0)
}

/// Its entry in rocprofv3's JSON.
pub(super) fn describe(agent: &Agent) -> Value {
    let number = |name| property(agent, name);
    let is_gpu = agent.gpu_index.is_some();
    let if_gpu = |value: u64| if is_gpu { value } else { 0 };
    let per = |total: u64, parts| total.checked_div(parts).unwrap_or(0);
    let engines = per(number("array_count"), number("simd_arrays_per_engine"));
    let mut fields: Map<_, _> = COPIED.iter().map(|&it| (it.into(), number(it).into())).collect();
    let sides = |[x, y, z]: [u64; 3]| json!({ "x": if_gpu(x), "y": if_gpu(y), "z": if_gpu(z) });
    let further = [
        ("id", json!({ "handle": agent.id })),
        ("type", json!(if is_gpu { 2 } else { 1 })),
        ("node_id", json!(agent.node)),
        ("logical_node_id", json!(agent.node)),
        ("logical_node_type_id", json!(agent.gpu_index.unwrap_or(agent.node))),
        ("gpu_index", json!(agent.gpu_index.map_or(-1, i64::from))),
        ("name", json!(agent.name)),
        ("product_name", json!(agent.product)),
        ("vendor_name", json!(if is_gpu { "AMD" } else { "CPU" })),
        ("model_name", json!("")),
        ("cpu_cores_count", json!(if is_gpu { 0 } else { agent.compute_units })),
        ("cu_count", json!(agent.compute_units)),
        ("wave_front_size", json!(agent.wavefront_size)),
        ("num_xcc", json!(number("num_xcc").max(1))),
        ("num_shader_banks", json!(engines)),
        ("cu_per_engine", json!(per(agent.compute_units.into(), engines))),
        (
            "max_waves_per_cu",
            json!(number("simd_per_cu").saturating_mul(number("max_waves_per_simd"))),
        ),
        ("family_id", json!(0)),
        ("fw_version", json!({ "uCode": number("fw_version") & MICROCODE })),
        ("sdma_fw_version", json!({ "uCodeSDMA": number("sdma_fw_version") & MICROCODE })),
        ("workgroup_max_size", json!(if_gpu(1024))),
        ("workgroup_max_dim", sides([1024; 3])),
        ("grid_max_size", json!(if_gpu(u32::MAX.into()))),
        ("grid_max_dim", sides([i32::MAX as u64, u16::MAX.into(), u16::MAX.into()])),
        ("simulated", json!(agent.simulated)),
    ];
    fields.extend(further.map(|(name, value)| (name.to_owned(), value)));
    fields.into()
}
