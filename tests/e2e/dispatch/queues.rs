//! What a record says of its kernel, and queues and runtimes that come and go.

use ringtrace_tests::{Finished, Recording, Runtime, SoftGpu, code_object, on_each_runtime, run};
use ringtrace_trace::View;

use super::{Kernel, Queues, assert_same, kernels, record};

/// Runs a scenario whose kernels run one after another, and checks them against the ledger.
fn check(runtime: &Runtime, gpu: SoftGpu, scenario: &str) -> (Recording, Vec<Kernel>, Finished) {
    check_on(Queues::Plain, runtime, gpu, scenario)
}

fn check_on(
    queues: Queues,
    runtime: &Runtime,
    gpu: SoftGpu,
    scenario: &str,
) -> (Recording, Vec<Kernel>, Finished) {
    let gpu = gpu.with_ledger();
    let (recording, finished) =
        record(&gpu, "kernel,hsa", &runtime.program("dispatch_queues.c"), |command| {
            queues
                .set(command)
                .arg(scenario)
                .env("REGISTERS_ELF", code_object("dispatch_registers.hip"))
        });
    let (traced, ledger) = (kernels(&recording), gpu.ledger());
    assert_eq!(traced.len(), ledger.kernels().count());
    for (kernel, truth) in traced.iter().zip(ledger.kernels()) {
        assert_same(kernel, truth);
        assert!(kernel.times.is_some() && kernel.thread == truth.pid, "{kernel:?}");
    }
    (recording, traced, finished)
}

