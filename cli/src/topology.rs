//! The GPUs that a program will find, learnt from the driver without starting a runtime.

use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
const MAX_NODES: u32 = 1024;

pub(crate) struct Gpu {
    /// Such as `gfx90a`.
    pub(crate) architecture: String,
    /// Such as `/dev/dri/renderD128`.
    pub(crate) device: String,
    properties: String,
}

impl Gpu {
    /// One of the driver's numbers for it, such as `simd_count`.
    pub(crate) fn property(&self, name: &str) -> Option<u64> {
        property(&self.properties, name)
    }
}

fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}

pub(crate) fn gpus() -> Vec<Gpu> {
    gpus_in(Path::new(NODES))
}

/// Each once. It fails if there is no GPU.
pub(crate) fn architectures(soft_gpu: bool) -> Result<BTreeSet<String>> {
    if soft_gpu {
        let chosen = std::env::var("RINGTRACE_SOFT_GPU_ARCH").ok().filter(|name| !name.is_empty());
        return Ok([chosen.unwrap_or("gfx90a".into())].into());
    }
    let found: BTreeSet<_> = gpus().into_iter().map(|gpu| gpu.architecture).collect();
    ensure!(!found.is_empty(), "there is no AMD GPU in {NODES} (--soft-gpu needs none)");
    Ok(found)
}

fn gpus_in(nodes: &Path) -> Vec<Gpu> {
    let read = |node| fs::read_to_string(nodes.join(format!("{node}/properties")));
    // A container is refused the nodes of the GPUs that it was not given.
    let nodes = (0..MAX_NODES)
        .map(read)
        .take_while(|it| !it.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
    nodes.flatten().filter_map(|properties| gpu(&properties)).collect()
}

/// `None` for a CPU's node.
fn gpu(properties: &str) -> Option<Gpu> {
    let property = |name| property(properties, name).unwrap_or(0);
    let version = property("gfx_target_version");
    let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
    (property("simd_count") != 0).then(|| Gpu {
        architecture: format!("gfx{major}{minor:x}{step:x}"),
        device: format!("/dev/dri/renderD{}", property("drm_render_minor")),
        properties: properties.into(),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn gpus_are_named_by_their_version_and_cpus_are_left_out() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 90402, 110001].into_iter().enumerate() {
            let folder = nodes.path().join(node.to_string());
            std::fs::create_dir(&folder).unwrap();
            let properties = format!("simd_count {}\ngfx_target_version {version}\n", 4 * node);
            std::fs::write(folder.join("properties"), properties).unwrap();
        }
        let names = super::gpus_in(nodes.path()).into_iter().map(|gpu| gpu.architecture);
        assert_eq!(names.collect::<Vec<_>>(), ["gfx90a", "gfx942", "gfx1101"]);
    }
}
