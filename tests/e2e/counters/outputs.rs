//! Counters and thread traces in the report and in the exports.

use super::record;
use ringtrace_tests::{SoftGpu, code_object, on_each_runtime};
use ringtrace_trace::View;
use std::collections::HashMap;
use std::fs;
use std::path::Path;

pub(super) fn rows(path: &Path) -> Vec<HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let headers = reader.headers().unwrap().clone();
    let row = |row: csv::StringRecord| {
        headers.iter().zip(&row).map(|(name, value)| (name.into(), value.into())).collect()
    };
    reader.records().map(|it| row(it.unwrap())).collect()
}

pub(super) fn holds(file: &Path, text: &str) -> bool {
    fs::read(file).unwrap().windows(text.len()).any(|bytes| bytes == text.as_bytes())
}

on_each_runtime! {
    fn counters_are_beside_their_kernels_in_the_report_and_in_every_export(runtime) {
        let (recording, _) = record(runtime, &SoftGpu::new(), &["--pmc", "SQ_WAVES"], &["four"], None);
        let report = recording.report();
        let alpha = report["kernels"].as_array().unwrap().iter().find(|it| it["name"] == "alpha");
        assert_eq!(alpha.unwrap()["counters"]["SQ_WAVES"]["total"], 12.0);
        let text = recording.report_text();
        assert!(text.contains("SQ_WAVES") && text.contains("counters are simulated"), "{text}");
        assert!(text.lines().any(|line| line.contains("gamma") && line.contains("700")), "{text}");

        let csv = rows(&recording.export("csv").join("counter_collection.csv"));
        let sums = csv.iter().map(|row| (&row["Kernel_Name"][..], row["Counter_Value"].parse().unwrap()));
        let expected = [("alpha", 11.0), ("beta", 3.0), ("gamma(int*)", 700.0), ("alpha", 1.0)];
        assert_eq!(sums.collect::<Vec<(_, f64)>>(), expected);
        assert!(holds(&recording.export("perfetto"), "SQ_WAVES"));
        assert!(holds(&recording.export("sqlite"), "SQ_WAVES"));
        assert!(recording.export("parquet").join("kind=counter").is_dir());
    }

    fn thread_traces_are_exported_with_the_code_objects_that_they_name(runtime) {
        let options = "--att --att-shader-engine-mask 3 --kernel-regex gamma --trace kernel";
        let options: Vec<_> = options.split(' ').collect();
        let (recording, _) = record(runtime, &SoftGpu::new(), &options, &["four"], None);
        let (folder, traces) = (recording.export("att"), super::thread_trace::traces(&recording));
        let index = rows(&folder.join("thread_traces.csv"));
        assert_eq!(index.len(), 2);
        for (row, engine) in index.iter().zip(0..) {
            let file = folder.join(&row["File"]);
            let name = format!("1_shader_engine_{engine}_{}.att", row["Dispatch_Id"]);
            assert!(file.ends_with(name), "{file:?}");
            assert_eq!(fs::read(&file).unwrap(), traces[&(2, engine)].0);
            let flags = (&row["Buffer_Full"][..], &row["Missing_Bytes"][..]);
            assert_eq!((&row["Kernel_Name"][..], flags), ("gamma(int*)", ("0", "0")));
            let elf = fs::read(file.with_file_name("gfx90a_code_object_id_1.out")).unwrap();
            assert_eq!(elf, fs::read(code_object("kernels.hip")).unwrap());
        }

        let loaded = recording.collect(|record| match record.view() {
            View::CodeObject(it) => Some([it.load.to_string(), format!("{:#018x}", it.delta), it.size.to_string()]),
            _ => None,
        });
        let [listed] = &rows(&folder.join("code_objects.csv"))[..] else { panic!("one code object") };
        assert_eq!(["Code_Object_Id", "Load_Address", "Load_Size"].map(|it| listed[it].clone()), loaded[0]);
        assert!(folder.join(&listed["File"]).is_file());
    }
}
