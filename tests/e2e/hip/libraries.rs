//! Libraries that we did not write.

use std::collections::HashMap;

use ringtrace_tests::{Recording, Runtime, checkout, run, skip};

use super::{Work, gpu, hip_calls, lines, warnings, work};

/// All kernels but HIP's own, each of which came from a call of `launcher`, one for one.
fn launched_by(recording: &Recording, launcher: &str) -> Vec<Work> {
    assert_eq!(warnings(recording), [""; 0]);
    let kernels = work(recording, |name| !name.is_empty() && !name.starts_with("__amd_rocclr_"));
    let launches = hip_calls(recording).into_iter().filter(|call| call.name == launcher);
    let launches: Vec<_> = launches.map(|call| call.correlation).collect();
    assert_eq!(kernels.iter().map(|kernel| kernel.correlation).collect::<Vec<_>>(), launches);
    kernels
}

#[test]
fn tinygrad_counts_the_same_kernels() {
    let Some(runtime) = Runtime::rocm6() else { return };
    let tinygrad = checkout().join(".rocm/tinygrad");
    if !tinygrad.exists() {
        return skip("tinygrad is not installed: run `make test`");
    }
    let recording = Recording::new();
    let mut command = recording.command(&gpu(), &[], "python3");
    command.arg(checkout().join("tests/programs/tinygrad_steps.py"));
    command.env("PYTHONPATH", tinygrad).env("DEV", "HIP").env("ROCM_PATH", runtime.prefix());
    let finished = run(command.env("CACHEDB", recording.scratch("cache.db"))).succeeded();

    let kernels = launched_by(&recording, "hipModuleLaunchKernel");
    assert_eq!(finished.numbers("count"), [kernels.len() as u64]);
    assert_eq!(kernels.iter().map(|it| &it.name).collect::<Vec<_>>(), lines(&finished, "launched"));
    assert!(kernels.len() > 10 && kernels.iter().all(|kernel| kernel.stream == 1));
}

#[test]
fn rocrand_launches_one_kernel_to_start_and_one_for_each_batch() {
    let Some(runtime) = Runtime::system() else { return };
    if !runtime.lib_dir().join("librocrand.so").exists() {
        return skip("rocRAND is not installed: run `make test`");
    }
    let flags = ["-D__HIP_PLATFORM_AMD__", "-lrocrand", "-lamdhip64"];
    let program = runtime.program_with("rocrand_uniform.cpp", &flags);
    let (recording, _) = Recording::of(&gpu(), &[], program, &[]);

    let mut counts = HashMap::<_, u32>::new();
    for kernel in launched_by(&recording, "hipLaunchKernel") {
        let kinds = ["init_engines_kernel", "generate_kernel"];
        let kind = kinds.into_iter().find(|kind| kernel.name.contains(kind));
        *counts.entry((kind, kernel.stream)).or_default() += 1;
    }
    let expected = [((Some("init_engines_kernel"), 2), 1), ((Some("generate_kernel"), 2), 5)];
    assert_eq!(counts, expected.into());
}
