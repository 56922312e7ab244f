//! The program's own rocprofiler-sdk, behind the real rocprofiler-register.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, run};

use super::{Route, gpu, hip_calls, lines, probe_library, steps, warnings};

/// The imitation of the SDK, in a folder of its own.
fn sdk(runtime: &Runtime) -> PathBuf {
    let flags = ["-shared", "-Wl,-soname,librocprofiler-sdk.so"];
    let built = runtime.program_with("hip_sdk_imitation.c", &flags);
    let named = built.with_file_name("librocprofiler-sdk.so");
    // An earlier run may have made it.
    let _ = fs::hard_link(built, &named);
    named
}

/// A program, and what its environment needs.
struct Job<'a> {
    route: Route<'a>,
    program: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Job<'a> {
    /// A program that has loaded no SDK.
    fn plain(runtime: &'a Runtime) -> Self {
        let route = Route { runtime, table: true };
        Self { route, program: route.program(), variables: Vec::new() }
    }

    /// One whose extension links it, and is built with `flags`.
    fn with_extension(runtime: &'a Runtime, flags: &[&str]) -> Self {
        let (sdk, work) = (sdk(runtime), runtime.program_with("hip_work.hip", &["-shared"]));
        let rpath = format!("-Wl,-rpath,{}", sdk.parent().unwrap().display());
        let [sdk, work] = [&sdk, &work].map(|path| path.to_str().unwrap());
        let linked = ["-shared", "-Wl,--no-as-needed", work, sdk, &rpath, "-lrocprofiler-register"];
        let extension = runtime.program_with("hip_extension.c", &[&linked, flags].concat());
        Self {
            program: runtime.program_with("hip_extension.c", &["-DHOST"]),
            variables: vec![("EXTENSION", extension.clone()), ("HSA_TOOLS_LIB", extension)],
            ..Self::plain(runtime)
        }
    }

    fn with(mut self, name: &'static str, value: impl Into<PathBuf>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn run(&self, command: &mut Command, scenario: &str) -> Finished {
        run(self.route.scenario(command, scenario).envs(self.variables.clone())).succeeded()
    }

    /// Checks that the SDK says the same with `record` as without, and returns that.
    fn record(&self, scenario: &str) -> (Recording, Vec<String>) {
        let untraced = self.run(&mut gpu().command(&self.program), scenario);
        let recording = Recording::new();
        let traced = self.run(&mut recording.command(&gpu(), &[], &self.program), scenario);
        assert_eq!(lines(&traced, "sdk"), lines(&untraced, "sdk"));
        assert_eq!(warnings(&recording), [""; 0]);
        // Only the table shows results.
        assert!(hip_calls(&recording).iter().all(|call| call.result.is_some()));
        (recording, lines(&traced, "sdk").into_iter().map(String::from).collect())
    }
}

const HIP_TABLES: [&str; 2] = ["hip_compiler 70200 0 1", "hip 70200 0 1"];
const HSA_TABLE: &str = "hsa 11800 0 1";

#[test]
fn an_sdk_without_a_client_gets_no_table() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (recording, said) = Job::with_extension(runtime, &[]).record("special_streams");
    assert_eq!((said, steps(&recording).len()), (vec![], 6));
}

#[test]
fn an_sdk_in_a_local_scope_gets_the_tables_for_a_client_that_only_the_register_sees() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let job = Job::with_extension(runtime, &["-DCONFIGURE"]);
    let (recording, said) = job.record("special_streams");
    assert_eq!(said, [&HIP_TABLES[..], &[HSA_TABLE, "kernels 6"]].concat());
    assert_eq!(steps(&recording).len(), 6);
}

#[test]
fn a_late_client_is_let_in_and_gets_the_tables_that_it_missed() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let job = Job::with_extension(runtime, &[]).with("PROFILER", "late");
    let (recording, said) = job.record("replays 5 4");
    assert_eq!(said, [&["configured 1"], &HIP_TABLES[..], &[HSA_TABLE, "kernels 21"]].concat());
    let kernels = steps(&recording);
    let nodes = kernels[6..26].iter().map(|it| (it.graph, it.node));
    assert!(nodes.eq((0..20).map(|n| (1, n % 5))), "{kernels:?}");
}

#[test]
fn kernels_keep_their_thread_call_and_stream_while_the_sdk_shadows_shared_queues() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    for queues in ["plain", "intercept"] {
        let job = Job::with_extension(runtime, &[]).with("RINGTRACE_QUEUES", queues);
        let (recording, said) = job.with("PROFILER", "early").record("streams 8 100");
        assert_sdk_saw_every_kernel(&recording, &said);
        assert_each_kernel_has_its_call(&recording, 8);
    }
}

