//! A block's *digest*: what a reader that wants only another time must still know of it.
//!
//! That is the ends of marker ranges that reach beyond the block, and whether its kernels finished.
//! With these, a report on a short time decodes few blocks.

use crate::codec::Encoder;
use crate::raw::{KernelSum, KernelSums, fields, head};
use crate::varint::{Input, Put};
use ringtrace_buffers::{Records, Slot};
use ringtrace_records::Kind;
use ringtrace_records::clock::Timeline;
use ringtrace_records::operations::marker::{RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
use ringtrace_records::wire::{self, flag};

/// With more than either, a digest only says that the block must be decoded.
const MAX_MARKER_SLOTS: usize = 128;
const MAX_SUMS: usize = 64;

/// A block that has none of these kinds needs no look at its records.
const NOTED_KINDS: u64 = 1 << Kind::KERNEL_SUBMIT.0
    | 1 << Kind::KERNEL_DISPATCH.0
    | 1 << Kind::MARKER_API.0
    | 1 << Kind::MEMORY_COPY.0
    | 1 << Kind::MEMORY_ALLOCATION.0;

/// Makes digests, and keeps its memory between them.
#[derive(Default)]
pub(crate) struct DigestEncoder {
    pub(crate) bytes: Vec<u8>,
    sums: KernelSums,
    /// The markers whose partner has not come: each one's range, and its slots in the block.
    unpaired: Vec<(u64, std::ops::Range<usize>)>,
    markers: Vec<Slot>,
    encoder: Encoder,
}

/// What a look at a block's records has found.
struct Survey {
    /// The first launch of its finished work, and the last sight of an end, in ticks.
    bounds: Option<wire::Bounds>,
    must_decode: bool,
}

impl DigestEncoder {
    /// `kinds` has the bit of each kind in `slots`, modulo 64. `times_ns` are the header's.
    pub(crate) fn encode(
        &mut self,
        slots: &[Slot],
        kinds: u64,
        (first_ns, last_ns): (u64, u64),
        timeline: &Timeline,
    ) {
        let survey = self.survey(if kinds & NOTED_KINDS == 0 { &[] } else { slots });
        self.markers.clear();
        for (_, at) in &self.unpaired {
            self.markers.extend_from_slice(&slots[at.clone()]);
        }

        let out = &mut self.bytes;
        out.clear();
        out.extend([0; 4]);
        out.number(
            survey.bounds.map_or(0, |it| first_ns.saturating_sub(timeline.to_ns(it.submitted))),
        );
        out.number(survey.bounds.map_or(0, |it| timeline.to_ns(it.seen).saturating_sub(last_ns)));
        if !survey.must_decode && self.markers.len() <= MAX_MARKER_SLOTS {
            out.number(self.sums.all().len() as u64);
            for sum in self.sums.all() {
                out.number(sum.queue.into());
                out.number(sum.bucket);
                out.number(sum.sum.into());
            }
            out.number(self.unpaired.len() as u64);
            if !self.markers.is_empty() {
                self.encoder.encode(&self.markers);
                out.bytes(&self.encoder.times);
                out.extend_from_slice(&self.encoder.fields);
            }
        }
        let crc = crc32fast::hash(&out[4..]);
        out[..4].copy_from_slice(&crc.to_le_bytes());
    }

    fn survey(&mut self, slots: &[Slot]) -> Survey {
        self.sums.clear();
        self.unpaired.clear();
        let mut bounds = wire::Bounds { submitted: u64::MAX, seen: 0 };
        let mut must_decode = false;
        let mut records = Records::new(slots);
        while let Some(record) = records.next() {
            let header = head(record).header;
            if header.flags & flag::DEVICE_TIMED != 0 {
                let own: wire::Bounds = fields(record);
                bounds.submitted = bounds.submitted.min(own.submitted);
                bounds.seen = bounds.seen.max(own.seen);
            }
            match Kind(header.kind) {
                _ if must_decode => {}
                Kind::KERNEL_SUBMIT | Kind::KERNEL_DISPATCH => {
                    self.sums.add(record);
                    must_decode = self.sums.all().len() > MAX_SUMS;
                }
                Kind::MARKER_API => {
                    let end = slots.len() - records.rest().len();
                    self.add_marker(record, end);
                    must_decode = self.unpaired.len() > MAX_MARKER_SLOTS;
                }
                // An allocation needs the name of its range, which may begin and end here.
                Kind::MEMORY_ALLOCATION => must_decode = true,
                _ => {}
            }
        }
        Survey { bounds: (bounds.submitted != u64::MAX).then_some(bounds), must_decode }
    }

    fn add_marker(&mut self, record: &[Slot], end: usize) {
        let wire::Marker { id, .. } = fields(record);
        let operation = head(record).header.operation;
        if id == 0 || !matches!(operation, RANGE_PUSH | RANGE_POP | RANGE_START | RANGE_STOP) {
            return;
        }
        match self.unpaired.iter().rposition(|(range, _)| *range == id) {
            Some(partner) => drop(self.unpaired.remove(partner)),
            None => self.unpaired.push((id, end - record.len()..end)),
        }
    }
}

/// A digest that has passed its check.
pub(crate) struct Digest<'a> {
    /// How long before the header's first time its earliest work was launched.
    pub(crate) lead_ns: u64,
    /// How long after the header's last time its latest work was seen to end.
    pub(crate) lag_ns: u64,
    rest: &'a [u8],
}

/// What stands in for a block's records.
pub(crate) struct Contents<'a> {
    pub(crate) sums: Vec<KernelSum>,
    /// The markers' count and streams.
    pub(crate) count: u32,
    pub(crate) times: &'a [u8],
    pub(crate) fields: &'a [u8],
}

impl<'a> Digest<'a> {
    /// `None` if the block has none, or it is damaged.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (crc, rest) = bytes.split_first_chunk()?;
        if crc32fast::hash(rest) != u32::from_le_bytes(*crc) {
            return None;
        }
        let mut input = Input(rest);
        Some(Self { lead_ns: input.number()?, lag_ns: input.number()?, rest: input.0 })
    }

    /// `None` if the block must be decoded.
    pub(crate) fn contents(&self) -> Option<Contents<'a>> {
        let mut input = Input(self.rest);
        let sums = input.list(MAX_SUMS, |input| {
            Some(KernelSum { queue: input.small()?, bucket: input.number()?, sum: input.small()? })
        })?;
        let count = input.small()?;
        let times = if count == 0 { &[] } else { input.bytes()? };
        Some(Contents { sums, count, times, fields: input.0 })
    }
}
