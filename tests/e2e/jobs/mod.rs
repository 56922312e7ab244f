//! Jobs of several ranks: their collectives, and why they hang or die.

mod records;

use std::path::{Path, PathBuf};
use std::process::Command;

use ringtrace_tests::{Recording, Runtime, SoftGpu};

pub(crate) use records::assert_tour;

/// Builds `rccl_imitation.c` under RCCL's file name.
fn imitation(runtime: &Runtime, recording: &Recording, flags: &[&str]) -> PathBuf {
    let built = runtime.program_with("rccl_imitation.c", &[&["-shared"], flags].concat());
    let path = recording.scratch("librccl.so.1");
    std::fs::copy(built, &path).unwrap();
    path
}

/// Records a scenario of `rccl_job.hip`.
pub(crate) fn job(
    runtime: &Runtime,
    recording: &Recording,
    gpu: &SoftGpu,
    (scenario, ranks): (&str, u32),
    library: &Path,
) -> Command {
    let mut command = recording.command(gpu, &[], runtime.program("rccl_job.hip"));
    command.arg(scenario).arg(ranks.to_string()).arg(library);
    command
}
