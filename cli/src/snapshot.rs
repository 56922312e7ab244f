//! `ringtrace snapshot`. `docs/spikes.md` is its manual.

use crate::filter::parse_time;
use crate::progress::Progress;
use anyhow::Result;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,

    /// How much to save, back from the newest record
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_time)]
    last: u64,
}

pub(crate) fn run(Arguments { folder, last }: &Arguments) -> Result<()> {
    let path = ringtrace_analysis::snapshot::save_last(folder, *last, &Progress::new("saving"))?;
    Ok(writeln!(io::stdout(), "{}", crate::text::escaped(&path.to_string_lossy()))?)
}
