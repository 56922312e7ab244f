//! Sharing HIP with another tool, or with a second copy of ringtrace.

use ringtrace_tests::{Recording, Runtime, on_each_runtime, run};

use super::{Route, gpu, hip_calls, lines, probe_library, probed, steps, warnings};

/// Whether `text` says that `loser` lacks the callback, and that `holder` has it.
fn names(text: &str, loser: &str, holder: &str) -> bool {
    let halves =
        text.split_once("HIP_API is not traced by ").and_then(|it| it.1.split_once(" while "));
    halves.is_some_and(|(first, second)| first.contains(loser) && second.contains(holder))
}

/// The scenario `calls` under the recorder, with the probe as a second copy of ringtrace.
fn with_two_copies(
    route: Route<'_>,
    probe: Option<&str>,
) -> (Recording, ringtrace_tests::Finished) {
    let recording = Recording::new();
    let mut command = recording.command(&gpu(), &["--trace", "hip,kernel"], route.program());
    command.env("HSA_TOOLS_LIB", probe_library()).envs(probe.map(|name| ("HIP_PROBE", name)));
    command.envs(route.table.then(|| ("LD_PRELOAD", probe_library())));
    let finished = run(route.scenario(&mut command, "calls")).succeeded();
    (recording, finished)
}

on_each_runtime! {
    fn two_copies_share_the_callback(runtime) {
        let (recording, finished) = with_two_copies(Route { runtime, table: false }, Some("calls"));
        assert_eq!((lines(&finished, "Exit").len(), hip_calls(&recording).len()), (17, 17));
        assert_eq!(warnings(&recording), [""; 0]);
        assert!(matches!(&steps(&recording)[..], [step] if step.stream != 0));
    }

    fn a_flush_names_the_other_tool_without_the_loaders_lock(runtime) {
        let route = Route { runtime, table: false };
        let mut command = probed(&route.program(), None);
        command.env("PLUGIN", runtime.program_with("reliability_plugin.c", &["-shared"]));
        let finished = run(route.scenario(&mut command, "rival_tool_during_a_load")).succeeded();
        assert!(names(&finished.stderr, "libhip_probe.so", "hip_work"), "{finished}");
    }

    fn a_dormant_copy_leaves_the_callback_to_the_other(runtime) {
        let (recording, _) = with_two_copies(Route { runtime, table: false }, None);
        assert_eq!((hip_calls(&recording).len(), warnings(&recording)), (17, vec![]));
    }

    fn another_tool_keeps_the_callback_whether_it_comes_first_or_second(runtime) {
        for second in [0, 1] {
            let route = Route { runtime, table: false };
            let finished = route.probe(Some("calls"), &format!("rival_tool {second}"));
            assert_eq!((finished.numbers("seen"), lines(&finished, "Exit").len()), (vec![5], second));
            assert!(names(&finished.stderr, "libhip_probe.so", "hip_work"), "{finished}");
            assert_eq!(finished.stderr.lines().count(), 1);
        }
    }
}

#[test]
fn two_copies_share_the_table() {
    for runtime in [Runtime::rocm6(), Runtime::rocm7()].iter().flatten() {
        let (recording, finished) = with_two_copies(Route { runtime, table: true }, Some("calls"));
        assert_eq!((lines(&finished, "Exit").len(), hip_calls(&recording).len()), (17, 17));
        assert_eq!(warnings(&recording), [""; 0]);
    }
}
