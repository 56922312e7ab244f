//! `ringtrace doctor`: what works on this machine, and how to fix what does not.

mod bug_report;
mod job;
mod loaded;
mod machine;
mod workload;

use crate::terminal::{Style, Terminal};
use crate::text;
use anyhow::{Result, ensure};
use job::{Job, Queues};
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run the test job on the software GPU, and do not check the driver
    #[arg(long)]
    soft_gpu: bool,

    /// Print the findings and a description of the machine as JSON, to attach to a bug report
    #[arg(long)]
    json: bool,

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

    fn verdict(&self) -> &'static str {
        match self {
            Self::Works(_) => "ok",
            Self::Limited(..) => "limited",
            Self::Broken(..) => "BROKEN",
            Self::NotTried(_) => "skipped",
        }
    }

    /// What was found, and the remedy.
    fn texts(&self) -> (&str, Option<&str>) {
        match self {
            Self::Works(found) => (found, None),
            Self::Limited(found, remedy) | Self::Broken(found, remedy) => (found, Some(remedy)),
            Self::NotTried(why) => (why, None),
        }
    }
}

struct Check {
    topic: &'static str,
    finding: Finding,
}

struct Checklist {
    /// Shows each check as it is made, unless they are wanted as JSON.
    terminal: Option<Terminal>,
    checks: Vec<Check>,
}

impl Checklist {
    fn add(&mut self, topic: &'static str, finding: Finding) -> io::Result<()> {
        if let Some(terminal) = &self.terminal {
            let style = match finding {
                Finding::Works(_) => Style::Green,
                Finding::Limited(..) => Style::Yellow,
                Finding::Broken(..) => Style::Red,
                Finding::NotTried(_) => Style::Dim,
            };
            let (found, remedy) = finding.texts();
            let label = format!("{:8}{topic:14}", finding.verdict());
            terminal.write_sentence(&mut io::stdout(), (style, &label), found)?;
            if let Some(remedy) = remedy {
                let label = format!("{:>22}", "fix:");
                terminal.write_sentence(&mut io::stdout(), (Style::Bold, &label), remedy)?;
            }
        }
        self.checks.push(Check { topic, finding });
        Ok(())
    }

    fn broken(&self) -> Vec<&'static str> {
        let broken = self.checks.iter().filter(|it| matches!(it.finding, Finding::Broken(..)));
        broken.map(|check| check.topic).collect()
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    if let Some(hip) = &arguments.job {
        return workload::run(hip);
    }
    let terminal = (!arguments.json).then(|| Terminal::of(&io::stdout(), true));
    let mut list = Checklist { terminal, checks: Vec::new() };
    let driver = if arguments.soft_gpu {
        Finding::NotTried("--soft-gpu needs none")
    } else {
        machine::driver()
    };
    list.add("driver", driver)?;
    // HIP first, so that the HSA runtime that is found is the one that HIP brings.
    let hip = loaded::Library::find(&[
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "libamdhip64.so.5",
        "libamdhip64.so",
    ]);
    let hsa = loaded::Library::find(&["libhsa-runtime64.so.1"]);
    list.add("aqlprofile", machine::aqlprofile())?;
    list.add("clock", machine::clock())?;
    list.add("shared memory", machine::shared_memory())?;
    list.add("recorder", machine::recorder())?;
    list.add("HSA runtime", machine::runtime("ROCr", &hsa, c"hsa_init"))?;

    let hip_path = hip.as_ref().ok().and_then(|hip| hip.path(c"hipInit"));
    let skipped = |why| Job::not_run(Finding::NotTried(why));
    let queues = Queues::chosen();
    let mut job = match &hip_path {
        _ if list.broken().contains(&"driver") => {
            skipped("there is no GPU to use; `ringtrace doctor --soft-gpu` needs none")
        }
        _ if list.broken().contains(&"recorder") => skipped("it needs the recorder"),
        None => skipped("it needs HIP"),
        Some(path) => Job::run(path, arguments.soft_gpu, queues),
    };
    let other_queues = match &hip_path {
        Some(path) if job.has_run() => job.try_other(path, arguments.soft_gpu, queues.other()),
        _ => Finding::NotTried("it needs the small job"),
    };
    // That HIP loads is not enough to call it "ok" when the job has shown otherwise.
    let hip = match job.hip_fault.zip(hip_path) {
        Some((fault, path)) => fault.finding(&path),
        None => machine::runtime("HIP", &hip, c"hipInit"),
    };
    list.add("HIP runtime", hip)?;
    list.add("small job", job.finding)?;
    list.add("other queues", other_queues)?;

    if arguments.json {
        let report = bug_report::BugReport::new(&list.checks, &job.stderr);
        writeln!(io::stdout(), "{}", text::json(&serde_json::to_value(report)?))?;
    }
    let broken = list.broken();
    ensure!(broken.is_empty(), "tracing will not work until this is fixed: {}", broken.join(", "));
    Ok(())
}
