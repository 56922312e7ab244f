//! The records and callbacks of HIP's calls.

use std::collections::HashSet;

use ringtrace_tests::{Recording, Runtime, count, run};
use ringtrace_trace::catalog::Definition;
use ringtrace_trace::{Kind, View};

use super::{Route, gpu, hip_calls, lines, on_each_route, steps, work};

/// The calls of the scenario `calls`, as its records should show them.
fn expected_records(addresses: &[u64]) -> Vec<String> {
    let &[device, host, stream, step] = addresses else { panic!("four addresses") };
    let (upper, minus_two) = (device + 4096, -2i64 as u64);
    let records = format!(
        "hipMalloc *ptr={device} size=8192
         hipStreamCreateWithFlags *stream={stream} flags=1
         hipMemcpy dst={device} src={host} sizeBytes=1000 kind=1
         hipMemcpyAsync dst={host} src={device} sizeBytes=2000 kind=2 stream={stream}
         hipMemsetAsync dst={device} value={minus_two} sizeBytes=64 stream={stream}
         hipMemcpy2DAsync dst={device} dpitch=256 src={host} spitch=128 width=64 height=3 kind=1 \
             stream={stream}
         hipMemcpy3DAsync p.srcPtr.ptr={device} p.dstPtr.ptr={upper} p.extent.width=32 \
             p.extent.height=4 p.extent.depth=2 p.kind=3 stream={stream}
         hipMemcpyParam2DAsync pCopy.srcHost=0 pCopy.srcDevice={device} pCopy.dstHost=0 \
             pCopy.dstDevice={upper} pCopy.WidthInBytes=48 pCopy.Height=5 stream={stream}
         hipMemset3DAsync pitchedDevPtr.ptr={device} pitchedDevPtr.pitch=64 value=7 \
             extent.width=64 extent.height=4 extent.depth=2 stream={stream}
         __hipPushCallConfiguration
         __hipPopCallConfiguration
         hipLaunchKernel function_address={step} numBlocks.x=2 numBlocks.y=3 numBlocks.z=4 \
             dimBlocks.x=8 dimBlocks.y=4 dimBlocks.z=2 sharedMemBytes=128 stream={stream}
         hipSetDevice
         hipStreamSynchronize stream={stream}
         hipStreamDestroy stream={stream}
         hipFree ptr={device}
         hipMalloc *ptr=0 size=16"
    );
    records.lines().map(|line| line.trim().into()).collect()
}

fn shown_records(recording: &Recording) -> Vec<String> {
    let show = |call: super::HipCall| {
        let arguments = call.arguments.iter().filter(|(name, _)| name != "args");
        arguments.fold(call.name, |line, (name, value)| format!("{line} {name}={value}"))
    };
    hip_calls(recording).into_iter().map(show).collect()
}

