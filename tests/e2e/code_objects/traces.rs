//! Code objects in traces, and their export.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use ringtrace_tests::{Recording, SoftGpu, code_object, on_each_runtime, ringtrace, run};
use ringtrace_trace::{View, code_objects};

/// The cells of a kernel's row in an export's `kernels.csv`, from `File` on.
pub(crate) fn exported_kernel(export: &Path, name: &str) -> Vec<String> {
    let table = fs::read_to_string(export.join("kernels.csv")).unwrap().replace('"', "");
    let row = table.lines().find(|row| row.split(',').nth(2) == Some(name));
    row.unwrap_or_else(|| panic!("no {name} in {table}"))
        .split(',')
        .skip(4)
        .map(Into::into)
        .collect()
}

pub(crate) fn exported_elf(export: &Path, kernel: &str) -> Vec<u8> {
    fs::read(export.join(&exported_kernel(export, kernel)[0])).unwrap()
}

fn elf(source: &str) -> Vec<u8> {
    fs::read(code_object(source)).unwrap()
}

/// What the compiler's assembly says of a kernel, from after its `.name`.
fn compiled_counts(source: &str, kernel: &str) -> Vec<String> {
    let source = ringtrace_tests::checkout().join("tests/programs").join(source);
    let mut hipcc =
        Command::new(ringtrace_tests::Runtime::system().unwrap().prefix().join("bin/hipcc"));
    hipcc.args([
        "--offload-arch=gfx90a",
        "-std=c++17",
        "-O2",
        "--cuda-device-only",
        "-S",
        "-o",
        "-",
    ]);
    let assembly = run(hipcc.arg(source)).succeeded().stdout;
    let names_it = |line: &&str| line.split_whitespace().eq([".name:", kernel]);
    let count = |field: &str| {
        let mut lines = assembly.lines().skip_while(|line| !names_it(line));
        lines.find_map(|line| line.trim().strip_prefix(field)).unwrap().trim().into()
    };
    [".vgpr_count:", ".sgpr_count:", ".vgpr_spill_count:", ".sgpr_spill_count:"].map(count).into()
}

on_each_runtime! {
    fn memory_is_kept_once_by_content_and_a_file_by_its_uri(runtime) {
        let program = runtime.program("code_object_loads.c");
        let recording = Recording::new();
        let mut twice = recording.command(&SoftGpu::new(), &[], "sh");
        run(twice.args(["-c", "$0 routes && $0 routes"]).arg(program)).succeeded();

        let kept = fs::read_dir(recording.folder().join("code-objects")).unwrap();
        let kept: Vec<_> = kept.map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
        assert!(kept == [elf("kernels.hip")], "eight loads from memory left {}", kept.len());
        let loads = recording.collect(|record| match record.view() {
            View::CodeObject(it) => {
                Some((record.operation_name().to_owned(), it.load, it.code_object?.file.clone()))
            }
            _ => None,
        });
        let uri = format!("file://{}", code_object("kernels.hip").display());
        let of_process = (1..=5).flat_map(|load| {
            ["LOAD", "UNLOAD"].map(|name| (name.to_owned(), load, (load == 5).then(|| uri.clone())))
        });
        assert_eq!(loads, of_process.clone().chain(of_process).collect::<Vec<_>>());
    }

    fn a_dispatch_keeps_its_own_code_although_the_address_is_reused(runtime) {
        // The same length and symbols, so that the loader lays both out alike.
        let (recording, first) = (Recording::new(), elf("kernels.hip"));
        let mut second = first.clone();
        second[15] = 1;
        let paths = ["first.co", "second.co"].map(|name| recording.scratch(name));
        fs::write(&paths[0], &first).unwrap();
        fs::write(&paths[1], &second).unwrap();
        let mut command =
            recording.command(&SoftGpu::new(), &[], runtime.program("code_object_loads.c"));
        command.arg("in_turn").env("FIRST", &paths[0]).env("SECOND", &paths[1]);
        let addresses = run(&mut command).succeeded().numbers("alpha");
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no reuse: {addresses:x?}");

        let process = recording.process();
        let ran = recording.collect(|record| {
            let View::Dispatch(it) = record.view() else { return None };
            let object = process.catalog().code_object(it.kernel?.code_object)?;
            Some((it.index, code_objects::read(&recording.folder(), object).unwrap()))
        });
        assert_eq!(ran.len(), addresses.len());
        assert!(ran.iter().all(|(index, elf)| elf == [&first, &second][*index as usize % 2]));
    }

    fn a_file_is_exported_with_its_register_counts_until_it_changes(runtime) {
        let recording = Recording::new();
        let file = recording.scratch("a module #1.co");
        fs::write(&file, elf("other_kernels.hip")).unwrap();
        let mut command =
            recording.command(&SoftGpu::new(), &[], runtime.program("code_object_loads.c"));
        run(command.arg("from_file").env("FIRST", &file)).succeeded();
        assert!(!recording.folder().join("code-objects").exists());

        let export = recording.export("code-objects");
        assert!(exported_elf(&export, "other_spills") == elf("other_kernels.hip"));
        let row = exported_kernel(&export, "other_spills");
        let counts = [1, 3, 4, 5].map(|column| row[column].clone());
        assert_eq!(counts[..], compiled_counts("other_kernels.hip", "other_spills"));
        assert_ne!(counts[2], "0", "the kernel should spill");

        fs::write(&file, elf("kernels.hip")).unwrap();
        let (mut again, output) = (ringtrace(), recording.scratch("again"));
        again.arg("export").arg(recording.folder()).args(["--format", "code-objects", "-o"]);
        let finished = run(again.arg(&output)).succeeded();
        assert!(finished.stderr.contains("has changed since the program loaded it"), "{finished}");
        assert_eq!(exported_kernel(&output, "other_spills")[..3], ["", "", ""]);
        let files = fs::read_dir(output).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(
            files.collect::<BTreeSet<_>>(),
            ["code_objects.csv".into(), "kernels.csv".into()].into()
        );
    }

    fn a_kernel_that_faults_after_its_module_is_wiped_is_named_with_its_elf(runtime) {
        let recording = Recording::new();
        let program = runtime.program("code_object_fault.hip");
        let mut command = recording.command(&SoftGpu::new(), &[], program);
        // HIP 7 lets the program live on unless it is told otherwise.
        command.env("HIP_SKIP_ABORT_ON_GPU_ERROR", "0");
        let output = run(command.arg(code_object("kernels.hip")));
        assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output}");
        assert!(output.stderr.contains("on address 0xdead000"), "{output}");

        let report = recording.report();
        let unfinished = report["unfinished"].as_array().unwrap();
        assert_eq!(unfinished.iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["soft_gpu_gate"]);
        assert!(
            exported_elf(&recording.export("code-objects"), "soft_gpu_gate") == elf("kernels.hip")
        );
    }
}
