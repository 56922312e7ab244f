//! HIP's calls by each route, and the streams and graphs of their work.

mod calls;
mod copies;
mod graphs;
mod headers;
mod libraries;
mod profilers;
mod streams;
mod tools;
mod versions;

use std::path::{Path, PathBuf};
use std::process::Command;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, example, run};
use ringtrace_trace::{Kind, View};

use crate::sdk::lines;

/// A runtime, and the way in which its HIP is to show its calls.
#[derive(Clone, Copy)]
struct Route<'a> {
    runtime: &'a Runtime,
    table: bool,
}

/// Turns each `fn name(route) { .. }` into a test for each HIP's callback, and for the tables of
/// HIP 6.3 and 7. Those are the real ones, which the program hands over as AMD's builds do.
macro_rules! on_each_route {
    ($($(#[$attribute:meta])* fn $name:ident($route:ident) $body:block)*) => {$(
        $(#[$attribute])*
        fn $name($route: $crate::hip::Route<'_>) $body

        mod $name {
            $crate::hip::on_each_route! { @tests $name:
                system = system false, rocm6 = rocm6 false, hip6_4 = hip6_4 false,
                rocm7 = rocm7 false, rocm6_table = rocm6 true, rocm7_table = rocm7 true
            }
        }
    )*};
    (@tests $name:ident: $($test:ident = $runtime:ident $table:literal),*) => {$(
        #[test]
        fn $test() {
            if let Some(runtime) = &ringtrace_tests::Runtime::$runtime() {
                super::$name($crate::hip::Route { runtime, table: $table });
            }
        }
    )*};
}
use on_each_route;

impl Route<'_> {
    fn program(self) -> PathBuf {
        self.runtime.program_with("hip_work.hip", &["-rdynamic"])
    }

    /// HIP's version, such as 6.3.
    fn release(self) -> String {
        let library = self.runtime.hip_library().canonicalize().unwrap();
        let parts: Vec<_> = library.file_name().unwrap().to_str().unwrap().split('.').collect();
        parts[2..4].join(".")
    }

    fn scenario<'a>(self, command: &'a mut Command, scenario: &str) -> &'a mut Command {
        command.args(scenario.split(' '));
        command.envs(self.table.then_some(("HIP_TABLE", "early")));
        let register = self.runtime.lib_dir().join("librocprofiler-register.so.0");
        command.envs(register.exists().then_some(("RINGTRACE_TEST_REGISTER", register)));
        command.envs((self.runtime.major() == 5).then_some(("HIP_5", "1")))
    }

    /// Records a scenario of `hip_work.hip`, which must earn no warning.
    fn record(self, kinds: &str, scenario: &str) -> (Recording, Finished) {
        let recording = Recording::new();
        let mut command = recording.command(&gpu(), &["--trace", kinds], self.program());
        let finished = run(self.scenario(&mut command, scenario)).succeeded();
        assert_eq!(warnings(&recording), [""; 0]);
        (recording, finished)
    }

    /// Runs one under the probe, which starts with `first`.
    fn probe(self, first: Option<&str>, scenario: &str) -> Finished {
        run(self.scenario(&mut probed(&self.program(), first), scenario)).succeeded()
    }
}

fn gpu() -> SoftGpu {
    SoftGpu::new().kernel_ns(0).workgroup_ns(0)
}

fn probe_library() -> PathBuf {
    example("ringtrace-tests", "hip_probe")
}

/// A command that runs `program` under `tests/examples/hip_probe.rs`.
fn probed(program: &Path, first: Option<&str>) -> Command {
    let preloaded = format!("{} {}", SoftGpu::library().display(), probe_library().display());
    let mut command = gpu().command(program);
    command.env("LD_PRELOAD", preloaded).env("HSA_TOOLS_LIB", probe_library());
    command.envs(first.map(|name| ("HIP_PROBE", name)));
    command
}

/// The workgroups, stream, graph and node of each kernel that the probe printed. All were timed.
fn probed_kernels(finished: &Finished) -> Vec<[u32; 4]> {
    let parse = |line: &str| {
        let numbers = line.strip_suffix(" 1").expect("a timed kernel").split(' ');
        numbers.map(|number| number.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap()
    };
    let mut kernels: Vec<[u32; 4]> = lines(finished, "kernel").into_iter().map(parse).collect();
    kernels.sort();
    kernels
}

fn warnings(recording: &Recording) -> Vec<String> {
    recording.process().warnings().map(String::from).collect()
}

#[derive(Debug)]
struct HipCall {
    name: String,
    correlation: u64,
    thread: u32,
    result: Option<i64>,
    arguments: Vec<(String, u64)>,
    start_ns: u64,
    end_ns: u64,
}

impl HipCall {
    fn argument(&self, name: &str) -> u64 {
        self.arguments.iter().find(|(it, _)| it == name).expect("a recorded argument").1
    }
}

/// In the order of their starts.
fn hip_calls(recording: &Recording) -> Vec<HipCall> {
    let mut calls = recording.collect(|record| match record.view() {
        View::Call(call) if record.kind() == Kind::HIP_API => Some(HipCall {
            name: call.name.into(),
            correlation: record.correlation(),
            thread: record.thread(),
            result: call.result,
            arguments: call.arguments().map(|(name, value)| (name.into(), value)).collect(),
            start_ns: record.times().start_ns,
            end_ns: record.times().end_ns,
        }),
        _ => None,
    });
    calls.sort_by_key(|call| call.start_ns);
    calls
}

/// A kernel or a copy.
#[derive(Debug)]
struct Work {
    /// Empty for a copy.
    name: String,
    /// Workgroups, or bytes.
    size: u64,
    queue: u32,
    stream: u32,
    graph: u32,
    node: u32,
    correlation: u64,
    thread: u32,
    submitted_ns: u64,
}

/// The work that is called `name`, in the order of its submission.
fn work(recording: &Recording, name: impl Fn(&str) -> bool) -> Vec<Work> {
    let mut work = recording.collect(|record| {
        let (correlation, thread) = (record.correlation(), record.thread());
        let (name, size, queue, stream, graph, node, submitted_ns) = match record.view() {
            View::Dispatch(it) => {
                let (size, queue) = (it.grid[0] / u32::from(it.workgroup[0]), it.queue?.id);
                (it.name, size.into(), queue, it.stream, it.graph, it.graph_node, it.submitted_ns)
            }
            View::Copy(it) => {
                ("", it.bytes, 0, it.stream, it.graph, it.graph_node, it.submitted_ns)
            }
            _ => return None,
        };
        let name = name.into();
        // The kernels of one batch share their time of submission.
        let index = if let View::Dispatch(it) = record.view() { it.index } else { 0 };
        Some((
            index,
            Work { name, size, queue, stream, graph, node, correlation, thread, submitted_ns },
        ))
    });
    work.retain(|(_, work)| name(&work.name));
    work.sort_by_key(|(index, work)| (work.submitted_ns, *index));
    work.into_iter().map(|(_, work)| work).collect()
}

fn steps(recording: &Recording) -> Vec<Work> {
    work(recording, |name| name == "step")
}
