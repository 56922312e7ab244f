//! Programs as people run them, traced with `record`'s defaults and compared with the ledger.
//! All but the demo need gigabytes of libraries, so only `make test-full` runs them.

mod agreement;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, checkout, run, skip, spawn};

use agreement::Agreed;

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// These programs compile or unpack their kernels as they start.
const TIMEOUT: Duration = Duration::from_secs(900);

/// What `scripts/install NAME` made. If that is missing, it skips.
pub(crate) fn installed(name: &str) -> Option<PathBuf> {
    let folder = checkout().join(".rocm").join(name);
    if !folder.join("installed").exists() {
        skip(&format!("nothing is in {folder:?}: run `scripts/install {name}`"));
        return None;
    }
    Some(folder.canonicalize().unwrap())
}

fn source(name: &str) -> PathBuf {
    checkout().join("tests/programs/frameworks").join(name)
}

/// Records a program, whose trace must agree with the ledger.
fn trace(
    gpu: SoftGpu,
    program: &Path,
    prepare: impl FnOnce(&mut Command) -> &mut Command,
) -> (Agreed, Finished) {
    let (gpu, recording) = (gpu.with_ledger(), Recording::new());
    let running = spawn(prepare(&mut recording.command(&gpu, &[], program)));
    let finished = running.finish_within(TIMEOUT).succeeded();
    let agreed = Agreed::check(&recording, &gpu.ledger());
    println!("{} kernels and {} copies", agreed.kernels.len(), agreed.copied_bytes.len());
    (agreed, finished)
}

