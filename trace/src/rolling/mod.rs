//! The flight recorder: a trace whose oldest segments make way for new ones.
//!
//! A process's segment 0 then holds only its names, and stays for as long as any of its records
//! do. Each later segment begins with the kernels that were in flight and the allocations that
//! were live, so it can be the oldest.

mod allocations;
pub(crate) mod deleted;
mod in_flight;
mod laps;
mod quota;
mod survey;

pub(crate) use allocations::LiveAllocations;
pub(crate) use in_flight::InFlight;
pub(crate) use laps::Laps;
pub use quota::DiskQuota;
pub(crate) use quota::{is_claimed, is_refusal, make_space_for_recovery};

use crate::block::{Header, Output, block_type};
use crate::decoder::Decoder;
use crate::segment_file::SegmentFile;
use crate::{ProcessInfo, names};
use ringtrace_buffers::Slot;
use ringtrace_records::catalog::Catalog;
use ringtrace_records::clock::{self, ClockSample, Timeline};
use std::io;
use std::path::Path;

/// What a [`Writer`](crate::Writer) needs beside its current segment.
pub(crate) struct Rolling<'a> {
    pub(crate) quota: &'a DiskQuota,
    began: ClockSample,
    in_flight: InFlight,
    pub(crate) allocations: LiveAllocations,
    names: Option<SegmentFile>,
    /// How many entries of the catalog are in `names`.
    definitions: usize,
    /// Scratch space for decoding a block.
    unpacked: Vec<u8>,
    decoder: Decoder,
    slots: Vec<Slot>,
}

impl<'a> Rolling<'a> {
    pub(crate) fn new(quota: &'a DiskQuota) -> Self {
        Self {
            quota,
            began: clock::sample(),
            in_flight: InFlight::default(),
            allocations: LiveAllocations::default(),
            names: None,
            definitions: 0,
            unpacked: Vec::new(),
            decoder: Decoder::default(),
            slots: Vec::new(),
        }
    }

    /// Takes note of a block of records.
    pub(crate) fn add_records(&mut self, header: &Header, body: &[u8]) {
        if let Some(times) = header.open(body, &mut self.unpacked)
            && self.decoder.collect(&self.unpacked, times, header.count, &mut self.slots).is_some()
        {
            self.in_flight.add(&self.slots);
            self.allocations.add(&self.slots);
        }
    }

    /// Adds what a reader needs in order to begin here.
    pub(crate) fn repeat(&self, timeline: &Timeline, out: &mut Output) {
        let mut slots = self.in_flight.slots();
        self.allocations.add_slots_to(&mut slots);
        out.clock(timeline.samples());
        out.in_flight(&slots, timeline);
    }

    /// Brings segment 0 up to date, making it if need be. Returns how many entries it has.
    pub(crate) fn write_names(
        &mut self,
        folder: &Path,
        info: &ProcessInfo,
        catalog: &Catalog,
    ) -> io::Result<usize> {
        let mut out = Output::default();
        let is_there = self.names.as_mut().map(SegmentFile::check).transpose()? == Some(true);
        let file = match &mut self.names {
            Some(file) if is_there => file,
            gone => {
                out.preamble();
                out.process(info);
                let mut mark = Header::of(block_type::ROLLING);
                mark.first_ns = self.began.boottime_ns;
                mark.position = self.began.realtime_ns;
                out.mark(mark);
                let path = names::segment(folder, &names::stem(info), 0);
                self.definitions = 0;
                gone.insert(self.quota.create(path, &out.bytes)?)
            }
        };
        out.bytes.clear();
        let definitions = out.definitions(catalog, self.definitions);
        self.quota.append(file, &out.bytes)?;
        self.definitions = definitions;
        Ok(definitions)
    }
}
