//! Copies move real bytes, and what is not mapped faults.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use ringtrace_tests::{PacketKind, Runtime, SoftGpu, on_each_runtime, run};

fn scenario(runtime: &Runtime, gpu: &SoftGpu, name: &str) -> Command {
    let mut command = gpu.command(runtime.program("soft_gpu_memory.c"));
    command.arg(name);
    command
}

on_each_runtime! {
    fn bytes_survive_a_round_trip_by_either_engine(runtime) {
        for (sdma, hide_vram) in [("1", 0), ("0", 0), ("1", 1)] {
            let gpu = SoftGpu::new().gpus(2).set("HIDE_VRAM", hide_vram).with_ledger();
            let output = run(scenario(runtime, &gpu, "round_trip").env("HSA_ENABLE_SDMA", sdma));
            let b = output.succeeded().numbers("b")[0];
            let ledger = gpu.ledger();
            assert_eq!(ledger.copies().any(|copy| copy.kind == PacketKind::Sdma), sdma == "1");
            let at = |address| ledger.copies().find(|copy| copy.destination == address).unwrap();
            assert_eq!((at(b + 1).bytes, at(b + 400_000).bytes), (70_001, 4004));
            let by_second_gpu = ledger.copies().filter(|copy| copy.gpu == 1);
            assert_eq!(by_second_gpu.map(|copy| copy.bytes).sum::<u64>(), 2 * (5 << 20));
        }
    }

    fn locked_host_memory_is_reached_at_its_gpu_address(runtime) {
        run(&mut scenario(runtime, &SoftGpu::new(), "locked")).succeeded();
    }

    fn a_copy_waits_for_its_dependency_and_is_timed(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let times = run(&mut scenario(runtime, &gpu, "timed_copy")).succeeded().numbers("times");
        let ledger = gpu.ledger();
        let copy = ledger.copies().find(|copy| copy.bytes == 123_456).unwrap();
        let order = [times[0], times[1], copy.start.ns, copy.end.unwrap().ns, times[2]];
        // The runtime's conversion rounds to ticks.
        assert!(order.is_sorted_by(|earlier, later| *earlier <= later + 50), "{order:?}");
    }

    fn virtual_memory_keeps_its_bytes_wherever_it_is_mapped_and_faults_elsewhere(runtime) {
        if runtime.major() < 6 {
            return ringtrace_tests::say_skipped("the API came with ROCm 6");
        }
        let program = runtime.program("soft_gpu_virtual.c");
        let scenario = |name| run(SoftGpu::new().gpus(2).command(&program).arg(name));
        scenario("remapped").succeeded();
        scenario("released").succeeded();
        for (name, gpu) in [("unmapped", 0), ("without_access", 1)] {
            let output = scenario(name);
            let message = format!("{:#x} is not mapped to GPU {gpu}", output.numbers("range")[0]);
            assert!(!output.status.success() && output.stderr.contains(&message), "{output}");
        }
    }

    fn hidden_vram_is_out_of_the_hosts_reach(runtime) {
        run(&mut scenario(runtime, &SoftGpu::new(), "touch_vram")).succeeded();
        let output = run(&mut scenario(runtime, &SoftGpu::new().set("HIDE_VRAM", 1), "touch_vram"));
        assert_eq!(output.status.signal(), Some(libc::SIGSEGV), "{output}");
    }

    fn what_is_not_mapped_to_the_gpu_faults(runtime) {
        for (name, purpose) in [
            ("kernarg_on_the_heap", "a kernel's arguments"),
            ("kernarg_of_another_gpu", "a kernel's arguments"),
            ("code_of_another_gpu", "a kernel's code"),
            ("signal_on_the_heap", "a completion signal"),
            ("vram_of_another_gpu", "a kernel's data"),
            ("ring_on_the_heap", "a queue's ring"),
            ("copy_from_the_heap", "the data of a copy or fill"),
        ] {
            let output = run(&mut scenario(runtime, &SoftGpu::new().gpus(2), name)).succeeded();
            let address = output.numbers("expected")[0];
            assert_eq!(output.numbers("fault"), [address]);
            let message = format!("page fault: {purpose} at {address:#x} is not mapped to GPU 1");
            assert!(output.stderr.contains(&message), "{output}");
        }
    }
}
