//! The ELF files of memory-backed code objects: `code-objects/HASH.co` in the trace's folder.
//!
//! They lie beside the segments, not in them, so that all processes share one copy, and so that
//! it stays when old segments go.

#[cfg(feature = "metadata")]
mod metadata;

#[cfg(feature = "metadata")]
pub use metadata::{KernelMetadata, MetadataError, metadata};

use crate::{os, random_id};
use ringtrace_records::catalog::CodeObject;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub(crate) const FOLDER: &str = "code-objects";

/// The name of a code object's file, in a trace and in an export.
pub fn file_name(object: &CodeObject) -> String {
    format!("{:032x}.co", object.hash)
}

fn path(trace: &Path, object: &CodeObject) -> PathBuf {
    trace.join(FOLDER).join(file_name(object))
}

/// Whether the trace has a copy of this code object.
pub fn is_kept(trace: &Path, object: &CodeObject) -> bool {
    fs::metadata(path(trace, object)).is_ok_and(|found| found.len() == object.bytes)
}

/// Adds a code object to a trace. Its file appears whole or not at all.
pub fn keep(trace: &Path, object: &CodeObject, elf: &[u8]) -> io::Result<()> {
    os::check_size_limit(elf.len() as u64)?;
    drop(fs::create_dir(trace.join(FOLDER)));
    let whole = path(trace, object);
    // Another process may be writing the same bytes.
    let partial = whole.with_extension(format!("{:016x}.partial", random_id()));
    let written = File::create_new(&partial)?.write_all(elf);
    written
        .and_then(|()| fs::rename(&partial, whole))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// The very bytes that were loaded: from the trace, or else from the file that the URI names.
pub fn read(trace: &Path, object: &CodeObject) -> io::Result<Vec<u8>> {
    let file = match os::open_regular(&path(trace, object), 0) {
        Err(_) if object.file.is_some() => return object.read_file(),
        opened => opened?,
    };
    let mut elf = Vec::new();
    file.take(object.bytes).read_to_end(&mut elf)?;
    if object.matches(&elf) { Ok(elf) } else { Err(io::Error::other("its copy is damaged")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_copy_is_refused() {
        let trace = tempfile::tempdir().unwrap();
        let trace = trace.path();
        let object = CodeObject::of(b"code", "memory://1");
        assert!(!is_kept(trace, &object) && read(trace, &object).is_err());
        keep(trace, &object, b"code").unwrap();
        assert!(is_kept(trace, &object));
        assert_eq!(read(trace, &object).unwrap(), b"code");
        fs::write(path(trace, &object), b"cove").unwrap();
        assert_eq!(read(trace, &object).unwrap_err().to_string(), "its copy is damaged");
    }
}
