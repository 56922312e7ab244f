//! Callbacks about calls, work and code objects.

use ringtrace_tests::{Recording, Runtime, SoftGpu, on_each_runtime};

use super::{lines, scenario, warnings};

const PROGRAM: &str = "sdk_callbacks.c";

on_each_runtime! {
    fn calls_show_their_arguments_and_results_unless_paused(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "calls");
        let signal = finished.numbers("signal")[0];
        let expected = [
            &format!("hsa_signal_exchange_relaxed 0:signal={signal} 1:value=-7 -> 41 under 0"),
            "hsa_system_extension_supported 0:extension=1 1:version_major=2 2:version_minor=3 \
             3:result=0x0 -> 4097 under 0",
            "roctxRangePushA 0:message=outer -> 0 under 8",
            "roctxRangePop -> 1 under 8",
            "roctxNameHipDevice 0:name=(null) 1:device_id=-1 -> 0 under 8",
        ];
        assert_eq!(lines(&finished, "call"), expected);
        assert_eq!(warnings(&finished), [""; 0]);
    }

    fn work_shows_each_of_its_phases_by_the_exit(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "work");
        let mut phases = lines(&finished, "work");
        phases.sort_by_key(|line| &line[..10]);
        let expected = [
            "KERNEL_DISPATCH_ENQUEUE phase 1 step 0 size 128 untimed",
            "KERNEL_DISPATCH_ENQUEUE phase 2 step 1 size 128 untimed",
            "KERNEL_DISPATCH_COMPLETE phase 0 step 2 size 128 timed",
            "MEMORY_ALLOCATION_ALLOCATE phase 1 step 0 size 500 untimed",
            "MEMORY_ALLOCATION_ALLOCATE phase 2 step 1 size 500 timed",
            "MEMORY_COPY_DEVICE_TO_HOST phase 1 step 0 size 300 untimed",
            "MEMORY_COPY_DEVICE_TO_HOST phase 2 step 1 size 300 timed",
        ];
        assert_eq!(phases, expected);
    }

    fn each_load_has_its_own_kernels_and_its_unload(runtime) {
        let finished = scenario(runtime, &SoftGpu::new().gpus(2), PROGRAM, "code");
        let expected = [
            "load 1 on 2 after 0 kernels",
            "load uses_lds.kd of 1 with 1024",
            "load 2 on 3 after 0 kernels",
            "load uses_lds.kd of 2 with 1024",
            "unload 1 on 2 after 2 kernels",
            "unload uses_lds.kd of 1 with 1024",
            "unload 2 on 3 after 2 kernels",
            "unload uses_lds.kd of 2 with 1024",
        ];
        assert_eq!(lines(&finished, "code"), expected);
    }

    fn the_attach_functions_follow_executables_and_keep_their_bytes(runtime) {
        let finished = scenario(runtime, &SoftGpu::new(), PROGRAM, "attach");
        let expected = [
            "older phase 0 of 0",
            "newer phase 0 of 0",
            "older phase 0 of 1",
            "newer phase 0 of 1",
            "visits 0",
            "visits 1",
            "newer phase 1 of 0",
            "older phase 1 of 0",
        ];
        assert_eq!(lines(&finished, "attach"), expected);
    }
}

#[test]
fn rccls_calls_reach_callbacks_and_buffers() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let scratch = Recording::new();
    let library = crate::jobs::imitation(&runtime, &scratch, &[]);
    let finished = scenario(&runtime, &SoftGpu::new(), "sdk_rccl.c", library.to_str().unwrap());
    let expected = [
        "ncclCommInitRank 3 of 4 in the job",
        "ncclAllReduce of 256, type 7, on 0x50 -> 0",
        "ncclAllReduce of 1, type -1, on 0x60 -> 4",
    ];
    assert_eq!(lines(&finished, "call"), expected);
    assert_eq!(lines(&finished, "record"), ["ncclCommInitRank", "ncclAllReduce", "ncclAllReduce"]);
}
