//! Building the workspace's libraries and programs. Cargo does not build another package's cdylib
//! or binary for a test, so each is built here: once per process, in the running test's profile, or
//! as it is shipped for `make test-full`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::{checkout, is_full, spawn};

/// The profile that is shipped.
const SHIPPED: &str = "release";

/// The shared library of a package, such as `ringtrace-soft-gpu`.
pub fn library(package: &str) -> PathBuf {
    build(package, &["--lib"], &profile())
}

/// The same as it is shipped, whatever the running test's profile.
pub fn optimised_library(package: &str) -> PathBuf {
    build(package, &["--lib"], SHIPPED)
}

/// A binary of a package, such as `ringtrace` of `ringtrace-cli`.
pub(crate) fn binary(package: &str, name: &str) -> PathBuf {
    build(package, &["--bin", name], &profile())
}

/// An example of a package: its program, or its shared library if it is a cdylib.
pub fn example(package: &str, name: &str) -> PathBuf {
    build(package, &["--example", name], &profile())
}

pub(crate) fn target_dir() -> PathBuf {
    profile_dir().parent().unwrap().into()
}

/// Tests and benchmarks run from `PROFILE/deps/`, and binaries from `PROFILE/`.
fn profile_dir() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let folder = program.ancestors().find(|folder| folder.join("deps").is_dir());
    folder.expect("the harness runs only from cargo's target folder").into()
}

fn profile() -> String {
    match profile_dir().file_name().unwrap().to_str().unwrap() {
        _ if is_full() => SHIPPED.into(),
        "debug" => "dev".into(),
        other => other.into(),
    }
}

fn build(package: &str, target: &[&str], profile: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    built
        .entry(format!("{package} {target:?} {profile}"))
        .or_insert_with(|| cargo_build(package, target, profile))
        .clone()
}

fn cargo_build(package: &str, target: &[&str], profile: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout()).args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(["--profile", profile]);
    if profile == "dev" {
        // Built alone, a package's dependencies get other features, and so are compiled once more.
        cargo.args(["--workspace", "--lib", "--bin", "ringtrace", "--examples"]);
    } else {
        cargo.args(["-p", package]).args(target);
    }
    cargo.arg("--target-dir").arg(target_dir());
    // These describe the test's own package, and would make build scripts that watch them rerun.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|own| name.to_string_lossy().starts_with(own))
        {
            cargo.env_remove(name);
        }
    }
    let output = spawn(&mut cargo).finish_within(Duration::from_secs(1800)).succeeded();
    let mut messages =
        output.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_wanted = |message: &Value| {
        let is_of_package =
            message["package_id"].as_str().is_some_and(|id| id.contains(&format!("#{package}@")));
        let built = &message["target"];
        is_of_package
            && match target {
                [flag, name] => built["kind"][0] == flag[2..] && built["name"] == *name,
                _ => built["kind"][0] == "cdylib",
            }
    };
    let artifact = messages.rfind(is_wanted).unwrap_or_default();
    let mut files =
        artifact["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let file = artifact["executable"].as_str().or_else(|| files.find(|file| file.ends_with(".so")));
    file.unwrap_or_else(|| panic!("{package} {target:?} is no program or shared library")).into()
}
