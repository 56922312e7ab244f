//! The options that choose a part of a trace.

use regex_lite::Regex;
use ringtrace_analysis::Filter;
use ringtrace_analysis::moment::Moment;
use ringtrace_launch::parse_duration;
use std::ops::RangeInclusive;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct FilterArguments {
    /// Leave out what ended sooner: a time since the trace's start, such as 1.5s, or by the wall
    /// clock, such as 14:03:07.2
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    from: Option<Moment>,

    /// Leave out what began later than this
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    to: Option<Moment>,

    /// Only what was begun or launched during the marker ranges of this name
    #[arg(long, value_name = "NAME")]
    range: Option<String>,

    /// Leave out each process's first N of those ranges
    #[arg(long, value_name = "N", requires = "range")]
    skip: Option<usize>,

    /// Only these ranks, such as 0,4-7
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_ranks)]
    rank: Vec<RangeInclusive<u32>>,

    /// Only the processes with these PIDs
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pid: Vec<u32>,

    /// Only the processes on these hosts
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    host: Vec<String>,

    /// Only the kernels whose name, demangled or not, holds a match. Other records stay
    #[arg(long, value_name = "REGEX", value_parser = ringtrace_demangle::parse_pattern)]
    kernel: Option<Regex>,

    /// In call stacks, take paths that hold this for your own code even if they are installed, such
    /// as /vllm/. It may be repeated
    #[arg(long, value_name = "TEXT")]
    own: Vec<String>,
}

impl FilterArguments {
    pub(crate) fn filter(&self) -> Filter {
        Filter {
            from: self.from,
            to: self.to,
            range: self.range.clone(),
            skip: self.skip.unwrap_or(0),
            rank: self.rank.clone(),
            pid: self.pid.clone(),
            host: self.host.clone(),
            kernel: self.kernel.clone(),
            own: self.own.clone(),
            ..Filter::default()
        }
    }
}

/// As [`parse_duration`], in nanoseconds.
pub(crate) fn parse_time(text: &str) -> Result<u64, String> {
    parse_duration(text).map(|time| time.as_nanos() as u64)
}

fn parse_moment(text: &str) -> Result<Moment, String> {
    match Moment::parse_wall_clock(text) {
        Some(moment) => Ok(moment),
        None => parse_time(text).map(Moment::Elapsed).map_err(|error| {
            format!("{error}; or the wall clock, such as 14:03:07.2 or 2026-03-01T14:03:07Z")
        }),
    }
}

/// One rank, or a run of them as the report prints it.
fn parse_ranks(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match [first, last].map(|rank| rank.trim().parse()) {
        [Ok(first), Ok(last)] if first <= last => Ok(first..=last),
        _ => Err("give ranks or rising runs of them, such as 0,4-7"),
    }
}
