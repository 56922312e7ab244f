//! `ringtrace run`: runs a program that has a tracer of its own, on our library.

use crate::libraries;
use crate::preload::{self, cannot_prepare, cannot_start};
use anyhow::{Context, Result};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The name by which clients open the SDK at run time.
const UNVERSIONED: &str = "librocprofiler-sdk.so";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Put ringtrace's librocprofiler-sdk.so.1 in the place of AMD's
    #[arg(long, required = true)]
    as_sdk: bool,

    /// Run on the software GPU, which needs no hardware and simulates kernel times
    #[arg(long)]
    soft_gpu: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Becomes the program, and so returns only if that cannot be started.
pub(crate) fn run(arguments: &Arguments) -> ExitCode {
    match prepare(arguments) {
        Ok(mut command) => cannot_start(Path::new(&arguments.command[0]), &command.exec()),
        Err(error) => cannot_prepare(&error),
    }
}

fn prepare(arguments: &Arguments) -> Result<Command> {
    let sdk = libraries::SDK.unpack()?;
    let soft_gpu = arguments.soft_gpu.then(|| libraries::SOFT_GPU.unpack()).transpose()?;
    let (folder, name) = sdk.parent().zip(sdk.file_name()).context("the cache has no folder")?;
    libraries::link(name.as_ref(), folder, UNVERSIONED)?;

    let mut command = preload::command(&arguments.command, &sdk, soft_gpu.as_ref());
    // The folder holds nothing else, so it can come first.
    let mut search = folder.as_os_str().to_owned();
    if let Some(rest) = std::env::var_os("LD_LIBRARY_PATH").filter(|rest| !rest.is_empty()) {
        search.extend([":".into(), rest]);
    }
    command.env("LD_LIBRARY_PATH", search);
    // Triton looks in a ROCm wheel before it searches.
    command.env("TRITON_ROCPROFILER_SDK_LIB_PATH", folder);
    command.env("TRITON_ROCPROFILER_SDK_LIBRARY", UNVERSIONED);
    Ok(command)
}
