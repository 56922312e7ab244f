//! Making room in a folder that `record` chose by itself: a finished run moves to `FOLDER.NUMBER`.

use crate::say;
use anyhow::{Context, Result};
use ringtrace_trace::{Status, Trace};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

/// A folder, and the name that it would get.
///
/// Ranks that start together need no lock. Each chooses the name before it looks into the folder,
/// and a rename onto a folder that holds files fails. So only one of them moves what they all saw.
pub(super) struct Move {
    from: PathBuf,
    to: PathBuf,
}

impl Move {
    /// The number is above any in use, so that the numbers tell the runs' order. A link is followed,
    /// so that the runs stay on the disk that it leads to.
    pub(super) fn plan(folder: &Path) -> Option<Self> {
        let from = if folder.is_symlink() { folder.canonicalize().ok()? } else { folder.into() };
        let mut stem = OsString::from(from.file_name()?);
        stem.push(".");
        let number_of = |name: OsString| {
            let digits = name.as_encoded_bytes().strip_prefix(stem.as_encoded_bytes())?;
            str::from_utf8(digits).ok()?.parse::<u32>().ok()
        };
        let siblings = fs::read_dir(std::path::absolute(&from).ok()?.parent()?).ok()?;
        let highest = siblings.flatten().filter_map(|entry| number_of(entry.file_name())).max();
        stem.push((u64::from(highest.unwrap_or(0)) + 1).to_string());
        Some(Self { to: from.with_file_name(stem), from })
    }

    /// Whether another launch has made this move since it was planned.
    pub(super) fn is_made(&self) -> bool {
        self.to.exists()
    }

    /// Leaves an empty folder with the old one's permissions.
    pub(super) fn make(&self) -> Result<()> {
        let from = self.from.display();
        let to = self.to.display();
        let rename = || {
            let permissions = fs::metadata(&self.from)?.permissions();
            fs::rename(&self.from, &self.to)?;
            fs::create_dir_all(&self.from)?;
            // Another rank may have made it, as another user.
            drop(fs::set_permissions(&self.from, permissions));
            Ok::<_, std::io::Error>(())
        };
        rename().with_context(|| {
            format!(
                "cannot move the earlier run from {from} to {to} (choose a folder with --output)"
            )
        })?;
        say(format_args!("moved the earlier run to {to}"));
        Ok(())
    }
}

/// Recovers what dead processes have left in their rings. Returns false if a process still runs.
pub(super) fn recover(trace: &Trace) -> bool {
    let mut have_ended = true;
    // Loading a process recovers it. What cannot be read is moved as it is.
    for process in trace.processes().flatten() {
        have_ended &= process.status() != Status::Running;
    }
    have_ended
}
