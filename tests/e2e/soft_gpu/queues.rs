//! Order, time and the ledger.

use std::collections::HashSet;

use ringtrace_tests::{
    Finished, Packet, PacketKind, Runtime, SoftGpu, count, on_each_runtime, run,
};

fn scenario(runtime: &Runtime, gpu: &SoftGpu, arguments: &[&str]) -> Finished {
    run(gpu.command(runtime.program("soft_gpu_queues.c")).args(arguments)).succeeded()
}

fn ticks(packet: &Packet) -> u64 {
    packet.end.unwrap().tick - packet.start.tick
}

on_each_runtime! {
    fn the_ledger_has_every_kernel_with_its_exact_duration(runtime) {
        let (gpu, kernels) =
            (SoftGpu::new().kernel_ns(0).workgroup_ns(30).with_ledger(), count(20_000, 1_000_000));
        let output = scenario(runtime, &gpu, &["many", &kernels.to_string()]);
        let (tags, queue) = (output.numbers("tags")[0], output.numbers("queue")[0]);
        let ledger = gpu.ledger();
        assert_eq!(ledger.kernels().count(), kernels);
        let mut all_ended = 0;
        for (i, kernel) in (0..).zip(ledger.kernels()) {
            let workgroups = 1 + i % 7;
            assert_eq!((&*kernel.name, kernel.pid, kernel.gpu), ("alpha", output.pid, 0));
            assert_eq!(
                (kernel.hsa_queue_id, kernel.index, kernel.kernarg),
                (queue, i, tags + 16 * i)
            );
            assert_eq!(
                (kernel.grid, kernel.workgroup),
                ([64 * workgroups as u32, 1, 1], [64, 1, 1])
            );
            assert_eq!((kernel.barrier_bit, kernel.signal), (i % 2 == 1, 0));
            assert_eq!(ticks(kernel), 3 * workgroups);
            assert_eq!(kernel.end.unwrap().ns - kernel.start.ns, 30 * workgroups);
            assert!(!kernel.barrier_bit || kernel.start.ns >= all_ended);
            all_ended = all_ended.max(kernel.end.unwrap().ns);
        }
    }

    fn four_producers_keep_a_small_queue_full(runtime) {
        let (gpu, each) =
            (SoftGpu::new().kernel_ns(0).workgroup_ns(0).with_ledger(), count(2_000, 250_000));
        scenario(runtime, &gpu, &["producers", &each.to_string()]);
        let ledger = gpu.ledger();
        let tags: HashSet<_> = ledger.kernels().map(|kernel| kernel.kernarg).collect();
        assert_eq!((tags.len(), ledger.kernels().count()), (4 * each, 4 * each));
        assert!(ledger.kernels().all(|kernel| ticks(kernel) == 1));
    }

    fn the_runtime_converts_ticks_to_the_ledgers_times_at_any_drift(runtime) {
        // 4 x 3 x 5 workgroups make 1,006,000 ns, as the GPU's own clock counts them.
        for (drift_ppm, true_ns) in [(0, 1_006_000), (50_000, 958_095), (-50_000, 1_058_947)] {
            let gpu = SoftGpu::new()
                .kernel_ns(1_000_000)
                .workgroup_ns(100)
                .set("DRIFT_PPM", drift_ppm)
                .with_ledger();
            let output = scenario(runtime, &gpu, &["timed"]);
            let ledger = gpu.ledger();
            let kernel = ledger.named("beta").next().unwrap();
            let (start, end) = (kernel.start, kernel.end.unwrap());
            assert_eq!(output.numbers("signal"), [kernel.signal, start.tick, end.tick]);
            assert_eq!(ticks(kernel), 100_600);
            assert!((end.ns - start.ns).abs_diff(true_ns) <= 1);
            let [before, runtime_start, runtime_end, after] = output.numbers("times")[..] else {
                panic!()
            };
            assert!(before < start.ns && end.ns <= after);
            assert!(
                runtime_start.abs_diff(start.ns) < 100 && runtime_end.abs_diff(end.ns) < 100,
                "{output}{kernel:?}"
            );
        }
    }

    fn a_short_kernel_overtakes_a_long_one_unless_it_has_the_barrier_bit(runtime) {
        let gpu = SoftGpu::new().workgroup_ns(1_000_000).with_ledger();
        scenario(runtime, &gpu, &["overlap"]);
        let ledger = gpu.ledger();
        let [long, short, ordered] = ledger.kernels().collect::<Vec<_>>()[..] else { panic!() };
        assert!(long.start <= short.start && short.end < long.end);
        assert!(long.end <= Some(ordered.start));
    }

    fn a_held_kernel_frees_its_slot_and_ends_when_released(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let opened = scenario(runtime, &gpu, &["held"]).numbers("opened")[0];
        let ledger = gpu.ledger();
        let [held, passing, ordered] = ledger.kernels().collect::<Vec<_>>()[..] else { panic!() };
        assert!(passing.end.unwrap().ns < opened && opened < held.end.unwrap().ns);
        assert!(held.end <= Some(ordered.start));
    }

    fn barrier_packets_wait_for_their_signals_alone(runtime) {
        use PacketKind::{BarrierAnd, BarrierOr, Kernel};
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, &["barriers"]);
        let ledger = gpu.ledger();
        let queue = ledger.kernels().next().unwrap().queue;
        let kinds: Vec<_> =
            ledger.packets.iter().filter(|p| p.queue == queue).map(|p| p.kind).collect();
        assert_eq!(kinds, [Kernel, BarrierAnd, Kernel, BarrierOr, BarrierAnd]);
    }

    fn a_barrier_can_wait_for_a_masked_value(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, &["barrier_value"]);
        assert_eq!(gpu.ledger().packets.last().unwrap().kind, PacketKind::BarrierValue);
    }

    fn an_extended_dispatch_is_a_kernel_that_waits_for_its_dependency(runtime) {
        let gpu = SoftGpu::new().kernel_ns(0).workgroup_ns(10).with_ledger();
        let released = scenario(runtime, &gpu, &["extended"]).numbers("released")[0];
        let ledger = gpu.ledger();
        let [first, second] = ledger.kernels().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!((&*first.name, first.grid, first.workgroup), ("beta", [320, 6, 8], [32, 2, 1]));
        assert_eq!((&*second.name, second.grid), ("alpha", [448, 1, 1]));
        assert_eq!((ticks(first), ticks(second)), (240, 7));
        assert!(released < first.start.ns + 10 && first.end <= Some(second.start));
    }

    fn nothing_runs_before_the_doorbell(runtime) {
        scenario(runtime, &SoftGpu::new(), &["doorbell"]);
    }

    fn a_packet_beyond_the_doorbells_value_is_held_back_and_marked(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let rang = scenario(runtime, &gpu, &["doorbell_too_low"]).numbers("rang")[0];
        let ledger = gpu.ledger();
        let kernels: Vec<_> = ledger.kernels().collect();
        assert_eq!(kernels.iter().map(|it| it.unrung).collect::<Vec<_>>(), [false, false, true]);
        assert!(kernels[2].start.ns > rang + 249_000_000);
    }

    fn the_doorbells_highest_value_counts_even_beyond_the_write_index(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, &["doorbell_too_high"]);
        assert_eq!(gpu.ledger().kernels().map(|it| it.unrung).collect::<Vec<_>>(), [false; 2]);
    }

    fn the_profiling_bit_is_read_at_the_first_packet_and_after_a_remap(runtime) {
        scenario(runtime, &SoftGpu::new(), &["latch"]);
    }

    fn scratch_is_asked_for_and_a_large_grant_handed_back(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, &["scratch"]);
        assert_eq!(
            gpu.ledger().named("uses_scratch").filter(|kernel| kernel.end.is_some()).count(),
            3
        );
    }

    fn an_unknown_packet_reaches_the_queues_error_callback(runtime) {
        const INVALID_PACKET_FORMAT: u64 = 0x1009;
        assert_eq!(
            scenario(runtime, &SoftGpu::new(), &["bad_packet"]).numbers("error"),
            [INVALID_PACKET_FORMAT]
        );
    }

    fn a_reused_address_gets_the_new_kernels_name(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        scenario(runtime, &gpu, &["reload"]);
        let ledger = gpu.ledger();
        let names: Vec<_> = ledger.kernels().map(|kernel| kernel.name.to_string()).collect();
        assert_eq!(names, (0..8).map(|round| format!("alph{round}")).collect::<Vec<_>>());
        let addresses: HashSet<_> = ledger.kernels().map(|kernel| kernel.kernel_object).collect();
        assert!(addresses.len() < names.len(), "no address was reused");
    }
}
