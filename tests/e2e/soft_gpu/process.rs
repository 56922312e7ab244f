//! Settings, processes and the driver's own descriptors.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use ringtrace_tests::{Runtime, SoftGpu, on_each_runtime, run, spawn};

fn scenario(runtime: &Runtime, gpu: &SoftGpu, name: &str) -> Command {
    let mut command = gpu.command(runtime.program("soft_gpu_process.c"));
    command.arg(name);
    command
}

on_each_runtime! {
    fn a_process_that_opens_no_gpu_is_left_alone(runtime) {
        let folder = tempfile::tempdir().unwrap();
        let gpu = SoftGpu::new().set("LEDGER", folder.path().display()).set("COUNT", "nonsense");
        let with = run(&mut scenario(runtime, &gpu, "idle")).succeeded();
        let without = run(scenario(runtime, &gpu, "idle").env_remove("LD_PRELOAD")).succeeded();
        assert_eq!((with.numbers("threads"), &*with.stderr), (vec![1], ""));
        assert_eq!(with.stdout, without.stdout);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    fn eight_gpus_have_our_name_and_their_own_epochs(runtime) {
        let gpu = SoftGpu::new().gpus(8).set("CPU", 0).with_ledger();
        let output = run(&mut scenario(runtime, &gpu, "every_gpu")).succeeded();
        assert_eq!(output.stdout, "ringtrace soft-gpu (gfx90a)\n".repeat(8));
        let ledger = gpu.ledger();
        let on = |gpu| ledger.kernels().filter(move |kernel| kernel.gpu == gpu);
        assert_eq!((0..8).map(|gpu| on(gpu).count()).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 6, 7, 8]);
        let mut epochs: Vec<_> = ledger.kernels().map(|k| k.start.tick - k.start.ns / 10).collect();
        epochs.dedup();
        assert_eq!(epochs.len(), 8);
    }

    fn the_topology_can_be_walked_with_stat_and_lists_its_links(runtime) {
        for root in ["/sys/class/kfd/kfd/topology", "/sys/devices/virtual/kfd/kfd/topology"] {
            let mut walk = SoftGpu::new().gpus(2).command(runtime.program_with("soft_gpu_topology.cpp", &["-std=c++17"]));
            let paths = run(walk.arg(root)).succeeded().stdout;
            let ending = |end| paths.lines().filter(|path| path.ends_with(end)).collect::<Vec<_>>();
            assert_eq!(ending("gpu_id"), ["nodes/0/gpu_id", "nodes/1/gpu_id", "nodes/2/gpu_id"]);
            let mut links = ending("/properties");
            links.retain(|path| path.contains("links"));
            let expected = [(0, 0), (0, 1), (1, 0), (2, 0)];
            assert_eq!(links, expected.map(|(node, n)| format!("nodes/{node}/io_links/{n}/properties")));
        }
    }

    fn a_bad_setting_is_named_once_and_leaves_no_gpu(runtime) {
        for (name, value, remedy) in [
            ("COUNT", "9", "a whole number from 1 to 8"),
            ("ARCH", "gfx1100", "gfx90a or gfx942"),
            ("KERNEL_NS", "2us", "a whole number from 0 to 3600000000000"),
            ("LEDGER", "/dev/null/ledger", "a folder that you can write to"),
        ] {
            let output = run(&mut scenario(runtime, &SoftGpu::new().set(name, value), "every_gpu"));
            let message = format!("RINGTRACE_SOFT_GPU_{name} is {value:?}: set it to {remedy}");
            assert_eq!(output.stderr.matches(&message).count(), 1, "{output}");
            assert!(output.stderr.contains("failed: hsa_init()"), "{output}");
        }
    }

    fn a_soft_limit_on_file_sizes_is_no_obstacle_and_a_hard_one_is_named(runtime) {
        let limited = |flag| {
            let mut shell = SoftGpu::new().command("sh");
            shell.args(["-c", "ulimit $1 -f 1000 && exec \"$0\" every_gpu"]);
            run(shell.arg(runtime.program("soft_gpu_process.c")).arg(flag))
        };
        limited("-S").succeeded();
        let output = limited("");
        assert!(output.status.code() == Some(1) && output.stderr.contains("ulimit -S"), "{output}");
    }

    fn the_runtime_restarts_with_and_without_interrupts(runtime) {
        for interrupts in ["1", "0"] {
            let gpu = SoftGpu::new().with_ledger();
            let mut command = scenario(runtime, &gpu, "restart");
            run(command.env("HSA_ENABLE_INTERRUPT", interrupts)).succeeded();
            let mut queues: Vec<_> = gpu.ledger().kernels().map(|kernel| kernel.queue).collect();
            assert_eq!(queues.len(), 15);
            queues.dedup();
            assert_eq!(queues.len(), 3);
        }
    }

    fn processes_that_fork_share_one_ledger_folder(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let parents = [(); 3].map(|()| spawn(&mut scenario(runtime, &gpu, "forks")));
        let outputs = parents.map(|parent| parent.finish().succeeded());
        let ledger = gpu.ledger();
        let kernels_of = |pid| ledger.kernels().filter(|kernel| kernel.pid == pid).count();
        for output in outputs {
            let child = output.numbers("child")[0] as u32;
            assert_eq!((kernels_of(output.pid), kernels_of(child)), (5, 7));
        }
    }

    fn the_ledger_is_whole_after_a_kill(runtime) {
        let gpu = SoftGpu::new().with_ledger();
        let output = run(&mut scenario(runtime, &gpu, "killed"));
        assert_eq!(output.status.signal(), Some(libc::SIGKILL), "{output}");
        let ledger = gpu.ledger();
        assert_eq!(ledger.named("alpha").filter(|kernel| kernel.end.is_some()).count(), 100);
        assert_eq!(ledger.named("soft_gpu_gate").map(|held| held.end).collect::<Vec<_>>(), [None]);
    }

    fn driver_events_reach_those_who_asked_even_when_split(runtime) {
        let output = run(&mut scenario(runtime, &SoftGpu::new().gpus(2), "driver_events"));
        let output = output.succeeded();
        let lines: Vec<Vec<_>> =
            output.stdout.lines().map(|l| l.splitn(4, ' ').collect()).collect();
        let events: Vec<_> = lines.iter().map(|line| (line[0], line[3])).collect();
        let migration = "@7f000(200) 0->3ea 3ea:0 1";
        assert_eq!(events, [("5", migration), ("a", "3ea R"), ("7", "@7f000(3ea) W")]);
        assert!(lines.iter().all(|line| line[2] == format!("-{}", output.pid)));
        assert!(lines.is_sorted_by_key(|line| line[1].parse::<u64>().unwrap()));
    }
}
