//! `ringtrace diff`.

use super::*;

/// Ten steps, each a range around these kernels.
fn steps(kernels: &[(&str, u64)]) -> TempDir {
    trace_of(|process| {
        for step in 0..10 {
            let mut at = T + step * MS;
            process.push("step", at);
            for &(name, ns) in kernels {
                process.kernel(name, at, at + ns);
                at += ns;
            }
            process.pop(at);
        }
    })
}

pub(super) fn diff(a: impl AsRef<Path>, b: impl AsRef<Path>, options: &[&str]) -> Finished {
    run(ringtrace().arg("diff").args([a.as_ref(), b.as_ref()]).args(options))
}

#[test]
fn it_shows_what_got_slower_faster_appeared_and_vanished() {
    let a = steps(&[("gemm", 10_000), ("norm", 2000), ("same", 1000), ("old", 100)]);
    let b = steps(&[("gemm", 15_000), ("norm", 1000), ("same", 1050), ("new\x1b[2J", 100)]);
    let finished = diff(&a, &b, &["--json"]);
    assert_eq!(finished.status.code(), Some(1));
    let found: Value = serde_json::from_str(&finished.stdout).unwrap();
    assert_eq!(
        rows(&found["rows"], &["kind", "name", "verdict"]),
        json!([
            ["kernel", "gemm", "slower"],
            ["range", "step", "slower"],
            ["kernel", "norm", "faster"],
            ["kernel", "new\x1b[2J", "appeared"],
            ["kernel", "old", "vanished"],
            ["kernel", "same", "unchanged"],
        ])
    );
    let text = diff(&a, &b, &[]).stdout;
    let counts = "2 slower, 1 faster, 1 appeared, 1 vanished, 1 unchanged";
    assert_says(
        &text,
        &["10.0 µs   15.0 µs  +50.0%  slower", "-50.0%  faster", "new\\u{1b}[2J", counts],
    );
    assert!(!text.contains("same"), "{text}");
}

#[test]
fn the_exit_status_follows_the_threshold() {
    let (a, b) = (steps(&[("gemm", 10_000)]), steps(&[("gemm", 12_000)]));
    let code = |a, b, options: &[&str]| diff(a, b, options).status.code().unwrap();
    assert_eq!(
        [code(&a, &a, &["--threshold", "0"]), code(&b, &a, &[]), code(&a, &b, &[])],
        [0, 0, 1]
    );
    assert_eq!(["19.9%", "20"].map(|it| code(&a, &b, &["--threshold", it])), [1, 0]);
    assert_eq!(
        ["0", "2us", "3us", "2"].map(|it| code(&a, &b, &["--min-change", it])),
        [1, 1, 0, 2]
    );
    assert_eq!(code(&a, &b, &["--threshold=-1"]), 2);
}

#[test]
fn more_calls_of_the_same_length_show_in_the_total() {
    let (a, b) = (steps(&[("gemm", 100)]), steps(&[("gemm", 100), ("gemm", 100)]));
    let verdict = |by| {
        let found: Value =
            serde_json::from_str(&diff(&a, &b, &["--json", "--by", by]).stdout).unwrap();
        let mut rows = found["rows"].as_array().unwrap().iter();
        rows.find(|row| row["kind"] == "kernel").unwrap()["verdict"].clone()
    };
    assert_eq!(
        ["p50", "p99", "mean", "total"].map(verdict),
        ["unchanged", "unchanged", "unchanged", "slower"]
    );
}

#[test]
fn a_missing_or_empty_trace_is_trouble_and_never_a_pass() {
    let a = steps(&[("gemm", 100)]);
    let empty = trace_of(|_| {});
    for (b, cause) in
        [(empty.path().into(), "no kernel or range"), (a.path().join("none"), "cannot read")]
    {
        let finished = diff(&a, b, &[]);
        assert_eq!(finished.status.code(), Some(2));
        assert_says(&finished.stderr, &[cause]);
    }
}
