//! Unmodified HIP on the software GPU.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use ringtrace_tests::{
    Finished, PacketKind, Recording, Runtime, SoftGpu, checkout, code_object, on_each_runtime, run,
};
use ringtrace_trace::View;

fn scenario(runtime: &Runtime, gpu: &SoftGpu, name: &str) -> Finished {
    let mut command = gpu.command(runtime.program("soft_gpu_hip.hip"));
    // HIP 7 would otherwise outlive a fault, and report it from the next call.
    command.env("HIP_SKIP_ABORT_ON_GPU_ERROR", "0");
    run(command.arg(name).env("KERNELS_PATH", code_object("kernels.hip")))
}

#[test]
fn a_gfx942_runs_a_program_that_was_built_for_it() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let object = Path::new(env!("CARGO_TARGET_TMPDIR")).join("soft_gpu_hip_gfx942.o");
    let mut hipcc = Command::new(runtime.hipcc());
    hipcc.args(["--offload-arch=gfx942", "-c", "-fPIC", "-o"]).arg(&object);
    run(hipcc.arg(checkout().join("tests/programs/soft_gpu_hip.hip"))).succeeded();
    let program = runtime.program_with(object, &["-lamdhip64"]);
    let gpu = SoftGpu::new().set("ARCH", "gfx942").with_ledger();
    for name in ["linear", "rectangles", "streams", "pool"] {
        run(gpu.command(&program).arg(name)).succeeded();
    }
    assert_eq!(gpu.ledger().named("spill").count(), 1);

    let (recording, _) = Recording::of(&gpu, &["--pmc", "SQ_WAVES"], program, &["graph"]);
    let waves = recording.collect(|record| match record.view() {
        View::Counter(it) if it.dispatch.name == "step" => Some(it.value as u64),
        _ => None,
    });
    assert_eq!(waves.iter().sum::<u64>(), 3 * (1 + 2 + 3 + 4 + 5));
}

on_each_runtime! {
    fn copies_and_fills_are_right_at_every_size_and_alignment(runtime) {
        for hide_vram in [0, 1] {
            scenario(runtime, &SoftGpu::new().set("HIDE_VRAM", hide_vram), "linear").succeeded();
        }
    }

    fn rectangular_copies_and_fills_are_right(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, "rectangles").succeeded();
        let ledger = gpu.ledger();
        for kernel in ["copyBufferRect", "copyBufferRectAligned", "fillBufferAligned2D"] {
            assert!(ledger.named(&format!("__amd_rocclr_{kernel}")).next().is_some(), "{kernel}");
        }
        assert!(
            ledger.copies().any(|copy| copy.kind == PacketKind::Sdma && copy.bytes == 256 * 37)
        );
    }

    fn an_event_times_one_stream_and_orders_another(runtime) {
        let gpu = SoftGpu::new().workgroup_ns(1_000_000).with_ledger();
        let elapsed_us = scenario(runtime, &gpu, "streams").succeeded().numbers("elapsed_us")[0];
        assert!(elapsed_us >= 20_000, "{elapsed_us}");
        let ledger = gpu.ledger();
        let [step, spill] = ["step", "spill"].map(|name| ledger.named(name).next().unwrap());
        assert_eq!((step.grid, step.workgroup), ([1280, 2, 1], [128, 1, 1]));
        assert!(step.queue != spill.queue && step.end.unwrap() <= spill.start);
    }

    fn the_demo_program_launches_its_kernels_and_copies(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let demo = runtime.program(checkout().join("examples/hip-demo/heat.hip"));
        run(&mut gpu.command(demo)).succeeded();
        let ledger = gpu.ledger();
        let launches = |name| ledger.kernels().filter(|kernel| kernel.name.contains(name)).count();
        assert_eq!(
            ["heat_edge", "diffuse", "shrink", "total_heat"].map(launches),
            [200, 200, 10, 1]
        );
        let snapshots =
            ledger.copies().filter(|copy| copy.source != 0 && copy.bytes == 4 * 128 * 128);
        assert_eq!(snapshots.count(), 10);
    }

    fn a_graph_replays_its_kernels_in_order(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, "graph").succeeded();
        let grids: Vec<_> = gpu.ledger().named("step").map(|kernel| kernel.grid[0]).collect();
        assert_eq!(grids, [64, 128, 192, 256, 320].repeat(3));
    }

    fn a_stream_waits_for_a_value_and_writes_one(runtime) {
        scenario(runtime, &SoftGpu::new(), "stream_values").succeeded();
    }

    fn memory_from_a_streams_pool_holds_its_bytes(runtime) {
        scenario(runtime, &SoftGpu::new(), "pool").succeeded();
    }

    fn a_cooperative_launch_runs_in_order_on_a_queue_of_its_own(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, "cooperative").succeeded();
        let ledger = gpu.ledger();
        let [before, it, after] = ledger.named("step").collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!([before, it, after].map(|kernel| kernel.grid[0]), [64, 128, 192]);
        assert!(before.queue == after.queue && it.queue != before.queue);
        assert!(before.end <= Some(it.start) && it.end <= Some(after.start));
    }

    fn a_held_kernel_that_faults_aborts_the_program_unfinished(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let output = scenario(runtime, &gpu, "fault");
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output}");
        assert!(output.stderr.contains("Memory access fault by GPU node-1"), "{output}");
        assert!(output.stderr.contains("on address 0xdead000"), "{output}");
        let ends: Vec<_> = gpu.ledger().named("soft_gpu_gate").map(|held| held.end).collect();
        assert_eq!(ends, [None]);
    }
}
