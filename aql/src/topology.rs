//! The CPUs and GPUs that a program will find, read from the driver without starting a runtime.

use std::collections::HashMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Where the driver has a folder for each node.
pub const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

const MAX_NODES: u32 = 1024;

/// The lines `name number` of a folder's file `properties`.
#[derive(Debug, Default)]
pub struct Properties(HashMap<String, u64>);

impl Properties {
    /// Reads those of a node, or of one of its caches, links or banks of memory.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let parse = |line: &str| {
            let (name, value) = line.split_once(' ')?;
            Some((name.to_owned(), value.trim().parse().ok()?))
        };
        let text = fs::read_to_string(folder.join("properties"))?;
        Ok(Self(text.lines().filter_map(parse).collect()))
    }

    /// The number with this name, such as `simd_count`.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }
}

/// A CPU, a GPU, or memory alone.
#[derive(Debug)]
pub struct Node {
    /// The driver's number for it.
    pub number: u32,
    /// Its folder under [`NODES`].
    pub folder: PathBuf,
    /// What the driver says of it.
    pub properties: Properties,
}

impl Node {
    /// A GPU's instruction set, such as `gfx90a`.
    pub fn architecture(&self) -> String {
        let version = self.properties.get("gfx_target_version").unwrap_or(0);
        format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100)
    }

    /// A GPU's device in `/dev/dri` and `/sys/class/drm`, such as `renderD128`.
    pub fn render_device(&self) -> String {
        format!("renderD{}", self.properties.get("drm_render_minor").unwrap_or(0))
    }

    /// The id by which the driver's calls name a GPU. A CPU's is 0.
    pub fn gpu_id(&self) -> Option<u32> {
        fs::read_to_string(self.folder.join("gpu_id")).ok()?.trim().parse().ok()
    }

    /// Its `properties`, and its `gpu_id` as one more line.
    pub fn description(&self) -> String {
        let mut text = fs::read_to_string(self.folder.join("properties")).unwrap_or_default();
        if let Some(id) = self.gpu_id() {
            text += &format!("gpu_id {id}\n");
        }
        text
    }

    fn has_simds(&self) -> bool {
        self.properties.get("simd_count").is_some_and(|count| count != 0)
    }
}

/// The nodes that this process may see.
pub fn nodes() -> Vec<Node> {
    nodes_in(Path::new(NODES))
}

/// Those of them that run kernels.
pub fn gpus() -> Vec<Node> {
    nodes().into_iter().filter(Node::has_simds).collect()
}

/// The node of an HSA agent. `gpu_id` is 0 for a CPU, and where the runtime does not tell it.
///
/// The runtime numbers only the nodes that this process may use. So in a container or a Slurm job,
/// its number for a node is not the driver's.
pub fn node_of_agent(nodes: &[Node], runtimes_number: u32, gpu_id: u32) -> Option<&Node> {
    if gpu_id == 0 {
        nodes.get(runtimes_number as usize)
    } else {
        nodes.iter().find(|node| node.gpu_id() == Some(gpu_id))
    }
}

fn nodes_in(parent: &Path) -> Vec<Node> {
    let mut nodes = Vec::new();
    for number in 0..MAX_NODES {
        let folder = parent.join(number.to_string());
        match Properties::read(&folder) {
            Ok(properties) if !properties.0.is_empty() => {
                nodes.push(Node { number, folder, properties })
            }
            Err(error) if error.kind() == ErrorKind::NotFound => break,
            // A container is refused the nodes of the GPUs that it was not given.
            _ => {}
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_named_by_their_version_and_cpus_are_left_out() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 90402, 110001].into_iter().enumerate() {
            let folder = nodes.path().join(node.to_string());
            fs::create_dir(&folder).unwrap();
            let properties = format!("simd_count {}\ngfx_target_version {version}\n", 4 * node);
            fs::write(folder.join("properties"), properties).unwrap();
        }
        let gpus = nodes_in(nodes.path()).into_iter().filter(Node::has_simds);
        let names: Vec<_> = gpus.map(|gpu| gpu.architecture()).collect();
        assert_eq!(names, ["gfx90a", "gfx942", "gfx1101"]);
    }

    #[test]
    fn an_agent_has_its_own_node_where_other_gpus_are_refused() {
        let parent = tempfile::tempdir().unwrap();
        for node in 0..4 {
            let folder = parent.path().join(node.to_string());
            if node == 1 {
                // A folder in the file's place cannot be read, even by root.
                fs::create_dir_all(folder.join("properties")).unwrap();
                continue;
            }
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("properties"), format!("location_id {node}\n")).unwrap();
            fs::write(folder.join("gpu_id"), format!("{}\n", 100 * node)).unwrap();
        }
        let nodes = nodes_in(parent.path());
        let described =
            |number, gpu_id| node_of_agent(&nodes, number, gpu_id).map(Node::description);
        assert_eq!(described(0, 0).unwrap(), "location_id 0\ngpu_id 0\n");
        assert_eq!(described(2, 0).unwrap(), "location_id 3\ngpu_id 300\n");
        assert_eq!(described(1, 300).unwrap(), "location_id 3\ngpu_id 300\n");
        assert_eq!(described(1, 100), None);
    }
}
