//! `ringtrace report`: one pass over a trace, shown as text or JSON. `docs/report.md` is its manual.

mod cover;
mod devices;
mod durations;
mod findings;
mod gaps;
mod json;
mod kernels;
mod longest;
mod memory;
mod pass;
mod pictures;
mod ranks;
mod regions;
mod screen;
mod summary;

pub(crate) use durations::Durations;
pub(crate) use summary::Summary;

use crate::filter::Filter;
use crate::terminal::Terminal;
use anyhow::Result;
use screen::Screen;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,

    /// Print JSON, with every row and whole names
    #[arg(long)]
    json: bool,

    /// Show whole names, with their parameters
    #[arg(long)]
    full_names: bool,

    /// Show this many rows of each table [default: what fits one screen]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,

    #[command(flatten)]
    filter: Filter,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let summary = &Summary::of(&arguments.folder, &arguments.filter)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{}", crate::text::json(&json::of(summary)))?;
    } else {
        let terminal = &Terminal::of(&io::stdout(), arguments.full_names);
        let top = arguments.top.map(|top| top as usize);
        Screen { summary, terminal, top, out: &mut out }.write()?;
    }
    Ok(out.flush()?)
}

/// The usual report, in one write to stderr so that other ranks' output cannot tear it.
pub(crate) fn show_on_stderr(folder: &Path, filter: &Filter) -> Result<()> {
    let (summary, terminal) = (&Summary::of(folder, filter)?, &Terminal::of(&io::stderr(), false));
    let mut text = Vec::new();
    Screen { summary, terminal, top: None, out: &mut text }.write()?;
    Ok(io::stderr().write_all(&text)?)
}
