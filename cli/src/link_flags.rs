//! `ringtrace link-flags`: the C API's header and library, from any installed command.

use crate::libraries::{self, write_whole};
use anyhow::{Context, Result, ensure};
use std::io::{self, Write};
use std::path::PathBuf;

const HEADER: &[u8] = include_bytes!("../../capi/include/ringtrace.h");

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write the header to DIR/include and the library to DIR/lib [default: the cache from which `record` loads the library]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (include, lib) = match &arguments.prefix {
        Some(prefix) => {
            let prefix = std::path::absolute(prefix)?;
            (prefix.join("include"), prefix.join("lib"))
        }
        None => {
            let mut folder = libraries::RECORDER.unpack()?;
            folder.pop();
            (folder.clone(), folder)
        }
    };
    // A shell, the linker or the loader would split the path, or expand it.
    let is_special =
        |next: char| next.is_whitespace() || next.is_control() || ",:$*?[".contains(next);
    ensure!(
        lib.to_str().is_some_and(|path| !path.contains(is_special)),
        "flags cannot name {}: give a --prefix whose path is UTF-8, and has no space and none of ,:$*?[",
        lib.display()
    );
    let mut files = vec![(include.join("ringtrace.h"), HEADER)];
    if arguments.prefix.is_some() {
        files.push((lib.join(libraries::RECORDER.name), libraries::RECORDER.bytes));
    }
    for (path, bytes) in files {
        // A build that runs this each time must not find the header new each time.
        if !std::fs::read(&path).is_ok_and(|found| found == bytes) {
            write_whole(&path, bytes).with_context(|| {
                format!("cannot write {}; give another --prefix", path.display())
            })?;
        }
    }
    let [include, lib] = [include.display(), lib.display()];
    Ok(writeln!(io::stdout(), "-I{include} -L{lib} -Wl,-rpath,{lib} -lringtrace")?)
}
