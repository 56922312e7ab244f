//! rocprofv3's flags that do nothing here: those for what we lack, and those that we have no need of.

use clap::{Arg, ArgMatches};

/// Flags, and what to do in their place.
const REFUSED: &[(&[&str], &str)] = &[
    (
        &[
            "pc-sampling-beta-enabled",
            "pc-sampling-unit",
            "pc-sampling-method",
            "pc-sampling-interval",
        ],
        "it takes no PC samples; use --att to look inside a kernel, or AMD's rocprofv3",
    ),
    (
        &["spm", "spm-beta-enabled", "spm-sample-interval", "spm-sample-interval-unit"],
        "it does not stream counters; use --pmc to count for each kernel",
    ),
    (
        &["ompt-trace", "rocdecode-trace", "rocjpeg-trace", "rocshmem-trace", "hipfile-trace"],
        "it does not trace that library's calls; --runtime-trace shows the work that they launch",
    ),
    (
        &["kokkos-trace"],
        "it has no Kokkos tool; name Kokkos's ROCTx connector in KOKKOS_TOOLS_LIBS, and use \
         --marker-trace --kernel-rename",
    ),
    (
        &["hip-graph-trace", "hip-event-trace"],
        "it has no such records; --hip-trace --kernel-trace gives the calls, and each kernel's graph",
    ),
    (
        &[
            "att-activity",
            "att-perfcounters",
            "att-perfcounter-ctrl",
            "att-perfcounter-target-only",
        ],
        "its thread traces hold no counters; leave the flag out, and use --pmc in another run",
    ),
    (
        &["att-consecutive-kernels", "att-no-intercept", "att-no-detail"],
        "it traces one kernel at a time, in full; choose them with --kernel-include-regex and \
         --kernel-iteration-range",
    ),
    (
        &["replay-mode", "kernel-replay-beta-enabled"],
        "it does not replay kernels; leave the flag out to run the program once for each pass",
    ),
    (
        &["pid", "attach-duration-msec", "attach-children", "attach-sync-output"],
        "it cannot enter a running process; start the program with `ringtrace record --paused`, \
         and use `ringtrace attach PID`",
    ),
    (&["perfetto-backend"], "it writes the timeline itself; leave the flag out"),
    (&["output-config", "echo", "benchmark-mode"], "it has no such mode; leave the flag out"),
    (&["doctor"], "its own check is `ringtrace doctor`"),
];

/// They tune rocprofv3's own machinery.
#[rustfmt::skip]
const NEEDLESS: [&str; 16] = [
    "log-level", "perfetto-buffer-size", "perfetto-buffer-fill-policy", "perfetto-shmem-size-hint",
    "disable-signal-handlers", "process-sync", "minimum-output-data", "suppress-marker-preload",
    "rocm-root", "sdk-soversion", "sdk-version", "readlink", "realpath", "att-library-path",
    "att-serialize-all", "att-resource-mode",
];

/// Values that ask for nothing.
const OFF: [&str; 8] = ["n", "no", "f", "false", "off", "0", "inprocess", "application"];

pub(super) fn flags() -> impl Iterator<Item = Arg> {
    let names = REFUSED.iter().flat_map(|(names, _)| names.iter().copied()).chain(NEEDLESS);
    names.map(|name| {
        let flag = Arg::new(name).long(name).num_args(0..).default_missing_value("true").hide(true);
        if name == "pid" { flag.short('p').alias("attach") } else { flag }
    })
}

pub(super) fn refuse(found: &ArgMatches) -> Result<(), String> {
    for (names, remedy) in REFUSED {
        for name in *names {
            let mut values = found.get_many::<String>(name).into_iter().flatten();
            if values.any(|value| !OFF.contains(&value.to_lowercase().as_str())) {
                return Err(format!("ringtrace cannot follow --{name}: {remedy}"));
            }
        }
    }
    Ok(())
}
