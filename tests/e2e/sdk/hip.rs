//! HIP's calls as Kineto and rpd read them, and Proton itself.

use std::collections::BTreeMap;

use ringtrace_tests::{Finished, Runtime, SoftGpu, checkout, count, on_each_runtime, run};
use serde_json::Value;

use super::{as_sdk, client, lines, warnings};

/// Runs a scenario by callback, and also by table on HIP 6, whose table the program hands over.
fn by_each_route(runtime: &Runtime, words: &str) -> Vec<Finished> {
    let tables = [None, Some(("HIP_TABLE", "1"))];
    let one = |table: Option<(&str, &str)>| {
        let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(0);
        let mut command = as_sdk(&gpu, client(runtime, "sdk_hip.hip", &[]));
        let finished = run(command.args(words.split(' ')).envs(table)).succeeded();
        assert_eq!(warnings(&finished), [""; 0]);
        finished
    };
    tables.into_iter().take(if runtime.major() == 6 { 2 } else { 1 }).map(one).collect()
}

on_each_runtime! {
    fn arguments_are_read_by_name_in_callbacks_and_in_records(runtime) {
        let expected = [
            "hipMalloc ptr size=4096",
            "hipMemcpyAsync dst sizeBytes=100 kind=1,HostToDevice stream",
            "hipLaunchKernel numBlocks=5x6x7 dimBlocks=2x3x4 sharedMemBytes=128 stream",
        ];
        for finished in ["called_back", "buffered"].iter().flat_map(|it| by_each_route(runtime, it)) {
            assert_eq!(lines(&finished, "call"), expected, "{finished}");
        }
    }

    fn an_id_is_retired_once_after_its_call_and_then_its_kernels(runtime) {
        let launches = count(500, 50_000);
        for finished in by_each_route(runtime, &format!("retired {launches}")) {
            let single = format!("{} call kernel retired", 2 * launches);
            assert_eq!(lines(&finished, "ids"), [&single, "1 kernel kernel kernel retired"]);
        }
    }
}

#[test]
#[ignore = "Triton is slow to fetch: `make test-full` runs this"]
fn proton_counts_tinygrads_kernels_by_name() {
    Runtime::rocm6().iter().for_each(profile_with_proton);
}

fn profile_with_proton(runtime: &Runtime) {
    let packages = ["triton", "tinygrad"].map(|name| checkout().join(".rocm").join(name));
    assert!(packages.iter().all(|it| it.exists()), "run `scripts/install triton tinygrad`");
    let scratch = tempfile::tempdir().unwrap();
    let mut command = as_sdk(&SoftGpu::new().kernel_ns(5000).workgroup_ns(0), "python3");
    command.arg(checkout().join("tests/programs/sdk_proton.py")).arg(scratch.path().join("out"));
    command.env("PYTHONPATH", std::env::join_paths(packages).unwrap()).env("DEV", "HIP");
    command.env("ROCM_PATH", runtime.prefix()).env("LD_LIBRARY_PATH", runtime.lib_dir());
    command.env("TRITON_LIBHIP_PATH", runtime.lib_dir().join("libamdhip64.so"));
    let finished = run(command.env("CACHEDB", scratch.path().join("cache.db"))).succeeded();
    assert_eq!(warnings(&finished), [""; 0]);

    let mut launched = BTreeMap::<_, [u64; 2]>::new();
    for name in lines(&finished, "launched") {
        let [calls, microseconds] = launched.entry(name).or_default();
        (*calls, *microseconds) = (*calls + 1, *microseconds + 5);
    }
    let profile = std::fs::read_to_string(scratch.path().join("out.hatchet")).unwrap();
    let profile: Value = serde_json::from_str(&profile).unwrap();
    let [range] = &profile[0]["children"].as_array().unwrap()[..] else { panic!("{profile}") };
    assert_eq!(range["frame"]["name"], "steps");
    let profiled = range["children"].as_array().unwrap().iter().map(|kernel| {
        let [calls, ns] =
            ["count", "time (ns)"].map(|name| kernel["metrics"][name].as_u64().unwrap());
        (kernel["frame"]["name"].as_str().unwrap(), [calls, (ns + 500) / 1000])
    });
    assert_eq!(profiled.collect::<BTreeMap<_, _>>(), launched);
    let total: u64 = launched.values().map(|[calls, _]| calls).sum();
    assert!(total > 10 && finished.numbers("count") == [total]);
}
