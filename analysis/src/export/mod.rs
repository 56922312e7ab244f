//! A trace in other tools' formats. `docs/export.md` describes them.

mod agents;
mod att;
mod code_objects;
mod columns;
mod csv;
mod event;
mod interrupt;
mod json;
mod kineto;
mod parquet;
mod perfetto;
mod profile;
mod protobuf;
pub mod rocprofv3;
mod source;
mod sqlite;
mod stacks;
mod staging;
mod stats;
mod tables;

use crate::filter::{Filter, Selection};
use crate::observer::Observer;
use crate::overview::Overview;
use anyhow::{Context, Result};
use staging::Staging;
use std::path::Path;

/// What an export writes.
#[derive(Clone, Copy)]
pub enum Format {
    /// A timeline in Perfetto's protobuf.
    Perfetto,
    /// A folder of rocprofv3's tables.
    Csv,
    /// A database with rocpd's tables and views.
    Sqlite,
    /// rocprofv3's JSON.
    Json,
    /// A folder of PyTorch's trace JSON.
    Kineto,
    /// A partitioned folder of tables.
    Parquet,
    /// A folder of the GPU code's ELF files.
    CodeObjects,
    /// A folder of thread traces.
    Att,
    /// An SVG of the kernels' time by call stack.
    Flamegraph,
    /// The same as a profile for pprof.
    Pprof,
}

/// Converts the trace in `folder`. `output` appears whole or not at all, and replaces nothing.
pub fn export(
    folder: &Path,
    filter: &Filter,
    format: Format,
    output: &Path,
    observer: &dyn Observer,
) -> Result<Overview> {
    let trace = crate::overview::open(folder)?;
    let selection = filter.select(&trace, observer)?;
    write(folder, &selection, format, output)
        .with_context(|| format!("did not write {}", output.display()))
}

fn write(
    folder: &Path,
    selection: &Selection<'_>,
    format: Format,
    output: &Path,
) -> Result<Overview> {
    // Dropped last, when the staging folder is gone.
    let _signals = interrupt::Deferred::new();
    let staging = match format {
        Format::Perfetto | Format::Sqlite | Format::Json | Format::Flamegraph | Format::Pprof => {
            Staging::file(output)
        }
        _ => Staging::folder(output),
    }?;
    let overview = match format {
        Format::Perfetto => perfetto::write(selection, staging.draft()),
        Format::Csv => csv::write(selection, &staging),
        Format::Sqlite => sqlite::write(selection, staging.draft()),
        Format::Json => json::write(selection, staging.draft()),
        Format::Kineto => kineto::write(selection, &staging),
        Format::Parquet => parquet::write(selection, &staging),
        Format::Flamegraph => profile::flamegraph::write(selection, staging.draft()),
        Format::Pprof => profile::pprof::write(selection, staging.draft()),
        Format::Att => att::write(selection, folder, &staging),
        Format::CodeObjects => code_objects::write(selection, folder, &staging),
    }?;
    selection.sources.notes().iter().for_each(|note| selection.observer.warn(note));
    interrupt::check()?;
    staging.publish()?;
    Ok(overview)
}
