//! Builds the libraries that the command embeds. Cargo cannot yet make one package's shared
//! library an input of another, so this runs a second cargo.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// A package, its library, and the variable in which the command finds the library's hash.
const LIBRARIES: [(&str, &str, &str); 3] = [
    ("ringtrace-capi", "libringtrace.so", "RECORDER_HASH"),
    ("ringtrace-sdk-compat", "libringtrace_sdk_compat.so", "SDK_HASH"),
    ("ringtrace-soft-gpu", "libringtrace_soft_gpu.so", "SOFT_GPU_HASH"),
];

fn main() {
    let out = PathBuf::from(variable("OUT_DIR"));
    // Clippy makes no program, so it needs no libraries.
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    if env::var_os("CLIPPY_ARGS").is_some() {
        for (_, file, hash_variable) in LIBRARIES {
            embed(&[], &out.join(file), hash_variable);
        }
        return;
    }
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned();
    // Check and build each have their own `OUT_DIR`, and share this.
    let shared = out.ancestors().find(|folder| folder.ends_with("build")).unwrap_or(&out);
    let built = build(&workspace, &shared.join("ringtrace-embedded"));

    for (_, file, hash_variable) in LIBRARIES {
        embed(&fs::read(built.join(file)).unwrap(), &out.join(file), hash_variable);
        watch_sources(&built.join(file).with_extension("d"), &workspace);
    }
    for file in ["Cargo.toml", "Cargo.lock", ".cargo/config.toml"] {
        watch(&workspace.join(file));
    }
}

fn embed(bytes: &[u8], path: &Path, hash_variable: &str) {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    println!("cargo::rustc-env={hash_variable}={:016x}", hasher.finish());
    fs::write(path, bytes).unwrap();
}

/// Returns the folder that holds the libraries.
fn build(workspace: &Path, target_dir: &Path) -> PathBuf {
    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(workspace).args(["build", "--locked", "--lib"]).stdout(std::io::stderr());
    cargo.args(LIBRARIES.iter().flat_map(|(package, ..)| ["-p", package]));
    // The outer cargo holds the lock on its own folders.
    cargo.arg("--target-dir").arg(target_dir).env("CARGO_BUILD_BUILD_DIR", target_dir);
    for name in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
        cargo.env_remove(name);
    }
    let mut built = target_dir.to_owned();
    if variable("TARGET") == variable("HOST") {
        cargo.env_remove("CARGO_BUILD_TARGET");
    } else {
        cargo.args(["--target", &variable("TARGET")]);
        built.push(variable("TARGET"));
    }
    if variable("PROFILE") == "release" {
        cargo.arg("--release");
    }
    assert!(cargo.status().unwrap().success(), "the embedded libraries did not build");
    built.join(variable("PROFILE"))
}

/// Watches each source that a library's dependency file lists, and its package's manifest.
fn watch_sources(dependency_file: &Path, workspace: &Path) {
    let rule = fs::read_to_string(dependency_file).unwrap().replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        let source = workspace.join(source.replace('\0', " "));
        watch(&source);
        let mut manifests = source.ancestors().map(|folder| folder.join("Cargo.toml"));
        if let Some(manifest) = manifests.find(|manifest| manifest.exists()) {
            watch(&manifest);
        }
    }
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}
