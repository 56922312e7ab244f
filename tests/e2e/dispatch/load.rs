//! Many kernels, many threads and full queues.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ringtrace_tests::{Finished, Packet, Recording, Runtime, SoftGpu, count, on_each_runtime};
use ringtrace_trace::View;

use super::{Kernel, Poller, Queues, assert_same, kernels, record};

/// Each thread's id and its queue's, by the number that it gives its kernels as their height.
fn threads(finished: &Finished) -> HashMap<u32, (u32, u64)> {
    let ids = |number| finished.numbers(&format!("thread {number}"));
    (1..=4).map(|number| (number, (ids(number)[0] as u32, ids(number)[1]))).collect()
}

/// Runs a scenario, and checks every kernel's name, queue, thread and times.
fn agrees_with_the_ledger(
    runtime: &Runtime,
    scenario: &str,
    total: usize,
    kinds: &str,
    (queues, poller): (Queues, Poller),
) -> (Recording, Vec<Kernel>) {
    let gpu = SoftGpu::new().kernel_ns(100).workgroup_ns(50).with_ledger();
    let program = runtime.program("dispatch_load.c");
    let (recording, finished) = record(&gpu, kinds, &program, |command| {
        queues.set(poller.set(command)).args([scenario, &total.to_string()])
    });

    let (traced, ledger, threads) = (kernels(&recording), gpu.ledger(), threads(&finished));
    assert_eq!((traced.len(), ledger.kernels().count()), (total, total), "{scenario}");
    let mut true_queues = BTreeMap::<u32, Vec<&Packet>>::new();
    ledger.kernels().for_each(|packet| true_queues.entry(packet.queue).or_default().push(packet));
    // Both number their queues in the order of their making.
    let queues: Vec<_> = traced.chunk_by(|a, b| a.queue == b.queue).collect();
    assert_eq!(queues.len(), true_queues.len());
    for (queue, true_queue) in queues.iter().zip(true_queues.values()) {
        assert_eq!(queue.len(), true_queue.len());
        for (kernel, truth) in queue.iter().zip(true_queue) {
            assert_same(kernel, truth);
            assert!(kernel.times.is_some(), "untimed: {kernel:?}");
            assert_eq!((kernel.thread, kernel.hsa_queue_id), threads[&truth.grid[1]]);
        }
    }
    let ids: BTreeSet<_> = traced.iter().map(|kernel| kernel.correlation).collect();
    assert!(ids.len() == total && !ids.contains(&0));
    (recording, traced)
}

fn on_four_queues(runtime: &Runtime, scenario: &str, queues: Queues) -> usize {
    let (_, traced) = agrees_with_the_ledger(
        runtime,
        scenario,
        count(20_000, 1_000_000),
        "kernel",
        (queues, Poller::Running),
    );
    traced.iter().filter(|kernel| kernel.signal_moved).count()
}

on_each_runtime! {
    fn kernels_without_a_signal_agree_with_the_ledger(runtime) {
        assert_eq!(on_four_queues(runtime, "no_signal", Queues::Plain), 0);
    }

    fn kernels_with_their_own_signal_agree_with_the_ledger_and_keep_it(runtime) {
        assert_eq!(on_four_queues(runtime, "own_signal", Queues::Plain), 0);
    }

    fn kernels_that_share_a_signal_agree_with_the_ledger(runtime) {
        for queues in [Queues::Plain, Queues::Intercept] {
            assert_eq!(on_four_queues(runtime, "shared_signal", queues), count(20_000, 1_000_000));
        }
    }

    fn on_one_full_queue_each_kernel_has_its_own_thread_and_call(runtime) {
        let total = count(8_000, 200_000);
        for (scenario, setting) in [
            ("full_no_signal", (Queues::Plain, Poller::Running)),
            ("full_shared_signal", (Queues::Plain, Poller::Paused)),
            ("full_shared_signal", (Queues::Intercept, Poller::Paused)),
        ] {
            let (recording, traced) =
                agrees_with_the_ledger(runtime, scenario, total, "kernel,hsa", setting);
            // The call that reserved a packet's place returned that place.
            let reservations = recording.collect(|record| match record.view() {
                View::Call(call) if call.name == "hsa_queue_add_write_index_scacq_screl" => {
                    Some((record.correlation(), (record.thread(), call.result? as u64)))
                }
                _ => None,
            });
            let reservations: HashMap<_, _> = reservations.into_iter().collect();
            for kernel in traced {
                assert_eq!(reservations[&kernel.correlation], (kernel.thread, kernel.index));
            }
        }
    }

    fn a_queue_filled_behind_a_barrier_runs_on_once_that_opens(runtime) {
        for scenario in ["gated_no_signal", "gated_own_signal", "gated_shared_signal"] {
            for setting in [(Queues::Plain, Poller::Paused), (Queues::Intercept, Poller::Running)] {
                agrees_with_the_ledger(runtime, scenario, count(2_000, 40_000), "kernel", setting);
            }
        }
    }

    fn nothing_is_allocated_for_a_call_or_a_kernel(runtime) {
        let total = count(20_000, 500_000);
        let program = runtime.program("dispatch_allocations.c");
        let (recording, finished) = record(&SoftGpu::new().kernel_ns(0), "all", &program, |command| {
            command.arg(total.to_string())
        });
        let records = &recording.report()["records"];
        assert!(records["kernel"].as_u64().unwrap() > total as u64, "{records}");
        assert!(records["hsa"].as_u64().unwrap() > 3 * total as u64, "{records}");
        let [launching, others] = finished.numbers("allocations")[..] else { panic!("{finished}") };
        assert_eq!(launching, 0);
        // Our own threads allocate a little as they start, and for each sample of the clock.
        assert!(others < total as u64 / 20, "{others} allocations for {total} kernels");
    }
}
