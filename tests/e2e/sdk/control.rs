//! Finding clients, their lives, and what they can ask without tracing anything.

use ringtrace_tests::{Runtime, SoftGpu, on_each_runtime, ringtrace, run};

use super::{as_sdk, client, lines, scenario, warnings};

const PROGRAM: &str = "sdk_control.c";

on_each_runtime! {
    fn clients_are_found_initialised_and_finalised_once_each(runtime) {
        let [listed, shy, preloaded, behind] = ["listed", "shy", "preloaded", "behind"].map(|name| {
            let tool = client(runtime, "sdk_tool.c", &["-shared", &format!("-DNAME=\"{name}\"")]);
            tool.display().to_string()
        });
        let program = client(runtime, PROGRAM, &[]);
        let mut command = as_sdk(&SoftGpu::new(), "sh");
        let script = format!(r#"LD_PRELOAD="$LD_PRELOAD {preloaded} {behind}" exec "$0" work"#);
        command.args(["-c", &script]).arg(program);
        command.env("ROCP_TOOL_LIBRARIES", format!("{listed}:absent.so:{shy}::libm.so.6:{listed}"));
        let finished = run(&mut command).succeeded();

        let all = ["listed", "shy", "preloaded", "behind"].into_iter().zip(0..);
        let mut expected: Vec<_> =
            all.map(|(name, place)| format!("{name} configured with priority {place}")).collect();
        for event in ["initialised in stage -1", "finalised in stage -1 with 3 kernels"] {
            expected.extend(["listed", "preloaded", "behind"].map(|name| format!("{name} {event}")));
        }
        assert_eq!(lines(&finished, "client"), expected);
        let [absent, no_client] = warnings(&finished)[..] else { panic!("{finished}") };
        assert!(absent.starts_with("the tool absent.so is left out: absent.so: cannot open"));
        assert!(no_client.contains("libm.so.6 is left out: it defines no rocprofiler_configure"));
    }
}

#[test]
fn statuses_are_the_sdks_and_what_is_missing_is_named_once() {
    let Some(runtime) = Runtime::system() else { return };
    let finished = scenario(&runtime, &SoftGpu::new(), PROGRAM, "statuses");
    let named = warnings(&finished).into_iter().map(|it| it.split(" is not implemented").next());
    let expected = [
        "kind 77 of ROCPROFILER_BUFFER_TRACING_*",
        "ROCPROFILER_BUFFER_TRACING_OMPT",
        "ROCPROFILER_CALLBACK_TRACING_OMPT",
        "ROCPROFILER_CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER",
        "rocprofiler_configure_pc_sampling_service",
    ];
    assert_eq!(named.flatten().collect::<Vec<_>>(), expected);
    assert_eq!(lines(&finished, "thread"), ["1", "1"], "before and after its one thread");
    let status = "ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED: configuration is locked";
    assert!(lines(&finished, "status")[0].starts_with(status));
}

#[test]
fn kinds_and_operations_have_the_sdks_names_and_numbers() {
    let Some(runtime) = Runtime::system() else { return };
    let finished = scenario(&runtime, &SoftGpu::new(), PROGRAM, "names");
    let expected = [
        "1 HSA_CORE_API 125 hsa_executable_iterate_program_symbols",
        "2 HSA_AMD_EXT_API 93 hsa_amd_signal_create_v2",
        "3 HSA_IMAGE_EXT_API 14 hsa_ext_sampler_create_v2",
        "4 HSA_FINALIZE_EXT_API 6 hsa_ext_program_finalize",
        "5 HIP_RUNTIME_API 517 hipKernelGetFunction",
        "6 HIP_COMPILER_API 9 __hipUnregisterFatBinary",
        "7 MARKER_CORE_API 6 roctxGetThreadId",
        "8 MARKER_CONTROL_API 2 roctxProfilerResume",
        "9 MARKER_NAME_API 4 roctxNameHipStream",
        "10 MEMORY_COPY 5 MEMORY_COPY_DEVICE_TO_DEVICE",
        "11 KERNEL_DISPATCH 3 KERNEL_DISPATCH_COMPLETE",
        "12 SCRATCH_MEMORY 4 SCRATCH_MEMORY_ASYNC_RECLAIM",
        "14 RCCL_API 43 ncclAlltoAllv",
        "16 MEMORY_ALLOCATION 5 MEMORY_ALLOCATION_VMEM_FREE",
        "21 HIP_RUNTIME_API_EXT 517 hipKernelGetFunction",
        "22 HIP_COMPILER_API_EXT 9 __hipUnregisterFatBinary",
        "29 KFD_PAGE_MIGRATE 4 ROCPROFILER_KFD_PAGE_MIGRATE_TTM_EVICTION",
        "32 MARKER_CORE_RANGE_API 4 roctxGetThreadId",
    ];
    assert_eq!(lines(&finished, "kind"), expected);
    assert_eq!(warnings(&finished), [""; 0]);
}

#[test]
fn agents_are_known_before_any_runtime_is_up() {
    let Some(runtime) = Runtime::system() else { return };
    let mut command = as_sdk(&SoftGpu::new().gpus(2), client(&runtime, PROGRAM, &[]));
    let finished = run(command.arg("agents").env("HIP_VISIBLE_DEVICES", "1")).succeeded();
    let expected = [
        "1 type 1 node 0 place 0 seen 15 CPU",
        "2 type 2 node 1 place 0 seen 1 AMD gfx90a 8 of 64",
        "3 type 2 node 2 place 1 seen 15 AMD gfx90a 8 of 64",
    ];
    assert_eq!(lines(&finished, "agent"), expected);
}

#[test]
fn the_command_becomes_the_program_and_keeps_its_search_path() {
    let mut command = as_sdk(&SoftGpu::new(), "sh");
    command.args(["-c", r#"echo "pid $$"; echo "path ${LD_LIBRARY_PATH#*:}"; exit 7"#]);
    let finished = run(command.env("LD_LIBRARY_PATH", "/one:/two"));
    assert_eq!((finished.status.code(), finished.stderr.as_str()), (Some(7), ""));
    assert_eq!(finished.numbers("pid"), [u64::from(finished.pid)]);
    assert_eq!(lines(&finished, "path"), ["/one:/two"]);

    let absent = run(&mut as_sdk(&SoftGpu::new(), "no-such-program"));
    assert_eq!(absent.status.code(), Some(127));
    assert!(absent.stderr.contains("cannot run no-such-program: not found"));
    let unasked = run(ringtrace().args(["run", "--", "true"]));
    assert!(unasked.status.code() == Some(2) && unasked.stderr.contains("--as-sdk"));
}
