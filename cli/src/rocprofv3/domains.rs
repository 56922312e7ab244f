//! The flags that say what to trace. One of our kinds may hold several of rocprofv3's *domains*, so
//! what is recorded can be more than what the files show.

use super::flags::switch;
use clap::{Arg, ArgMatches};

struct Flag {
    name: &'static str,
    /// The flags that switch it on, unless it is given itself.
    implied_by: &'static [&'static str],
    /// `None` for a flag that only switches others on.
    domain: Option<Domain>,
    help: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
struct Domain {
    /// The `--trace` name that records it.
    kind: &'static str,
    name: &'static str,
}

const fn group(
    name: &'static str,
    implied_by: &'static [&'static str],
    help: &'static str,
) -> Flag {
    Flag { name, implied_by, domain: None, help }
}

const fn single(
    name: &'static str,
    implied_by: &'static [&'static str],
    kind: &'static str,
    domain: &'static str,
    help: &'static str,
) -> Flag {
    Flag { name, implied_by, domain: Some(Domain { kind, name: domain }), help }
}

const BOTH: &[&str] = &["runtime-trace", "sys-trace"];
const HSA: &[&str] = &["hsa-trace"];
const KFD: &[&str] = &["kfd-trace"];
const AS_KFD: &str = "The same as --kfd-trace";

/// A flag comes after those that switch it on.
#[rustfmt::skip]
const FLAGS: &[Flag] = &[
    group("runtime-trace", &[], "All of these but HSA's calls and those of HIP's compiler"),
    group("sys-trace", &[], "All of these"),
    single("kernel-trace", BOTH, "kernel", "KERNEL_DISPATCH", "Kernels"),
    single("memory-copy-trace", BOTH, "copy", "MEMORY_COPY", "Copies"),
    single("memory-allocation-trace", BOTH, "alloc", "MEMORY_ALLOCATION", "Allocations and frees"),
    single("scratch-memory-trace", BOTH, "scratch", "SCRATCH_MEMORY", "Queues' scratch memory"),
    single("marker-trace", BOTH, "marker", "MARKER_CORE_API", "ROCTx ranges and marks"),
    single("rccl-trace", BOTH, "rccl", "RCCL_API", "RCCL's calls and collectives"),
    group("hip-trace", &["sys-trace"], "All HIP calls"),
    single("hip-runtime-trace", &["hip-trace", "runtime-trace"], "hip", "HIP_RUNTIME_API",
        "The HIP calls that the program makes"),
    single("hip-compiler-trace", &["hip-trace"], "hip", "HIP_COMPILER_API",
        "The HIP calls that the compiler adds"),
    group("hsa-trace", &["sys-trace"], "All HSA calls"),
    single("hsa-core-trace", HSA, "hsa", "HSA_CORE_API", "HSA's core calls"),
    single("hsa-amd-trace", HSA, "hsa", "HSA_AMD_EXT_API", "The calls of AMD's extensions to HSA"),
    single("hsa-image-trace", HSA, "hsa", "HSA_IMAGE_EXT_API", "HSA's image calls"),
    single("hsa-finalizer-trace", HSA, "hsa", "HSA_FINALIZE_EXT_API", "HSA's finalizer calls"),
    group("kfd-trace", BOTH, "The driver's events, such as page migrations"),
    single("kfd-page-migration-trace", KFD, "migration", "PAGE_MIGRATION", AS_KFD),
    single("kfd-page-mapping-trace", KFD, "migration", "PAGE_MIGRATION", AS_KFD),
    single("kfd-queue-trace", KFD, "migration", "PAGE_MIGRATION", AS_KFD),
    single("kfd-dropped-events-trace", KFD, "migration", "PAGE_MIGRATION", AS_KFD),
];

pub(super) fn flags() -> impl Iterator<Item = Arg> {
    FLAGS.iter().map(|&Flag { name, help, .. }| {
        let short = match name {
            "runtime-trace" => Some('r'),
            "sys-trace" => Some('s'),
            _ => None,
        };
        switch(Arg::new(name).long(name).short(short).help(help)).help_heading("What to trace")
    })
}

/// The domains whose flags are on.
pub(super) struct Traced(Vec<Domain>);

impl Traced {
    pub(super) fn of(found: &ArgMatches) -> Self {
        let mut on: Vec<&Flag> = Vec::new();
        for flag in FLAGS {
            let is_implied = on.iter().any(|earlier| flag.implied_by.contains(&earlier.name));
            if found.get_one(flag.name).copied().unwrap_or(is_implied) {
                on.push(flag);
            }
        }
        Self(on.iter().filter_map(|flag| flag.domain).collect())
    }

    /// Their `--trace` names.
    pub(super) fn kinds(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|domain| domain.kind)
    }

    /// The domains that neither the flags nor the lists of `--trace` ask for.
    pub(super) fn hidden(&self, lists: &[String]) -> Vec<&'static str> {
        let listed: Vec<_> = lists.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        let is_asked = |domain: &Domain| {
            listed.contains(&"all") || listed.contains(&domain.kind) || self.0.contains(domain)
        };
        let all = FLAGS.iter().filter_map(|flag| flag.domain);
        all.filter(|domain| !is_asked(domain)).map(|domain| domain.name).collect()
    }
}
