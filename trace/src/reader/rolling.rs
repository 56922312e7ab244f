//! Indexing a flight recorder, whose oldest segments may be deleted while we read.

use super::index::Index;
use super::scan::{Found, Scanner, Source};
use super::{Error, ProcessFiles};
use crate::block::sort;
use crate::names;

/// `None` unless this process was a flight recorder.
pub(super) fn index(files: &ProcessFiles) -> Result<Option<Index>, Error> {
    let Some(names) = Source::held(files.segment(0))? else { return Ok(None) };
    if !is_marked(&names)? {
        return Ok(None);
    }
    // Newest first, so that what vanishes meanwhile is only more of the oldest.
    let mut segments = Vec::new();
    for number in list(files)?.into_iter().rev() {
        let Some(source) = Source::held(files.segment(number))? else { break };
        segments.push((number, source));
    }

    let mut index = Index::default();
    let mut expected = segments.last().map_or(1, |oldest| oldest.0);
    index.is_trimmed = expected != 1;
    for (place, (number, source)) in segments.into_iter().rev().enumerate() {
        index.cut.take().into_iter().for_each(|cut| index.damage.add(cut));
        if number != expected {
            index.damage.add(Source::file(files.segment(expected)).missing());
        }
        expected = number.saturating_add(1);
        index.add(&Source { is_oldest: place == 0, ..source })?;
    }
    // Last, so that it has the names of every record that we have seen.
    index.add(&names)?;
    Ok(Some(index))
}

fn is_marked(first_segment: &Source) -> Result<bool, Error> {
    let Some(mut scanner) = Scanner::open(first_segment)? else { return Ok(false) };
    scanner.next()?;
    Ok(matches!(scanner.next()?, Some(Found::Block(header)) if header.sort == sort::ROLLING))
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
