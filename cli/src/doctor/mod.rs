//! `ringtrace doctor`: what works on this machine, and how to mend what does not.

mod job;
mod loaded;
mod machine;

use crate::terminal::{Style, Terminal};
use anyhow::{Result, ensure};
use std::io;
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Trace the small job on the software GPU, and do not ask for a driver
    #[arg(long)]
    soft_gpu: bool,

    /// Internal: be the small job, on this HIP library
    #[arg(long, hide = true)]
    job: Option<PathBuf>,
}

/// What a check found. A fault comes with its remedy.
enum Finding {
    Works(String),
    /// Tracing works, but with less.
    Limited(String, String),
    Broken(String, String),
    NotTried(&'static str),
}

impl Finding {
    fn limited(found: impl ToString, remedy: &str) -> Self {
        Self::Limited(found.to_string(), remedy.into())
    }

    fn broken(found: impl ToString, remedy: &str) -> Self {
        Self::Broken(found.to_string(), remedy.into())
    }
}

struct Checklist {
    terminal: Terminal,
    broken: Vec<&'static str>,
}

impl Checklist {
    fn show(&mut self, topic: &'static str, finding: &Finding) -> io::Result<()> {
        let (style, verdict, found, remedy) = match finding {
            Finding::Works(found) => (Style::Green, "ok", &**found, None),
            Finding::Limited(found, remedy) => (Style::Yellow, "limited", &**found, Some(remedy)),
            Finding::Broken(found, remedy) => (Style::Red, "BROKEN", &**found, Some(remedy)),
            Finding::NotTried(why) => (Style::Dim, "skipped", *why, None),
        };
        self.broken.extend(matches!(finding, Finding::Broken(..)).then_some(topic));
        let (out, label) = (&mut io::stdout(), format!("{verdict:8}{topic:14}"));
        self.terminal.write_sentence(out, (style, &label), found)?;
        let label = format!("{:>22}", "fix:");
        remedy.map_or(Ok(()), |it| self.terminal.write_sentence(out, (Style::Bold, &label), it))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    if let Some(hip) = &arguments.job {
        return job::be(hip);
    }
    let mut list = Checklist { terminal: Terminal::of(&io::stdout(), true), broken: Vec::new() };
    let driver = match arguments.soft_gpu {
        true => Finding::NotTried("--soft-gpu needs none"),
        false => machine::driver(),
    };
    list.show("driver", &driver)?;
    // HIP first, so that the HSA runtime that is found is the one that HIP brings.
    let hip = loaded::Library::find(&[
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "libamdhip64.so.5",
        "libamdhip64.so",
    ]);
    let hsa = loaded::Library::find(&["libhsa-runtime64.so.1"]);
    list.show("HSA runtime", &machine::runtime("ROCr", &hsa, c"hsa_init"))?;
    list.show("HIP runtime", &machine::runtime("HIP", &hip, c"hipInit"))?;
    list.show("aqlprofile", &machine::aqlprofile())?;
    list.show("clock", &machine::clock())?;
    list.show("shared memory", &machine::shared_memory())?;
    list.show("recorder", &machine::recorder())?;
    let job = match hip.ok().and_then(|hip| hip.path(c"hipInit")) {
        _ if matches!(driver, Finding::Broken(..)) => {
            Finding::NotTried("there is no GPU to use; `ringtrace doctor --soft-gpu` needs none")
        }
        None => Finding::NotTried("it needs HIP"),
        Some(hip) => job::trace(&hip, arguments.soft_gpu),
    };
    list.show("small job", &job)?;
    ensure!(
        list.broken.is_empty(),
        "tracing will not work until this is fixed: {}",
        list.broken.join(", ")
    );
    Ok(())
}
