//! The libraries that the command carries, and the cache from which programs load them.

use anyhow::{Context, Result, bail, ensure};
use ringtrace_trace::os::user;
use rustix::fs::StatVfsMountFlags;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

pub(crate) struct Library {
    pub(crate) name: &'static str,
    hash: &'static str,
    pub(crate) bytes: &'static [u8],
}

macro_rules! embedded {
    ($name:literal, $hash:literal) => {
        embedded!($name as $name, $hash)
    };
    ($built:literal as $name:literal, $hash:literal) => {
        Library {
            name: $name,
            hash: env!($hash),
            bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $built)),
        }
    };
}

pub(crate) static RECORDER: Library = embedded!("libringtrace.so", "RECORDER_HASH");
pub(crate) static SDK: Library =
    embedded!("libringtrace_sdk_compat.so" as "librocprofiler-sdk.so.1", "SDK_HASH");
pub(crate) static SOFT_GPU: Library = embedded!("libringtrace_soft_gpu.so", "SOFT_GPU_HASH");

impl Library {
    /// The path of a copy on disk, which is made unless an earlier run left one.
    pub(crate) fn unpack(&self) -> Result<PathBuf> {
        let mut refusals = Vec::new();
        for cache in caches() {
            match self.unpack_in(&cache) {
                Ok(path) => return Ok(path),
                Err(error) => refusals.push(format!("{}: {error:#}", cache.display())),
            }
        }
        let (name, refusals) = (self.name, refusals.join("; "));
        bail!("cannot unpack {name} ({refusals}): set XDG_CACHE_HOME to a folder of your own")
    }

    fn unpack_in(&self, cache: &Path) -> Result<PathBuf> {
        let splits_a_list = |byte: &u8| b" :\"\\$".contains(byte);
        ensure!(
            !cache.as_os_str().as_bytes().iter().any(splits_a_list),
            "LD_PRELOAD cannot name it"
        );
        DirBuilder::new().recursive(true).mode(0o755).create(cache)?;
        // Whoever can write here chooses code that runs in the user's programs.
        let found = fs::symlink_metadata(cache)?;
        let private = found.is_dir() && found.uid() == user() && found.mode() & 0o022 == 0;
        ensure!(private, "it is a link, or others can write to it");
        ensure!(allows_programs(cache), "it is mounted noexec");

        let path = cache.join(self.hash).join(self.name);
        if !fs::metadata(&path).is_ok_and(|found| found.len() == self.bytes.len() as u64) {
            write_whole(&path, self.bytes)?;
        }
        Ok(path)
    }
}

/// Makes a file and its folders. It appears whole, and a program that has the old one keeps that.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.as_file().sync_data()?;
    file.persist(path).context("renaming")?;
    Ok(())
}

/// Makes a link to `target` in a folder of the cache, unless an earlier run has.
pub(crate) fn link(target: &Path, folder: &Path, name: &str) -> Result<()> {
    let linked = fs::create_dir_all(folder).and_then(|()| symlink(target, folder.join(name)));
    match linked {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        linked => linked.with_context(|| {
            let remedy = "set XDG_CACHE_HOME to a folder of your own that can hold links";
            format!("cannot make {name} in {}; {remedy}", folder.display())
        }),
    }
}

/// The folders to try, best first.
fn caches() -> impl Iterator<Item = PathBuf> {
    let from = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let own = from("XDG_CACHE_HOME").or_else(|| Some(from("HOME")?.join(".cache")));
    let shared = from("TMPDIR").into_iter().chain(["/tmp".into(), "/var/tmp".into()]);
    let shared = shared.map(|folder| folder.join(format!("ringtrace-cache-{}", user())));
    own.map(|folder| folder.join("ringtrace")).into_iter().chain(shared)
}

fn allows_programs(folder: &Path) -> bool {
    rustix::fs::statvfs(folder).is_ok_and(|found| !found.f_flag.contains(StatVfsMountFlags::NOEXEC))
}
