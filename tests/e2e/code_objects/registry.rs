//! The registry, through the Rust and C APIs.

use ringtrace_tests::{SoftGpu, code_object, example, on_each_runtime, run};

on_each_runtime! {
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
