//! The sysfs files that describe the machine: node 0 is the CPU, and node 1 + i is GPU i.
//! They are made up when asked for, so nothing is shared between processes or left on disk.

use crate::Errno;
use crate::model::Model;
use crate::settings::Settings;

pub(crate) const SHADER_ENGINES: u32 = 2;
pub(crate) const VRAM_BYTES: u64 = 16 << 30;
const ROOTS: [&str; 2] = ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];
const FIRST_GPU_ID: u32 = 1001;
const FIRST_RENDER_MINOR: usize = 128;
/// Global wave syncs, which a queue needs for cooperative launches.
const GWS_COUNT: u32 = 64;

/// Every name in the topology: those of folders, and then those of files.
#[rustfmt::skip]
pub(crate) const NAMES: [&str; 18] = [
    "0", "1", "2", "3", "4", "5", "6", "7", "8",
    "nodes", "caches", "io_links", "mem_banks", "p2p_links",
    "generation_id", "gpu_id", "properties", "system_properties",
];
pub(crate) const FOLDER_NAMES: usize = 14;

/// The driver's name for a GPU.
pub(crate) fn gpu_id(gpu: usize) -> u32 {
    FIRST_GPU_ID + gpu as u32
}

pub(crate) fn gpu_of(id: u32, settings: &Settings) -> Option<usize> {
    id.checked_sub(FIRST_GPU_ID).map(|gpu| gpu as usize).filter(|&gpu| gpu < settings.gpus)
}

/// The GPU behind `/dev/dri/renderD{minor}`.
pub(crate) fn gpu_of_render_node(minor: usize) -> Option<usize> {
    let gpus = Settings::get()?.gpus;
    minor.checked_sub(FIRST_RENDER_MINOR).filter(|&gpu| gpu < gpus)
}

/// The contents of a file that is ours to answer for. Does not allocate for any other path.
///
/// All of the topology is ours, even what we lack, or a real GPU would show through there.
pub(crate) fn file(path: &str) -> Option<Result<String, Errno>> {
    // rocminfo refuses to start unless the kernel module looks loaded.
    match path {
        "/sys/module/amdgpu/initstate" => Some(Ok("live\n".into())),
        "/proc/modules" => Some(Ok("amdgpu 4096 0 - Live 0x0\n".into())),
        _ => Some(topology_file(&parts_of(path)?).ok_or(libc::ENOENT)),
    }
}

fn topology_file(path: &[&str]) -> Option<String> {
    let settings = Settings::get()?;
    match *path {
        ["generation_id"] => Some("1\n".into()),
        ["system_properties"] => {
            Some(lines(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]))
        }
        ["nodes", node, ref rest @ ..] => match node.parse().ok()? {
            0 => cpu_file(rest, settings),
            node if node <= settings.gpus => gpu_file(node - 1, rest, settings),
            _ => None,
        },
        _ => None,
    }
}

/// The entries of a folder that is ours to answer for: bit `i` stands for `NAMES[i]`.
pub(crate) fn folder(path: &str) -> Option<Result<u32, Errno>> {
    if path == "/sys/module/amdgpu/holders" {
        return Some(Ok(0));
    }
    let parts = parts_of(path)?;
    if !is_folder(&parts) {
        return Some(Err(libc::ENOENT));
    }
    let mut entries = 0;
    for (bit, name) in NAMES.iter().enumerate() {
        let inner = [&parts[..], &[name]].concat();
        if is_folder(&inner) || topology_file(&inner).is_some() {
            entries |= 1 << bit;
        }
    }
    Some(Ok(entries))
}

fn is_folder(path: &[&str]) -> bool {
    let witness = match *path {
        [] | ["nodes"] => &["generation_id"][..],
        ["nodes", node] | ["nodes", node, "caches" | "io_links" | "mem_banks" | "p2p_links"] => {
            &["nodes", node, "properties"]
        }
        ["nodes", node, list, index] => &["nodes", node, list, index, "properties"],
        _ => return false,
    };
    topology_file(witness).is_some()
}

fn parts_of(path: &str) -> Option<Vec<&str>> {
    let inside = ROOTS.iter().find_map(|root| path.strip_prefix(root))?;
    let parts = inside.split('/').filter(|part| !part.is_empty());
    (inside.is_empty() || inside.starts_with('/')).then(|| parts.collect())
}