#[test]
fn no_doorbell_is_lost_while_late_clients_get_the_tables() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    for queues in ["plain", "intercept"] {
        let job = Job::with_extension(runtime, &[]).with("RINGTRACE_QUEUES", queues);
        let job = job.with("PROFILER", "again_and_again");
        let recording = Recording::new();
        let finished = job.run(&mut recording.command(&gpu(), &[], &job.program), "streams 8 100");
        let passes = lines(&finished, "sdk").into_iter().filter(|line| *line == HSA_TABLE);
        assert!(passes.count() > 2, "{finished}");
        assert_eq!(warnings(&recording), [""; 0]);
        assert_each_kernel_has_its_call(&recording, 8);
    }
}

#[track_caller]
fn assert_sdk_saw_every_kernel(recording: &Recording, said: &[String]) {
    assert_eq!(said[..4], [&["configured 1"], &HIP_TABLES[..], &[HSA_TABLE]].concat());
    let counted: usize = said[4].strip_prefix("kernels ").unwrap().parse().unwrap();
    assert_eq!(recording.report()["records"]["kernel"], counted);
}

#[track_caller]
fn assert_each_kernel_has_its_call(recording: &Recording, stream_count: usize) {
    let launches = hip_calls(recording).into_iter().filter(|it| it.name == "hipLaunchKernel");
    let mut launches: HashMap<_, _> = launches.map(|call| (call.correlation, call)).collect();
    let mut streams = HashSet::new();
    for kernel in steps(recording) {
        let call = launches.remove(&kernel.correlation).expect("a call for each kernel");
        assert_eq!((call.thread, call.argument("numBlocks.x")), (kernel.thread, kernel.size));
        streams.insert((call.argument("stream"), kernel.stream));
    }
    assert_eq!((launches.len(), streams.len()), (0, stream_count));
    assert_eq!(
        streams.iter().map(|it| it.1).collect::<HashSet<_>>(),
        (2..).take(stream_count).collect()
    );
}

#[test]
fn an_sdk_that_a_variable_asks_for_is_loaded_and_does_not_abort() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let sdk = sdk(runtime);
    let by_tool = Job::plain(runtime)
        .with("ROCP_TOOL_LIBRARIES", "tool.so")
        .with("LD_LIBRARY_PATH", sdk.parent().unwrap());
    // What the SDK leaves to the children of a process in which it has started.
    let inherited = Job::plain(runtime)
        .with("ROCPROFILER_REGISTER_LIBRARY", &sdk)
        .with("ROCPROFILER_REGISTER_FORCE_LOAD", "1");
    for job in [by_tool, inherited] {
        let (recording, said) = job.record("special_streams");
        assert_eq!(said, [&HIP_TABLES[..], &["kernels 0"]].concat());
        assert_eq!(steps(&recording).len(), 6);
    }
}

/// As on another host, which gets the variables but lacks the files that they name.
#[test]
fn the_variables_of_record_harm_no_program_that_lacks_its_library() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let (job, recording) = (Job::plain(runtime), Recording::new());
    let mut command = recording.command(&gpu(), &[], "env");
    let printed = run(&mut command).succeeded().stdout;
    let mut elsewhere = gpu().command(&job.program);
    for (name, value) in printed.lines().filter_map(|line| line.split_once('=')) {
        if name.starts_with("ROCP") || name.starts_with("HSA_TOOLS") {
            elsewhere.env(name, value.replace("libringtrace", "missing"));
        }
    }
    job.run(&mut elsewhere, "special_streams");
}

#[test]
fn a_tracer_that_the_variable_names_passes_tables_on_only_for_a_client() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    for (profiler, expected) in [("", 0), ("early", 5)] {
        let job = Job::with_extension(runtime, &[])
            .with("PROFILER", profiler)
            .with(
                "LD_PRELOAD",
                format!("{} {}", SoftGpu::library().display(), probe_library().display()),
            )
            .with("ROCPROFILER_REGISTER_LIBRARY", probe_library())
            .with("ROCPROFILER_SET_ROCPROFILER_REGISTER_LIBRARY", "0")
            .with("HIP_PROBE", "calls");
        let finished = job.run(&mut gpu().command(&job.program), "calls");
        assert_eq!((lines(&finished, "Exit").len(), lines(&finished, "sdk").len()), (17, expected));
    }
}

#[test]
fn a_tracer_that_only_the_variable_names_shares_the_table_with_record() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    let job = Job::plain(runtime)
        .with("ROCPROFILER_REGISTER_LIBRARY", probe_library())
        .with("HIP_PROBE", "calls");
    let alone = job.run(&mut gpu().command(&job.program), "calls");
    let recording = Recording::new();
    let together = job.run(&mut recording.command(&gpu(), &[], &job.program), "calls");
    let seen = [&alone, &together].map(|finished| lines(finished, "Exit").len());
    assert_eq!((seen, hip_calls(&recording).len()), ([17, 17], 17));
}
