//! Building the workspace's libraries and programs. Cargo does not build another package's cdylib
//! or binary for a test, so each is built here: once per process, in the running test's profile, or
//! as it is shipped for `make test-full`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, OnceLock};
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
    let mut arguments = vec!["--profile", profile];
    if profile == "dev" {
        // Built alone, a package's dependencies get other features, and so are compiled once more.
        arguments.extend(["--workspace", "--lib", "--bin", "ringtrace", "--examples"]);
    } else {
        arguments.extend(["-p", package]);
        arguments.extend(target);
    }
    let is_wanted = |message: &&Value| {
        let is_of_package =
            message["package_id"].as_str().is_some_and(|id| id.contains(&format!("#{package}@")));
        let built = &message["target"];
        is_of_package
            && match target {
                [flag, name] => built["kind"][0] == flag[2..] && built["name"] == *name,
                _ => built["kind"][0] == "cdylib",
            }
    };
    let artifact = built_once(&arguments).iter().rfind(is_wanted).unwrap_or(&Value::Null);
    let mut files =
        artifact["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let file = artifact["executable"].as_str().or_else(|| files.find(|file| file.ends_with(".so")));
    file.unwrap_or_else(|| panic!("{package} {target:?} is no program or shared library")).into()
}

/// Cargo's messages for a build. A test never waits for a build that it does not need, since its
/// time limits may be running.
fn built_once(arguments: &[&str]) -> &'static [Value] {
    static BUILDS: Mutex<BTreeMap<String, &OnceLock<Vec<Value>>>> = Mutex::new(BTreeMap::new());
    let mut builds = BUILDS.lock().unwrap();
    let build = *builds.entry(arguments.join(" ")).or_insert_with(|| Box::leak(Box::default()));
    drop(builds);
    build.get_or_init(|| cargo_build(arguments)).as_slice()
}

fn cargo_build(arguments: &[&str]) -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(checkout()).args(["build", "--message-format=json-render-diagnostics"]);
    cargo.args(arguments).arg("--target-dir").arg(target_dir());
    // These describe the test's own package, and would make build scripts that watch them rerun.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = spawn(&mut cargo).finish_within(Duration::from_secs(3600)).succeeded();
    output.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
