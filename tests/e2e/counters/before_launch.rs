//! `ringtrace counters`, and what `record` refuses before it runs anything.

use ringtrace_tests::{Finished, Recording, SoftGpu, ringtrace, run};
use std::fs;
use std::path::Path;

const LIST_FORM: &str = "rocprofiler-sdk:
  counters:
  - name: LEVEL
    description: >
      Waves in
      flight.
    definitions:
    - architectures: &both [gfx90a, gfx942]
      block: SQ
      event: 5
  - name: HALF
    description: Half of them.
    definitions:
    - architectures: [gfx1100]
      expression: LEVEL/3
    - architectures: *both
      expression: reduce(LEVEL,sum)/2
";

const MAP_FORM: &str = "LEVEL:
  architectures:
    gfx942/gfx90a:
      block: SQ
      event: 5
  description: Waves in flight.
HALF:
  architectures:
    gfx90a:
      expression: reduce(LEVEL,sum)/2
  description: Half of them.
";

/// With `rocm` in place of any ROCm that is installed.
fn counters(rocm: &Path, arguments: &[&str]) -> Finished {
    run(ringtrace().env("ROCM_PATH", rocm).arg("counters").args(arguments))
}

/// What `record` says as it refuses to run a program.
#[track_caller]
fn refusal(options: &[&str], library: Option<&str>) -> String {
    let recording = Recording::new();
    let mut command = recording.command(&SoftGpu::new(), options, "echo");
    let finished = run(command.envs(library.map(|path| ("RINGTRACE_AQLPROFILE", path))));
    assert!(matches!(finished.status.code(), Some(2 | 125)), "{}", finished.stderr);
    assert_eq!(finished.stdout, "", "the program must not run");
    assert!(!recording.folder().exists());
    finished.stderr
}

#[test]
fn counters_are_listed_and_searched() {
    let nowhere = Path::new("/nonexistent");
    let found = counters(nowhere, &["--soft-gpu", "l2", "NOT"]).succeeded().stdout;
    assert_eq!(
        found,
        "gfx90a: 1 counter, built in\n\nTCC_MISS (TCC block)\n    \
         Requests that the L2 cache could not serve.\n"
    );
    for architecture in ["gfx90a", "GFX942"] {
        let all = counters(nowhere, &["--gpu", architecture]).succeeded().stdout;
        assert!(all.contains(": 23 counters") && !all.contains("Unusable"), "{all}");
    }
    let none = counters(nowhere, &["--gpu", "gfx1100"]);
    assert!(!none.status.success() && none.stderr.contains("--counter-defs"));
}

#[test]
fn definitions_come_from_rocm_in_either_form_or_from_a_named_file() {
    let expected =
        "[gfx90a]\nHALF = reduce(LEVEL,sum)/2 # Half of them.\nLEVEL = SQ:5 # Waves in flight.\n";
    for text in [LIST_FORM, MAP_FORM, expected] {
        let rocm = tempfile::tempdir().unwrap();
        let file = rocm.path().join("share/rocprofiler-sdk/counter_defs.yaml");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        let search = ["--soft-gpu", "--as-definitions", "half"];
        assert_eq!(counters(rocm.path(), &search).succeeded().stdout, expected);
        let named = [&search[..], &["--counter-defs", file.to_str().unwrap()]].concat();
        assert_eq!(counters(Path::new("/nonexistent"), &named).succeeded().stdout, expected);
    }
}

#[test]
fn bad_definitions_are_refused_with_the_reason() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, reason) in [
        (LIST_FORM.replace("LEVEL/3", "LEVEL/"), "the definition of HALF: expected a number"),
        (MAP_FORM.replace("event: 5", "event: five"), "\"five\" is not a whole number"),
        ("A = 1\nB\n".into(), "line 2: expected NAME = "),
        ("just some words".into(), "not in the form"),
        (format!("a0: &a0 [x]\n{aliases}"), "more than 8 MiB"),
        (format!("a:\n{}x", "- ".repeat(100_000)), "nests more than 32"),
    ] {
        fs::write(&file, text).unwrap();
        let options = ["--pmc", "SQ_WAVES", "--counter-defs", file.path().to_str().unwrap()];
        let said = refusal(&options, None);
        assert!(said.contains(reason), "{said}");
    }
}

#[test]
fn too_many_counters_print_their_passes_and_stop() {
    let list = "SQ_WAVES,SQ_BUSY_CYCLES,SQ_INSTS_VALU,SQ_INSTS_MFMA,SQ_INSTS_SALU,SQ_INSTS_SMEM,\
                SQ_INSTS_LDS,SQ_INSTS_VMEM_RD,SQ_INSTS_VMEM_WR,sq_waves";
    let said = refusal(&["--pmc", list], None);
    assert!(said.contains("need 2 passes") && said.contains("--multi-pass"), "{said}");
    assert!(said.contains("pass 2: --pmc SQ_INSTS_VMEM_WR\n"), "{said}");

    let options = ["--pmc", list, "--multi-pass"];
    let mut failing = Recording::new().command(&SoftGpu::new(), &options, "sh");
    let finished = run(failing.args(["-c", "echo ran; exit 3"]));
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(3), "ran\n"));
    assert!(finished.stderr.contains("pass 2 of 2 is not run"));
}

#[test]
fn every_pass_starts_with_the_signals_that_the_program_would_have() {
    let scratch = Recording::new();
    fs::write(scratch.scratch("more"), "THIRD = GRBM:3").unwrap();
    let more = scratch.scratch("more").into_os_string().into_string().unwrap();
    let options = ["--pmc", "GPU_BUSY_PERCENT,THIRD", "--multi-pass", "--counter-defs", &more];
    let mut command = scratch.command(&SoftGpu::new(), &options, "grep");
    let shown = run(command.args(["SigBlk", "/proc/self/status"])).succeeded().stdout;
    assert_eq!(shown, "SigBlk:\t0000000000000000\n".repeat(2));
}

#[test]
fn mistakes_are_named_before_the_launch() {
    for (options, reason) in [
        ("--pmc SQ_WAVES,TCC_HITS", "no counter \"TCC_HITS\": did you mean TCC_HIT?"),
        ("--pmc TCC_HITS[3]", "no counter \"TCC_HITS\": did you mean TCC_HIT?"),
        ("--pmc TCC_HIT[x]", "no counter \"TCC_HIT[x]\""),
        ("--pmc ,", "names no counter"),
        ("-i /nonexistent/list.txt", "cannot use /nonexistent/list.txt"),
        ("--pmc SQ_WAVES --kernel-regex gemm(", "open group without closing"),
        ("--max-kernels 3", "--pmc"),
        ("--att --pmc SQ_WAVES", "cannot be used with"),
        ("--att --att-target-cu 16", "from 0 to 15"),
        ("--att --att-shader-engine-mask 0", "at least one bit"),
        ("--att --att-buffer-size 4G", "less than 4 GiB"),
        ("--att --att-buffer-size 4096", "at least 512 KiB"),
    ] {
        let said = refusal(&options.split(' ').collect::<Vec<_>>(), None);
        assert!(said.contains(reason), "{options}: {said}");
    }
}

#[test]
fn without_aqlprofile_it_says_what_to_install() {
    for options in [&["--pmc", "SQ_WAVES"][..], &["--att"]] {
        for library in ["/nonexistent/libhsa-amd-aqlprofile64.so", "libm.so.6"] {
            assert!(refusal(options, Some(library)).contains("install hsa-amd-aqlprofile"));
        }
    }
}
