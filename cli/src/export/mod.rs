//! `ringtrace export`: a trace in other tools' formats. `docs/export.md` describes them.

mod att;
mod code_objects;
mod columns;
mod csv;
mod event;
mod interrupt;
mod parquet;
mod perfetto;
mod source;
mod sqlite;
mod staging;
mod tables;

use crate::filter::{Filter, Selection};
use crate::overview::Overview;
use crate::say;
use anyhow::{Context, Result, ensure};
use staging::Staging;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,

    /// What to write
    #[arg(long)]
    format: Format,

    /// Where to write it. Nothing is overwritten
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,

    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    /// A timeline to open at ui.perfetto.dev
    Perfetto,
    /// A folder with a file for each kind and its statistics, in rocprofv3's columns
    Csv,
    /// A database with rocpd's tables and views
    Sqlite,
    /// A folder partitioned by kind, host and PID, for DuckDB or Spark
    Parquet,
    /// A folder with the ELF files of the GPU code, and their kernels' register counts
    CodeObjects,
    /// A folder with the thread traces of `record --att` and their code, for AMD's decoder
    Att,
}

/// As `ringtrace export` with these arguments.
pub(crate) fn convert(
    folder: PathBuf,
    format: Format,
    output: PathBuf,
    filter: Filter,
) -> Result<()> {
    run(&Arguments { folder, format, output, filter })
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    ensure!(
        arguments.output.as_os_str() != "-",
        "an export cannot go to standard output: give -o a path, or ./- for that very name"
    );
    let trace = crate::overview::open(&arguments.folder)?;
    let selection = arguments.filter.select(&trace)?;
    let shown = arguments.output.display();
    let overview =
        write(arguments, &selection).with_context(|| format!("did not write {shown}"))?;
    say(format_args!("wrote {shown}"));
    overview.notes().iter().chain(&overview.warnings).for_each(say);
    Ok(())
}

fn write(arguments: &Arguments, selection: &Selection<'_>) -> Result<Overview> {
    // Dropped last, when the staging folder is gone.
    let _signals = interrupt::Deferred::new();
    let staging = match arguments.format {
        Format::Perfetto | Format::Sqlite => Staging::file(&arguments.output),
        _ => Staging::folder(&arguments.output),
    }?;
    let overview = match arguments.format {
        Format::Perfetto => perfetto::write(selection, staging.draft()),
        Format::Csv => csv::write(selection, &staging),
        Format::Sqlite => sqlite::write(selection, staging.draft()),
        Format::Parquet => parquet::write(selection, &staging),
        Format::Att => att::write(selection, &arguments.folder, &staging),
        Format::CodeObjects => code_objects::write(selection, &arguments.folder, &staging),
    }?;
    interrupt::check()?;
    staging.publish()?;
    Ok(overview)
}
