//! `ringtrace report`. `docs/report.md` is its manual.

mod calls;
mod copies;
mod gaps;
mod gpus;
mod headlines;
mod job;
mod kernels;
mod lines;
mod memory;
pub(crate) mod pictures;
mod regions;
mod screen;
mod tool_records;

use crate::filter::{FilterArguments, parse_time};
use crate::progress::Progress;
use crate::terminal::Terminal;
use anyhow::Result;
use regex_lite::Regex;
use ringtrace_analysis::Filter;
use ringtrace_analysis::report::{Settings, Summary};
use ringtrace_analysis::schema::Report;
use screen::{Layout, Part};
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

    /// Show only the verdict, every finding, and the split of each GPU's time
    #[arg(long, group = "part")]
    verdict: bool,

    /// Show only HIP's calls, with their failures
    #[arg(long, group = "part")]
    calls: bool,

    /// Show only who holds memory, what grows, and the allocations that failed
    #[arg(long, group = "part")]
    memory: bool,

    /// grid: give each shape of a kernel its own row. line: show only GPU time, waits and memory by
    /// your own lines, from `record --stacks`
    #[arg(long, value_name = "KEY", value_parser = ["grid", "line"])]
    by: Option<String>,

    #[command(flatten)]
    options: Options,
}

impl Arguments {
    fn layout(&self) -> Layout {
        let by = self.by.as_deref();
        let parts = [
            (self.verdict, Part::Verdict),
            (self.calls, Part::Calls),
            (by == Some("line"), Part::Lines),
            (self.memory, Part::Memory),
        ];
        let part = parts.into_iter().find(|(is_chosen, _)| *is_chosen).map(|(_, part)| part);
        Layout { part, top: self.top.map(|top| top as usize), by_grid: by == Some("grid") }
    }
}

/// What the figures depend on.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// Take the kernels whose name holds a match for collectives, besides the known ones
    #[arg(long, value_name = "REGEX", value_parser = ringtrace_demangle::parse_pattern)]
    collective: Option<Regex>,

    /// Call it a hang if work is in flight and none finishes for this long [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_stall)]
    stall: Option<u64>,

    #[command(flatten)]
    pub(crate) filter: FilterArguments,
}

impl Options {
    pub(crate) fn summarize(&self, folder: &Path) -> Result<Summary> {
        let progress = Progress::new("reading");
        let mut settings = Settings { collective: self.collective.clone(), ..Settings::default() };
        settings.stall_ns = self.stall.unwrap_or(settings.stall_ns);
        Summary::of(folder, &self.filter.filter(), &settings, &progress)
    }
}

/// A process gives a sign of life only every quarter of a second.
fn parse_stall(text: &str) -> Result<u64, String> {
    match parse_time(text)? {
        ns @ 500_000_000.. => Ok(ns),
        _ => {
            Err("give at least 500ms: a shorter stall cannot be told from the trace's own delay"
                .into())
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let summary = &arguments.options.summarize(&arguments.folder)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{}", crate::text::json(&Report::from(summary)))?;
    } else {
        let terminal = &Terminal::of(&io::stdout(), arguments.full_names);
        out.write_all(&screen::draw(summary, terminal, arguments.layout())?)?;
    }
    Ok(out.flush()?)
}

/// The usual report, in one write to stderr so that other ranks' output cannot tear it.
pub(crate) fn show_on_stderr(folder: &Path, filter: &Filter) -> Result<()> {
    let summary = &Summary::of(folder, filter, &Settings::default(), &Progress::new("reading"))?;
    let terminal = &Terminal::of(&io::stderr(), false);
    Ok(io::stderr().write_all(&screen::draw(summary, terminal, Layout::default())?)?)
}
