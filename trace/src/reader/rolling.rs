//! Indexing a flight recorder, whose oldest records may go while we read.

use super::index::Index;
use super::scan::{Found, Scanner, Source};
use super::{Error, ProcessFiles};
use crate::block::{Header, block_type};
use crate::names;
use std::ops::Range;

/// This many of the oldest segments are kept open, since they are the next to be deleted.
const MAX_OPEN: usize = 32;

/// The others are copied, if together they fit in this much memory.
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// How often a file is copied again because its writer began another lap meanwhile.
const COPY_TRIES: usize = 100;

/// `None` unless this process was a flight recorder.
pub(super) fn index(files: &ProcessFiles) -> Result<Option<Index>, Error> {
    let Some(names) = Source::file(files.segment(0)).held() else { return Ok(None) };
    if find_in_head(&names, block_type::ROLLING).is_none() {
        return Ok(None);
    }
    let mut segments = secure_segments(files)?;
    let mut index = Index::default();
    let mut expected = segments.first().map_or(1, |oldest| oldest.0);
    index.is_trimmed = expected != 1;
    if let Some((number, newest)) = segments.last().cloned()
        && let Some((lap, parts)) = split_laps(&newest)
    {
        // It lies before all the parts.
        if let Some(loss) = find_in_head(&newest, block_type::LOSS) {
            index.add_loss(&loss);
        }
        if lap == 1 {
            segments.pop();
        } else {
            // What was written between them and the parts is gone.
            segments.clear();
            expected = number;
            index.is_trimmed = true;
        }
        segments.extend(parts.into_iter().map(|part| (number, part)));
    }
    for (position, (number, source)) in segments.into_iter().enumerate() {
        if let Some(cut) = index.cut.take() {
            index.damage.add(cut);
        }
        if number > expected {
            index.damage.add(Source::file(files.segment(expected)).missing());
        }
        expected = number.saturating_add(1);
        let source = Source { is_oldest: position == 0, ..source };
        if !index.add(&source)? {
            index.damage.add(source.missing());
        }
    }
    // Last, so that it has the names of every record that we have seen.
    index.add(&names)?;
    let first_sample_ns = index.timeline().samples().next().map(|sample| sample.boottime_ns);
    index.origin_ns = index.origin_ns.or(first_sample_ns);
    Ok(Some(index))
}

/// The segments of records with their numbers, oldest first, kept from deletion as far as can be.
fn secure_segments(files: &ProcessFiles) -> Result<Vec<(u32, Source)>, Error> {
    let mut segments = Vec::new();
    // A busy writer can replace them all between the listing and the first opening.
    for _ in 0..COPY_TRIES {
        let numbers = list(files)?;
        let max_copied_bytes = MAX_COPIED_BYTES / numbers.len().max(1) as u64;
        // Newest first, so that what vanishes meanwhile is only more of the oldest.
        for (position, &number) in numbers.iter().enumerate().rev() {
            let Some(source) = Source::file(files.segment(number)).held() else { break };
            let is_open = position < MAX_OPEN || segments.is_empty();
            segments.push((number, if is_open { source } else { source.closed(max_copied_bytes) }));
        }
        if numbers.is_empty() || !segments.is_empty() {
            break;
        }
    }
    segments.reverse();
    Ok(segments)
}

/// For a segment that is written in laps: which lap it is on, and its good parts, oldest first.
fn split_laps(segment: &Source) -> Option<(u32, Vec<Source>)> {
    let laps = || find_in_head(segment, block_type::LAPS).filter(|laps| laps.count != 0);
    let mut before = laps()?;
    let mut copy = segment.clone();
    let mut after = before;
    for _ in 0..COPY_TRIES {
        before = after;
        copy = segment.clone().closed(MAX_COPIED_BYTES);
        // The block may be caught half rewritten.
        after = (0..COPY_TRIES).find_map(|_| laps())?;
        if after.count == before.count {
            break;
        }
    }
    // What was good both before and after the copying is good in the copy.
    let good = [after.position..before.dropped, before.first_ns..before.last_ns];
    let part = |range: Range<u64>| Source { start: range.start, length: range.end, ..copy.clone() };
    Some((before.count, good.into_iter().filter(|range| !range.is_empty()).map(part).collect()))
}

/// A block that follows the process's, and at most one other.
pub(super) fn find_in_head(segment: &Source, block_type: u16) -> Option<Header> {
    let mut scanner = Scanner::open(segment).ok()??;
    (0..3).find_map(|_| match scanner.next() {
        Ok(Some(Found::Block(header))) if header.block_type == block_type => Some(header),
        _ => None,
    })
}

/// The numbers of its segments of records, as of now.
fn list(files: &ProcessFiles) -> Result<Vec<u32>, Error> {
    let entries = std::fs::read_dir(&files.folder).map_err(Error::io(&files.folder))?;
    let number = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        let (stem, number) = names::parse(name.to_str()?)?;
        number.filter(|&number| number != 0 && stem == files.stem)
    };
    let mut numbers: Vec<_> = entries.flatten().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}
