//! What becomes of dead processes' rings, and of processes that have no room for theirs.

use super::*;
use ringtrace_launch::variable;
use ringtrace_tests::{count, on_each_runtime, spawn};
use std::fs;
use std::os::unix::fs::MetadataExt;

const TRACED: &[&str] = &["--trace=hsa,kernel"];

/// The program in the environment that `record` gives it, but with no launcher to tidy up.
fn without_launcher(recording: &Recording, runtime: &Runtime) -> Command {
    without_launcher_with(recording, runtime, "1024")
}

fn without_launcher_with(recording: &Recording, runtime: &Runtime, ring_kib: &str) -> Command {
    let options = [TRACED, &["--ring-kib", ring_kib]].concat();
    let listing = run(&mut recording.command(&quick_gpu(), &options, "env")).succeeded().stdout;
    let mut command = Command::new("env");
    let is_needed =
        |line: &&str| ["LD_", "HSA_", "RINGTRACE_"].iter().any(|it| line.starts_with(it));
    command.args(listing.lines().filter(is_needed)).arg(trouble(runtime));
    command.env(variable::RING_DIR, recording.ring_parent());
    command
}

#[track_caller]
fn assert_workers_are_whole(recording: &Recording, workers: usize) {
    let processes = recording.processes();
    let found: Vec<_> = processes.iter().map(|it| (it.status(), sorted_counts(it))).collect();
    assert_eq!(found, vec![(Status::Recovered, vec![100]); workers]);
    // Every second worker is killed, maybe before its kernels' ends have been collected.
    let report = recording.report();
    let [finished, unfinished] = [&report["records"]["kernel"], &report["unfinished_count"]]
        .map(|it| it.as_u64().unwrap() as usize);
    assert!(
        finished + unfinished == 2 * workers && finished >= workers,
        "{finished} + {unfinished}"
    );
}

fn tmpfs_use(recording: &Recording) -> u64 {
    let folders = recording.ring_parent().read_dir().unwrap();
    let files = folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap());
    files.map(|file| file.unwrap().metadata().unwrap().blocks() * 512).sum()
}

on_each_runtime! {
    fn dead_workers_rings_are_recovered_as_the_run_goes(runtime) {
        let (recording, workers) = (Recording::new(), count(20, 600));
        let mut launch = recording.command(&quick_gpu(), TRACED, trouble(runtime));
        launch.args(["workers_then_wait", &workers.to_string()]);
        let Some(mut container) = with_tmpfs_of("64m", &launch) else { return };
        let finished = spawn(&mut container).finish_within(Duration::from_secs(900)).succeeded();
        assert!(!finished.stderr.contains("no room"), "{finished}");
        assert_workers_are_whole(&recording, workers);
    }

    fn without_a_launcher_each_worker_compacts_the_rings_of_the_dead(runtime) {
        let recording = Recording::new();
        run(without_launcher(&recording, runtime).args(["workers", "10"])).succeeded();
        // The last worker's are whole: two or three rings of 1 MiB.
        assert!(tmpfs_use(&recording) < 4 << 20, "{}", tmpfs_use(&recording));
        assert_workers_are_whole(&recording, 10);
        assert_no_rings(&recording);
    }

    fn a_process_without_ring_files_loses_nothing_at_underscore_exit(runtime) {
        // No tmpfs, no room for a folder, and room for all but the rings.
        for size in [None, Some("16k"), Some("1m")] {
            let recording = Recording::new();
            let mut launch = recording.command(&quick_gpu(), TRACED, trouble(runtime));
            launch.args(["sudden_exit", "1000"]);
            let command = match size {
                Some(size) => with_tmpfs_of(size, &launch),
                None => {
                    launch.env(variable::RING_DIR, "/no/such/folder");
                    Some(launch)
                }
            };
            let Some(mut command) = command else { return };
            assert_says(&run(&mut command).succeeded().stderr, "a kill would lose");
            let process = recording.process();
            assert_eq!((sorted_counts(&process), process.status()), (vec![1000], Status::Recovered));
            assert_eq!(recording.report()["records"]["kernel"], 10);
        }
    }

    fn a_moved_folder_keeps_its_rings_though_another_run_takes_its_path(runtime) {
        let recording = Recording::new();
        run(without_launcher(&recording, runtime).args(["killed_in_a_stall", "1000"]));
        fs::rename(recording.folder(), recording.scratch("moved")).unwrap();
        run(&mut recording.command(&quick_gpu(), &[], "true")).succeeded();
        assert!((1..256 << 10).contains(&tmpfs_use(&recording)), "{}", tmpfs_use(&recording));

        let moved = ringtrace_trace::Trace::open(recording.scratch("moved")).unwrap();
        let process = moved.files()[0].load().unwrap();
        assert_eq!((sorted_counts(&process), process.status()), (vec![1000], Status::Recovered));
        assert_no_rings(&recording);
    }

    fn a_container_with_the_same_path_leaves_anothers_rings(runtime) {
        let recording = Recording::new();
        fs::create_dir_all(recording.scratch("first")).unwrap();
        let mut killed = without_launcher(&recording, runtime);
        killed.args(["killed_in_a_stall", "1000"]);
        let later = recording.command(&quick_gpu(), &[], "true");
        // The second's mount namespace often gets the first's number.
        for (mount, inner) in [("--bind first", &killed), ("-t tmpfs disk", &later)] {
            let script = format!("mount {mount} trace; \"$@\" || true");
            let Some(mut container) = in_container(&script, inner) else { return };
            run(container.current_dir(recording.scratch(""))).succeeded();
        }
        let first = ringtrace_trace::Trace::open(recording.scratch("first")).unwrap();
        assert_eq!(sorted_counts(&first.files()[0].load().unwrap()), [1000]);
    }

    fn unclaimed_rings_keep_to_a_quarter_of_the_tmpfs(runtime) {
        let recording = Recording::new();
        let mut workers = without_launcher_with(&recording, runtime, "8");
        workers.args(["workers", "28"]);
        let script = format!(
            "mount -t tmpfs -o size=1m shm \"$RINGTRACE_RING_DIR\"; \"$@\"; rm -r trace
             '{}' record -o other true; echo kib $(du -sk \"$RINGTRACE_RING_DIR\" | cut -f1)",
            ringtrace_tests::ringtrace().get_program().display(),
        );
        let Some(mut container) = in_container(&script, &workers) else { return };
        container.env("XDG_CACHE_HOME", recording.scratch("cache"));
        let finished = run(container.current_dir(recording.scratch(""))).succeeded();
        assert_says(&finished.stderr, "deleted the unclaimed rings of");
        assert!((128..=256).contains(&finished.numbers("kib")[0]), "{finished}");
    }
}
