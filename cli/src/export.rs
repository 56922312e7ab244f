//! `ringtrace export`. `docs/export.md` is its manual.

use crate::filter::FilterArguments;
use crate::progress::Progress;
use crate::say;
use anyhow::{Result, ensure};
use ringtrace_analysis::Filter;
use ringtrace_analysis::export::{Format, export};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,

    /// What to write
    #[arg(long)]
    format: FormatName,

    /// Where to write it. Nothing is overwritten
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,

    #[command(flatten)]
    filter: FilterArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// A timeline to open at ui.perfetto.dev
    Perfetto,
    /// A folder with a file for each kind and its statistics, in rocprofv3's columns
    Csv,
    /// A database with rocpd's tables and views
    Sqlite,
    /// rocprofv3's JSON
    Json,
    /// A folder with PyTorch's trace JSON for each rank, for Holistic Trace Analysis or TraceLens
    Kineto,
    /// A folder partitioned by kind, host and PID, for DuckDB or Spark
    Parquet,
    /// A folder with the ELF files of the GPU code, and their kernels' register counts
    CodeObjects,
    /// A folder with the thread traces of `record --att` and their code, for AMD's decoder
    Att,
    /// An SVG of GPU time by the call stacks of `record --stacks`
    Flamegraph,
    /// The same as a profile for pprof
    Pprof,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let format = match arguments.format {
        FormatName::Perfetto => Format::Perfetto,
        FormatName::Csv => Format::Csv,
        FormatName::Sqlite => Format::Sqlite,
        FormatName::Json => Format::Json,
        FormatName::Kineto => Format::Kineto,
        FormatName::Parquet => Format::Parquet,
        FormatName::CodeObjects => Format::CodeObjects,
        FormatName::Flamegraph => Format::Flamegraph,
        FormatName::Pprof => Format::Pprof,
        FormatName::Att => Format::Att,
    };
    convert(&arguments.folder, &arguments.filter.filter(), format, &arguments.output)
}

/// As `ringtrace export` with these arguments.
pub(crate) fn convert(folder: &Path, filter: &Filter, format: Format, output: &Path) -> Result<()> {
    ensure!(
        output.as_os_str() != "-",
        "an export cannot go to standard output: give -o a path, or ./- for that very name"
    );
    let overview = export(folder, filter, format, output, &Progress::new("exporting"))?;
    say(format_args!("wrote {}", output.display()));
    overview.notes().iter().chain(&overview.warnings).for_each(say);
    Ok(())
}
