//! `ringtrace explain`. `docs/spikes.md` is its manual.

use crate::filter::FilterArguments;
use crate::progress::Progress;
use crate::terminal::{Style, Terminal};
use crate::text::{duration, grouped, moment};
use anyhow::Result;
use ringtrace_analysis::explain::{Explanation, Occurrence};
use ringtrace_analysis::moment::time_of_day;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

#[derive(clap::Args)]
#[command(override_usage = "ringtrace explain [OPTIONS] [DIR] NAME")]
pub(crate) struct Arguments {
    /// The trace's folder [default: ringtrace-out], and the name of a range, a kernel or a graph,
    /// such as 'graph 1'
    #[arg(value_name = "[DIR] NAME", required = true, num_args = 1..=2, action = clap::ArgAction::Set)]
    operands: Vec<OsString>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    filter: FilterArguments,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (folder, name) = match &arguments.operands[..] {
        [folder, name] => (crate::trace_folder(folder.into()), name),
        operands => (crate::DEFAULT_FOLDER.into(), &operands[0]),
    };
    let filter = arguments.filter.filter();
    let found =
        Explanation::of(&folder, &name.to_string_lossy(), &filter, &Progress::new("reading"))?;
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        writeln!(out, "{}", crate::text::json(&found))?;
    } else {
        write_text(&found, &Terminal::of(&io::stdout(), false), &mut out)?;
    }
    Ok(out.flush()?)
}

fn write_text(found: &Explanation, terminal: &Terminal, out: &mut dyn Write) -> io::Result<()> {
    let Explanation { name, calls, slowest, usual, causes, notes } = found;
    let mut causes =
        causes.iter().map(|cause| format!("+{} {}", duration(cause.extra_ns), cause.text));
    let first = causes.next().unwrap_or("nothing stands out".into());
    let text = format!(
        "{} against {}: {first}",
        duration(slowest.duration_ns),
        duration(usual.duration_ns)
    );
    terminal.write_sentence(out, (Style::Bold, &format!("{}:", terminal.name(name, 30))), &text)?;
    for cause in causes {
        terminal.write_sentence(out, (Style::Bold, "Also:   "), &cause)?;
    }
    terminal.write_sentence(out, (Style::Bold, "Slowest:"), &place(slowest))?;
    let text = format!("{}; it is the median of {}", place(usual), grouped(*calls));
    terminal.write_sentence(out, (Style::Bold, "Usual:  "), &text)?;
    notes.iter().try_for_each(|note| terminal.write_sentence(out, (Style::Yellow, "note:"), note))
}

fn place(Occurrence { host, pid, rank, at_ns, unix_ns, .. }: &Occurrence) -> String {
    let wall = unix_ns.map(|ns| format!(" ({})", time_of_day(ns))).unwrap_or_default();
    let rank = rank.map(|rank| format!("rank {rank}, ")).unwrap_or_default();
    format!("at {}{wall}, in {rank}PID {pid} on {host}", moment(*at_ns))
}
