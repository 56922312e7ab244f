//! The list of the processes whose files have all been deleted, so that a trace still tells of
//! them, and keeps its time origin.
//!
//! An entry is the process's block, then a [`DELETED`](block_type::DELETED) one.

use crate::block::{self, Header, Output, PREAMBLE_BYTES, block_type};
use crate::segment_file::SegmentFile;
use crate::{names, os};
use std::io::{self, Read};
use std::path::Path;

/// The list's largest size.
const MAX_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) struct Entry {
    /// With its header.
    pub(crate) process_block: Vec<u8>,
    pub(crate) mark: Header,
}

impl Entry {
    /// From the beginning of the process's segment 0.
    pub(super) fn of(names: &Path, ended_cleanly: bool) -> Option<Self> {
        let mut entry = read_entries(names, block_type::ROLLING).into_iter().next()?;
        entry.mark.block_type = block_type::DELETED;
        entry.mark.count = (!ended_cleanly).into();
        Some(entry)
    }

    fn bytes(&self) -> u64 {
        (self.process_block.len() + size_of::<Header>()) as u64
    }
}

/// The entries of a trace's list, oldest first.
pub(crate) fn read(folder: &Path) -> Vec<Entry> {
    read_entries(&names::deleted(folder), block_type::DELETED)
}

/// Each block of `mark_type` near the beginning of a file, with the process block before it.
fn read_entries(path: &Path, mark_type: u16) -> Vec<Entry> {
    let mut bytes = Vec::new();
    let file = os::open_regular(path, libc::O_NOFOLLOW);
    drop(file.and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)));
    let mut entries = Vec::new();
    let mut process = None;
    for (header, block) in block::split(bytes.get(PREAMBLE_BYTES..).unwrap_or_default()) {
        if header.block_type == block_type::PROCESS {
            process = Some(block);
        } else if header.block_type == mark_type
            && let Some(process) = process.take()
        {
            entries.push(Entry { process_block: process.into(), mark: header });
        }
    }
    entries
}

/// Adds to the list. Beyond about `max_bytes`, the oldest entries are only counted: first those of
/// processes that ended cleanly, and never that of the one that began first.
pub(super) fn add(folder: &Path, new: &[Entry], max_bytes: u64) -> io::Result<()> {
    let mut entries = read(folder);
    entries.retain(|old| new.iter().all(|new| new.process_block != old.process_block));
    entries.extend_from_slice(new);
    let Some(first) = (0..entries.len()).min_by_key(|&index| entries[index].mark.position) else {
        return Ok(());
    };
    let mut first = entries.remove(first);
    let max_bytes = max_bytes.min(MAX_BYTES - PREAMBLE_BYTES as u64);
    let mut bytes = first.bytes() + entries.iter().map(Entry::bytes).sum::<u64>();
    while bytes > max_bytes && !entries.is_empty() {
        let clean = entries.iter().position(|entry| entry.mark.count == 0);
        let unlisted = entries.remove(clean.unwrap_or(0));
        bytes -= unlisted.bytes();
        first.mark.dropped =
            first.mark.dropped.saturating_add(unlisted.mark.dropped).saturating_add(1);
    }
    let mut out = Output::default();
    out.preamble();
    for entry in [first].into_iter().chain(entries) {
        out.bytes.extend(entry.process_block);
        out.mark(entry.mark);
    }
    SegmentFile::create(names::deleted(folder), &out.bytes).map(drop)
}
