//! The flags that say what to trace. One of our kinds may hold several of rocprofv3's *domains*, so
//! what is recorded can be more than what the files show.

use super::flags::switch;
use clap::{Arg, ArgMatches};

/// A flag, those that switch it on unless it is given, its `--trace` name and its domain. The last
/// two are empty for a flag that only switches others on.
type Entry = (&'static str, &'static [&'static str], &'static str, &'static str);

const BOTH: &[&str] = &["runtime-trace", "sys-trace"];

const FLAGS: &[Entry] = &[
    ("runtime-trace", &[], "", ""),
    ("sys-trace", &[], "", ""),
    ("kernel-trace", BOTH, "kernel", "KERNEL_DISPATCH"),
    ("memory-copy-trace", BOTH, "copy", "MEMORY_COPY"),
    ("memory-allocation-trace", BOTH, "alloc", "MEMORY_ALLOCATION"),
    ("scratch-memory-trace", BOTH, "scratch", "SCRATCH_MEMORY"),
    ("marker-trace", BOTH, "marker", "MARKER_CORE_API"),
    ("rccl-trace", BOTH, "rccl", "RCCL_API"),
    ("hip-trace", &["sys-trace"], "", ""),
    ("hip-runtime-trace", &["hip-trace", "runtime-trace"], "hip", "HIP_RUNTIME_API"),
    ("hip-compiler-trace", &["hip-trace"], "hip", "HIP_COMPILER_API"),
    ("hsa-trace", &["sys-trace"], "", ""),
    ("hsa-core-trace", &["hsa-trace"], "hsa", "HSA_CORE_API"),
    ("hsa-amd-trace", &["hsa-trace"], "hsa", "HSA_AMD_EXT_API"),
    ("hsa-image-trace", &["hsa-trace"], "hsa", "HSA_IMAGE_EXT_API"),
    ("hsa-finalizer-trace", &["hsa-trace"], "hsa", "HSA_FINALIZE_EXT_API"),
    ("kfd-trace", BOTH, "", ""),
    ("kfd-page-migration-trace", &["kfd-trace"], "migration", "PAGE_MIGRATION"),
    ("kfd-page-mapping-trace", &["kfd-trace"], "migration", "PAGE_MIGRATION"),
    ("kfd-queue-trace", &["kfd-trace"], "migration", "PAGE_MIGRATION"),
    ("kfd-dropped-events-trace", &["kfd-trace"], "migration", "PAGE_MIGRATION"),
];

pub(super) fn flags() -> impl Iterator<Item = Arg> {
    FLAGS.iter().map(|&(name, _, kind, domain)| {
        let (short, help) = match name {
            "runtime-trace" => {
                (Some('r'), "All but HSA's calls and those of HIP's compiler".into())
            }
            "sys-trace" => (Some('s'), "All of these".into()),
            _ if kind.is_empty() => (None, format!("Every --{}-*-trace", &name[..3])),
            _ => (None, format!("The domain {domain}, of --trace {kind}")),
        };
        switch(Arg::new(name).long(name).short(short).help(help)).help_heading("What to trace")
    })
}

/// The flags with a domain that are on.
pub(super) struct Traced(Vec<&'static Entry>);

impl Traced {
    pub(super) fn of(found: &ArgMatches) -> Self {
        let mut on: Vec<&Entry> = Vec::new();
        // A flag comes after those that switch it on.
        for entry @ (name, parents, ..) in FLAGS {
            let is_implied = on.iter().any(|(earlier, ..)| parents.contains(earlier));
            if found.get_one(name).copied().unwrap_or(is_implied) {
                on.push(entry);
            }
        }
        on.retain(|(_, _, kind, _)| !kind.is_empty());
        Self(on)
    }

    /// Their `--trace` names.
    pub(super) fn kinds(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|&&(_, _, kind, _)| kind)
    }

    /// The domains that neither they nor the lists of `--trace` ask for.
    pub(super) fn hidden(&self, lists: &[String]) -> Vec<&'static str> {
        let listed: Vec<_> = lists.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        let is_asked = |kind, domain| {
            listed.contains(&"all")
                || listed.contains(&kind)
                || self.0.iter().any(|on| on.3 == domain)
        };
        let unasked = FLAGS.iter().filter(|it| !it.2.is_empty() && !is_asked(it.2, it.3));
        unasked.map(|&(.., domain)| domain).collect()
    }
}
