//! Reading a trace through the crate `ringtrace`, and finding a dispatch's code after its unload.

use std::process::Command;

use ringtrace::View;
use ringtrace::stored::{Ending, Process, Trace};
use ringtrace_tests::{Recording, Runtime, SoftGpu, checkout, code_object, example, run};
use tempfile::TempDir;

/// Has a program load two modules in turn, eight times in all, and unload each after one launch.
/// They differ only in byte 15, which is padding. Returns the two, and the folder that holds them.
fn load_in_turn(command: &mut Command) -> ([Vec<u8>; 2], TempDir) {
    let folder = TempDir::new().unwrap();
    command.arg("in_turn");
    let modules = [("FIRST", 0), ("SECOND", 1)].map(|(name, mark)| {
        let mut elf = std::fs::read(code_object("kernels.hip")).unwrap();
        elf[15] = mark;
        std::fs::write(folder.path().join(name), &elf).unwrap();
        command.env(name, folder.path().join(name));
        elf
    });
    (modules, folder)
}

/// Each kernel's name, and its ELF if that can be read.
fn kernels(process: &Process) -> Vec<(String, Option<Vec<u8>>)> {
    let mut found = Vec::new();
    let mut batches = process.batches();
    while let Some(batch) = batches.next_batch().unwrap() {
        assert_eq!(batch.dropped(), 0);
        for record in batch.records() {
            if let View::Dispatch(it) = record.view() {
                found.push((it.index, it.name.to_owned(), process.elf(it.kernel.unwrap()).ok()));
            }
        }
    }
    found.sort();
    found.into_iter().map(|(_, name, elf)| (name, elf)).collect()
}

#[test]
fn a_stored_dispatch_leads_to_its_elf() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let recording = Recording::new();
    let mut command =
        recording.command(&SoftGpu::new(), &[], runtime.program("code_object_loads.c"));
    let (modules, _folder) = load_in_turn(&mut command);
    run(command.env("RANK", "3").env("WORLD_SIZE", "4")).succeeded();

    let trace = Trace::open(recording.folder()).unwrap();
    let [process] = &trace.processes().map(Result::unwrap).collect::<Vec<_>>()[..] else {
        panic!("one process")
    };
    assert_eq!((process.ending(), process.rank(), process.dropped()), (Ending::Exited, Some(3), 0));
    assert_eq!(process.command()[1..], ["in_turn"]);
    let expected = (0..8).map(|turn| ("alpha".to_owned(), Some(modules[turn % 2].clone())));
    assert!(kernels(process) == expected.collect::<Vec<_>>());
    assert_eq!(process.damage(), [""; 0]);

    std::fs::remove_dir_all(recording.folder().join("code-objects")).unwrap();
    assert_eq!(kernels(process), vec![("alpha".to_owned(), None); 8]);
}

#[test]
fn the_first_releases_trace_is_read_and_an_empty_folder_is_refused() {
    let trace = Trace::open(checkout().join("trace/tests/version-1")).unwrap();
    let processes: Vec<_> = trace.processes().map(Result::unwrap).collect();
    let seen: Vec<_> = processes.iter().map(|it| (it.pid(), it.host(), it.ending())).collect();
    assert_eq!(seen, [(6186, "example", Ending::Exited), (6202, "example", Ending::Recovered)]);
    assert_eq!(kernels(&processes[0]).len(), 11);

    let empty = tempfile::tempdir().unwrap();
    assert!(Trace::open(&empty).unwrap_err().to_string().contains("holds no trace"));
    assert!(
        Trace::open(empty.path().join("absent")).unwrap_err().to_string().contains("cannot read")
    );
}

#[test]
fn a_live_dispatch_leads_to_its_kernel_object_and_elf_after_the_unload() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let mut command = SoftGpu::new().command(runtime.program("code_object_loads.c"));
    let (modules, _folder) = load_in_turn(&mut command);
    let finished =
        run(command.env("HSA_TOOLS_LIB", example("ringtrace-tests", "history_probe"))).succeeded();
    let launches = finished.numbers("alpha").into_iter().zip(modules.iter().cycle());
    let expected: Vec<_> = launches.map(|(object, elf)| format!("{object} {}", elf[15])).collect();
    assert_eq!(crate::sdk::lines(&finished, "launched"), expected, "{finished}");
    assert_eq!(finished.numbers("remembered"), [0]);
}

#[test]
fn c_reads_each_trace_with_its_own_names_and_finds_an_unloaded_kernel() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let program = super::linked(&runtime, "api_stored.c", &[]);
    let recording = Recording::new();
    let gpu = SoftGpu::new();
    let mut command = recording.command(&gpu, &[], runtime.program("code_object_loads.c"));
    let (modules, _folder) = load_in_turn(&mut command);
    run(&mut command).succeeded();

    let folders = [recording.folder(), "absent".into(), checkout().join("trace/tests/version-1")];
    let read = run(Command::new(&program).args(folders)).succeeded();
    let mut stored = crate::sdk::lines(&read, "stored");
    stored[..8].sort();
    let agent = recording.process().catalog().agents().last().unwrap().name.clone();
    let expected: Vec<_> =
        (0..8).map(|turn| format!("{turn} alpha {agent} {}", turn % 2)).collect();
    assert_eq!(stored[..8], expected);
    assert!(stored[8..].iter().any(|line| line.ends_with(" _Z5gammaPi gfx90a -1")), "{read}");
    assert_eq!(
        crate::sdk::lines(&read, "process")[1..],
        ["example ended 0 damage ''", "example ended 2 damage ''"]
    );
    assert!(crate::sdk::lines(&read, "error")[0].starts_with("cannot read absent"), "{read}");

    let live = run(gpu.command(&program).env("HSA_TOOLS_LIB", super::libringtrace())).succeeded();
    assert_eq!(crate::sdk::lines(&live, "live"), [format!("beta {}", modules[0].len())]);
}
