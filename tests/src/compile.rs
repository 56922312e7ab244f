//! Compiling test programs, with a cache that parallel tests and processes can share.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::real_gpu::real_gpu;
use crate::{Runtime, artifact, checkout, run};

/// Builds the kernels of a `.hip` file in `tests/programs/` into a plain ELF code object.
pub fn code_object(source: impl AsRef<Path>) -> PathBuf {
    let source = programs().join(source);
    let mut command = hipcc(Runtime::system_hipcc());
    cached(command.args(["--genco", "--no-gpu-bundle-output"]).arg(&source), &source, "co")
}

pub(crate) fn program(runtime: &Runtime, source: &Path, flags: &[&str]) -> PathBuf {
    let source = programs().join(source);
    let language = source.extension().and_then(OsStr::to_str);
    let mut command = Command::new(if language == Some("c") { "cc" } else { "c++" });
    if language == Some("hip") {
        let defines =
            flags.iter().filter(|flag| ["-I", "-D", "-g"].iter().any(|it| flag.starts_with(it)));
        let mut compiler = hipcc(runtime.hipcc());
        compiler.args(runtime.hip_flags());
        let object =
            cached(compiler.args(["-c", "-fPIC"]).args(defines).arg(&source), &source, "o");
        command.arg(object).arg(runtime.hip_library()).arg("-Wl,--as-needed");
    } else {
        command.args(["-O2", "-g", "-fPIC", "-Wall", "-D_GNU_SOURCE"]).arg(&source);
        command.arg(joined("-I", &programs()));
        command.arg(format!("-DKERNELS_PATH={:?}", code_object("kernels.hip")));
        // Naming the compiler's own folder again would upset the order of its search.
        if runtime.prefix() != Path::new("/usr") {
            command.arg("-isystem").arg(runtime.prefix().join("include"));
        }
    }
    command.args(flags).args(["-pthread", "-ldl", "-lhsa-runtime64"]);
    command.args(runtime.link_flags().map(|file| joined("@", &file)));
    // An RPATH, unlike a RUNPATH, also serves what the runtime and preloaded libraries need.
    command.arg(joined("-L", runtime.lib_dir())).arg(joined("-Wl,-rpath,", runtime.lib_dir()));
    cached(command.arg("-Wl,--disable-new-dtags"), &source, "")
}

fn programs() -> PathBuf {
    checkout().join("tests/programs")
}

fn hipcc(path: PathBuf) -> Command {
    let mut command = Command::new(path);
    command.arg(format!("--offload-arch={}", real_gpu().unwrap_or("gfx90a".into())));
    command.args(["-std=c++17", "-O2"]).arg(joined("-I", &programs()));
    command
}

fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

/// Runs a compiler, unless it has already been run with the same arguments on the same contents.
fn cached(compiler: &mut Command, source: &Path, extension: &str) -> PathBuf {
    let folder =
        artifact::target_dir().join(format!("test-programs/{:016x}", fingerprint(compiler)));
    let output = folder.join(source.file_name().unwrap()).with_extension(extension);
    fs::create_dir_all(&folder).unwrap();
    let lock = File::open(&folder).unwrap();
    // SAFETY: the call takes only integers. Closing the file releases the lock.
    assert_eq!(unsafe { libc::flock(lock.as_raw_fd(), libc::LOCK_EX) }, 0);
    if !output.exists() {
        let partial = folder.join("partial");
        run(compiler.arg("-o").arg(&partial)).succeeded();
        fs::rename(partial, &output).unwrap();
    }
    output
}

fn fingerprint(compiler: &Command) -> u64 {
    let mut hasher = DefaultHasher::new();
    compiler.get_program().hash(&mut hasher);
    for argument in compiler.get_args() {
        argument.hash(&mut hasher);
        let folder = argument.to_str().and_then(|argument| argument.strip_prefix("-I"));
        for file in folder.map_or_else(|| vec![argument.into()], headers_in) {
            fs::read(file).ok().hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn headers_in(folder: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let is_header = |file: &PathBuf| file.extension().is_some_and(|end| end == "h" || end == "hpp");
    let mut headers: Vec<_> = files.filter(is_header).collect();
    headers.sort();
    headers
}
