//! An export that fails leaves nothing, and none overwrites anything.

use super::*;
use std::fs;
use std::os::unix::process::ExitStatusExt;

/// Every file and folder below `folder`, with each file's bytes.
fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        found.extend(if path.is_dir() { contents(&path) } else { Vec::new() });
        found.push((path.clone(), fs::read(path).unwrap_or_default()));
    }
    found.sort();
    found
}

fn kernels(count: u64) -> Recording {
    one_process(|it| (1..=count).for_each(|at| it.kernel("busy", at * 997, at * 997 + at % 900)))
}

#[test]
fn nothing_is_overwritten() {
    let recording = two_hosts();
    let (file, link) = (recording.scratch("file"), recording.scratch("link"));
    fs::write(&file, "mine").unwrap();
    std::os::unix::fs::symlink(recording.scratch("nowhere"), &link).unwrap();
    for format in FORMATS.into_iter().chain(["json", "kineto", "flamegraph", "pprof"]) {
        let earlier = recording.export(format);
        let before = contents(&recording.scratch(""));
        for output in [&earlier, &file, &link] {
            let finished = run(&mut export_command(&recording, format, output));
            assert_eq!(finished.status.code(), Some(1));
            assert!(finished.stderr.contains("exists: delete it"), "{}", finished.stderr);
            assert!(contents(&recording.scratch("")) == before, "{format} changed something");
        }
    }
}

#[test]
fn a_dash_is_not_taken_for_a_files_name() {
    let recording = kernels(1);
    let mut export = export_command(&recording, "perfetto", Path::new("-"));
    let finished = run(export.current_dir(recording.scratch("")));
    assert!(finished.stderr.contains("cannot go to standard output"), "{finished}");
    assert!(finished.status.code() == Some(1) && !recording.scratch("-").exists());
}

#[test]
fn a_disk_that_fills_is_left_as_it_was() {
    let recording = kernels(5000);
    let before = contents(&recording.scratch(""));
    for format in FORMATS.into_iter().chain(["json", "kineto"]) {
        let output = recording.scratch("new/folders/out");
        let (export, mut limited) =
            (export_command(&recording, format, &output), Command::new("sh"));
        limited.args(["-c", "ulimit -f 32; exec \"$@\"", "sh"]).arg(export.get_program());
        let finished = run(limited.args(export.get_args()));
        assert_eq!(finished.status.code(), Some(1), "{format}");
        assert!(finished.stderr.contains("did not write"), "{}", finished.stderr);
        assert!(contents(&recording.scratch("")) == before, "{format} left something");
    }
    let output = recording.scratch("new/folders/out");
    run(&mut export_command(&recording, "perfetto", &output)).succeeded();
    assert!(output.is_file());
}

#[test]
fn a_signal_ends_it_and_leaves_nothing() {
    let recording = kernels(300_000);
    let entries = || fs::read_dir(recording.scratch("")).unwrap().count();
    let export = spawn(&mut export_command(&recording, "sqlite", &recording.scratch("out")));
    let has_begun = (0..60_000).any(|_| {
        std::thread::sleep(Duration::from_millis(1));
        entries() == 2
    });
    export.signal(libc::SIGTERM);
    assert_eq!(export.finish().status.signal(), Some(libc::SIGTERM));
    assert!(has_begun);
    assert_eq!(entries(), 1);
}

#[test]
fn a_trace_with_no_records_gives_valid_files() {
    let recording = one_process(|_| {});
    let [perfetto, _, sqlite, _] = FORMATS.map(|format| recording.export(format));
    expect("sqlite", &sqlite, &[("SELECT * FROM top", json!([]))]);
    if has_readers() {
        expect("perfetto", &perfetto, &[("SELECT count(*) FROM slice", json!([[0]]))]);
    }
}

#[test]
fn perfetto_takes_512_processes_with_one_pid_and_refuses_more() {
    let recording = Recording::new();
    for rank in 0..=512 {
        let host = format!("node{rank}").leak();
        let who = Identity { host, rank: Some(rank), ..Identity::default() };
        Synthetic::write(&recording.folder(), who, |it| it.kernel("busy", 1000, 2000));
    }
    let output = recording.scratch("out");
    let finished = run(&mut export_command(&recording, "perfetto", &output));
    assert!(finished.stderr.contains("over 512 processes have PID 100"), "{finished}");
    assert!(finished.status.code() == Some(1) && !output.exists());

    run(export_command(&recording, "perfetto", &output).args(["--rank", "0-511"])).succeeded();
    if has_readers() {
        let sql = "SELECT count(DISTINCT pid), min(pid) FROM process WHERE name LIKE 'rank %'";
        expect("perfetto", &output, &[(sql, json!([[512, 100]]))]);
    }
}
