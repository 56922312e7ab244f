//! The installed ROCm runtimes.

use std::env;
use std::path::{Path, PathBuf};

use crate::{checkout, compile, skip};

/// An installation of ROCr and HIP.
#[derive(Clone, Debug)]
pub struct Runtime {
    prefix: PathBuf,
    lib_dir: PathBuf,
    /// HIP 6.4 takes the place of the installation's own.
    is_hip6_4: bool,
}

impl Runtime {
    /// The machine's own ROCm, which on Debian 12 is 5.2.3. If it is missing, [`skip`]s.
    pub fn system() -> Option<Self> {
        let runtime = Self::find_system();
        if runtime.is_none() {
            skip("ROCm is not installed: run `make test`, or set ROCM_PATH");
        }
        runtime
    }

    /// ROCm 6.3.3, from `RINGTRACE_TEST_ROCM6` or `.rocm/6.3.3`. If it is missing, [`skip`]s.
    pub fn rocm6() -> Option<Self> {
        // The machine's ROCm supplies its compiler.
        Self::system()?;
        let prefix = path_from("RINGTRACE_TEST_ROCM6").unwrap_or(checkout().join(".rocm/6.3.3"));
        let runtime = Self::at(&prefix);
        if runtime.is_none() {
            skip(&format!("no ROCm 6.3.3 in {prefix:?}: install micromamba and run `make test`"));
        }
        runtime
    }

    /// Debian's newest ROCm, from `.rocm/7`. If it is missing, [`skip`]s.
    pub fn rocm7() -> Option<Self> {
        // The machine's ROCm compiles the code objects of C programs.
        Self::system()?;
        let tree = checkout().join(".rocm/7");
        let is_whole = tree.join("installed-at").exists();
        let runtime =
            if is_whole { Self::at(&tree.join("usr").canonicalize().unwrap()) } else { None };
        if runtime.is_none() {
            skip(&format!("no ROCm 7 in {tree:?}: run `make test` on Debian"));
        }
        runtime
    }

    /// HIP 6.4 on the ROCr of [`rocm7`](Self::rocm7), which Debian installs side by side.
    pub fn hip6_4() -> Option<Self> {
        Some(Self { is_hip6_4: true, ..Self::rocm7()? })
    }

    /// Searches in the same order as `scripts/common.sh`.
    pub(crate) fn find_system() -> Option<Self> {
        let prefixes =
            path_from("ROCM_PATH").into_iter().chain(["/opt/rocm".into(), "/usr".into()]);
        prefixes
            .filter(|prefix| prefix.join("bin/hipcc").exists())
            .find_map(|prefix| Self::at(&prefix))
    }

    fn at(prefix: &Path) -> Option<Self> {
        let prefix = std::path::absolute(prefix).unwrap();
        let mut folders =
            ["lib", "lib64", "lib/x86_64-linux-gnu"].map(|lib| prefix.join(lib)).into_iter();
        let has_both = |lib: &PathBuf| {
            ["libhsa-runtime64.so", "libamdhip64.so"].iter().all(|name| lib.join(name).exists())
        };
        Some(Self { lib_dir: folders.find(has_both)?, prefix, is_hip6_4: false })
    }

    /// The folder that holds `include/`.
    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// The folder that holds `libhsa-runtime64.so` and `libamdhip64.so`.
    pub fn lib_dir(&self) -> &Path {
        &self.lib_dir
    }

    /// HIP's library.
    pub fn hip_library(&self) -> PathBuf {
        self.lib_dir.join(if self.is_hip6_4 { "libamdhip64.so.6" } else { "libamdhip64.so" })
    }

    /// The folder that holds HIP's `hip/`.
    pub fn hip_headers(&self) -> PathBuf {
        self.prefix.join(if self.is_hip6_4 { "../hip-6.4/include" } else { "include" })
    }

    /// What the compiler needs to use those. HIP 6.4 expects a macro that it has since dropped.
    pub(crate) fn hip_flags(&self) -> Vec<String> {
        if !self.is_hip6_4 {
            return Vec::new();
        }
        vec![format!("-I{}", self.hip_headers().display()), "-D__AMDGCN_WAVEFRONT_SIZE=64".into()]
    }

    /// The compiler for its HIP programs: its own, or else the machine's.
    pub fn hipcc(&self) -> PathBuf {
        let own = self.prefix.join("bin/hipcc");
        if self.link_flags().is_some() { own } else { Self::system_hipcc() }
    }

    pub(crate) fn system_hipcc() -> PathBuf {
        Self::find_system().expect("hipcc is missing: run `make test`").prefix.join("bin/hipcc")
    }

    /// For a runtime that brings its own glibc: a file of flags, which a compiler takes as `@FILE`
    /// to link a program that runs on it.
    pub fn link_flags(&self) -> Option<PathBuf> {
        Some(self.prefix.join("link-flags")).filter(|file| file.exists())
    }

    /// The release's major number, such as 5 or 7, as the name of HIP's library gives it.
    pub fn major(&self) -> u32 {
        let library = self.hip_library().canonicalize().unwrap();
        let name = library.file_name().unwrap().to_string_lossy();
        name.split('.').nth(2).and_then(|major| major.parse().ok()).expect("HIP's version")
    }

    /// Builds a `.c`, `.cpp` or `.hip` file, named from `tests/programs/` or by an absolute path,
    /// into a program that loads this runtime by itself. Results are cached by content.
    pub fn program(&self, source: impl AsRef<Path>) -> PathBuf {
        self.program_with(source, &[])
    }

    /// As [`program`](Self::program), with more arguments for the compiler, such as `-I`, `-l` or
    /// `-shared`. The cache sees a change to a file, or to a header in an `-I` folder, named there.
    pub fn program_with(&self, source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
        compile::program(self, source.as_ref(), flags)
    }
}

fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
