//! `ringtrace counters`, and all that `record` does about counters and thread trace before it
//! launches anything.

pub(crate) mod input;
mod installs;
mod measure;
mod qualifiers;
pub(crate) mod yaml;

pub(crate) use input::decode as decode_text;
pub(crate) use installs::Installs;
pub(crate) use measure::{MeasureArguments, Pass};

use crate::say;
use crate::text::{counted, escaped};
use anyhow::{Context, Result, ensure};
use ringtrace_aql::counters::{Counter, Definitions, Source};
use ringtrace_aql::topology;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Show only counters whose name, source or description has all these words
    words: Vec<String>,

    /// List an architecture's counters, such as gfx942, and not those of this machine's GPUs
    #[arg(long, value_name = "ARCHITECTURE", conflicts_with = "soft_gpu")]
    gpu: Option<String>,

    /// List the software GPU's counters
    #[arg(long)]
    soft_gpu: bool,

    /// Print the counters as a file of definitions, which --counter-defs and the API take
    #[arg(long)]
    as_definitions: bool,

    #[command(flatten)]
    file: DefinitionsFile,
}

#[derive(clap::Args)]
struct DefinitionsFile {
    /// Read more definitions of counters from this file, in AMD's YAML or ringtrace's own form
    #[arg(long, value_name = "FILE", env = "RINGTRACE_COUNTER_DEFS")]
    counter_defs: Option<PathBuf>,
}

impl DefinitionsFile {
    /// The built-in definitions, then ROCm's, then those of the file that was named.
    fn load(&self, installs: &Installs, architecture: &str) -> Result<(Definitions, Vec<PathBuf>)> {
        let files: Vec<_> =
            installs.definitions().into_iter().chain(self.counter_defs.clone()).collect();
        let mut definitions = Definitions::built_in(architecture);
        for path in &files {
            let unreadable = || format!("cannot read counter definitions from {}", path.display());
            let text = input::read_text(path).with_context(unreadable)?;
            if !yaml::is_yaml(&text) {
                definitions.read(&text).with_context(unreadable)?;
                continue;
            }
            for fault in yaml::read(&text, &mut definitions).with_context(unreadable)? {
                if Some(path) == self.counter_defs.as_ref() {
                    return Err(fault.error.context(unreadable()));
                }
                // A newer ROCm may use a function that we lack, and its file is not the user's to mend.
                if fault.is_wanted {
                    say(format_args!("{}: left out {:#}", path.display(), fault.error));
                }
            }
        }
        Ok((definitions, files))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let architectures = match &arguments.gpu {
        Some(name) => [name.trim().to_lowercase()].into(),
        None => architectures(arguments.soft_gpu)
            .context("name an architecture with --gpu, such as --gpu gfx942")?,
    };
    let mut out = io::stdout().lock();
    let mut any = false;
    for architecture in architectures {
        let (definitions, files) = arguments.file.load(&Installs::find(None), &architecture)?;
        let is_wanted = |counter: &&Counter| {
            let line = counter.to_string().to_lowercase();
            arguments.words.iter().all(|word| line.contains(&word.to_lowercase()))
        };
        let found: Vec<_> = definitions.counters().filter(is_wanted).collect();
        any |= !found.is_empty();
        if arguments.as_definitions {
            write!(out, "{}", as_text(&definitions, &found))?;
        } else if !found.is_empty() {
            let sources = files.iter().map(|path| format!(" or from {}", path.display()));
            let count = found.len() as u64;
            let sources = sources.collect::<String>();
            let heading =
                format!("{architecture}: {}, built in{sources}", counted(count, "counter"));
            writeln!(out, "{}", escaped(&heading))?;
            found.iter().try_for_each(|counter| show(&mut out, &definitions, counter))?;
        }
    }
    ensure!(
        any,
        "no counter was found: try fewer words, or more definitions (install rocprofiler-sdk, or \
         give its config.yaml or counter_defs.yaml with --counter-defs)"
    );
    Ok(())
}

fn show(out: &mut impl Write, definitions: &Definitions, counter: &Counter) -> io::Result<()> {
    match &counter.source {
        Source::Hardware(event) => writeln!(out, "\n{} ({} block)", counter.name, event.block)?,
        Source::Derived(expression) => writeln!(out, "\n{} = {}", counter.name, expression.text())?,
    }
    if !counter.description.is_empty() {
        writeln!(out, "    {}", escaped(&counter.description))?;
    }
    match definitions.events(counter) {
        Ok(_) => Ok(()),
        Err(error) => writeln!(out, "    Unusable: {error}"),
    }
}

/// The plain text that defines `counters` and all that they are derived from.
fn as_text(definitions: &Definitions, counters: &[&Counter]) -> String {
    let needed = counters.iter().flat_map(|&counter| definitions.ingredients(counter)).flatten();
    let lines: std::collections::BTreeSet<_> = needed.map(|it| format!("{it}\n")).collect();
    format!("[{}]\n{}", definitions.architecture(), String::from_iter(lines))
}

/// Those of the GPUs that a program will find, each once. It fails if there is no GPU.
fn architectures(soft_gpu: bool) -> Result<BTreeSet<String>> {
    if soft_gpu {
        let chosen = std::env::var("RINGTRACE_SOFT_GPU_ARCH").ok().filter(|name| !name.is_empty());
        return Ok([chosen.unwrap_or("gfx90a".into())].into());
    }
    let found: BTreeSet<_> = topology::gpus().iter().map(topology::Node::architecture).collect();
    ensure!(
        !found.is_empty(),
        "there is no AMD GPU in {} (--soft-gpu needs none)",
        topology::NODES
    );
    Ok(found)
}
