//! `ringtrace export`: a trace in other tools' formats.

mod code_objects;
mod csv;
mod csv_table;

use crate::say;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = "ringtrace-out")]
    folder: PathBuf,

    /// What to write
    #[arg(long)]
    format: Format,

    /// Where to write it. Nothing is overwritten
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A folder with a file for each kind, in rocprofv3's columns
    Csv,
    /// A folder with the ELF files of the GPU code, and their kernels' register counts
    CodeObjects,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let trace = crate::overview::open(&arguments.folder)?;
    let overview = match arguments.format {
        Format::CodeObjects => code_objects::write(&trace, &arguments.folder, &arguments.output)?,
        Format::Csv => csv::write(&trace, &arguments.output)?,
    };
    say(format_args!("wrote {}", arguments.output.display()));
    overview.notes().iter().chain(&overview.warnings).for_each(say);
    Ok(())
}
