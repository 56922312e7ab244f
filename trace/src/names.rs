//! The names of a trace's files: `HOST-PID-ID.NUMBER.rtrace`, and `HOST-PID-ID.rings.rtrace`.

use crate::ProcessInfo;
use std::path::{Path, PathBuf};

/// What the names of one process's files begin with.
pub(crate) fn stem(info: &ProcessInfo) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let host: String = info.host.chars().take(64).map(safe).collect();
    format!("{host}-{}-{:016x}", info.pid, info.id)
}

pub(crate) fn segment(folder: &Path, stem: &str, number: u32) -> PathBuf {
    folder.join(format!("{stem}.{number:04}.rtrace"))
}

/// The segment that holds what was recovered from a dead process's rings.
pub(crate) fn recovered(folder: &Path, stem: &str) -> PathBuf {
    folder.join(format!("{stem}.rings.rtrace"))
}

/// The stem of a segment's name, and its number unless it is the recovered one.
pub(crate) fn parse(name: &str) -> Option<(&str, Option<u32>)> {
    let (stem, part) = name.strip_suffix(".rtrace")?.rsplit_once('.')?;
    let number = || part.parse().ok().filter(|number: &u32| format!("{number:04}") == part);
    Some((stem, if part == "rings" { None } else { Some(number()?) }))
}

/// The file in which a flight recorder claims its share of the folder.
pub(crate) fn claim(folder: &Path, stem: &str) -> PathBuf {
    folder.join(format!("{stem}.room"))
}

/// The stem of such a file's name.
pub(crate) fn parse_claim(name: &str) -> Option<&str> {
    name.strip_suffix(".room")
}

/// The list of the flight recorders whose files have been deleted.
pub(crate) fn deleted(folder: &Path) -> PathBuf {
    folder.join("deleted-processes.rtrace")
}
