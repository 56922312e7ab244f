//! A folder for the files of one input.

use std::fs;
use std::path::{Path, PathBuf};

/// An empty folder on the tmpfs for rings, which is deleted with all in it when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Makes it.
    pub fn create() -> Self {
        let name = format!("ringtrace-fuzz-{}", std::process::id());
        let path = ringtrace_launch::ring_parent().join(name);
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a file in it, and returns its path.
    pub fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.join(name);
        fs::write(&path, bytes).unwrap();
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}
