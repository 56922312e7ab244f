//! ROCTx calls are recorded once each, by whichever route they come.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ringtrace_tests::{
    Finished, Recording, Runtime, SoftGpu, checkout, count, on_each_runtime, run, skip,
};
use ringtrace_trace::View;

#[derive(Debug)]
struct Marker {
    operation: String,
    message: Vec<u8>,
    truncated: bool,
    range: u64,
    outer: u64,
    subject: u64,
    thread: u32,
}

/// In the order of their making.
fn markers(recording: &Recording) -> Vec<Marker> {
    let mut markers = recording.collect(|record| {
        let View::Marker(it) = record.view() else { return None };
        let marker = Marker {
            operation: record.operation_name().replace("roctx", ""),
            message: it.message.into(),
            truncated: it.truncated,
            range: it.range,
            outer: it.outer_range,
            subject: it.subject,
            thread: record.thread(),
        };
        Some((record.times().start_ns, marker))
    });
    markers.sort_by_key(|(time, _)| *time);
    markers.into_iter().map(|(_, marker)| marker).collect()
}

/// Each range's name by its id, and `-` for none.
fn names(markers: &[Marker]) -> BTreeMap<u64, &str> {
    let mut names = BTreeMap::from([(0, "-")]);
    for marker in markers.iter().filter(|it| it.range != 0 && !it.message.is_empty()) {
        let earlier = names.insert(marker.range, str::from_utf8(&marker.message).unwrap());
        assert_eq!(earlier, None, "two ranges have one id");
    }
    names
}

