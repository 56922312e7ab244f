//! Which models of GPU the program will find, learnt without starting a runtime.

use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

pub(super) fn architectures(soft_gpu: bool) -> Result<Vec<String>> {
    let found = if soft_gpu { vec!["gfx90a".into()] } else { in_topology(Path::new(NODES)) };
    ensure!(!found.is_empty(), "there is no AMD GPU in {NODES} (--soft-gpu needs none)");
    Ok(found)
}

fn in_topology(nodes: &Path) -> Vec<String> {
    let architecture = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let version = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version "));
        let version: u32 = version?.trim().parse().ok().filter(|&version| version != 0)?;
        Some(format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100))
    };
    let nodes = fs::read_dir(nodes).into_iter().flatten().flatten();
    nodes.filter_map(architecture).collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_model_is_named_once_and_cpus_are_not() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 90402, 90010, 110001].into_iter().enumerate() {
            let folder = nodes.path().join(node.to_string());
            std::fs::create_dir(&folder).unwrap();
            let properties = format!("simd_count 4\ngfx_target_version {version}\n");
            std::fs::write(folder.join("properties"), properties).unwrap();
        }
        assert_eq!(super::in_topology(nodes.path()), ["gfx1101", "gfx90a", "gfx942"]);
    }
}
