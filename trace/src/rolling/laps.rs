//! Rolling within one open file, for a process that has dropped the privilege to make and delete
//! files in the trace's folder.
//!
//! It writes up to a capacity, and then over its oldest blocks from the beginning again. The file
//! is in *parts*, each of which begins as a segment would, and one [`LAPS`](block_type::LAPS) block
//! that is rewritten in place says which bytes are good.

use crate::block::{HEADER_BYTES, Header, Output, block_type};
use crate::segment_file::SegmentFile;
use std::collections::VecDeque;
use std::io;

/// Of the history, one of this many parts goes at a time.
const PARTS: u64 = 8;

pub(crate) struct Laps {
    capacity: u64,
    /// Where each lap begins: just after the block that describes them.
    base: u64,
    /// From 1.
    lap: u32,
    /// Where the next write goes.
    end: u64,
    /// Where this lap's parts begin.
    parts: VecDeque<u64>,
    /// The same for what is left of the previous lap, and where that ends.
    older_parts: VecDeque<u64>,
    older_end: u64,
}

impl Laps {
    /// Takes over a file whose block of laps is at `block_at`.
    pub(crate) fn new(file: &SegmentFile, block_at: u64, capacity: u64) -> Self {
        let base = block_at + HEADER_BYTES as u64;
        let parts = [base].into();
        let older_parts = VecDeque::new();
        Self { capacity, base, lap: 1, end: file.length(), parts, older_parts, older_end: 0 }
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.capacity
    }

    pub(crate) fn is_part_due(&self) -> bool {
        let length = self.parts.back().map_or(u64::MAX, |start| self.end - start);
        self.end >= self.capacity || length >= self.capacity / PARTS
    }

    /// Begins a part with `head`.
    pub(crate) fn begin_part(&mut self, file: &mut SegmentFile, head: &[u8]) -> io::Result<()> {
        if self.end >= self.capacity {
            self.older_parts = std::mem::take(&mut self.parts);
            self.older_end = std::mem::replace(&mut self.end, self.base);
            self.lap = self.lap.saturating_add(1);
        }
        let start = self.end;
        self.write(file, head)?;
        self.parts.push_back(start);
        Ok(())
    }

    pub(crate) fn write(&mut self, file: &mut SegmentFile, bytes: &[u8]) -> io::Result<()> {
        let end = self.end + bytes.len() as u64;
        if self.older_parts.front().is_some_and(|&start| start < end) {
            self.older_parts.retain(|&start| start >= end);
            // Before their bytes change, so that no reader trusts them afterwards.
            self.describe(file)?;
        }
        if self.lap == 1 {
            file.append(bytes)?
        } else {
            file.overwrite(self.end, bytes)?
        }
        self.end = end;
        self.describe(file)
    }

    fn describe(&self, file: &SegmentFile) -> io::Result<()> {
        let mut header = Header::of(block_type::LAPS);
        header.count = self.lap;
        header.position = self.older_parts.front().copied().unwrap_or(self.older_end);
        header.dropped = self.older_end;
        header.first_ns = self.base;
        header.last_ns = self.end;
        let mut out = Output::default();
        out.mark(header);
        file.overwrite(self.base - HEADER_BYTES as u64, &out.bytes)
    }
}
