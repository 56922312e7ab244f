//! Disks that are full, slow, stuck or emptied, and a tmpfs without room.

use super::*;
use crate::code_objects::traces::exported_elf;
use ringtrace_tests::{Finished, code_object, on_each_runtime, spawn};
use std::fs;
use std::process::Stdio;

const CALLS: u64 = 300_000;

/// Those of `start_work` and of a module's load, which are dropped along with the numbered ones.
const MAX_OTHER_RECORDS: u64 = 200;

/// With a spill so small that a stall soon reaches the rings.
fn record(runtime: &Runtime, options: &[&str], scenario: &str) -> (Recording, Finished) {
    let options = [&["--trace=hsa"], options].concat();
    let recording = Recording::new();
    let mut launch = recording.command(&quick_gpu(), &options, trouble(runtime));
    launch.args([scenario, &CALLS.to_string()]).env("RINGTRACE_SPILL_KIB", "64");
    let finished = run(&mut launch).succeeded();
    (recording, finished)
}

/// Asserts that some of `made` calls were lost, and that the report counts them all.
#[track_caller]
fn assert_loss_is_counted(recording: &Recording, made: u64) {
    let process = recording.process();
    let (kept, dropped) = (numbered_count(&process), process.dropped());
    assert!(
        dropped != 0 && (made..made + MAX_OTHER_RECORDS).contains(&(kept + dropped)),
        "{kept} + {dropped}"
    );
    assert_eq!(process.damage(), []);
    assert_eq!(recording.report()["dropped"], dropped);
}

on_each_runtime! {
    fn a_slow_disk_loses_nothing(runtime) {
        let (recording, _) = record(runtime, &["--ring-kib=64"], "slow_disk");
        assert_eq!(sorted_counts(&recording.process()), [CALLS]);
    }

    fn a_stuck_disk_holds_the_program_up_only_for_a_while(runtime) {
        let (recording, finished) = record(runtime, &[], "stuck_for_a_while");
        assert!(finished.numbers("longest")[0] >= 900_000_000, "it should wait before it drops");
        assert_says(&finished.stderr, "dropped");
        assert_loss_is_counted(&recording, CALLS);
        let process = recording.process();
        let longest = process.waits().max_by_key(|wait| wait.duration_ns()).unwrap();
        assert!(longest.duration_ns() >= 900_000_000 && longest.thread == process.info().pid, "{longest:?}");
        let is_kept = |object| ringtrace_trace::code_objects::is_kept(&recording.folder(), object);
        let kept: Vec<_> = process.catalog().code_objects().map(is_kept).collect();
        assert_eq!(kept, [true; 2], "the second was loaded while the disk stood still");
    }

    fn on_full_drop_never_waits(runtime) {
        let (recording, finished) = record(runtime, &["--on-full=drop"], "stuck_for_a_while");
        // Waiting would take a whole second.
        assert!(finished.numbers("longest")[0] < 900_000_000, "{finished}");
        assert_loss_is_counted(&recording, CALLS);
    }

    fn a_disk_that_never_comes_back_does_not_stop_the_exit(runtime) {
        let (recording, finished) = record(runtime, &[], "stuck_for_ever");
        assert_says(&finished.stderr, "dropped");
        assert_loss_is_counted(&recording, CALLS);
        assert_eq!(recording.process().status(), Status::Exited);
        assert!(recording.process().waited_ns() >= 900_000_000);
        assert_says(&finished.stderr, "some code objects could not be kept");
    }

    fn a_full_disk_is_counted_and_shown(runtime) {
        let recording = Recording::new();
        let mut launch = recording.command(&quick_gpu(), &["--trace=hsa"], trouble(runtime));
        launch.args(["calls", &CALLS.to_string()]);
        let script = "mkdir trace copy; mount -t tmpfs -o size=128k disk trace; \"$@\"; cp -r trace/* copy";
        let Some(mut container) = in_container(script, &launch) else { return };
        let finished = run(container.current_dir(recording.scratch(""))).succeeded();
        assert_eq!(finished.stdout, "done\n");
        assert_says(&finished.stderr, "No space left on device");
        assert_says(&finished.stderr, "could not be written");
        fs::rename(recording.scratch("copy"), recording.folder()).unwrap();
        assert_loss_is_counted(&recording, CALLS);
    }

    fn a_limit_on_file_size_raises_no_signal(runtime) {
        let (recording, finished) = record(runtime, &[], "size_limit");
        assert_says(&finished.stderr, "File too large");
        assert_loss_is_counted(&recording, CALLS);
    }

    fn a_deleted_folder_comes_back_with_the_rest_and_a_count_of_the_loss(runtime) {
        let recording = Recording::new();
        let mut launch = recording.command(&quick_gpu(), &["--trace=hsa,kernel"], trouble(runtime));
        let mut running = spawn(launch.args(["pauses", "1000"]).stdin(Stdio::piped()));
        running.wait_for("half way");
        wait_until(|| numbered_count(&recording.process()) == 1000);
        fs::remove_dir_all(recording.folder()).unwrap();
        drop(running.stdin());
        assert_says(&running.finish().succeeded().stderr, "it was deleted");
        assert_loss_is_counted(&recording, 2000);
        let kernels = &recording.report()["kernels"][0];
        assert_eq!((&kernels["name"], &kernels["calls"]), (&"alpha".into(), &10.into()));
        let elf = exported_elf(&recording.export("code-objects"), "alpha");
        assert!(elf == fs::read(code_object("kernels.hip")).unwrap());
    }

    fn a_containers_small_tmpfs_is_neither_overrun_nor_taken_from_the_program(runtime) {
        for scenario in ["live_threads", "live_threads_then_death"] {
            let recording = Recording::new();
            let mut launch = recording.command(&quick_gpu(), &["--trace=hsa"], trouble(runtime));
            let Some(mut container) = with_tmpfs_of("64m", launch.args([scenario, "100"])) else { return };
            let finished = run(&mut container);
            assert_eq!(finished.status.success(), scenario == "live_threads", "{finished}");
            let process = recording.process();
            if scenario == "live_threads" {
                assert_says(&finished.stderr, "no room for some rings' files");
                assert_eq!((sorted_counts(&process), process.status()), (vec![200; 100], Status::Exited));
                let [size, free] = finished.numbers("tmpfs")[..] else { panic!("{finished}") };
                assert!(free * 100 >= size * 49, "{free} of {size} blocks are free");
            } else {
                assert_eq!(process.status(), Status::TailMissing);
            }
        }
    }

    fn rings_stay_in_memory_where_there_is_no_tmpfs(runtime) {
        // The first is a folder on no tmpfs, wherever the tests run.
        for parent in ["/proc/self", "/no/such/folder"] {
            let recording = Recording::new();
            let mut launch = recording.command(&quick_gpu(), &["--trace=hsa"], trouble(runtime));
            let finished = run(launch.args(["calls", "1000"]).env("RINGTRACE_RING_DIR", parent)).succeeded();
            assert_says(&finished.stderr, if parent == "/proc/self" { "not a tmpfs" } else { "No such file" });
            assert_says(&recording.report_text(), "a kill would lose the last 100 ms");
            assert_eq!(sorted_counts(&recording.process()), [1000]);
        }
    }
}