/// How a program comes by its ROCTx functions.
#[derive(Clone, Copy)]
enum Route<'a> {
    Global,
    Linked(&'a Path),
    Opened(&'a Path),
}

fn record(runtime: &Runtime, route: Route, scenario: &str, count: usize) -> (Recording, Finished) {
    let (mut flags, mut library) = (Vec::new(), "-");
    match route {
        Route::Global => {}
        Route::Linked(path) => {
            let folder = path.parent().unwrap().display();
            flags =
                vec!["-DLINKED".into(), path.display().to_string(), format!("-Wl,-rpath,{folder}")];
        }
        Route::Opened(path) => library = path.to_str().unwrap(),
    }
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let program = runtime.program_with("events_markers.c", &flags);
    Recording::of(&SoftGpu::new(), &[], program, &[scenario, library, &count.to_string()])
}

/// AMD's `libroctx64`.
pub(crate) fn older_library(runtime: &Runtime) -> Option<PathBuf> {
    let folders = [runtime.lib_dir().into(), checkout().join(".rocm/roctx")];
    let library =
        folders.map(|it: PathBuf| it.join("libroctx64.so.4")).into_iter().find(|it| it.exists());
    if library.is_none() {
        skip("libroctx64 is not installed: run `make test`");
    }
    library
}

/// AMD's `librocprofiler-sdk-roctx` if `RINGTRACE_TEST_SDK_ROCTX` names it, or else our imitation.
fn newer_library(runtime: &Runtime) -> PathBuf {
    let imitation = || {
        let built = runtime.program_with("events_roctx_tables.c", &["-shared"]);
        // A library outside the global scope is known by its name. An earlier run may have made it.
        let named = built.with_file_name("librocprofiler-sdk-roctx.so");
        let _ = std::fs::hard_link(built, &named);
        named
    };
    std::env::var_os("RINGTRACE_TEST_SDK_ROCTX").map_or_else(imitation, PathBuf::from)
}

fn assert_ranges(runtime: &Runtime, route: Route) {
    let (recording, _) = record(runtime, route, "ranges", 0);
    let markers = markers(&recording);
    let names = names(&markers);
    let line = |it: &Marker| {
        let thread = if it.thread == markers[0].thread { "" } else { " elsewhere" };
        let (text, range) = (String::from_utf8_lossy(&it.message), names[&it.range]);
        format!("{}({text}) of {range} in {}{thread}", it.operation, names[&it.outer])
    };
    let expected = [
        "MarkA(first) of - in -",
        "RangePushA(outer) of outer in -",
        "RangePushA(inner) of inner in outer",
        "MarkA(inside) of - in inner",
        "RangeStartA(one) of one in inner",
        "RangeStartA(two) of two in inner",
        "RangePop() of inner in outer",
        "RangePop() of - in - elsewhere",
        "RangeStop() of one in - elsewhere",
        "RangePop() of outer in -",
        "RangeStop() of two in -",
    ];
    assert_eq!(markers.iter().map(line).collect::<Vec<_>>(), expected);
    assert_eq!(recording.report()["records"]["marker"], expected.len());
}

fn assert_messages(runtime: &Runtime, route: Route) {
    let markers = markers(&record(runtime, route, "messages", 0).0);
    let whole = |text: &[u8]| (text.to_vec(), false);
    let mut expected = vec![whole(b""), whole(b""), whole(b"\xff\xfe,\"\n"), whole(b"before")];
    expected.extend([whole(&[b'a'; 4096]), (vec![b'b'; 4096], true), (vec![b'c'; 4096], true)]);
    expected.push((vec![b'c'; 4094], true));
    expected.extend(vec![whole(b""); 4]);
    assert!(markers.into_iter().map(|it| (it.message, it.truncated)).eq(expected));
}

fn assert_threads(runtime: &Runtime, route: Route) {
    let steps = count(200, 20_000);
    let mut by_thread = BTreeMap::<_, Vec<_>>::new();
    for marker in markers(&record(runtime, route, "threads", steps).0) {
        by_thread.entry(marker.thread).or_default().push(marker.range);
    }
    assert_eq!(by_thread.values().map(Vec::len).collect::<Vec<_>>(), [2 * steps; 8]);
    assert!(by_thread.values().all(|ids| ids.chunks(2).all(|pair| pair[0] == pair[1])));
    assert_eq!(by_thread.values().flatten().collect::<BTreeSet<_>>().len(), 8 * steps);
}

fn assert_names(runtime: &Runtime, route: Route) {
    let (recording, _) = record(runtime, route, "names", 0);
    let markers = markers(&recording);
    let process = recording.process();
    let gpu = process.catalog().agents().find(|agent| agent.gpu_index == Some(0)).unwrap().id;
    let line = |it: &Marker| {
        format!("{}({}) {}", it.operation, String::from_utf8_lossy(&it.message), it.subject)
    };
    let expected = [
        &*format!("NameOsThread(loader) {}", process.info().pid),
        &*format!("NameHsaAgent(gpu) {gpu}"),
        "NameHipDevice(device) 3",
        "NameHipStream(stream) 20480",
        "ProfilerPause() 0",
        "ProfilerResume() 0",
    ];
    assert_eq!(markers.iter().map(line).collect::<Vec<_>>(), expected);
}

fn assert_work_knows_its_range(runtime: &Runtime, route: Route) {
    let (recording, _) = record(runtime, route, "work", 0);
    let markers = markers(&recording);
    let names = names(&markers);
    let mut work = recording.collect(|record| match record.view() {
        View::Dispatch(it) => Some(format!("kernel {} {}", it.grid[0] / 64, names[&it.range])),
        View::Copy(it) => Some(format!("copy {}", names[&it.range])),
        View::Allocation(it) => Some(format!("block {}", names[&it.range])),
        _ => None,
    });
    work.sort();
    let others = ["block inner", "block inner", "copy inner"];
    let kernels = ["kernel 1 outer", "kernel 2 inner", "kernel 3 outer", "kernel 4 -"];
    assert_eq!(work, [&others[..], &kernels].concat());
}

fn assert_both_ways_reach(runtime: &Runtime, library: &Path) {
    let markers = markers(&record(runtime, Route::Opened(library), "both_ways", 0).0);
    let names = names(&markers);
    let ranges: Vec<_> = markers.iter().map(|it| names[&it.range]).collect();
    assert_eq!(ranges, ["pushed", "pushed", "started", "started"]);
}

fn assert_all(runtime: &Runtime, route: Route) {
    assert_ranges(runtime, route);
    assert_messages(runtime, route);
    assert_threads(runtime, route);
    assert_work_knows_its_range(runtime, route);
}

on_each_runtime! {
    fn a_global_look_up_needs_no_library(runtime) {
        assert_all(runtime, Route::Global);
        assert_names(runtime, Route::Global);
    }

    fn the_older_library_may_be_linked_or_opened(runtime) {
        let Some(library) = older_library(runtime) else { return };
        assert_all(runtime, Route::Linked(&library));
        assert_all(runtime, Route::Opened(&library));
        assert_both_ways_reach(runtime, &library);
    }

    fn the_newer_library_may_be_linked_or_opened(runtime) {
        let library = newer_library(runtime);
        for route in [Route::Linked(&library), Route::Opened(&library)] {
            assert_all(runtime, route);
            assert_names(runtime, route);
        }
        assert_both_ways_reach(runtime, &library);
    }
}

#[test]
fn the_first_marker_does_not_need_the_loaders_lock() {
    let Some(runtime) = &Runtime::system() else { return };
    let program = runtime.program_with("events_markers.c", &["-rdynamic"]);
    let plugin = runtime.program_with("reliability_plugin.c", &["-shared"]);
    for later in [None, Some(newer_library(runtime))] {
        let recording = Recording::new();
        let mut command = recording.command(&SoftGpu::new(), &[], &program);
        command.arg("first_in_a_constructor").env("PLUGIN", &plugin);
        run(command.envs(later.iter().map(|library| ("LATER", library)))).succeeded();
        let markers = markers(&recording);
        let ranges = markers.iter().filter(|it| it.operation == "RangePushA");
        let expected = &[b"first", b"outer", b"inner"][..2 + later.iter().len()];
        assert_eq!(ranges.map(|it| &it.message[..]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn distinct_messages_take_no_memory() {
    let Some(runtime) = Runtime::system() else { return };
    let messages = count(200_000, 1_000_000);
    let (recording, output) = record(&runtime, Route::Global, "distinct", messages);
    let mut next = 0;
    recording.collect(|record| {
        let View::Marker(marker) = record.view() else { return None };
        if !marker.message.is_empty() {
            assert_eq!(marker.text(), format!("{next:099}"));
            next += 1;
        }
        None::<()>
    });
    assert_eq!(next, messages);
    // The later messages alone are 14 MiB at the small count.
    let kib = output.numbers("kib");
    assert!(kib[1] < kib[0] + 4096, "{kib:?}");
}

#[test]
fn ranges_past_the_deepest_keep_the_others_paired() {
    const DEEPEST: usize = 65_536;
    let Some(runtime) = Runtime::system() else { return };
    let markers = markers(&record(&runtime, Route::Global, "deep", DEEPEST + 10).0);
    let (pushes, pops) = markers.split_at(DEEPEST + 10);
    let expected = pushes[..DEEPEST].iter().map(|push| push.range).chain([0; 10]);
    assert!(pops.iter().map(|pop| pop.range).eq(expected.rev()));
}

#[test]
fn an_open_range_survives_a_kill() {
    let Some(runtime) = Runtime::system() else { return };
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), &[], runtime.program("events_markers.c"));
    assert_eq!(run(command.arg("killed")).status.signal(), Some(libc::SIGKILL));
    let markers = markers(&recording);
    assert_eq!(markers.iter().map(|it| &it.message[..]).collect::<Vec<_>>(), [b"open"]);
}

#[test]
fn a_forked_child_keeps_its_depth_and_has_its_own_records() {
    let Some(runtime) = Runtime::system() else { return };
    let (recording, _) = record(&runtime, Route::Global, "forks", 0);
    let counts: Vec<_> = recording.processes().iter().map(|it| it.record_count()).collect();
    assert_eq!(counts, [2, 2]);
}

#[test]
fn python_needs_only_ctypes() {
    if Command::new("python3").arg("--version").output().is_err() {
        return skip("there is no python3");
    }
    let script =
        "import ctypes; c = ctypes.CDLL(None); c.roctxRangeStop(c.roctxRangeStartA(b'py'))";
    let markers = markers(&Recording::of(&SoftGpu::new(), &[], "python3", &["-c", script]).0);
    let names = names(&markers);
    let lines: Vec<_> = markers.iter().map(|it| (&*it.operation, names[&it.range])).collect();
    assert_eq!(lines, [("RangeStartA", "py"), ("RangeStop", "py")]);
}
