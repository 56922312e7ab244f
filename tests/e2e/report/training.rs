//! Eight ranks of a HIP training job, on the real runtimes.

use super::*;
use ringtrace_tests::{Recording, SoftGpu, on_each_runtime, spawn};

const STEPS: u64 = 10;

fn named<'a>(array: &'a Value, name: &str) -> &'a Value {
    let found =
        array.as_array().unwrap().iter().find(|row| row["name"].as_str().unwrap().contains(name));
    found.unwrap_or_else(|| panic!("{name} is not in {array:#}"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

on_each_runtime! {
    fn the_report_finds_the_slow_rank_of_eight_and_why(runtime) {
        let (recording, program) = (Recording::new(), runtime.program("report_training.hip"));
        let gpu = SoftGpu::new().gpus(8).workgroup_ns(4000);
        let start = |rank: u32| {
            let mut command = recording.command(&gpu, &[], &program);
            command.arg(recording.scratch("meeting")).arg(STEPS.to_string());
            spawn(command.env("RANK", rank.to_string()).env("WORLD_SIZE", "8"))
        };
        for rank in (0..8).map(start).collect::<Vec<_>>() {
            rank.finish().succeeded();
        }
        let (report, screen) = (recording.report(), text(recording.folder(), &[]));
        println!("{screen}");
        assert!(screen.lines().count() <= 52, "more than one screen");

        assert_eq!(report["slowest_rank"], json!({"rank": 5, "by": "collective_ns", "stands_out": true}));
        assert_eq!(rows(&report["gpus"], &["ranks"]), (0..8).map(|rank| json!([[rank]])).collect::<Value>());
        assert!((3 << 30..4 << 30).contains(&number(&report["gpus"][3]["peak_bytes"])));
        let all_reduce = named(&report["kernels"], "ncclDevKernel");
        assert_eq!(json!([all_reduce["calls"], all_reduce["collective"]]), json!([8 * STEPS, true]));
        let (total, exposed) = (&report["collectives"]["total_ns"], &report["collectives"]["exposed_ns"]);
        assert!(*total == all_reduce["total_ns"] && (1..number(total)).contains(&number(exposed)));

        let (forward, graph) = (named(&report["ranges"], "forward"), &report["graphs"][0]);
        assert_eq!(json!([forward["calls"], graph["calls"]]), json!([8 * STEPS, 8 * STEPS]));
        assert_eq!(forward["gpu_ns"], graph["gpu_ns"]);
        assert_eq!(named(&report["ranges"], "all_reduce")["gpu_ns"], all_reduce["total_ns"]);
        let explained = rows(&report["gaps"], &["gpu", "range"]);
        for cause in [json!(["GPU 0", "checkpoint"]), json!(["GPU 5", "load_batch"])] {
            assert!(explained.as_array().unwrap().contains(&cause), "{cause} is not in {explained}");
        }
        assert!(number(&report["copies"][0]["bytes"]) >= (8 * STEPS) << 20);
    }
}
