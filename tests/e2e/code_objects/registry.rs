//! The registry, through the Rust and C APIs.

use ringtrace_tests::{Runtime, SoftGpu, code_object, count, example, on_each_runtime, run};

use crate::api::{libringtrace, linked};

/// The program checks itself.
fn scenario(runtime: &Runtime, name: &str) {
    let program = linked(runtime, "code_object_registry.c", &[]);
    let mut command = SoftGpu::new().gpus(2).command(program);
    command.arg(name).env("HSA_TOOLS_LIB", libringtrace());
    command.env("OTHER_KERNELS", code_object("other_kernels.hip"));
    run(command.env("LOADS", count(300, 2000).to_string())).succeeded();
}

on_each_runtime! {
    fn callbacks_run_in_order_and_in_reverse_with_valid_handles_and_no_lock(runtime) {
        scenario(runtime, "order");
    }

    fn a_failed_freeze_registers_nothing(runtime) {
        scenario(runtime, "failed_freeze");
    }

    fn a_destroy_waits_for_a_replayed_created(runtime) {
        scenario(runtime, "pinned");
    }

    fn a_new_callback_hears_of_each_executable_once_amid_loads_and_unloads(runtime) {
        scenario(runtime, "racing");
    }

    fn a_copy_outlives_the_buffer_and_other_executables_and_a_held_one_its_own(runtime) {
        scenario(runtime, "copies");
    }

    fn equal_code_objects_on_two_gpus_share_one_copy(runtime) {
        scenario(runtime, "shared_copies");
    }

    fn the_maps_agree_with_the_runtime_by_every_route(runtime) {
        scenario(runtime, "maps");
    }

    fn a_rust_tool_sees_each_load_by_every_route(runtime) {
        let mut command = SoftGpu::new().command(runtime.program("code_object_loads.c"));
        command.arg("routes").env("HSA_TOOLS_LIB", example("ringtrace", "list_code_objects"));
        let output = run(&mut command).succeeded();

        let bytes = code_object("kernels.hip").metadata().unwrap().len();
        let sources = ["memory", "memory", "memory", "memory", "a file"];
        let expected = output.numbers("alpha").into_iter().zip(sources).flat_map(|(at, source)| {
            let change = |change| format!("{change}: {bytes} bytes from {source}");
            [change("Created"), format!("  alpha at {at:#x}"), change("Destroyed")]
        });
        let is_wanted = |line: &&str| line.contains("bytes from") || line.contains("alpha");
        let lines: Vec<_> = output.stderr.lines().filter(is_wanted).collect();
        assert_eq!(lines, expected.collect::<Vec<_>>(), "{output}");
    }
}
