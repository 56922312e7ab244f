//! The installs of ROCm in which counter definitions and aqlprofile are looked for.

use crate::libraries;
use anyhow::Result;
use ringtrace_aql::aqlprofile::{LIBRARY_LINK_NAME, LIBRARY_VARIABLE, Library};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The newer name comes first.
const DEFINITIONS: [&str; 2] =
    ["share/rocprofiler-sdk/config.yaml", "share/rocprofiler-sdk/counter_defs.yaml"];

/// The package of ROCm's Python wheels that holds `lib` and `share`.
const WHEEL: &str = "_rocm_sdk_core";

/// Folders that hold `lib` and `share`, with the one that a program most likely uses first.
pub(crate) struct Installs {
    /// Those that the program or the user's environment points to.
    chosen: Vec<PathBuf>,
    /// Those of the machine.
    system: Vec<PathBuf>,
}

impl Installs {
    pub(crate) fn find(program: Option<&OsStr>) -> Self {
        // Images set ROCM_PATH for everybody, so the wheels of the program's own Python outrank it.
        let mut chosen: Vec<_> = program.into_iter().flat_map(wheels_beside).collect();
        if let Some(named) = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()) {
            chosen.extend(with_releases(named.as_ref()));
            return Self { chosen, system: Vec::new() };
        }
        let search = env::var_os("PYTHONPATH").unwrap_or_default();
        chosen.extend(env::split_paths(&search).map(|packages| packages.join(WHEEL)));
        chosen.extend(wheels_beside("python3".as_ref()));
        chosen.extend(env::home_dir().iter().flat_map(|home| wheels_in(&home.join(".local"))));
        let mut system = with_releases("/opt/rocm".as_ref());
        system.push("/usr".into());
        system.extend(wheels_in("/usr/local".as_ref()));
        Self { chosen, system }
    }

    pub(super) fn definitions(&self) -> Option<PathBuf> {
        let installs = self.chosen.iter().chain(&self.system);
        let mut files = installs.flat_map(|install| DEFINITIONS.map(|name| install.join(name)));
        files.find(|path| path.exists())
    }

    pub(crate) fn library(&self) -> Result<Library, ringtrace_aql::Error> {
        let lib = |install: &PathBuf| install.join("lib");
        let loaders_path = PathBuf::new();
        let chosen = self.chosen.iter().map(lib).chain([loaders_path]);
        Library::find_in(chosen.chain(self.system.iter().map(lib)))
    }
}

/// The wheels of the Python environment whose `bin` holds a program.
fn wheels_beside(program: &OsStr) -> Vec<PathBuf> {
    let path = if program.as_encoded_bytes().contains(&b'/') {
        // Links are not followed: an environment's Python is one to the system's.
        std::path::absolute(program).ok()
    } else {
        let search = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&search).map(|folder| folder.join(program)).find(|path| path.is_file())
    };
    path.as_deref().and_then(|path| path.parent()?.parent()).map(wheels_in).unwrap_or_default()
}

fn wheels_in(prefix: &Path) -> Vec<PathBuf> {
    let pythons = newest_first(&prefix.join("lib"), "python3");
    let in_python = |python: PathBuf| {
        ["site-packages", "dist-packages"].map(|packages| python.join(packages).join(WHEEL))
    };
    pythons.into_iter().flat_map(in_python).filter(|wheel| wheel.is_dir()).collect()
}

/// From ROCm 10, each release has a folder such as `/opt/rocm/core-10.0`.
fn with_releases(install: &Path) -> Vec<PathBuf> {
    let mut installs = vec![install.into(), install.join("core")];
    installs.extend(newest_first(install, "core-"));
    installs
}

/// The entries of a folder whose names are `stem` and then a version.
fn newest_first(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let with_version = |entry: fs::DirEntry| {
        let name = entry.file_name();
        let numbers = name.to_str()?.strip_prefix(stem)?.split('.');
        Some((numbers.map(|number| number.parse::<u32>().ok()).collect::<Vec<_>>(), entry.path()))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.filter_map(with_version).collect();
    found.sort();
    found.into_iter().rev().map(|(_, path)| path).collect()
}

/// A folder for `LD_LIBRARY_PATH` in which the runtime finds `library`, if it needs one. It asks for
/// the name without a version, which the wheels lack.
pub(super) fn link_folder(library: &Library) -> Result<Option<PathBuf>> {
    let Some(path) = library.path().filter(|_| library.needs_runtimes_copy()) else {
        return Ok(None);
    };
    let is_named = env::var_os(LIBRARY_VARIABLE).is_some_and(|path| !path.is_empty());
    if !is_named && path.with_file_name(LIBRARY_LINK_NAME).exists() {
        return Ok(None);
    }
    let path = std::path::absolute(path)?;
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    let name = format!("aqlprofile-{:016x}", hasher.finish());
    let folder = libraries::RECORDER.unpack()?.with_file_name(name);
    libraries::link(&path, &folder, LIBRARY_LINK_NAME)?;
    Ok(Some(folder))
}