#[test]
fn the_demo() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let demo = runtime.program(checkout().join("examples/hip-demo/heat.hip"));
    let (agreed, _) = trace(SoftGpu::new(), &demo, |command| command);
    assert_eq!(["heat_edge", "diffuse"].map(|name| agreed.launches(name)), [200, 200]);
    assert_eq!(agreed.copies_of(4 * 128 * 128), 10);
    assert_eq!(agreed.unrung, 0, "with one thread, a ring covers every packet");
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn a_jax_training_loop() {
    let Some(frameworks) = installed("frameworks") else { return };
    let (agreed, finished) = trace(SoftGpu::new(), &frameworks.join("python3"), |command| {
        // The tuner compares the results of kernels, which here compute nothing.
        command.arg(source("jax_training.py")).env("XLA_FLAGS", "--xla_gpu_autotune_level=0")
    });
    let steps = finished.numbers("steps")[0] as usize;
    assert!(agreed.launches("fusion") >= steps, "{:?}", agreed.kernels);
    assert_eq!(agreed.copies_of(4 * 384 * 128), steps);
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn jaxs_own_profiler_names_each_kernels_module_and_stream() {
    let Some(frameworks) = installed("frameworks") else { return };
    let gpu = SoftGpu::new().with_ledger();
    let profile = tempfile::tempdir().unwrap();
    let mut command = crate::sdk::as_sdk(&gpu, frameworks.join("python3"));
    command.arg(source("jax_profile.py")).arg(profile.path());
    let finished = spawn(&mut command).finish_within(TIMEOUT).succeeded();
    assert!(!finished.stderr.contains("ringtrace: "), "{finished}");

    let mut profiled = BTreeMap::<_, usize>::new();
    let mut streams = BTreeSet::new();
    for line in crate::sdk::lines(&finished, "kernel") {
        let [name, module, "Stream", stream] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{finished}")
        };
        streams.insert(format!("Stream {stream}"));
        *profiled.entry((module, name)).or_default() += 1;
    }
    // JAX computes on one stream and uploads on another. Its profiler numbers them anew.
    let uploads = crate::sdk::lines(&finished, "upload");
    assert_eq!((streams.len(), uploads.len()), (1, 10), "{finished}");
    assert!(uploads.iter().all(|&stream| !streams.contains(stream)), "{finished}");
    let modules: BTreeSet<_> = profiled.keys().map(|(module, _)| *module).collect();
    assert_eq!(modules, ["jit_squash", "jit_total"].into(), "{finished}");
    for ((_, name), count) in profiled {
        // The SDK's names are those of the kernels' descriptors.
        let name = name.trim_end_matches(".kd");
        assert_eq!(count, 10, "{name}");
        // One step comes before the profile, and XLA also runs some kernels as it compiles them.
        assert!(gpu.ledger().named(name).count() > 10, "{name}");
    }
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn jax_trains_while_recording_is_switched_10_000_times() {
    let Some(frameworks) = installed("frameworks") else { return };
    let (gpu, recording) = (SoftGpu::new().with_ledger(), Recording::new());
    let mut command = recording.command(&gpu, &[], frameworks.join("python3"));
    command.arg(source("jax_training.py")).arg("10000");
    let running = spawn(command.env("XLA_FLAGS", "--xla_gpu_autotune_level=0"));
    let finished = running.finish_within(TIMEOUT).succeeded();
    let report = recording.report();
    let losses = [&report["unfinished_count"], &report["untimed"], &report["dropped"]];
    assert_eq!(losses, [0; 3], "{finished}");

    let ledger = gpu.ledger();
    let ran = ledger.kernels().count();
    let traced = crate::dispatch::assert_each_kernel_ran(&recording, &ledger);
    println!("{traced} of {ran} kernels, in {} steps", finished.numbers("steps")[0]);
    assert!(ran / 20 < traced && traced < ran - ran / 20, "{traced} of {ran} kernels");
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn a_cupy_training_loop() {
    let Some(frameworks) = installed("frameworks") else { return };
    let (agreed, finished) = trace(SoftGpu::new(), &frameworks.join("python3"), |command| {
        command.arg(source("cupy_training.py"));
        // Its accelerators would compile with hipcc, which is slow.
        command.env("CUPY_CACHE_IN_MEMORY", "1").env("CUPY_ACCELERATORS", "")
    });
    let steps = finished.numbers("steps")[0] as usize;
    assert_eq!(agreed.launches("cupy_subtract"), 1 + steps);
    assert_eq!(agreed.launches("cupy_square"), steps);
    assert_eq!(agreed.copies_of(4 * 2048 * 256), steps + 1);
}

/// Its sockets stay on loopback, and the software GPU shares no memory between processes.
fn keep_rccl_local(command: &mut Command) -> &mut Command {
    command.env("NCCL_SOCKET_IFNAME", "=lo").env_remove("NCCL_COMM_ID");
    command.env("NCCL_IB_DISABLE", "1").env("NCCL_RAS_ENABLE", "0").env("NCCL_P2P_DISABLE", "1")
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn rccl_in_a_local_scope_has_exact_records_and_keeps_its_plugin() {
    let Some((runtime, frameworks)) = Runtime::rocm7().zip(installed("frameworks")) else { return };
    let (gpu, recording) = (SoftGpu::new().gpus(2), Recording::new());
    let library = frameworks.join(LIBRARIES).join("librccl.so.1");
    let mut command = crate::jobs::job(&runtime, &recording, &gpu, ("tour", 2), &library);
    let plugin = runtime.program_with(source("rccl_plugin.c"), &["-shared"]);
    command.env("NCCL_PROFILER_PLUGIN", plugin).env("LD_LIBRARY_PATH", frameworks.join(LIBRARIES));
    let finished = spawn(keep_rccl_local(&mut command)).finish_within(TIMEOUT).succeeded();
    assert!(finished.stdout.contains("plugin saw a collective"), "{finished}");
    crate::jobs::assert_tour(&recording);
}

#[test]
#[ignore = "needs `scripts/install frameworks`"]
fn two_ranks_of_rccl() {
    let Some((runtime, frameworks)) = Runtime::rocm7().zip(installed("frameworks")) else { return };
    let [headers, libraries] = ["usr/include", LIBRARIES].map(|part| frameworks.join(part));
    let flags = [
        "-D__HIP_PLATFORM_AMD__",
        &format!("-I{}", headers.display()),
        &format!("-L{}", libraries.display()),
        &format!("-Wl,-rpath,{}", libraries.display()),
        "-lrccl",
        "-lamdhip64",
    ];
    let program = runtime.program_with(source("rccl_ranks.cpp"), &flags);
    let (agreed, _) = trace(SoftGpu::new().gpus(2), &program, keep_rccl_local);
    assert_eq!(agreed.processes, 2);
    // Two ranks take ten steps, each with two collectives.
    assert_eq!(agreed.launches("nccl"), 40, "{:?}", agreed.kernels);
    assert_eq!(agreed.copies_of(4 << 20), 20);
}

#[test]
#[ignore = "needs `scripts/install llama`"]
fn llama_cpp_on_hip_6_4() {
    let Some(llama) = installed("llama") else { return };
    let model = tempfile::NamedTempFile::new().unwrap();
    run(Command::new("python3").arg(source("llama_model.py")).arg(model.path())).succeeded();
    let (agreed, finished) = trace(SoftGpu::new(), &llama.join("usr/bin/llama-bench"), |command| {
        // It looks for its back ends in /usr, and then in the current folder.
        command.current_dir(llama.join(LIBRARIES).join("ggml/backends0"));
        command.arg("-m").arg(model.path()).args(["-p", "32", "-n", "16", "-r", "1", "-t", "1"])
    });
    assert!(finished.stdout.contains("ROCm"), "{finished}");
    // Each of three layers has two norms, for each token.
    assert!(agreed.launches("rms_norm") >= 3 * 2 * 16, "{:?}", agreed.kernels);
    assert!(agreed.copies_of(4 * 512) >= 16, "each token's logits are fetched");
}
