//! A profile in pprof's gzipped protobuf. The field numbers are those of its `profile.proto`.

use super::Sample;
use crate::export::protobuf::Message;
use crate::filter::Selection;
use crate::overview::Overview;
use crate::stacks::Location;
use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

mod profile {
    pub(super) const SAMPLE_TYPE: u32 = 1;
    pub(super) const SAMPLE: u32 = 2;
    pub(super) const MAPPING: u32 = 3;
    pub(super) const LOCATION: u32 = 4;
    pub(super) const FUNCTION: u32 = 5;
    pub(super) const STRING: u32 = 6;
    pub(super) const DURATION: u32 = 10;
    pub(super) const COMMENT: u32 = 13;
}

/// The one mapping. It says that all names are given, so that pprof looks for no binary.
const MAPPING_ID: u64 = 1;

/// Each entry of a table is written when it is first needed.
#[derive(Default)]
struct Profile {
    /// What is yet to go to the file.
    message: Message,
    strings: FxHashMap<String, u64>,
    /// By the indices of the name and the file.
    functions: FxHashMap<(u64, u64), u64>,
    /// By function and line.
    locations: FxHashMap<(u64, u32), u64>,
}

pub(in crate::export) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let mut profile = Profile::default();
    // The format wants it first.
    profile.string("");
    // pprof shows the last one unless it is told otherwise.
    for names in [["kernels", "count"], ["gpu_time", "nanoseconds"]] {
        let [kind, unit] = names.map(|name| profile.string(name));
        profile.add(profile::SAMPLE_TYPE, &[(1, kind), (2, unit)]);
    }
    // Its id, and that it has functions, file names, lines and inlined frames.
    profile.add(profile::MAPPING, &[(1, MAPPING_ID), (7, 1), (8, 1), (9, 1), (10, 1)]);
    let mut file = GzEncoder::new(File::create_new(path)?, Compression::default());
    let overview = super::read(selection, |sample| {
        profile.add_sample(&sample);
        file.write_all(&profile.message.0)?;
        profile.message.0.clear();
        Ok(())
    })?;
    profile.message.number(profile::DURATION, selection.span_ns.1 - selection.span_ns.0);
    for note in overview.notes() {
        let note = profile.string(&note);
        profile.message.number(profile::COMMENT, note);
    }
    file.write_all(&profile.message.0)?;
    file.finish()?;
    Ok(overview)
}

impl Profile {
    /// A message that has only numbers.
    fn add(&mut self, field: u32, numbers: &[(u32, u64)]) {
        self.message
            .nested(field, |it| numbers.iter().for_each(|&(field, value)| it.number(field, value)));
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.strings.len() as u64;
        self.strings.insert(text.into(), index);
        self.message.text(profile::STRING, text);
        index
    }

    fn function(&mut self, name: &str, file: &str) -> u64 {
        let key @ (name, file) = (self.string(name), self.string(file));
        if let Some(&id) = self.functions.get(&key) {
            return id;
        }
        let id = self.functions.len() as u64 + 1;
        self.functions.insert(key, id);
        // With no system name, pprof leaves the name as it is.
        self.add(profile::FUNCTION, &[(1, id), (2, name), (4, file)]);
        id
    }

    fn location(&mut self, Location { function, file, line, .. }: &Location) -> u64 {
        let function = self.function(function, file);
        if let Some(&id) = self.locations.get(&(function, *line)) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        self.locations.insert((function, *line), id);
        self.message.nested(profile::LOCATION, |location| {
            location.number(1, id);
            location.number(2, MAPPING_ID);
            location.nested(4, |source| {
                source.number(1, function);
                source.number(2, (*line).into());
            });
        });
        id
    }

    fn add_sample(&mut self, sample: &Sample<'_>) {
        let kernel = Location { function: sample.kernel.into(), ..Location::default() };
        let locations = [&kernel].into_iter().chain(sample.locations.iter().map(Arc::as_ref));
        let ids: Vec<_> = locations.map(|location| self.location(location)).collect();
        let rank = sample.rank.map(|rank| (self.string("rank"), self.string(&rank.to_string())));
        self.message.nested(profile::SAMPLE, |it| {
            ids.iter().for_each(|&id| it.number(1, id));
            it.number(2, sample.calls);
            it.number(2, sample.total_ns.min(i64::MAX as u64));
            if let Some((key, value)) = rank {
                it.nested(3, |label| {
                    label.number(1, key);
                    label.number(2, value);
                });
            }
        });
    }
}
