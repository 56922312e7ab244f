//! Children, ranks, signals and descriptors.

use super::*;
use ringtrace_tests::{count, on_each_runtime, spawn};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

fn program(runtime: &Runtime) -> PathBuf {
    runtime.program("reliability_processes.c")
}

fn kernel_names(process: &Process) -> Vec<String> {
    let mut names = Vec::new();
    let each = |record: ringtrace_trace::Record| {
        if let View::Dispatch(kernel) = record.view() {
            names.push(kernel.name.to_owned());
        }
    };
    process.for_each(each).unwrap();
    names
}

on_each_runtime! {
    fn children_forked_under_load_have_their_own_files(runtime) {
        let forks = count(40, 1000);
        let arguments = ["forks", &forks.to_string()];
        let (recording, finished) = Recording::of(&quick_gpu(), EVERYTHING, program(runtime), &arguments);
        let [pid, calls, loads] = finished.numbers("parent")[..] else { panic!("{finished}") };
        assert_no_rings(&recording);
        let mut endings = Vec::new();
        for process in ringtrace_trace::Trace::open(recording.folder()).unwrap().processes() {
            let process = process.unwrap();
            if u64::from(process.info().pid) == pid {
                assert_eq!((sorted_counts(&process), process.status()), (vec![calls], Status::Exited));
                let mut names = kernel_names(&process);
                names.sort();
                assert_eq!(names, (0..loads).map(|load| format!("k{load:04x}")).collect::<Vec<_>>());
            } else {
                let mut ids = std::collections::HashSet::new();
                let each = |record: ringtrace_trace::Record| {
                    if record.kind() == Kind::THREAD_NAME {
                        return;
                    }
                    assert_eq!((record.operation_name(), record.thread()), ("hsa_system_get_info", process.info().pid));
                    assert!(ids.insert(record.correlation()));
                };
                process.for_each(each).unwrap();
                assert_eq!((ids.len(), process.dropped()), (500, 0));
                endings.push(process.status());
            }
        }
        let ended = |status| endings.iter().filter(|ending| **ending == status).count();
        assert_eq!((ended(Status::Exited), ended(Status::Recovered)), (forks / 4, forks / 2));
        assert_eq!(endings.len(), forks / 4 * 3);
    }

    fn spawned_descendants_are_traced_and_the_shells_between_them_are_not(runtime) {
        let (recording, _) = Recording::of(&quick_gpu(), EVERYTHING, program(runtime), &["generations", "2"]);
        let processes = recording.processes();
        let work: Vec<_> = processes.iter().map(|it| (sorted_counts(it), kernel_names(it).len())).collect();
        assert_eq!(work, vec![(vec![1000], 20); 3]);
    }

    fn a_process_has_new_files_after_an_exec(runtime) {
        let (recording, _) = Recording::of(&quick_gpu(), EVERYTHING, program(runtime), &["execs_itself"]);
        let [first, second] = &recording.processes()[..] else { panic!("not two processes") };
        assert_eq!(first.info().pid, second.info().pid);
        assert_eq!([first, second].map(sorted_counts), [[1000], [1000]]);
        assert_ne!(first.status(), second.status());
    }

    fn a_child_that_never_touches_the_gpu_gets_no_thread_and_no_file(runtime) {
        let untraced = run(Command::new(program(runtime)).arg("bystander")).succeeded();
        let (recording, traced) = Recording::of(&quick_gpu(), EVERYTHING, program(runtime), &["bystander"]);
        assert_eq!((traced.numbers("has")[0], traced.stdout), (1, untraced.stdout));
        assert_eq!(recording.processes().len(), 0);
        assert_no_rings(&recording);
    }

    fn eight_ranks_share_one_folder(runtime) {
        let recording = Recording::new();
        let start = |rank: u32| {
            let mut command = recording.command(&quick_gpu(), EVERYTHING, program(runtime));
            spawn(command.arg("plain").env("OMPI_COMM_WORLD_RANK", rank.to_string()))
        };
        for rank in (0..8).map(start).collect::<Vec<_>>() {
            assert_says(&rank.finish().succeeded().stderr, "from 1 process");
        }
        let processes = recording.processes();
        let found: Vec<_> = processes.iter().map(|it| (it.info().rank, sorted_counts(it))).collect();
        assert_eq!(found, (0..8).map(|rank| (Some(rank), vec![1000])).collect::<Vec<_>>());
    }

    fn containers_with_equal_pids_share_one_folder_and_one_tmpfs(runtime) {
        let recording = Recording::new();
        let mut launch = recording.command(&quick_gpu(), &["--trace=all", "--run=job"], program(runtime));
        launch.arg("execs_itself");
        let Some(mut container) = in_container("hostname \"$HOST\"; exec \"$@\"", &launch) else { return };
        let all: Vec<_> = ["a", "b"].repeat(4).iter().map(|host| spawn(container.env("HOST", host))).collect();
        all.into_iter().for_each(|running| drop(running.finish().succeeded()));
        assert_no_rings(&recording);
        let processes = recording.processes();
        assert!(processes.iter().all(|it| it.info().pid == processes[0].info().pid && sorted_counts(it) == [1000]));
        let hosts: String = processes.iter().map(|process| process.info().host.as_str()).collect();
        assert_eq!(hosts, "aaaaaaaabbbbbbbb");
    }

    fn a_program_that_closes_every_descriptor_and_moves_loses_nothing_to_us(runtime) {
        let recording = Recording::new();
        let mut command = ringtrace_tests::ringtrace();
        command.current_dir(recording.scratch("")).args(["record", "--soft-gpu", "--trace=hsa", "-o", "trace"]);
        let mut running = spawn(command.arg(program(runtime)).arg("closes_everything").stdin(Stdio::piped()));
        running.wait_for("working");
        drop(running.stdin());
        running.finish().succeeded();
        assert_eq!(fs::read_to_string(recording.scratch("own-file")).unwrap(), "mine");
        assert_eq!(sorted_counts(&recording.process()), [100_000]);
    }

    fn a_warning_never_lands_in_a_file_that_took_the_place_of_stderr(runtime) {
        let recording = Recording::new();
        let mut command = recording.command(&quick_gpu(), &["--trace=hsa"], program(runtime));
        command.arg("closes_everything").current_dir(recording.scratch("")).stdin(Stdio::piped());
        let mut running = spawn(&mut command);
        running.wait_for("working");
        wait_until(|| numbered_count(&recording.process()) == 50_000);
        fs::remove_dir_all(recording.folder()).unwrap();
        drop(running.stdin());
        running.finish().succeeded();
        assert_says(&recording.report_text(), "losing records");
        assert_eq!(fs::read_to_string(recording.scratch("own-file")).unwrap(), "mine");
    }

    fn handlers_ignored_signals_and_the_mask_are_as_they_would_be_untraced(runtime) {
        for ignored in [&[][..], &[libc::SIGHUP, libc::SIGPIPE, libc::SIGCHLD]] {
            let (recording, gpu) = (Recording::new(), quick_gpu());
            let commands = [gpu.command(program(runtime)), recording.command(&gpu, EVERYTHING, program(runtime))];
            let [untraced, traced] = commands.map(|mut command| {
                // SAFETY: `signal` is safe between fork and exec.
                unsafe {
                    command.pre_exec(|| {
                        ignored.iter().for_each(|&signal| _ = libc::signal(signal, libc::SIG_IGN));
                        Ok(())
                    })
                };
                run(command.arg("signal_state")).succeeded().numbers("signals")
            });
            assert_eq!(traced, untraced);
            assert_eq!(sorted_counts(&recording.process()), [1000]);
        }
    }

    fn a_signal_reaches_the_program_once_by_either_way(runtime) {
        let recording = Recording::new();
        let mut running = spawn(recording.command(&quick_gpu(), &[], program(runtime)).arg("prints_signals"));
        running.wait_for("ready");
        running.signal(libc::SIGINT);
        running.wait_for("INT");
        // SAFETY: the call takes only integers, and the group is the one that we started.
        unsafe { libc::killpg(running.pid() as i32, libc::SIGINT) };
        running.wait_for("INT\nINT");
        running.signal(libc::SIGTERM);
        assert_eq!(running.finish().succeeded().stdout, "ready\nINT\nINT\nTERM\n");
    }
}
