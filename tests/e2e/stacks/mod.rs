//! `record --stacks`, and all that reads its stacks.

mod answers;
mod exports;
mod native;
mod package;
mod python;

pub(crate) use package::assert_installed_package_works;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, checkout, ringtrace, run, skip};
use ringtrace_trace::View;
use ringtrace_trace::catalog::Frame;
use serde_json::Value;

fn source(name: &str) -> PathBuf {
    checkout().join("tests/programs/stacks").join(name)
}

/// What `scripts/install ITEM` puts at `path` in `.tools`. If that is missing, it skips.
fn tool(item: &str, path: &str) -> Option<PathBuf> {
    let path = checkout().join(".tools").join(path);
    if !path.exists() {
        skip(&format!("there is no {path:?}: run `scripts/install {item}`"));
        return None;
    }
    Some(path)
}

fn gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(1000).workgroup_ns(100)
}

/// The number of the one line of a program that ends with this comment.
#[track_caller]
fn line_of(program: &str, comment: &str) -> usize {
    let text = std::fs::read_to_string(source(program)).unwrap();
    let is_it =
        |line: &str| ["# ", "// "].iter().any(|it| line.ends_with(&format!("{it}{comment}")));
    let found: Vec<_> = text.lines().zip(1..).filter(|(line, _)| is_it(line)).collect();
    assert_eq!(found.len(), 1, "{comment}");
    found[0].1
}

/// Checks that a `site` of the JSON is that line.
#[track_caller]
fn assert_site(site: &Value, program: &str, comment: &str) {
    assert_eq!(site["file"], source(program).to_str().unwrap(), "{site}");
    assert_eq!(site["line"], line_of(program, comment), "{site}");
}

/// `planted.hip` with its lines, which is linked to whatever defines ROCTx.
fn planted(runtime: &Runtime) -> PathBuf {
    runtime.program_with(source("planted.hip"), &["-g", "-Wl,-z,dynamic-undefined-weak"])
}

fn record_planted() -> Option<Recording> {
    Some(Recording::of(&gpu(), &["--stacks"], planted(&Runtime::rocm7()?), &[]).0)
}

/// What `ringtrace COMMAND FOLDER OPTIONS` prints.
#[track_caller]
fn ask(recording: &Recording, command: &str, options: &[&str]) -> String {
    run(ringtrace().arg(command).arg(recording.folder()).args(options)).succeeded().stdout
}

/// A kernel's frames from the innermost, and whether its outer ones are missing.
type Taken = (Vec<Frame>, bool);

/// The stack of each kernel with a name that holds `name`, by its number of workgroups.
fn stacks_by_tag(recording: &Recording, name: &str) -> BTreeMap<u32, Vec<Taken>> {
    let mut stacks = BTreeMap::<_, Vec<_>>::new();
    for process in recording.processes() {
        let frame = |&id: &u32| process.catalog().frame(id).unwrap().clone();
        let visit = |record: ringtrace_trace::Record<'_>| {
            if let View::Submit(kernel) = record.view()
                && kernel.name.contains(name)
            {
                let taken =
                    record.stack().map(|it| (it.frames.iter().map(frame).collect(), it.truncated));
                let tag = kernel.grid[0] / u32::from(kernel.workgroup[0]);
                stacks.entry(tag).or_default().push(taken.unwrap_or_default());
            }
        };
        process.for_each(visit).unwrap();
    }
    stacks
}

/// The rest of each line `expect TAG ...`, by its tag.
fn expectations(finished: &Finished) -> BTreeMap<u32, &str> {
    let lines =
        finished.stdout.lines().filter_map(|line| line.strip_prefix("expect ")?.split_once(' '));
    lines.map(|(tag, rest)| (tag.parse().unwrap(), rest)).collect()
}
