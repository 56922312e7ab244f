//! The processes whose files a flight recorder has deleted to make room.

use super::ProcessFiles;
use crate::block::{HEADER_BYTES, Header};
use crate::rolling::deleted::{self, Entry};
use crate::{ProcessInfo, names};
use ringtrace_records::clock::ClockSample;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// What is known of a process whose records have all been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deletion {
    /// It was killed, or crashed, or gave `_exit` a failure.
    pub was_cut_short: bool,
    /// How many more deleted processes, which the trace no longer lists, this one stands for.
    pub unlisted: u64,
    pub(super) began: ClockSample,
}

fn decode(entry: Entry) -> Option<(ProcessInfo, Deletion)> {
    let Entry { process_block, mark } = entry;
    let header = Header::parse(&process_block)?;
    let info = ProcessInfo::decode(header.open(&process_block[HEADER_BYTES..], &mut Vec::new())?)?;
    let began =
        ClockSample { tick: mark.first_ns, boottime_ns: mark.first_ns, realtime_ns: mark.position };
    Some((info, Deletion { was_cut_short: mark.count != 0, unlisted: mark.dropped, began }))
}

/// By stem. One that still has its names is only about to be deleted.
fn list(folder: &Path) -> BTreeMap<String, (ProcessInfo, Deletion)> {
    let entries = deleted::read(folder).into_iter().filter_map(decode);
    let by_stem = entries.map(|(info, deletion)| (names::stem(&info), (info, deletion)));
    by_stem.filter(|(stem, _)| !names::segment(folder, stem, 0).exists()).collect()
}

/// Adds a folder's deleted processes, in the place of any files that are left of them.
pub(super) fn add_to(processes: &mut Vec<ProcessFiles>, folder: &Path) {
    let list = list(folder);
    processes.retain(|files| !list.contains_key(&files.stem));
    for (stem, (info, deletion)) in list {
        let files = ProcessFiles::new(folder, stem, BTreeSet::new());
        processes.push(ProcessFiles { info, deletion: Some(deletion), ..files });
    }
}

/// Whether this process has been deleted, by now.
pub(super) fn find(files: &ProcessFiles) -> Option<Deletion> {
    if files.deletion.is_some() || files.segment(0).exists() {
        return files.deletion;
    }
    list(&files.folder).remove(&files.stem).map(|(_, deletion)| deletion)
}