fn cpu_file(path: &[&str], settings: &Settings) -> Option<String> {
    // The runtime takes a link from the CPU to mean that the CPU can write to that GPU's memory.
    let links = if settings.hide_vram { 0 } else { settings.gpus as u64 };
    // SAFETY: sysconf has no preconditions.
    let sysconf = |name| unsafe { libc::sysconf(name) }.max(1) as u64;
    Some(match *path {
        ["gpu_id"] => "0\n".into(),
        ["properties"] => lines(&[
            ("cpu_cores_count", sysconf(libc::_SC_NPROCESSORS_ONLN)),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", links),
            ("cpu_core_id_base", 0),
            ("max_engine_clk_ccompute", 3000),
        ]),
        ["mem_banks", "0", "properties"] => {
            bank(0, sysconf(libc::_SC_PHYS_PAGES) * sysconf(libc::_SC_PAGESIZE), 64)
        }
        ["io_links", index, "properties"] => {
            link(0, 1 + index.parse::<u64>().ok().filter(|&index| index < links)?)
        }
        _ => return None,
    })
}

fn gpu_file(gpu: usize, path: &[&str], settings: &Settings) -> Option<String> {
    const PUBLIC_VRAM: u64 = 1;
    const PRIVATE_VRAM: u64 = 2;
    let node = gpu as u64 + 1;
    let first_simd = 0x8000_0000 + node * 4096;
    Some(match *path {
        ["gpu_id"] => format!("{}\n", gpu_id(gpu)),
        ["properties"] => gpu_properties(settings.model, node, first_simd),
        ["mem_banks", "0", "properties"] => {
            bank(if settings.hide_vram { PRIVATE_VRAM } else { PUBLIC_VRAM }, VRAM_BYTES, 4096)
        }
        ["caches", "0", "properties"] => cache(first_simd, 1, 16),
        ["caches", "1", "properties"] => cache(first_simd, 2, 8192),
        ["io_links", "0", "properties"] => link(node, 0),
        _ => return None,
    })
}

/// Only 8 compute units, because every queue's save area grows with their number.
fn gpu_properties(model: &Model, node: u64, first_simd: u64) -> String {
    const DOORBELLS_64_BIT: u64 = 2 << 12;
    // Without this, ROCr 6.4 cannot be initialised a second time.
    const DEBUG_FIRMWARE: u64 = 1 << 29;
    lines(&[
        ("cpu_cores_count", 0),
        ("simd_count", 32),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", 1),
        ("simd_id_base", first_simd),
        ("max_waves_per_simd", 8),
        ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0),
        ("num_gws", GWS_COUNT.into()),
        ("wave_front_size", 64),
        ("array_count", SHADER_ENGINES.into()),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", (8 / SHADER_ENGINES).into()),
        ("simd_per_cu", 4),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", model.target_version),
        ("vendor_id", 0x1002),
        ("device_id", model.pci_device),
        ("location_id", node << 8),
        ("domain", 0),
        ("drm_render_minor", FIRST_RENDER_MINOR as u64 + node - 1),
        ("hive_id", 0),
        ("unique_id", node),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("num_xcc", 1),
        ("max_engine_clk_fcompute", 1700),
        ("local_mem_size", 0),
        ("fw_version", 78),
        ("sdma_fw_version", 8),
        ("capability", DOORBELLS_64_BIT | DEBUG_FIRMWARE),
    ])
}

fn bank(heap_type: u64, bytes: u64, width: u64) -> String {
    lines(&[
        ("heap_type", heap_type),
        ("size_in_bytes", bytes),
        ("flags", 0),
        ("width", width),
        ("mem_clk_max", 1600),
    ])
}

fn cache(first_simd: u64, level: u64, kib: u64) -> String {
    const GPU_DATA: u64 = 9;
    lines(&[
        ("processor_id_low", first_simd),
        ("level", level),
        ("size", kib),
        ("cache_line_size", 64 * level),
        ("type", GPU_DATA),
    ])
}

fn link(from: u64, to: u64) -> String {
    const PCIE: u64 = 2;
    lines(&[
        ("type", PCIE),
        ("node_from", from),
        ("node_to", to),
        ("weight", 20),
        ("max_bandwidth", 32000),
        ("flags", 1),
    ])
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties.iter().map(|(key, value)| format!("{key} {value}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_topology_lacks_is_not_left_to_the_real_one() {
        for root in ROOTS {
            assert_eq!(file(&format!("{root}/nodes/1/gpu_id")), Some(Ok("1001\n".into())));
            assert_eq!(file(&format!("{root}/nodes/9/properties")), Some(Err(libc::ENOENT)));
            assert_eq!(folder(&format!("{root}/nodes/9")), Some(Err(libc::ENOENT)));
        }
        assert_eq!((file("/sys/class/net/lo/mtu"), folder("/sys/class/net")), (None, None));
    }
}
