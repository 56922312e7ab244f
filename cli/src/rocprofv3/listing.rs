//! `-L`: the hardware counters, in the lines that rocprofv3's scripts look for.

use super::flags::Parsed;
use super::paths::Paths;
use crate::say;
use crate::text::escaped;
use anyhow::{Context, Result};
use ringtrace_aql::counters::Source;
use ringtrace_trace::ProcessInfo;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As in rocprofv3, it goes to a file if `-o` or `-d` is given.
pub(super) fn write(given: &Parsed) -> Result<()> {
    let mut text = String::new();
    let all = given.record.measure.definitions(given.record.soft_gpu)?;
    for (definitions, number) in all.iter().zip(0..) {
        text += &format!("{:8}:\t{number}\n{:8}:\t{}\n", "GPU", "Name", definitions.architecture());
        for counter in definitions.counters() {
            let source = match &counter.source {
                Source::Hardware(event) => ("Block", event.block.as_str()),
                Source::Derived(expression) => ("Expression", expression.text()),
            };
            let name = ("Counter_Name", counter.name.as_str());
            for (key, value) in [name, ("Description", &counter.description), source] {
                text += &format!("{key:20}:\t{}\n", escaped(value));
            }
            text.push('\n');
        }
    }
    if !given.names_files {
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    let mut path =
        Paths::new(&given.flags, None)?.prefix(&ProcessInfo::current(), &[]).into_os_string();
    path.push("_list_avail.txt");
    let path = PathBuf::from(path);
    fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))
        .and_then(|()| fs::write(&path, text))
        .with_context(|| format!("cannot write {}", path.display()))?;
    say(format_args!("wrote {}", path.display()));
    Ok(())
}