on_each_route! {
    fn each_call_is_recorded_once_with_its_key_arguments(route) {
        let (recording, finished) = route.record("hip", "calls");
        assert_eq!(shown_records(&recording), expected_records(&finished.numbers("addresses")));

        let calls = hip_calls(&recording);
        assert!(calls.windows(2).all(|pair| pair[0].end_ns <= pair[1].start_ns));
        assert_eq!(calls.iter().map(|call| call.correlation).collect::<HashSet<_>>().len(), 17);
        let mut results = [route.table.then_some(0); 17];
        (results[12], results[16]) = (route.table.then_some(101), route.table.then_some(1));
        assert_eq!(calls.iter().map(|call| call.result).collect::<Vec<_>>(), results);

        let process = recording.process();
        let hooked = process.catalog().definitions(0).filter_map(|definition| match definition {
            Definition::Runtime(runtime) if runtime.name == "HIP" => Some(&runtime.detail),
            _ => None,
        });
        let way = match (route.runtime.major(), route.table) {
            (5, _) => "hipRegisterApiCallback",
            (_, false) => "hipRegisterTracerCallback",
            (_, true) => "rocprofiler-register",
        };
        let slots = match (route.runtime.major(), route.table) {
            (_, false) => "",
            // The other slots are null.
            (6, true) => "453 functions of ",
            (_, true) => "497 functions of ",
        };
        let expected = format!("{slots}HIP {}, through {way}", route.release());
        assert_eq!(hooked.collect::<Vec<_>>(), [&expected]);

        assert_eq!(recording.report()["records"]["hip"], 17);
        let csv = std::fs::read_to_string(recording.export("csv").join("hip_api_trace.csv"));
        let csv = csv.unwrap().replace('"', "");
        let rows = csv.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>());
        let rows: HashSet<_> = rows.map(|row| (row[1], row[4].parse().unwrap())).collect();
        assert_eq!(rows, calls.iter().map(|call| (&call.name[..], call.correlation)).collect());
    }

    fn callbacks_get_named_arguments_at_both_ends(route) {
        let finished = route.probe(Some("calls"), "calls");
        let &[device, host, stream, step] = &finished.numbers("addresses")[..] else { panic!() };
        let (entries, exits) = (lines(&finished, "Enter"), lines(&finished, "Exit"));
        assert_eq!(entries.len(), 17, "{finished}");
        assert_eq!(entries, exits.iter().map(|it| it.split(" ->").next().unwrap()).collect::<Vec<_>>());
        assert!(entries[0].starts_with("hipMalloc ptr=") && entries[0].ends_with(" size=8192"));
        let copy = format!("dst={host} src={device} sizeBytes=2000 kind=2 stream={stream}");
        assert_eq!(entries[3], format!("hipMemcpyAsync {copy}"));
        assert!(entries[11].starts_with(&format!("hipLaunchKernel function_address={step} numBlocks=")));
        assert!(entries[11].ends_with(&format!(" sharedMemBytes=128 stream={stream}")));
        assert_eq!(exits[12], format!("hipSetDevice deviceId=99{}", if route.table { " -> 101" } else { "" }));
    }

    fn work_has_the_id_of_its_hip_call_though_hsa_calls_are_traced_inside(route) {
        let (recording, _) = route.record("hip,hsa,kernel,copy", "calls");
        let calls = hip_calls(&recording);
        let all = work(&recording, |_| true);
        assert!(all.len() >= 4, "{all:?}");
        for work in all {
            let call = calls.iter().find(|call| call.correlation == work.correlation);
            let call = call.unwrap_or_else(|| panic!("{work:?} has no call"));
            assert!((call.start_ns..=call.end_ns).contains(&work.submitted_ns), "{work:?} {call:?}");
            assert_eq!(work.stream, if call.name == "hipMemcpy" { 1 } else { 2 }, "{work:?}");
        }
        let launch = calls.iter().find(|call| call.name == "hipLaunchKernel").unwrap().correlation;
        assert_eq!(steps(&recording).iter().map(|it| it.correlation).collect::<Vec<_>>(), [launch]);
        let inside = recording.collect(|record| match record.view() {
            View::Call(call) if record.kind() == Kind::HSA_API && call.parent == launch => {
                Some(call.name.to_owned())
            }
            _ => None,
        });
        assert!(inside.iter().any(|name| name == "hsa_queue_add_write_index_screlease"));
    }

    fn tracing_starts_and_stops_while_another_thread_calls(route) {
        let rounds = count(100, 2000);
        let finished = route.probe(None, &format!("restarts {rounds}"));
        for phase in ["Enter", "Exit"] {
            let own = lines(&finished, phase).into_iter().filter(|it| it.starts_with("hipSetDevice"));
            assert_eq!(own.count(), rounds);
        }
        assert_eq!(finished.stderr, "");
    }
}

#[test]
fn a_table_that_comes_after_the_callback_takes_over_from_it() {
    for runtime in [Runtime::rocm6(), Runtime::rocm7()].iter().flatten() {
        let (recording, route) = (Recording::new(), Route { runtime, table: true });
        let mut command = recording.command(&gpu(), &["--trace", "hip"], route.program());
        route.scenario(&mut command, "calls").env("HIP_TABLE", "late");
        let mut expected = expected_records(&run(&mut command).succeeded().numbers("addresses"));
        expected.insert(0, "hipInit".into());
        assert_eq!(shown_records(&recording), expected);
    }
}

#[test]
fn the_launches_and_fills_of_hip_7_have_their_arguments_and_streams() {
    let Some(runtime) = &Runtime::rocm7() else { return };
    for table in [false, true] {
        let (recording, _) = Route { runtime, table }.record("hip,kernel", "newer_launches");
        let calls = hip_calls(&recording);
        let call_of = |id| calls.iter().find(|call| call.correlation == id).expect("a call");
        let kernels = work(&recording, |name| name == "step" || name.contains("fillBuffer"));
        let seen: Vec<_> =
            kernels.iter().map(|it| (&call_of(it.correlation).name[..], it.stream)).collect();
        let expected = [
            ("hipLaunchKernelExC", 2),
            ("hipDrvLaunchKernelEx", 3),
            ("hipExtLaunchKernel", 2),
            ("hipModuleLaunchKernel", 3),
            ("hipLaunchKernel", 1),
            ("hipExtLaunchKernel", 2),
            ("hipLaunchKernel", 4),
            ("hipMemsetD2D32Async", 3),
        ];
        assert_eq!(seen, expected);
        assert!(kernels[..7].iter().map(|kernel| kernel.size).eq(1..=7));
        for kernel in &kernels[..2] {
            let call = call_of(kernel.correlation);
            assert_eq!(call.argument("config.gridDim.x"), kernel.size);
            assert_eq!(call.argument("config.blockDim.x"), 64);
        }
        assert_eq!(call_of(kernels[7].correlation).argument("height"), 5);
    }
}
