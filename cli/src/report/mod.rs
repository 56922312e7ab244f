//! `ringtrace report`: one pass over a trace, shown as text or JSON.

mod durations;
mod json;
mod screen;
mod summary;

use anyhow::Result;
use std::io::Write;
use std::path::PathBuf;
use summary::Summary;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = "ringtrace-out")]
    folder: PathBuf,

    /// Print JSON, with every kernel and whole names
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let summary = Summary::of(&crate::overview::open(&arguments.folder)?)?;
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    if arguments.json {
        writeln!(out, "{:#}", json::of(&summary))?;
    } else {
        screen::write(&summary, &screen::Terminal::of_stdout(), &mut out)?;
    }
    Ok(out.flush()?)
}