on_each_runtime! {
    fn a_record_has_its_kernels_agent_shape_and_resources(runtime) {
        let gpu = SoftGpu::new().gpus(2).set("HIDE_VRAM", 1).set("DRIFT_PPM", 20_000);
        let (recording, traced, finished) = check(runtime, gpu, "every_field");
        assert_eq!(traced.len(), 3);
        recording.collect(|record| {
            let View::Dispatch(kernel) = record.view() else { return None };
            let (agent, info) = (kernel.agent.unwrap(), kernel.kernel.unwrap());
            assert!(agent.simulated && agent.name == "gfx90a");
            if kernel.name == "uses_registers" {
                assert_eq!((info.vgprs, info.accum_vgprs, info.sgprs), (40, 24, 64));
                return Some(());
            }
            let gpu = u32::from(kernel.name == "uses_scratch");
            assert_eq!(agent.gpu_index, Some(gpu));
            assert_eq!((kernel.grid, kernel.workgroup), ([128, 6, 10], [16, 2, 5]));
            let resources = [kernel.lds_bytes, kernel.scratch_bytes].map(u64::from);
            assert_eq!(finished.numbers(&format!("resources{gpu}")), resources);
            assert!(resources[gpu as usize] >= 1024);
            Some(())
        });
    }

    fn tracing_goes_on_after_a_shutdown_and_without_one(runtime) {
        let (_, traced, finished) = check(runtime, SoftGpu::new(), "restarts");
        let rounds = traced.chunk_by(|a, b| a.queue == b.queue);
        let rounds: Vec<_> = rounds.map(|round| (round[0].name.as_str(), round.len())).collect();
        assert_eq!(rounds, [("alpha", 10), ("beta", 10), ("_Z5gammaPi", 10)], "{finished}");
    }

    fn a_kernel_that_never_ends_hides_no_later_one(runtime) {
        let program = runtime.program("dispatch_queues.c");
        let (recording, _) = Recording::of(&SoftGpu::new(), &[], program, &["one_never_ends"]);
        let report = recording.report();
        assert_eq!(report["records"]["kernel"], 10);
        assert_eq!(report["unfinished"][0]["name"], "soft_gpu_gate");
        assert_eq!(report["unfinished_count"], 1);
    }

    fn places_reserved_by_a_store_or_a_swap_carry_that_call(runtime) {
        let (recording, traced, _) = check(runtime, SoftGpu::new(), "other_ways_to_reserve");
        let calls = recording.collect(|record| {
            let View::Call(call) = record.view() else { return None };
            Some((record.correlation(), call.name.to_owned()))
        });
        let launcher = |kernel: &Kernel| &calls.iter().find(|call| call.0 == kernel.correlation).unwrap().1;
        let expected = ["hsa_queue_store_write_index_screlease", "hsa_queue_cas_write_index_scacq_screl"];
        assert_eq!(traced.iter().map(launcher).collect::<Vec<_>>(), expected.map(|name| [name; 3]).concat());
    }

    fn an_intercept_queue_serves_the_same_programs(runtime) {
        for (scenario, total) in
            [("restarts", 30), ("other_ways_to_reserve", 6), ("settings_and_errors", 1), ("extended_dispatch", 5)]
        {
            assert_eq!(check_on(Queues::Intercept, runtime, SoftGpu::new(), scenario).1.len(), total);
        }
    }

    fn a_queues_settings_and_errors_are_as_they_would_be_untraced(runtime) {
        let program = runtime.program("dispatch_queues.c");
        let untraced = run(SoftGpu::new().command(program).arg("settings_and_errors")).succeeded();
        let (_, traced, finished) = check(runtime, SoftGpu::new(), "settings_and_errors");
        assert_eq!(traced.len(), 1);
        // ROCr 7.2 does not give back the mask that was set, even untraced.
        let mask = if runtime.major() < 7 { vec![0x0f] } else { untraced.numbers("mask") };
        assert_eq!(finished.numbers("mask"), mask);
    }

    fn kernels_in_the_extended_packet_are_timed_with_their_whole_grid(runtime) {
        let (recording, traced, _) = check(runtime, SoftGpu::new(), "extended_dispatch");
        let grids: Vec<_> = traced[1..].iter().map(|kernel| kernel.grid).collect();
        assert_eq!(grids, [[320, 6, 8], [480, 6, 8], [640, 6, 8], [800, 6, 8]]);
        assert_eq!(recording.process().warnings().count(), 0);
    }

    fn an_extended_packet_waits_for_its_dependency_outside_its_measurement(runtime) {
        let program = runtime.program("dispatch_queues.c");
        let (recording, finished) =
            Recording::of(&SoftGpu::new(), &["--pmc", "SQ_WAVES"], program, &["extended_dispatch"]);
        let counters = recording.collect(|record| matches!(record.view(), View::Counter(_)).then_some(()));
        assert_eq!(counters.len(), 5, "{finished}");
    }

    fn a_launch_from_a_descriptor_goes_on_with_a_warning(runtime) {
        let (recording, _, finished) = check(runtime, SoftGpu::new(), "descriptor_dispatch");
        assert!(finished.stderr.contains("a packet of type 0, format 4"), "{finished}");
        assert!(recording.process().warnings().any(|text| text.contains("packet format 4")));
    }

    fn queues_are_left_alone_if_hip_is_to_ring_the_hardware_itself(runtime) {
        let program = runtime.program("dispatch_queues.c");
        for (value, kernels) in [("1", 0), ("0", 6)] {
            let (recording, finished) = record(&SoftGpu::new(), "kernel", &program, |command| {
                command.arg("other_ways_to_reserve").env("DEBUG_CLR_DIRECT_DOORBELL", value)
            });
            assert_eq!(super::kernels(&recording).len(), kernels);
            assert_eq!(finished.stderr.contains("DEBUG_CLR_DIRECT_DOORBELL is set"), kernels == 0);
        }
    }

    fn destroyed_queues_leave_no_queue_or_signal_behind(runtime) {
        let (_, traced, finished) = check(runtime, SoftGpu::new(), "many_short_lived_queues");
        assert_eq!(traced.len(), 300);
        // Debian's runtimes count the signals that are left at their shutdown.
        let leaks = |it: &Finished| it.stderr.lines().find(|line| line.contains("leak")).map(String::from);
        let mut untraced = SoftGpu::new().command(runtime.program("dispatch_queues.c"));
        assert_eq!(leaks(&finished), leaks(&run(untraced.arg("many_short_lived_queues"))));
    }
}

#[test]
fn the_last_shutdown_may_race_with_another_threads_start() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    assert_eq!(check(runtime, SoftGpu::new(), "racing_restarts").1.len(), 20);
}
