//! `record --pmc`: the values, and how kernels take turns.

use super::{FOUR, PATIENCE, assert_ran_alone, named, record, values};
use ringtrace_tests::{PacketKind, Recording, SoftGpu, count, on_each_runtime, spawn};
use ringtrace_trace::View;
use std::collections::BTreeSet;
use std::process::Stdio;

const WAVES: [&str; 2] = ["--pmc", "SQ_WAVES"];

on_each_runtime! {
    fn values_follow_from_each_kernel_and_derived_ones_from_those(runtime) {
        let gpu = SoftGpu::new().kernel_ns(1000).workgroup_ns(10).set("HIDE_VRAM", 1);
        let list = "SQ_WAVES,tcc_hit,L2_HIT_PERCENT,VALU_PER_WAVE,GRBM_COUNT,SPI_CSN_NUM_THREADGROUPS";
        let (recording, _) = record(runtime, &gpu, &["--pmc", list], &["four"], None);
        let expect = |name, rule: fn(u64) -> u64| {
            let expected = FOUR.map(|(kernel, waves)| (kernel, rule(waves)));
            assert_eq!(values(&recording, name), named(&expected), "{name}");
        };
        expect("SQ_WAVES", |waves| waves);
        expect("SPI_CSN_NUM_THREADGROUPS", |waves| waves);
        expect("TCC_HIT", |waves| 3 * waves);
        expect("L2_HIT_PERCENT", |_| 75);
        expect("VALU_PER_WAVE", |_| 16);
        expect("GRBM_COUNT", |waves| 1000 + 10 * waves);

        let instances = recording.collect(|record| match record.view() {
            View::Counter(it) if it.name == "TCC_HIT" && it.dispatch.name == "beta" => {
                Some(it.instances().map(|(at, value)| format!("{at}:{value}")).collect::<Vec<_>>())
            }
            _ => None,
        });
        let expected = (0..32).map(|at| format!("INSTANCE={at}:{}", if at < 3 { 3 } else { 0 }));
        assert_eq!(instances, [expected.collect::<Vec<_>>()]);

        let kernels = |counters: bool| {
            BTreeSet::from_iter(recording.collect(|record| {
                let kernel = match record.view() {
                    View::Counter(it) if counters => it.dispatch,
                    View::Dispatch(it) if !counters => it,
                    _ => return None,
                };
                let times = kernel.times.unwrap();
                Some((kernel.index, record.correlation(), times.start_ns, times.end_ns))
            }))
        };
        assert_eq!(kernels(true), kernels(false), "a counter has its kernel's identity and times");
    }

    fn rocprofs_qualifiers_pick_an_instance_or_earn_a_note(runtime) {
        let options = ["--pmc", "tcc_hit[0],TCC_HIT_instance5,SQ_WAVES:device=7"];
        let (recording, finished) = record(runtime, &SoftGpu::new(), &options, &["four"], None);
        let counts = |name| values(&recording, name).into_iter().map(|it| it.1).collect::<Vec<_>>();
        // Waves are dealt out among 32 instances, and each makes 3 hits.
        assert_eq!(counts("TCC_HIT_instance0"), [3, 3, 66, 3]);
        assert_eq!(counts("TCC_HIT_instance5"), [3, 0, 66, 0]);
        assert_eq!(values(&recording, "SQ_WAVES"), named(&FOUR));
        assert_eq!(finished.stderr.matches("`:device=` is not followed").count(), 1);
    }

    fn a_shutdown_loses_no_result_and_a_second_runtime_is_not_measured(runtime) {
        for scenario in ["shut_down", "restart"] {
            let (recording, finished) = record(runtime, &SoftGpu::new(), &WAVES, &[scenario], None);
            assert_eq!(values(&recording, "SQ_WAVES"), named(&FOUR));
            assert_eq!(finished.stderr.contains("runtime has shut down"), scenario == "restart");
        }
    }

    fn kernels_are_chosen_by_name_and_by_number(runtime) {
        let chosen = |options: &[&str]| {
            let options = [&WAVES, options].concat();
            let (recording, finished) = record(runtime, &SoftGpu::new(), &options, &["four"], None);
            assert_eq!(recording.report()["records"]["kernel"], 4);
            let values = values(&recording, "SQ_WAVES");
            assert_eq!(finished.stderr.contains("matched no kernel"), values.is_empty());
            values
        };
        assert_eq!(chosen(&["--kernel-regex", r"^gamma\(int\*\)$|eta"]), named(&FOUR[1..3]));
        assert_eq!(chosen(&["--max-kernels", "2"]), named(&FOUR[..2]));
        assert_eq!(chosen(&["--kernel-regex", "^_Z|^b", "--max-kernels", "1"]), named(&FOUR[1..2]));
        assert_eq!(chosen(&["--kernel-regex", "delta"]), []);
    }

    fn counted_kernels_run_alone_and_each_queue_is_enabled_once(runtime) {
        let (gpu, kernels) = (SoftGpu::new().kernel_ns(100_000).with_ledger(), count(300, 6000));
        let options = ["--pmc", "SQ_WAVES", "--kernel-regex", "alpha"];
        let scenario = ["three_queues", &kernels.to_string()];
        let (recording, _) = record(runtime, &gpu, &options, &scenario, None);
        let right = recording.collect(|record| match record.view() {
            View::Counter(it) => Some(it.value == f64::from(it.dispatch.grid[0] / 64)),
            _ => None,
        });
        assert_eq!(right, vec![true; kernels / 2]);
        let ledger = gpu.ledger();
        assert_ran_alone(&ledger, "alpha");
        let queues = BTreeSet::from_iter(ledger.named("alpha").map(|kernel| kernel.queue));
        let commands = ledger.packets.iter().filter(|packet| packet.kind == PacketKind::Pm4);
        let ours = commands.filter(|packet| queues.contains(&packet.queue)).count();
        assert_eq!(ours, 3 * kernels / 2 + 3, "start, read and stop, and an enabler for each queue");
    }

    fn plain_tracing_adds_no_packet_and_makes_no_kernel_wait(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        record(runtime, &gpu, &[], &["pair_across_queues"], None);
        let ledger = gpu.ledger();
        let queues = BTreeSet::from_iter(ledger.named("soft_gpu_gate").map(|kernel| kernel.queue));
        let packets = ledger.packets.iter().filter(|packet| queues.contains(&packet.queue));
        assert_eq!(packets.count(), 5, "the program's three kernels and two barriers");
    }

    fn a_full_queue_behind_a_barrier_holds_up_nobody(runtime) {
        let (recording, _) = record(runtime, &SoftGpu::new(), &WAVES, &["backlog"], None);
        let expected = [("beta", 100)].into_iter().chain((1..=63).map(|waves| ("alpha", waves)));
        assert_eq!(values(&recording, "SQ_WAVES"), named(&expected.collect::<Vec<_>>()));
    }

    fn each_gpu_takes_its_own_turns(runtime) {
        let (recording, _) = record(runtime, &SoftGpu::new().gpus(2), &WAVES, &["two_gpus"], None);
        let mut found = values(&recording, "SQ_WAVES");
        found.sort();
        assert_eq!(found, named(&[("alpha", 6), ("soft_gpu_gate", 5)]));
    }

    fn kernels_that_wait_on_one_another_are_let_run_with_a_warning(runtime) {
        let (gpu, scenario) = (SoftGpu::new(), ["pair_across_queues"]);
        let (recording, finished) = record(runtime, &gpu, &WAVES, &scenario, Some(500));
        assert!(finished.stderr.contains("now run together, and their results are dropped"));
        assert_eq!(values(&recording, "SQ_WAVES"), named(&[("alpha", 9)]));
        assert!(recording.process().warnings().any(|text| text.contains("--kernel-regex")));

        let options = ["--pmc", "SQ_WAVES", "--kernel-regex", "alpha"];
        let (recording, _) = record(runtime, &gpu, &options, &scenario, None);
        assert_eq!(values(&recording, "SQ_WAVES"), named(&[("alpha", 9)]), "the remedy works");
    }

    fn such_kernels_in_one_queue_get_a_warning_too(runtime) {
        let recording = Recording::new();
        let mut command = super::command(runtime, &recording, &SoftGpu::new(), &WAVES);
        command.arg("pair_in_one_queue").env(PATIENCE, "200").stdin(Stdio::piped());
        let mut running = spawn(&mut command);
        running.wait_for_warning("still running in the same queue");
        drop(running.stdin());
        running.finish().succeeded();
    }

    fn destroying_a_queue_waits_for_its_results_but_not_for_ever(runtime) {
        let gpu = SoftGpu::new().kernel_ns(1_000_000);
        let (recording, _) = record(runtime, &gpu, &WAVES, &["destroy_at_once"], None);
        let expected: Vec<_> = (1..=20).map(|waves| ("alpha", waves)).collect();
        assert_eq!(values(&recording, "SQ_WAVES"), named(&expected));

        let (recording, finished) = record(runtime, &gpu, &WAVES, &["destroy_hung"], Some(1000));
        assert!(finished.stderr.contains("destroyed before its measured kernels finished"));
        assert_eq!(values(&recording, "SQ_WAVES"), named(&[("alpha", 9)]));
    }

    fn passes_run_the_program_again_and_trace_it_once(runtime) {
        let scratch = tempfile::tempdir().unwrap();
        let (list, more) = (scratch.path().join("list.txt"), scratch.path().join("more.txt"));
        std::fs::write(&list, "\u{feff}# Mine\r\nPMC: sq_waves, GRBM_COUNT\r\npmc : BUSY LEVEL\r\n").unwrap();
        let definitions = "A = GRBM:3\nB = GRBM:4\nBUSY = A / B\nL = SQ:5\n\
                           LEVEL = select(accumulate(L, HIGH_RES), [DIMENSION_SHADER_ENGINE=[1]])";
        std::fs::write(&more, definitions).unwrap();
        let (list, more) = (list.to_str().unwrap(), more.to_str().unwrap());
        let options = ["-i", list, "--counter-defs", more, "--multi-pass"];
        let (recording, finished) = record(runtime, &SoftGpu::new(), &options, &["four"], None);
        assert_eq!(finished.stdout, "ran\nran\n");
        assert_eq!(values(&recording, "SQ_WAVES"), named(&FOUR));
        assert_eq!(values(&recording, "BUSY"), named(&FOUR.map(|(name, _)| (name, 1))));
        assert_eq!(values(&recording, "LEVEL"), named(&FOUR.map(|(name, waves)| (name, waves / 2))));
        assert_eq!(values(&recording, "GRBM_COUNT").len(), 4);
        assert_eq!(recording.report()["records"]["kernel"], 4);
        let threads = recording.collect(|record| {
            matches!(record.view(), View::Counter(_)).then(|| record.thread())
        });
        assert!(!threads.contains(&0), "every pass knows who launched its kernels: {threads:?}");
    }
}
